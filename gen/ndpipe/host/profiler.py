"""Reads a profiled design's counters as launches start and finish."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from ndpipe.assemble.meters import meters, wire_name
from ndpipe.hw.counters import BARS, WORD, bars
from ndpipe.job import Job
from ndpipe.report.profile import profile
from ndpipe.report.profile.measurement import Measurement, Span

if TYPE_CHECKING:
    from ndpipe.compiler import Compiled
    from ndpipe.host.counting import WorkCounter

_Words = NDArray[np.int64]


@dataclass(frozen=True)
class _Reading:
    sums: _Words
    """Every count of every meter, the clock's first."""
    peaks: int = 0
    """How many readings of the channels' peaks there have been."""
    finished: int = 0
    """How many launches have finished."""
    running: Mapping[str, int] = field(default_factory=dict[str, int])
    """When each kernel that is running was started."""

    @property
    def clock(self) -> int:
        return int(self.sums[0])


class Profiler:
    """An engine's observer. The counters only ever rise, so a profile is a difference of readings.

    The quiet end of a settling is taken out, as the host waits there only to see nothing happen.
    """

    def __init__(self, compiled: Compiled, memory: str, counter: WorkCounter) -> None:
        self.counter = counter
        self._compiled, self._memory = compiled, memory
        self._meters = meters(compiled.schedules, compiled.routes)
        self._numbers = {s.kernel.signature.name: k for k, s in enumerate(compiled.schedules)}
        self._quiet = np.zeros(sum(map(len, self._meters.values())), np.int64)
        self._at_interrupt = self._quiet
        self._first = self._latest = _Reading(self._quiet)
        self._peaks: list[_Words] = []
        self._spans: list[Span] = []
        self._uncounted: dict[Job, int] = {}
        """Where the spans are of the finished launches that nobody has asked about yet."""
        self._running: dict[Job, int] = {}
        self._readings: dict[Job, list[_Reading]] = {}

    def reading(self, peek: Callable[[Mapping[str, int]], bytes]) -> Self:
        self._peek = peek
        return self

    def starting(self, jobs: Sequence[Job]) -> None:
        self._note(self._sums()[0])
        for job in jobs:
            self._running[job], self._readings[job] = self._latest.clock, [self._latest]

    def interrupted(self) -> None:
        self._at_interrupt = self._sums()[1]

    def finished(self, job: Job, cycles: int) -> None:
        number, quiet = self._numbers[job.kernel], int(self._quiet[0])
        kernel = self._compiled.schedules[number].kernel
        units = range(0 if kernel.single else kernel.signature.compute_units)
        logs = [self._words({wire_name("log", number, unit): 1 + 2 * BARS}) for unit in units]
        groups = [
            (unit, first, count, start - quiet, end + 1 - quiet)
            for unit, log in enumerate(logs)
            for first, count, start, end in bars(log.tolist())
        ]
        start = int(self._words({wire_name("start", number): 1})[0]) - quiet
        if not job.background:
            self._uncounted[job] = len(self._spans)
        self._spans.append(Span(job.kernel, start, start + cycles, groups, not job.background))
        del self._running[job]
        # Other kernels go on while the driver reads registers, and this one may have ended then.
        in_time = self._at_interrupt[0] - quiet >= start + cycles
        self._note(self._at_interrupt if in_time else self._sums()[1])
        self._readings.get(job, []).append(self._latest)

    def settled(self) -> None:
        now, marked = self._sums()
        self._note(marked)
        if all(job.background for job in self._running):
            self._quiet = now - self._latest.sums

    def of(self, jobs: Sequence[Job]) -> dict[str, Any]:
        """From the first start to the last done, or for background jobs alone until now."""
        own = {job: self._readings.pop(job) for job in jobs if job in self._readings}
        starts = [readings[0] for readings in own.values()]
        ends = [readings[-1] for job, readings in own.items() if not job.background]
        places = {job: self._uncounted.pop(job) for job in jobs if job in self._uncounted}
        for job, work in self.counter.finish(places).items():
            self._spans[places[job]] = self._spans[places[job]]._replace(work=work)
        return self._between(
            min(starts, key=lambda reading: reading.peaks, default=self._latest),
            max(ends, key=lambda reading: reading.peaks, default=self._latest),
            [self._spans[place] for place in places.values()],
        )

    def whole(self) -> dict[str, Any]:
        return self._between(self._first, self._latest, [s for s in self._spans if s.awaited])

    def _words(self, wires: Mapping[str, int]) -> _Words:
        sizes = {name: words * WORD // 8 for name, words in wires.items()}
        return np.frombuffer(self._peek(sizes), "<i8")

    def _sums(self) -> tuple[_Words, _Words]:
        """As they are now, and as they were when something last happened."""
        sizes = [len(meter) for meter in self._meters.values()]
        words = self._words({wire_name("sums", k): 2 * size for k, size in enumerate(sizes)})
        parts = np.split(words, np.cumsum(np.repeat(sizes, 2))[:-1])
        return np.concatenate(parts[::2]), np.concatenate(parts[1::2])

    def _note(self, sums: _Words) -> None:
        """Marked sums may be older than the latest reading, which then stands."""
        channels = range(len(self._compiled.routes))
        self._peaks.append(self._words({wire_name("peak", k): 1 for k in channels}))
        sums = sums - self._quiet
        self._latest = _Reading(
            sums if sums[0] > self._latest.clock else self._latest.sums,
            len(self._peaks),
            len(self._spans),
            {job.kernel: start for job, start in self._running.items()},
        )

    def _between(self, first: _Reading, last: _Reading, asked: list[Span]) -> dict[str, Any]:
        values = iter((last.sums - first.sums).tolist())
        counts: dict[Hashable, dict[str, int]] = {
            subject: {name: next(values) for name in meter}
            for subject, meter in self._meters.items()
        }
        spans = self._spans[first.finished : last.finished]
        spans += [Span(name, start, last.clock, [], False) for name, start in last.running.items()]
        routes, peaks = self._compiled.routes, self._peaks[first.peaks : last.peaks]
        most = {r.name: int(max((p[k] for p in peaks), default=0)) for k, r in enumerate(routes)}
        measured = Measurement(self._memory, counts, most, spans, first.clock, asked)
        return profile(self._compiled.schedules, routes, measured)
