"""The unit that serves one store in a kernel."""

from __future__ import annotations

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ndpipe.hw.fifo import Fifo, count
from ndpipe.hw.memory.bursts import BurstBuilder, Patience
from ndpipe.hw.memory.bus import (
    BURST_BEATS,
    IN_FLIGHT,
    MEMORY_LATENCY,
    STREAM_BEATS,
    Bus,
    WritePort,
)
from ndpipe.hw.memory.footprint import Footprint, stretch
from ndpipe.hw.memory.interconnect import Interconnect
from ndpipe.hw.memory.logic import register, words
from ndpipe.hw.memory.splitter import Splitter

_UNTAKEN_TOKENS = 3
"""Without acknowledgement: two sustain one request a cycle, and their counter holds three."""


class Store(wiring.Component):
    """Writes `lanes` neighbouring elements of `size` bytes for each request, in order.

    Takes one request a cycle, or one new beat a cycle if that is slower. `o` gives a token for each
    request: once its write response has come if `acknowledged`, or else as soon as it is accepted.
    A request that has been accepted reaches memory whether or not `o` is stalled.

    `flush` closes the open burst as soon as no request is on its way to it; hold it until `idle`.
    `idle` falls the cycle after a request is accepted, and rises when every response is in.
    """

    i: stream.Interface
    o: stream.Interface
    port: Any
    flush: Signal
    idle: Signal

    def __init__(
        self,
        bus: Bus,
        *,
        size: int,
        alignment: int,
        lanes: int = 1,
        acknowledged: bool = False,
        volatile: bool = False,
        streaming: bool = True,
    ) -> None:
        # Long bursts would delay the answers that a kernel waits for.
        streaming = streaming and not (acknowledged or volatile)
        self._footprint = footprint = Footprint(bus, size, alignment, lanes, streaming)
        self._patience = Patience.of(footprint, awaited=acknowledged, volatile=volatile)
        self._acknowledged, self._volatile = acknowledged, volatile
        self.capacity, self.latency, self.slack = _UNTAKEN_TOKENS, 1, 0
        if acknowledged:
            burst = 2 if volatile else self._patience.hold + BURST_BEATS
            queues = 2 * Fifo.LATENCY + Interconnect.WRITE_LATENCY
            self.capacity, self.slack = IN_FLIGHT, burst - self._patience.idle - 2
            self.latency = (
                Splitter.stages(footprint) + burst + queues + MEMORY_LATENCY + footprint.span
            )
        super().__init__(
            {
                "i": In(stream.Signature(footprint.request(writes=True))),
                "o": Out(stream.Signature(data.StructLayout({}))),
                "port": Out(WritePort(bus)),
                "flush": In(1),
                "idle": Out(1, init=1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        splitter = Splitter(self._footprint, writes=True, volatile=self._volatile)
        m.submodules.splitter = splitter
        m.submodules.builder = builder = BurstBuilder(self._footprint.bus, self._patience)
        builder.follow(m, splitter)
        wiring.connect(m, builder.o, wiring.flipped(self.port.bursts))
        room = self._buffer_beats(m, splitter.o.payload, builder)

        accepted, answered, admitting = Signal(), Signal(), Signal(init=1)
        held = Signal(range(self.capacity + 1))
        count(m, held, accepted, answered)
        with m.If(accepted != answered):
            m.d.sync += admitting.eq(answered | (held != self.capacity - 1))

        # Bursts are counted a cycle late, to keep the comparison of addresses off the counter.
        opened, unanswered = Signal(), Signal(range(2 * IN_FLIGHT))
        count(m, unanswered, opened, self.port.written)
        m.d.sync += [
            opened.eq(builder.opens),
            builder.flush.eq(self.flush),
            self.idle.eq(~(accepted | splitter.occupied | opened | unanswered.any())),
        ]
        m.d.comb += [
            self.i.ready.eq(splitter.i.ready & admitting),
            splitter.i.valid.eq(self.i.valid & admitting),
            splitter.i.payload.eq(self.i.payload),
            accepted.eq(self.i.valid & self.i.ready),
            answered.eq(self.o.valid & self.o.ready),
            builder.room.eq(room & ~unanswered[-1]),
            builder.crowded.eq(self.port.crowded),
        ]
        if self._acknowledged:
            self._acknowledge(m, splitter.o.payload, builder)
        else:
            with m.If(accepted != answered):
                m.d.sync += self.o.valid.eq(accepted | (held != 1))
        return m

    def _buffer_beats(self, m: Module, step: Any, builder: BurstBuilder) -> Value:
        """Collects the open burst's last beat and queues the finished ones. Returns their room."""
        footprint = self._footprint
        bits = 8 * footprint.grain
        layout = {"data": footprint.bus.data_bits, "mask": footprint.grains}
        depth = STREAM_BEATS if footprint.fills_bus else IN_FLIGHT
        m.submodules.beats = beats = Fifo(data.StructLayout(layout), depth)
        grains = [register(bits, f"grain_{index}") for index in range(footprint.grains)]
        mask = register(footprint.grains, "mask")
        with m.If(builder.valid & builder.enabled & builder.ready):
            m.d.sync += mask.eq(step.mask | Mux(builder.fresh, 0, mask))
            for index, incoming in enumerate(words(step.data, bits)):
                with m.If(step.mask[index]):
                    m.d.sync += grains[index].eq(incoming)

        finished, finished_mask = Cat(grains), mask
        if footprint.span > 1:
            head = Signal(footprint.grains)
            m.d.comb += head.eq(Mux(builder.valid & step.paired, step.head_mask, 0))
            parts = enumerate(words(step.head_data, bits))
            finished = Cat(Mux(head[index], part, grains[index]) for index, part in parts)
            finished_mask = mask | head
        outgoing = self.port.beats
        m.d.comb += [
            beats.i.valid.eq((builder.is_open & builder.fresh) | builder.expired),
            beats.i.payload.data.eq(finished),
            beats.i.payload.mask.eq(finished_mask),
            outgoing.valid.eq(beats.o.valid),
            outgoing.payload.data.eq(beats.o.payload.data),
            outgoing.payload.strobe.eq(stretch(beats.o.payload.mask, footprint.grain)),
            beats.o.ready.eq(outgoing.ready),
        ]
        return beats.i.ready

    def _acknowledge(self, m: Module, step: Any, builder: BurstBuilder) -> None:
        """Answers each request once it has a response for every burst that it opened.

        A burst that it only joined was opened by an earlier request, which is answered first.
        """
        span = self._footprint.span
        # No more than `capacity` requests are admitted, so this queue always has room.
        m.submodules.owed = owed = Fifo(range(span + 1), self.capacity)
        opened, ended = register(range(span + 1), "opened_by_request"), Signal()
        starting = Signal(init=1)
        stepping = builder.valid & builder.ready
        m.d.sync += ended.eq(stepping & step.last)
        with m.If(stepping):
            m.d.sync += [
                opened.eq(Mux(starting, 0, opened) + builder.opens),
                starting.eq(step.last),
            ]

        responses = Signal(range(self.capacity * span + 1))
        free, settled = Signal(), Signal()
        m.d.comb += [
            owed.i.valid.eq(ended),
            owed.i.payload.eq(opened),
            free.eq(self.o.ready | ~self.o.valid),
            owed.o.ready.eq(free & (responses >= owed.o.payload)),
            settled.eq(owed.o.valid & owed.o.ready),
        ]
        available = responses + self.port.written
        m.d.sync += responses.eq(Mux(settled, available - owed.o.payload, available))
        with m.If(free):
            m.d.sync += self.o.valid.eq(settled)
