"""A kernel's register window, used as any driver would use it: by the manifest alone."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ndpipe.errors import LaunchError
from ndpipe.job import Job
from ndpipe.sim.simulator import Simulator

CONTROL, GLOBAL_INTERRUPT_ENABLE, INTERRUPT_ENABLE, INTERRUPT_STATUS = 0x00, 0x04, 0x08, 0x0C
START, DONE = 1 << 0, 1 << 1
DONE_INTERRUPT = 1 << 0
READ_ERROR, WRITE_ERROR = 1 << 0, 1 << 1

_SIZES = ("global_size", "local_size", "num_groups", "global_offset")


class Window:
    def __init__(self, simulator: Simulator, kernel: Mapping[str, Any]) -> None:
        self._simulator = simulator
        self._kernel = kernel
        self._written: dict[int, int] = {}

    def load(self, job: Job) -> None:
        """Writes all but the start bit. Registers keep their values, so only changes are sent."""
        for offset, value in self._words(job):
            if self._written.get(offset) != value:
                self._write(offset, value)
                self._written[offset] = value

    def start(self) -> None:
        self._write(CONTROL, START)

    def take_done(self) -> bool:
        """Whether the kernel has finished; if so, clears that and its interrupt."""
        done = bool(self._read(CONTROL) & DONE)
        if done:
            self._write(INTERRUPT_STATUS, DONE_INTERRUPT)
        return done

    def status(self) -> int:
        return self._read(self._kernel["registers"]["status"])

    def cycles(self) -> int:
        offset = self._kernel["registers"]["cycles"]
        return self._read(offset) | self._read(offset + 4) << 32

    def _words(self, job: Job) -> Iterator[tuple[int, int]]:
        yield GLOBAL_INTERRUPT_ENABLE, 1
        yield INTERRUPT_ENABLE, DONE_INTERRUPT
        registers = self._kernel["registers"]
        if "work_dim" in registers:
            yield registers["work_dim"], job.ndrange.work_dim
        for name in _SIZES:
            if name in registers:
                yield from zip(registers[name], getattr(job.ndrange, name), strict=True)
        areas = [({"name": name, **self._kernel[name]}, at) for name, at in job.areas.items()]
        for argument, packed in [*zip(self._kernel["args"], job.args, strict=True), *areas]:
            size = argument["size"]
            if any(packed[size:]):
                raise LaunchError(
                    f"argument '{argument['name']}' of kernel '{job.kernel}' does not fit its "
                    f"register of {size} bytes"
                )
            for at in range(0, size, 4):
                yield argument["offset"] + at, int.from_bytes(packed[at : at + 4], "little")

    def _write(self, offset: int, value: int) -> None:
        self._simulator.write(self._kernel["base"] + offset, value)

    def _read(self, offset: int) -> int:
        return self._simulator.read(self._kernel["base"] + offset)
