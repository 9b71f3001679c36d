"""The unit that serves one load in a kernel."""

from __future__ import annotations

from typing import Any, NamedTuple

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2, exact_log2

from ndpipe.hw.fifo import LUT_RAM_ROWS, BareFifo, Fifo, ReservedFifo, count
from ndpipe.hw.memory.buffer import ReadBuffer
from ndpipe.hw.memory.bursts import GATHERED, BurstBuilder, BurstLimits, margin_for
from ndpipe.hw.memory.bus import BURST_BEATS, Bus, ReadPort
from ndpipe.hw.memory.footprint import Footprint
from ndpipe.hw.memory.gather import Gather
from ndpipe.hw.memory.interconnect import Interconnect
from ndpipe.hw.memory.logic import register
from ndpipe.hw.memory.serial_window import SerialWindow
from ndpipe.hw.memory.shifts import beside_extraction, extract, extraction_stages, steering
from ndpipe.hw.memory.splitter import Splitter
from ndpipe.hw.memory.tags import RUN, TagQueue
from ndpipe.hw.memory.window import Window

FEWEST_BEATS = 16
_ANSWERS = LUT_RAM_ROWS
"""Covers the way from the buffer, and lets loads that share its port fall out of step."""
_FETCH_STAGES = 3 + ReadBuffer.LATENCY
"""From a beat's arrival: it is counted, wanted, granted, read, and held."""


class _Request(NamedTuple):
    """What goes with a request's beats. It counts once the request is `whole`."""

    whole: Value
    steers: Value
    error: Value
    note: Value


class Load(wiring.Component):
    """Reads `lanes` neighbouring elements of `size` bytes for each request, and answers in order.

    Takes and answers one request a cycle, or one new beat a cycle if that is slower. A request
    joins only a burst that has not been issued, so its data is never older than it is.

    Its data waits in a share of `beats` of its master's `ReadBuffer`, and its requests in a
    `TagQueue` of `tags` entries. Both default to what a scattered load needs at full rate.
    A burst closes once it has `gathered` requests, and `bursts` can wait for their turn.

    `latency` includes the longest wait for a burst to close and another unit's turn on the bus, so
    that many requests in flight keep the bus or the unit busy. A lone request saves `slack` cycles.
    `capacity` is what it holds at full rate. A stream that waits may hold up to `RUN` times more.

    A `speculative` load may be asked for what the program would never read. Its answer has `error`
    if one of its beats failed, and only the input `fault` reports a failure to the kernel's status.

    `streaming` and `slide` are as in `Footprint`. A load that slides has a `Window`, whose rule on
    the age of data then holds. If it may be `serial`, it has a `SerialWindow` where that suits.

    With a `lead` it takes every request. One may come that many cycles after each cycle of `room`.
    """

    i: stream.Interface
    o: stream.Interface
    port: Any
    fault: Signal
    room: Signal

    def __init__(
        self,
        bus: Bus,
        *,
        size: int,
        alignment: int,
        lanes: int = 1,
        volatile: bool = False,
        speculative: bool = False,
        streaming: bool = True,
        slide: int = 0,
        serial: bool = False,
        beats: int | None = None,
        tags: int | None = None,
        bursts: int = LUT_RAM_ROWS,
        gathered: int = GATHERED,
        lead: int | None = None,
    ) -> None:
        if volatile and slide:
            raise ValueError("a volatile load cannot reuse what it has read")
        self.beats, self._tags = beats or bus.in_flight, tags or bus.in_flight
        if self.beats < FEWEST_BEATS:
            raise ValueError(f"a load holds at least {FEWEST_BEATS} beats, not {beats}")
        streaming = streaming and not volatile
        self._request = footprint = Footprint(bus, size, alignment, lanes, streaming, slide)
        self._serial = serial and SerialWindow.suits(footprint)
        if self._serial:
            footprint = Footprint(bus, size, alignment, 1, streaming)
        self._footprint = footprint
        self._limits = limits = BurstLimits.of(
            footprint, longest=self.beats // 4, awaited=True, volatile=volatile, gathered=gathered
        )
        self._speculative, self._bursts, self._lead = speculative, bursts, lead
        stages = Splitter.stages(footprint) + 1 + _FETCH_STAGES + (footprint.span > 2)
        stages += extraction_stages(footprint) + Fifo.LATENCY + (Window.STAGES if slide else 0)
        waiting = limits.age + BURST_BEATS if limits.age else 1
        on_the_bus = BareFifo.LATENCY + Interconnect.READ_LATENCY + bus.latency + footprint.span
        self.latency, self.slack = stages + waiting + on_the_bus, waiting - limits.idle - 1
        held = self._tags * (RUN if streaming else 1)
        useful = self.beats * footprint.per_beat if footprint.fills_bus else bus.in_flight
        self.capacity = min(held, useful, self.beats * footprint.per_beat) + _ANSWERS + stages
        answer = {"data": 8 * size * lanes} | ({"error": 1} if speculative else {})
        members = {
            "i": In(stream.Signature(self._request.request(writes=False))),
            "o": Out(stream.Signature(data.StructLayout(answer))),
            "port": Out(ReadPort(bus)),
        }
        members |= {} if lead is None else {"room": Out(1)}
        super().__init__(members | ({"fault": In(1)} if speculative else {}))

    @staticmethod
    def allows_lead(lead: int, bus: Bus, **shape: Any) -> bool:
        """Whether a load of this shape takes each request in a cycle, and has room to spare."""
        footprint = Footprint(bus, shape["size"], shape["alignment"], shape.get("lanes", 1))
        least = {"bursts": LUT_RAM_ROWS, "tags": 2 * LUT_RAM_ROWS, "beats": 4 * LUT_RAM_ROWS}
        deep = all(shape.get(name, places) >= places for name, places in least.items())
        # Short bursts leave their queue quickly, and it must not run dry while others are due.
        kept = LUT_RAM_ROWS // (4 if shape.get("streaming", True) else 2)
        fits = margin_for(lead) + kept <= LUT_RAM_ROWS
        return footprint.span == 1 and not shape.get("slide") and deep and fits

    def elaborate(self, platform: object) -> Module:
        m = Module()
        footprint = self._footprint
        rest: dict[str, Any] = {"enabled": 1} if self._speculative else {}
        if footprint.span > 1:
            rest |= {"index": range(footprint.span), "paired": 1, "last": 1}
        margin = margin_for(self._lead)
        queue = {"queued": self._bursts, "margin": margin}
        builder = BurstBuilder(footprint, self._limits, writes=False, **queue)
        m.submodules.builder = builder
        layout = data.StructLayout(rest | {"note": int(self._serial)})
        m.submodules.tags = tags = TagQueue(footprint, layout, self._tags, margin and margin + 1)
        requests, note, answered = self._ends(m, builder)
        wiring.connect(m, requests, builder.i)
        wiring.connect(m, builder.o, wiring.flipped(self.port.bursts))

        # The beats that may still be asked for, less three: one is counted late, and the sign
        # stops the next. While half are in use, the open burst is not needed soon.
        asked, spare = Signal(), Signal(range(-self.beats, self.beats), init=self.beats - 3)
        m.d.sync += asked.eq(builder.fresh)
        count(m, spare, self.port.granted, asked)
        m.d.comb += [
            builder.room.eq(1 if margin else tags.i.ready & ~spare[-1]),
            builder.relaxed.eq(spare[-1] | ~spare[-2]),
        ]
        if margin:
            plenty = ~spare[-1] & spare[ceil_log2(margin - 2) :].any()
            m.d.sync += self.room.eq(builder.spacious & tags.i.ready & plenty)
        if footprint.streaming and footprint.per_beat > 1:
            # Answers that come in pieces must not break up the requests that follow from them.
            m.d.comb += builder.patient.eq(~spare[exact_log2(BURST_BEATS) : -1].all())
        tag = tags.i.payload
        with m.If(1 if margin else tags.i.ready):
            m.d.sync += [tags.i.valid.eq(builder.valid), tags.enabled.eq(builder.taken)]
            m.d.sync += [tag.fresh.eq(builder.fresh), tag.place.eq(builder.step.place)]
            m.d.sync += [tag.rest[name].eq(builder.step[name]) for name in rest]
            m.d.sync += tag.rest.note.eq(note)
        (self._answer_whole if footprint.span <= 2 else self._answer_by_beats)(m, tags.o, answered)
        return m

    def _answer_whole(self, m: Module, tags: Any, answered: Any) -> None:
        """Picks each request's bytes from its beats, and queues those."""
        footprint = self._footprint
        m.submodules.answers = answers = ReservedFifo(answered.payload.shape().size, _ANSWERS)
        beats, last = self._join(m, *self._fetch(m, tags, answers))
        flags = beside_extraction(m, footprint, Cat(last.whole, last.error, last.note))
        elements = extract(m, footprint, beats, last.steers)
        m.d.comb += [answers.write.eq(flags[0]), answers.data.eq(Cat(elements, flags[1:]))]
        _pass_on(m, answers.o, answered)

    def _answer_by_beats(self, m: Module, tags: Any, answered: Any) -> None:
        """Queues the beats, as they are narrower than an answer."""
        gather = Gather(self._footprint, tags.payload.rest.shape(), answered.payload.shape())
        m.submodules.gather = gather
        m.submodules.answers = steps = ReservedFifo(gather.step.size, _ANSWERS)
        valid, rest, steers, beat, _ = self._fetch(m, tags, steps)
        m.d.comb += [steps.write.eq(valid), steps.data.eq(Cat(beat, steers, rest))]
        _pass_on(m, steps.o, gather.i)
        _pass_on(m, gather.o, answered)

    def _ends(self, m: Module, builder: BurstBuilder) -> tuple[Any, Value, Any]:
        """Where the builder's requests come from, the note on its step, and where answers go."""
        if not self._request.slide:
            return wiring.flipped(self.i), Cat(), wiring.flipped(self.o)
        shape = self._request, self.o.payload.shape()
        note = register(int(self._serial), "note")
        if self._serial:
            window = SerialWindow(*shape, 2 * RUN * self.capacity)
            with m.If(builder.moving):
                m.d.sync += note.eq(window.note)
        else:
            window = Window(*shape, 2 * self.capacity)
        m.submodules.window = window
        wiring.connect(m, wiring.flipped(self.i), window.i)
        wiring.connect(m, window.o, wiring.flipped(self.o))
        return window.fetch, note, window.fetched

    def _fetch(
        self, m: Module, tags: Any, answers: ReservedFifo
    ) -> tuple[Value, Any, Value, Value, Value]:
        """Takes each tag once its beat has come and its answer has a place, and reads that beat.

        Returns a step's valid bit, the `rest` of its tag, the `steering` of its place, its beat,
        and the beat before. The top bit of each beat says that its read failed.
        """
        port, oldest = self.port, tags.payload
        # One less than the beats that have come and no tag has claimed.
        present, waiting = Signal(range(-1, self.beats), init=-1), Signal()
        valid = Signal(2 + ReadBuffer.LATENCY)
        stages = [register(oldest.shape(), f"tag{k}") for k in range(len(valid))]
        blocked, taken = waiting & ~port.granted, tags.valid & tags.ready
        last = oldest.rest.last if self._footprint.span == 2 else 1
        count(m, present, port.arrived, taken & oldest.fresh)
        m.d.comb += [
            tags.ready.eq(~blocked & answers.room & ~(oldest.fresh & present[-1])),
            answers.reserve.eq(taken & last),
            port.wanted.eq(blocked | (taken & oldest.fresh)),
        ]
        m.d.sync += [
            waiting.eq(port.wanted),
            valid.eq(Cat(blocked | taken, valid[0] & ~blocked, valid[1:])),
            stages[0].eq(Mux(blocked, stages[0], oldest)),
            Cat(stages[1:]).eq(Cat(stages)),
        ]
        beat, previous = (register(len(port.data) + 1, name) for name in ("beat", "previous"))
        with m.If(valid[-2] & stages[-2].fresh):
            m.d.sync += [beat.eq(Cat(port.data, port.error)), previous.eq(beat)]
        failed = valid[-1] & stages[-1].fresh & beat[-1]
        m.d.comb += port.fault.eq(self.fault if self._speculative else failed)
        steers = register(2 * len(oldest.place), "steers")
        m.d.sync += steers.eq(steering(stages[-2].place))
        return valid[-1], stages[-1].rest, steers, beat, previous

    def _join(
        self, m: Module, valid: Value, step: Any, steers: Value, beat: Value, previous: Value
    ) -> tuple[Value, _Request]:
        """The beats of a request that has two at most, side by side.

        One that ends in its second beat uses only the end of the first, which is all that is kept.
        """
        footprint, bits = self._footprint, len(beat) - 1
        error = step.enabled & beat[-1] if self._speculative else Cat()
        if footprint.span == 1:
            return beat[:bits], _Request(valid, steers, error, step.note)
        if self._speculative:
            within = Signal()
            with m.If(valid):
                m.d.sync += within.eq(~step.last)
            error |= (step.paired | within) & previous[-1]
        end = 8 * footprint.first_crossing
        first = Cat(beat[:end], Mux(step.index, previous[end:bits], beat[end:bits]))
        return Cat(first, beat[:bits]), _Request(valid & step.last, steers, error, step.note)


def _pass_on(m: Module, source: Any, sink: Any) -> None:
    """Joins streams whose payloads have the same bits."""
    m.d.comb += [sink.valid.eq(source.valid), sink.payload.eq(source.payload)]
    m.d.comb += source.ready.eq(sink.ready)
