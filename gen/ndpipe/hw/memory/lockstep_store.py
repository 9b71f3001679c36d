"""The unit for several streams of stores whose addresses move together."""

from __future__ import annotations

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib.wiring import In, Out

from ndpipe.hw.fifo import LUT_RAM_ROWS, ReservedFifo, count
from ndpipe.hw.levels import successor
from ndpipe.hw.memory.bursts import BurstLimits, margin_for
from ndpipe.hw.memory.bus import Bus, WritePort
from ndpipe.hw.memory.footprint import Footprint, stretch
from ndpipe.hw.memory.lockstep import Beat, LockstepUnit
from ndpipe.hw.memory.logic import choose, register, words
from ndpipe.hw.memory.runs import RunQueue
from ndpipe.hw.memory.shifts import rotated_down, steering
from ndpipe.hw.skid import SkidBuffer
from ndpipe.hw.turns import site_signature

MOST_TURNS = 4
"""With more, a run could be read before its last request is in the banks."""


class LockstepStore(LockstepUnit):
    """Takes a request every `turns` cycles, `lead` cycles after a `reserve`, which needs `room`.

    It answers at once. Each stream is written in order, but they keep no order among themselves.
    Unless it is `conditional`, every request is enabled. `flush` and `idle` are as in a `Store`.
    """

    flush: Signal
    idle: Signal

    def __init__(
        self,
        bus: Bus,
        streams: int,
        *,
        size: int,
        lanes: int = 1,
        rows: int,
        lead: int,
        conditional: bool = True,
    ) -> None:
        """A request's lanes are all enabled, or none is."""
        footprint = Footprint(bus, size, size * lanes, lanes)
        site = dict(site_signature(footprint.request(writes=True).members, {}).members)
        ports = {"port": Out(WritePort(bus)), "flush": In(1), "idle": Out(1, init=1)}
        super().__init__(footprint, streams, rows, site | {"reserve": In(1)}, **ports)
        if self.turns > MOST_TURNS:
            raise ValueError(f"a lockstep store cannot take {self.turns} turns for a request")
        # Its room is known two cycles later than another unit's.
        self._margin, self._conditional = -(-margin_for(lead + 2) // self.turns), conditional
        self._limits = BurstLimits.of(footprint, longest=rows // 4, awaited=False, volatile=False)
        self.capacity, self.latency, self.slack = SkidBuffer.CAPACITY, SkidBuffer.LATENCY, 0

    def elaborate(self, platform: object) -> Module:
        m, port = Module(), self.port
        runs = self._gather(m, self._limits, self._margin)
        writes, reads = self._make_banks(m)
        self._keep(m, writes, runs.position)
        # A burst is counted a cycle late, and a part may have two.
        sent, unanswered = Signal(), Signal(range(4 * self._footprint.bus.in_flight))
        count(m, unanswered, sent, port.written)
        begun = self._ask(m, runs.o, LUT_RAM_ROWS, ~unanswered[-1])
        moving, freed = port.beats.ready | ~port.beats.valid, Signal(range(self._positions))
        beat, unfinished = self._walk(m, runs, begun, moving & begun.valid, freed)
        self._send(m, reads, begun, beat, moving)
        self._admit(m, runs, freed)
        entering = self.sites[0].i.valid | runs.stepping
        m.d.comb += runs.relaxed.eq(port.crowded & ~self.flush)
        m.d.sync += [
            runs.flush.eq(self.flush),
            sent.eq(port.bursts.valid & port.bursts.ready),
            self.idle.eq(~(entering | unfinished | runs.o.valid | sent | unanswered.any())),
        ]
        return m

    def _admit(self, m: Module, runs: RunQueue, freed: Value) -> None:
        """Drives the sites' `room`, and their answers."""
        first, in_use = self.sites[0], Signal(len(freed))
        m.submodules.tokens = tokens = ReservedFifo(0, self._margin + ReservedFifo.SLACK)
        spacious, resting = Signal(), Signal(self.turns - 1)
        m.d.sync += [
            in_use.eq(runs.position - freed),
            spacious.eq(runs.spacious & (in_use < self._positions - self._margin - 2)),
            resting.eq(Mux(first.reserve, -1, resting[1:])),
        ]
        m.d.comb += [tokens.reserve.eq(first.reserve), tokens.write.eq(first.i.valid)]
        m.d.comb += tokens.o.ready.eq(Cat(site.o.ready for site in self.sites).all())
        room = spacious & tokens.room & ~resting[:1].any()
        for site in self.sites:
            m.d.comb += [site.room.eq(room), site.o.valid.eq(tokens.o.valid)]

    def _keep(self, m: Module, ports: list[Any], position: Value) -> None:
        """Writes a request across the banks. `position` is its own in the cycle after it comes."""
        comes, bits = self.sites[0].i.valid, self._footprint.bus.data_bits
        held = register(len(self.sites) * 8 * self._footprint.bytes, "held")
        turn, busy, writing = Signal(range(self.turns)), Signal(), Signal()
        with m.If(comes):
            m.d.sync += held.eq(Cat(site.i.payload.data for site in self.sites))
        with m.If(busy):
            m.d.sync += turn.eq(successor(turn, self.turns))
        m.d.sync += [busy.eq(comes | (busy & (turn != self.turns - 1))), writing.eq(busy)]
        chosen, last_turn = register(bits, "chosen"), register(len(turn), "last_turn")
        at, steers = register(len(position), "at"), register(2 * self._low, "steers")
        m.d.sync += [chosen.eq(choose(turn, words(held, bits))), last_turn.eq(turn)]
        with m.If(turn == 0):
            m.d.sync += [at.eq(position), steers.eq(steering((-position)[: self._low]))]
        turned = self._elements(rotated_down(self._footprint, chosen, steers))
        for port, address, word in zip(ports, self._addresses(at, last_turn), turned, strict=True):
            m.d.comb += [port.addr.eq(address), port.data.eq(word), port.en.eq(writing)]

    def _send(self, m: Module, ports: list[Any], begun: Any, beat: Beat, moving: Value) -> None:
        o, low = self.port.beats, self._low
        for port, address in zip(ports, beat.addresses, strict=True):
            m.d.comb += [port.addr.eq(address), port.en.eq(moving)]
        reading, word = Signal(), register(len(o.payload.data), "word")
        lowest, steers = register(low, "lowest_bank"), register(2 * low, "back")
        masks = [register(self._banks, f"mask_{stage}") for stage in range(2)]
        with m.If(moving):
            m.d.sync += [reading.eq(begun.valid), o.valid.eq(reading)]
            m.d.sync += [lowest.eq(-begun.payload.steers[:low]), steers.eq(steering(lowest))]
            m.d.sync += [masks[0].eq(Cat(beat.begun) & Cat(beat.unended)), masks[1].eq(masks[0])]
            m.d.sync += word.eq(Cat(port.data for port in ports))
        m.d.comb += o.payload.data.eq(rotated_down(self._footprint, word, steers))
        m.d.comb += o.payload.strobe.eq(stretch(masks[1], self._footprint.bytes))
