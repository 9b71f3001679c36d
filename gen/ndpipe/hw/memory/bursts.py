"""Merges neighbouring steps into bursts."""

from __future__ import annotations

from dataclasses import dataclass

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from ndpipe.hw.fifo import Fifo
from ndpipe.hw.memory.bus import BLOCK_BITS, BURST_BEATS, LONG_BURST_BEATS, Bus
from ndpipe.hw.memory.footprint import Footprint
from ndpipe.hw.memory.logic import register
from ndpipe.hw.memory.splitter import Splitter

_QUEUED_BURSTS = 16
"""Closed bursts that can wait for their turn on the bus. A LUT RAM is no cheaper with fewer."""


@dataclass(frozen=True)
class Patience:
    """How long a burst stays open.

    After `grow` steps it takes no new beat, and after `hold` steps not even its last beat again.
    The gap between them lets a stream finish a beat, which would otherwise cross the bus twice.
    It also closes after `idle` cycles with no step.

    For up to `stretch` steps, a burst that would only have to wait for the bus is excused from the
    first two limits, and may become a long one.
    """

    grow: int
    hold: int
    idle: int
    stretch: int = 0

    @staticmethod
    def of(footprint: Footprint, *, awaited: bool, volatile: bool) -> Patience:
        """Short where the kernel awaits the answer; otherwise long enough for a whole burst."""
        if volatile:
            return Patience(grow=0, hold=0, idle=0)
        grow = BURST_BEATS * (2 if awaited else max(2, footprint.per_beat))
        return Patience(
            grow,
            hold=grow + min(footprint.per_beat, grow // 2),
            idle=3 if awaited else 15,
            stretch=LONG_BURST_BEATS * footprint.per_beat if footprint.fills_bus else 0,
        )


class BurstBuilder(wiring.Component):
    """Keeps one burst open, and queues it on `o` when it closes. Takes one step a cycle.

    Nothing happens in a cycle without `room`. In the others, `fresh` says that the step moves to
    a new beat, and `opens` that this beat starts a burst, which closes the one before. A burst has
    `expired` when it closes with none to follow it. A burst would have to wait for the bus if an
    earlier one is still queued, or if the bus is `crowded`.
    """

    valid: Signal
    enabled: Signal
    beat: Signal
    same: Signal
    follows: Signal
    ready: Signal
    pending: Signal
    flush: Signal
    room: Signal
    crowded: Signal
    is_open: Signal
    fresh: Signal
    opens: Signal
    expired: Signal
    o: stream.Interface

    def __init__(self, bus: Bus, patience: Patience) -> None:
        self._bus, self._patience = bus, patience
        super().__init__(
            {
                "valid": In(1),
                "enabled": In(1),
                "beat": In(bus.beat_bits),
                "same": In(1),
                "follows": In(1),
                "ready": Out(1),
                "pending": In(1),
                "flush": In(1),
                "room": In(1),
                "crowded": In(1),
                "is_open": Out(1),
                "fresh": Out(1),
                "opens": Out(1),
                "expired": Out(1),
                "o": Out(stream.Signature(bus.burst)),
            }
        )

    def follow(self, m: Module, splitter: Splitter) -> None:
        """Takes its steps from `splitter`."""
        m.d.comb += [
            self.valid.eq(splitter.o.valid),
            self.enabled.eq(splitter.o.payload.enabled),
            self.beat.eq(splitter.o.payload.beat),
            self.same.eq(splitter.o.payload.same),
            self.follows.eq(splitter.o.payload.follows),
            self.pending.eq(splitter.pending),
            splitter.o.ready.eq(self.ready),
            splitter.expired.eq(self.expired),
        ]

    def elaborate(self, platform: object) -> Module:
        m = Module()
        short_bits = exact_log2(BURST_BEATS)
        bits = BLOCK_BITS if self._patience.stretch else short_bits
        burst = data.StructLayout({"beat": self._bus.beat_bits, "more": bits})
        m.submodules.queue = queue = Fifo(burst, _QUEUED_BURSTS)
        low, high = self.beat[:bits], self.beat[bits:]
        block = register(len(high), "block")
        first, last = register(bits, "first"), register(bits, "last")
        grown, held, quiet, excused = self._timers(m, queue.o.valid | self.crowded)
        held &= ~excused
        may_grow = excused | (~grown & low[:short_bits].any())

        taken, stays, grows = Signal(), Signal(), Signal()
        m.d.comb += [
            self.ready.eq(self.room & queue.i.ready),
            taken.eq(self.valid & self.enabled & self.ready),
            stays.eq(self.is_open & self.same & ~held),
            grows.eq(self.is_open & self.follows & may_grow),
            self.fresh.eq(taken & ~stays),
            self.opens.eq(taken & ~stays & ~grows),
            self.expired.eq(
                self.is_open & self.ready & ~self.pending & (quiet | held | self.flush)
            ),
            queue.i.valid.eq((self.is_open & self.opens) | self.expired),
            queue.i.payload.beat.eq(Cat(first, block)),
            queue.i.payload.more.eq(last - first),
            queue.o.ready.eq(self.o.ready),
            self.o.valid.eq(queue.o.valid),
            self.o.payload.beat.eq(queue.o.payload.beat),
            self.o.payload.more.eq(queue.o.payload.more),
        ]
        m.d.sync += self.is_open.eq(taken | (self.is_open & ~self.expired))
        with m.If(taken):
            m.d.sync += [block.eq(high), last.eq(low)]
        with m.If(self.opens):
            m.d.sync += first.eq(low)
        return m

    def _timers(self, m: Module, would_wait: Value) -> tuple[Value, Value, Value, Value]:
        """Whether each limit of the patience has been reached, and whether the burst is excused."""
        patience = self._patience
        if not patience.hold:
            return Const(1), Const(1), Const(1), Const(0)
        grown, held, quiet = (register(1, name) for name in ("grown", "held", "quiet"))
        overdue, excused = register(1, "overdue"), register(1, "excused")
        age = register(range(max(patience.hold, patience.stretch)), "age")
        silence = register(range(patience.idle), "silence")
        # The counters run on and wrap, but a flag stays set until its counter restarts.
        with m.If(self.opens):
            m.d.sync += [age.eq(1), grown.eq(0), held.eq(0), overdue.eq(0)]
        with m.Elif(self.valid & self.ready):
            m.d.sync += [
                age.eq(age + 1),
                grown.eq(grown | (age == patience.grow - 1)),
                held.eq(held | (age == patience.hold - 1)),
                overdue.eq(overdue | (age == max(patience.stretch - 1, 0))),
            ]
        m.d.sync += [
            silence.eq(Mux(self.valid, 0, silence + 1)),
            quiet.eq(~self.valid & (quiet | (silence == patience.idle - 1))),
            excused.eq(would_wait & ~overdue),
        ]
        return grown, held, quiet, excused if patience.stretch else Const(0)
