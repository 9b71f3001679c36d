"""What the units for several streams share, if the streams' addresses move together."""

from __future__ import annotations

from typing import Any, NamedTuple

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2, exact_log2

from ndpipe.hw.fifo import BLOCK_RAM_ROWS, Fifo, count, ram
from ndpipe.hw.memory.bursts import BurstLimits
from ndpipe.hw.memory.footprint import Footprint
from ndpipe.hw.memory.logic import words
from ndpipe.hw.memory.runs import RunQueue
from ndpipe.hw.memory.shifts import steering

MOST_STREAMS = 16
MOST_BANKS = 4
"""With more, the multiplexers around the banks would take more than a cycle."""
FEWEST_ROWS = 64


def rows_for(streams: int, beats: int) -> int:
    """At least `beats` for each stream, and all that the RAM blocks hold anyway."""
    return max(beats, BLOCK_RAM_ROWS >> ceil_log2(streams), FEWEST_ROWS)


class Beat(NamedTuple):
    """Where the next beat on the bus lies in the banks."""

    addresses: list[Value]
    begun: list[Value]
    """For each place in the beat: whether it is not before its part's first element."""
    unended: list[Value]
    """And whether it is not after the last."""


class LockstepUnit(wiring.Component):
    """Has a site for each of `streams`, but takes its address and enable only from the first.

    The others' addresses are `offsets` bytes from that, which hold still. A request may come some
    cycles after each cycle of `room`, and all sites' answers must be taken together.

    Requests at consecutive addresses make a *run*, which is kept once and has a *part* for each
    stream. Each request has a *position*, counted round a ring. The elements wait in a RAM with a
    bank for each place in a beat, and `rows` beats for each stream: that of stream `k` at position
    `p` is in bank `p + k`. So one cycle moves the elements of a beat, or those of as many streams.
    A request takes as many `turns` as that needs.
    """

    sites: list[Any]
    offsets: Any
    port: Any
    _conditional: bool

    def __init__(
        self, footprint: Footprint, streams: int, rows: int, site: dict[str, Any], **ports: Any
    ) -> None:
        if not max(footprint.places, 2) <= streams <= MOST_STREAMS or rows < FEWEST_ROWS:
            raise ValueError(f"a lockstep unit cannot have {streams} streams of {rows} rows")
        if footprint.span > 1 or footprint.places > MOST_BANKS:
            raise ValueError(f"a lockstep unit cannot have elements of {footprint.bytes} bytes")
        self._footprint, self._banks = footprint, footprint.places
        self._positions, self._low = rows * self._banks, exact_log2(self._banks)
        self.turns = -(-streams // self._banks)
        sites = Out(wiring.Signature(site | {"room": Out(1)})).array(streams)
        offsets = In(data.ArrayLayout(footprint.bus.address_bits, streams - 1))
        super().__init__({"sites": sites, "offsets": offsets, **ports})

    def _gather(self, m: Module, limits: BurstLimits, margin: int) -> RunQueue:
        request, low = self.sites[0].i, exact_log2(self._footprint.bytes)
        shape = len(request.payload.address) - low, self._banks, self._positions, len(self.sites)
        m.submodules.runs = runs = RunQueue(*shape, limits, margin)
        m.d.comb += [site.i.ready.eq(1) for site in self.sites]
        m.d.comb += [
            runs.valid.eq(request.valid),
            runs.enabled.eq(request.payload.enable.any() if self._conditional else 1),
            runs.element.eq(request.payload.address[low:]),
            runs.offsets.eq(Cat(offset[low:] for offset in self.offsets)),
        ]
        return runs

    def _make_banks(self, m: Module) -> tuple[list[Any], list[Any]]:
        """Returns their write ports and their read ports."""
        depth = self._positions // self._banks << ceil_log2(len(self.sites))
        banks = [ram(8 * self._footprint.bytes, depth) for _ in range(self._banks)]
        for number, bank in enumerate(banks):
            m.submodules[f"bank_{number}"] = bank
        return [bank.write_port() for bank in banks], [bank.read_port() for bank in banks]

    def _addresses(self, position: Value, turn: Value) -> list[Value]:
        """In each bank, of the element that one turn of a request has there."""
        streams = ((number - position[: self._low])[: self._low] for number in range(self._banks))
        return [Cat(position[self._low :], stream, turn) for stream in streams]

    def _ask(self, m: Module, parts: Any, depth: int, allowed: Value | int = 1) -> Any:
        """Makes a burst of each part, or two where it crosses a block's edge.

        Returns the stream of the parts that have begun. Each is there within three cycles. Its
        `start` is the position of its first beat's lowest place, and `steers` is the `steering` of
        the place that each of its beats has in bank 0.
        """
        part, bursts, low = parts.payload, self.port.bursts, self._low
        block_bits = len(part.last) - 1 - low
        layout = {"stream": len(part.stream), "start": len(part.position), "more": block_bits + 1}
        layout = data.StructLayout(layout | {"first": low, "last": low, "steers": 2 * low})
        m.submodules.begun = begun = Fifo(layout, depth)
        first, last, second = part.first[low:], part.last[low:], Signal()
        crosses, more = first[block_bits] != last[block_bits], (last - first)[: block_bits + 1]
        within, block = first[:block_bits], first[block_bits:]
        taken, start = bursts.valid & bursts.ready, part.position - part.first[:low]
        m.d.comb += [
            bursts.valid.eq(parts.valid & (second | (begun.i.ready & allowed))),
            bursts.payload.beat.eq(Cat(Mux(second, 0, within)[:block_bits], block + second)),
            bursts.payload.more.eq(Mux(second, last[:-1], Mux(crosses, ~within, more[:-1]))),
            parts.ready.eq(taken & (second | ~crosses)),
            begun.i.valid.eq(taken & ~second),
            begun.i.payload.stream.eq(part.stream),
            begun.i.payload.start.eq(start),
            begun.i.payload.steers.eq(steering((-start - part.stream)[:low])),
            begun.i.payload.more.eq(more),
            begun.i.payload.first.eq(part.first),
            begun.i.payload.last.eq(part.last),
        ]
        with m.If(taken):
            m.d.sync += second.eq(crosses & ~second)
        return begun.o

    def _walk(
        self, m: Module, runs: RunQueue, begun: Any, step: Value, done: Signal
    ) -> tuple[Beat, Value]:
        """Moves on a beat with each `step`. Returns it, and whether any run is unfinished.

        Drives `done`, the position before which the bus has moved all elements.
        """
        part, low = begun.payload, self._low
        beats, within = Signal(len(part.more)), Signal()
        ending, trailing = beats == part.more, part.stream == len(self.sites) - 1
        m.d.comb += begun.ready.eq(step & ending)
        with m.If(begun.ready):
            m.d.sync += [beats.eq(0), within.eq(0)]
        with m.Elif(step):
            m.d.sync += [beats.eq(beats + 1), within.eq(1)]
        with m.If(step & trailing):
            m.d.sync += done.eq(part.start + Cat(Mux(ending, part.last, -1)[:low], beats) + 1)
        # A disabled request is in no run. The next run covers it, if there is one.
        unfinished, finished = Signal(range(self._positions)), Signal()
        m.d.sync += finished.eq(begun.ready & trailing)
        count(m, unfinished, runs.opens, finished)
        with m.If(~unfinished.any() & self._conditional):
            m.d.sync += done.eq(runs.position)
        places = range(self._banks)
        rows = (part.start + Cat(self._place_in(bank, part), beats) for bank in places)
        return Beat(
            [Cat(row[low : len(done)], part.stream) for row in rows],
            [within | (part.first <= place) for place in places],
            [~ending | (part.last >= place) for place in places],
        ), unfinished.any()

    def _place_in(self, bank: int, part: Any) -> Value:
        return (part.steers[: self._low] + bank)[: self._low]

    def _elements(self, beat: Value) -> list[Value]:
        return words(beat, 8 * self._footprint.bytes)
