"""The unit for several streams of loads whose addresses move together."""

from __future__ import annotations

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib.wiring import Out
from amaranth.utils import exact_log2

from ndpipe.hw.fifo import BareFifo, count
from ndpipe.hw.levels import successor
from ndpipe.hw.memory.bursts import GATHERED, BurstLimits, margin_for
from ndpipe.hw.memory.bus import BURST_BEATS, Bus, ReadPort
from ndpipe.hw.memory.footprint import Footprint
from ndpipe.hw.memory.interconnect import Interconnect
from ndpipe.hw.memory.lockstep import LockstepUnit
from ndpipe.hw.memory.logic import choose, one_hot, register
from ndpipe.hw.memory.runs import RunQueue
from ndpipe.hw.memory.shifts import rotated_down, steering
from ndpipe.hw.turns import site_signature

_STAGES = 8
"""Two to gather a request, one for its address, one to write, one to count, and three to read."""


class LockstepLoad(LockstepUnit):
    """Takes a request a cycle, `lead` cycles after `room`, and answers one every `turns` cycles.

    Unless it is `conditional`, every request is enabled. As in a `Load`, data is never older than
    its request.
    """

    beats = 0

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
        footprint = Footprint(bus, size, size * lanes, lanes)
        request = footprint.request(writes=False).members
        site = dict(site_signature(request, {"data": 8 * footprint.bytes}).members)
        super().__init__(footprint, streams, rows, site, port=Out(ReadPort(bus)))
        self._margin, self._conditional = margin_for(lead), conditional
        self._limits = limits = BurstLimits.of(
            footprint, longest=rows // 4, awaited=True, volatile=False, gathered=gathered
        )
        waiting = limits.age + max(BURST_BEATS, (streams - 1) * limits.short)
        on_the_bus = BareFifo.LATENCY + Interconnect.READ_LATENCY + bus.latency + streams
        self.latency, self.slack = _STAGES + waiting + on_the_bus, waiting - limits.idle - 1
        self.capacity = (self._positions if footprint.fills_bus else bus.in_flight) + 2 * _STAGES

    def elaborate(self, platform: object) -> Module:
        m, port = Module(), self.port
        runs = self._gather(m, self._limits, self._margin)
        m.d.comb += [runs.crowded.eq(port.crowded), port.fault.eq(port.error)]
        writes, reads = self._make_banks(m)
        # No beat arrives within three cycles of its burst, so its part is known by then.
        awaited = self._ask(m, runs.o, 2 * self._footprint.bus.in_flight)
        filled, unread = (Signal(range(self._positions), name=n) for n in ("filled", "unread"))
        beat, _ = self._walk(m, runs, awaited, port.arrived, filled)
        turned = self._elements(rotated_down(self._footprint, port.data, awaited.payload.steers))
        for bank, write in enumerate(writes):
            wanted = choose(self._place_in(bank, awaited.payload), beat.begun)
            m.d.comb += [write.addr.eq(beat.addresses[bank]), write.data.eq(turned[bank])]
            m.d.comb += write.en.eq(port.arrived & wanted)
        answerable = filled != unread
        freed = self._answer(m, reads, unread, answerable)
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
            m.d.comb += site.room.eq(room)

    def _answer(self, m: Module, ports: list[Any], unread: Signal, answerable: Value) -> Value:
        """Reads a stream from each bank, in as many `turns` as it takes. Returns if that is all."""
        low, turns = self._low, self.turns
        turn, valid = Signal(range(turns)), Signal()
        moving = ~valid | Cat(site.o.ready for site in self.sites).all()
        # Each of the two stages has a bit for the turn that is in it.
        reading, turning = Signal(turns), Signal(turns)
        place, steers = register(low, "place"), register(2 * low, "steers")
        held = register(self._footprint.bus.data_bits, "held")
        for port, address in zip(ports, self._addresses(unread, turn), strict=True):
            m.d.comb += [port.addr.eq(address), port.en.eq(moving)]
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
