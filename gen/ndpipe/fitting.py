"""Makes a design fit its share of the device, by giving up as little speed as it can.

Logic goes first: kernels share their operators, or lose lanes and compute units. Then RAM, which is
one budget for all kernels. Each has a `slowdown`, from which its groups, copies, replicas, slots,
queues and caches all follow: to keep more of one than of the others would gain nothing.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache

from ndpipe.choices import choices_for
from ndpipe.options import BuildOptions
from ndpipe.report.advice import Change, Rebuild
from ndpipe.report.entries import Entry
from ndpipe.report.fit import ceiling, excess
from ndpipe.schedule.result import Schedule
from ndpipe.schedule.storage import block_rams

Schedules = tuple[Schedule, ...]
Estimate = Callable[[Schedules], Entry]
"""Gives the content of area.json."""

_SLOWDOWNS = (1, 1.25, 1.5, 2, 3, 4, 6, 8, 16, 32, 128)
_UNCACHED = 4
"""From this slowdown on, a kernel has only the caches that the user has sized."""
_MOST_ROUNDS = 3
"""Each takes an estimate, which corrects the last for what could not be foreseen."""
_RAM = "block_rams"
_LOGIC = ("luts", "flip_flops", "dsps")
_USUAL_CEILING, _LOOSEST_CEILING = 2.5, 25
"""The fewest times that `ceiling` exceeds a design's logic, and the most worth a closer look."""
_MOST_SHARING = 16
_MULTIPLEXERS = 0.1
"""The part of an operator's logic that each operation keeps when they share it."""
_AIM = 0.97
"""Of what is allowed, as a forecast is rough."""


def needs_fitting(schedules: Schedules) -> bool:
    """Whether it is worth the wait for an estimate, for which all the hardware is generated."""
    options, most = schedules[0].options, ceiling(schedules)
    allowed = options.target.allowed
    if options.names_a_limit:
        return any(most[name] > allowed[name] for name in allowed)
    arrays = sum(memory.size for schedule in schedules for memory in schedule.memories)
    if 8 * arrays > allowed[_RAM] * options.target.family.block_ram.bits:
        return False
    logic = max(most[name] / allowed[name] for name in _LOGIC)
    return logic <= _LOOSEST_CEILING and (logic > _USUAL_CEILING or most[_RAM] > allowed[_RAM])


def fit(schedules: Schedules, rebuild: Rebuild, estimate: Estimate) -> Schedules:
    """A design that cannot fit keeps its speed, unless the user has named a device or a budget."""
    options = schedules[0].options
    target, insist = options.target, options.names_a_limit
    narrow = schedules
    for _ in range(_MOST_ROUNDS):
        if excess(area := estimate(narrow), target).keys() <= {_RAM}:
            break
        narrower = _narrowed(narrow, area, options, rebuild)
        if narrower == narrow:
            break
        narrow = narrower
    if not insist and excess(estimate(narrow), target).keys() - {_RAM}:
        return schedules
    while True:
        lean = _slowed(narrow, rebuild, estimate, or_least=insist)
        short = excess(estimate(lean), target)
        # Each lane and unit has RAM that no slowdown takes away, and shared ports cost logic.
        if not short or (halved := _halved(narrow, options, rebuild)) == narrow:
            return lean if insist or not short else schedules
        narrow = halved


@dataclass(frozen=True)
class _Width:
    """What decides how much logic a kernel has."""

    compute_units: int
    simd: int
    sharing: int

    @staticmethod
    def of(schedule: Schedule) -> _Width:
        signature = schedule.kernel.signature
        sharing = choices_for(signature.name, schedule.options.choices).sharing
        return _Width(signature.compute_units, signature.simd, sharing or 1)

    @property
    def rate(self) -> float:
        return self.compute_units * self.simd / self.sharing

    def halves(self, schedule: Schedule, options: BuildOptions) -> Iterator[_Width]:
        """The ways to halve the rate, but for those that the user's `options` rule out."""
        signature = schedule.kernel.signature
        asked = choices_for(signature.name, options.choices)
        if signature.kind == "autorun":  # its copies differ, and a rebuild gives only the first
            return
        # Lanes and units come from the source, and outweigh a device that nobody has asked for.
        if self.compute_units > 1 and options.names_a_limit and not asked.compute_units:
            yield replace(self, compute_units=self.compute_units // 2)
        if self.simd > 1 and options.names_a_limit and not asked.simd:
            yield replace(self, simd=self.simd // 2)
        if self.sharing < _MOST_SHARING and asked.sharing is None:
            yield replace(self, sharing=2 * self.sharing)

    def scale(self, kind: str, resource: str) -> float:
        """What a part of the area estimate is taken to be in proportion to."""
        lanes = 1 if kind in ("control", "access") else self.simd
        kept = 0 if resource == "dsps" else _MULTIPLEXERS
        shared = kept + (1 - kept) / self.sharing if kind == "operator" else 1
        return self.compute_units * lanes * shared

    def build(self, schedule: Schedule, rebuild: Rebuild) -> Schedule:
        if self == _Width.of(schedule):
            return schedule
        change = Change.of(schedule).attributes(compute_units=self.compute_units, simd=self.simd)
        return (
            rebuild(change.choose(sharing=self.sharing) if self.sharing > 1 else change) or schedule
        )


def _narrowed(
    schedules: Schedules, area: Entry, options: BuildOptions, rebuild: Rebuild
) -> Schedules:
    """Halves rates until a forecast from `area` fits, where that saves most for its cost.

    If it never does, they get the least logic for a named limit, and else stay as they are.
    """
    aims = {name: _AIM * options.target.allowed[name] for name in _LOGIC}
    used: dict[str | None, Counter[tuple[str, str]]] = defaultdict(Counter)
    for part in area["parts"]:
        used[part["kernel"]].update({(part["kind"], name): part[name] for name in aims})
    built = {schedule: _Width.of(schedule) for schedule in schedules}

    def overrun(widths: Mapping[Schedule, _Width]) -> float:
        total: dict[str, float] = dict(area["total"])
        for schedule, width in widths.items():
            for (kind, name), amount in used[schedule.kernel.signature.name].items():
                total[name] += amount * (
                    width.scale(kind, name) / built[schedule].scale(kind, name) - 1
                )
        return sum(max(total[name] / max(aim, 1) - 1, 0) for name, aim in aims.items())

    widths = dict(built)
    while now := overrun(widths):
        moves = [(each, half) for each in schedules for half in widths[each].halves(each, options)]
        gains = {move: now - overrun(widths | dict([move])) for move in moves}
        if not (useful := [move for move in moves if gains[move] > min(now, 1) / 100]):
            break
        schedule, half = max(useful, key=lambda move: gains[move] * min(move[1].rate, 1))
        widths[schedule] = half
    if now and not options.names_a_limit:
        return schedules
    return tuple(widths[schedule].build(schedule, rebuild) for schedule in schedules)


def _halved(schedules: Schedules, options: BuildOptions, rebuild: Rebuild) -> Schedules:
    """With half the lanes or units in the kernel that has the most RAM, of those that have any."""
    for schedule in sorted(schedules, key=block_rams, reverse=True):
        width = _Width.of(schedule)
        for half in (
            half for half in width.halves(schedule, options) if half.sharing == width.sharing
        ):
            return tuple(
                half.build(each, rebuild) if each is schedule else each for each in schedules
            )
    return schedules


class _Ladder:
    """One kernel at each of `_SLOWDOWNS`, scheduled only when it is asked for."""

    def __init__(self, schedule: Schedule, rebuild: Rebuild) -> None:
        self._first, self._rebuild = schedule, rebuild
        self.at = cache(self._at)
        self.step = 0

    def _at(self, step: int) -> Schedule:
        # The copies of an autorun kernel differ, and a rebuild would make them all the first.
        if not step or self._first.kernel.signature.kind == "autorun":
            return self._first
        change = Change.of(self._first).choose(slowdown=_SLOWDOWNS[step])
        if _SLOWDOWNS[step] >= _UNCACHED:
            change = change.flags(caches={"": 0} | change.options.caches)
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
