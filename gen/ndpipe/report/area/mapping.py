"""One module as mapped cells. The result depends on nothing outside it, so it is cached."""

from __future__ import annotations

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ndpipe import cache
from ndpipe.report.area.gates import INPUTS, UNKNOWN, A, Bits, Cost, Gates, Hard
from ndpipe.report.area.lowering import Socket, lower
from ndpipe.report.area.packing import pack
from ndpipe.verilog import outline
from ndpipe.verilog.child import with_room
from ndpipe.verilog.tags import Tag

Numbers = NDArray[np.int32]

NOTHING = UNKNOWN >> 1
"""The cell that an unused input reads."""
SOURCE = ("report/area", "target", "verilog/outline.py", "verilog/tags.py")
"""All that an estimate depends on, besides the outlines."""
_LARGE_OUTLINE = 1 << 18


class Mapped(NamedTuple):
    """Sockets and hard blocks name cells, by their row, where they named bits before."""

    cells: Numbers
    """A row for each: four inputs, its table, its `Cost` and its tag. An input reads itself."""
    sockets: list[Socket]
    hard: list[Hard]
    tags: list[Tag | None]


def mapped(packed: bytes) -> Mapped:
    def make(folder: Path) -> None:
        cells, *rest = _map(outline.read(packed))
        (folder / "cells").write_bytes(cells.astype("<i4").tobytes())
        (folder / "rest.json").write_text(json.dumps(rest))

    key = [cache.code_digest(*SOURCE), packed]
    folder = cache.cached("area", key, with_room(make, large=len(packed) > _LARGE_OUTLINE))
    sockets, hard, tags = json.loads((folder / "rest.json").read_bytes())
    return Mapped(
        np.frombuffer((folder / "cells").read_bytes(), "<i4").reshape(-1, len(INPUTS) + 3),
        [Socket(*socket) for socket in sockets],
        [Hard(*block) for block in hard],
        [tag and Tag(*tag) for tag in tags],
    )


def _map(module: outline.Outline) -> Mapped:
    g, sockets = lower(module.cells)
    words = [word for s in sockets for word in (*s.sends.values(), *s.receives.values())]
    words += [word for block in g.hard for word in block.words]
    upright = {bit: _upright(g, bit) for word in words for bit in word}
    cells = pack(g, upright.values())
    order = sorted(cells)
    row = {node: place for place, node in enumerate(order)}

    def rows(word: Bits) -> Bits:
        return [row[upright[bit] >> 1] for bit in word]

    def ports(words: dict[str, Bits]) -> dict[str, Bits]:
        return {port: rows(word) for port, word in words.items()}

    unused = (NOTHING,) * len(INPUTS)
    array = np.array(
        [
            (*inputs, *unused[len(inputs) :], table, cost, g.tags[node])
            for node, (cost, table, inputs) in sorted(cells.items())
        ],
        np.int32,
    )
    array[:, : len(INPUTS)] = np.searchsorted(order, array[:, : len(INPUTS)])
    return Mapped(
        array,
        [s._replace(sends=ports(s.sends), receives=ports(s.receives)) for s in sockets],
        [block._replace(words=[rows(word) for word in block.words]) for block in g.hard],
        module.tags,
    )


def _upright(g: Gates, bit: int) -> int:
    """An inverter is free, as the LUT before or after it nearly always takes it in."""
    return g.cell(Cost.FREE, A, bit) if bit & 1 else bit
