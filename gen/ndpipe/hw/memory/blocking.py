"""The unit for a load that its loop waits for, where latency is all that counts."""

from __future__ import annotations

from typing import Any

from amaranth import Cat, Module, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from ndpipe.hw.fifo import ram
from ndpipe.hw.memory.bus import Bus, ReadPort
from ndpipe.hw.memory.extent import page_of, pages
from ndpipe.hw.memory.footprint import Footprint
from ndpipe.hw.memory.logic import register
from ndpipe.hw.memory.shifts import extract, extraction_stages, steering
from ndpipe.target import storage_for


class BlockingLoad(wiring.Component):
    """A direct-mapped cache of `lines` lines of `line_beats` beats, for one request at a time.

    A request must lie in one beat. A hit is answered after `latency` cycles, and a miss once its
    whole line has come. `written`, `hit` and `miss` are as in a `CachedLoad`. `flush` may come at
    any time, and no later request gets what was asked of the bus before it.

    If it is `fed` by a cluster, that raises `reserve` while `room` is set, and its request is taken
    whenever it comes.
    """

    capacity, beats = 1, 0

    i: stream.Interface
    o: stream.Interface
    port: Any
    flush: Signal
    written: list[Any]
    hit: Signal
    miss: Signal
    reserve: Signal
    room: Signal

    def __init__(
        self,
        bus: Bus,
        *,
        size: int,
        alignment: int,
        lanes: int = 1,
        lines: int,
        line_beats: int,
        watches: int = 0,
        fed: bool = False,
    ) -> None:
        self._footprint = footprint = Footprint(bus, size, alignment, lanes).in_one_beat()
        self._lines, self._line_bits, self._fed = lines, exact_log2(line_beats), fed
        self._in_block_ram = storage_for(bus.data_bits + 1, lines * line_beats) == "block_ram"
        self.latency = 2 + 2 * self._in_block_ram + extraction_stages(footprint)
        super().__init__(
            {
                "i": In(stream.Signature(footprint.request(writes=False))),
                "o": Out(stream.Signature(data.StructLayout({"data": 8 * footprint.bytes}))),
                "port": Out(ReadPort(bus)),
                "flush": In(1),
                "written": In(pages(bus)).array(watches),
                "hit": Out(1),
                "miss": Out(1),
                **({"reserve": In(1), "room": Out(1, init=1)} if fed else {}),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        footprint, answered = self._footprint, self.o.valid & self.o.ready
        address, enabled = register(footprint.bus.address_bits, "address"), Signal()
        held, looking, found = Signal(), Signal(), Signal()
        m.d.comb += self.i.ready.eq(~held)
        with m.If(~held):
            m.d.sync += [
                address.eq(self.i.payload.address),
                enabled.eq(self.i.payload.enable.any()),
            ]
            m.d.sync += [held.eq(self.i.valid), looking.eq(self.i.valid)]
        with m.Else():
            m.d.sync += [held.eq(~answered), looking.eq(looking & ~found)]
        if self._fed:
            m.d.sync += self.room.eq((self.room & ~self.reserve) | answered)

        beat = footprint.beat_of(address)
        arriving, present = self._look_up(m, beat, looking & enabled)
        m.d.comb += found.eq(looking & (present | ~enabled))
        # The address holds until the answer is taken, so the way from the RAM needs no enables.
        word, elements = self._read(m, beat, arriving), register(8 * footprint.bytes, "elements")
        place = steering(footprint.place_of(address))
        failed, nearly = register(1, "failed"), Signal(self.latency - 2)
        m.d.sync += [
            elements.eq(extract(m, footprint, word[:-1], place)),
            failed.eq(word[-1]),
            nearly.eq(Cat(found, nearly)),
            self.o.valid.eq(Cat(found, nearly)[-1] | (self.o.valid & ~self.o.ready)),
        ]
        m.d.comb += self.o.payload.eq(elements)
        m.d.comb += self.port.fault.eq(self.o.valid & enabled & failed)
        return m

    def _look_up(self, m: Module, beat: Value, wanted: Value) -> tuple[Value, Value]:
        """Fetches a missing line. Returns the place of its next beat, and whether it is there."""
        port, low = self.port, self._line_bits
        index, tag = beat[low:][: exact_log2(self._lines)], beat[low + exact_log2(self._lines) :]
        m.submodules.tags = tags = ram(len(tag), self._lines)
        write, read = tags.write_port(), tags.read_port(domain="comb")
        valid, arriving = Signal(self._lines), Signal(low)
        missed, filling, filled = Signal(), Signal(), Signal()
        page = page_of(self._footprint.bus, beat)
        changed = Cat((page >= each.lowest) & (page <= each.highest) for each in self.written)
        kept = valid.bit_select(index, 1) & (read.data == tag) & ~changed.any()
        first_look, last = wanted & ~(filling | filled), port.arrived & arriving.all()
        m.d.comb += [
            read.addr.eq(index),
            write.addr.eq(index),
            write.data.eq(tag),
            write.en.eq(missed),
            port.bursts.payload.beat.eq(beat[low:].shift_left(low)),
            port.bursts.payload.more.eq((1 << low) - 1),
            self.hit.eq(first_look & kept),
            self.miss.eq(first_look & ~kept),
        ]
        m.d.sync += [
            missed.eq(self.miss),
            port.bursts.valid.eq(self.miss | (port.bursts.valid & ~port.bursts.ready)),
            filling.eq(self.miss | (filling & ~last)),
            filled.eq(last),
            arriving.eq(arriving + port.arrived),
        ]
        # A line counts as there from when it is asked for, so that a flush during its fill holds.
        with m.If(self.flush):
            m.d.sync += valid.eq(0)
        with m.Elif(missed):
            m.d.sync += valid.bit_select(index, 1).eq(1)
        return arriving, filled | (kept & ~filling)

    def _read(self, m: Module, beat: Value, arriving: Value) -> Value:
        """Keeps the beats as they come. Returns the request's, with its error flag above it."""
        port, depth = self.port, self._lines << self._line_bits
        m.submodules.lines = lines = ram(len(port.data) + 1, depth)
        write = lines.write_port()
        read = lines.read_port(domain="sync" if self._in_block_ram else "comb")
        m.d.comb += [
            write.addr.eq(Cat(arriving, beat[self._line_bits :])),
            write.data.eq(Cat(port.data, port.error)),
            write.en.eq(port.arrived),
            read.addr.eq(beat),
        ]
        if not self._in_block_ram:
            return read.data
        word = register(len(read.data), "word")
        m.d.sync += word.eq(read.data)
        return word
