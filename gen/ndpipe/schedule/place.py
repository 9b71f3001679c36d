"""Gives each operation of a region its segment, then its stage.

Both go the same way: everything as early as its recurrences allow, and then an operation whose
arguments take no more bits than its value moves as late as it can be, so that few bits travel.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from ndpipe.ir import (
    Barrier,
    Borrow,
    Effect,
    Finish,
    Forward,
    GiveBack,
    Head,
    Input,
    Keep,
    Load,
    Op,
    Position,
    Recall,
    Receive,
    Resume,
    Retire,
    gathers_group,
)
from ndpipe.ir.bits import sources
from ndpipe.ir.graph import cycles, descendants
from ndpipe.ir.verify import MalformedError
from ndpipe.schedule.conditions import Choice, flags_of, when_changed
from ndpipe.schedule.constraints import Constraints, Recurrence
from ndpipe.schedule.delays import absorbed_gates, fan_out_delays, overlap
from ndpipe.schedule.model import Pipeline, Segment
from ndpipe.target import Fabric

_AT_STAGE_ZERO = (Input, Head, Position, Borrow)
_REPORTS = (Resume, Finish, GiveBack, Retire)
SERIAL_OVERRUN = 1.4
"""A recurrence may take this many stages' worth of logic, where one more stage would halve the
loop's rate. Delays are added up an operation at a time, and synthesis merges many such."""
INTERLEAVED_OVERRUN = 1.33
"""The same where other contexts may fill the gap. It is enough for a counter in RAM."""


def stages_apart(later: Op) -> int:
    """From an operation to one that waits for it. A report takes effect a cycle later anyway."""
    return 0 if isinstance(later, _REPORTS) else 1


def place(
    pipeline: Pipeline,
    constraints: Constraints,
    recurrences: Sequence[Recurrence],
    per_group: Collection[Op],
    fabric: Fabric,
    *,
    overrun: float = 1,
) -> Placer:
    """A recurrence may take `overrun` stages' worth of logic, if that gives an item a cycle."""
    placer = Placer(pipeline, constraints, per_group, fabric)
    short = placer.sort_out(recurrences)
    placer.overrun = overrun
    placer.place(short)
    if placer.find_conditions(short):
        placer.place(short)
    return placer


class Placer:
    def __init__(
        self, pipeline: Pipeline, c: Constraints, per_group: Collection[Op], fabric: Fabric
    ) -> None:
        self.p, self.c = pipeline, c
        self.delays = fabric.delays
        self.length = fabric.stage_length
        """Of a stage."""
        self.fan_out = fan_out_delays(pipeline.timing, self.delays)
        self.inputs: dict[Op, list[Op]] = {}
        self.users: dict[Op, list[Op]] = defaultdict(list)
        self.waiters: dict[Op, list[Op]] = defaultdict(list)
        self.movable: set[Op] = set()
        self.feeding: dict[Op, list[Recurrence]] = defaultdict(list)
        self.cycles: list[list[Op]] = []
        self.cycles_in: dict[int, list[list[Op]]] = defaultdict(list)
        self.overrun = 1.0
        self.turns: Mapping[Op, Callable[[int], int]] = {}
        self.hurried: set[Op] = set()
        """The operations of recurrences that overrun their stage."""
        self.absorbed: set[Op] = set()
        """Gates on recurrences, where it matters that they vanish into their users' LUTs."""
        self.conditions: dict[Op, Choice] = {}
        """By the writer of a slow recurrence: when it changes anything."""
        weight: dict[Op, int] = {}

        def travelling(arg: Op, bits: int, user: Op) -> int:
            """For a user that is put off. A wide load cannot follow the user of each part, unless
            it can be staggered and the user stays in its cluster."""
            stays = isinstance(arg, Load) and bits < arg.width and arg not in per_group
            stays &= not (pipeline.timing[arg].parts > 1 and pipeline.timing[user].own_stage)
            return bits if stays else min(weight[arg], bits)

        for op, timing in pipeline.timing.items():
            used = {arg: mask for arg, mask in sources(op.args).items() if arg in pipeline.timing}
            self.inputs[op] = list(used)
            for arg in used:
                self.users[arg].append(op)
            bits = sum(travelling(arg, mask.bit_count(), op) for arg, mask in used.items())
            pure = not isinstance(op, Effect) or (isinstance(op, Load) and not timing.varies)
            fixed = isinstance(op, Head | Forward)
            if pure and not fixed and (bits <= op.width or isinstance(op, Recall)):
                self.movable.add(op)
            weight[op] = 0 if op in per_group else bits if op in self.movable else op.width

    def _before(self, op: Op) -> Iterator[Op]:
        yield from self.inputs[op]
        yield from self.c.after.get(op, ())

    def _cycles(self, recurrences: Sequence[Recurrence]) -> list[list[Op]]:
        """The operations in sets that share a cycle, each set after those that it waits for."""
        if not recurrences:
            return [[op] for op in self.p.timing]
        *ops, last = self.p.timing
        writers: dict[Op, list[Op]] = defaultdict(list)
        for r in recurrences:
            writers[r.reader].append(r.writer)
        found = cycles(
            ops, lambda op: [*self._before(op), *self.c.behind.get(op, ()), *writers[op]]
        )
        return [*found, [last]]

    def sort_out(self, recurrences: Sequence[Recurrence]) -> list[Recurrence]:
        """A recurrence through a variable-latency stage fits no cluster, so the loop waits for it.

        Returns the others.
        """
        p = self.p
        slow = {
            op: number
            for number, cycle in enumerate(self._cycles(recurrences))
            if any(p.timing[op].varies for op in cycle)
            for op in cycle
        }
        short: list[Recurrence] = []
        for r in recurrences:
            if r.reader in slow and slow[r.reader] == slow.get(r.writer):
                self.c.after[p.only(Resume)].append(r.writer)
                p.long_recurrences.append(r)
            else:
                short.append(r)
                self.feeding[r.reader].append(r)
                self.movable.discard(r.writer)
        for op in p.timing:
            for earlier in self.c.after.get(op, ()):
                self.waiters[earlier].append(op)
        self.cycles = self._cycles(short)
        for cycle in self.cycles:  # No interval would be long enough, so the search would not end.
            if len(cycle) > 1 and len(cycles(cycle, self._before)) < len(cycle):
                raise MalformedError(f"in the schedule, {cycle[0]!r} waits for itself")
        self.absorbed = {op for c in self.cycles if len(c) > 1 for op in absorbed_gates(c)}
        return short

    def place(self, recurrences: Sequence[Recurrence]) -> None:
        p = self.p
        for earlier_attempt in (p.segment, p.answer, self.cycles_in):
            earlier_attempt.clear()
        self._choose_segments()
        for cycle in self.cycles:
            self.cycles_in[p.segment[cycle[0]]].append(cycle)
        for k, segment in enumerate(p.segments):
            segment.recurrences = [r for r in recurrences if p.segment[r.writer] == k]
            self.place_cluster(k, {})

    def place_cluster(self, index: int, turns: Mapping[Op, Callable[[int], int]]) -> None:
        """It may be called again. An operation that shares its operator has `turns`: from the
        first stage in which it could start, to the first in which it may."""
        p, segment = self.p, self.p.segments[index]
        self.turns = turns
        segment.depth = max([0, *(p.timing[op].trail for op, k in p.answer.items() if k == index)])
        p.late.difference_update(segment.ops)
        self.hurried.difference_update(segment.ops)
        self._choose_stages(index, self.cycles_in[index])
        slow = [r.writer for r in segment.recurrences if p.spacing(r) > 1]
        conditional = not turns and all(writer in self.conditions for writer in slow)
        segment.changes = [self.conditions[writer] for writer in slow] if conditional else []

    def in_recurrences(self) -> set[Op]:
        return {op for cycle in self.cycles if len(cycle) > 1 for op in cycle}

    def find_conditions(self, recurrences: Sequence[Recurrence]) -> bool:
        """Whether any slow recurrence has one. It must then be known as the cluster starts."""
        slow = [r for r in recurrences if self.p.spacing(r) > 1]
        if not slow:
            return False
        sources_of_change = {r.reader for r in recurrences}
        sources_of_change.update(op for op in self.p.timing if isinstance(op, Effect))
        changing = descendants(list(self.p.timing), self.inputs.__getitem__, sources_of_change)
        for cycle in (set(cycle) for cycle in self.cycles if len(cycle) > 1):
            own = [r for r in recurrences if r.writer in cycle]
            found = {r.writer: when_changed(r, cycle, changing) for r in own}
            if (needed := [r.writer for r in own if r in slow]) and all(map(found.get, needed)):
                self.conditions |= {writer: each for writer, each in found.items() if each}
        for writer in self.conditions:
            self.movable.difference_update(self._deciding(writer))
        return bool(self.conditions)

    def _deciding(self, op: Op) -> list[Op]:
        flags = list(flags_of(self.conditions.get(op, True)))
        return [source for source in sources(flags) if source in self.p.timing]

    def _choose_segments(self) -> None:
        p = self.p
        reached = self._earliest_segments()
        self._defer_answers()
        self._finish_early(reached)
        ceiling = reached
        for op, timing in reversed(p.timing.items()):
            ceiling = p.segment[op] if gathers_group(op) else ceiling
            # An operator stays, or its latency would no longer hide behind a variable one.
            if op in self.movable and not timing.own_stage and self.users[op]:
                later = (p.segment[other] for other in self.users[op] + self.waiters[op])
                p.segment[op] = min(ceiling, *later)
        p.segments = [Segment() for _ in range(reached + 1)]
        for op, timing in p.timing.items():
            p.segments[p.segment[op]].ops.append(op)
            if timing.varies:
                p.segments[p.segment[op]].variable_latency.append(op)

    def _earliest_segments(self) -> int:
        """Returns the last segment. A cycle has only fixed latencies, and goes into one."""
        p = self.p
        floor = reached = 0
        for cycle in self.cycles:
            op = cycle[0]
            before = [other for op in cycle for other in self._before(op)]
            before += [r.writer for op in cycle for r in self.feeding[op]]
            done = (p.answer.get(other, p.segment.get(other, 0)) for other in before)
            deciding = (flag for op in cycle for flag in self._deciding(op))
            known = (self._known_at_start(flag) for flag in deciding)
            least = reached if gathers_group(op) or isinstance(op, Finish) else floor
            segment = max([least, *done, *known])
            behind = max((p.segment[other] for other in self.c.behind.get(op, ())), default=0)
            # Asking a channel early does no harm, so long as nothing waits for the answer early.
            if not (isinstance(op, Receive) and op.blocking):
                segment = max(segment, behind)
            p.segment |= dict.fromkeys(cycle, 0 if isinstance(op, Head) else segment)
            if p.timing[op].varies:
                p.answer[op] = max(segment, behind) + 1
            reached = max(reached, p.answer.get(op, p.segment[op]))
            floor = reached if gathers_group(op) else floor
        return reached

    def _known_at_start(self, op: Op) -> int:
        """The first segment that has a value in its stage 0."""
        p = self.p
        return p.answer[op] + bool(p.timing[op].trail) if op in p.answer else p.segment[op] + 1

    def _finish_early(self, last: int) -> None:
        """A context need not stay for write responses that only its loop's own checks await."""
        p = self.p
        left = [op for op in p.timing if p.segment[op] == last and not isinstance(op, Finish)]
        answered = (op for op, segment in p.answer.items() if segment == last)
        if left and all(isinstance(op, Retire) for op in left) and self.c.trailing >= {*answered}:
            p.segment[p.only(Finish)] = max(last - 1, 0)

    def _defer_answers(self) -> None:
        """A write's next turn follows its port group's last, so nothing waits for it sooner."""
        p = self.p
        for op in (
            op for op in p.answer if not isinstance(op, Receive) and op in self.c.port_groups
        ):
            needed = (p.segment[other] for other in self.users[op] + self.waiters[op])
            p.answer[op] = min([p.segment[self.c.port_groups[op][-1]] + 1, *needed])

    def _choose_stages(self, index: int, cycles: Sequence[list[Op]]) -> None:
        """Times run on through the stages, `length` to each."""
        p, segment = self.p, self.p.segments[index]
        start: dict[Op, int] = {}
        # A recurrence that costs only when it changes must not make the others lax.
        intervals = {False: 1, True: 1}
        for cycle in cycles:
            conditional = any(op in self.conditions for op in cycle)
            while not self._settle(cycle, start, intervals[conditional]):
                if intervals[conditional] == 1 and self._hurry(cycle, start):
                    break
                intervals[conditional] += 1
        for op in reversed(segment.ops):
            if op in self.movable and op not in self.turns and not isinstance(op, _AT_STAGE_ZERO):
                start[op] = max(start[op], self._latest(op, start))
        for op in segment.ops:
            p.stage[op] = start[op] // self.length
            if self._misses_its_link(op, start[op]):
                p.late.add(op)
            ends = 0 if p.timing[op].varies else p.departure(op)[1]
            segment.depth = max(segment.depth, p.stage[op], ends)
        for op in segment.ops:
            if isinstance(op, Finish | Barrier):
                p.stage[op] = segment.depth

    def _misses_its_link(self, op: Op, start: int) -> bool:
        """Whether a later cluster needs a value that leaves no time for the wire to a RAM."""
        p, timing = self.p, self.p.timing[op]
        if timing.varies or all(p.segment[user] == p.segment[op] for user in self.users[op]):
            return False
        ready = self._settling(op) if timing.latency else start % self.length + self._delay(op)
        return ready > max(self.length - self.delays.lut, 0)

    def _hurry(self, cycle: list[Op], start: dict[Op, int]) -> bool:
        """Whether a cycle keeps up with an iteration a cycle, if it may overrun its stage."""
        if self.overrun == 1:
            return False
        self.hurried.update(cycle)
        if not (settled := self._settle(cycle, start, 1)):
            self.hurried.difference_update(cycle)
        return settled

    def _settle(self, cycle: list[Op], start: dict[Op, int], interval: int) -> bool:
        """Adds a cycle's times. False if it cannot keep up with an iteration every `interval`."""
        for op in cycle:
            start.pop(op, None)
        # Times that settle at all do so before any path has passed a recurrence twice.
        for _ in range(sum(len(self.feeding[op]) for op in cycle) + 2):
            settled = True
            for op in cycle:
                fed = (r for r in self.feeding[op] if r.writer in start)
                stages = (
                    start[r.writer] // self.length + r.gap - r.distance * interval for r in fed
                )
                time = self._earliest(op, start, self.length * max([0, *stages]))
                settled &= time == start.get(op)
                start[op] = time
            if settled or len(cycle) == 1:
                return True
        return False

    def _delay(self, op: Op) -> int:
        """Logic too slow for any stage gets a whole one, less the instant that a `Keep` needs."""
        timing = self.p.timing[op]
        if timing.own_stage:
            return self.length
        if op in self.absorbed:
            return 0
        shared = 0 if isinstance(op, Keep) else self.fan_out[op]
        if op in self.hurried:  # Placement puts the users that are in a hurry nearest.
            shared = min(shared, self.delays.lut // 2)
        return self._within_a_stage(op, timing.delay + shared)

    def _settling(self, op: Op) -> int:
        return self._within_a_stage(op, self.p.timing[op].settling)

    def _within_a_stage(self, op: Op, time: int) -> int:
        return min(math.ceil(time / self.overrun) if op in self.hurried else time, self.length - 1)

    def _earliest(self, op: Op, start: dict[Op, int], time: int) -> int:
        length = self.length
        time = max(time, self.p.timing[op].lead * length)
        for arg in self.inputs[op]:
            if self.p.answer.get(arg) == self.p.segment[op]:
                time = max(time, self.p.timing[arg].trail * length)
        for arg in (arg for arg in self.inputs[op] if arg in start):
            latency = self.p.timing[arg].latency
            registered = (start[arg] // length + latency) * length + self._settling(arg)
            computed = start[arg] + max(self._delay(arg) - overlap(arg, op, self.delays), 0)
            time = max(time, registered if latency else computed)
        for earlier in (other for other in self.c.after.get(op, ()) if other in start):
            time = max(time, (start[earlier] // length + stages_apart(op)) * length)
        time += 0 if time % length + self._delay(op) <= length else -time % length
        return max(time, self.turns[op](time // length) * length) if op in self.turns else time

    def _latest(self, op: Op, start: dict[Op, int]) -> int:
        length, latency = self.length, self.p.timing[op].latency
        deadline = min((start[user] for user in self.users[op] if user in start), default=0)
        if latency:
            stage = (deadline - self._settling(op)) // length - latency
        else:
            stage = (deadline - self._delay(op)) // length
        for waiter in (other for other in self.waiters[op] if other in start):
            stage = min(stage, start[waiter] // length - stages_apart(waiter))
        return min(deadline, (stage + 1) * length) - self._delay(op)
