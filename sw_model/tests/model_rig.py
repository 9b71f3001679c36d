"""Builds jobs by hand, so that these tests need nothing of ndpipe but its front end."""

import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from ndpipe import frontend
from ndpipe.job import Buffer, Job, NDRange
from ndpipe.options import parse_options
from ndpipe_model import Model

_FOLDER = tempfile.TemporaryDirectory(prefix="ndpipe-model-")


@dataclass
class Local:
    """The size of a `__local` pointer argument."""

    size: int


@cache
def load(source, *options):
    """The program whose text is `source`, as the file k.cl."""
    path = Path(tempfile.mkdtemp(dir=_FOLDER.name)) / "k.cl"
    path.write_text(source)
    return frontend.load(path, parse_options(options))


def make_job(program, kernel, args, size=1, local=None, offset=None):
    """An array is a buffer, None is null, and a NumPy scalar or `bytes` is a value."""

    def triple(value, rest):
        values = () if value is None else np.atleast_1d(value).tolist()
        return (*values, rest, rest, rest)[:3]

    pointer_bytes = program.module.pointer_bits // 8
    address = 0x10000 << (8 * pointer_bytes - 32)
    buffers, packed = {}, []
    for argument, value in zip(program.kernels[kernel].args, args, strict=True):
        if isinstance(value, np.ndarray):
            if id(value) not in buffers:
                buffers[id(value)] = Buffer(argument.name, address, value.ravel().view(np.uint8))
                address += -(-value.nbytes // 128) * 128
            packed.append(buffers[id(value)].address.to_bytes(pointer_bytes, "little"))
        elif value is None or isinstance(value, Local):
            packed.append((value.size if value else 0).to_bytes(pointer_bytes, "little"))
        else:
            packed.append(value if isinstance(value, bytes) else value.tobytes())
    ndrange = NDRange(np.size(size), triple(size, 1), triple(local, 1), triple(offset, 0))
    return Job(kernel, ndrange, tuple(packed), tuple(buffers.values()))


def run(program, kernel, *args, subnormals=False, max_steps=None, **sizes):
    job = make_job(program, kernel, args, **sizes)
    model = Model(program, subnormals=subnormals, max_steps=max_steps)
    model.start([job])
    return model.wait(job)


def line_of(source, marker):
    """The number of the only line that holds `marker`."""
    (number,) = (n for n, line in enumerate(source.splitlines(), 1) if marker in line)
    return number


def place_of(source, marker):
    """How a message about that line begins."""
    return f"k.cl:{line_of(source, marker)}:"
