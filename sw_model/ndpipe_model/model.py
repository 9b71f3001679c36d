"""The model as an engine."""

from __future__ import annotations

from collections.abc import Sequence

from ndpipe.errors import RunError
from ndpipe.frontend.program import Program
from ndpipe.job import Job, Outcome
from ndpipe_model.codegen import Code
from ndpipe_model.launch import Launch
from ndpipe_model.lower import lower
from ndpipe_model.watchdog import DEFAULT_MAX_STEPS


class Model:
    """Runs jobs on a program's unoptimised IR. A job runs, whole, when it is waited for."""

    def __init__(self, program: Program, *, subnormals: bool, max_steps: int | None = None) -> None:
        self._program = program
        self._subnormals = subnormals
        self._max_steps = DEFAULT_MAX_STEPS if max_steps is None else max_steps
        self._code: dict[str, Code] = {}
        self._queued: list[Job] = []
        self._finished: dict[Job, Outcome] = {}

    def start(self, jobs: Sequence[Job]) -> None:
        """Queues the jobs, or raises SourceError if a kernel holds what the model cannot run."""
        for job in jobs:
            if job.kernel not in self._code:
                module, location = self._program.module, self._program.kernels[job.kernel].location
                kernel = lower(module, job.kernel, location, subnormals=self._subnormals)
                self._code[job.kernel] = Code(kernel)
        self._queued += jobs

    def wait(self, job: Job) -> Outcome:
        """Runs the earlier jobs of the same kernel, and then this one."""
        if job not in self._finished and job not in self._queued:
            raise RunError(f"a launch of '{job.kernel}' is awaited, but it is not running")
        while job not in self._finished:
            earliest = next(each for each in self._queued if each.kernel == job.kernel)
            self._queued.remove(earliest)
            self._finished[earliest] = self._run(earliest)
        return self._finished.pop(job)

    def close(self) -> None:
        self._queued.clear()
        self._finished.clear()

    def _run(self, job: Job) -> Outcome:
        try:
            Launch(self._program, self._code[job.kernel], job).run(self._max_steps)
        except MemoryError:
            raise RunError(
                f"the model ran out of memory in '{job.kernel}'; try smaller buffers or work-groups"
            ) from None
        return Outcome()
