"""What the driver needs of a simulator: a design on a board, with memory and a control port."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from ndpipe.errors import LaunchError
from ndpipe.job import Buffer

PROBE_WIRES = (
    "probe_moves",
    "probe_retired",
    "probe_transfers",
    "probe_waiting",
    "probe_profile_*",
)


@dataclass(frozen=True)
class Setup:
    """Everything that decides how a simulation goes."""

    verilog: str
    manifest: Mapping[str, Any]
    memory: str
    seed: int
    waves: Path | None
    connect: Mapping[str, str]
    """From the ID of an output stream to that of the input stream which it feeds."""

    @property
    def streams(self) -> Sequence[Mapping[str, Any]]:
        return self.manifest.get("streams", ())

    @property
    def links(self) -> dict[str, str]:
        """`connect`, by the names of the ports."""
        return {self.port(out, "out"): self.port(in_, "in") for out, in_ in self.connect.items()}

    def port(self, id: str, direction: str) -> str:
        return self.stream(id, direction)["port"]

    def stream(self, id: str, direction: str) -> Mapping[str, Any]:
        for stream in self.streams:
            if (stream["id"], stream["direction"]) == (id, direction):
                return stream
        raise LaunchError(f"the design has no {direction}put stream '{id}'")

    @property
    def top(self) -> str:
        return self.manifest["top"]

    @property
    def trace(self) -> str | None:
        """The format of the waves, `vcd` or `fst`, if any are wanted."""
        return self.waves.suffix[1:].lower() if self.waves else None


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


class Simulator(Protocol):
    """Starts just out of reset. Whatever takes clock cycles may raise StrayWrite or RunError."""

    @property
    def patience(self) -> int:
        """Cycles that it can simulate in about a minute at most."""
        ...

    @property
    def state(self) -> State:
        """The board after the latest call."""
        ...

    def write(self, address: int, value: int) -> None:
        """Writes a 32-bit register through the control port."""

    def read(self, address: int) -> int:
        """Reads a 32-bit register through the control port."""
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
        """Places the buffer in memory."""

    def update(self, buffer: Buffer) -> None:
        """Brings a mapped buffer's `data` up to date."""

    def unmap(self, buffer: Buffer) -> None:
        """Takes the buffer out of memory."""

    def forget(self) -> None:
        """Makes every address new again, and clears `stray_read`."""

    def close(self) -> None:
        """Ends the simulation and completes the waves. It may be called twice."""
