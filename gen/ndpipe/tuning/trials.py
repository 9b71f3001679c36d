"""Generates and simulates designs, each in a process of its own, here or on a dask cluster.

Outcomes are kept in the cache, so a search that is begun again goes on where it stopped.
"""

from __future__ import annotations

import os
import pickle
import threading
import time
import warnings
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from ndpipe import cache
from ndpipe.compiler import Compiled, schedule_program
from ndpipe.errors import CheckError, Error
from ndpipe.frontend import parse
from ndpipe.frontend.named import apply_options
from ndpipe.frontend.program import Program
from ndpipe.host.built import Fresh
from ndpipe.host.design import Design
from ndpipe.host.launch import NdpipeWarning
from ndpipe.host.sample import Sample
from ndpipe.host.streams import Streams
from ndpipe.options import BuildOptions
from ndpipe.sweep import child
from ndpipe.tuning.moves import Setting
from ndpipe.tuning.sampling import Surveys, survey
from ndpipe.tuning.search import with_settings

_Result = TypeVar("_Result")
_RELAXED = 1e-3
"""How far floats may be from the model's, if the user lets them be reordered."""


class OutOfTime(Exception):
    """It is no `Error`, so that it is never kept as a design's outcome."""


@dataclass(frozen=True)
class Trial:
    """What became of one design."""

    area: dict[str, int] | None = None
    cycles: float | None = None
    results: str = ""
    clock: float = 0
    failure: str | None = None
    wrong: bool = False
    """The failure is in its results."""


@dataclass(frozen=True)
class _Job:
    program: Program
    options: BuildOptions
    sample: Sample
    memory: str
    folder: str
    allowed: Mapping[str, float] | None = None
    untuned: Trial | None = None

    def scheduled(self) -> Compiled:
        with suppress(OSError):  # the Verilog's comments quote the source, where it can be found
            os.chdir(self.folder)
        program = replace(self.program, module=parse(self.program.text))
        return schedule_program(apply_options(program, self.options), self.options)


def _survey(job: _Job) -> Surveys:
    return survey(Fresh(job.scheduled().fitted()), job.sample)


def _try(job: _Job) -> Trial:
    warnings.simplefilter("ignore", NdpipeWarning)
    area = None
    try:
        compiled = job.scheduled()
        if job.untuned and compiled.options.clock < min(job.untuned.clock, job.options.clock):
            return Trial(failure="a `#pragma ii` would lower its clock")
        # Fitting would turn a design that is too large into a slower one, with the same choices.
        if job.allowed and any(compiled.area["total"][r] > n for r, n in job.allowed.items()):
            return Trial(compiled.area["total"], failure="it is over the budget")
        compiled = compiled.fitted()
        area = compiled.area["total"]
        cycles, results = _simulate(compiled, job)
        if job.untuned and results != job.untuned.results:
            # The model knows which results may depend on the order of work-items or of sums.
            loose = _RELAXED * (job.options.fp_relaxed or " reassoc " in job.program.text)
            _simulate(compiled, job, check=True, rtol=loose, atol=loose)
        return Trial(area, cycles, results, compiled.options.clock)
    except Error as error:
        if not job.untuned:
            raise
        return Trial(area, failure=str(error).splitlines()[0], wrong=isinstance(error, CheckError))


def _simulate(compiled: Compiled, job: _Job, **settings: Any) -> tuple[float, str]:
    slowest = job.untuned and job.untuned.cycles and int(2 * job.untuned.cycles) + 10_000
    settings |= {"memory": job.memory, "connect": job.sample.connect, "max_cycles": slowest or None}
    with Design(compiled).open(echo=False, endless=True, **settings) as device:
        steps = list(job.sample.replay(device))
        streams = Streams(compiled.manifest, job.sample.connect).drainable
        drained = [device.drain(stream.name).tobytes() for stream in streams]
    cycles = sum(each.step.weight * each.cycles for each in steps)
    return cycles, cache.digest([*(each.results for each in steps), *drained])


class Trials:
    """`workers` makes it. Each of its futures may raise `OutOfTime`."""

    def __init__(
        self, job: _Job, pool: ThreadPoolExecutor, apply: Callable[..., Any], width: int
    ) -> None:
        self._job, self._pool, self._apply = job, pool, apply
        self.width = width
        """How many designs it simulates at a time."""
        known = job.program, job.options, job.sample.steps, job.sample.connect, job.memory
        self._key = cache.digest([cache.code_digest(), repr(known)])

    def survey(self) -> Future[Surveys]:
        return self._pool.submit(self._cached, _survey, self._job)

    def untuned(self) -> Future[Trial]:
        return self._pool.submit(self._cached, _try, self._job)

    def start(
        self,
        settings: Mapping[str, Setting],
        clock: float,
        allowed: Mapping[str, float],
        untuned: Trial,
    ) -> Future[Trial]:
        given = self._job.options
        options = with_settings(given, settings, given.clock if clock == untuned.clock else clock)
        job = replace(self._job, options=options, allowed=allowed, untuned=untuned)
        return self._pool.submit(self._cached, _try, job)

    def keep(self, key: str, make: Callable[[], _Result]) -> _Result:
        """What `make` gives, or gave in an earlier run with the same source and sample."""

        def write(folder: Path) -> None:
            (folder / "outcome").write_bytes(pickle.dumps(make()))

        kept = cache.cached("tuning", [self._key, key], write)
        return pickle.loads((kept / "outcome").read_bytes())

    def _cached(self, function: Callable[[_Job], _Result], job: _Job) -> _Result:
        key = repr((function.__name__, job.options, job.allowed))
        return self.keep(key, lambda: self._apply(function, job))


@contextmanager
def workers(
    program: Program,
    options: BuildOptions,
    sample: Sample,
    memory: str,
    *,
    jobs: int | None,
    scheduler: str | None,
    deadline: float,
) -> Generator[Trials]:
    """Whatever still runs when the block ends is stopped."""
    ended = threading.Event()

    def poll() -> None:
        if ended.is_set() or time.monotonic() > deadline:
            raise OutOfTime

    with ExitStack() as stack:
        run: Callable[..., Any] = child.apply
        width = jobs or len(os.sched_getaffinity(0))
        if scheduler:
            from ndpipe.sweep import cluster

            client = stack.enter_context(cluster.connect(scheduler, jobs=None, points=1))
            run, width = cluster.applying(client), max(cluster.threads(client), 2)
        pool = stack.enter_context(ThreadPoolExecutor(width))
        stack.callback(ended.set)
        # A module is too deep to pickle, and its text says the same.
        program = replace(program, module=None)
        job = _Job(program, replace(options, print_after=()), sample, memory, os.getcwd())

        def apply(function: Callable[[_Job], Any], job: _Job) -> Any:
            poll()
            return run(function, job, poll)

        yield Trials(job, pool, apply, width)
