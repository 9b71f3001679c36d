"""Units behind an interconnect, and the memories and the monitor that their benches use."""

import itertools
import logging
from collections import defaultdict, deque

import cocotb
from amaranth import Cat, Module, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from cocotbext.axi import AxiBus, AxiRam

from ndpipe.hw.memory import Interconnect, ReadPort, WritePort

MEMORY_BYTES = 1 << 16
"""Every memory here repeats through the address space with this period."""


class Rig(wiring.Component):
    """Exposes `axi`, and each unit's ports but its link as `load0`, `load1`, ... `store0`, ..."""

    def __init__(self, bus, loads=(), stores=()):
        self.loads, self.stores = loads, stores
        self.interconnect = Interconnect(
            bus, readers=[unit.beats for unit in loads], writers=len(stores)
        )
        self.units = {f"load{number}": unit for number, unit in enumerate(loads)}
        self.units |= {f"store{number}": unit for number, unit in enumerate(stores)}
        members = {"axi": self.interconnect.signature.members["axi"]}
        for name, unit in self.units.items():
            ports = {key: port for key, port in unit.signature.members.items() if key != "port"}
            members[name] = Out(wiring.Signature(ports))
        super().__init__(members)

    def elaborate(self, platform):
        m = Module()
        m.submodules.interconnect = links = self.interconnect
        wiring.connect(m, links.axi, wiring.flipped(self.axi))
        for unit, link in zip(self.units.values(), [*links.reads, *links.writes], strict=True):
            wiring.connect(m, unit.port, link)
        for name, unit in self.units.items():
            m.submodules[name] = unit
            outer = getattr(self, name)
            wiring.connect(m, wiring.flipped(outer.i), unit.i)
            wiring.connect(m, unit.o, wiring.flipped(outer.o))
            if unit in self.stores:
                m.d.comb += [unit.flush.eq(outer.flush), outer.idle.eq(unit.idle)]
        return m


class Alone(wiring.Component):
    """One unit of any kind, with `axi` in place of its links to the interconnect."""

    def __init__(self, bus, unit):
        members = unit.signature.members
        reads, writes = (
            [k for k, each in members.items() if each.is_signature and type(each.signature) is kind]
            for kind in (ReadPort, WritePort)
        )
        self._unit, self._linked = unit, [*reads, *writes]
        shares = [getattr(unit, "beats", 0)] * len(reads)
        self._links = Interconnect(bus, readers=shares, writers=len(writes))
        others = {name: member for name, member in members.items() if name not in self._linked}
        super().__init__(others | {"axi": self._links.signature.members["axi"]})

    def elaborate(self, platform):
        m = Module()
        m.submodules.links, m.submodules.unit = links, unit = self._links, self._unit
        wiring.connect(m, links.axi, wiring.flipped(self.axi))
        for name, link in zip(self._linked, [*links.reads, *links.writes], strict=True):
            wiring.connect(m, getattr(unit, name), link)
        inner = {path: value for path, _, value in unit.signature.flatten(unit)}
        for path, member, outer in self.signature.flatten(self):
            if path in inner:
                m.d.comb += outer.eq(inner[path]) if member.flow == Out else inner[path].eq(outer)
        return m


class InLockstep(wiring.Component):
    """Stands for the clusters around a `LockstepUnit`. All streams' data lie side by side."""

    beats = 0

    def __init__(self, unit, lead):
        self._unit, self._lead = unit, lead
        ends = {"offsets": In(len(unit.offsets.as_value()))}
        for name, flow in (("i", In), ("o", Out)):
            fields = getattr(unit.sites[0], name).payload.shape().members
            fields = {
                k: bits * (len(unit.sites) if k == "data" else 1) for k, bits in fields.items()
            }
            ends[name] = flow(stream.Signature(data.StructLayout(fields)))
        others = {k: each for k, each in unit.signature.members.items() if k != "sites"}
        super().__init__(others | ends)

    def elaborate(self, platform):
        m = Module()
        m.submodules.unit = unit = self._unit
        first, starts = unit.sites[0], self.i.valid & self.i.ready
        valid, request = Signal(self._lead), self.i.payload
        for _ in range(self._lead):
            m.d.sync += (request := Signal.like(before := request)).eq(before)
        m.d.sync += valid.eq(Cat(starts, valid))
        m.d.comb += [first.i.valid.eq(valid[-1]), first.i.payload.eq(request)]
        m.d.comb += [self.i.ready.eq(first.room), unit.offsets.eq(self.offsets)]
        m.d.comb += self.o.valid.eq(first.o.valid)
        m.d.comb += self.o.payload.eq(Cat(site.o.payload for site in unit.sites))
        m.d.comb += [site.o.ready.eq(self.o.ready) for site in unit.sites]
        wiring.connect(m, unit.port, wiring.flipped(self.port))
        if hasattr(first, "reserve"):
            m.d.comb += Cat(site.i.payload.data for site in unit.sites).eq(request.data)
            m.d.comb += [first.reserve.eq(starts), unit.flush.eq(self.flush)]
            m.d.comb += self.idle.eq(unit.idle & ~valid.any())
        return m


def library_memory(tb, stall):
    """Attaches cocotbext-axi's RAM, pausing each channel with chance `stall`. Returns its bytes."""
    logging.getLogger("cocotb.dut").setLevel(logging.ERROR)
    contents = bytearray(tb.random.randbytes(MEMORY_BYTES))
    ram = AxiRam(AxiBus.from_prefix(tb.dut, "axi_"), tb.clock, tb.dut.rst, mem=contents)
    tb.stall_axi(ram, stall)
    return contents


class TimedMemory:
    """Takes everything at once and answers `latency` cycles later, which cocotbext-axi cannot.

    A read sees the bytes as they were at its address, and a write lands with its response. With
    `shuffle`, IDs overtake each other and their read beats interleave.
    """

    def __init__(self, tb, latency=32, shuffle=False):
        self.contents = bytearray(tb.random.randbytes(MEMORY_BYTES))
        self._tb, self._latency, self._shuffle = tb, latency, shuffle
        self._width = len(tb.dut.axi__wstrb)
        self._reads, self._writes = defaultdict(deque), defaultdict(deque)
        self._addresses, self._beats = deque(), []
        for channel in ("ar", "aw", "w"):
            tb[f"axi__{channel}ready"] = 1
        cocotb.start_soon(self._run())

    async def _run(self):
        tb = self._tb
        for now in itertools.count():
            await tb.tick()
            self._take(now + self._latency - 1)
            tb["axi__rvalid"] = beat = bool(answer := self._next(self._reads, now))
            if beat:
                tb["axi__rid"], tb["axi__rdata"], tb["axi__rlast"] = answer
            tb["axi__bvalid"] = written = bool(answer := self._next(self._writes, now))
            if written:
                tb["axi__bid"], address, beats = answer
                for place, (enabled, byte) in enumerate(itertools.chain(*beats), address):
                    if enabled:
                        self.contents[place] = byte

    def _take(self, due):
        tb, width = self._tb, self._width
        if tb["axi__arvalid"]:
            address, more = tb["axi__araddr"] % MEMORY_BYTES, tb["axi__arlen"]
            for beat in range(more + 1):
                word = int.from_bytes(self.contents[address + beat * width :][:width], "little")
                self._reads[tb["axi__arid"]].append((due, word, beat == more))
        if tb["axi__awvalid"]:
            self._addresses.append((tb["axi__awid"], tb["axi__awaddr"] % MEMORY_BYTES))
        if tb["axi__wvalid"]:
            strobe, word = tb["axi__wstrb"], tb["axi__wdata"].to_bytes(width, "little")
            self._beats.append([(strobe >> place & 1, byte) for place, byte in enumerate(word)])
            if tb["axi__wlast"]:
                owner, address = self._addresses.popleft()
                self._writes[owner].append((due, address, self._beats))
                self._beats = []

    def _next(self, queues, now):
        ready = [
            (queue[0][0], key) for key, queue in queues.items() if queue and queue[0][0] <= now
        ]
        if not ready or (self._shuffle and self._tb.random.random() < 0.3):
            return None
        _, owner = self._tb.random.choice(ready) if self._shuffle else min(ready)
        return (owner, *queues[owner].popleft()[1:])


class Monitor:
    """Checks the master's side of the bus, and lists bursts as (ID, address, beats).

    Write data may pause in a burst only for the `parts` that a beat is put together from.
    """

    def __init__(self, tb):
        self.reads, self.writes = [], []
        self._parts = getattr(tb.parameters, "parts", 1)
        self._tb = tb
        self._width = len(tb.dut.axi__wstrb)
        for channel, bursts in (("ar", self.reads), ("aw", self.writes)):
            cocotb.start_soon(self._addresses(channel, bursts))
        cocotb.start_soon(self._write_data())

    def beats(self, bursts):
        """The number of every beat in some bursts."""
        return [start // self._width + k for _, start, beats in bursts for k in range(beats)]

    async def _transfer(self, channel, names):
        """Waits out the handshake of an offer, which must stand meanwhile."""
        tb = self._tb
        names = [f"axi__{channel}{name}" for name in (*names, "valid")]
        offer = [tb[name] for name in names]
        while not tb[f"axi__{channel}ready"]:
            await tb.tick()
            assert [tb[name] for name in names] == offer, f"{channel} changed while waiting"
        return offer[:-1]

    async def _addresses(self, channel, bursts):
        tb = self._tb
        while True:
            await tb.tick()
            if tb[f"axi__{channel}valid"]:
                owner, address, more = await self._transfer(channel, ("id", "addr", "len"))
                assert address % 4096 + (more + 1) * self._width <= 4096, "crosses a 4 KiB edge"
                assert address // self._width % 64 + more < 64, "leaves its block"
                assert tb["axi__rready"] and tb["axi__bready"]
                bursts.append((owner, address, more + 1))

    async def _write_data(self):
        tb, last, paused = self._tb, True, 0
        while True:
            await tb.tick()
            if tb["axi__wvalid"]:
                _, strobe, last = await self._transfer("w", ("data", "strb", "last"))
                assert strobe, "a beat writes nothing"
                paused = 0
            else:
                paused += 1
                assert last or paused < self._parts, "the bus waits for data in mid-burst"


class Shape:
    """The requests of one unit, and what they mean."""

    def __init__(self, bus, size, alignment, lanes):
        self.bus, self.size, self.alignment, self.lanes = bus, size, alignment, lanes
        self.bytes = size * lanes
        self.stride = -(-self.bytes // alignment) * alignment
        self.all = (1 << lanes) - 1

    def __str__(self):
        return f"bus{self.bus.data_bits}-{self.lanes}x{self.size}-at{self.alignment}"

    def build(self, unit, **options):
        return unit(self.bus, size=self.size, alignment=self.alignment, lanes=self.lanes, **options)

    def requests(self, random, addresses):
        """Requests with all lanes enabled. They suit a store, and `for_load` a load."""
        return [
            {"address": address, "enable": self.all, "data": random.getrandbits(8 * self.bytes)}
            for address in addresses
        ]

    def stream(self, start, count):
        return range(start, start + count * self.stride, self.stride)

    def mixture(self, random, count, region=0):
        """Runs, repeats, overlaps, reversals and jumps, with masks, around the region's 4 KiB edge.

        Regions are 8 KiB apart, at the top of the address space.
        """
        edge = (1 << self.bus.address_bits) - 4096 - 8192 * region
        reach = min(40 * self.stride, 3000) // self.alignment
        addresses = []
        while len(addresses) < count:
            start = edge + self.alignment * random.randrange(-reach, reach)
            step = random.choice([self.stride] * 3 + [0, self.alignment, -self.stride])
            run = (start + step * k for k in range(random.choice([1, 2, 5, 20, 60])))
            addresses += [a for a in run if abs(a - edge) < 4096 - self.bytes]
        requests = self.requests(random, addresses[:count])
        for request in requests:
            if random.random() < 0.3:
                low, high = sorted(random.randrange(self.lanes + 1) for _ in range(2))
                masks = [0, random.getrandbits(self.lanes), (1 << high) - (1 << low)]
                request["enable"] = random.choice(masks)
            if not request["enable"]:
                request["address"] = random.getrandbits(self.bus.address_bits)
        return requests

    def enabled(self, request):
        """The place within the request, and the address, of each enabled byte."""
        places = (k for k in range(self.bytes) if request["enable"] >> k // self.size & 1)
        return [(place, request["address"] + place) for place in places]

    def beats(self, requests):
        """The beats that some requests touch."""
        width = self.bus.beat_bytes
        return {address // width for r in requests for _, address in self.enabled(r)}

    def check_answers(self, contents, requests, answers):
        for request, answer in zip(requests, answers, strict=True):
            got, places = answer["data"].to_bytes(self.bytes, "little"), self.enabled(request)
            expected = [contents[address % MEMORY_BYTES] for _, address in places]
            assert [got[place] for place, _ in places] == expected, request

    def written(self, contents, requests):
        """A copy of `contents` after some stores."""
        result = bytearray(contents)
        for request in requests:
            for place, address in self.enabled(request):
                result[address % MEMORY_BYTES] = request["data"] >> 8 * place & 0xFF
        return result


def for_load(requests):
    """The same requests without their data."""
    return [{"address": r["address"], "enable": r["enable"]} for r in requests]


async def flush(tb, source, store="store0"):
    """Waits until all that was sent to a store is in memory."""
    await source.drained()
    tb[f"{store}__flush"] = 1
    await tb.tick()
    while not tb[f"{store}__idle"]:
        await tb.tick()
    tb[f"{store}__flush"] = 0
