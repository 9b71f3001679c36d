"""Makes a design fit its share of the device, by giving up as little speed as it can.

A kernel can lose compute units or lanes, share its operators, or take a `slowdown`, from which its
groups, copies, replicas, slots, queues and caches all follow. The search reads the cost model,
which needs only schedules. The estimate needs the hardware, so it only checks what the search has
found, and corrects the model for the next try.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from ndpipe.choices import choices_for
from ndpipe.report.advice import Change, Rebuild
from ndpipe.report.cost import Area, predict_area
from ndpipe.report.entries import Entry
from ndpipe.report.fit import surely_fits
from ndpipe.schedule.result import Schedule

Schedules = tuple[Schedule, ...]
Estimate = Callable[[Schedules], Entry]
"""Gives the content of area.json."""

_SLOWDOWNS = (1, 1.25, 1.5, 2, 3, 4, 6, 8, 16, 32, 128)
_UNCACHED = 4
"""From this slowdown on, a kernel has only the caches that the user has sized."""
_MOST_SHARING = 16
_MOST_TRIES = 4
_RAM = "block_rams"
_MARGIN = 1.05
"""On the logic of a design that is predicted from the estimate of another, or is the least."""
_DOUBT = 1.25
"""A design that is predicted to take this much of what is allowed may yet fit."""
_HOPELESS = 6
"""Times the logic that is allowed. Nobody who has not named a limit waits for more to be tried."""
_NEXT_TO_FREE = 0.05
"""The cost of a step that adds no cycles, as a kernel is that slow for another reason."""


class _Setting(NamedTuple):
    compute_units: int
    simd: int
    sharing: int
    slowdown: float

    @property
    def cycles(self) -> float:
        """For each work-item, in proportion."""
        return max(self.sharing, self.slowdown) / (self.compute_units * self.simd)


class _Kernel:
    """One kernel at any setting, scheduled only when it is asked for."""

    def __init__(self, schedule: Schedule, rebuild: Rebuild) -> None:
        self._schedule, self._rebuild = schedule, rebuild
        signature, options = schedule.kernel.signature, schedule.options
        self._asked = choices_for(signature.name, options.choices)
        width = signature.compute_units, signature.simd
        self.first = _Setting(*width, self._asked.sharing or 1, options.slowdown(signature.name))
        self.at = cache(self._at)
        self.predicted = cache(self._predicted)

    def _at(self, setting: _Setting) -> Schedule:
        if setting == self.first:
            return self._schedule
        change = Change.of(self._schedule)
        change = change.attributes(compute_units=setting.compute_units, simd=setting.simd)
        if setting.sharing != self.first.sharing:
            change = change.choose(sharing=setting.sharing)
        if setting.slowdown != self.first.slowdown:
            change = change.choose(slowdown=setting.slowdown)
            if setting.slowdown >= _UNCACHED:
                change = change.flags(caches={"": 0} | change.options.caches)
        return self._rebuild(change) or self._schedule

    def _predicted(self, setting: _Setting) -> Area:
        return predict_area(self.at(setting))

    def steps(self, now: _Setting, field: str) -> list[_Setting]:
        """Ever slower in one respect, unless the user's options rule that out."""
        # The copies of an autorun kernel differ, and a rebuild would make them all the first.
        if self._schedule.kernel.signature.kind == "autorun":
            return []
        value = getattr(now, field)
        if field == "slowdown":
            values = [each for each in _SLOWDOWNS if each > value]
        elif getattr(self._asked, field) is not None:
            values = []
        elif field == "sharing":
            values = [value << k for k in range(1, (_MOST_SHARING // value).bit_length())]
        elif not self._schedule.options.names_a_limit:
            values = []  # The source's own width is kept for a design that is only simulated.
        else:
            values = [value >> k for k in range(1, value.bit_length())]
        return [now._replace(**{field: each}) for each in values]

    @property
    def least(self) -> _Setting:
        setting = self.first
        for field in _Setting._fields:
            *_, setting = setting, *self.steps(setting, field)
        return setting


_Design = tuple[_Setting, ...]
"""A setting for each kernel."""


def needs_fitting(schedules: Schedules) -> bool:
    options = schedules[0].options
    if surely_fits(schedules):
        return False
    if options.names_a_limit:
        return True
    allowed, predicted = options.target.allowed, sum(map(predict_area, schedules), Area())
    arrays = sum(memory.size for schedule in schedules for memory in schedule.memories)
    room = allowed[_RAM] * options.target.family.block_ram.bits
    return 8 * arrays <= room and predicted["luts"] <= _HOPELESS * allowed["luts"]


def fit(schedules: Schedules, rebuild: Rebuild, estimate: Estimate) -> Schedules:
    """A design that cannot fit keeps its speed, unless the user has named a device or a budget."""
    search, insist = _Search(schedules, rebuild, estimate), schedules[0].options.names_a_limit
    if not insist and search.is_hopeless():
        return schedules
    design = search.first
    for tries in range(_MOST_TRIES):
        design = search.fastest()
        last_hope = design != search.first and search.overrun(design)
        if search.fits(design):
            # The first try rests on an uncorrected model, which may have been too grim.
            other = design if tries else search.fastest()
            better = search.cycles(other) < search.cycles(design) and search.fits(other)
            return search.schedules(other if better else design)
        if last_hope:
            break
    return search.schedules(design) if insist else schedules


class _Search:
    def __init__(self, schedules: Schedules, rebuild: Rebuild, estimate: Estimate) -> None:
        self._estimate = estimate
        self._kernels = [_Kernel(schedule, rebuild) for schedule in schedules]
        self._allowed = schedules[0].options.target.allowed
        self.first = tuple(kernel.first for kernel in self._kernels)
        self._measured: dict[_Design, Mapping[str, int]] = {}

    def schedules(self, design: _Design) -> Schedules:
        return tuple(kernel.at(each) for kernel, each in zip(self._kernels, design, strict=True))

    def cycles(self, design: _Design) -> float:
        """Each kernel is taken to run as long as any other did at first."""
        return sum(now.cycles / was.cycles for now, was in zip(design, self.first, strict=True))

    def _predicted(self, design: _Design) -> Area:
        pairs = zip(self._kernels, design, strict=True)
        return sum((kernel.predicted(setting) for kernel, setting in pairs), Area())

    def fits(self, design: _Design) -> bool:
        """By the estimate, for which its hardware is generated."""
        self._measured[design] = self._estimate(self.schedules(design))["total"]
        return not self.overrun(design)

    def _forecast(self, design: _Design) -> Mapping[str, float]:
        """Corrected by the last estimate. The model counts blocks, and so can only miss some."""
        if design in self._measured or not self._measured:
            return self._measured.get(design) or self._predicted(design)
        last, total = [*self._measured.items()][-1]
        now, then = self._predicted(design), self._predicted(last)
        scaled = {
            name: _MARGIN * now[name] * (n + 1) / (then[name] + 1) for name, n in total.items()
        }
        return scaled | {_RAM: total[_RAM] + now[_RAM] - then[_RAM]}

    def _excess(self, design: _Design, room: float = 1) -> dict[str, float]:
        """For each resource that is short: by what share of it."""
        used = self._forecast(design).items()
        shares = {name: n / max(room * self._allowed[name], 1) - 1 for name, n in used}
        return {name: share for name, share in shares.items() if share > 0}

    def overrun(self, design: _Design) -> float:
        return sum(self._excess(design).values())

    def _may_fit(self, design: _Design) -> bool:
        return not self._excess(design, 1 if self._measured else _DOUBT)

    def is_hopeless(self) -> bool:
        least = (kernel.least for kernel in self._kernels)
        return not self._may_fit(self.first) and bool(self._excess(tuple(least), _MARGIN))

    def fastest(self) -> _Design:
        """Takes the step that saves most for its cost, until the design fits or none is left."""
        design = self.first
        if self._may_fit(design):
            return design
        while now := self.overrun(design):
            short = self._excess(design).keys()
            fields = ["compute_units", "simd", *["sharing"] * bool(short - {_RAM})]
            moves = [*self._moves(design, fields)]
            if _RAM in short or not moves:
                moves += self._moves(design, ["slowdown"])
            if not moves:
                break
            before = self.cycles(design) - _NEXT_TO_FREE
            design = max(
                moves, key=lambda to: (now - self.overrun(to)) / (self.cycles(to) - before)
            )
        return design

    def _moves(self, design: _Design, fields: Sequence[str]) -> Iterator[_Design]:
        """For each kernel and field, the first step that saves enough to matter."""
        now = self.overrun(design)

        def saves(other: _Design) -> bool:
            return now - self.overrun(other) > min(now, 1) / 100

        for k, kernel in enumerate(self._kernels):
            for field in fields:
                steps = [(*design[:k], s, *design[k + 1 :]) for s in kernel.steps(design[k], field)]
                if steps and (saves(steps[0]) or saves(steps[-1])):
                    yield next(filter(saves, steps))
