"""How often a loop can start an iteration, why, and the control that it needs for that."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ndpipe.hw.loop import TURNAROUND, GroupLoopControl, LoopControl
from ndpipe.hw.memory import BURST_BEATS
from ndpipe.hw.slots import SLOWEST_LEAVE
from ndpipe.hw.streaming import CountedLoopControl, InterleavingLoopControl, SerialLoopControl
from ndpipe.ir import (
    Access,
    Atomic,
    Constant,
    Finish,
    IsolatedLoop,
    Keep,
    Kernel,
    Load,
    Loop,
    Op,
    Pattern,
    Recall,
    Resume,
    Store,
    Transfer,
    is_global,
    target_of,
    walk,
)
from ndpipe.ir.graph import descendants, postorder
from ndpipe.schedule.blocks import Block, block
from ndpipe.schedule.conflicts import same_end
from ndpipe.schedule.constraints import Constraints, Dependence, Recurrence, Remedy
from ndpipe.schedule.links import SLOWEST_MEMORY
from ndpipe.schedule.model import Pipeline

_UNEVEN_SPARE = 4
"""Contexts leave in order, so a long one keeps the slots of finished ones behind it."""
_MOST_SPARE = 256
"""An inner loop's slots count as latency in the loop around it, so a factor would compound."""
_SHORTEST_SERIAL_RUN = 4
"""Cycles that a context of one iteration takes in a serial loop, overshoot included."""
_SPARE_SLOTS = 64
"""Beside so many, the few that contexts hold on their way to the loop do not count."""
_WORTH_POINTERS = 96
"""Bits of FIFO that cost more than a second count of the free slots."""


class Limit(NamedTuple):
    cycles: int
    reason: str
    chain: Sequence[Op] = ()
    """The operations that take those cycles, in order."""


def _quoted(name: str) -> str:
    """The compiler's own values have names of several words, which no source has."""
    if not name:
        return "a variable"
    return f"the {name}" if " " in name.replace(", ", "") else repr(name)


def _is_cautious(op: Op) -> bool:
    return isinstance(op, Resume) and op.cautious


def one_at_a_time(loop: Loop, slots: int, constraints: Constraints) -> bool:
    """Whether a streaming loop issues all of one context's iterations before the next one's."""
    alone = slots == 1 or loop.hints.max_interleaving == 1 or not loop.hints.pipelined
    return alone or loop.surplus is not None or loop.number in constraints.in_order


@dataclass(eq=False)
class LoopSchedule:
    kernel: Kernel
    loop: IsolatedLoop
    body: Pipeline
    constraints: Constraints
    slots: int
    streams: bool
    speculative: bool
    """The body ignores iterations that come after the last."""
    bus_bytes: int
    inner_depth: Callable[[Loop], int]

    @cached_property
    def serial(self) -> bool:
        return self.streams and one_at_a_time(self.loop, self.slots, self.constraints)

    @property
    def counted(self) -> bool:
        """Whether its control counts the trips, and so needs no word from the body."""
        return self.loop.surplus is not None

    @property
    def entered_directly(self) -> bool:
        """Whether a context has its slot from the start of the cluster before the loop, which then
        writes its values into the loop's RAMs. Otherwise they wait in a FIFO."""
        width = sum(cell.width for cell in self.loop.entry)
        roomy = self.slots >= _SPARE_SLOTS and not self.serial and width >= _WORTH_POINTERS
        return self.loop.grouped or roomy

    @cached_property
    def waits(self) -> bool:
        """Whether each iteration of a context waits for the last one, in every launch."""
        if self.loop.grouped or self.loop.spins or self.body.long_recurrences:
            return True
        if self.loop.number in self.constraints.cautious:
            return not self.loop.hints.pipelined
        return bool(self.constraints.after.get(self.body.only(Resume)))

    @cached_property
    def cautious(self) -> Op | None:
        """The flag that makes the control wait for each iteration, where its window does not."""
        if self.waits:
            return Constant(1, 1) if self.counted else None
        return self.constraints.cautious.get(self.loop.number)

    @property
    def prefers_counting(self) -> bool:
        """Whether contexts would gain nothing by taking turns, had the loop a known count."""
        if self.ahead == 1 or self.loop.hints.speculated_iterations is not None:
            return False
        addresses = [self.kernel.address(op) for op in self.loop.body if is_global(op)]
        by_column = any(a.pattern_in_order is Pattern.INTERLEAVED for a in addresses)
        return self.serial or (self.alone.cycles == 1 and not by_column)

    @property
    def _direct(self) -> bool:
        """Whether contexts queue for a serial loop, so that each gap between them counts."""
        return self.serial and self.slots > 1 and self.speculative

    @property
    def contexts(self) -> int:
        return 1 if self.serial else min(self.slots, self.loop.hints.max_interleaving or self.slots)

    @property
    def sparse(self) -> bool:
        """Whether too few iterations are under way to hold a burst open."""
        limited = self.loop.hints.speculated_iterations is not None and self.ahead < BURST_BEATS
        return self.serial and (self.ahead == 1 or limited)

    def _round_trip(self, loops: Callable[[Loop], int] | None = None) -> int:
        """With `loops`, the figure for the report. Without, the one that hardware is sized by."""
        until = self.body.only(Finish if self.loop.grouped else Resume)
        if loops is None:
            until = next((op for op in self.loop.body if _is_cautious(op)), until)
        turnaround = SerialLoopControl.TURNAROUND - self._direct if self.serial else TURNAROUND
        lone = loops is not None and self.sparse
        return self.body.latency(until=until, loops=loops, lone=lone) + turnaround

    @cached_property
    def round_trip(self) -> int:
        """Cycles from an iteration's issue until the control knows that another may follow."""
        return self._round_trip()

    @cached_property
    def interval(self) -> int:
        """The cycles that the body's interlocks put between two iterations of one context."""
        return max(map(self.body.spacing, self.body.recurrences()), default=1)

    @cached_property
    def ahead(self) -> int:
        """The iterations of one context that are issued before the first of them is reported."""
        if self.waits or not (self.speculative or self.counted):
            return 1
        if self.counted:
            return self.body.capacity(0, len(self.body.segments))
        certain = (r for r in self.body.recurrences() if not self.body.is_conditional(r))
        quickest = max([self.loop.hints.ii or 1, *map(self.body.spacing, certain)])
        useful = math.ceil(self.round_trip / quickest)

        allowed = self.loop.hints.speculated_iterations
        return useful if allowed is None else min(useful, allowed + 1)

    @property
    def turns(self) -> int:
        """The contexts that it takes to fill the loop."""
        return max(self.round_trip, self.interval)

    @property
    def slots_needed(self) -> int:
        through = self.body.latency() + SLOWEST_LEAVE
        if self.serial:
            return through // _SHORTEST_SERIAL_RUN + 1
        if not self.streams and (demand := self.kernel.demands.get(self.loop.number)):
            # Only its last iteration keeps a context waiting, for a memory that may be slow.
            through = min(through, SLOWEST_MEMORY * through // demand.fewest_trips + self.turns)
        uneven = self.loop.uneven and not self.loop.hints.lone
        spare = min(self.turns * (_UNEVEN_SPARE - 1), _MOST_SPARE) if uneven else 0
        # A single work-item's inner loops are given two iterations or more on average.
        return max(self.turns + spare, through // 2 if self.streams else through)

    def slots_if_counted(self, trips: int | None) -> int:
        """Only an innermost loop is likely to be passed in a single iteration, time after time."""
        innermost = not any(isinstance(op, Loop) for op in self.loop.body)
        shortest = trips or (1 if innermost and self.loop.uneven else _SHORTEST_SERIAL_RUN)
        return (self.body.latency() + SLOWEST_LEAVE) // shortest + 2

    @property
    def slots_wanted(self) -> int:
        if self.counted:
            return self.slots
        return 1 << self.slots_needed.bit_length()

    @property
    def _bursts(self) -> bool:
        """Whether taking turns would only break up the bursts of a context that fills the loop."""
        body = self.loop.body
        streams = (
            is_global(op) and self.kernel.address(op).pattern is Pattern.INTERLEAVED for op in body
        )
        innermost = all(not isinstance(op, Loop) for op in body)
        return innermost and self.alone.cycles == 1 and any(streams)

    @property
    def control(self) -> Block:
        if self.loop.surplus:
            return block(CountedLoopControl, self.slots, self.loop.surplus.width)
        if self.serial:
            return block(SerialLoopControl, self.slots, self.ahead, direct=self._direct)
        if self.streams:
            shape = {"contexts": self.contexts, "turns": self.turns, "depth": self.ahead}
            return block(InterleavingLoopControl, self.slots, **shape, bursts=self._bursts)
        if self.loop.grouped:
            return block(GroupLoopControl, self.slots)
        return block(LoopControl, self.slots, in_order=self._in_order)

    @property
    def _in_order(self) -> bool:
        """Whether neighbouring work-items read bursts together, and end together."""
        loads = (op for op in walk(self.loop.body) if is_global(op) and not isinstance(op, Store))
        patterns = {self.kernel.address(op).pattern for op in loads}
        return not self.loop.uneven and bool(patterns & {Pattern.STREAMING, Pattern.REPEATED})

    @cached_property
    def alone(self) -> Limit:
        """What holds back a context that has the loop to itself."""
        limits = [Limit(1, "nothing waits for an earlier iteration")]
        limits += self._slowest(self.body.recurrences())
        cycles = math.ceil(self._round_trip(self.inner_depth) / self.ahead)
        if self.ahead == 1 or self.loop.hints.speculated_iterations is not None:
            limits.append(self._awaited(cycles))
        return max(limits, key=lambda limit: limit.cycles)

    @cached_property
    def ii(self) -> Limit:
        """Cycles from one issue to the next, given enough contexts and no address conflict."""
        if self.loop.grouped:
            own = Limit(
                1, f"it holds a barrier, so whole groups take turns, {self.slots} at a time"
            )
        elif self.contexts > 1 and self.alone.cycles > 1:
            own = Limit(
                math.ceil(self.alone.cycles / self.contexts),
                f"up to {self.contexts} contexts fill the {self.alone.cycles} cycles in which "
                + self.alone.reason,
                self.alone.chain,
            )
        else:
            own = self.alone
        return max([own, *self._shared_limits()], key=lambda limit: limit.cycles)

    def cost(self, d: Dependence) -> int:
        """The cycles between two iterations that this dependence alone would force."""
        match d.remedy:
            case Remedy.WAIT:
                return self._round_trip(self.inner_depth)
            case Remedy.WINDOW if d.check:
                return math.ceil(self.body.held_for(d.check) / d.distance)
            case Remedy.FORWARD | Remedy.INTERLOCK if not d.check:
                timed = (r for r in self.body.recurrences() if r.writer is d.older)
                return max(map(self.body.spacing, timed), default=self.round_trip)
            case _:
                return 1

    def _lines(self, *ops: Op) -> str:
        file = self.kernel.signature.location.file
        places = sorted({op.location for op in ops if op.location})
        own = list(dict.fromkeys(str(at.line) for at in places if at.file == file))
        others = dict.fromkeys(at.brief for at in places if at.file != file)
        listed = " and ".join(", ".join([*own, *others]).rsplit(", ", 1))
        return ("", "line ", "lines ")[min(len(own), 2)] + listed

    def _slowest(self, recurrences: Iterable[Recurrence]) -> Iterator[Limit]:
        """Only that one is put into words, since each takes a search of the whole body."""
        if r := max(recurrences, key=self.body.spacing, default=None):
            yield self._recurrence(self.body.spacing(r), r)

    def _recurrence(self, cycles: int, r: Recurrence, through: str = "") -> Limit:
        path = self._path([r.writer], r.reader)
        if not isinstance(r.writer, Keep):
            name, where = target_of(r.writer), self._lines(r.writer, r.reader)
            reason = f"an access to '{name}' waits for an earlier one ({where})"
        else:
            what = _quoted(r.writer.cell.name)
            reason = f"the next value of {what} is computed{self._where(path)}"
            if not through and self.body.is_conditional(r):
                reason += ", though an iteration that leaves it as it is waits for nothing"
        return Limit(cycles, reason + through, path)

    def _path(self, ends: Sequence[Op], start: Op | None = None) -> list[Op]:
        """The operations on the way to `ends`."""
        ops, before = self.loop.body, self.constraints.before
        among = descendants(ops, before, [start]) if start else set(ops)
        return [
            op for op in postorder(ends, before, among) if op in self.body.timing and op.location
        ]

    def _where(self, path: list[Op]) -> str:
        """The lines of the slow operations, or of all if none is slow."""
        work = [op for op in path if not isinstance(op, Recall | Keep)] or path
        named = [op for op in work if self.body.timing[op].latency] or work
        return f" ({self._lines(*named)})" if named else ""

    def _awaited(self, cycles: int) -> Limit:
        if not self.loop.hints.pipelined:
            what = "`#pragma disable_loop_pipelining` makes each iteration wait for the last"
            return Limit(cycles, what)
        found = self.constraints.dependences.get(self.loop.number, ())
        # Those that every launch has come first, and of those the ones that pass a value on.
        for d in sorted(found, key=lambda d: (bool(d.when), not isinstance(d.newer, Load))):
            if d.remedy is not Remedy.WAIT:
                continue
            where = self._lines(d.older, d.newer)
            if same_end(d.older, d.newer):
                what = f"for the last one's use of channel '{target_of(d.older)}' ({where})"
            elif d.signals:
                what = f"for the last one's `volatile` or fenced access, to keep order ({where})"
            else:
                what = f"out a possible {d.kind} ({where})"
            chain = self._path([d.older], d.newer) or [d.newer, d.older]
            return Limit(cycles, f"each iteration waits {what}", chain)
        for r in self.body.long_recurrences:
            return self._recurrence(cycles, r, " through memory, a channel or an inner loop")
        path = self._path(self.body.only(Finish).args)
        what = f"the exit test and the carried values are computed{self._where(path)}"
        return Limit(cycles, what, path)

    def _shared_limits(self) -> Iterator[Limit]:
        """What no number of contexts can hide."""
        body, hints = self.body, self.loop.hints
        yield from self._slowest(r for r in body.recurrences() if not r.in_one_slot)
        for d in self.constraints.dependences.get(self.loop.number, ()):
            if d.remedy is Remedy.WINDOW:
                later = f"{d.distance} iteration{'s' * (d.distance > 1)} later"
                what = f"a {d.kind} ({self._lines(d.older, d.newer)}) comes {later}"
                yield Limit(self.cost(d), what, self._path([d.older], d.newer))
        for op in body.timing:
            if (port_group := self.constraints.port_groups.get(op)) and op is port_group[0]:
                yield from self._port_group_limits(port_group)
            if isinstance(op, Access) and op.memory is None:
                fresh = op.slide * op.size if isinstance(op, Load) and op.slide else op.bytes
                beats = math.ceil(fresh / self.bus_bytes)
                what = f"the {op.mnemonic} at {self._lines(op)} takes {beats} beats of the bus"
                yield Limit(beats, what, [op])
        yield from self._atomic_limits()
        for segment in (segment for segment in body.segments if segment.period > 1):
            yield Limit(segment.spacing, "its operations take turns at shared operators")
        if hints.max_concurrency:
            cycles = math.ceil((body.latency(loops=self.inner_depth) + 1) / hints.max_concurrency)
            yield Limit(cycles, f"`#pragma max_concurrency` allows {hints.max_concurrency} at once")

    def _atomic_limits(self) -> Iterator[Limit]:
        """Global atomics that always happen together, on one argument and so at one engine."""
        together: dict[object, list[Op]] = {}
        for op in (op for op in self.body.timing if isinstance(op, Atomic) and not op.memory):
            together.setdefault((op.enable, op.buffers), []).append(op)
        for ops in together.values():
            yield Limit(
                len(ops), f"{len(ops)} atomics take turns at one engine ({self._lines(*ops)})"
            )

    def _port_group_limits(self, port_group: list[Op]) -> Iterator[Limit]:
        first = port_group[0]
        unit = "one store unit" if isinstance(first, Store) else f"channel '{target_of(first)}'"
        enables = Counter(op.enable for op in port_group if isinstance(op, Store | Transfer))
        together = max(enables.values())
        yield Limit(
            together,
            f"{together} operations take turns at {unit} ({self._lines(*port_group)})",
            port_group,
        )
        if self.body.answer[first] <= self.body.segment[port_group[-1]]:
            cycles = self.body.latency(self.body.segment[first], port_group[-1])
            yield Limit(
                cycles,
                f"a use of {unit} needs the outcome of the last ({self._lines(*port_group)})",
                port_group,
            )
