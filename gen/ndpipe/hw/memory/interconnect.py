"""Joins any number of readers and writers to one AXI4 master."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from ndpipe.hw.fifo import Fifo
from ndpipe.hw.memory.arbiter import BATCH_BURSTS, Arbiter
from ndpipe.hw.memory.bus import LONG_BURST_BEATS, Bus, ReadPort, WritePort
from ndpipe.hw.memory.logic import register
from ndpipe.hw.turns import pick

_INCR = 0b01
_NORMAL_BUFFERABLE = 0b0011
READ_BEATS_AHEAD = 96
"""No batch of reads starts while memory owes this many beats. That much latency is hidden."""
_WRITE_BEATS_AHEAD = 8
"""Beats whose address may be out before them. It covers the way through the arbiter and queue."""


def axi_signature(bus: Bus, id_bits: int) -> wiring.Signature:
    """An AXI4 master."""
    address = {"id": id_bits, "addr": bus.address_bits, "len": 8, "size": 3, "burst": 2}
    address |= {"lock": 1, "cache": 4, "prot": 3, "qos": 4}
    channels = {
        "aw": (Out, address),
        "w": (Out, {"data": bus.data_bits, "strb": bus.beat_bytes, "last": 1}),
        "b": (In, {"id": id_bits, "resp": 2}),
        "ar": (Out, address),
        "r": (In, {"id": id_bits, "data": bus.data_bits, "resp": 2, "last": 1}),
    }
    members = {}
    for channel, (flow, fields) in channels.items():
        members |= {channel + name: flow(bits) for name, bits in (fields | {"valid": 1}).items()}
        members[channel + "ready"] = flow(1).flip()
    return wiring.Signature(members)


class Interconnect(wiring.Component):
    """Gives readers turns at the AR channel and writers at AW, round-robin, a batch each.

    A DRAM loses time at each change of row or direction. So while memory has enough reads to do,
    further ones gather in their units, and each unit's then go out together. Writes never wait for
    reads, as both may move at once, but can fall only between those batches.

    Moves one address and one beat a cycle in each direction. Reader k and writer k use ID k, so the
    bus keeps each one's bursts in order. R and B are always ready, and every other AXI output comes
    from a register or is constant.
    """

    READ_LATENCY = 3
    """Cycles added to a read: winning a turn, the address register and the data register."""
    WRITE_LATENCY = 3 + Fifo.LATENCY
    """Cycles added to a write: the same three, and the queue that orders write data."""

    reads: list[Any]
    writes: list[Any]
    axi: Any

    def __init__(self, bus: Bus, *, readers: int, writers: int) -> None:
        self._bus = bus
        self.id_bits = self.id_bits_for(readers, writers)
        super().__init__(
            {
                "reads": In(ReadPort(bus)).array(readers),
                "writes": In(WritePort(bus)).array(writers),
                "axi": Out(axi_signature(bus, self.id_bits)),
            }
        )

    @staticmethod
    def id_bits_for(readers: int, writers: int) -> int:
        return ceil_log2(max(readers, writers, 2))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.d.comb += [self.axi.rready.eq(1), self.axi.bready.eq(1)]
        crowded = self._read(m) if self.reads else Const(0)
        m.d.comb += [port.crowded.eq(crowded) for port in self.writes]
        if self.writes:
            self._write(m)
        for channel in ("ar", "aw"):
            m.d.comb += [
                getattr(self.axi, channel + "size").eq(self._bus.offset_bits),
                getattr(self.axi, channel + "burst").eq(_INCR),
                getattr(self.axi, channel + "cache").eq(_NORMAL_BUFFERABLE),
            ]
        return m

    def _read(self, m: Module) -> Value:
        """Returns whether readers are being held back."""
        axi = self.axi
        arbiter = self._addresses(m, "ar", self.reads)
        beat = register(self._bus.data_bits, "read_beat")
        m.d.sync += beat.eq(axi.rdata)
        crowded = _owes(m, arbiter, axi.rvalid, READ_BEATS_AHEAD)
        m.d.comb += arbiter.room.eq(~crowded | arbiter.in_batch)
        for number, port in enumerate(self.reads):
            own = axi.rvalid & (axi.rid == number)
            m.d.sync += [port.arrived.eq(own), port.error.eq(own & axi.rresp[1])]
            m.d.comb += port.data.eq(beat)
        return crowded

    def _write(self, m: Module) -> None:
        axi = self.axi
        arbiter = self._addresses(m, "aw", self.writes)
        entry = {"owner": len(self.writes), "more": range(LONG_BURST_BEATS), "single": 1}
        m.submodules.order = order = Fifo(data.StructLayout(entry), _WRITE_BEATS_AHEAD)
        sending = self._write_data(m, order.o)
        # Choosing late lets a writer's next burst close in time to join its batch.
        early = _owes(m, arbiter, sending, _WRITE_BEATS_AHEAD) if self.writes[1:] else Const(0)
        m.d.comb += [
            arbiter.room.eq(order.i.ready & ~early),
            order.i.valid.eq(arbiter.taken),
            order.i.payload.owner.eq(arbiter.turn),
            order.i.payload.more.eq(arbiter.more),
            order.i.payload.single.eq(arbiter.more == 0),
        ]
        for number, port in enumerate(self.writes):
            own = axi.bvalid & (axi.bid == number)
            m.d.sync += [port.written.eq(own), port.error.eq(own & axi.bresp[1])]

    def _addresses(self, m: Module, channel: str, ports: Sequence[Any]) -> Arbiter:
        """Drives an address channel."""
        m.submodules[channel] = arbiter = Arbiter(self._bus, len(ports))
        for port, source in zip(ports, arbiter.sources, strict=True):
            wiring.connect(m, wiring.flipped(port.bursts), source)
        burst = arbiter.o.payload
        address = Cat(Const(0, self._bus.offset_bits), burst.beat)
        fields = {"valid": arbiter.o.valid, "id": arbiter.owner, "addr": address, "len": burst.more}
        m.d.comb += [getattr(self.axi, channel + name).eq(value) for name, value in fields.items()]
        m.d.comb += arbiter.o.ready.eq(getattr(self.axi, channel + "ready"))
        return arbiter

    def _write_data(self, m: Module, order: Any) -> Value:
        """Sends beats in their addresses' order, without awaiting AWREADY. Returns if one goes."""
        axi, sources = self.axi, [port.beats for port in self.writes]
        owner = list(order.payload.owner) if sources[1:] else [Const(1)]
        free, offered, last = Signal(), Signal(), Signal()
        beat = register(self._bus.write_beat, "write_beat")
        # Whether the second beat or a later one is the last is known a beat ahead.
        within, ending, following = Signal(), Signal(), Signal(range(LONG_BURST_BEATS), init=1)
        m.d.comb += [
            free.eq(axi.wready | ~axi.wvalid),
            offered.eq(order.valid & pick(owner, [source.valid for source in sources])),
            last.eq(Mux(within, ending, order.payload.single)),
            order.ready.eq(free & offered & last),
            axi.wdata.eq(beat.data),
            axi.wstrb.eq(beat.strobe),
        ]
        for source, owns in zip(sources, owner, strict=True):
            m.d.comb += source.ready.eq(free & order.valid & owns)
        with m.If(free):
            offer = pick(owner, [source.payload for source in sources])
            m.d.sync += [axi.wvalid.eq(offered), axi.wlast.eq(last), beat.eq(offer)]
            with m.If(offered):
                m.d.sync += [
                    within.eq(~last),
                    ending.eq(following == order.payload.more),
                    following.eq(Mux(last, 1, following + 1)),
                ]
        return free & offered


def _owes(m: Module, arbiter: Arbiter, moved: Value, limit: int) -> Value:
    """Whether `limit` beats or more have been granted and have not moved, two cycles late."""
    excess = Signal(range(-limit - 1, (BATCH_BURSTS + 2) * LONG_BURST_BEATS), init=-limit)
    # A burst's beats less one, or -1 for none, so that a carry can stand for a beat not moving.
    more, stood = Signal(range(-1, LONG_BURST_BEATS), init=-1), Signal(init=1)
    m.d.sync += [
        more.eq(Mux(arbiter.taken, arbiter.more, -1)),
        stood.eq(~moved),
        excess.eq(excess + more + stood),
    ]
    return ~excess[-1]
