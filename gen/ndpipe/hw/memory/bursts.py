"""Merges neighbouring steps into bursts."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from amaranth import Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2, exact_log2

from ndpipe.hw.fifo import LUT_RAM_ROWS, queue_for
from ndpipe.hw.levels import elapsed
from ndpipe.hw.memory.bus import BURST_BEATS
from ndpipe.hw.memory.footprint import Footprint
from ndpipe.hw.memory.logic import register
from ndpipe.hw.memory.splitter import Splitter, step_layout

GATHERED = 32
"""The requests that a burst gathers before it closes, where the kernel waits for the answers."""


def margin_for(lead: int | None) -> int:
    """The places that a unit's queues keep free, if requests come `lead` cycles after its `room`.

    That flag is a register, a request takes two cycles to a queue, and a burst may be open.
    """
    return 0 if lead is None else lead + 4


@dataclass(frozen=True)
class BurstLimits:
    """When an open burst closes, apart from a jump of the address.

    It ends at a multiple of `short` beats, `age` cycles after it opened, or after `idle` cycles
    with no step. While there is no hurry, none of those holds, and it ends at a multiple of `long`.
    An `age` of 0 closes every burst at once. If `sparse`, a step that is not enabled counts as
    none, so that the last burst need not wait for all the work-items that store nothing.
    """

    short: int
    long: int
    age: int
    idle: int
    sparse: bool = False

    @staticmethod
    def of(
        footprint: Footprint,
        *,
        longest: int,
        awaited: bool,
        volatile: bool,
        gathered: int = GATHERED,
    ) -> BurstLimits:
        """Tight where the kernel awaits the answer; otherwise wide enough for a whole burst."""
        if volatile:
            return BurstLimits(short=1, long=1, age=0, idle=0)
        per_beat = 1 << ceil_log2(footprint.per_beat)
        long = min(1 << longest.bit_length() - 1, footprint.bus.longest_burst)
        short = min(max(gathered // per_beat, 1) if awaited else long, BURST_BEATS, long)
        if awaited:
            return BurstLimits(short, long, max(short * per_beat, 2 * BURST_BEATS) + 8, idle=3)
        return BurstLimits(short, long, min(8 * short * per_beat, 2000), idle=31, sparse=True)

    def timers(
        self, m: Module, opens: Value, stirring: Value, relaxed: Value
    ) -> tuple[Value, Value, Value]:
        """Whether the burst has reached its age, whether it is idle, and whether it may wait."""
        if not self.age:
            return Const(1), Const(1), Const(0)
        unhurried = Signal()
        m.d.sync += unhurried.eq(relaxed)
        old = elapsed(m, "old", self.age, opens | unhurried)
        return old, elapsed(m, "quiet", self.idle, stirring | unhurried), unhurried


class BurstBuilder(wiring.Component):
    """Splits requests into steps, keeps one burst open, and queues it on `o` when it closes.

    Its pipeline moves one step a cycle while there is `room`, which must come from registers. Then
    it is `moving`, and a `step` leaves if `valid`. It is `taken` into the burst if it is enabled,
    is `fresh` if it moves to a new beat, and `opens` if that beat starts a burst. The beat before
    is `finished` then, or when its burst expires, which for a store also needs `room`.

    There is no hurry while an earlier burst is queued, or while the user says `relaxed`. While the
    user is `patient`, idle cycles do not count. With `full`, the burst takes no further step.
    `o.payload` is for a reader that registers it.

    With a `margin` it does not wait for its queue, and is `spacious` while so many more bursts fit.
    """

    i: stream.Interface
    room: Signal
    flush: Signal
    relaxed: Signal
    patient: Signal
    full: Signal
    moving: Signal
    valid: Signal
    step: Any
    taken: Signal
    fresh: Signal
    opens: Signal
    finished: Signal
    occupied: Signal
    spacious: Signal
    o: stream.Interface

    def __init__(
        self,
        footprint: Footprint,
        limits: BurstLimits,
        *,
        writes: bool,
        queued: int = LUT_RAM_ROWS,
        margin: int = 0,
    ) -> None:
        self._footprint, self._limits = footprint, limits
        self._writes, self._queued, self._margin = writes, queued, margin
        flags = ("moving", "valid", "taken", "fresh", "opens", "finished", "occupied", "spacious")
        super().__init__(
            {
                "i": In(stream.Signature(footprint.request(writes=writes))),
                **dict.fromkeys(("room", "flush", "relaxed", "patient", "full"), In(1)),
                **dict.fromkeys(flags, Out(1)),
                "step": Out(step_layout(footprint, writes=writes)),
                "o": Out(stream.Signature(footprint.bus.burst)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        splitter = Splitter(self._footprint, writes=self._writes, volatile=not self._limits.age)
        m.submodules.splitter = splitter
        wiring.connect(m, wiring.flipped(self.i), splitter.i)
        step, limits, is_open, expires = (
            splitter.o.payload,
            self._limits,
            Signal(),
            splitter.expires,
        )
        stirring = (splitter.pending if limits.sparse else splitter.o.valid) | self.patient
        relaxed = self.o.valid | self.relaxed
        old, quiet, unhurried = limits.timers(m, self.opens, stirring, relaxed)
        joinable = is_open & ~old & ~self.full
        low = step.beat[: exact_log2(limits.long)]
        grows = Mux(unhurried, low.any(), low[: exact_log2(limits.short)].any())
        queue_room = self._queue(m, is_open & (self.opens | expires))
        due = ~splitter.pending & (quiet | old | self.flush)
        if self._writes:
            due &= self.room
        else:  # what would make room may be waiting for this very burst
            due |= old & ~self.room
        m.d.comb += [
            self.moving.eq(self.room & queue_room),
            splitter.o.ready.eq(self.moving),
            self.step.eq(step),
            self.valid.eq(self.moving & splitter.o.valid),
            self.taken.eq(self.valid & step.enabled),
            self.fresh.eq(self.taken & ~(joinable & step.same)),
            self.opens.eq(self.fresh & ~(joinable & step.follows & grows)),
            expires.eq(is_open & queue_room & due),
            self.finished.eq((is_open & self.fresh) | expires),
            self.occupied.eq(splitter.occupied),
        ]
        m.d.sync += is_open.eq(self.taken | (is_open & ~expires))
        return m

    def _queue(self, m: Module, closes: Value) -> Value:
        """Returns whether there is room for a burst that `closes`."""
        fields = {"beat": self._footprint.bus.beat_bits, "more": range(self._limits.long)}
        burst = register(data.StructLayout(fields), "burst")
        m.submodules.queue = queue = queue_for(burst.shape(), self._queued, self._margin)
        m.d.comb += [
            self.spacious.eq(queue.i.ready),
            queue.i.valid.eq(closes),
            queue.i.payload.eq(burst),
            queue.o.ready.eq(self.o.ready),
            self.o.valid.eq(queue.o.valid),
            self.o.payload.beat.eq(queue.o.payload.beat),
            self.o.payload.more.eq(queue.o.payload.more),
        ]
        with m.If(self.opens):
            m.d.sync += [burst.beat.eq(self.step.beat), burst.more.eq(0)]
        with m.Elif(self.fresh):
            m.d.sync += burst.more.eq(burst.more + 1)
        return Const(1) if self._margin else queue.i.ready
