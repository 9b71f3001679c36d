"""The buffer in which work-items wait at a barrier."""

from __future__ import annotations

from amaranth import Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ndpipe.hw.fifo import ReservedFifo


class BarrierBuffer(wiring.Component):
    """Holds work-items until their whole group has arrived.

    It is written like a `ReservedFifo`, with `last_in` set beside a group's last item; the reader
    sets `last_out` as it takes that item. The next group fills in behind, so it takes and gives
    one item a cycle if it is a group deeper than such a FIFO would have to be. A group can leave
    the cycle after its last item enters, but no item in less than `Fifo.LATENCY` cycles.
    """

    reserve: Signal
    room: Signal
    write: Signal
    data: Signal
    last_in: Signal
    o: stream.Interface
    last_out: Signal

    def __init__(self, width: int, depth: int, *, group_size: int) -> None:
        if depth < group_size:
            raise ValueError(f"a barrier of depth {depth} cannot hold a group of {group_size}")
        self.depth = depth
        super().__init__(
            {
                "reserve": In(1),
                "room": Out(1, init=1),
                "write": In(1),
                "data": In(width),
                "last_in": In(1),
                "o": Out(stream.Signature(width)),
                "last_out": In(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.live = live = ReservedFifo(len(self.data), self.depth)
        complete = Signal(range(self.depth + 1))
        released = Signal()
        m.d.comb += [
            live.reserve.eq(self.reserve),
            self.room.eq(live.room),
            live.write.eq(self.write),
            live.data.eq(self.data),
            self.o.valid.eq(live.o.valid & released),
            self.o.payload.eq(live.o.payload),
            live.o.ready.eq(self.o.ready & released),
        ]
        arrived = self.write & self.last_in
        left = self.o.valid & self.o.ready & self.last_out
        with m.If(arrived != left):
            m.d.sync += [
                complete.eq(complete + Mux(arrived, 1, -1)),
                released.eq(arrived | (complete != 1)),
            ]
        return m
