"""The driver that every simulated engine shares: queues jobs, starts them and sees them finish."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Collection, Generator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

from ndpipe import progress
from ndpipe.errors import LaunchError, RunError
from ndpipe.job import Buffer, Job, Outcome, Probe
from ndpipe.sim.activity import QUIET_CYCLES, Activity
from ndpipe.sim.diagnosis import Wait, has_settled, is_endless, judge_flow, judge_wait, place
from ndpipe.sim.registers import READ_ERROR, WRITE_ERROR, Window
from ndpipe.sim.simulator import Setup, Simulator, StrayWrite

_FIND_THE_LINE = "The model engine (--engine model) names the source line and the work-item."


class Observer(Protocol):
    """Is told when to look at the design. It must let no cycle pass."""

    def starting(self, jobs: Sequence[Job]) -> None:
        """The jobs' start bits are about to be written."""

    def finished(self, job: Job, cycles: int) -> None:
        """The job is done, and its kernel has not been started again."""

    def settled(self) -> None:
        """Nothing more is to be expected."""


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
        setup: Setup,
        probes: Sequence[Probe],
        max_cycles: int | None,
    ) -> None:
        self.simulator = simulator
        self.observer: Observer | None = None
        self.complete = True
        """Whether the latest `settle` or `drain` saw all that the kernels can do. If not, it cut
        an endless run short, or a full channel decided how far a kernel got."""
        self._setup = setup
        self._probes = probes
        self._max_cycles = max_cycles
        kernels = {name: k for name, k in setup.manifest["kernels"].items() if "base" in k}
        self._autorun = setup.manifest["kernels"].keys() - kernels.keys()
        self._windows = {name: Window(simulator, kernel) for name, kernel in kernels.items()}
        self._queues: dict[str, deque[Job]] = {name: deque() for name in kernels}
        self._running: dict[str, _Running] = {}
        self._outcomes: dict[Job, Outcome | None] = {}
        self._holders: Counter[Buffer] = Counter()
        inputs = (stream["id"] for stream in setup.streams if stream["direction"] == "in")
        self._unfed = [id for id in inputs if id not in setup.connect.values()]
        self._at_rest = False

    def start(self, jobs: Sequence[Job]) -> None:
        """Starts the jobs together. One whose kernel is busy queues behind its earlier jobs."""
        for job in jobs:
            if job.kernel in self._autorun:
                raise LaunchError(f"'{job.kernel}' is an autorun kernel, so it cannot be launched")
        self._at_rest = False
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
        activity = Activity(self.simulator, self._probes)
        with self._wording_stray_writes(), progress.task(f"Cycles of {job.kernel}") as task:
            while (outcome := self._outcomes[job]) is None:
                first = self._running[job.kernel].job
                behind = first is not job and first.background
                judge_wait(activity, Wait(job.kernel, self._max_cycles, self._unfed, behind))
                # Only a kernel that nobody waits for can keep a deadlocked design moving.
                free = self._autorun or any(r.job.background for r in self._running.values())
                watched = {job.kernel, *self._foreground()} if free else ()
                self._advance(activity, self._max_cycles, watched)
                task.update(activity.elapsed)
        del self._outcomes[job]
        for buffer in job.buffers:
            self.simulator.update(buffer)
            self._holders[buffer] -= 1
            if not self._holders[buffer]:
                del self._holders[buffer]
                self.simulator.unmap(buffer)
        return outcome

    def feed(self, id: str, data: bytes) -> None:
        """Queues whole elements for an input stream. They go in as the clock runs."""
        stream = self._setup.stream(id, "in")
        if len(data) % stream["bytes"]:
            raise LaunchError(f"stream '{id}' takes elements of {stream['bytes']} bytes")
        self._at_rest = False
        self._unfed = [other for other in self._unfed if other != id]
        self.simulator.feed(stream["port"], data)

    def drain(self, id: str) -> bytes:
        """Settles, and gives all that an output stream has given since the last call."""
        return self._settle(id)

    def settle(self) -> None:
        """Runs until nothing more is to be expected, and brings every buffer up to date."""
        self._settle(None)

    def close(self) -> None:
        self.simulator.close()

    def _settle(self, stream: str | None) -> bytes:
        port = None if stream is None else self._setup.port(stream, "out")
        taken = bytearray(self.simulator.take(port) if port else b"")
        if self._at_rest:
            return bytes(taken)
        activity, flowed = Activity(self.simulator, self._probes), 0
        with self._wording_stray_writes(), progress.task("Cycles of settling") as task:
            while True:
                busy = bool(self._foreground()) and activity.blocked_for < QUIET_CYCLES
                settled = has_settled(activity, busy=busy)
                if settled or is_endless(activity, activity.elapsed - flowed, busy=busy):
                    break
                self._advance(activity, watched=self._foreground())
                task.update(activity.elapsed)
                if stream is not None and port and (more := self.simulator.take(port)):
                    taken += more
                    flowed = activity.elapsed
                    judge_flow(activity, stream, self._max_cycles)
            self._at_rest = activity.since_motion >= QUIET_CYCLES
            _, standing = activity.waiting()
            self.complete = settled and not any(probe.on == "full channel" for probe in standing)
            self._check_running()
        if self.observer:
            self.observer.settled()
        for buffer in self._holders:
            self.simulator.update(buffer)
        return bytes(taken)

    def _advance(
        self, activity: Activity, limit: int | None = None, watched: Collection[str] = ()
    ) -> None:
        activity.advance(limit, watched)
        if self.simulator.state.interrupt:
            self._collect()
            self._launch()

    def _foreground(self) -> list[str]:
        return [kernel for kernel, running in self._running.items() if not running.job.background]

    def _check_running(self) -> None:
        """A kernel that never finishes would otherwise keep its bus errors to itself."""
        self._note_stray_read()
        for kernel, running in self._running.items():
            self._check(running, self._windows[kernel].status())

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
        if self.observer:
            self.observer.starting(jobs)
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
            cycles = window.cycles()
            self._outcomes[running.job] = Outcome(running.started, running.started + cycles)
            if self.observer:
                self.observer.finished(running.job, cycles)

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
