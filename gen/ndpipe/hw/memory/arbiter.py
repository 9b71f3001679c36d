"""Shares one address channel among units."""

from __future__ import annotations

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ndpipe.hw.levels import elapsed
from ndpipe.hw.memory.bus import Bus
from ndpipe.hw.memory.logic import number_of, register
from ndpipe.hw.round_robin import next_winner
from ndpipe.hw.turns import pick

BATCH_CYCLES = 250
"""The longest turn, which bounds the wait of every other unit."""
_STREAM_BITS = 2
"""A burst of more than 2**2 beats looks like part of a stream."""


class Arbiter(wiring.Component):
    """Passes on one burst a cycle while there is `room`. Sources take turns, round-robin.

    When the memory becomes `crowded`, each source that is asking gets one more turn, which lasts
    until it has nothing left. Then all wait, and gather the next batches, until it no longer is.
    `busy` says that such a round, or any other request, is still to be served.

    At other times a source keeps its turn while `batching`, or for bursts that look like part of a
    stream, since they are likely to be in one DRAM row. Others alternate with no loss of a cycle.

    `taken` says that a burst leaves the source whose bit is set in `turn`. It is on `o` a cycle
    later, with that source's number as its `owner`, and `fresh` is set in that cycle.
    """

    sources: list[Any]
    room: Signal
    crowded: Signal
    batching: Signal
    busy: Signal
    turn: Signal
    taken: Signal
    o: stream.Interface
    owner: Signal
    fresh: Signal

    def __init__(self, bus: Bus, count: int) -> None:
        self._bus = bus
        super().__init__(
            {
                "sources": In(stream.Signature(bus.burst)).array(count),
                "room": In(1),
                "crowded": In(1),
                "batching": In(1),
                "busy": Out(1),
                "turn": Out(count, init=1),
                "taken": Out(1),
                "o": Out(stream.Signature(bus.burst)),
                "owner": Out(range(count)),
                "fresh": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        sources, turn, count = self.sources, self.turn, len(self.sources)
        free, granting, passing = Signal(), Signal(), Signal()
        burst, asking = register(self._bus.burst, "burst"), Signal(count)
        entitled = Signal(count, init=(1 << count) - 1)
        spent = elapsed(m, "spent", BATCH_CYCLES, passing)
        m.d.comb += [
            asking.eq(Cat(source.valid for source in sources) & entitled),
            free.eq(self.o.ready | ~self.o.valid),
            granting.eq(free & self.room),
            self.taken.eq(granting & (turn & asking).any()),
            self.o.payload.eq(burst),
        ]
        for number, source in enumerate(sources):
            m.d.comb += source.ready.eq(granting & turn[number] & entitled[number])
        with m.If(free):
            m.d.sync += [
                self.o.valid.eq(self.taken),
                burst.eq(pick(list(turn), [source.payload for source in sources])),
                self.owner.eq(number_of(turn)),
            ]
        # The length of a burst is known too late, so the source's last one stands in for it.
        streaming = Signal(count)
        with m.If(self.fresh):
            m.d.sync += streaming.bit_select(self.owner, 1).eq(burst.more[_STREAM_BITS:].any())
        keeps = (turn & asking & Mux(self.crowded | self.batching, -1, streaming)).any()
        m.d.comb += passing.eq(granting & (spent | ~keeps))
        m.d.sync += [
            entitled.eq(Mux(self.crowded, asking & ~Mux(spent, turn, 0), -1)),
            self.busy.eq(asking.any()),
            self.fresh.eq(self.taken),
        ]
        if count > 1:
            # The turn is settled a cycle ahead. An offer stands until it is taken, so a new turn is
            # wasted only on the last winner, and only when nobody else was asking.
            after_turn = Signal(count, init=(1 << count) - 2)
            winner = next_winner(m, "next", asking, after_turn, passing)
            with m.If(passing & asking.any()):
                m.d.sync += turn.eq(winner)
        return m
