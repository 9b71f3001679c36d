"""How far apart a region's items may come, and how much longer each may take, at next to no cost.

A region is seldom busy if each of its items brings a long inner loop or many beats of the bus, if
a recurrence holds its items apart, or if it runs once.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence

from ndpipe.choices import choices_for
from ndpipe.ir import IsolatedLoop, Kernel, Loop, Op, RegionDemand, every
from ndpipe.ir.sizes import Sizes
from ndpipe.options import BuildOptions
from ndpipe.schedule.initiation import LoopSchedule
from ndpipe.schedule.model import Pipeline
from ndpipe.schedule.sharing import Slack

_NOTICEABLE = 1 / 32
"""Of the cycles that something takes."""
_LONGEST_PERIOD = 64
"""Beyond it, little is left to save."""
_EACH_LAUNCH = 32
"""Cycles that are not noticed if they are lost once in a launch."""
_FEWEST_ITEMS, _FEWEST_IN_A_GROUP = 256, 64


def _least_ii(loop: LoopSchedule) -> int:
    """A recurrence that waits only after a change may never wait, and where contexts are too few
    to fill the loop, its II has been rounded up."""
    if any(segment.changes for segment in loop.body.segments):
        return 1
    apart = loop.alone.cycles / loop.contexts
    return max(int(apart), 1) if math.ceil(apart) == loop.ii.cycles else loop.ii.cycles


class Slacks:
    def __init__(
        self,
        kernel: Kernel,
        sizes: Sizes,
        options: BuildOptions,
        loops: Mapping[IsolatedLoop, LoopSchedule],
    ) -> None:
        """`loops` must have the loops inside a region by the time that it is asked about."""
        self._kernel, self._sizes, self._loops = kernel, sizes, loops
        outers = every(IsolatedLoop, kernel.body)
        self._around = {op: outer for outer in outers for op in outer.body if isinstance(op, Loop)}
        self._beat = options.bus_bits // 8
        asked = choices_for(kernel.signature.name, options.choices).sharing
        self._times = 1 if asked is None else asked

    def of_setup(self) -> Slack:
        return Slack(_EACH_LAUNCH if self._times else 1, self._latency(_EACH_LAUNCH))

    def of_kernel(self, top: Pipeline) -> Slack:
        inner = self._inner(self._kernel.body)
        if self._kernel.single:
            spare = _EACH_LAUNCH + _NOTICEABLE * (top.latency() + inner)
            return Slack(_LONGEST_PERIOD if self._times else 1, self._latency(spare))
        own = self._beats(None)
        spare = self._among_items(max(own, inner))
        if self._sizes.groups is None:
            spare += _NOTICEABLE * top.latency()
        return Slack(self._period(own, self._kernel.body), self._latency(spare))

    def of_loop(self, schedule: Callable[[], LoopSchedule]) -> Slack:
        """`schedule` gives the loop's schedule for its body as that is placed at the time."""
        before = schedule()
        loop, ii = before.loop, _least_ii(before)
        own, inner = max(ii, self._beats(loop.number), loop.hints.ii or 1), self._inner(loop.body)
        period = own if loop.hints.ii else self._period(own, loop.body)
        if not before.streams:
            spare = self._among_items(max(own, inner))
        else:
            spare = self._in_a_run(loop, max(own, inner)) + _NOTICEABLE * before.body.latency()
        # Such a loop starts an iteration only once the last is over, inner loops and all.
        waits = before.streams and before.ahead == before.contexts == 1
        slowest = period
        if waits and not loop.hints.ii:
            slowest = max(period, ii + _NOTICEABLE * (ii + inner))

        def keeps_up() -> bool:
            now = schedule()
            # An iteration that misses its phase waits, until the last has left the operators.
            span = max(segment.span for segment in now.body.segments) if waits else 0
            return max(now.ii.cycles, span + 1) <= slowest

        return Slack(period, self._latency(spare), keeps_up)

    def _demand(self, number: int | None) -> RegionDemand:
        return self._kernel.demands.get(number, RegionDemand())

    def _beats(self, number: int | None) -> int:
        return max(self._demand(number).streamed // self._beat, 1)

    def _inner(self, ops: Sequence[Op]) -> int:
        """The cycles for which an item keeps the busiest loop among `ops` busy. Only where speed
        may be given up is a loop taken to make its usual trips."""

        def trips(loop: IsolatedLoop) -> int:
            demand = self._demand(loop.number)
            return demand.trips if self._times > 1 else demand.fewest_trips

        def iteration(loop: IsolatedLoop) -> int:
            own = _least_ii(self._loops[loop])
            return max(own, self._beats(loop.number), self._inner(loop.body))

        loops = (op for op in ops if isinstance(op, IsolatedLoop))
        return max((trips(loop) * iteration(loop) for loop in loops), default=0)

    def _period(self, own: int, ops: Sequence[Op]) -> int:
        """An inner loop must be fed faster than it works, and the more items it takes to fill it,
        the sooner they must come. Between barriers the times of a group's stretches add up, but
        for what other groups hide."""
        groups = self._sizes.groups
        filling = (self._loops[op].alone.cycles for op in ops if isinstance(op, IsolatedLoop))
        share = min(1 - 2 * _NOTICEABLE, 2 * _NOTICEABLE * _FEWEST_ITEMS / max(filling, default=1))
        if groups is not None:
            share = min(share, 1 / 8 if groups > 1 else _NOTICEABLE)
        free = min(int(self._inner(ops) * share), _LONGEST_PERIOD)
        return max(own * self._times, free) if self._times else 1

    def _among_items(self, period: int) -> float:
        """The latency that goes unnoticed where other work-items follow, each after `period`."""
        if self._sizes.groups is None:
            return _NOTICEABLE * _FEWEST_ITEMS * period
        items = self._kernel.group_items if self._kernel.signature.reqd_work_group_size else None
        return _NOTICEABLE * (items or _FEWEST_IN_A_GROUP) * period

    def _in_a_run(self, loop: IsolatedLoop, period: int) -> float:
        """The same for a single work-item's loop, which must drain only where a loop around it
        waits for that, or else once a launch."""
        cycles, outer = period * self._demand(loop.number).trips, self._around.get(loop)
        if outer and outer.number in self._sizes.speculative:
            return self._in_a_run(outer, cycles)
        return _NOTICEABLE * cycles + (0 if outer else _EACH_LAUNCH)

    def _latency(self, free: float) -> float:
        return math.inf if self._times > 1 else free
