"""Sorts the requests of stores that move in lockstep, so that they make bursts."""

from __future__ import annotations

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2, exact_log2

from ndpipe.hw.fifo import BLOCK_RAM_ROWS, LUT_RAM_ROWS, BareFifo, count, ram
from ndpipe.hw.levels import elapsed, successor
from ndpipe.hw.memory.footprint import Footprint
from ndpipe.hw.memory.logic import choose, register

MOST_SITES = 8
_SIGN_BITS = 1 + exact_log2(MOST_SITES)
"""If so many top bits of each step are equal, no sum of steps wraps round."""
_MARGIN = 4
"""`i.ready` is a register, and a request is counted two cycles after it is taken."""
_IDLE_CYCLES = 31


class WriteCombiner(wiring.Component):
    """Takes *rounds* of one request from each of `sites`, in their order, and a request a cycle.

    Only the first of a round brings its address. Each other lies one of `steps` past the last.
    Rounds at consecutive addresses make a *run*, which leaves site by site. That changes no result
    if the steps all go down, or all go up by more than a run. Otherwise a run is only one round.

    A run also closes on `flush` or after some idle cycles, even in the middle of a round.
    It is `occupied` from the cycle after it takes a request. `steps` must hold still.
    """

    i: stream.Interface
    o: stream.Interface
    steps: Any
    flush: Signal
    occupied: Signal

    def __init__(self, footprint: Footprint, sites: int, rows: int | None = None) -> None:
        """It holds `rows` rounds, and a run has at most half as many."""
        if not 1 < sites <= MOST_SITES:
            raise ValueError(f"a write combiner has 2 to {MOST_SITES} sites, not {sites}")
        self._sites, self._bytes = sites, footprint.bytes
        self._rows = rows or BLOCK_RAM_ROWS >> ceil_log2(sites)
        requests = stream.Signature(footprint.request(writes=True))
        steps = data.ArrayLayout(footprint.bus.address_bits, sites - 1)
        ends = {"i": In(requests), "o": Out(requests), "steps": In(steps)}
        super().__init__(ends | {"flush": In(1), "occupied": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m, request, site = Module(), self.i.payload, range(self._sites)
        start = {"address": len(request.address), "row": range(self._rows), "site": site}
        end = {"more": range(self._rows // 2), "site": site}
        m.submodules.starts = starts = BareFifo(data.StructLayout(start), LUT_RAM_ROWS, _MARGIN)
        m.submodules.ends = ends = BareFifo(data.StructLayout(end), LUT_RAM_ROWS)
        # A request with one lane is enabled, or it would not be here.
        word = Cat(request.data, request.enable if len(request.enable) > 1 else Cat())
        m.submodules.words = words = ram(len(word), self._rows << ceil_log2(self._sites))
        entering, begins = self._gather(m, word, words.write_port(), starts.i, ends.i)
        leaving, freed = self._scan(m, words.read_port(), starts.o, ends.o)
        spare = Signal(range(-self._rows, self._rows), init=self._rows - _MARGIN)
        went, room = Signal(), Signal()
        count(m, spare, went, begins)
        m.d.sync += [went.eq(freed), room.eq(starts.i.ready & ~spare[-1])]
        m.d.comb += [self.i.ready.eq(room), self.occupied.eq(entering | starts.o.valid | leaving)]
        return m

    def _are_apart(self, m: Module) -> Value:
        """Whether no later round of a run can write what a later site of an earlier round does."""
        reach, apart = exact_log2(self._bytes * self._rows // 2), register(1, "apart")
        up = Cat(~step[-_SIGN_BITS:].any() & step[reach:].any() for step in self.steps)
        m.d.sync += apart.eq(up.all() | Cat(step[-_SIGN_BITS:] for step in self.steps).all())
        return apart

    def _gather(
        self, m: Module, word: Value, write: Any, starts: Any, ends: Any
    ) -> tuple[Value, Value]:
        """Returns whether a request is being written, and whether that begins a round."""
        taken, incoming = self.i.valid & self.i.ready, self.i.payload.address
        due, site, row = (
            Signal(range(self._sites)),
            Signal(range(self._sites)),
            Signal(range(self._rows)),
        )
        address, expected = (register(len(incoming), name) for name in ("address", "expected"))
        held, follows = register(len(word), "held"), register(1, "follows")
        valid, is_open, opens, end = (
            Signal(),
            Signal(),
            Signal(),
            register(ends.payload.shape(), "end"),
        )
        m.d.sync += [valid.eq(taken), held.eq(word), expected.eq(address + self._bytes)]
        m.d.sync += [site.eq(due), follows.eq((incoming == expected) & self._are_apart(m))]
        with m.If(taken):
            m.d.sync += due.eq(successor(due, self._sites))
            with m.If(due == 0):
                m.d.sync += address.eq(incoming)
        begins, quiet = valid & (site == 0), elapsed(m, "quiet", _IDLE_CYCLES, valid)
        m.d.comb += [
            opens.eq((valid & ~is_open) | (begins & (~follows | end.more.all()))),
            starts.valid.eq(opens),
            starts.payload.eq(Cat(address, row, site)),
            ends.valid.eq(is_open & Mux(valid, opens, quiet | self.flush)),
            ends.payload.eq(end),
            write.addr.eq(Cat(row, site)),
            write.data.eq(held),
            write.en.eq(valid),
        ]
        m.d.sync += is_open.eq(valid | (is_open & ~ends.valid))
        with m.If(valid):
            m.d.sync += [end.site.eq(site), end.more.eq(Mux(opens, 0, end.more + begins))]
            m.d.sync += row.eq(row + (site == self._sites - 1))
        return valid, begins

    def _scan(self, m: Module, read: Any, starts: Any, ends: Any) -> tuple[Value, Value]:
        """Returns whether a request is on its way out, and whether a round's last one is read."""
        start, end, moving = starts.payload, ends.payload, self.o.ready | ~self.o.valid
        site, along = Signal(range(self._sites)), Signal(len(end.more))
        offset, reading = Signal(len(start.address)), Signal()
        steps, turns, trailing = moving & ends.valid, along == end.more, site == self._sites - 1
        # The first and the last round may be only partly in this run.
        present = (along.any() | (site >= start.site)) & (~turns | (site <= end.site))
        m.d.comb += [
            read.addr.eq(Cat((start.row + along)[: len(start.row)], site)),
            read.en.eq(moving),
        ]
        m.d.comb += [each.ready.eq(steps & turns & trailing) for each in (starts, ends)]
        with m.If(steps & turns):
            m.d.sync += [along.eq(0), site.eq(successor(site, self._sites))]
        with m.Elif(steps):
            m.d.sync += along.eq(along + 1)
        with m.If(ends.ready):
            m.d.sync += offset.eq(0)
        with m.Elif(steps & turns):
            m.d.sync += offset.eq(offset + choose(site, list(self.steps)))
        first, further = register(len(offset), "first"), register(len(along), "further")
        request = register(self.o.payload.shape(), "request")
        with m.If(moving):
            m.d.sync += [reading.eq(ends.valid & present), self.o.valid.eq(reading)]
            m.d.sync += [first.eq(start.address + offset), further.eq(along)]
            m.d.sync += request.address.eq(first + further.shift_left(exact_log2(self._bytes)))
            m.d.sync += Cat(request.data, request.enable).eq(Cat(read.data, 1))
        m.d.comb += self.o.payload.eq(request)
        return reading | self.o.valid, steps & present & trailing
