"""The model as an engine."""

from __future__ import annotations

import itertools
import math
import time
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np

from ndpipe import progress
from ndpipe.errors import LaunchError, RunError, StallError
from ndpipe.frontend.builtins import Builtin
from ndpipe.frontend.program import Program
from ndpipe.job import ENDLESS_HINT, STRAY, Buffer, Finding, Job, NDRange, Outcome, Triple
from ndpipe_model.checks.influence import Influence, Node, Printed, Trace
from ndpipe_model.codegen.code import Code
from ndpipe_model.lowering.lower import lower
from ndpipe_model.machine.channels import Channels
from ndpipe_model.machine.watchdog import DEFAULT_MAX_STEPS, RAISE_THE_LIMIT, default_steps
from ndpipe_model.running.deadlock import advice, depended_on, stalled
from ndpipe_model.running.launch import Launch
from ndpipe_model.running.scheduler import Scheduler, Task

Place = int | str | Job
"""A buffer's address, an output stream's ID, or a job, for what it has printed."""

_ONE_WORK_ITEM = NDRange(1, (1, 1, 1), (1, 1, 1), (0, 0, 0))
_START_STEPS = 10_000
"""A launch takes time to start, in which the kernels that are already running get ahead."""
_POLLING_SHARE = 10
"""A blocked launch is given up when the rest have only polled for 1/10 of the step limit."""
_QUIET_SHARE = 30
"""With `endless`, kernels count as settled after 1/30 of the step limit with nothing to show."""


class Model:
    """Runs jobs side by side on a program's unoptimised IR, during `wait`, `drain` or `settle`."""

    def __init__(
        self,
        program: Program,
        *,
        subnormals: bool,
        max_steps: int | None = None,
        connect: Mapping[str, str] | None = None,
        endless: bool = False,
    ) -> None:
        self._endless = endless
        self._program = program
        self._subnormals = subnormals
        self._max_steps = DEFAULT_MAX_STEPS if max_steps is None else max_steps
        self._steps_are_given = max_steps is not None
        self._code: dict[tuple[str, bool], Code] = {}
        self._channels = Channels(program.channels, connect or {})
        for output, input_ in self._channels.connect.items():
            if self._element_size(output) != self._element_size(input_):
                raise LaunchError(f"the elements of '{output}' and '{input_}' differ in size")
        self._scheduler = Scheduler(self._finish)
        self._queues: dict[str, deque[Job]] = defaultdict(deque)
        """Each kernel's jobs. The first is running."""
        self._waiting_since: int | None = None
        """The step at which a wait began that ran out of time. The next one continues it."""
        self.strayed: set[str] = set()
        """The kernels that have finished a job in which a stray read did no harm."""
        self._started: set[Job] = set()
        self._finished: dict[Job, list[Finding]] = {}
        self._findings: list[Finding] = []
        """Those of background jobs that have ended."""
        self._traces: set[Trace] = set()
        """Of the launches that have ended, while their results may still be asked about."""
        for name, signature in program.kernels.items():
            if signature.kind == "autorun":
                for z, y, x in itertools.product(*map(range, signature.compute_shape[::-1])):
                    job = Job(name, _ONE_WORK_ITEM, (), (), background=True)
                    self._scheduler.add(self._launch(job, (x, y, z)))

    def start(self, jobs: Sequence[Job]) -> None:
        """Queues the jobs, or raises SourceError if a kernel holds what the model cannot run."""
        for job in jobs:
            self._code_of(job)
        if all(job.background for job in self._started):
            # The host has copied its arrays in again, but channels keep their contents.
            self._traces = {trace for trace in self._traces if trace.code.kernel.channels}
        self._waiting_since = None
        for job in jobs:
            self._started.add(job)
            self._queues[job.kernel].append(job)
            if len(self._queues[job.kernel]) == 1:
                self._scheduler.add(self._launch(job), _START_STEPS)

    @property
    def waited(self) -> int:
        """The steps so far of a wait that ran out of time."""
        since = self._waiting_since
        return 0 if since is None else self._scheduler.steps - since

    def done(self, job: Job) -> bool:
        return job in self._finished

    def run_until(self, jobs: Sequence[Job], deadline: float = math.inf) -> None:
        """Runs until one of the jobs is done, or a little past `deadline` by `time.monotonic`."""
        with self._running():
            while not any(map(self.done, jobs)):
                earliest = dict.fromkeys(self._queues[job.kernel][0] for job in jobs)
                tasks = {task.launch.job: task for task in self._scheduler.tasks}
                self._complete([tasks[job] for job in earliest], deadline)
                if time.monotonic() >= deadline:
                    return

    def wait(self, job: Job) -> Outcome:
        """Its findings include those of autorun kernels and background jobs since the last wait."""
        if job not in self._started:
            raise RunError(f"a launch of '{job.kernel}' is awaited, but it is not running")
        self.run_until([job])
        with self._running():
            self._started.remove(job)
            findings = self._finished.pop(job) + self.take_findings()
        return Outcome(findings=tuple(dict.fromkeys(findings)))

    def copy_in(self, buffer: Buffer, start: int, end: int) -> None:
        """The array is the memory, but a launch may be polling it."""
        self._waiting_since = None
        self._scheduler.stir()

    def copy_out(self, buffer: Buffer, start: int, end: int) -> None:
        """The array is the memory."""

    def free(self, buffer: Buffer) -> None:
        """Only jobs hold buffers."""

    def feed(self, id: str, data: bytes) -> None:
        """Queues whole elements for an input stream."""
        if len(data) % (size := self._element_size(id)):
            raise LaunchError(f"stream '{id}' takes elements of {size} bytes")
        self._channels.input(id).put(data)
        self._waiting_since = None
        self._scheduler.stir()

    def unread(self, id: str) -> int:
        """The elements fed to a stream that no kernel has read."""
        return len(self._channels.input(id).contents) // self._element_size(id)

    @property
    def changed_at(self) -> int:
        """The step at which a kernel last did anything but repeat itself."""
        return self._scheduler.changed_at

    def drain(self, id: str) -> bytes:
        """Settles, and gives all that an output stream has given since the last call."""
        self._element_size(id)
        self._settle(id)
        contents = self._channels.output(id).contents
        data = b"" if id in self._channels.connect else bytes(contents)
        del contents[: len(data)]
        return data

    def settle(self) -> None:
        """Runs until nothing more is to be expected."""
        self._settle(None)

    @property
    def complete(self) -> bool:
        """Whether every kernel has finished or is waiting, and none for room in a channel."""
        tasks = self._scheduler.tasks
        offers = (task.launch.ports.offer for task in tasks)
        backed_up = any(offer is not None and offer.transfer.writes for offer in offers)
        return not backed_up and all(task.waits for task in tasks)

    def take_findings(self) -> list[Finding]:
        """Those of autorun kernels and background jobs that no wait has reported."""
        findings, self._findings = self._findings, []
        for task in self._scheduler.tasks:
            if task.launch.job.background:
                findings += task.launch.take_findings()
        return findings

    def order_dependence(self, place: Place) -> str | None:
        """Names an access at which it matters to `place` which work-item comes first.

        Like `calls_reaching`, it is to be asked before the next `start`.
        """
        if site := self._influence().competition(_node(place)):
            return f"the {'atomic' if site.atomic else 'access'} at {site.location.brief}"
        return None

    def calls_reaching(self, place: Place, chosen: Callable[[Builtin], bool]) -> frozenset[Builtin]:
        """Those of the `chosen` built-in functions on whose results `place` may depend."""
        sources = (operation.source for operation in self._influence().operations(_node(place)))
        return frozenset(each for each in sources if isinstance(each, Builtin) and chosen(each))

    def close(self) -> None:
        self._scheduler = Scheduler(self._finish)
        self._queues.clear()
        self._started.clear()
        self._finished.clear()

    def _complete(self, tasks: list[Task], deadline: float) -> None:
        """Runs until one of the tasks ends, or time is up. Raises if all of them stand still."""
        scheduler, launch = self._scheduler, tasks[0].launch
        since = scheduler.steps if self._waiting_since is None else self._waiting_since
        self._waiting_since = since
        for task in tasks:
            task.launch.watchdog.limited = True
        total = launch.groups if launch.groups > launch.batch else None
        with progress.task(f"Running {launch.job.kernel} in the model", total) as shown:
            while True:
                shown.update(launch.groups_done if total else scheduler.steps - since)
                moved = scheduler.advance()
                if not all(task in scheduler.tasks for task in tasks):
                    self._waiting_since = None
                    return
                if all(task.waits for task in tasks):
                    stalls = [self._stall(task, since, moved=moved) for task in tasks]
                    if all(stalls):
                        raise StallError(str(stalls[0]))
                if time.monotonic() >= deadline:
                    return

    def _stall(self, task: Task, since: int, *, moved: bool) -> RunError | None:
        """Words why a launch stands still, unless others may yet free it."""
        scheduler = self._scheduler
        helpers = depended_on(task, scheduler.tasks, self._channels.connect)
        if not moved or all(each.blocked for each in helpers):
            return stalled("deadlock", task, scheduler.tasks, advice(scheduler.tasks))
        since = max(since, scheduler.advanced_at)
        polled = scheduler.steps - max(since, *(each.worked_at for each in helpers))
        stood = scheduler.steps - max(since, task.worked_at)
        if polled > (limit := self._max_steps // _POLLING_SHARE):
            headline = f"deadlock, with nothing but polling for {limit:,} steps"
        elif stood > self._max_steps:
            headline = f"no progress in {self._max_steps:,} steps of other kernels"
        else:
            return None
        hint = f"{advice(scheduler.tasks)}\nIf the wait does end, {RAISE_THE_LIMIT}."
        return stalled(headline, task, scheduler.tasks, hint)

    def _settle(self, stream: str | None) -> None:
        scheduler, channels = self._scheduler, self._channels
        output = channels.output(stream).contents if stream else b""
        start = active = finite = flowed = scheduler.steps
        unread, given = channels.unread, len(output)
        with self._running(), progress.task("Running the model") as shown:
            while scheduler.advance():
                shown.update(scheduler.steps - start)
                # Only a job that is expected to end can prolong the run by working.
                jobs = [task for task in scheduler.tasks if not task.launch.job.background]
                finite = max(finite, scheduler.advanced_at)
                if channels.unread != unread:
                    unread, finite = channels.unread, scheduler.steps
                if len(output) != given:
                    given, flowed = len(output), scheduler.steps
                active = max(active, finite, flowed, *(task.worked_at for task in jobs))
                if self._endless and scheduler.steps - active > self._max_steps // _QUIET_SHARE:
                    break
                if scheduler.steps - finite > self._max_steps:
                    flows = scheduler.steps - flowed < self._max_steps // _QUIET_SHARE
                    raise self._never_settles(stream, flows, jobs)

    def _never_settles(self, stream: str | None, flows: bool, jobs: list[Task]) -> RunError:
        tasks = self._scheduler.tasks
        what = f"stream '{stream}' is still flowing" if flows else "the design has not settled"
        culprit = max(jobs or tasks, key=lambda task: task.worked_at)
        hint = f"If it does come to rest, {RAISE_THE_LIMIT}." + f"\n{ENDLESS_HINT}" * (not flows)
        return stalled(f"{what} after {self._max_steps:,} steps", culprit, tasks, hint)

    def _finish(self, task: Task) -> None:
        job, findings = task.launch.job, task.launch.take_findings()
        if job.background:
            self._findings += findings
        self._finished[job] = findings
        if any(finding.kind == STRAY for finding in findings):
            self.strayed.add(job.kernel)
        self._traces.add(task.launch.trace)
        queue = self._queues[job.kernel]
        queue.popleft()
        if queue:
            self._scheduler.add(self._launch(queue[0]))

    def _launch(self, job: Job, compute_id: Triple | None = None) -> Launch:
        code, steps = self._code_of(job), self._max_steps
        if not (self._steps_are_given or code.kernel.channels):  # a channel may bring any amount
            steps = default_steps(sum(buffer.data.size for buffer in job.buffers))
        with self._running():
            launch = Launch(self._program, code, job, self._channels, steps, compute_id)
        for task in self._scheduler.tasks:
            launch.overlap(task.launch)
        return launch

    def _code_of(self, job: Job) -> Code:
        key = _, several = job.kernel, job.ndrange.work_items > 1
        if key not in self._code:
            kernel = lower(self._program, job.kernel, subnormals=self._subnormals)
            self._code[key] = Code(kernel, several=several)
        return self._code[key]

    def _influence(self) -> Influence:
        running = (task.launch.trace for task in self._scheduler.tasks)
        return Influence(self._traces.union(running), self._channels.connect)

    def _element_size(self, id: str) -> int:
        if id not in self._channels.streams:
            raise LaunchError(f"the design has no stream '{id}'")
        return self._channels.streams[id].size

    @contextmanager
    def _running(self) -> Generator[None]:
        try:
            with np.errstate(all="ignore"):
                yield
        except MemoryError:
            raise RunError(
                "the model ran out of memory; try smaller buffers or work-groups"
            ) from None


def _node(place: Place) -> Node:
    return Printed(place.kernel) if isinstance(place, Job) else place
