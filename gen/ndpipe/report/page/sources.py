"""The text of the files that a design's lines point into."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ndpipe.errors import Location
from ndpipe.frontend.program import Program


def read_sources(program: Program) -> dict[str, list[str]]:
    """The lines of each file by its name, with the main source first.

    The report knows a file by its name alone, so of two headers with one name neither is shown.
    """
    named = sorted({location.file for location in _locations(program) if location})
    files = {os.path.abspath(file): Path(file) for file in [*named, program.source]}
    uses = Counter(path.name for path in files.values())
    known = sorted((path.name, path) for path in files.values() if uses[path.name] == 1)
    shown = {program.source.name: program.source} | dict(known)
    return {name: _lines(path) for name, path in shown.items()}


def _locations(program: Program) -> Iterator[Location | None]:
    module = program.module
    for function in module.functions.values():
        yield function.location
        yield from (each.location for block in function.blocks for each in block.instructions)
    yield from (each.source.location for each in module.variables.values() if each.source)
    yield from (channel.location for channel in program.channels.values())


def _lines(path: Path) -> list[str]:
    """`#line` can name anything, a device or nothing at all."""
    with suppress(OSError, ValueError):
        if path.is_file():
            return [line.decode("utf-8-sig", "replace") for line in path.read_bytes().splitlines()]
    return []
