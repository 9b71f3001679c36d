"""A design that is reset once and then runs any number of launches."""

from __future__ import annotations

import inspect
import traceback
import warnings
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ndpipe.errors import LaunchError, RunError
from ndpipe.host.areas import Additions, Areas
from ndpipe.host.call import Call, check_launch
from ndpipe.host.launch import Launch, LaunchResult, NdpipeWarning, Result
from ndpipe.host.memory import AddressSpace, Region, View
from ndpipe.host.settings import MODEL, Settings
from ndpipe.host.streams import Streams
from ndpipe.job import Finding, Job, Outcome

if TYPE_CHECKING:
    from ndpipe.compiler import Compiled
    from ndpipe.host.checker import Checker
    from ndpipe.host.profiler import Profiler
    from ndpipe_model import Model


class _Engine(Protocol):
    @property
    def complete(self) -> bool: ...
    def start(self, jobs: Sequence[Job], /) -> None: ...
    def wait(self, job: Job, /) -> Outcome: ...
    def feed(self, id: str, data: bytes, /) -> None: ...
    def drain(self, id: str, /) -> bytes: ...
    def settle(self) -> None: ...
    def close(self) -> None: ...


@dataclass(frozen=True)
class _Batch:
    """Launches that started together."""

    calls: list[Call]
    regions: dict[View, Region]
    """Of the calls that are waited for."""
    jobs: list[list[Job]]
    """For each call."""
    additions: list[Additions]
    """For each call."""
    shadow_jobs: list[list[Job]]
    """For each call: what the model runs in a checked run."""


class Handle:
    """Launches that have started. `Device.start` makes it."""

    def __init__(self, finish: Callable[[], Result]) -> None:
        self._finish = finish
        self._result: Result | None = None

    def wait(self) -> Result:
        """Runs until they are done, and copies what they wrote back into the arrays."""
        if self._result is None:
            self._result = self._finish()
        return self._result


class Device:
    """Runs launches one after another or side by side. `Design.open` makes it.

    A refused launch leaves the device as it was. A failed run closes it.
    """

    def __init__(self, compiled: Compiled, settings: Settings, streams: Streams) -> None:
        self._compiled = compiled
        self._settings = settings
        self._streams = streams
        self._space = AddressSpace(
            address_bits=compiled.options.address_bits,
            buffer_offset=int(settings.buffer_offset),
            shadowed=settings.compared,
        )
        self._areas = Areas(compiled, self._space, hardware=settings.engine != MODEL)
        self._unprinted: list[Additions] = []
        self._background: dict[View, Region] = {}
        """What background launches may write."""
        self._settled = True
        self._findings: dict[Finding, None] = {}
        self._engines = ExitStack()
        self._closed: str | None = None

    @property
    def findings(self) -> tuple[Finding, ...]:
        """All that the model has found so far, also in background and autorun kernels."""
        return tuple(self._findings)

    @property
    def profile(self) -> dict[str, Any] | None:
        """With `profile=True`: as `Result.profile`, from the opening to the last wait or drain."""
        return self._profiler.whole() if self._settings.profile else None

    def run(self, *launches: Launch) -> Result:
        """Starts the launches together and waits for all of them."""
        return self.start(*launches).wait()

    def start(self, *launches: Launch) -> Handle:
        """Copies the arrays in and starts the launches together.

        A launch of a busy kernel queues. An array that a running launch holds is shared with it,
        not copied again.
        """
        self._require_open()
        if not launches:
            raise LaunchError("there is nothing to run: pass at least one ndpipe.Launch")
        calls = [check_launch(self._compiled.program, launch) for launch in launches]
        for call in calls:
            for message in call.warnings:
                warnings.warn(message, NdpipeWarning, stacklevel=_callers_level())
        regions = self._space.hold([view for call in calls for view in call.views])
        additions = self._allot(calls, regions)
        with self._closing_on_failure():
            self._unprinted += [added for added in additions if added.printout]
            own: list[list[Job]] = []
            shadows: list[list[Job]] = []
            for call, added in zip(calls, additions, strict=True):
                own.append(added.attach(call.jobs(regions), self._settings.engine == MODEL))
                checked = call.jobs(regions, shadow=True) if self._settings.compared else []
                shadows.append(added.attach(checked, modelled=True))
            awaited = {v: regions[v] for call in calls if not call.background for v in call.views}
            self._background |= {v: r for v, r in regions.items() if v.written and v not in awaited}
            self._settled = False
            batch = _Batch(calls, awaited, own, additions, shadows)
            if jobs := [job for jobs in shadows for job in jobs]:
                self._model.start(jobs)
            if jobs := [job for jobs in own for job in jobs]:
                self._engine.start(jobs)
        return Handle(lambda: self._finish(batch))

    def feed(self, channel: str, array: object) -> None:
        """Queues an array's elements for the `io` channel of that ID, which a kernel reads.

        They go in as the design takes them, during later waits and drains.
        """
        self._require_open()
        stream = self._streams.to_feed(channel)
        data = stream.pack(array)
        with self._closing_on_failure():
            self._settled = False
            for engine in self._running:
                engine.feed(stream.name, data)

    def drain(self, channel: str, dtype: DTypeLike | None = None) -> NDArray[Any]:
        """Lets the design settle; returns what the `io` channel has given since the last drain.

        A vector is a row. So is a struct, of bytes, unless `dtype` describes it.
        """
        self._require_open()
        stream = self._streams.to_drain(channel)
        row = stream.row(dtype)
        with self._closing_on_failure():
            *modelled, data = (engine.drain(stream.name) for engine in self._running)
            self._note_settled()
            for theirs in modelled:
                self._checker.stream(stream, data, theirs, row, complete=self._complete)
            self._deliver({})
        return np.frombuffer(bytearray(data), row)

    def close(self) -> None:
        """Copies back what background launches have stored, and stops the simulation.

        Other launches that were not waited for change no array. All print what they have so far.
        """
        printing = any(added.background for added in self._unprinted)
        if not self._closed and (self._background or printing) and not self._settled:
            with self._closing_on_failure():
                self._settle()
                self._deliver({})
        self._shut("the device is closed")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        if kind is not None:
            self._shut("the device is closed")
        self.close()

    @property
    def _running(self) -> list[_Engine]:
        """The model goes first: its faults name a line and a work-item, the hardware's cannot."""
        return [self._model, self._engine] if self._settings.compared else [self._engine]

    @property
    def _complete(self) -> bool:
        """Whether the hardware and the model have settled at the same point."""
        return all(engine.complete for engine in self._running)

    # Both engines are made on first use, so that a bad launch is refused before a long build.
    @cached_property
    def _model(self) -> Model:
        from ndpipe_model import Model

        model = Model(
            self._compiled.program,
            subnormals=self._compiled.options.subnormals,
            max_steps=self._settings.max_steps,
            connect=self._streams.connect,
        )
        self._engines.callback(model.close)
        return model

    @cached_property
    def _engine(self) -> _Engine:
        settings = self._settings
        if settings.engine == MODEL:
            return self._model
        from ndpipe import sim

        hardware = self._compiled.hardware(profile=settings.profile)
        engine = sim.open_engine(
            settings.engine,
            verilog=hardware.verilog,
            manifest=self._compiled.manifest,
            probes=hardware.probes,
            memory=settings.memory,
            seed=int(settings.seed),
            waves=None if settings.waves is None else Path(settings.waves),
            max_cycles=None if settings.max_cycles is None else int(settings.max_cycles),
            connect=self._streams.connect,
        )
        self._engines.callback(engine.close)
        if settings.profile:
            engine.observer = self._profiler.reading(engine.simulator.peek)
        return engine

    @cached_property
    def _profiler(self) -> Profiler:
        from ndpipe.host.profiler import Profiler

        return Profiler(self._compiled, self._settings.memory)

    @cached_property
    def _checker(self) -> Checker:
        from ndpipe.host.checker import Checker

        return Checker(self._model, self._settings, self._findings)

    def _allot(self, calls: list[Call], regions: dict[View, Region]) -> list[Additions]:
        """If there is no room, the launches are refused, so their regions go back too."""
        additions: list[Additions] = []
        with ExitStack() as undo:
            undo.callback(self._space.release, regions)
            for call in calls:
                additions.append(self._areas.allot(call))
                undo.callback(self._areas.release, additions[-1])
            undo.pop_all()
        return additions

    def _finish(self, batch: _Batch) -> Result:
        self._require_open()
        with self._closing_on_failure():
            shadows = (job for jobs in batch.shadow_jobs for job in jobs)
            modelled = [self._model.wait(job) for job in shadows if not job.background]
            outcomes = [
                [self._engine.wait(job) for job in jobs if not job.background]
                for jobs in batch.jobs
            ]
            every = [outcome for some in outcomes for outcome in some]
            findings = dict.fromkeys(f for outcome in modelled + every for f in outcome.findings)
            self._findings |= findings
            self._space.release(batch.regions)
            if every:
                self._settled = False
            if self._background and not self._settled:
                findings |= dict.fromkeys(self._settle())
            outputs = [("", False) if a.background else self._print(a) for a in batch.additions]
            for added, jobs in zip(batch.additions, batch.shadow_jobs, strict=True):
                if added.printout and jobs and not added.background:
                    findings |= dict.fromkeys(self._checker.printed(added.printout, jobs))
            findings |= dict.fromkeys(self._deliver(batch.regions))
        started = [job for jobs in batch.jobs for job in jobs]
        return Result(
            cycles=self._cycles(every),
            launches=tuple(
                LaunchResult(
                    kernel=call.kernel.name,
                    cycles=None if call.background else self._cycles(some),
                    output=text,
                    output_lost=lost,
                )
                for call, some, (text, lost) in zip(batch.calls, outcomes, outputs, strict=True)
            ),
            findings=tuple(findings),
            profile=self._profiler.of(started) if self._settings.profile else None,
        )

    def _print(self, added: Additions) -> tuple[str, bool]:
        """Returns the launch's text, and whether more was lost."""
        if added.printout is None:
            return "", False
        self._unprinted.remove(added)
        self._areas.release(added)
        text, loss = added.printout.show()
        if loss:
            warnings.warn(loss, NdpipeWarning, stacklevel=_callers_level())
        return text, bool(loss)

    def _settle(self) -> list[Finding]:
        for engine in self._running:
            engine.settle()
        return self._note_settled()

    def _note_settled(self) -> list[Finding]:
        """Returns what the model found on the way."""
        self._settled = True
        modelled = self._settings.check or self._settings.engine == MODEL
        findings = self._model.take_findings() if modelled else []
        self._findings |= dict.fromkeys(findings)
        return findings

    def _deliver(self, finished: dict[View, Region]) -> list[Finding]:
        """Checks and copies back those views, and the background's, which have just settled."""
        regions = self._background | finished
        findings: list[Finding] = []
        if self._settings.compared:
            at_rest = self._background if self._background and self._complete else ()
            findings = self._checker.buffers(regions, at_rest)
        for view, region in regions.items():
            if view.written:
                view.raw[:] = region.bytes_of(view)
        return findings

    def _cycles(self, outcomes: list[Outcome]) -> int | None:
        if self._settings.engine == MODEL:
            return None
        times = [time for o in outcomes for time in (o.started, o.finished) if time is not None]
        return max(times) - min(times) if times else 0

    def _shut(self, reason: str) -> None:
        self._closed = self._closed or reason
        self._engines.close()
        # After a failure, what was printed on the way is the best clue to it.
        for added in list(self._unprinted):
            with suppress(OSError):
                self._print(added)

    def _require_open(self) -> None:
        if self._closed:
            raise RunError(f"{self._closed}; open another with design.open()")

    @contextmanager
    def _closing_on_failure(self) -> Generator[None]:
        try:
            yield
        except BaseException:
            self._shut("the device was closed by an earlier failure")
            raise


def _callers_level() -> int:
    """The `stacklevel` that blames the first caller outside this package."""
    frames = traceback.walk_stack(inspect.currentframe())
    inside = takewhile(lambda entry: entry[0].f_globals.get("__package__") == __package__, frames)
    return sum(1 for _ in inside)
