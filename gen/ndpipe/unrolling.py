"""Finds the loops that `#pragma unroll N` would only slow down, by scheduling them both ways."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from ndpipe.errors import Location
from ndpipe.frontend.program import Signature
from ndpipe.ir import Access, IsolatedLoop, Loop, RegionDemand, every, is_global
from ndpipe.report.loops import built_ii
from ndpipe.report.ports import port_turns
from ndpipe.schedule.conflicts import GLOBAL_ROUND_TRIP
from ndpipe.schedule.constraints import Dependence, Remedy
from ndpipe.schedule.result import Schedule

_FREE = (Remedy.PIPELINE, Remedy.LAUNCH_TEST)
_AT_RUN_TIME = (Remedy.CHECK, Remedy.FORWARD, Remedy.CACHE)
_COLLIDING = "its iterations may touch the same memory, so its copies would wait for one another"
_SPLITTING = "the copies of its inner loop would end at different times, and break up its bursts"


def roll_if_faster(unrolled: Schedule, build: Callable[[Signature], Schedule | None]) -> Schedule:
    """`build` schedules the same kernel again, or gives None if it cannot."""
    signature = unrolled.kernel.signature
    asked = {op.location: "" for op in unrolled.loops if op.hints.by_pragma and op.location}
    if not asked or all(_is_at_full_rate(unrolled, op) for op in unrolled.loops):
        return unrolled
    if not (rolled := build(replace(signature, rolled=tuple(asked.items())))):
        return unrolled
    best, slower = unrolled, dict[Location, str]()
    # An inner loop may have more to keep in order once the loop around it is rolled.
    while more := {
        at: why for at in asked if at not in slower for why in _objections(at, best, rolled)
    }:
        slower |= more
        best = build(replace(signature, rolled=tuple(slower.items()))) or best
    return best


def _dependences(schedule: Schedule, loop: Loop) -> list[Dependence]:
    found = schedule.constraints.dependences.get(loop.number, [])
    return [d for d in found if d.remedy not in _FREE]


def _interval(schedule: Schedule, loop: IsolatedLoop) -> int:
    """But for sharing, which only uses up cycles that the loop has to spare."""
    scheduled = schedule.loops[loop]
    shared = any(segment.period > 1 for segment in scheduled.body.segments)
    own = scheduled.alone if shared and scheduled.contexts == 1 else built_ii(scheduled)
    return max(own.cycles, port_turns(schedule, loop)[0].cycles)


def _is_at_full_rate(schedule: Schedule, loop: IsolatedLoop) -> bool:
    if loop.hints.by_pragma and any(every(Loop, loop.body)):
        return False
    waits = schedule.loops[loop].streams and _dependences(schedule, loop)
    return not waits and _interval(schedule, loop) == 1


def _objections(at: Location, unrolled: Schedule, rolled: Schedule) -> Iterator[str]:
    """Gives one at most."""
    wide = [op for op in unrolled.loops if op.location == at]
    narrow = [op for op in rolled.loops if op.location == at]
    inner = [each for op in narrow for each in every(IsolatedLoop, op.body)]
    if any(_collides(rolled, op) for op in narrow):
        yield _COLLIDING
    elif drained := _waiting(unrolled, at) - _waiting(rolled, at):
        yield f"each iteration of the loop at line {min(drained).line} would wait for the last"
    elif any(op.uneven and any(map(is_global, op.body)) for op in inner):
        yield _SPLITTING
    elif narrow and wide:
        copies = max(op.hints.width for op in wide)
        before = max(_interval(rolled, op) for op in narrow)
        after = max(_interval(unrolled, op) for op in wide)
        # Where nothing is gained, any wait for a conflict is a loss.
        if after + any(_dependences(unrolled, op) for op in wide) > copies * before:
            yield f"{copies} copies would take {after} cycles, where each iteration takes {before}"


def _waiting(schedule: Schedule, at: Location) -> set[Location]:
    """Of the loop at a place and those around it: the ones whose iterations do not overlap."""
    return {
        op.location
        for op, scheduled in schedule.loops.items()
        if op.location and scheduled.streams and scheduled.waits
        if any(each.location == at for each in every(Loop, [op]))
    }


def _collides(rolled: Schedule, loop: IsolatedLoop) -> bool:
    """One pipeline checks or forwards what copies of it, side by side, would have to wait for."""
    if not rolled.loops[loop].streams:
        return False
    found = _dependences(rolled, loop)
    if inner := [op for op in loop.body if isinstance(op, Loop)]:
        ordered = any(op.number in rolled.constraints.in_order for op in inner)
        return bool(found or ordered or rolled.loops[loop].waits)
    demand = rolled.kernel.demands.get(loop.number, RegionDemand())
    soon_again = 1 < demand.fewest_trips < GLOBAL_ROUND_TRIP
    return any(
        (soon_again and is_global(d.older)) or not _in_step(rolled, d, loop)
        for d in found
        if d.remedy in _AT_RUN_TIME
    )


def _in_step(schedule: Schedule, d: Dependence, loop: Loop) -> bool:
    """Whether both accesses move on together, so that neighbouring copies seldom meet."""
    ends = (op for op in (d.older, d.newer) if isinstance(op, Access))
    strides = {schedule.kernel.address(op).strides.get(loop.number) for op in ends}
    return len(strides) == 1 and all(strides)
