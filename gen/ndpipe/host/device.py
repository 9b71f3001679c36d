"""A design that is reset once and then runs any number of launches."""

from __future__ import annotations

import inspect
import traceback
import warnings
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, Self

from ndpipe.errors import CheckError, LaunchError, OptionError, RunError
from ndpipe.host.call import Call, check_launch
from ndpipe.host.compare import difference
from ndpipe.host.launch import Launch, LaunchResult, NdpipeWarning, Result
from ndpipe.host.memory import AddressSpace, Region, View
from ndpipe.host.settings import MODEL, Settings
from ndpipe.job import Job, Outcome

if TYPE_CHECKING:
    from ndpipe.compiler import Compiled


class _Engine(Protocol):
    def start(self, jobs: Sequence[Job], /) -> None: ...
    def wait(self, job: Job, /) -> Outcome: ...
    def close(self) -> None: ...


@dataclass(frozen=True)
class _Batch:
    """Launches that started together."""

    calls: list[Call]
    regions: dict[View, Region]
    jobs: list[list[Job]]
    """For each call."""
    shadow_jobs: list[Job]
    """What the model runs in a checked run."""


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

    def __init__(self, compiled: Compiled, settings: Settings) -> None:
        self._compiled = compiled
        self._settings = settings
        self._space = AddressSpace(
            address_bits=compiled.options.address_bits,
            buffer_offset=int(settings.buffer_offset),
            shadowed=settings.compared,
        )
        self._engines = ExitStack()
        self._closed: str | None = None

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
        with self._closing_on_failure():
            checked = calls if self._settings.compared else []
            shadow_jobs = [job for call in checked for job in call.jobs(regions, shadow=True)]
            batch = _Batch(calls, regions, [call.jobs(regions) for call in calls], shadow_jobs)
            if shadow_jobs:
                self._model.start(shadow_jobs)
            if jobs := [job for jobs in batch.jobs for job in jobs]:
                self._engine.start(jobs)
        return Handle(lambda: self._finish(batch))

    def feed(self, channel: str, array: object) -> None:
        """Reserved for `io` channels."""
        raise OptionError("io channels are not supported yet, so there is nothing to feed")

    def drain(self, channel: str) -> None:
        """Reserved for `io` channels."""
        raise OptionError("io channels are not supported yet, so there is nothing to drain")

    def close(self) -> None:
        """Stops the simulation. Launches that were not waited for change no array."""
        self._closed = self._closed or "the device is closed"
        self._engines.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    # Both engines are made on first use, so that a bad launch is refused before a long build.
    @cached_property
    def _model(self) -> _Engine:
        from ndpipe_model import Model

        program, subnormals = self._compiled.program, self._compiled.options.subnormals
        model = Model(program, subnormals=subnormals, max_steps=self._settings.max_steps)
        self._engines.callback(model.close)
        return model

    @cached_property
    def _engine(self) -> _Engine:
        settings = self._settings
        if settings.engine == MODEL:
            return self._model
        from ndpipe import sim

        hardware = self._compiled.hardware()
        engine = sim.open_engine(
            settings.engine,
            verilog=hardware.verilog,
            manifest=self._compiled.manifest,
            probes=hardware.probes,
            memory=settings.memory,
            seed=int(settings.seed),
            waves=None if settings.waves is None else Path(settings.waves),
            max_cycles=None if settings.max_cycles is None else int(settings.max_cycles),
        )
        self._engines.callback(engine.close)
        return engine

    def _finish(self, batch: _Batch) -> Result:
        self._require_open()
        with self._closing_on_failure():
            # The model goes first: its faults name a line and a work-item, the hardware's cannot.
            modelled = [self._model.wait(job) for job in batch.shadow_jobs]
            outcomes = [[self._engine.wait(job) for job in jobs] for jobs in batch.jobs]
            self._space.release(batch.regions)
            if self._settings.compared:
                self._compare(batch.regions)
        for view, region in batch.regions.items():
            if view.written:
                view.raw[:] = region.bytes_of(view)
        every = [outcome for some in outcomes for outcome in some]
        return Result(
            cycles=self._cycles(every),
            launches=tuple(
                LaunchResult(kernel=call.kernel.name, cycles=self._cycles(some))
                for call, some in zip(batch.calls, outcomes, strict=True)
            ),
            findings=tuple(dict.fromkeys(f for o in modelled + every for f in o.findings)),
        )

    def _cycles(self, outcomes: list[Outcome]) -> int | None:
        if self._settings.engine == MODEL:
            return None
        times = [time for o in outcomes for time in (o.started, o.finished) if time is not None]
        return max(times) - min(times) if times else 0

    def _compare(self, regions: dict[View, Region]) -> None:
        for view, region in regions.items():
            region.unchecked.append(view)
        faults: list[str | None] = []
        for region in dict.fromkeys(regions.values()):
            # While a launch that writes is still running, the two copies are at different points.
            if not any(holder.written for holder in region.holders):
                writers_last = sorted(region.unchecked, key=lambda view: view.written)
                for view in {(view.start, view.end): view for view in writers_last}.values():
                    faults.append(
                        difference(view, region, self._settings.rtol, self._settings.atol)
                    )
                region.unchecked.clear()
        if any(faults):
            raise CheckError("\n".join(filter(None, faults)))

    def _require_open(self) -> None:
        if self._closed:
            raise RunError(f"{self._closed}; open another with design.open()")

    @contextmanager
    def _closing_on_failure(self) -> Generator[None]:
        try:
            yield
        except BaseException:
            self._closed = "the device was closed by an earlier failure"
            self.close()
            raise


def _callers_level() -> int:
    """The `stacklevel` that blames the first caller outside this package."""
    frames = traceback.walk_stack(inspect.currentframe())
    inside = takewhile(lambda entry: entry[0].f_globals.get("__package__") == __package__, frames)
    return sum(1 for _ in inside)
