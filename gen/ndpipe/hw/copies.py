"""Lends out the copies of an on-chip memory."""

from __future__ import annotations

from amaranth import Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ndpipe.hw.fifo import count, successor


class CopyPool(wiring.Component):
    """Offers the number of a free copy. Copies are given back in the order they were taken.

    Lends one a cycle. A copy is on offer again the cycle after `give_back`.
    """

    o: stream.Interface
    give_back: Signal

    def __init__(self, copies: int) -> None:
        if copies < 1:
            raise ValueError(f"a memory has at least one copy, not {copies}")
        self.copies = copies
        super().__init__({"o": Out(stream.Signature(range(copies))), "give_back": In(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        lent = Signal(range(self.copies + 1))
        taken = self.o.valid & self.o.ready
        m.d.comb += self.o.valid.eq(lent != self.copies)
        with m.If(taken):
            m.d.sync += self.o.payload.eq(successor(self.o.payload, self.copies))
        count(m, lent, taken, self.give_back)
        return m
