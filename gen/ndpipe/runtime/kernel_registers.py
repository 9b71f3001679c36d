"""One kernel's registers, as the driver uses them."""

from __future__ import annotations

from collections.abc import Iterator

from ndpipe.errors import LaunchError
from ndpipe.job import Job
from ndpipe.runtime import registers
from ndpipe.runtime.manifest import Kernel
from ndpipe.runtime.registers import WORD_BYTES, ControlBit, InterruptBit
from ndpipe.runtime.transport import Transport

_START, _DONE, _ON_DONE = map(int, (ControlBit.START, ControlBit.DONE, InterruptBit.ON_DONE))


class KernelRegisters:
    def __init__(self, transport: Transport, kernel: Kernel) -> None:
        self._transport = transport
        self._kernel = kernel
        self._base = kernel.base or 0
        self._written: dict[int, int] = {}

    def load(self, job: Job) -> None:
        """Writes all but the start bit. Registers keep their values, so only changes are sent."""
        for offset, value in self._words(job):
            if self._written.get(offset) != value:
                self._write(offset, value)
                self._written[offset] = value

    def start(self) -> None:
        self._write(registers.CONTROL, _START)

    def take_done(self) -> bool:
        """Whether the kernel has finished; if so, clears that and its interrupt."""
        done = bool(self._read(registers.CONTROL) & _DONE)
        if done:
            self._write(registers.INTERRUPT_STATUS, _ON_DONE)
        return done

    def status(self) -> int:
        return self._read(registers.STATUS)

    def cycles(self) -> int:
        return self._read(registers.CYCLES) | self._read(registers.CYCLES + WORD_BYTES) << 32

    def _words(self, job: Job) -> Iterator[tuple[int, int]]:
        kernel = self._kernel
        yield registers.GLOBAL_INTERRUPT_ENABLE, 1
        yield registers.INTERRUPT_ENABLE, _ON_DONE
        if "work_dim" in kernel.registers:
            yield registers.WORK_DIM, job.ndrange.work_dim
        for name, offsets in kernel.registers.items():
            if isinstance(offsets, tuple):
                yield from zip(offsets, getattr(job.ndrange, name), strict=True)
        if isinstance(offset := kernel.registers.get(registers.DISJOINT), int):
            yield offset, _are_disjoint(kernel, job)
        values = [(arg.name, arg, value) for arg, value in zip(kernel.args, job.args, strict=True)]
        areas = [(name, kernel.areas[name], address) for name, address in job.areas.items()]
        for name, register, packed in [*values, *areas]:
            if any(packed[register.size :]):
                raise LaunchError(
                    f"argument '{name}' of kernel '{job.kernel}' does not fit its "
                    f"register of {register.size} bytes"
                )
            for at in range(0, register.size, WORD_BYTES):
                yield register.offset + at, int.from_bytes(packed[at : at + WORD_BYTES], "little")

    def _write(self, offset: int, value: int) -> None:
        self._transport.write32(self._base + offset, value)

    def _read(self, offset: int) -> int:
        return self._transport.read32(self._base + offset)


def _are_disjoint(kernel: Kernel, job: Job) -> bool:
    """Whether each buffer that the kernel writes is given to one argument alone."""
    pointers = [
        (arg, int.from_bytes(value, "little"))
        for arg, value in zip(kernel.args, job.args, strict=True)
        if arg.master
    ]
    for buffer in job.buffers:
        users = [arg for arg, at in pointers if 0 <= at - buffer.address <= buffer.data.size]
        if users[1:] and any(arg.written for arg in users):
            return False
    return True
