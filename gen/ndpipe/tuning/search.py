"""Costs many candidates for each kernel, and joins them into designs. No hardware is generated."""

from __future__ import annotations

import os
import signal
import threading
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, TypeVar

from ndpipe.choices import Choices, choices_for
from ndpipe.compiler import Compiled
from ndpipe.errors import Error
from ndpipe.options import BuildOptions
from ndpipe.report.cost import Area, Bound, predict_area, predict_cycles
from ndpipe.schedule.result import Schedule
from ndpipe.tuning.descents import Costed, Descents, Evaluated
from ndpipe.tuning.moves import Kind, Setting, Start, moves
from ndpipe.tuning.sampling import Surveys

_Point = TypeVar("_Point")

_SECONDS = 50
"""Of the processor, for all the candidates that are scheduled."""
_LONGEST = 15
"""The same for one of them. Dependence analysis takes minutes on some unrolled loops."""
_LEAST_EFFORT = 0.1
"""A kernel's share of that, however little of the time is its own."""
_STRAIN, _SIZE = 0.1, 0.15
"""What the other bounds and the area count for in a score, beside the cycles."""


@dataclass(frozen=True, eq=False)
class Candidate:
    """A whole design."""

    kernels: Mapping[str, Costed]
    clock: float

    @cached_property
    def cycles(self) -> float:
        """The kernels of a step run side by side, and share the bus."""
        each = self.kernels.values()
        slowest = map(max, zip(*(kernel.cycles for kernel in each), strict=True))
        return sum(map(max, slowest, map(sum, zip(*(kernel.bus for kernel in each), strict=True))))

    @property
    def time(self) -> float:
        return self.cycles / self.clock

    @cached_property
    def area(self) -> Area:
        return sum((kernel.area for kernel in self.kernels.values()), Counter[str]())

    @property
    def settings(self) -> dict[str, Setting]:
        return {name: kernel.setting for name, kernel in self.kernels.items()}


def with_settings(
    options: BuildOptions, settings: Mapping[str, Setting], clock: float
) -> BuildOptions:
    choices, caches = dict(options.choices), dict(options.caches)
    for name, setting in settings.items():
        if setting.choices != Choices():
            choices[name] = setting.choices.over(choices.get(name, Choices()))
        caches |= {f"{name}.{argument}": size for argument, size in setting.caches}
    return replace(options, choices=choices, caches=caches, clock=clock, print_after=())


def front(points: Iterable[_Point], place: Callable[[_Point], tuple[float, float]]) -> list[_Point]:
    """Those that no other beats in both area and time, smallest first."""
    found: list[_Point] = []
    for point in sorted(points, key=place):
        if not found or place(point)[1] < place(found[-1])[1]:
            found.append(point)
    return found


class _TooSlow(BaseException):
    """No handler within the compiler may take it for a fault of its own."""


@contextmanager
def _within(seconds: float) -> Generator[None]:
    """Only the main thread hears signals, so another's work takes as long as it takes."""

    def stop(number: int, frame: object) -> None:
        raise _TooSlow

    in_main = threading.current_thread() is threading.main_thread()
    if not in_main or signal.getsignal(signal.SIGVTALRM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGVTALRM, stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, signal.SIG_DFL)


class Search:
    def __init__(
        self,
        untuned: Compiled,
        surveys: Surveys,
        weights: Sequence[float],
        memory: str,
        allowed: Mapping[str, float],
        keep: Callable[[str, Callable[[], Any]], Any] = lambda key, make: make(),
    ) -> None:
        """`keep` may remember what it makes under that key, for a later run."""
        self._keep = keep
        self._untuned, self._surveys, self._weights = untuned, surveys, weights
        self._memory, self._allowed = memory, allowed
        self._capacity = untuned.options.target.device.capacity
        self.costed = 1
        self.found: Mapping[str, Sequence[Costed]] = {}
        """By kernel, at the untuned clock."""
        self._schedules = {s.kernel.signature.name: s for s in untuned.schedules}
        kernels = {name: self._cost(Setting(), s) for name, s in self._schedules.items()}
        for name, copies in Counter(s.kernel.signature.name for s in untuned.schedules).items():
            area = Counter({what: copies * n for what, n in kernels[name].area.items()})
            kernels[name] = replace(kernels[name], area=area)
        self.untuned = Candidate(kernels, untuned.options.clock)

    def size(self, area: Mapping[str, float]) -> float:
        """The mean of its shares of the device's resources."""
        shares = [area[name] / there for name, there in self._capacity.items() if there]
        return sum(shares) / len(shares)

    def load(self, area: Mapping[str, float]) -> float:
        """Above 1 if it is over the budget."""
        return max(area[name] / max(there, 1) for name, there in self._allowed.items())

    def candidates(
        self, clocks: Sequence[float], deadline: float, tick: Callable[[float], None]
    ) -> list[Candidate]:
        """`clocks` are lower ones to try. `tick` is told the share of the search that is done."""
        roots, clock = self.untuned.kernels, self.untuned.clock
        total = sum(sum(root.cycles) for root in roots.values())
        shares = {n: max(sum(r.cycles) / total, _LEAST_EFFORT) for n, r in roots.items()}
        shares = {name: share for name, share in shares.items() if any(roots[name].cycles)}
        found, done = {name: [root] for name, root in roots.items()}, 0.0
        for name, share in shares.items():
            part, now = share / sum(shares.values()), time.monotonic()
            end = now + (deadline - now) * min(part / (1 - done), 1)
            found[name] = self._explore(
                name, share, end, lambda own, a=done, b=part: tick(a + b * own)
            )
            done += part
        self.found, designs = found, self._joined(found, clock)
        for lower in clocks:
            if time.monotonic() < deadline:
                fronts = {name: self._at(name, lower, found[name]) for name in shares}
                designs += self._joined(found | fronts, lower)
        return designs

    def _at(self, name: str, clock: float, costed: Sequence[Costed]) -> list[Costed]:
        """The fastest few at another clock, at which a recurrence may take fewer cycles."""
        fitting = [each for each in costed if self.load(each.area) <= 1] or costed[:1]
        best = front(fitting, lambda each: (self.size(each.area), sum(each.cycles)))[-2:]
        return [*filter(None, (self._evaluate(name, each.setting, clock).costed for each in best))]

    def _joined(self, found: Mapping[str, Sequence[Costed]], clock: float) -> list[Candidate]:
        designs = [Candidate({}, clock)]
        for name in sorted(found, key=lambda name: len(found[name])):
            if len(designs) > 1:
                fitting = [each for each in designs if self.load(each.area) <= 1] or designs
                designs = front(fitting, lambda each: (self.size(each.area), each.cycles))
            designs = [
                Candidate({**each.kernels, name: own}, clock)
                for each in designs
                for own in found[name]
            ]
        return designs

    def _explore(
        self, name: str, share: float, deadline: float, tick: Callable[[float], None]
    ) -> list[Costed]:
        root, clock = self.untuned.kernels[name], self.untuned.clock
        others, seconds = self.untuned.area - root.area, share * _SECONDS

        def rate(costed: Costed) -> tuple[float, float]:
            strained = sum(costed.cycles) + _STRAIN * sum(costed.bounds.values())
            score = strained * (1 + _SIZE * self.size(costed.area)) * costed.setting.risk
            return score, self.load(costed.area + others)

        def evaluate(setting: Setting) -> Evaluated:
            tick(1 - max(walk.seconds, 0) / seconds)
            return self._evaluate(name, setting, clock)

        walk = Descents(evaluate, rate, seconds, deadline)
        return walk.explore(Evaluated(root, self._onward(root.setting, self._schedules[name]), 0))

    def _evaluate(self, name: str, setting: Setting, clock: float) -> Evaluated:
        """With the moves that lead on from it, and the processor's time that it took."""

        def evaluate() -> Evaluated:
            began = time.thread_time()
            if not (schedule := self._schedule(name, setting, clock)):
                return Evaluated(None, [], time.thread_time() - began)
            costed, onward = self._cost(setting, schedule), self._onward(setting, schedule)
            return Evaluated(costed, onward, time.thread_time() - began)

        self.costed += 1
        return self._keep(repr((name, setting, clock)), evaluate)

    def _onward(self, setting: Setting, schedule: Schedule) -> list[tuple[Kind, Setting]]:
        name = schedule.kernel.signature.name
        surveys = [survey for step in self._surveys for kernel, survey in step if kernel == name]
        source = self._untuned.program.kernels[name]

        def plain(moved: Setting) -> Setting:
            """A choice that only repeats what the source has is none."""
            widths = ["compute_units"] + ["simd"] * (not moved.choices.simd_rows)
            same = (
                each for each in widths if getattr(moved.choices, each) == getattr(source, each)
            )
            return moved.choose(**dict.fromkeys(same))

        onward = moves(Start(setting, schedule, surveys))
        return [(kind, plain(moved)) for kind, moved in onward if self._is_free(name, moved)]

    def _is_free(self, name: str, setting: Setting) -> bool:
        """Whether it leaves alone what the user's options have fixed."""
        options = self._untuned.options
        fixed = choices_for(name, options.choices)
        if any(None not in (getattr(c, f.name) for c in (fixed, setting.choices)) for f in _FIELDS):
            return False
        return not any({"", f"{name}.{arg}"} & options.caches.keys() for arg, _ in setting.caches)

    def _schedule(self, name: str, setting: Setting, clock: float) -> Schedule | None:
        options = with_settings(self._untuned.options, {name: setting}, clock)
        try:
            with _within(_LONGEST):
                schedule = self._untuned.rescheduled(name, options)
        except (Error, _TooSlow):
            return None
        except Exception:  # a fault of the compiler's in one candidate must not cost the others
            if os.environ.get("NDPIPE_TRACEBACK"):
                raise
            return None
        refused = schedule and any(loop.hints.unjammed for loop in schedule.loops)
        return None if refused and setting.choices.unroll else schedule

    def _cost(self, setting: Setting, schedule: Schedule) -> Costed:
        cycles, bus = [0.0] * len(self._surveys), [0.0] * len(self._surveys)
        bounds: dict[Bound, float] = {}
        for step, (surveys, weight) in enumerate(zip(self._surveys, self._weights, strict=True)):
            for survey in (
                each for name, each in surveys if name == schedule.kernel.signature.name
            ):
                prediction = predict_cycles(schedule, survey, self._memory)
                cycles[step] += weight * prediction.cycles
                bus[step] += weight * prediction.bounds.get(Bound("bus"), 0)
                for bound, own in prediction.bounds.items():
                    bounds[bound] = bounds.get(bound, 0) + weight * own
        return Costed(setting, tuple(cycles), tuple(bus), bounds, predict_area(schedule))


_FIELDS = fields(Choices)
