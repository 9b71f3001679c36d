"""The units for accesses that run seldom. Each request is a burst of one beat."""

from __future__ import annotations

from typing import Any

from amaranth import Cat, Const, Module, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from ndpipe.hw.fifo import LUT_RAM_ROWS, BareFifo, Fifo, count
from ndpipe.hw.memory.bus import BURST_BEATS, Bus, ReadPort, WritePort
from ndpipe.hw.memory.footprint import Footprint, stretch
from ndpipe.hw.memory.interconnect import Interconnect
from ndpipe.hw.memory.shifts import (
    beside_extraction,
    extract,
    extraction_stages,
    rotated_up,
    steering,
)
from ndpipe.hw.skid import SkidBuffer
from ndpipe.target.rams import BLOCK_RAM_BITS, BLOCK_RAM_DEPTH


class ElementLoad(wiring.Component):
    """Reads a beat for each request, and keeps only the request's bytes. It answers in order.

    It has a `Load`'s ports, but makes no bursts and needs no share of a `ReadBuffer`. Takes and
    answers one request a cycle, with `depth` of them in flight. A request must lie in one beat.
    Unless it is `conditional`, every request must be enabled.
    """

    beats = 0

    i: stream.Interface
    o: stream.Interface
    port: Any

    def __init__(
        self,
        bus: Bus,
        *,
        size: int,
        alignment: int,
        lanes: int = 1,
        depth: int,
        conditional: bool = True,
    ) -> None:
        self._footprint = footprint = Footprint(bus, size, alignment, lanes).in_one_beat()
        self._depth, self._words, self._conditional = depth, depth, conditional
        if depth >= BLOCK_RAM_DEPTH and 8 * footprint.bytes * depth >= BLOCK_RAM_BITS:
            self._words = 2 * depth  # so that they go into block RAM
        stages = extraction_stages(footprint) + Fifo.latency_for(8 * footprint.bytes, self._words)
        # Another unit's turn on the bus may come first.
        self.capacity, self.slack = depth + 1, BURST_BEATS
        self.latency = self.slack + Interconnect.READ_LATENCY + bus.latency + stages
        super().__init__(
            {
                "i": In(stream.Signature(footprint.request(writes=False))),
                "o": Out(stream.Signature(data.StructLayout({"data": 8 * footprint.bytes}))),
                "port": Out(ReadPort(bus)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        footprint, request, port = self._footprint, self.i.payload, self.port
        place = steering(footprint.place_of(request.address))
        # Every request is in `enables` until it is answered, so the other two never fill.
        m.submodules.enables = enables = Fifo(int(self._conditional), self._depth)
        m.submodules.places = places = Fifo(len(place), self._depth, checked=False)
        m.submodules.elements = elements = Fifo(8 * footprint.bytes, self._words, checked=False)
        enabled, leaving = request.enable.any(), Signal()
        m.d.comb += [
            port.bursts.valid.eq(self.i.valid & enabled & enables.i.ready),
            port.bursts.payload.beat.eq(footprint.beat_of(request.address)),
            port.fault.eq(port.error),
            self.i.ready.eq(enables.i.ready & (port.bursts.ready | ~enabled)),
            enables.i.valid.eq(self.i.valid & self.i.ready),
            enables.i.payload.eq(enabled),
            places.i.valid.eq(port.bursts.valid & port.bursts.ready),
            places.i.payload.eq(place),
            places.o.ready.eq(port.arrived),
            elements.i.valid.eq(beside_extraction(m, footprint, port.arrived)),
            elements.i.payload.eq(extract(m, footprint, port.data, places.o.payload)),
            self.o.valid.eq(enables.o.valid & (elements.o.valid | ~enables.o.payload.all())),
            self.o.payload.eq(elements.o.payload),
            leaving.eq(self.o.valid & self.o.ready),
            enables.o.ready.eq(leaving),
            elements.o.ready.eq(leaving & enables.o.payload.all()),
        ]
        return m


class ElementStore(wiring.Component):
    """Writes a beat for each request. It has a `Store`'s ports, and keeps no burst open.

    Takes one request a cycle. Up to `depth` of them, a power of two, can await their responses.
    """

    i: stream.Interface
    o: stream.Interface
    port: Any
    idle: Signal

    def __init__(
        self,
        bus: Bus,
        *,
        size: int,
        alignment: int,
        lanes: int = 1,
        acknowledged: bool = False,
        depth: int,
    ) -> None:
        self._footprint = footprint = Footprint(bus, size, alignment, lanes).in_one_beat()
        self._depth, self._acknowledged = depth, acknowledged
        self.capacity, self.latency, self.slack = SkidBuffer.CAPACITY, SkidBuffer.LATENCY, 0
        if acknowledged:
            self.capacity, self.slack = depth + 1, BURST_BEATS
            self.latency = self.slack + Interconnect.WRITE_LATENCY + bus.latency + 2
        super().__init__(
            {
                "i": In(stream.Signature(footprint.request(writes=True))),
                "o": Out(stream.Signature(data.StructLayout({}))),
                "port": Out(WritePort(bus)),
                "idle": Out(1, init=1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        request, port = self.i.payload, self.port
        enabled, room, sending, sent = request.enable.any(), Signal(), Signal(), Signal()
        # A burst is counted a cycle late, so one more than `depth` may go.
        unanswered = Signal(range(2 * self._depth))
        count(m, unanswered, sent, port.written)
        m.d.sync += [sent.eq(sending), self.idle.eq(~(sending | sent | unanswered.any()))]
        m.d.comb += [
            room.eq(self._answer(m, enabled) & self._hold(m, sending) & ~unanswered[-1]),
            port.bursts.valid.eq(self.i.valid & enabled & room),
            port.bursts.payload.beat.eq(self._footprint.beat_of(request.address)),
            sending.eq(port.bursts.valid & port.bursts.ready),
            self.i.ready.eq(room & (port.bursts.ready | ~enabled)),
        ]
        return m

    def _hold(self, m: Module, sending: Value) -> Value:
        """Keeps each burst's data until the bus wants it. Returns whether there is room."""
        footprint, request, beats = self._footprint, self.i.payload, self.port.beats
        layout = {"data": len(request.data), "enable": footprint.lanes}
        layout = data.StructLayout(layout | {"place": exact_log2(footprint.places)})
        m.submodules.entries = entries = BareFifo(layout, LUT_RAM_ROWS)
        entry, unit = entries.o.payload, footprint.pitch // footprint.grain
        grains = footprint.enabled_grains(entry.enable)
        mask = rotated_up(grains, entry.place, unit, footprint.grains)
        padded = Cat(entry.data, Const(0, 8 * footprint.pitch - len(entry.data)))
        m.d.comb += [
            entries.i.valid.eq(sending),
            entries.i.payload.eq(
                Cat(request.data, request.enable, footprint.place_of(request.address))
            ),
            entries.o.ready.eq(beats.ready),
            beats.valid.eq(entries.o.valid),
            beats.payload.data.eq(padded.replicate(footprint.places)),
            beats.payload.strobe.eq(stretch(mask, footprint.grain)),
        ]
        return entries.i.ready

    def _answer(self, m: Module, enabled: Value) -> Value:
        """Drives `o`. Returns whether there is room for another request's token."""
        tokens = Fifo(1, self._depth) if self._acknowledged else SkidBuffer(0)
        m.submodules.tokens = tokens
        due: Value = Const(1)
        if self._acknowledged:
            m.submodules.responses = responses = Fifo(0, self._depth, checked=False)
            due = responses.o.valid | ~tokens.o.payload
            m.d.comb += [
                tokens.i.payload.eq(enabled),
                responses.i.valid.eq(self.port.written),
                responses.o.ready.eq(self.o.valid & self.o.ready & tokens.o.payload),
            ]
        m.d.comb += [
            tokens.i.valid.eq(self.i.valid & self.i.ready),
            self.o.valid.eq(tokens.o.valid & due),
            tokens.o.ready.eq(self.o.ready & due),
        ]
        return tokens.i.ready
