"""The unit for several streams of loads whose addresses move together."""

from __future__ import annotations

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2, exact_log2

from ndpipe.hw.fifo import BLOCK_RAM_ROWS, BareFifo, Fifo, count, ram
from ndpipe.hw.levels import successor
from ndpipe.hw.memory.bursts import GATHERED, BurstLimits, margin_for
from ndpipe.hw.memory.bus import BURST_BEATS, Bus, ReadPort
from ndpipe.hw.memory.footprint import Footprint
from ndpipe.hw.memory.interconnect import Interconnect
from ndpipe.hw.memory.logic import one_hot, register, words
from ndpipe.hw.memory.runs import RunQueue
from ndpipe.hw.memory.shifts import rotated_down, steering
from ndpipe.hw.turns import site_signature

MOST_STREAMS = 16
MOST_BANKS = 4
"""With more, the multiplexers around the banks would take more than a cycle."""
FEWEST_ROWS = 64
_STAGES = 8
"""Two to gather a request, one for its address, one to write, one to count, and three to read."""


class LockstepLoad(wiring.Component):
    """Reads `streams` elements for each request: at its address, and `offsets` from it.

    Requests at consecutive addresses make a *run*, which is kept once and read for each stream in
    turn. Each request has a *position*, counted round a ring. The elements wait in a RAM with a
    bank for each place in a beat, and `rows` beats for each stream: that of stream `k` at position
    `p` is in bank `p + k`. So a beat's elements go in side by side, and so do those of as many
    streams come out. It answers a request in a cycle for every so many streams.

    It has a site for each stream, but listens only to the requests of the first. Those may come
    `lead` cycles after each cycle of `room`. All sites' answers must be taken together.
    `offsets` are in bytes, and hold still. Unless it is `conditional`, every request is enabled.
    As in a `Load`, data is never older than its request.
    """

    beats = 0

    sites: list[Any]
    offsets: Any
    port: Any

    def __init__(
        self,
        bus: Bus,
        streams: int,
        *,
        size: int,
        lanes: int = 1,
        rows: int,
        lead: int,
        gathered: int = GATHERED,
        conditional: bool = True,
    ) -> None:
        self._footprint = footprint = Footprint(bus, size, size * lanes, lanes)
        if not 1 < streams <= MOST_STREAMS or rows < FEWEST_ROWS:
            raise ValueError(f"a lockstep load cannot have {streams} streams of {rows} rows")
        if footprint.span > 1 or footprint.places > MOST_BANKS:
            raise ValueError(f"a lockstep load cannot have elements of {footprint.bytes} bytes")
        self._banks, self._positions = footprint.places, rows * footprint.places
        self._margin, self._conditional = margin_for(lead), conditional
        self._limits = limits = BurstLimits.of(
            footprint, longest=rows // 4, awaited=True, volatile=False, gathered=gathered
        )
        waiting = limits.age + max(BURST_BEATS, (streams - 1) * limits.short)
        on_the_bus = BareFifo.LATENCY + Interconnect.READ_LATENCY + bus.latency + streams
        self.latency, self.slack = _STAGES + waiting + on_the_bus, waiting - limits.idle - 1
        self.capacity = (self._positions if footprint.fills_bus else bus.in_flight) + 2 * _STAGES
        request = footprint.request(writes=False).members
        site = site_signature(request, {"data": 8 * footprint.bytes})
        super().__init__(
            {
                "sites": Out(wiring.Signature({**site.members, "room": Out(1)})).array(streams),
                "offsets": In(data.ArrayLayout(bus.address_bits, streams - 1)),
                "port": Out(ReadPort(bus)),
            }
        )

    @staticmethod
    def rows_for(streams: int, beats: int) -> int:
        """At least `beats`, and all that its RAM blocks hold anyway."""
        return max(beats, BLOCK_RAM_ROWS >> ceil_log2(streams), FEWEST_ROWS)

    def elaborate(self, platform: object) -> Module:
        m, streams = Module(), len(self.sites)
        request, low = self.sites[0].i, exact_log2(self._footprint.bytes)
        shape = len(request.payload.address) - low, self._banks, self._positions, streams
        m.submodules.runs = runs = RunQueue(*shape, self._limits, self._margin)
        m.d.comb += [
            runs.valid.eq(request.valid),
            runs.enabled.eq(request.payload.enable.any() if self._conditional else 1),
            runs.element.eq(request.payload.address[low:]),
            runs.offsets.eq(Cat(offset[low:] for offset in self.offsets)),
            runs.crowded.eq(self.port.crowded),
            self.port.fault.eq(self.port.error),
        ]
        depth = self._positions // self._banks << ceil_log2(streams)
        banks = [ram(8 * self._footprint.bytes, depth) for _ in range(self._banks)]
        for number, bank in enumerate(banks):
            m.submodules[f"bank_{number}"] = bank
        awaited = self._ask(m, runs.o)
        # Every position before `filled` has its elements, and `unread` is the next to answer.
        filled, unread = (Signal(range(self._positions), name=n) for n in ("filled", "unread"))
        landed = self._fill(m, awaited, [bank.write_port() for bank in banks], filled)
        if self._conditional:
            # A disabled request is in no run. The next run covers it, if there is one.
            unlanded = Signal(range(self._positions))
            count(m, unlanded, runs.opens, landed)
            with m.If(~unlanded.any()):
                m.d.sync += filled.eq(runs.position)
        answerable = filled != unread
        freed = self._answer(m, [bank.read_port() for bank in banks], unread, answerable)
        self._admit(m, runs, freed, answerable | awaited.valid)
        return m

    def _admit(self, m: Module, runs: RunQueue, freed: Value, working: Value) -> None:
        """Drives `room`, and tells `runs` when earlier ones will keep the reader `working`."""
        # The last beat of a run is written whole, and so may spill over a few positions.
        most = self._positions - self._banks - self._margin - 1
        spare = Signal(range(-self._positions, self._positions), init=most)
        went, room = Signal(), Signal()
        count(m, spare, went, runs.stepping)
        m.d.sync += [
            went.eq(freed),
            room.eq(runs.spacious & ~spare[-1]),
            runs.relaxed.eq((spare[-1] | ~spare[-2]) & working),
        ]
        if self._banks > 1:
            # Answers that come in pieces must not break up the requests that follow from them.
            m.d.comb += runs.patient.eq(~spare[exact_log2(BURST_BEATS * self._banks) : -1].all())
        for site in self.sites:
            m.d.comb += [site.room.eq(room), site.i.ready.eq(1)]

    def _ask(self, m: Module, parts: Any) -> Any:
        """Makes a burst of each stream's part of a run, or two where that crosses a block's edge.

        Returns the stream of the parts whose beats are awaited. Each is there before its first.
        """
        part, bursts, low = parts.payload, self.port.bursts, exact_log2(self._banks)
        block_bits = exact_log2(self._limits.long)
        layout = {"stream": len(part.stream), "start": len(part.position), "more": block_bits + 1}
        layout = data.StructLayout(layout | {"first": low, "last": low, "steers": 2 * low})
        m.submodules.awaited = awaited = Fifo(layout, 2 * self._footprint.bus.in_flight)
        first, last, second = part.first[low:], part.last[low:], Signal()
        crosses, more = first[block_bits] != last[block_bits], (last - first)[: block_bits + 1]
        within, block = first[:block_bits], first[block_bits:]
        taken = bursts.valid & bursts.ready
        start = part.position - part.first[:low]
        m.d.comb += [
            bursts.valid.eq(parts.valid & (second | awaited.i.ready)),
            bursts.payload.beat.eq(Cat(Mux(second, 0, within)[:block_bits], block + second)),
            bursts.payload.more.eq(Mux(second, last[:-1], Mux(crosses, ~within, more[:-1]))),
            parts.ready.eq(taken & (second | ~crosses)),
            awaited.i.valid.eq(taken & ~second),
            awaited.i.payload.stream.eq(part.stream),
            awaited.i.payload.start.eq(start),
            awaited.i.payload.steers.eq(steering((-start - part.stream)[:low])),
            awaited.i.payload.more.eq(more),
            awaited.i.payload.first.eq(part.first),
            awaited.i.payload.last.eq(part.last),
        ]
        with m.If(taken):
            m.d.sync += second.eq(crosses & ~second)
        return awaited.o

    def _fill(self, m: Module, awaited: Any, ports: list[Any], filled: Signal) -> Value:
        """Writes each beat across the banks. Returns whether it is the last of a whole run.

        A part's `start` is the position of its first beat's lowest place.
        """
        part, arrived, low = awaited.payload, self.port.arrived, exact_log2(self._banks)
        beats, within = Signal(len(part.more)), Signal()
        ending, trailing = beats == part.more, part.stream == len(self.sites) - 1
        beat = rotated_down(self._footprint, self.port.data, part.steers)
        for number, (port, word) in enumerate(zip(ports, self._elements(beat), strict=True)):
            place = (part.steers[:low] + number)[:low]
            row = (part.start + Cat(place, beats))[low : len(filled)]
            m.d.comb += [port.addr.eq(Cat(row, part.stream)), port.data.eq(word)]
            m.d.comb += port.en.eq(arrived & (within | (place >= part.first)))
        m.d.comb += awaited.ready.eq(arrived & ending)
        with m.If(awaited.ready):
            m.d.sync += [beats.eq(0), within.eq(0)]
        with m.Elif(arrived):
            m.d.sync += [beats.eq(beats + 1), within.eq(1)]
        with m.If(arrived & trailing):
            m.d.sync += filled.eq(part.start + Cat(Mux(ending, part.last, -1)[:low], beats) + 1)
        return awaited.ready & trailing

    def _answer(self, m: Module, ports: list[Any], unread: Signal, answerable: Value) -> Value:
        """Reads a stream from each bank, in as many `turns` as it takes. Returns if that is all."""
        low, turns = exact_log2(self._banks), -(-len(self.sites) // self._banks)
        turn, valid = Signal(range(turns)), Signal()
        moving = ~valid | Cat(site.o.ready for site in self.sites).all()
        # Each of the two stages has a bit for the turn that is in it.
        reading, turning = Signal(turns), Signal(turns)
        place, steers = register(low, "place"), register(2 * low, "steers")
        held = register(self._footprint.bus.data_bits, "held")
        for number, port in enumerate(ports):
            stream = Cat((number - unread[:low])[:low], turn)
            m.d.comb += [port.addr.eq(Cat(unread[low:], stream)), port.en.eq(moving)]
        freed = moving & answerable & (turn == turns - 1)
        with m.If(moving):
            m.d.sync += [reading.eq(Mux(answerable, one_hot(turn, turns), 0)), place.eq(unread)]
            m.d.sync += [turning.eq(reading), steers.eq(steering(place)), valid.eq(turning[-1])]
            m.d.sync += held.eq(Cat(port.data for port in ports))
            with m.If(answerable):
                m.d.sync += turn.eq(successor(turn, turns))
        with m.If(freed):
            m.d.sync += unread.eq(unread + 1)
        elements = self._elements(rotated_down(self._footprint, held, steers))
        for number, site in enumerate(self.sites):
            answer = register(len(elements[0]), f"answer_{number}")
            with m.If(moving & turning[number >> low]):
                m.d.sync += answer.eq(elements[number % self._banks])
            m.d.comb += [site.o.valid.eq(valid), site.o.payload.eq(answer)]
        return freed

    def _elements(self, beat: Value) -> list[Value]:
        return words(beat, 8 * self._footprint.bytes)
