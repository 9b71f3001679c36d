"""A change to try on a kernel."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from ndpipe.frontend.program import Signature
from ndpipe.options import BuildOptions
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

    def flags(self, **values: Any) -> Change:
        return replace(self, options=replace(self.options, **values))


Rebuild = Callable[[Change], Schedule | None]
"""Gives None if the changed kernel cannot be built."""
