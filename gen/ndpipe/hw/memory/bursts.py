"""Merges neighbouring steps into bursts."""

from __future__ import annotations

from dataclasses import dataclass

from amaranth import Cat, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from ndpipe.hw.fifo import Fifo
from ndpipe.hw.memory.bus import BURST_BEATS, Bus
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
    """

    grow: int
    hold: int
    idle: int

    @staticmethod
    def of(footprint: Footprint, *, awaited: bool, volatile: bool) -> Patience:
        """Short where the kernel awaits the answer; otherwise long enough for a whole burst."""
        if volatile:
            return Patience(grow=0, hold=0, idle=0)
        grow = BURST_BEATS * (2 if awaited else max(2, footprint.per_beat))
        return Patience(grow, grow + min(footprint.per_beat, grow // 2), idle=3 if awaited else 15)


class BurstBuilder(wiring.Component):
    """Keeps one burst open, and queues it on `o` when it closes. Takes one step a cycle.

    Nothing happens in a cycle without `room`. In the others, `fresh` says that the step moves to
    a new beat, `opens` that this beat starts a burst, and `closes` that the burst open until now
    ends: either for that reason, or because it has `expired`.
    """

    def __init__(self, bus: Bus, patience: Patience) -> None:
        self._bus, self._patience = bus, patience
        super().__init__(
            {
                "valid": In(1),
                "enabled": In(1),
                "beat": In(bus.beat_bits),
                "ready": Out(1),
                "pending": In(1),
                "flush": In(1),
                "room": In(1),
                "is_open": Out(1),
                "fresh": Out(1),
                "opens": Out(1),
                "closes": Out(1),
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
            self.pending.eq(splitter.pending),
            splitter.o.ready.eq(self.ready),
            splitter.expired.eq(self.expired),
        ]

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.queue = queue = Fifo(self._bus.burst, _QUEUED_BURSTS)
        wiring.connect(m, queue.o, wiring.flipped(self.o))
        low_bits = exact_log2(BURST_BEATS)
        low, high = self.beat[:low_bits], self.beat[low_bits:]
        block = register(len(high), "block")
        first, last = register(low_bits, "first"), register(low_bits, "last")
        grown, held, quiet = self._timers(m)

        taken, near, same, following = Signal(), Signal(), Signal(), Signal()
        m.d.comb += [
            # Whether a step closes a burst is known too late in the cycle to decide `ready`.
            self.ready.eq(self.room & queue.i.ready),
            taken.eq(self.valid & self.enabled & self.ready),
            near.eq(self.is_open & (high == block)),
            same.eq((low == last) & ~held),
            following.eq((low == last + 1) & ~grown),
            self.fresh.eq(taken & ~(near & same)),
            self.opens.eq(taken & ~(near & (same | following))),
            self.expired.eq(
                self.is_open & self.ready & ~self.pending & (quiet | held | self.flush)
            ),
            self.closes.eq((self.is_open & self.opens) | self.expired),
            queue.i.valid.eq(self.closes),
            queue.i.payload.beat.eq(Cat(first, block)),
            queue.i.payload.more.eq(last - first),
        ]
        m.d.sync += self.is_open.eq(taken | (self.is_open & ~self.expired))
        with m.If(taken):
            m.d.sync += [block.eq(high), last.eq(low)]
        with m.If(self.opens):
            m.d.sync += first.eq(low)
        return m

    def _timers(self, m: Module) -> tuple[Signal, Signal, Signal]:
        """Whether each limit of the patience has been reached."""
        patience = self._patience
        grown, held, quiet = Signal(), Signal(), Signal()
        age = register(range(patience.hold + 1), "age")
        silence = register(range(patience.idle + 1), "silence")
        m.d.comb += [
            grown.eq(age >= patience.grow if patience.grow else 1),
            held.eq(age == patience.hold),
            quiet.eq(silence == patience.idle),
        ]
        with m.If(self.opens):
            m.d.sync += age.eq(1)
        with m.Elif(self.valid & self.ready & ~held):
            m.d.sync += age.eq(age + 1)
        with m.If(self.valid):
            m.d.sync += silence.eq(0)
        with m.Elif(~quiet):
            m.d.sync += silence.eq(silence + 1)
        return grown, held, quiet
