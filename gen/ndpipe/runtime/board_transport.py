"""A board's link as a transport. It sees the design's registers and memory, and nothing inside."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import NoReturn

import numpy as np

from ndpipe import progress
from ndpipe.errors import DesignError, RunError
from ndpipe.job import Buffer
from ndpipe.runtime import dram
from ndpipe.runtime.link import Link, Wire
from ndpipe.runtime.system_map import SystemMap, design_id
from ndpipe.runtime.transport import Access, State, Waiting

_RESET_SECONDS = 50e-6
"""Long enough for the DRAM's controller to finish what an earlier run has left it."""
_PIECE_BYTES = 1 << 14
"""Between two updates of the progress display."""
_LONGEST_PAUSE = 0.01


class BoardTransport:
    """Opens a session, checks that the board holds this design, starts its DRAM and resets it.

    `seconds` of the board's time is how long a wait may last, unless `max_cycles` is given.
    """

    sees_inside = False

    def __init__(self, wire: Wire, verilog: str, top: str, seconds: float = 600) -> None:
        self.link = link = Link(wire)
        self._interrupt = False
        try:
            self.system = system = SystemMap.read(link)
            if system.design_id != design_id(verilog):
                other = "another build of" if system.top == top else "the design"
                raise DesignError(
                    f"the board at {wire.name} holds {other} {system.top}, not this {top}\n"
                    "Load this one with `ndpipe program`, or run the folder that was loaded."
                )
            link.write32(system.core_reset, 1)
            link.flush()
            wire.pause(_RESET_SECONDS)
            dram.start(link, system)
            link.write32(system.core_reset, 0)
            link.flush()
        except BaseException:
            wire.close()
            raise
        self.dram = range(system.memory, system.memory + system.memory_bytes)
        self.patience = int(seconds * system.clock_mhz * 1e6)
        self._reset_at = self._changed_at = wire.now()

    @property
    def state(self) -> State:
        """The cycle is an estimate, from the host's clock."""
        self.link.flush()
        cycle = int((self.link.wire.now() - self._reset_at) * self.system.clock_mhz * 1e6)
        return State(cycle, self._interrupt, cycle, 0, 0, 0, 0, 0, None, None)

    def write32(self, address: int, value: int) -> None:
        self._changed_at = self.link.wire.now()
        self.link.write32(self.system.core + address, value)

    def read32(self, address: int) -> int:
        return self.link.read32(self.system.core + address)

    def run(self, cycles: int) -> None:
        """Polls less often as a wait goes on, so that it is late by a sixteenth at most."""
        wire = self.link.wire
        wire.pause(min((wire.now() - self._changed_at) / 16, _LONGEST_PAUSE))
        self._interrupt = bool(self.link.read32(self.system.interrupt))

    def watch(self, cycles: int, bits: int) -> Waiting:
        self.run(cycles)
        return Waiting(0, 0)

    def peek(self, wires: Mapping[str, int]) -> NoReturn:
        raise RunError("a board does not show its signals")

    def feed(self, port: str, data: bytes) -> NoReturn:
        raise RunError("a board's link carries no streams")

    def take(self, port: str) -> NoReturn:
        raise RunError("a board's link carries no streams")

    def map(self, buffer: Buffer) -> None:
        self.copy_in(buffer, 0, buffer.data.size)

    def permit(self, buffer: Buffer, access: Access) -> None:
        """The DRAM answers every address."""

    def copy_in(self, buffer: Buffer, start: int, end: int) -> None:
        if start == end:
            return
        first, last = buffer.address + start, buffer.address + end
        # The link moves whole words, so the bytes that share the first and the last are fetched.
        before = self.link.read(first & ~3, 1)[: first % 4] if first % 4 else b""
        after = self.link.read(last & ~3, 1)[last % 4 :] if last % 4 else b""
        data = memoryview(before + buffer.data[start:end].tobytes() + after)
        with progress.task(f"Sending {buffer.name}", len(data)) as task:
            for at in range(0, len(data), _PIECE_BYTES):
                address, piece = (first & ~3) + at, data[at : at + _PIECE_BYTES]
                if len(piece) < _PIECE_BYTES or np.frombuffer(piece, np.uint8).any():
                    self.link.write(address, piece)
                else:
                    self.link.clear(address, len(piece) // 4)
                task.update(at)

    def copy_out(self, buffer: Buffer, start: int, end: int) -> None:
        first, data = buffer.address + start, bytearray()
        size = first % 4 + end - start
        with progress.task(f"Fetching {buffer.name}", size) as task:
            for at in range(0, size, _PIECE_BYTES):
                data += self.link.read((first & ~3) + at, -(-min(size - at, _PIECE_BYTES) // 4))
                task.update(at)
        buffer.data[start:end] = np.frombuffer(data, np.uint8)[first % 4 : size]

    def unmap(self, buffer: Buffer) -> None:
        """The DRAM answers every address."""

    def forget(self) -> None:
        """A board keeps no record of addresses."""

    def close(self) -> None:
        """A kernel that still runs is stopped by the reset when the board is next opened."""
        with suppress(OSError):
            self.link.wire.close()
