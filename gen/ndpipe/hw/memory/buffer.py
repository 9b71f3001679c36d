"""The RAM in which read data waits for its load. The loads of a master share it."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from amaranth import Cat, Const, Module, Signal, Value
from amaranth.lib import memory, wiring
from amaranth.lib.wiring import In, Out

from ndpipe.hw.fifo import BLOCK_RAM_ROWS, LUT_RAM_ROWS
from ndpipe.hw.levels import ShiftPointer
from ndpipe.hw.memory.logic import register, without_lowest
from ndpipe.hw.round_robin import next_winner
from ndpipe.hw.turns import pick

_MOST_READERS = 16
"""More would make the choice among them too slow."""
_NEAR_READERS = 2
"""So few can register a block RAM's word themselves."""


def pack(shares: Sequence[int]) -> list[list[int]]:
    """The numbers of the readers in each buffer, largest share first. A share of 0 needs none."""
    buffers: list[list[int]] = []
    for number in sorted((k for k, beats in enumerate(shares) if beats), key=lambda k: -shares[k]):
        last = buffers[-1] if buffers else []
        used = sum(shares[k] for k in last)
        if not 0 < len(last) < _MOST_READERS or used + shares[number] > BLOCK_RAM_ROWS:
            buffers.append([])
        buffers[-1].append(number)
    return buffers


class ReadBuffer(wiring.Component):
    """A FIFO of beats for each reader, all in one RAM. Takes and gives one beat a cycle in all.

    That is the bus's own rate, so sharing loses nothing. The `shares` are powers of two, largest
    first, and a reader must keep within its own. `arrived` has a bit for the reader of `incoming`.
    Of those that `wanted` a beat, one is `granted` in the next cycle, round-robin, and finds its
    oldest beat on `outgoing` `LATENCY` cycles later.
    """

    LATENCY = 2

    arrived: Signal
    incoming: Signal
    wanted: Signal
    granted: Signal
    outgoing: Signal

    def __init__(self, width: int, shares: Sequence[int]) -> None:
        if any(beats & (beats - 1) or beats < 4 for beats in shares):
            raise ValueError(f"each share of a buffer is a power of two from 4, not {shares}")
        if list(shares) != sorted(shares, reverse=True):
            raise ValueError(f"the shares of a buffer come largest first, not as {shares}")
        self._shares = tuple(shares)
        each = len(shares)
        super().__init__(
            {
                "arrived": In(each),
                "incoming": In(width),
                "wanted": In(each),
                "granted": Out(each),
                "outgoing": Out(width),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        depth = sum(self._shares)
        style = "distributed" if depth <= 2 * LUT_RAM_ROWS else "block"
        attrs = {"no_rw_check": 1, "ram_style": style}
        m.submodules.beats = beats = memory.Memory(
            shape=len(self.incoming), depth=depth, init=[], attrs=attrs
        )
        write, read = beats.write_port(), beats.read_port()
        # Only a clash moves the turn on. Streams that are in step would otherwise meet at every
        # beat, and the one that holds up the others would always be the one to lose.
        after, clash = Signal(len(self.wanted)), without_lowest(self.wanted).any()
        m.d.sync += self.granted.eq(next_winner(m, "turn", self.wanted, after, clash))
        m.d.comb += [
            write.addr.eq(self._address(m, "tail", self.arrived)),
            write.data.eq(self.incoming),
            write.en.eq(self.arrived.any()),
        ]
        # The second cycle goes where it helps most: to a word with far to go, or else the address.
        address = self._address(m, "head", self.granted)
        if len(self._shares) > _NEAR_READERS and style == "block":
            m.d.comb += [read.addr.eq(address), self.outgoing.eq(_later(m, "word", read.data))]
        else:
            m.d.comb += [read.addr.eq(_later(m, "address", address)), self.outgoing.eq(read.data)]
        return m

    def _address(self, m: Module, name: str, steps: Value) -> Value:
        """Keeps a pointer into each share. Returns that of the one reader that steps."""
        bits, places = (sum(self._shares) - 1).bit_length(), list[Any]()
        starts = accumulate(self._shares, initial=0)
        for k, (beats, start) in enumerate(zip(self._shares, starts, strict=False)):
            at = ShiftPointer(m, f"{name}{k}", beats, steps[k]).at
            places.append(Cat(at, Const(start // beats, bits - len(at))))
        return pick(list(steps), places)


def _later(m: Module, name: str, value: Value) -> Value:
    later = register(len(value), name)
    m.d.sync += later.eq(value)
    return later
