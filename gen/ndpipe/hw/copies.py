"""Lends out the copies of an on-chip memory."""

from __future__ import annotations

from amaranth import Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ndpipe.hw.levels import Pointer


class CopyPool(wiring.Component):
    """Offers the number of a free copy. Copies are given back in the order they were taken.

    Lends one a cycle. A copy is on offer again the cycle after `give_back`. While any is `lent`,
    `oldest` is the one that is due back first. Every output comes from a register.
    """

    o: stream.Interface
    give_back: Signal
    lent: Signal
    oldest: Signal

    def __init__(self, copies: int) -> None:
        if copies < 1:
            raise ValueError(f"a memory has at least one copy, not {copies}")
        self.copies = copies
        super().__init__(
            {
                "o": Out(stream.Signature(range(copies))),
                "give_back": In(1),
                "lent": Out(1),
                "oldest": Out(range(copies)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        spare = Signal(init=1)
        offered = Pointer(m, "offered", self.copies, spare & self.o.ready)
        due = Pointer(m, "due", self.copies, self.give_back)
        offered.keep_behind(m, due, spare)
        due.keep_behind(m, offered, self.lent)
        m.d.comb += [self.o.valid.eq(spare), self.o.payload.eq(offered.at), self.oldest.eq(due.at)]
        return m


class ElasticPool(wiring.Component):
    """A `CopyPool` that lends only the copies up to number `last`, which each launch may change.

    `last` must hold still while any is lent. It starts again from copy 0 when none is lent and
    nobody is `asking`, which must happen between launches.
    """

    o: stream.Interface
    give_back: Signal
    last: Signal
    asking: Signal

    def __init__(self, copies: int) -> None:
        number = range(copies)
        ports = {"give_back": In(1), "last": In(number), "asking": In(1)}
        self.copies = copies
        super().__init__({"o": Out(stream.Signature(number)), **ports})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        spare, lent = Signal(init=1), Signal(range(self.copies + 1))
        taken = spare & self.o.ready
        with m.If(taken != self.give_back):
            m.d.sync += lent.eq(Mux(taken, lent + 1, lent - 1))
            m.d.sync += spare.eq(self.give_back | (lent != self.last))
        with m.If(taken):
            number = self.o.payload
            m.d.sync += number.eq(Mux(number == self.last, 0, number + 1))
        with m.Elif(~self.asking & (lent == 0)):
            m.d.sync += self.o.payload.eq(0)
        m.d.comb += self.o.valid.eq(spare)
        return m
