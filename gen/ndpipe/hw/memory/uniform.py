"""The unit for a load whose address holds through a launch."""

from __future__ import annotations

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ndpipe.hw.fifo import Fifo
from ndpipe.hw.memory.bus import Bus, ReadPort
from ndpipe.hw.memory.footprint import Footprint
from ndpipe.hw.memory.logic import lowest, register, words

_TOKENS = 3


class UniformLoad(wiring.Component):
    """Reads each beat once, when a request first touches it, and then answers one a cycle.

    Every enabled request must have the same address until `flush`, which must come only when the
    unit is empty. It has a `Load`'s ports and no RAM. `hit` and `miss` are as in `CachedLoad`.
    """

    i: stream.Interface
    o: stream.Interface
    port: Any
    flush: Signal
    hit: Signal
    miss: Signal

    def __init__(self, bus: Bus, *, size: int, alignment: int, lanes: int = 1) -> None:
        self._footprint = footprint = Footprint(bus, size, alignment, lanes)
        self.capacity, self.latency = _TOKENS + 2, 1 + Fifo.LATENCY
        super().__init__(
            {
                "i": In(stream.Signature(footprint.request(writes=False))),
                "o": Out(stream.Signature(data.StructLayout({"data": 8 * footprint.bytes}))),
                "port": Out(ReadPort(bus)),
                "flush": In(1),
                "hit": Out(1),
                "miss": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        footprint, request, port = self._footprint, self.i.payload, self.port
        bus = footprint.bus
        m.submodules.tokens = tokens = Fifo(0, _TOKENS)
        held, asked, fetched = Signal(), Signal(), Signal()
        touched, present = Signal(footprint.span), Signal(footprint.span)
        missing, mask = Signal.like(touched), Signal(footprint.span * footprint.grains)
        address, index = register(bus.address_bits, "address"), Signal(range(footprint.span))
        window = [register(bus.data_bits, f"window_{k}") for k in range(footprint.span)]
        answer = register(8 * footprint.bytes, "answer")
        m.d.comb += [
            mask.eq(footprint.mask(request.enable, footprint.place_of(request.address))),
            missing.eq(touched & ~present),
            index.eq(lowest(missing)),
            tokens.i.valid.eq(held & ~missing.any()),
            self.i.ready.eq(~held | (tokens.i.valid & tokens.i.ready)),
            port.bursts.valid.eq(missing.any() & ~asked),
            port.bursts.payload.beat.eq(footprint.beat_of(address) + index),
            port.fault.eq(port.error),
            self.miss.eq(port.bursts.valid & port.bursts.ready),
            self.hit.eq(tokens.i.valid & tokens.i.ready & touched.any() & ~fetched),
            self.o.valid.eq(tokens.o.valid),
            self.o.payload.data.eq(answer),
            tokens.o.ready.eq(self.o.ready),
        ]
        m.d.sync += [
            asked.eq((asked | self.miss) & ~port.arrived),
            fetched.eq((fetched | self.miss) & ~self.i.ready),
        ]
        with m.If(self.o.ready | ~self.o.valid):
            m.d.sync += answer.eq(Cat(window) >> footprint.bit_of(footprint.place_of(address)))
        with m.If(self.i.ready):
            beats = Cat(beat.any() for beat in words(mask, footprint.grains))
            m.d.sync += [held.eq(self.i.valid), touched.eq(Mux(self.i.valid, beats, 0))]
            with m.If(self.i.valid & request.enable.any()):
                m.d.sync += address.eq(request.address)
        for k, slot in enumerate(window):
            with m.If(port.arrived & (index == k)):
                m.d.sync += [slot.eq(port.data), present[k].eq(1)]
        with m.If(self.flush):
            m.d.sync += present.eq(0)
        return m
