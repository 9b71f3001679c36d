"""Makes every region self-contained, as its pipeline will be.

What is the same throughout a launch moves to the kernel's setup. What a loop takes from outside,
carries between iterations, or hands back becomes a cell: a RAM with a word for each context.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from ndpipe.ir import (
    Carried,
    Cell,
    Finish,
    Head,
    IsolatedLoop,
    Keep,
    Kernel,
    Lagged,
    Loop,
    Op,
    Position,
    Recall,
    RegionDemand,
    Resume,
    Wiring,
    conjuncts,
    gathers_group,
    polls,
    results_of_loops,
    uses,
    walk,
)
from ndpipe.ir.bits import runs, sources
from ndpipe.ir.build import Builder
from ndpipe.ir.loops import WIDE_RESULTS
from ndpipe.ir.rewrite import give_name
from ndpipe.ir.sizes import Sizes
from ndpipe.passes.analyses.demand import USUAL_TRIPS
from ndpipe.passes.analyses.loops import may_wait_for_others
from ndpipe.passes.analyses.variance import from_volatile, varying_in_group, varying_in_launch
from ndpipe.target.rams import BLOCK_RAM_DEPTH


def isolate_regions(kernel: Kernel, sizes: Sizes) -> Kernel:
    return _Isolator(kernel, sizes).run()


@dataclass
class _Frame:
    """A region that is being isolated."""

    loop: Loop | None = None
    new: dict[Op, Op] = field(default_factory=dict[Op, Op])
    invariants: dict[Op, tuple[Cell, int]] = field(default_factory=dict[Op, tuple[Cell, int]])
    """The cell for each value from outside, and which of the value's bits are in it."""
    state: dict[Carried, Cell] = field(default_factory=dict[Carried, Cell])
    unwritten: list[tuple[Cell, Op, Op | None]] = field(
        default_factory=list[tuple[Cell, Op, Op | None]]
    )
    """Cells to write: each with its value, and the carried value to read from it first."""
    turns: dict[Cell, Op] = field(default_factory=dict[Cell, Op])
    """Which of its words an iteration uses, for each cell that has several."""
    stretch: int = 0


class _Isolator:
    def __init__(self, kernel: Kernel, sizes: Sizes) -> None:
        self.kernel = kernel
        self.sizes = sizes
        self.b = Builder(sealed=True)
        self.in_group = varying_in_group(kernel)
        self.volatile = from_volatile(kernel)
        self.results = results_of_loops(kernel)
        self.invariant: dict[Op, Op] = {}

    def _runs_until_done(self, loop: Loop) -> bool:
        """Whether a single work-item's loop ends on what it computes, and not on a count."""
        demand = self.kernel.demands.get(loop.number)
        return self.kernel.single and not loop.surplus and bool(demand and demand.trips == 1)

    def run(self) -> Kernel:
        b = self.b
        varying = varying_in_launch(self.kernel)
        for op in walk(self.kernel.body):
            if op not in varying:
                self.invariant[op] = self._copy(op, self.invariant.__getitem__)
        b.open_region()
        frame = _Frame()
        self._region(frame, self.kernel.body)
        b.location = self.kernel.signature.location
        last = self._position(frame, "last") if self.sizes.groups else b.const(0, 1)
        b.append(Finish(b.const(0, 0), b.const(0, 1), last))
        body = b.close_region()
        return replace(self.kernel, body=body, setup=b.region)

    def _copy(self, op: Op, value: Callable[[Op], Op]) -> Op:
        copy = op.with_operands(value)
        self.b.location = op.location
        new = self.b.make(copy)
        give_name(new, op.name)
        return new

    def _region(self, frame: _Frame, ops: Sequence[Op]) -> None:
        remaining = {op for op in ops if not isinstance(op, Carried) and op not in self.invariant}
        for op in ops:
            if gathers_group(op):
                # What is ready now is put away, so that it need not wait in the barrier's buffer.
                self._write_cells(frame, remaining)
            if isinstance(op, Loop):
                self._loop(frame, op)
            elif op in remaining:
                self._value(frame, op)
            remaining.discard(op)
            frame.stretch += gathers_group(op)
        self._write_cells(frame, remaining)

    def _value(self, frame: _Frame, op: Op) -> Op:
        """Cells are read here, on first use, which is as late as they can be."""
        if op in self.invariant:
            return self.invariant[op]
        if op not in frame.new:
            if op in frame.invariants:
                frame.new[op] = self._invariant(frame, op)
            elif isinstance(op, Carried):
                frame.new[op] = self._carried(frame, op)
            elif isinstance(op, Position):
                frame.new[op] = self._position(frame, op.field)
            else:
                frame.new[op] = self._copy(op, partial(self._value, frame))
            give_name(frame.new[op], op.name)
        return frame.new[op]

    def _position(self, frame: _Frame, name: str) -> Op:
        width = self.kernel.position_bits[name]
        return self.b.make(Position(width, name, frame.stretch))

    def _slot(self, frame: _Frame) -> Op:
        assert frame.loop is not None
        width = (self.sizes.slots[frame.loop.number] - 1).bit_length()
        slot = self.b.make(Head(width, "slot"))
        give_name(slot, "slot in the loop")
        return slot

    def _address(self, frame: _Frame, cell: Cell) -> Op:
        if cell in frame.turns:
            turn = self._value(frame, frame.turns[cell])
            return turn if cell.shared else self.b.concat([turn, self._slot(frame)])
        if cell.shared:
            return self.b.const(0, 0)
        if frame.loop and frame.loop.grouped and not cell.per_group:
            return self.b.concat([self._position(frame, "index"), self._slot(frame)])
        return self._slot(frame)

    def _recall(self, frame: _Frame, cell: Cell) -> Op:
        return self.b.make(Recall(cell, self._address(frame, cell)))

    def _invariant(self, frame: _Frame, op: Op) -> Op:
        cell, mask = frame.invariants[op]
        self.b.location = op.location
        packed = self._recall(frame, cell)
        parts: list[Op] = []
        end = taken = 0
        for start, length in runs(mask):
            parts += [self.b.const(0, start - end), self.b.slice(packed, taken, length)]
            end, taken = start + length, taken + length
        give_name(packed, op.name)
        return self.b.zext(self.b.concat(parts), op.width)

    def _carried(self, frame: _Frame, op: Carried) -> Op:
        assert frame.loop is not None
        initial = self._value(frame, op.initial)
        self.b.location = op.location
        if op in frame.state:
            later = self._recall(frame, frame.state[op])
        else:
            later = self.invariant[frame.loop.next[op]]
        if isinstance(op, Lagged):
            return later
        first = self.b.make(Head(1, "first"))
        give_name(first, "first iteration")
        afresh = self.b.all(first, self._value(frame, op.afresh)) if op.afresh else first
        return self.b.select(afresh, initial, later)

    def _write_cells(self, frame: _Frame, unmade: set[Op]) -> None:
        ready = [write for write in frame.unwritten if write[1] not in unmade]
        frame.unwritten = [write for write in frame.unwritten if write[1] in unmade]
        for cell, old, carried in ready:
            enable = self.b.const(1, 1) if carried and not cell.shared else self._going(frame)
            if carried:
                self._value(frame, carried)
                # A group's own state changes only once all its items have read it.
                enable = self._position(frame, "last") if cell.per_group else enable
            value = self._value(frame, old)
            self.b.append(Keep(cell, self._address(frame, cell), enable, value))

    def _going(self, frame: _Frame) -> Op:
        going = frame.loop and frame.loop.going
        return self._value(frame, going) if going else self.b.const(1, 1)

    def _cell(self, loop: Loop, op: Op, width: int) -> Cell:
        return Cell(op.name, width, loop.grouped and op not in self.in_group)

    def _frame(self, loop: Loop) -> _Frame:
        frame = _Frame(loop)
        inside, used = set(walk(loop.body)), uses(loop)
        later = Counter(used) - Counter(op.initial for op in loop.body if isinstance(op, Carried))
        later -= Counter(arg for op in loop.body if isinstance(op, Wiring) for arg in op.args)
        kept = sources([*later, *(result.value for result in self.results[loop])])
        for op, mask in sources(used).items():
            if op not in inside and op not in self.invariant:
                cell = replace(self._cell(loop, op, mask.bit_count()), initial=op not in kept)
                frame.invariants[op] = cell, mask
        doubling = self._doubling(loop)
        for carried, value in loop.next.items():
            if (shared := carried.afresh is not None) or value not in self.invariant:
                cell = self._cell(loop, carried, carried.width)
                cell = replace(cell, doubles=carried in doubling)
                distance = carried.distance if isinstance(carried, Lagged) else 1
                # Contexts that follow one another can share a register.
                shared |= loop.surplus is not None and not isinstance(carried, Lagged)
                frame.state[carried] = replace(cell, shared=shared, distance=distance)
                if isinstance(carried, Lagged):
                    frame.turns[frame.state[carried]] = carried.turn
                frame.unwritten.append((frame.state[carried], value, carried))
        return frame

    def _doubling(self, loop: Loop) -> set[Carried]:
        """The carried values whose RAM can spare the results one of their own.

        Leaving then takes a turn at its read port, and two cycles for each work-item. That is
        worth while only for much RAM, and in a loop that is expected to be long.
        """
        trips = self.kernel.demands.get(loop.number, RegionDemand()).trips
        if not loop.grouped or trips < USUAL_TRIPS or any(map(polls, walk(loop.body))):
            return set()
        final = {result.value for result in self.results[loop] if result in self.in_group}
        found = {
            value: carried
            for carried, value in loop.next.items()
            if value in final and carried in self.in_group
            if type(carried) is Carried and not carried.afresh
        }
        words = self.sizes.slots[loop.number] << self.kernel.position_bits["index"]
        large = sum(value.width for value in found) >= WIDE_RESULTS and words > BLOCK_RAM_DEPTH
        return set(found.values()) if large else set()

    def _loop(self, outer: _Frame, loop: Loop) -> None:
        b = self.b

        frame = self._frame(loop)
        kept = {loop.next[carried]: cell for carried, cell in frame.state.items() if cell.doubles}
        results = {
            result: kept.pop(result.value, None) or self._cell(loop, result, result.width)
            for result in self.results[loop]
        }
        frame.unwritten += [(c, each.value, None) for each, c in results.items() if not c.doubles]
        args = [
            b.concat(b.slice(self._value(outer, value), *run) for run in runs(mask))
            for value, (_, mask) in frame.invariants.items()
        ]
        surplus = loop.surplus and self._value(outer, loop.surplus)
        b.open_region()
        self._region(frame, loop.body)
        again = b.invert(b.make(Head(1, "last"))) if surplus else self._value(frame, loop.again)
        slot = self._slot(frame)
        b.location = loop.location
        ended = b.all(self._going(frame), b.invert(again))
        if not loop.grouped:
            b.append(Resume(slot, again, ended))
        last = self._position(frame, "last") if loop.grouped else b.const(0, 1)
        b.append(Finish(slot, b.invert(ended), last))
        inside = set(loop.body)
        isolated = IsolatedLoop(
            loop.number,
            b.close_region(),
            b.const(0, 1),
            grouped=loop.grouped,
            hints=loop.hints,
            surplus=surplus,
            inputs=tuple(args),
            uneven=loop.surplus in self.in_group
            or self._runs_until_done(loop)
            or any(test in inside and test in self.in_group for test in conjuncts(loop.again)),
            spins=loop.again in self.volatile and may_wait_for_others(loop),
            entry=tuple(cell for cell, _ in frame.invariants.values()),
            results=tuple(results.values()),
        )
        whole = b.append(isolated)
        start = 0
        for result in results:
            outer.new[result] = b.slice(whole, start, result.width)
            start += result.width
