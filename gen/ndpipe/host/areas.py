"""The buffers that the host adds to a launch: its kernel's scratch area, and one for `printf`."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from ndpipe.host.call import Call
from ndpipe.host.memory import AddressSpace
from ndpipe.job import Buffer, Job

if TYPE_CHECKING:
    from ndpipe.compiler import Compiled
    from ndpipe.host.printout import Printout


@dataclass(frozen=True, eq=False)
class Additions:
    """What one launch has been given."""

    buffers: dict[str, Buffer]
    """By the manifest's name. The model needs none."""
    pointer_bytes: int
    printout: Printout | None
    background: bool

    def attach(self, jobs: list[Job], modelled: bool) -> list[Job]:
        if modelled:
            printf = self.printout.printf if self.printout else None
            return [replace(job, printf=printf) for job in jobs]
        areas = {
            name: buffer.address.to_bytes(self.pointer_bytes, "little")
            for name, buffer in self.buffers.items()
        }
        added = tuple(self.buffers.values())
        return [replace(job, buffers=job.buffers + added, areas=areas) for job in jobs]


class Areas:
    """A kernel runs one launch at a time, so all its launches share one scratch area."""

    def __init__(self, compiled: Compiled, space: AddressSpace, *, hardware: bool) -> None:
        self._compiled = compiled
        self._space = space
        self._hardware = hardware
        self._scratch: dict[str, Buffer] = {}

    def allot(self, call: Call) -> Additions:
        kernel = call.kernel.name
        described, options = self._compiled.manifest["kernels"][kernel], self._compiled.options
        buffers: dict[str, Buffer] = {}
        if self._hardware and "scratch" in described:
            if kernel not in self._scratch:
                size = described["scratch"]["bytes"]
                self._scratch[kernel] = self._space.reserve(f"scratch area of {kernel}", size)
            buffers["scratch"] = self._scratch[kernel]
        printout = None
        if printf := described.get("printf"):
            from ndpipe.host.printout import Printout

            if self._hardware:
                name = f"printf buffer of {kernel}"
                buffers["printf"] = self._space.reserve(name, printf["bytes"])
            buffer = buffers.get("printf")
            printout = Printout(kernel, printf, buffer, subnormals=options.subnormals)
        return Additions(buffers, options.address_bits // 8, printout, call.background)

    def release(self, additions: Additions) -> None:
        if "printf" in additions.buffers:
            self._space.free(additions.buffers["printf"])
