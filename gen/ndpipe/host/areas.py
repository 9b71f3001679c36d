"""The buffers that the host adds to a launch: its kernel's scratch area, and one for `printf`."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from ndpipe.host.call import Call
from ndpipe.host.memory import AddressSpace
from ndpipe.job import Buffer, Job

if TYPE_CHECKING:
    from ndpipe.host.built import Built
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
        if not (self.buffers or self.printout):
            return jobs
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

    def __init__(self, built: Built, space: AddressSpace, *, hardware: bool) -> None:
        self._built = built
        self._space = space
        self._hardware = hardware
        self._scratch: dict[str, Buffer] = {}

    def allot(self, call: Call) -> Additions:
        name, scratch, printf = call.name, call.kernel.scratch, call.kernel.printf
        buffers: dict[str, Buffer] = {}
        if self._hardware and scratch:
            if name not in self._scratch:
                area = self._space.reserve(f"scratch area of {name}", scratch.bytes)
                area.resident = True
                self._scratch[name] = area
            buffers["scratch"] = self._scratch[name]
        printout = None
        if printf:
            from ndpipe.host.printout import Printout

            if self._hardware:
                buffers["printf"] = self._space.reserve(f"printf buffer of {name}", printf.bytes)
                buffers["printf"].counted = True
            buffer = buffers.get("printf")
            printout = Printout(name, printf, buffer, subnormals=self._built.subnormals)
        pointer_bytes = self._built.manifest.address_bits // 8
        return Additions(buffers, pointer_bytes, printout, call.background)

    def release(self, additions: Additions) -> None:
        if "printf" in additions.buffers:
            self._space.free(additions.buffers["printf"])
