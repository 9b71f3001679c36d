"""The unit for a load that comes back to beats that it has read before."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from ndpipe.hw.fifo import LUT_RAM_ROWS, BareFifo, Fifo, count, ram
from ndpipe.hw.memory.bus import BLOCK_BITS, BURST_BEATS, Bus, ReadPort
from ndpipe.hw.memory.extent import page_of, pages
from ndpipe.hw.memory.footprint import Footprint
from ndpipe.hw.memory.interconnect import Interconnect
from ndpipe.hw.memory.lines import spread
from ndpipe.hw.memory.logic import register
from ndpipe.hw.memory.lookup import LineLookup
from ndpipe.hw.memory.shifts import beside_extraction, extract, extraction_stages, steering
from ndpipe.hw.memory.splitter import Splitter
from ndpipe.hw.skid import SkidBuffer

_ANSWER_STAGES = 3
_SKEWING_BITS = 8
"""Of a block's number. They tell apart rows of up to 64 blocks."""


class CachedLoad(wiring.Component):
    """A `Load` with a cache of `lines` lines of `line_beats` beats.

    Takes one beat a cycle, hit or miss.

    Each miss reads its line as one burst, into the place that its `LineLookup` gives. Places are
    used in turn, so arriving beats go straight into the cache. `steps` hits and misses can wait for
    their answers. A beat that the bus failed to read is a fault only if a request uses it.

    `staggered` lines start at other beats in each block. Work-items that walk their rows in step
    then miss in different iterations, and not all at once.

    `flush` empties the cache, and must come only when the unit is. A beat inside any of `written`
    always misses. `hit` and `miss` pulse for each beat that is looked up. `latency` is that of a
    miss. An `ample` cache holds all that its load can reach, so its `slack` is what a hit saves.
    """

    i: stream.Interface
    o: stream.Interface
    port: Any
    flush: Signal
    written: list[Any]
    hit: Signal
    miss: Signal

    def __init__(
        self,
        bus: Bus,
        *,
        size: int,
        alignment: int,
        lanes: int = 1,
        lines: int,
        line_beats: int = 1,
        steps: int | None = None,
        watches: int = 0,
        ample: bool = False,
        staggered: bool = False,
    ) -> None:
        LineLookup.check(lines)
        self._footprint = footprint = Footprint(bus, size, alignment, lanes)
        self._lines, self._line_bits = lines, exact_log2(line_beats)
        self._staggered = staggered and line_beats > 1
        self._steps = steps or 2 * bus.in_flight
        self._step = data.StructLayout(
            {
                "beat": self._line_bits,
                "place": range(footprint.places),
                "enabled": 1,
                "index": range(footprint.span),
                "last": int(footprint.span > 1),
                "line": range(lines),
                "fills": 1,
            }
        )
        stages = Splitter.stages(footprint) + self._staggered + LineLookup.STAGES + _ANSWER_STAGES
        stages += extraction_stages(footprint) + SkidBuffer.LATENCY
        # The queue of steps has up to two more at its output, and the skid buffer one more.
        self.capacity = self._steps + 3 + stages
        on_the_bus = Interconnect.READ_LATENCY + bus.latency + line_beats + footprint.span
        # Another unit's turn on the bus may come first.
        self.latency, self.slack = stages + on_the_bus + 2 * BURST_BEATS, 2 * BURST_BEATS
        if ample:
            self.slack = self.latency - stages - Fifo.latency_for(self._step.size, self._steps)
        super().__init__(
            {
                "i": In(stream.Signature(footprint.request(writes=False))),
                "o": Out(stream.Signature(data.StructLayout({"data": 8 * footprint.bytes}))),
                "port": Out(ReadPort(bus)),
                "flush": In(1),
                "written": In(pages(bus)).array(watches),
                "hit": Out(1),
                "miss": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        bus, low = self._footprint.bus, self._line_bits
        # As if volatile, so that each beat of a request is a step of its own.
        m.submodules.splitter = splitter = Splitter(self._footprint, writes=False, volatile=True)
        skew_bits = low * self._staggered
        # Enough misses at a time to keep the bus busy.
        waiting = {"steps": self._steps, "reserve": max(bus.in_flight >> low + (low > 1), 4)}
        lookup = LineLookup(bus.beat_bits - low + skew_bits, skew_bits, self._lines, **waiting)
        m.submodules.lookup = lookup
        m.submodules.misses = misses = BareFifo(len(lookup.line), LUT_RAM_ROWS)
        m.submodules.steps = steps = Fifo(self._step, self._steps)
        wiring.connect(m, wiring.flipped(self.i), splitter.i)
        valid, incoming, first = self._find_line(m, splitter.o, lookup.moving)
        page = page_of(bus, first)
        changed = Cat((page >= each.lowest) & (page <= each.highest) for each in self.written)
        passing = [register(self._step, f"step_{k}") for k in range(LineLookup.STAGES)]
        with m.If(lookup.moving):
            m.d.sync += [later.eq(step) for step, later in pairwise([incoming, *passing])]
        m.d.comb += [
            splitter.o.ready.eq(lookup.moving),
            lookup.room.eq(steps.i.ready & misses.i.ready),
            lookup.flush.eq(self.flush),
            lookup.valid.eq(valid),
            lookup.enabled.eq(incoming.enabled),
            lookup.line.eq(first[low - skew_bits :]),
            lookup.changed.eq(changed.any()),
            misses.i.valid.eq(lookup.miss),
            misses.i.payload.eq(lookup.missed_line),
            misses.o.ready.eq(self.port.bursts.ready),
            self.port.bursts.valid.eq(misses.o.valid),
            self.port.bursts.payload.beat.eq(misses.o.payload.shift_left(low - skew_bits)),
            self.port.bursts.payload.more.eq((1 << low) - 1),
            steps.i.valid.eq(lookup.found),
            steps.i.payload.eq(passing[-1]),
            steps.i.payload.line.eq(lookup.place),
            steps.i.payload.fills.eq(lookup.fills),
            self.miss.eq(lookup.found & lookup.fills),
            self.hit.eq(lookup.found & passing[-1].enabled & ~lookup.fills),
        ]
        self._answer(m, steps.o, lookup)
        return m

    def _find_line(self, m: Module, steps: Any, moving: Value) -> tuple[Value, Any, Value]:
        """Returns a step's valid bit, the step, and the first beat of its line."""
        low, beat = self._line_bits, steps.payload.beat
        step = Signal(self._step)
        names = ("beat", "place", "enabled", "index", "last")
        m.d.comb += [step[name].eq(steps.payload[name]) for name in names]
        if not self._staggered:
            return steps.valid, step, beat[low:].shift_left(low)
        valid, later, first = Signal(), register(self._step, "found"), register(len(beat), "first")
        offset, block = beat[:BLOCK_BITS], beat[BLOCK_BITS:]
        # The lines at the ends of a block stay where they are, so that none crosses into the next.
        at_end = offset[low:].all() | ~offset[low:].any()
        within = (offset[:low] + Mux(at_end, 0, spread(block[:_SKEWING_BITS], 1 << low)))[:low]
        with m.If(moving):
            m.d.sync += [valid.eq(steps.valid), later.eq(step), later.beat.eq(within)]
            m.d.sync += first.eq(Cat((offset - within)[: len(offset)], block))
        return valid, later, first

    def _fill(self, m: Module, write: Any, claimed: Value) -> Value:
        """Writes arriving beats in turn. Returns whether a line has come that is not `claimed`."""
        port, filled = self.port, Signal(len(write.addr))
        present = Signal(range(-1, self._lines), init=-1)
        count(m, present, port.arrived & filled[: self._line_bits].all(), claimed)
        m.d.comb += [
            write.addr.eq(filled),
            write.data.eq(Cat(port.data, port.error)),
            write.en.eq(port.arrived),
        ]
        with m.If(self.flush):
            m.d.sync += filled.eq(0)
        with m.Elif(port.arrived):
            m.d.sync += filled.eq(filled + 1)
        return ~present[-1]

    def _answer(self, m: Module, steps: Any, lookup: LineLookup) -> None:
        """Reads each step's beat, lays a request's beats side by side, and picks its bytes."""
        footprint, bits = self._footprint, len(self.port.data)
        m.submodules.lines = lines = ram(bits + 1, self._lines << self._line_bits)
        m.submodules.answers = answers = SkidBuffer(self.o.payload.shape())
        wiring.connect(m, answers.o, wiring.flipped(self.o))
        read, moving, oldest = lines.read_port(), answers.i.ready, steps.payload
        taken, arrived, whole, used = Signal(), Signal(), Signal(), Signal()
        failed = register(1, "failed")  # with no logic before it, so that it can lie by its RAM
        step, place = register(self._step, "read_step"), register(2 * len(oldest.place), "place")
        window = [register(bits, f"window_{index}") for index in range(footprint.span)]
        present = self._fill(m, lines.write_port(), taken & oldest.fills)
        m.d.comb += [
            steps.ready.eq(moving & (present | ~oldest.fills)),
            taken.eq(steps.valid & steps.ready),
            lookup.read.eq(taken),
            lookup.read_fill.eq(taken & oldest.fills),
            read.addr.eq(Cat(oldest.beat, oldest.line)),
            read.en.eq(moving),
        ]
        with m.If(moving):
            m.d.sync += [
                arrived.eq(taken),
                step.eq(oldest),
                whole.eq(arrived & step.last.all()),
                place.eq(steering(step.place)),
                used.eq(arrived & step.enabled),
                failed.eq(read.data[-1]),
            ]
            for index, slot in enumerate(window):
                with m.If(arrived & step.enabled & (step.index == index)):
                    m.d.sync += slot.eq(read.data)
            elements = extract(m, footprint, Cat(window), place)
            answered = beside_extraction(m, footprint, whole)
        m.d.comb += [answers.i.valid.eq(answered), answers.i.payload.eq(elements)]
        m.d.comb += self.port.fault.eq(used & failed)
