"""Stops a loop that never ends."""

from __future__ import annotations

from collections.abc import Callable

from ndpipe_model.flow import Flow
from ndpipe_model.items import Items

DEFAULT_MAX_STEPS = 400_000_000
_STEPS_BETWEEN_REPORTS = 1_000_000


def steps_together(steps: int, lanes: int) -> int:
    """What a block counts as when work-items run it together, so that steps keep pace with time."""
    return 80 + steps * (14 + lanes // 96)


class Watchdog:
    """Is shown the steps that one batch has taken, as its loops go round."""

    def __init__(self, flow: Flow, items: Items, limit: int, report: Callable[[int], None]) -> None:
        self._flow = flow
        self._items = items
        self._limit = limit
        self._report = report
        self.repeated = [0] * len(flow.blocks)
        """For each latch, the count of steps when it last ran."""

    def watch(self, latch: int, steps: int) -> int:
        """Returns the count at which it wants to be called again."""
        if steps <= self._limit:
            self._report(steps)
            return min(steps + _STEPS_BETWEEN_REPORTS, self._limit + 1)
        # The loop at fault is the outermost that still goes round: those inside it do end.
        *_, loop = (
            loop
            for loop in self._flow.loops.values()
            if loop.head <= latch <= loop.latch and self.repeated[loop.latch] > steps // 2
        )
        what = f"this loop is still running after {self._limit:,} steps"
        hint = "Check its condition. If it does end, raise the limit: --max-steps, or max_steps."
        self._items.fail(loop.location, what, hint)
