"""Gathers the requests of a `LockstepUnit` into runs, and gives them out for each stream."""

from __future__ import annotations

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2, exact_log2

from ndpipe.hw.fifo import count, ram
from ndpipe.hw.levels import ShiftPointer, successor
from ndpipe.hw.memory.bursts import BurstLimits
from ndpipe.hw.memory.logic import choose, register

_FEWEST_QUEUED = 8
"""Runs that can wait for their turn, beside the margin."""


class RunQueue(wiring.Component):
    """Takes a request a cycle, for the `element` of that number. It is `stepping` a cycle later.

    Enabled requests for consecutive elements join a run, which closes by the `limits` of a burst
    with `per_beat` elements in a beat. `position` counts all requests, round a ring. The queue is
    `spacious` while `margin` more runs fit. `relaxed`, `patient` and `flush` are as in a
    `BurstBuilder`.

    `o` gives each run once for each stream, moved by `offsets` for all but the first. It has the
    `position` and the element of its `first` request, and the low bits of its `last`. A DRAM wants
    batches from one row, so each stream gets all the waiting runs before the next gets any.
    No batch begins while the bus is `crowded`.
    """

    valid: Signal
    enabled: Signal
    element: Signal
    offsets: Any
    relaxed: Signal
    patient: Signal
    crowded: Signal
    flush: Signal
    stepping: Signal
    opens: Signal
    position: Signal
    spacious: Signal
    o: stream.Interface

    def __init__(
        self,
        element_bits: int,
        per_beat: int,
        positions: int,
        streams: int,
        limits: BurstLimits,
        margin: int,
    ) -> None:
        self._per_beat, self._limits, self._margin = per_beat, limits, margin
        self._streams, self._low = streams, exact_log2(limits.long * per_beat)
        self._depth = 1 << ceil_log2(margin + _FEWEST_QUEUED)
        self._number = Signal(range(streams), name="number")
        part = {"stream": range(streams), "position": range(positions)}
        part |= {"first": element_bits, "last": self._low + 1}
        super().__init__(
            dict.fromkeys(("valid", "enabled", "relaxed", "patient", "crowded", "flush"), In(1))
            | dict.fromkeys(("stepping", "opens", "spacious"), Out(1))
            | {"element": In(element_bits), "position": Out(range(positions))}
            | {"offsets": In(data.ArrayLayout(element_bits, streams - 1))}
            | {"o": Out(stream.Signature(data.StructLayout(part)))}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        closes, waiting = Signal(), Signal()
        latest, last = self._gather(m, closes, waiting)
        # A run's start is written as it opens, which saves keeping that in registers.
        opened = ShiftPointer(m, "opened", self._depth, self.opens)
        closed = ShiftPointer(m, "closed", self._depth, closes)
        cursor, offset, freed = self._walk(m, closed, waiting)

        def kept(name: str, value: Value, pointer: ShiftPointer) -> Value:
            m.submodules[name] = table = ram(len(value), self._depth)
            write, read = table.write_port(), table.read_port(domain="comb")
            m.d.comb += [write.addr.eq(pointer.at), write.data.eq(value), write.en.eq(pointer.step)]
            m.d.comb += read.addr.eq(cursor)
            return read.data

        start = kept("starts", Cat(latest, self.position), opened)
        first, position = start[: len(latest)], start[len(latest) :]
        last = Cat(kept("ends", last, closed), first[self._low])
        part = register(self.o.payload.shape(), "part")
        m.d.comb += self.o.payload.eq(part)
        with m.If(self.o.ready | ~self.o.valid):
            m.d.sync += [part.stream.eq(self._number), part.position.eq(position)]
            m.d.sync += [part.first.eq(first + offset), part.last.eq(last + offset[: len(last)])]
        spare = Signal(range(-self._depth, self._depth), init=self._depth - self._margin - 1)
        came, went = Signal(), Signal()
        m.d.sync += [came.eq(self.opens), went.eq(freed)]
        count(m, spare, went, came)
        m.d.comb += self.spacious.eq(~spare[-1])
        return m

    def _gather(self, m: Module, closes: Signal, waiting: Value) -> tuple[Value, Value]:
        """Returns the element that is stepping, and the low bits of the one before."""
        element, low = self.element, self._low
        latest, last = register(len(element), "latest"), register(low, "last")
        following, follows = register(low + 1, "following"), register(1, "follows")
        enabled, is_open, joins = Signal(), Signal(), Signal()
        m.d.sync += [self.stepping.eq(self.valid), enabled.eq(self.valid & self.enabled)]
        m.d.sync += follows.eq((element[low:] == latest[low:]) & (element[:low] == following))
        with m.If(self.valid):
            m.d.sync += [latest.eq(element), following.eq(element[:low] + 1)]
        with m.If(self.stepping):
            m.d.sync += [last.eq(latest), self.position.eq(self.position + 1)]
        stirring = self.stepping | self.patient
        old, quiet, unhurried = self._limits.timers(m, self.opens, stirring, waiting | self.relaxed)
        grows = unhurried | latest[: exact_log2(self._limits.short * self._per_beat)].any()
        m.d.comb += [
            joins.eq(enabled & is_open & follows & grows & ~old),
            self.opens.eq(enabled & ~joins),
            closes.eq(is_open & Mux(self.stepping, ~joins, quiet | old | self.flush)),
        ]
        m.d.sync += is_open.eq(enabled | (is_open & ~closes))
        return latest, last

    def _walk(self, m: Module, closed: ShiftPointer, waiting: Signal) -> tuple[Value, Value, Value]:
        """Drives `waiting` and `o.valid`. Returns the place of the run that `o` gets next, its
        stream's offset, and whether one leaves for the last time."""
        number, steps, ends = self._number, Signal(), Signal()
        leading, trailing, offset = Signal(init=1), Signal(), Signal(len(self.element))
        oldest = ShiftPointer(m, "oldest", self._depth, steps & trailing)
        cursor = ShiftPointer(m, "cursor", self._depth, steps)
        end = register(len(cursor.at), "end")
        oldest.keep_behind(m, closed, waiting)
        m.d.comb += [
            steps.eq(waiting & Mux(self.o.valid, self.o.ready, ~self.crowded)),
            ends.eq(cursor.following == Mux(leading, closed.at, end)),
        ]
        m.d.sync += self.o.valid.eq(steps | (self.o.valid & ~self.o.ready))
        with m.If(leading):
            m.d.sync += end.eq(closed.at)
        with m.If(steps & ends):
            m.d.sync += [number.eq(successor(number, self._streams)), leading.eq(trailing)]
            m.d.sync += trailing.eq(number == self._streams - 2)
            m.d.sync += offset.eq(choose(number, [*self.offsets, Const(0)]))
            with m.If(~trailing):
                m.d.sync += cursor.state.eq(oldest.state)
        return cursor.at, offset, oldest.step
