"""What the driver needs of a way to a design: its registers, its memory and its streams."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal, NamedTuple, Protocol

from ndpipe.job import Buffer

Access = Literal["none", "read", "write"]
"""What the design may do to a buffer. `write` includes reading."""


class State(NamedTuple):
    """The board at one moment. Of the counts, only changes mean anything."""

    cycle: int
    interrupt: bool
    moves: int
    retired: int
    transfers: int
    """On the memory bus."""
    channel_transfers: int
    fed: int
    """Beats that the design has taken from the host's streams."""
    fresh: int
    """Beats that reached a part of a buffer for the first time since `forget`."""
    open_writes: int | None
    """Write bursts that memory has taken and not yet answered, if it can tell."""
    stray_read: int | None
    """The first read beat since `forget` that touched no buffer."""


class Waiting(NamedTuple):
    """The bits of `probe_waiting` that were set at some time, and throughout."""

    ever: int
    always: int


class StrayWrite(Exception):
    """The design wrote to `address`, which is in no buffer."""

    def __init__(self, address: int) -> None:
        super().__init__(address)
        self.address = address


class Transport(Protocol):
    """Starts just out of reset. Whatever takes clock cycles may raise StrayWrite or RunError."""

    sees_inside: bool
    """Whether `state` and `watch` tell what the design does. If not, it always seems to move."""

    @property
    def patience(self) -> int:
        """Cycles after which a wait is given up: a minute's worth or less for a simulator."""
        ...

    @property
    def state(self) -> State:
        """The board after the latest call."""
        ...

    def write32(self, address: int, value: int) -> None:
        """Writes a register through the control port."""

    def read32(self, address: int) -> int:
        """Reads a register through the control port."""
        ...

    def run(self, cycles: int) -> None:
        """Lets `cycles` pass, or fewer if the interrupt is or goes high."""

    def watch(self, cycles: int, bits: int) -> Waiting:
        """As `run`, with an eye on the low `bits` of `probe_waiting`."""
        ...

    def peek(self, wires: Mapping[str, int]) -> bytes:
        """The values of wires of the top module, given the bytes of each. It takes no cycle."""
        ...

    def feed(self, port: str, data: bytes) -> None:
        """Queues whole elements for an input stream."""

    def take(self, port: str) -> bytes:
        """What an output stream has given since the last call."""
        ...

    def map(self, buffer: Buffer) -> None:
        """Places the buffer in the design's memory, which may read and write it."""

    def permit(self, buffer: Buffer, access: Access) -> None:
        """Makes any other access to a mapped buffer a stray one, where that can be seen."""

    def copy_in(self, buffer: Buffer, start: int, end: int) -> None:
        """Brings those bytes of a mapped buffer from its `data` into the design's memory."""

    def copy_out(self, buffer: Buffer, start: int, end: int) -> None:
        """Brings them from the design's memory into its `data`."""

    def unmap(self, buffer: Buffer) -> None:
        """Takes the buffer out of memory."""

    def forget(self) -> None:
        """Makes every address new again, and clears `stray_read`."""

    def close(self) -> None:
        """Lets go of the design, and completes any waves. It may be called twice."""
