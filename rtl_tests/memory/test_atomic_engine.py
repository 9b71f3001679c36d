# amaranth: UnusedElaboratable=no
"""AtomicSite and AtomicEngine behind an interconnect, against a byte array."""

from functools import partial

import bench
import cocotb
import pytest
from amaranth import Module
from amaranth.lib import wiring
from amaranth.lib.wiring import Out
from atomic_reference import OPERATIONS, perform, some_operand
from memory_rig import Monitor, TimedMemory

from ndpipe.hw.atomics import Atomic, AtomicEngine, AtomicSite, RegisterEngine
from ndpipe.hw.memory import Bus, Interconnect

COMPLETION = AtomicEngine.COMPLETION_LATENCY + 2 * Bus.latency


class EngineRig(wiring.Component):
    """Site 0 is acknowledged. Each shows its link's `taken` and errors beside its own ports."""

    def __init__(self, bus, atomics, engine=AtomicEngine):
        self.sites = [AtomicSite(bus, kind, acknowledged=k == 0) for k, kind in enumerate(atomics)]
        self.engine = engine(bus, atomics)
        self.interconnect = Interconnect(bus, readers=[0], writers=1)
        members = {"axi": self.interconnect.signature.members["axi"], "taken": Out(len(atomics))}
        for k, site in enumerate(self.sites):
            ports = {key: port for key, port in site.signature.members.items() if key != "port"}
            members[f"site{k}"] = Out(wiring.Signature(ports | {"errors": Out(2)}))
        super().__init__(members)

    def elaborate(self, platform):
        m = Module()
        m.submodules += [self.interconnect, self.engine, *self.sites]
        wiring.connect(m, self.interconnect.axi, wiring.flipped(self.axi))
        wiring.connect(m, self.engine.read, self.interconnect.reads[0])
        wiring.connect(m, self.engine.write, self.interconnect.writes[0])
        for k, site in enumerate(self.sites):
            outer, port = getattr(self, f"site{k}"), site.port
            wiring.connect(m, port, self.engine.sites[k])
            wiring.connect(m, wiring.flipped(outer.i), site.i)
            wiring.connect(m, site.o, wiring.flipped(outer.o))
            m.d.comb += outer.idle.eq(site.idle)
            m.d.comb += self.taken[k].eq(port.requests.valid & port.requests.ready)
            m.d.sync += outer.errors.eq(outer.errors | port.read_error | port.write_error << 1)
        return m


def at(address, data=1):
    return {"address": address, "enable": 1, "data": data}


def word(memory, address, size=4):
    return int.from_bytes(memory.contents[address : address + size], "little")


async def settle(tb):
    await tb.tick(2)
    while not all(tb[f"site{k}__idle"] for k in range(len(tb.parameters.atomics))):
        await tb.tick()


@bench.test(cycles=40_000, reach=[1, 16, 400])
async def behaves_as_if_one_at_a_time(tb, reach):
    atomics, rng = tb.parameters.atomics, tb.random
    memory = TimedMemory(tb, latency=rng.choice([2, 50]), shuffle=True)
    Monitor(tb)
    contents, expected = bytearray(memory.contents), [[] for _ in atomics]
    sent = [[] for _ in atomics]
    for _ in range(240 // len(atomics)):
        for requests, kind in zip(sent, atomics, strict=True):
            address = 4088 + rng.randrange(reach) & -kind.size
            requests.append(at(address, some_operand(rng, contents, kind, address)))
            requests[-1]["enable"] = rng.random() < 0.8
    pending = [iter([r for r in requests if r["enable"]]) for requests in sent]

    async def follow():
        while True:
            await tb.tick()
            if taken := tb["taken"]:
                k = taken.bit_length() - 1
                request = next(pending[k])
                expected[k].append(
                    perform(contents, atomics[k], request["address"], request["data"])
                )

    cocotb.start_soon(follow())
    for k, requests in enumerate(sent):
        tb.source(f"site{k}__i", idle=0.3).send(requests)
    sinks = [tb.sink(f"site{k}__o", stall=0.3) for k in range(len(atomics))]
    for k, (sink, requests) in enumerate(zip(sinks, sent, strict=True)):
        answers = zip(await sink.take(len(requests)), requests, strict=True)
        assert [answer["data"] for answer, r in answers if r["enable"]] == expected[k]
    await settle(tb)
    assert memory.contents == contents


EVERY = [Atomic(name, (4, 8)[k % 2]) for k, name in enumerate(OPERATIONS)]
MIXED = [Atomic("add", 8), Atomic("sub", 4), Atomic("cmpxchg", 4)]


@pytest.mark.parametrize(
    ("bus", "atomics"),
    [
        (Bus(32, 32), MIXED),
        pytest.param(Bus(128, 64), EVERY, marks=pytest.mark.slow),
        pytest.param(Bus(32, 32), MIXED[1:], marks=pytest.mark.slow),
        pytest.param(Bus(64, 32), MIXED, marks=pytest.mark.slow),
        pytest.param(Bus(512, 32), MIXED[1:], marks=pytest.mark.slow),
    ],
)
def test_random_traffic(simulate, bus, atomics):
    simulate(EngineRig(bus, atomics), tests="behaves_as_if_one_at_a_time", atomics=atomics)


@pytest.mark.parametrize(
    ("bus", "engine", "atomics"),
    [
        (Bus(64, 32), RegisterEngine, MIXED[1:]),
        pytest.param(Bus(64, 64), RegisterEngine, MIXED[:1], marks=pytest.mark.slow),
        pytest.param(Bus(64, 32), partial(AtomicEngine, slots=16), MIXED, marks=pytest.mark.slow),
    ],
)
def test_small_engines(simulate, bus, engine, atomics):
    simulate(EngineRig(bus, atomics, engine), tests="behaves_as_if_one_at_a_time", atomics=atomics)


# The benches below have an add at site 0 and at site 1, and an xchg at site 2.


@bench.test()
async def a_counter_takes_one_a_cycle_and_one_read(tb):
    memory, monitor = TimedMemory(tb), Monitor(tb)
    start = word(memory, 64)
    tb.source("site1__i").send([at(64)] * 200)
    sink = tb.sink("site1__o")
    assert await sink.take(200) == [{"data": (start + k) % (1 << 32)} for k in range(200)]
    assert sink.cycles[-1] < 200 + COMPLETION
    await settle(tb)
    assert len(monitor.reads) == 1
    assert len(monitor.writes) <= 200 // 8 + 2


@bench.test()
async def an_acknowledged_answer_follows_the_write_and_leaves_no_copy(tb):
    memory = TimedMemory(tb)
    source, sink = tb.source("site0__i"), tb.sink("site0__o")
    for stored in (5, 70, 900):
        memory.contents[64:68] = stored.to_bytes(4, "little")
        source.send([at(64)])
        assert await sink.take(1) == [{"data": stored}]
        assert word(memory, 64) == stored + 1
    assert 2 * Bus.latency < sink.cycles[0] - source.cycles[0] < tb.parameters.latency + 4


@bench.test()
async def pollers_neither_undo_nor_miss_a_plain_store(tb):
    memory, monitor = TimedMemory(tb), Monitor(tb)
    memory.contents[64:68] = (1).to_bytes(4, "little")
    tb.source("site2__i").send([at(64)] * 2 * AtomicEngine.FRESH_AFTER)
    sink = tb.sink("site2__o")
    await tb.tick(60)
    memory.contents[64:68] = bytes(4)
    while not monitor.writes:
        await tb.tick()
    assert tb.cycle < AtomicEngine.FRESH_AFTER + 2 * COMPLETION
    await tb.tick(4)
    assert sink.items.count({"data": 0}) == 1


@bench.test(channel=["r", "b"])
async def a_bus_error_reaches_the_sites_that_it_concerns(tb, channel):
    _, monitor = TimedMemory(tb), Monitor(tb)
    sources = [tb.source(f"site{k}__i") for k in range(3)]
    for k in range(3):
        tb.sink(f"site{k}__o")
    tb[f"axi__{channel}resp"] = 2
    for source in sources[:2]:
        source.send([at(64)])
    await tb.tick(4)
    await settle(tb)
    assert len(monitor.writes) == (channel == "b")
    tb[f"axi__{channel}resp"] = 0
    sources[2].send([at(64)])
    await tb.tick(4)
    await settle(tb)
    error = {"r": 1, "b": 2}[channel]
    assert [tb[f"site{k}__errors"] for k in range(3)] == [error, error, 0]


@pytest.mark.parametrize("engine", [AtomicEngine, RegisterEngine])
def test_timing_and_errors(simulate, engine):
    atomics = [Atomic("add", 4), Atomic("add", 4), Atomic("xchg", 4)]
    tests = [
        "a_counter_takes_one_a_cycle_and_one_read",
        "an_acknowledged_answer_follows_the_write_and_leaves_no_copy",
        "pollers_neither_undo_nor_miss_a_plain_store",
        "a_bus_error_reaches_the_sites_that_it_concerns",
    ]
    rig = EngineRig(Bus(128, 32), atomics, engine)
    simulate(rig, tests=tests, atomics=atomics, latency=rig.sites[0].latency)
