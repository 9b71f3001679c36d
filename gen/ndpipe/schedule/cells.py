"""Gathers a loop's cells into RAMs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

from ndpipe.ir import Cell, IsolatedLoop, Keep, Kernel, Loop, Op, Recall
from ndpipe.ir.sizes import Sizes
from ndpipe.schedule.result import Schedule
from ndpipe.target.rams import BLOCK_RAM_DEPTH


@dataclass(frozen=True)
class CellRam:
    cells: tuple[Cell, ...]
    depth: int

    @property
    def width(self) -> int:
        return sum(cell.width for cell in self.cells)


def cell_words(kernel: Kernel, sizes: Sizes, loop: Loop, cell: Cell) -> int:
    slots = sizes.slots[loop.number]
    item_bits = kernel.position_bits["index"] if loop.grouped else 0
    contexts = 1 if cell.shared else slots if cell.per_group else slots << item_bits
    return contexts << cell.turn_bits


def is_register(sizes: Sizes, loop: IsolatedLoop, cell: Cell, *, serial: bool) -> bool:
    """A `serial` loop has finished with one context's carried values when the next one starts."""
    alone = cell.shared or sizes.in_registers(loop) or (serial and cell not in loop.entry)
    return alone and cell.distance == 1 and cell not in loop.results


def is_deep(words: int) -> bool:
    """Whether cells may be in block RAM. That depends on the others that they share it with."""
    return words > BLOCK_RAM_DEPTH


def cell_rams(schedule: Schedule, loop: IsolatedLoop) -> list[CellRam]:
    """Cells share a RAM if they are written at one place and read at one place."""

    body = schedule.bodies[loop]
    places: dict[type[Op], dict[Cell, Hashable]] = {
        Keep: dict.fromkeys(loop.entry, "entry"),
        Recall: dict.fromkeys(loop.results, "exit"),
    }
    for access in (access for access in body.timing if isinstance(access, Keep | Recall)):
        place = body.segment[access], body.stage[access], access.address
        places[type(access)][access.cell] = place
    sharing: dict[tuple[int, Hashable], list[Cell]] = defaultdict(list)
    for cell, written in places[Keep].items():
        words = cell_words(schedule.kernel, schedule.sizes, loop, cell)
        if is_register(schedule.sizes, loop, cell, serial=schedule.loops[loop].serial):
            words = 1
        ports = cell.shared, cell.per_group, written, places[Recall].get(cell)
        sharing[words, ports].append(cell)
    return [CellRam(tuple(cells), words) for (words, _), cells in sharing.items()]
