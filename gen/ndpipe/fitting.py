"""Makes a design fit its share of the device, by giving up as little speed as it can.

RAM is one budget for all kernels. Each has a `slowdown`, from which its groups, copies, replicas,
slots, queues and caches all follow: to keep more of one than of the others would gain nothing.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cache

from ndpipe.choices import Choices, choices_for
from ndpipe.report.advice import Change, Rebuild
from ndpipe.report.entries import Entry
from ndpipe.report.fit import ceiling, excess
from ndpipe.schedule.result import Schedule
from ndpipe.schedule.storage import block_rams

Schedules = tuple[Schedule, ...]
Estimate = Callable[[Schedules], Entry]
"""Gives the content of area.json."""

_SLOWDOWNS = (1, 1.25, 1.5, 2, 3, 4, 6, 8, 16, 32, 128)
_MOST_ROUNDS = 3
"""Each takes an estimate, which corrects the last for the RAM that a schedule does not show."""
_RAM = "block_rams"
_LOOSEST_CEILING = 5
"""The most times that `ceiling` exceeds the LUTs of a design."""


def needs_fitting(schedules: Schedules) -> bool:
    """Whether it is worth the wait for an estimate, for which all the hardware is generated."""
    options, most = schedules[0].options, ceiling(schedules)
    allowed = options.target.allowed
    if options.names_a_limit:
        return any(most[name] > allowed[name] for name in allowed)
    arrays = sum(memory.size for schedule in schedules for memory in schedule.memories)
    too_much_data = 8 * arrays > allowed[_RAM] * options.target.family.block_ram.bits
    too_much_logic = most["luts"] > _LOOSEST_CEILING * allowed["luts"]
    return most[_RAM] > allowed[_RAM] and not (too_much_data or too_much_logic)


def fit(schedules: Schedules, rebuild: Rebuild, estimate: Estimate) -> Schedules:
    """Lanes and compute units are halved only for a device or a budget that the user has named.

    Without one, a design that cannot be made to fit keeps its speed too.
    """
    options = schedules[0].options
    while True:
        short = excess(area := estimate(schedules), options.target).keys()
        if not options.names_a_limit:
            if short != {_RAM}:
                return schedules
            leaner = _slowed(schedules, rebuild, estimate, or_least=False)
            return schedules if excess(estimate(leaner), options.target) else leaner
        narrower = _narrowed(schedules, area, short, rebuild) if short else None
        if not narrower or short == {_RAM}:
            leaner = _slowed(schedules, rebuild, estimate, or_least=True)
            if not narrower or not excess(estimate(leaner), options.target):
                return leaner
        schedules = narrower


def _narrowed(
    schedules: Schedules, area: Entry, short: Collection[str], rebuild: Rebuild
) -> Schedules | None:
    """Halves the kernel that takes the most of what is short, unless an option set its width."""
    options, shares = schedules[0].options, Counter[str]()
    for part in area["parts"]:
        shares[part["kernel"]] += sum(part[name] / area["total"][name] for name in short)
    for schedule in sorted(schedules, key=lambda each: -shares[each.kernel.signature.name]):
        signature = schedule.kernel.signature
        asked = choices_for(signature.name, options.choices)
        for name in ("compute_units", "simd"):
            half = 0 if getattr(asked, name) else getattr(signature, name) // 2
            if half and (changed := rebuild(Change.of(schedule).attributes(**{name: half}))):
                return tuple(changed if each is schedule else each for each in schedules)
    return None


class _Ladder:
    """One kernel at each of `_SLOWDOWNS`, scheduled only when it is asked for."""

    def __init__(self, schedule: Schedule, rebuild: Rebuild) -> None:
        self._first, self._rebuild = schedule, rebuild
        self.at = cache(self._at)
        self.step = 0

    def _at(self, step: int) -> Schedule:
        # The copies of an autorun kernel differ, and a rebuild would make them all the first.
        signature, options = self._first.kernel.signature, self._first.options
        if not step or signature.kind == "autorun":
            return self._first
        own = replace(options.choices.get(signature.name, Choices()), slowdown=_SLOWDOWNS[step])
        change = Change.of(self._first).flags(choices=options.choices | {signature.name: own})
        return self._rebuild(change) or self.at(step - 1)

    def saved(self, step: int) -> int:
        """Blocks, against the present step."""
        return block_rams(self.at(self.step)) - block_rams(self.at(step))

    @property
    def most_saved(self) -> int:
        return max(self.saved(len(_SLOWDOWNS) - 1), 0)

    def next_saving(self) -> tuple[float, int]:
        """The blocks that it saves for each unit of slowdown, and its step."""
        step = next(step for step in range(self.step, len(_SLOWDOWNS)) if self.saved(step) > 0)
        return self.saved(step) / (_SLOWDOWNS[step] - _SLOWDOWNS[self.step]), step


def _slowed(
    schedules: Schedules, rebuild: Rebuild, estimate: Estimate, *, or_least: bool
) -> Schedules:
    """If no slowdown saves enough, these have the least RAM `or_least`, and are else unchanged."""
    ladders = [_Ladder(schedule, rebuild) for schedule in schedules]
    for _ in range(_MOST_ROUNDS):
        over = excess(estimate(schedules), schedules[0].options.target).get(_RAM, 0)
        if not over or (not or_least and over > sum(ladder.most_saved for ladder in ladders)):
            break
        while over > 0 and (able := [ladder for ladder in ladders if ladder.most_saved]):
            best = max(able, key=_Ladder.next_saving)
            _, step = best.next_saving()
            over -= best.saved(step)
            best.step = step
        schedules = tuple(ladder.at(ladder.step) for ladder in ladders)
    return schedules
