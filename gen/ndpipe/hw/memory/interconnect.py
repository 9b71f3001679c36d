"""Joins any number of readers and writers to one AXI4 master."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from ndpipe.hw.fifo import Fifo
from ndpipe.hw.memory.bus import BURST_BEATS, Bus, ReadPort, WritePort
from ndpipe.hw.memory.logic import choose, lowest, register

_INCR = 0b01
_NORMAL_BUFFERABLE = 0b0011
_ADDRESSES_AHEAD = 8
"""Write bursts whose address may be out before their data. It covers the way through the queue."""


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
    """Gives readers turns at the AR channel and writers at AW, one burst each, round-robin.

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
        self.id_bits = ceil_log2(max(readers, writers, 2))
        super().__init__(
            {
                "reads": In(ReadPort(bus)).array(readers),
                "writes": In(WritePort(bus)).array(writers),
                "axi": Out(axi_signature(bus, self.id_bits)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        axi = self.axi
        m.d.comb += [axi.rready.eq(1), axi.bready.eq(1)]
        for channel in ("ar", "aw"):
            m.d.comb += [
                getattr(axi, channel + "size").eq(self._bus.offset_bits),
                getattr(axi, channel + "burst").eq(_INCR),
                getattr(axi, channel + "cache").eq(_NORMAL_BUFFERABLE),
            ]
        if self.reads:
            self._addresses(m, "ar", [port.bursts for port in self.reads], Const(1))
            beat = register(self._bus.data_bits, "read_beat")
            m.d.sync += beat.eq(axi.rdata)
            for number, port in enumerate(self.reads):
                own = axi.rvalid & (axi.rid == number)
                m.d.sync += [port.arrived.eq(own), port.error.eq(own & axi.rresp[1])]
                m.d.comb += port.data.eq(beat)
        if self.writes:
            entry = {"owner": range(len(self.writes)), "more": range(BURST_BEATS)}
            m.submodules.order = order = Fifo(data.StructLayout(entry), _ADDRESSES_AHEAD)
            bursts = [port.bursts for port in self.writes]
            turn, taken = self._addresses(m, "aw", bursts, order.i.ready)
            m.d.comb += [
                order.i.valid.eq(taken),
                order.i.payload.owner.eq(turn),
                order.i.payload.more.eq(choose(turn, [burst.payload.more for burst in bursts])),
            ]
            self._write_data(m, order.o)
            for number, port in enumerate(self.writes):
                own = axi.bvalid & (axi.bid == number)
                m.d.sync += [port.written.eq(own), port.error.eq(own & axi.bresp[1])]
        return m

    def _addresses(
        self, m: Module, channel: str, sources: Sequence[Any], room: Value
    ) -> tuple[Value, Value]:
        """Drives an address channel. Returns whose turn it is, and whether a burst is taken."""
        out = {name: getattr(self.axi, channel + name) for name in ("id", "addr", "len", "valid")}
        turn = Signal(range(len(sources)), name=f"{channel}_turn")
        free, taken = Signal(name=f"{channel}_free"), Signal(name=f"{channel}_taken")
        asking = Signal(len(sources), name=f"{channel}_asking")
        burst = register(self._bus.burst, f"{channel}_burst")
        owner = register(len(turn), f"{channel}_owner")
        m.d.comb += [
            asking.eq(Cat(source.valid for source in sources)),
            free.eq(getattr(self.axi, channel + "ready") | ~out["valid"]),
            taken.eq(free & room & choose(turn, [source.valid for source in sources])),
            out["id"].eq(owner),
            out["addr"].eq(Cat(Const(0, self._bus.offset_bits), burst.beat)),
            out["len"].eq(burst.more),
        ]
        for number, source in enumerate(sources):
            m.d.comb += source.ready.eq(free & room & (turn == number))
        with m.If(free):
            chosen = choose(turn, [source.payload for source in sources])
            m.d.sync += [out["valid"].eq(taken), burst.eq(chosen), owner.eq(turn)]
        if len(sources) > 1:
            # The turn is settled a cycle ahead. An offer stands until it is taken, so a turn is
            # wasted only on the last winner, and only when nobody else was asking.
            later = Signal.like(asking, name=f"{channel}_later")
            m.d.comb += later.eq(asking & Cat(turn < number for number in range(len(sources))))
            with m.If(free & room & later.any()):
                m.d.sync += turn.eq(lowest(later))
            with m.Elif(free & room & asking.any()):
                m.d.sync += turn.eq(lowest(asking))
        return turn, taken

    def _write_data(self, m: Module, order: Any) -> None:
        """Sends beats in the order of their addresses, without waiting for AWREADY."""
        axi, owner = self.axi, order.payload.owner
        free, offered, last = Signal(), Signal(), Signal()
        sent, beat = Signal(range(BURST_BEATS)), register(self._bus.write_beat, "write_beat")
        sources = [port.beats for port in self.writes]
        m.d.comb += [
            free.eq(axi.wready | ~axi.wvalid),
            offered.eq(order.valid & choose(owner, [source.valid for source in sources])),
            # Counted here, because a flag beside the data would leave block RAM too late to use.
            last.eq(sent == order.payload.more),
            order.ready.eq(free & offered & last),
            axi.wdata.eq(beat.data),
            axi.wstrb.eq(beat.strobe),
        ]
        for number, source in enumerate(sources):
            m.d.comb += source.ready.eq(free & order.valid & (owner == number))
        with m.If(free):
            offer = choose(owner, [source.payload for source in sources])
            m.d.sync += [axi.wvalid.eq(offered), axi.wlast.eq(last), beat.eq(offer)]
            with m.If(offered):
                m.d.sync += sent.eq(Mux(last, 0, sent + 1))
