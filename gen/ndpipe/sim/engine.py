"""The driver that every simulated engine shares: queues jobs, starts them and sees them finish."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Generator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ndpipe import progress
from ndpipe.errors import RunError
from ndpipe.job import Buffer, Job, Outcome, Probe
from ndpipe.sim.diagnosis import Watchdog, place
from ndpipe.sim.registers import READ_ERROR, WRITE_ERROR, Window
from ndpipe.sim.simulator import Simulator, StrayWrite

_FIND_THE_LINE = "The model engine (--engine model) names the source line and the work-item."


@dataclass
class _Running:
    job: Job
    started: int = 0
    stray_read: int | None = None


class Engine:
    """A design just out of reset, on which any number of jobs can run."""

    def __init__(
        self,
        simulator: Simulator,
        manifest: Mapping[str, Any],
        probes: Sequence[Probe],
        max_cycles: int | None,
    ) -> None:
        self.simulator = simulator
        self._probes = probes
        self._max_cycles = max_cycles
        kernels = manifest["kernels"]
        self._windows = {name: Window(simulator, kernel) for name, kernel in kernels.items()}
        self._queues: dict[str, deque[Job]] = {name: deque() for name in kernels}
        self._running: dict[str, _Running] = {}
        self._outcomes: dict[Job, Outcome | None] = {}
        self._holders: Counter[Buffer] = Counter()

    def start(self, jobs: Sequence[Job]) -> None:
        """Starts the jobs together. One whose kernel is busy queues behind its earlier jobs."""
        for job in jobs:
            if job in self._outcomes:
                raise ValueError("the job has already been started")
            self._queues[job.kernel].append(job)
            self._outcomes[job] = None
            for buffer in job.buffers:
                if not self._holders[buffer]:
                    self.simulator.map(buffer)
                self._holders[buffer] += 1
        with self._wording_stray_writes():
            self._launch()

    def wait(self, job: Job) -> Outcome:
        """Runs until the job is done, then gives its buffers back."""
        if job not in self._outcomes:
            raise ValueError("the job has not been started")
        watchdog = Watchdog(self.simulator, self._probes, job.kernel, self._max_cycles)
        with self._wording_stray_writes(), progress.task(f"Cycles of {job.kernel}") as task:
            while (outcome := self._outcomes[job]) is None:
                watchdog.advance()
                task.update(watchdog.elapsed)
                if self.simulator.state.interrupt:
                    self._collect()
                    self._launch()
        del self._outcomes[job]
        for buffer in job.buffers:
            self.simulator.update(buffer)
            self._holders[buffer] -= 1
            if not self._holders[buffer]:
                del self._holders[buffer]
                self.simulator.unmap(buffer)
        return outcome

    def close(self) -> None:
        self.simulator.close()

    def _launch(self) -> None:
        """Starts the next job of every idle kernel: all the arguments, then the start bits."""
        jobs = [
            queue.popleft()
            for kernel, queue in self._queues.items()
            if queue and kernel not in self._running
        ]
        if not jobs:
            return
        for job in jobs:
            self._windows[job.kernel].load(job)
        self._note_stray_read()
        self.simulator.forget()
        for job in jobs:
            # It counts as running first, since it may reach the bus before the write is answered.
            running = self._running[job.kernel] = _Running(job)
            self._windows[job.kernel].start()
            running.started = self.simulator.state.cycle

    def _collect(self) -> None:
        """Serves the interrupt."""
        # With several kernels running, the bus does not tell whose writes are open.
        if len(self._running) == 1 and self.simulator.state.open_writes:
            raise RunError(
                f"kernel '{next(iter(self._running))}' signalled done before all of its writes "
                "were answered"
            )
        done = [kernel for kernel in self._running if self._windows[kernel].take_done()]
        if not done:
            raise RunError("the design raised its interrupt, but no running kernel is done")
        self._note_stray_read()
        for kernel in done:
            running, window = self._running.pop(kernel), self._windows[kernel]
            self._check(running, window.status())
            finished = running.started + window.cycles()
            self._outcomes[running.job] = Outcome(running.started, finished)

    def _note_stray_read(self) -> None:
        """A stray read is no fault yet: the hardware may discard it. Only its status tells."""
        for running in self._running.values():
            if running.stray_read is None:
                running.stray_read = self.simulator.state.stray_read

    def _check(self, running: _Running, status: int) -> None:
        kernel = f"kernel '{running.job.kernel}'"
        if status & READ_ERROR and running.stray_read is not None:
            where = place(running.stray_read, running.job.buffers)
            raise RunError(f"{kernel} read {where}\n{_FIND_THE_LINE}")
        if status & (READ_ERROR | WRITE_ERROR):
            access = "read" if status & READ_ERROR else "write"
            raise RunError(f"{kernel} reports an error response to a {access}")

    @contextmanager
    def _wording_stray_writes(self) -> Generator[None]:
        try:
            yield
        except StrayWrite as stray:
            who = " or ".join(f"'{kernel}'" for kernel in self._running)
            where = place(stray.address, self._holders)
            culprit = f"kernel {who}" if who else "the design"
            raise RunError(f"{culprit} wrote {where}\n{_FIND_THE_LINE}") from None
