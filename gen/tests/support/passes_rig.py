"""Runs the passes on a file, looks into the IR that they make, and compares it with the model."""

import copy
import functools
from typing import NamedTuple

import numpy as np
from ir_interpreter import interpret
from kernel_rig import lowered

from ndpipe.ir import Access, Lagged, Loop, walk
from ndpipe.options import parse_options
from ndpipe.passes.pipeline import improve


class Improved(NamedTuple):
    kernels: dict
    warnings: list


@functools.cache
def improved(source, *words):
    """Each kernel's region IR after the passes, by name, and the warnings on the way."""
    options, warnings = parse_options(words), []
    kernels = lowered(source, *words, warn=warnings.append)
    return Improved({name: improve(kernel, options) for name, kernel in kernels.items()}, warnings)


def assert_ir_matches_model(kernel, design, launch):
    """Every byte of every buffer; none may overlap. The launch keeps the model's results."""
    interpret(kernel, interpreted := copy.deepcopy(launch))
    design.run(launch, engine="model")
    for position, (got, wanted) in enumerate(zip(interpreted.args, launch.args, strict=True)):
        if isinstance(wanted, np.ndarray):
            place = f"argument {position} of {launch.kernel}"
            np.testing.assert_array_equal(got.view(np.uint8), wanted.view(np.uint8), place)


def of_kind(kernel, kind):
    return [op for op in walk(kernel.body) if isinstance(op, kind)]


def memories(kernel):
    found = (op.memory for op in walk(kernel.body) if isinstance(op, Access))
    return list(dict.fromkeys(filter(None, found)))


def ring_lengths(kernel):
    """A ring stands for a delay line, or for a cycle of partial sums."""
    rings = [*memories(kernel), *of_kind(kernel, Lagged)]
    return sorted(ring.distance for ring in rings if ring.distance)


def loop_count(kernel):
    return len(of_kind(kernel, Loop))
