"""Keeps apart the iterations of one context, while those of others pass."""

from __future__ import annotations

from amaranth import Cat, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out


class Interlock(wiring.Component):
    """Passes one item a cycle, but two of the same `slot` at least `spacing` cycles apart.

    An item can leave the cycle after it enters. Slots are compared as it enters, so that `o.valid`
    comes from a register. `o.ready` may be set only while `o.valid` is. `held` is set while an
    item is inside, whether it must wait or not. An item that leaves while `harmless` is set holds
    back no other.
    """

    LATENCY = 1

    i: stream.Interface
    slot: Signal
    o: stream.Interface
    held: Signal
    harmless: Signal

    def __init__(self, width: int, slot_bits: int, spacing: int) -> None:
        if spacing < 2:
            raise ValueError(f"an interlock keeps items at least 2 cycles apart, not {spacing}")
        self.spacing = spacing
        items = stream.Signature(width)
        ports = {"i": In(items), "slot": In(slot_bits), "o": Out(items), "held": Out(1)}
        super().__init__(ports | {"harmless": In(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        ages = range(self.spacing - 1)
        # At 0 the item that is held, and at k the one that left k cycles ago.
        slots = [Signal(len(self.slot), name=f"slot{age}", reset_less=True) for age in ages]
        there = [self.held, *(Signal(name=f"there{age}") for age in ages[1:])]
        for age in ages[1:]:
            m.d.sync += slots[age].eq(slots[age - 1])
            m.d.sync += there[age].eq(there[age - 1] if age > 1 else self.o.ready & ~self.harmless)

        payload = Signal(len(self.o.payload), reset_less=True)
        waits = Signal(len(ages), reset_less=True)
        binding = [self.held & ~self.harmless, *there[1:]]
        clashes = Cat(binding[age] & (slots[age] == self.slot) for age in reversed(ages))
        m.d.comb += [self.i.ready.eq(self.o.ready | ~there[0]), self.o.payload.eq(payload)]
        with m.If(self.i.ready):
            m.d.sync += [payload.eq(self.i.payload), slots[0].eq(self.slot), waits.eq(clashes)]
            m.d.sync += [there[0].eq(self.i.valid), self.o.valid.eq(self.i.valid & ~clashes.any())]
        with m.Else():
            m.d.sync += [waits.eq(waits >> 1), self.o.valid.eq(~waits[1:].any())]
        return m
