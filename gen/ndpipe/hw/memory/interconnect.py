"""Joins any number of readers and writers to one AXI4 master."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from ndpipe.hw.fifo import Fifo, ReservedFifo, count
from ndpipe.hw.levels import elapsed
from ndpipe.hw.memory.arbiter import BATCH_CYCLES, Arbiter
from ndpipe.hw.memory.buffer import ReadBuffer, pack
from ndpipe.hw.memory.bus import BURST_BEATS, LONG_BURST_BEATS, Bus, ReadPort, WritePort
from ndpipe.hw.memory.logic import register, words
from ndpipe.hw.turns import pick

_INCR = 0b01
_NORMAL_BUFFERABLE = 0b0011
_WRITE_BEATS_AHEAD = 8
"""Beats whose address may be out before them. It covers the way through the arbiter and queue."""
_WARY_CYCLES = 1000
"""How long reads and writes are kept apart after memory was last behind with its responses."""


def read_beats_ahead(bus: Bus) -> int:
    """Memory is crowded while it owes this many beats. That much latency is hidden."""
    return bus.latency + LONG_BURST_BEATS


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
    further ones gather in their units, and then all go out in one round. Writes can fall only
    between those rounds. A memory that moves both at once never falls behind with its write
    responses; when one does, writes gather too, and each round has first reads and then writes.
    The two sides hear of each other through registers, since they may lie a chip apart.

    `readers` gives each one's share of a `ReadBuffer` in beats, or 0 if it takes them as they come.

    Moves one address and one beat a cycle in each direction. Reader k and writer k use ID k, so the
    bus keeps each one's bursts in order. R and B are always ready, and every other AXI output comes
    from a register or is constant.
    """

    READ_LATENCY = 3
    """Cycles added to a read: winning a turn, the address register and the data register."""
    WRITE_LATENCY = 4 + Fifo.LATENCY
    """Cycles added to a write: the same three, and the way of its length to the write data."""

    reads: list[Any]
    writes: list[Any]
    axi: Any

    def __init__(self, bus: Bus, *, readers: Sequence[int], writers: int) -> None:
        self._bus, self._shares = bus, tuple(readers)
        self.id_bits = self.id_bits_for(len(readers), writers)
        super().__init__(
            {
                "reads": In(ReadPort(bus)).array(len(readers)),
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
        reading, writes_first = Signal(), Signal()
        crowded = self._read(m, reading, writes_first) if self.reads else Const(0)
        m.d.comb += [port.crowded.eq(crowded) for port in self.writes]
        if self.writes:
            self._write(m, reading, writes_first)
        for channel in ("ar", "aw"):
            m.d.comb += [
                getattr(self.axi, channel + "size").eq(self._bus.offset_bits),
                getattr(self.axi, channel + "burst").eq(_INCR),
                getattr(self.axi, channel + "cache").eq(_NORMAL_BUFFERABLE),
            ]
        return m

    def _read(self, m: Module, reading: Signal, writes_first: Value) -> Value:
        """Drives `reading`, while readers are being served. Returns whether they are held back."""
        axi, bus = self.axi, self._bus
        arbiter = self._addresses(m, "ar", self.reads)
        beat, failed = register(bus.data_bits, "read_beat"), register(1, "read_failed")
        most = sum(beats or BATCH_CYCLES * BURST_BEATS for beats in self._shares)
        excess = _excess(m, arbiter, axi.rvalid, read_beats_ahead(bus), most)
        # A memory that pauses between its beats is kept busy by fewer.
        crowding, crowded, idle = Signal(), Signal(), Signal()
        fluent = elapsed(m, "fluent", BURST_BEATS - 1, idle)
        m.d.sync += [
            beat.eq(axi.rdata),
            failed.eq(axi.rresp[1]),
            idle.eq(~axi.rvalid),
            crowded.eq(crowding),
            arbiter.crowded.eq(crowding | writes_first),
        ]
        m.d.comb += crowding.eq(~excess[-1] | (~fluent & (excess >= 8 - LONG_BURST_BEATS)))
        m.d.comb += arbiter.room.eq(1)
        m.d.comb += [arbiter.batching.eq(~fluent), reading.eq(arbiter.busy)]
        for number, port in enumerate(self.reads):
            m.d.sync += port.arrived.eq(axi.rvalid & (axi.rid == number))
            m.d.comb += port.crowded.eq(arbiter.crowded)
            if not self._shares[number]:
                m.d.comb += [port.data.eq(beat), port.error.eq(port.arrived & failed)]
        for k, numbers in enumerate(pack(self._shares)):
            buffer = ReadBuffer(bus.data_bits + 1, [self._shares[number] for number in numbers])
            m.submodules[f"buffer_{k}"] = buffer
            m.d.comb += buffer.incoming.eq(Cat(beat, failed))
            for place, port in enumerate(self.reads[number] for number in numbers):
                m.d.comb += [
                    buffer.arrived[place].eq(port.arrived),
                    buffer.wanted[place].eq(port.wanted),
                    port.granted.eq(buffer.granted[place]),
                    Cat(port.data, port.error).eq(buffer.outgoing),
                ]
        return crowded

    def _write(self, m: Module, reading: Value, writes_first: Signal) -> None:
        """Drives `writes_first`, while readers must wait for the next round."""
        axi = self.axi
        arbiter = self._addresses(m, "aw", self.writes)
        entry = {"owner": len(self.writes), "more": range(LONG_BURST_BEATS), "single": 1}
        m.submodules.order = order = ReservedFifo(data.StructLayout(entry).size, _WRITE_BEATS_AHEAD)
        sending = self._write_data(m, order.o, data.StructLayout(entry)(order.o.payload))
        # Choosing late lets a writer's next burst close in time to join its batch.
        most = (_WRITE_BEATS_AHEAD + 2) * LONG_BURST_BEATS
        early = Const(0)
        if self.writes[1:]:
            early = ~_excess(m, arbiter, sending, _WRITE_BEATS_AHEAD, most)[-1]
        limit = 2 * max(self._bus.latency, 2 * _WRITE_BEATS_AHEAD)
        excess = Signal(range(-limit, (BATCH_CYCLES + 8) * len(self.writes)), init=-limit)
        answered, turn = Signal(), register(len(self.writes), "last_turn")
        # It owes many more responses than its latency explains, or has done so lately.
        jammed, behind, reads_first = ~excess[-1], Signal(), Signal()
        recovered = elapsed(m, "recovered", _WARY_CYCLES, jammed)
        count(m, excess, arbiter.fresh, answered)
        more = arbiter.o.payload.more
        m.d.sync += [
            answered.eq(axi.bvalid),
            behind.eq(jammed | (behind & ~recovered)),
            turn.eq(arbiter.turn),
            reads_first.eq(behind & reading),
        ]
        m.d.comb += [
            writes_first.eq(jammed | (behind & arbiter.busy)),
            arbiter.crowded.eq(jammed),
            arbiter.batching.eq(behind),
            arbiter.room.eq(order.room & ~early & ~reads_first),
            order.reserve.eq(arbiter.taken),
            order.write.eq(arbiter.fresh),
            order.data.eq(Cat(turn, more, more == 0)),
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

    def _write_data(self, m: Module, order: Any, burst: Any) -> Value:
        """Sends beats in their addresses' order, without awaiting AWREADY. Returns if one goes."""
        axi, sources = self.axi, [port.beats for port in self.writes]
        owner = list(burst.owner) if sources[1:] else [Const(1)]
        free, offered, whole, last = Signal(), Signal(), Signal(), Signal()
        offer = self._bus.write_beat(pick(owner, [source.payload for source in sources]))
        # Whether the second beat or a later one is the last is known a beat ahead.
        within, ending, following = Signal(), Signal(), Signal(range(LONG_BURST_BEATS), init=1)
        m.d.comb += [
            free.eq(axi.wready | ~axi.wvalid),
            offered.eq(order.valid & pick(owner, [source.valid for source in sources])),
            whole.eq(offered & ~offer.partial),
            last.eq(Mux(within, ending, burst.single)),
            order.ready.eq(free & whole & last),
        ]
        for source, owns in zip(sources, owner, strict=True):
            m.d.comb += source.ready.eq(free & order.valid & owns)
        with m.If(free):
            m.d.sync += [axi.wvalid.eq(whole), axi.wlast.eq(last)]
            with m.If(whole):
                m.d.sync += [
                    within.eq(~last),
                    ending.eq(following == burst.more),
                    following.eq(Mux(last, 1, following + 1)),
                ]
        self._gather_beat(m, offer, free & offered)
        return free & whole

    def _gather_beat(self, m: Module, offer: Any, taken: Value) -> None:
        """The W register, which puts together a beat that comes in parts."""
        gathering, strobe = Signal(), register(len(offer.strobe), "strobe")
        held = [register(8, f"byte{k}") for k in range(len(strobe))]
        m.d.comb += [self.axi.wdata.eq(Cat(held)), self.axi.wstrb.eq(strobe)]
        with m.If(taken):
            m.d.sync += gathering.eq(offer.partial)
            m.d.sync += strobe.eq(offer.strobe | Mux(gathering, strobe, 0))
            for byte, new, enabled in zip(held, words(offer.data, 8), offer.strobe, strict=True):
                with m.If(enabled | ~gathering):
                    m.d.sync += byte.eq(new)


def _excess(m: Module, arbiter: Arbiter, moved: Value, limit: int, most: int) -> Value:
    """The beats, up to `most`, that have been granted and have not moved, less `limit`."""
    excess = Signal(range(-limit - 1, most + 1), init=-limit)
    # A burst's beats less one, or -1 for none, so that a carry can stand for a beat not moving.
    more, stood = Mux(arbiter.fresh, arbiter.o.payload.more, -1), Signal(init=1)
    m.d.sync += [stood.eq(~moved), excess.eq(excess + more + stood)]
    return excess
