"""Gathers a loop's cells into RAMs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

from ndpipe.ir.ops import Cell, Kind, Loop, Op
from ndpipe.schedule.result import Schedule


@dataclass(frozen=True)
class CellRam:
    cells: tuple[Cell, ...]
    depth: int

    @property
    def width(self) -> int:
        return sum(cell.width for cell in self.cells)


def cell_rams(schedule: Schedule, op: Op) -> list[CellRam]:
    """Cells share a RAM if they are written at one place and read at one place."""
    loop: Loop = op.detail
    body = schedule.bodies[op]
    places: dict[Kind, dict[Cell, Hashable]] = {
        Kind.KEEP: dict.fromkeys(loop.entry, "entry"),
        Kind.RECALL: dict.fromkeys(loop.results, "exit"),
    }
    for access in (access for access in body.timing if access.kind in places):
        places[access.kind][access.detail] = body.segment[access], body.stage[access]
    slots = schedule.sizes.slots[loop.number]
    item_bits = schedule.kernel.position_bits["index"] if loop.grouped else 0
    sharing: dict[tuple[int, Hashable], list[Cell]] = defaultdict(list)
    for cell, written in places[Kind.KEEP].items():
        words = 1 if cell.shared else slots if cell.per_group else slots << item_bits
        ports = cell.shared, cell.per_group, written, places[Kind.RECALL].get(cell)
        sharing[words, ports].append(cell)
    return [CellRam(tuple(cells), words) for (words, _), cells in sharing.items()]
