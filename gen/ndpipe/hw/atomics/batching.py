"""Keeps an atomic engine's reads and writes apart on a memory that is slow to change direction."""

from __future__ import annotations

from typing import Any

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ndpipe.hw.levels import Level
from ndpipe.hw.memory import Bus


class Batching(wiring.Component):
    """Passes on the bursts of an engine with `slots` slots, with no delay of its own.

    In batches, a write waits for half a ring of requests, or until no read is left to wait for, and
    then the writes go out with no read between. That takes two cycles a request. So it is done only
    if the last lap of the ring took clearly longer, as it does on a DRAM.

    `asked` and `fetched` pulse for each read, and `performed` for each request.
    """

    reads_in: Any
    reads_out: Any
    writes_in: Any
    writes_out: Any
    asked: Signal
    fetched: Signal
    performed: Signal

    def __init__(self, bus: Bus, slots: int) -> None:
        self._slots = slots
        bursts = stream.Signature(bus.burst)
        members = {"reads_in": In(bursts), "reads_out": Out(bursts)}
        members |= {"writes_in": In(bursts), "writes_out": Out(bursts)}
        super().__init__(members | dict.fromkeys(("asked", "fetched", "performed"), In(1)))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        fetching = Level(m, "fetching", self._slots, self.asked, self.fetched).at_least(1)
        gathered = Signal(range(self._slots))
        waiting, writing, slow = self.writes_in.valid, Signal(), self._slow(m)
        will_write = ~fetching | (waiting & (writing | gathered[-1]))
        m.d.sync += [
            gathered.eq(Mux(waiting & ~writing, gathered + self.performed, 0)),
            writing.eq(will_write),
        ]
        _gate(m, self.reads_in, self.reads_out, ~(slow & will_write & waiting))
        _gate(m, self.writes_in, self.writes_out, ~slow | will_write)
        return m

    def _slow(self, m: Module) -> Value:
        # A batched lap takes a little over two cycles a slot even on a quick memory.
        patience = 2 * self._slots + self._slots // 2
        place, left, slow = Signal(range(self._slots)), Signal(range(patience + 1)), Signal()
        m.d.sync += [place.eq(place + self.performed), left.eq(left - left.any())]
        with m.If(self.performed & place.all()):
            m.d.sync += [slow.eq(left == 0), left.eq(patience)]
        return slow


def _gate(m: Module, source: Any, target: Any, allowed_next: Value) -> None:
    """An offer that has got through stands until it is taken."""
    is_open = Signal()
    m.d.sync += is_open.eq(allowed_next | (target.valid & ~target.ready))
    m.d.comb += [
        target.valid.eq(source.valid & is_open),
        target.payload.eq(source.payload),
        source.ready.eq(target.ready & is_open),
    ]
