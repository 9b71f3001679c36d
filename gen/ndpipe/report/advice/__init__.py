"""The changes that would help a kernel most, each with what it would gain.

Most are found by scheduling the kernel again with the change made, and comparing the two.
"""

from __future__ import annotations

from ndpipe.report.advice.space import space_advice
from ndpipe.report.advice.speed import speed_advice
from ndpipe.report.advice.trial import Change, Rebuild, Room
from ndpipe.report.entries import Entry
from ndpipe.schedule.result import Schedule

__all__ = ["Change", "Rebuild", "Room", "advise"]

_MOST_ADVICE = 3
_MOST_OPERATIONS = 4000
"""A larger kernel takes too long to schedule several times."""


def advise(schedule: Schedule, rebuild: Rebuild, room: Room) -> list[Entry]:
    """The largest gains in speed come first, but leave a place for one in block RAM."""

    def affordable(change: Change) -> Schedule | None:
        return rebuild(change) if len(schedule.ops) <= _MOST_OPERATIONS else None

    def gain(advice: Entry) -> float:
        return advice["after"] / advice["before"]

    speed = sorted(speed_advice(schedule, affordable, room), key=gain)
    space = sorted(space_advice(schedule, affordable), key=gain)
    return (speed[: _MOST_ADVICE - bool(space)] + space)[:_MOST_ADVICE]
