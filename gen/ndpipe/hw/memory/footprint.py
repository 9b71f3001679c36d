"""How the requests of one unit can lie on the bus."""

from __future__ import annotations

import math
from dataclasses import dataclass

from amaranth import Cat, Const, Value
from amaranth.lib import data
from amaranth.utils import ceil_log2, exact_log2

from ndpipe.hw.memory.bus import Bus
from ndpipe.hw.memory.logic import words


@dataclass(frozen=True)
class Footprint:
    """Requests of `lanes` neighbouring elements of `size` bytes, at multiples of `alignment`.

    They are `streaming` if each may follow on from the last, and they `slide` if it then overlaps
    the last and is only that many lanes further on. Both are guesses, which size the unit.
    """

    bus: Bus
    size: int
    alignment: int
    lanes: int
    streaming: bool = True
    slide: int = 0

    def __post_init__(self) -> None:
        if self.size < 1 or self.lanes < 1:
            raise ValueError(f"a request cannot have {self.lanes} lanes of {self.size} bytes")
        if self.alignment < 1 or self.alignment & (self.alignment - 1):
            raise ValueError(f"an alignment is a power of two, not {self.alignment}")
        if not 0 <= self.slide < self.lanes or (self.slide and self.size % self.alignment):
            raise ValueError(f"requests of {self.lanes} lanes cannot slide by {self.slide}")

    @property
    def bytes(self) -> int:
        return self.size * self.lanes

    @property
    def pitch(self) -> int:
        """The bytes between the places in a beat at which a request can start."""
        return min(self.alignment, self.bus.beat_bytes)

    @property
    def places(self) -> int:
        return self.bus.beat_bytes // self.pitch

    @property
    def span(self) -> int:
        """The most beats that one request can touch."""
        return math.ceil((self.bus.beat_bytes - self.pitch + self.bytes) / self.bus.beat_bytes)

    @property
    def first_crossing(self) -> int:
        """The first byte of a beat at which a request can start that runs on into the next."""
        return max(self.bus.beat_bytes - (self.bytes - 1) // self.pitch * self.pitch, 0)

    @property
    def per_beat(self) -> int:
        """The most consecutive requests that can start in one beat."""
        return math.ceil(self.bus.beat_bytes / self.stride)

    @property
    def stride(self) -> int:
        """The bytes from one request of a stream to the next."""
        return self.pitch * math.ceil(self.size * (self.slide or self.lanes) / self.pitch)

    @property
    def fills_bus(self) -> bool:
        """Whether two such units would keep the bus busy, and so need long bursts to share it."""
        return self.streaming and self.per_beat <= 2

    @property
    def grain(self) -> int:
        """The bytes that are always enabled together, and so share a mask bit."""
        return math.gcd(self.size, self.pitch)

    @property
    def grains(self) -> int:
        """The mask bits of one beat."""
        return self.bus.beat_bytes // self.grain

    @property
    def ring_bits(self) -> int:
        """A store's data is turned in a ring of this size, and copies of the ring fill its beats.

        The mask picks the right copy, so a short request needs only a short shifter.
        """
        bits = 8 << ceil_log2(self.bytes)
        return bits if bits <= self.bus.data_bits else self.span * self.bus.data_bits

    def in_one_beat(self) -> Footprint:
        if self.span > 1:
            raise ValueError(f"{self.bytes} bytes at {self.alignment} may span two beats")
        return self

    def constant_beat(self, value: int) -> int | None:
        """One beat that serves wherever a request with this data lies, if there is one."""
        wanted = value.to_bytes(self.bytes, "little")
        pattern = wanted[: self.pitch].ljust(self.pitch, b"\0")
        if not (pattern * math.ceil(self.bytes / self.pitch)).startswith(wanted):
            return None
        return int.from_bytes(pattern * self.places, "little")

    def request(self, *, writes: bool) -> data.StructLayout:
        fields = {"address": self.bus.address_bits, "enable": self.lanes}
        return data.StructLayout(fields | ({"data": 8 * self.bytes} if writes else {}))

    def beat_of(self, address: Value) -> Value:
        return address[self.bus.offset_bits :]

    def place_of(self, address: Value) -> Value:
        return address[exact_log2(self.pitch) : self.bus.offset_bits]

    def enabled_grains(self, enable: Value) -> Value:
        return stretch(enable, self.size // self.grain)

    def fitting(self, place: Value) -> Value:
        """Which of the first `grains` of a request in this place lie in its first beat."""
        shift = Cat(Const(0, exact_log2(self.pitch // self.grain)), place)
        return Const((1 << self.grains) - 1, self.grains) >> shift

    def touched(self, enable: Value, fitting: Value) -> Value:
        """Which of the `span` beats from a request's first hold an enabled grain."""
        pieces = words(self.enabled_grains(enable), self.grains)
        staying = Cat((piece & fitting).any() for piece in pieces)
        spilling = Cat((piece & ~fitting).any() for piece in pieces)
        return (staying | spilling.shift_left(1))[: self.span]


def stretch(bits: Value, times: int) -> Value:
    """Each bit, repeated."""
    return bits if times == 1 else Cat(bits[k].replicate(times) for k in range(len(bits)))
