"""The binaries of programs.

An executable is an .aocx file. One from source has no hardware in it, so it costs little to ask for
it, as PyOpenCL does after every build. Objects and libraries are their sources, as JSON.
"""

from __future__ import annotations

import json
from dataclasses import asdict

from ndpipe.errors import DesignError
from ndpipe.host import built
from ndpipe.host.design import Design
from ndpipe.opencl.executables import Executable
from ndpipe.opencl.sources import Objects
from ndpipe.options import BuildOptions
from ndpipe.runtime.manifest import check_format, typed

FORMAT = 1
_OBJECTS = b"ndpipe objects\n"
_FROM_SOURCE = b"ndpipe program\n"
"""It tells these from what `aoc -march=emulator` writes. A zip archive may start with anything."""
_WHERE = "the binary"


def store(binary: Executable | Objects | None) -> bytes:
    if isinstance(binary, Objects):
        return _OBJECTS + json.dumps({"format": FORMAT, **asdict(binary)}).encode()
    if binary and binary.stored is None:
        binary.stored = _FROM_SOURCE
        if binary.program:
            binary.stored += built.pack(built.for_model(binary.program, binary.options).files())
    return (binary and binary.stored) or b""


def restore(data: bytes) -> Executable | Objects:
    if data.startswith(_OBJECTS):
        try:
            content = json.loads(data.removeprefix(_OBJECTS))
        except (ValueError, RecursionError) as error:
            raise DesignError(f"{_WHERE} is damaged: {error}") from None
        check_format(content, FORMAT, _WHERE)
        return typed(Objects, content, _WHERE)
    if data == _FROM_SOURCE:
        return Executable(None, BuildOptions())
    stored = built.read(data)
    design = Design(stored) if stored.has_hardware else None
    from_aoc = not data.startswith(_FROM_SOURCE)
    executable = Executable(stored.program, stored.options, design, from_aoc=from_aoc)
    executable.stored = data
    return executable
