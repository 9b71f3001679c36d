"""A change to try on a kernel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ndpipe.choices import Choices
from ndpipe.frontend.program import Signature
from ndpipe.options import BuildOptions
from ndpipe.report.cost import predict_area
from ndpipe.report.entries import Entry
from ndpipe.report.fit import surely_fits
from ndpipe.schedule.result import Schedule


@dataclass(frozen=True)
class Change:
    original: Schedule
    signature: Signature
    options: BuildOptions
    independent: int | None = None
    """The number of a loop that is to have `#pragma ivdep`."""

    @staticmethod
    def of(schedule: Schedule) -> Change:
        """No change as yet."""
        signature = replace(schedule.kernel.signature, scratch=None, printing=None)
        return Change(schedule, signature, schedule.options)

    def attributes(self, **values: Any) -> Change:
        return replace(self, signature=replace(self.signature, **values))

    def choose(self, **values: Any) -> Change:
        name, choices = self.signature.name, self.options.choices
        return self.flags(choices=choices | {name: replace(choices.get(name, Choices()), **values)})

    def flags(self, **values: Any) -> Change:
        return replace(self, options=replace(self.options, **values))


Rebuild = Callable[[Change], Schedule | None]
"""Gives None if the changed kernel cannot be built."""


@dataclass(frozen=True)
class Room:
    """What a design leaves free of its share of the device."""

    schedules: Sequence[Schedule]
    area: Callable[[], Entry]

    def holds(self, old: Schedule, new: Schedule) -> bool:
        """Whether a change takes no more of any resource than there is, or than before."""
        allowed = old.options.target.allowed
        if surely_fits([new if schedule is old else schedule for schedule in self.schedules]):
            return True
        added, total = predict_area(new) - predict_area(old), self.area()["total"]
        return all(added[name] <= max(allowed[name] - total[name], 0) for name in allowed)
