"""Gathers a loop's cells into RAMs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace

from ndpipe.hw.fifo import LUT_RAM_ROWS
from ndpipe.ir import Cell, IsolatedLoop, Keep, Kernel, Loop, Op, Recall
from ndpipe.ir.loops import WIDE_RESULTS
from ndpipe.ir.sizes import Sizes
from ndpipe.schedule.demand import power_of_two
from ndpipe.schedule.result import Schedule
from ndpipe.target.rams import BLOCK_RAM_DEPTH

_BEFORE_THE_BODY = 4
"""Contexts whose values are written: one waiting to enter, one at `issue`, one in an interlock, and
one in the first stage."""


@dataclass(frozen=True)
class CellRam:
    cells: tuple[Cell, ...]
    depth: int
    """If it has fewer words than its cells have addresses, their high bits are ignored."""
    lead: int = 0
    """The cycles by which the body gives its address early."""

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


def results_trail(kernel: Kernel, sizes: Sizes, loop: IsolatedLoop) -> int:
    """The stages by which wide results follow the start of the cluster that takes them.

    Their RAMs are then read with no enable, which would have to reach every bit within the cycle.
    """
    if loop.width < WIDE_RESULTS:
        return 0
    return 1 + any(is_deep(cell_words(kernel, sizes, loop, cell)) for cell in loop.results)


def cell_rams(schedule: Schedule, loop: IsolatedLoop) -> list[CellRam]:
    """Cells share a RAM if they are written at one place and read at one place."""

    body = schedule.bodies[loop]
    places: dict[type[Op], dict[Cell, Hashable]] = {
        Keep: dict.fromkeys(loop.entry, "entry"),
        Recall: dict.fromkeys(loop.results, "exit"),
    }
    reads = {op.cell: op for op in body.timing if isinstance(op, Recall)}
    for access in (access for access in body.timing if isinstance(access, Keep | Recall)):
        place = body.segment[access], body.stage[access], access.address
        places[type(access)][access.cell] = place
    sharing: dict[tuple[int, Hashable], list[Cell]] = defaultdict(list)
    for cell, written in places[Keep].items():
        words = cell_words(schedule.kernel, schedule.sizes, loop, cell)
        if is_register(schedule.sizes, loop, cell, serial=schedule.loops[loop].serial):
            words = 1
        ports = cell.shared, cell.per_group, cell.doubles, written, places[Recall].get(cell)
        sharing[words, ports].append(cell)
    rams: list[CellRam] = []
    for (words, _), cells in sharing.items():
        read = reads.get(cells[0])
        whole = CellRam(tuple(cells), words, body.timing[read].lead if read else 0)
        early = read and not body.segment[read]
        rams += _shortened(schedule, loop, whole, body.stage[read]) if read and early else [whole]
    return rams


def _shortened(
    schedule: Schedule, loop: IsolatedLoop, whole: CellRam, stage: int
) -> Iterator[CellRam]:
    """Of a RAM that the first cluster reads in this stage: values that are dead once later contexts
    have been issued need no word for each slot. Those are the initial ones, and in a serial loop
    all that enter. That cluster never stalls, so only so many contexts can be written meanwhile."""
    scheduled, price = schedule.loops[loop], schedule.options.target.family.block_ram.price
    queued = schedule.around[loop].queues[loop].requests if scheduled.entered_directly else 0
    rows = max(power_of_two(queued + _BEFORE_THE_BODY + stage), LUT_RAM_ROWS)
    brief = [c for c in whole.cells if c in loop.entry and (c.initial or scheduled.serial)]
    parts = (
        replace(whole, cells=tuple(brief), depth=rows),
        replace(whole, cells=tuple(cell for cell in whole.cells if cell not in brief)),
    )
    smaller = sum(price(part.width, part.depth) for part in parts) < price(whole.width, whole.depth)
    # Slots go round in order, so their low bits must too.
    if smaller and not loop.grouped and not scheduled.slots % rows:
        yield from (part for part in parts if part.cells)
    else:
        yield whole
