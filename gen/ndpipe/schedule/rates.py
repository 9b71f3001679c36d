"""Holds each loop to the rate that `#pragma ii` asks for, if need be by a lower clock."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from ndpipe.errors import Location, describe
from ndpipe.options import SLOWEST_CLOCK, BuildOptions
from ndpipe.schedule.initiation import LoopSchedule
from ndpipe.schedule.result import Schedule

_Rest = TypeVar("_Rest")
_Built = tuple[tuple[Schedule, ...], _Rest]
_CLOSE_ENOUGH = 1.03
"""Each halving of the range that is left costs another build."""


def unmet_rates(schedules: Sequence[Schedule]) -> dict[Location, LoopSchedule]:
    return {
        op.location or schedule.kernel.signature.location: scheduled
        for schedule in schedules
        for op, scheduled in schedule.loops.items()
        if op.hints.ii and scheduled.ii.cycles > op.hints.ii and not op.grouped
    }


def at_the_highest_clock(
    build: Callable[[BuildOptions], _Built[_Rest]],
    options: BuildOptions,
    warn: Callable[[str], None],
) -> _Built[_Rest]:
    """At which the loops meet all the rates that any clock lets them meet."""

    def attempt(clock: int) -> _Built[_Rest]:
        return build(replace(options, clock=clock, clock_lowered=True, print_after=()))

    wanted = build(options)
    missed = unmet_rates(wanted[0])
    # Only a recurrence within a cluster gets shorter with the clock.
    if all(loop.interval <= (loop.loop.hints.ii or 1) for loop in missed.values()):
        return wanted
    low, high = int(SLOWEST_CLOCK), options.clock
    best = attempt(low)
    hopeless = unmet_rates(best[0]).keys()
    if missed.keys() <= hopeless:
        return wanted
    while high > max(low * _CLOSE_ENOUGH, low + 1):
        built = attempt(middle := int(low + high) // 2)
        if unmet_rates(built[0]).keys() <= hopeless:
            best, low = built, middle
        else:
            high = middle
    for place, loop in (pair for pair in missed.items() if pair[0] not in hopeless):
        what = f"`#pragma ii {loop.loop.hints.ii}` lowers the design's clock to {low} MHz"
        why = (
            f"at {options.clock:g} MHz this loop's II is {loop.ii.cycles}, because {loop.ii.reason}"
        )
        warn(describe(place, "warning", f"{what}: {why}", "Drop the pragma to keep the clock."))
    return best
