"""Gives each operation of a region its segment, then its stage.

Both go the same way: everything as early as it can be, and then an operation whose arguments take
no more bits than its value moves as late as it can be, so that the fewest bits travel.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection

from ndpipe.ir.bits import sources
from ndpipe.ir.ops import EFFECTS, Kind, Op, gathers_group
from ndpipe.schedule.blocks import STAGE
from ndpipe.schedule.model import Pipeline, Segment

_AT_STAGE_ZERO = (Kind.INPUT, Kind.HEAD, Kind.POSITION, Kind.BORROW)
_REPORTS = (Kind.RESUME, Kind.FINISH, Kind.GIVE_BACK)


def stages_apart(later: Op) -> int:
    """From an operation to one that waits for it. A report takes effect a cycle later anyway."""
    return 0 if later.kind in _REPORTS else 1


def place(pipeline: Pipeline, per_group: Collection[Op]) -> None:
    placer = _Placer(pipeline, per_group)
    placer.choose_segments()
    for segment in pipeline.segments:
        placer.choose_stages(segment)


class _Placer:
    def __init__(self, pipeline: Pipeline, per_group: Collection[Op]) -> None:
        self.p = pipeline
        self.inputs: dict[Op, list[Op]] = {}
        self.users: dict[Op, list[Op]] = defaultdict(list)
        self.waiters: dict[Op, list[Op]] = defaultdict(list)
        self.movable: set[Op] = set()
        weight: dict[Op, int] = {}
        for op, timing in pipeline.timing.items():
            used = {arg: mask for arg, mask in sources(op.args).items() if arg in pipeline.timing}
            self.inputs[op] = list(used)
            for arg in used:
                self.users[arg].append(op)
            for earlier in pipeline.after.get(op, ()):
                self.waiters[earlier].append(op)
            bits = sum(min(weight[arg], mask.bit_count()) for arg, mask in used.items())
            pure = op.kind not in EFFECTS or (op.kind is Kind.LOAD and not timing.varies)
            if pure and op.kind is not Kind.HEAD and (bits <= op.width or op.kind is Kind.RECALL):
                self.movable.add(op)
            weight[op] = 0 if op in per_group else bits if op in self.movable else op.width

    def choose_segments(self) -> None:
        p = self.p
        floor = reached = 0
        for op, timing in p.timing.items():
            before = (p.segment[o] + p.timing[o].varies for o in self._before(op))
            everything = gathers_group(op) or op.kind is Kind.FINISH
            p.segment[op] = max([reached if everything else floor, *before])
            if op.kind is Kind.HEAD:
                p.segment[op] = 0
            reached = max(reached, p.segment[op] + timing.varies)
            floor = reached if gathers_group(op) else floor
        ceiling = reached
        for op, timing in reversed(p.timing.items()):
            ceiling = p.segment[op] if gathers_group(op) else ceiling
            # An operator stays, or its latency would no longer hide behind a station's.
            if op in self.movable and timing.delay < STAGE and self.users[op]:
                later = (p.segment[other] for other in self.users[op] + self.waiters[op])
                p.segment[op] = min(ceiling, *later)
        p.segments = [Segment() for _ in range(reached + 1)]
        for op, timing in p.timing.items():
            p.segments[p.segment[op]].ops.append(op)
            if timing.varies:
                p.segments[p.segment[op]].station.append(op)

    def _before(self, op: Op) -> list[Op]:
        return [*self.inputs[op], *self.p.after.get(op, ())]

    def choose_stages(self, segment: Segment) -> None:
        """Times run on through the stages, `STAGE` to each."""
        p = self.p
        start: dict[Op, int] = {}
        for op in segment.ops:
            start[op] = self._earliest(op, start)
        for op in reversed(segment.ops):
            if op in self.movable and op.kind not in _AT_STAGE_ZERO:
                start[op] = max(start[op], self._latest(op, start))
        for op in segment.ops:
            p.stage[op] = start[op] // STAGE
            segment.depth = max(segment.depth, p.stage[op], p.arrival(op)[1])
        for op in segment.ops:
            if op.kind in (Kind.FINISH, Kind.BARRIER):
                p.stage[op] = segment.depth

    def _earliest(self, op: Op, start: dict[Op, int]) -> int:
        time = 0
        for arg in (arg for arg in self.inputs[op] if arg in start):
            timing = self.p.timing[arg]
            registered = (start[arg] // STAGE + timing.latency) * STAGE + timing.settling
            time = max(time, registered if timing.latency else start[arg] + timing.delay)
        for earlier in (other for other in self.p.after.get(op, ()) if other in start):
            time = max(time, (start[earlier] // STAGE + stages_apart(op)) * STAGE)
        fits = time % STAGE + self.p.timing[op].delay <= STAGE
        return time if fits else time + -time % STAGE

    def _latest(self, op: Op, start: dict[Op, int]) -> int:
        timing = self.p.timing[op]
        deadline = min((start[user] for user in self.users[op] if user in start), default=0)
        if timing.latency:
            stage = (deadline - timing.settling) // STAGE - timing.latency
        else:
            stage = (deadline - timing.delay) // STAGE
        for waiter in (other for other in self.waiters[op] if other in start):
            stage = min(stage, start[waiter] // STAGE - stages_apart(waiter))
        return min(deadline, (stage + 1) * STAGE) - timing.delay
