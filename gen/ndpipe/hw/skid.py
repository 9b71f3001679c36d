"""The smallest queue that runs at full rate with no path from `o.ready` to `i.ready`."""

from __future__ import annotations

from typing import Any

from amaranth import Module, Mux, Shape, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out


class SkidBuffer(wiring.Component):
    """Holds two entries in registers, and takes and gives one a cycle.

    An entry can leave the cycle after it enters. Every output comes from a register.
    """

    LATENCY = 1
    CAPACITY = 2

    i: stream.Interface
    o: stream.Interface

    def __init__(self, shape: Any) -> None:
        self._width = Shape.cast(shape).width
        super().__init__({"i": In(stream.Signature(shape)), "o": Out(stream.Signature(shape))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        room, free = Signal(init=1), Signal()
        m.d.comb += [self.i.ready.eq(room), free.eq(self.o.ready | ~self.o.valid)]
        m.d.sync += [
            room.eq(free | (room & ~self.i.valid)),
            self.o.valid.eq(self.i.valid | ~room | ~free),
        ]
        if self._width:
            first = Signal(self._width, reset_less=True)
            second = Signal(self._width, reset_less=True)
            m.d.comb += Value.cast(self.o.payload).eq(first)
            with m.If(room):
                m.d.sync += second.eq(self.i.payload)
            with m.If(free):
                m.d.sync += first.eq(Mux(room, self.i.payload, second))
        return m
