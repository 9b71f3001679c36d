"""The memory bus, and the links between a unit and the interconnect."""

from __future__ import annotations

from dataclasses import dataclass

from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2, exact_log2

BLOCK_BITS = 6
LONG_BURST_BEATS = 1 << BLOCK_BITS
"""A burst stays inside one aligned block of this many beats, so it never crosses a 4 KiB edge."""

BURST_BEATS = 16
"""On a bus with time to spare, a burst ends at a multiple of this and so starts sooner."""


@dataclass(frozen=True)
class Bus:
    """An AXI4 master, and the memory that its units are sized for."""

    data_bits: int
    address_bits: int
    latency: int = 32
    """The cycles to first read data, or to a write response."""
    longest_burst: int = LONG_BURST_BEATS
    """In beats: a power of two."""
    outstanding: int | None = None
    """The most bursts that it takes at a time in one direction, if there is a limit."""
    lut_inputs: int = 4
    """Of the FPGA, which decides the shape of the multiplexers that pick from a beat."""

    def __post_init__(self) -> None:
        if self.data_bits not in (32, 64, 128, 256, 512):
            raise ValueError(f"a bus has 32, 64, 128, 256 or 512 data bits, not {self.data_bits}")
        if self.address_bits not in (32, 64):
            raise ValueError(f"a bus has 32 or 64 address bits, not {self.address_bits}")
        if self.longest_burst not in (1 << bits for bits in range(BLOCK_BITS + 1)):
            raise ValueError(f"a burst cannot be limited to {self.longest_burst} beats")

    @property
    def in_flight(self) -> int:
        """The requests that keep a unit at full rate, even if memory is twice as slow."""
        return 1 << ceil_log2(4 * max(self.latency, BURST_BEATS))

    @property
    def beat_bytes(self) -> int:
        return self.data_bits // 8

    @property
    def offset_bits(self) -> int:
        """The low bits of a byte address, which choose a byte within a beat."""
        return exact_log2(self.beat_bytes)

    @property
    def beat_bits(self) -> int:
        """The other bits of a byte address, which number the beat."""
        return self.address_bits - self.offset_bits

    @property
    def burst(self) -> data.StructLayout:
        """A burst: the number of its first beat, and how many more follow."""
        return data.StructLayout({"beat": self.beat_bits, "more": range(LONG_BURST_BEATS)})

    @property
    def write_beat(self) -> data.StructLayout:
        """A beat, or a `partial` one whose other bytes follow."""
        return data.StructLayout({"data": self.data_bits, "strobe": self.beat_bytes, "partial": 1})


class ReadPort(wiring.Signature):
    """A reader's link. It asks only for beats that it has room for, so they need no handshake.

    Beats come in the order asked, each with `arrived`, and with `error` too if the read failed.
    The reader raises `fault` for the failures that belong in its kernel's status. While the bus is
    `crowded`, a reader that is not yet asking must wait for the next round.

    A reader with a share of a `ReadBuffer` finds its beats there instead. It sets `wanted` when it
    will take one that has `arrived` in the next cycle, if that is `granted`. The beat is on `data`
    and `error` `ReadBuffer.LATENCY` cycles after that.
    """

    def __init__(self, bus: Bus) -> None:
        super().__init__(
            {
                "bursts": Out(stream.Signature(bus.burst)),
                "arrived": In(1),
                "data": In(bus.data_bits),
                "error": In(1),
                "fault": Out(1),
                "wanted": Out(1),
                "granted": In(1),
                "crowded": In(1),
            }
        )


class WritePort(wiring.Signature):
    """A writer's link. It offers a burst only when it holds all the data.

    `written` pulses once for each burst, in order, with `error` too if the write failed. While the
    bus is `crowded`, reads are waiting for it, and long bursts disturb them least.
    """

    def __init__(self, bus: Bus) -> None:
        super().__init__(
            {
                "bursts": Out(stream.Signature(bus.burst)),
                "beats": Out(stream.Signature(bus.write_beat)),
                "written": In(1),
                "error": In(1),
                "crowded": In(1),
            }
        )
