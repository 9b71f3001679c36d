"""Throughput, bursts, latency and ordering of loads and stores, on a memory 32 cycles away."""

import bench
import pytest
from memory_rig import MEMORY_BYTES, Monitor, Rig, Shape, TimedMemory, flush, for_load

from ndpipe.hw.memory import BURST_BEATS, LONG_BURST_BEATS, Bus, Load, Store

COUNT = 256
UNITS = ("load0", "store0", "store1")
"""A load, a store and an acknowledged store."""


async def run(tb, requests):
    """Gives each unit the same requests in turn, checking data, rate and latency.

    Returns the bursts of each.
    """
    shape = tb.parameters.shape
    memory, monitor = TimedMemory(tb), Monitor(tb)
    for unit, latency in zip(UNITS, tb.parameters.latencies, strict=True):
        memory.contents[:] = tb.random.randbytes(MEMORY_BYTES)
        expected = shape.written(memory.contents, requests)
        source, sink = tb.source(f"{unit}__i"), tb.sink(f"{unit}__o")
        source.send(for_load(requests) if unit == "load0" else requests)
        answers = await sink.take(len(requests))
        if unit == "load0":
            shape.check_answers(memory.contents, requests, answers)
        else:
            await flush(tb, source, unit)
            assert memory.contents == expected
        # A first request that straddles has nobody to share its first beat with.
        assert source.cycles[-1] - source.cycles[0] <= len(requests), unit
        waits = [out - taken for taken, out in zip(source.cycles, sink.cycles, strict=True)]
        assert max(waits) <= latency, unit
    return [monitor.reads, *([b for b in monitor.writes if b[0] == owner] for owner in (0, 1))]


@bench.test(aligned=[True, False])
async def a_stream_moves_each_beat_once(tb, aligned):
    shape = tb.parameters.shape
    start = 4096 if aligned else 4096 - 3 * shape.alignment
    requests = shape.requests(tb.random, shape.stream(start, COUNT))
    beats = shape.beats(requests)
    blocks = len({beat // BURST_BEATS for beat in beats})
    reads, writes, awaited = await run(tb, requests)
    for bursts in (reads, writes, awaited):
        assert sum(length for _, _, length in bursts) == len(beats)
    assert len(writes) == blocks
    assert len(reads) <= len(awaited) <= max(blocks, COUNT // 32 + 1)


@bench.test()
async def one_address_takes_few_bursts(tb):
    requests = tb.parameters.shape.requests(tb.random, [4096] * 3 * COUNT)
    for bursts in await run(tb, requests):
        assert 2 <= len(bursts) <= 3 * COUNT // 32


@bench.test()
async def each_row_is_a_burst(tb):
    shape = tb.parameters.shape
    addresses = [a for row in range(COUNT // 16) for a in shape.stream(2048 * row, 16)]
    for bursts in await run(tb, shape.requests(tb.random, addresses)):
        assert len(bursts) == COUNT // 16


@bench.test()
async def scattered_requests_take_a_burst_each(tb):
    addresses = tb.random.sample(range(0, MEMORY_BYTES, 128), COUNT)
    for bursts in await run(tb, tb.parameters.shape.requests(tb.random, addresses)):
        assert len(bursts) == COUNT


@bench.test()
async def disabled_requests_leave_a_burst_open(tb):
    shape = tb.parameters.shape
    requests = []
    for request in shape.requests(tb.random, shape.stream(shape.alignment, 4)):
        requests += [request, *[{"address": 0x7770, "enable": 0, "data": 0}] * 6]
    for bursts in await run(tb, requests):
        assert len(bursts) == 1


@bench.test()
async def disabled_requests_cannot_hold_a_burst_open_for_ever(tb):
    requests = tb.parameters.shape.requests(tb.random, [0] * 150)
    for request in requests[1:]:
        request["enable"] = 0
    for bursts in await run(tb, requests):
        assert len(bursts) == 1


@bench.test()
async def a_lone_request_is_quick(tb):
    TimedMemory(tb)
    requests = tb.parameters.shape.requests(tb.random, [0])
    asked, answers = tb.source("load0__i").send(for_load(requests)), tb.sink("load0__o")
    await answers.take(1)
    given = tb.source("store0__i").send(requests)
    await flush(tb, given)
    assert answers.cycles[0] - asked.cycles[0] <= 32 + 21
    assert tb.cycle - given.cycles[0] <= 32 + 18


@bench.test()
async def a_load_sees_every_store_acknowledged_before_it(tb):
    """One word counts up while a load polls it, merging as much as it may."""
    shape = tb.parameters.shape
    TimedMemory(tb, latency=3).contents[: shape.bytes] = bytes(shape.bytes)
    request = {"address": 0, "enable": shape.all}
    tb.source("store1__i", idle=0.8).send(request | {"data": n + 1} for n in range(80))
    asked = tb.source("load0__i", idle=0.2).send([request] * 350)
    tokens = tb.sink("store1__o")
    answers = await tb.sink("load0__o").take(350)
    for cycle, answer in zip(asked.cycles, answers, strict=True):
        assert answer["data"] >= sum(acknowledged <= cycle for acknowledged in tokens.cycles)
    assert answers[-1]["data"] > 20


@bench.test()
async def volatile_never_merges(tb):
    shape = tb.parameters.shape
    requests = shape.requests(tb.random, [0] * 20 + list(shape.stream(0, 100)))
    beats = [request["address"] // shape.bus.beat_bytes for request in requests]
    for bursts in await run(tb, requests):
        assert [burst[1:] for burst in bursts] == [(b * shape.bus.beat_bytes, 1) for b in beats]


@bench.test(cycles=20_000, blocked=[False, True])
async def backlog_loses_nothing(tb, blocked):
    """Fills every queue: with scattered bursts to a far memory, or a stream to one that is shut."""
    shape = tb.parameters.shape
    count = 600
    if blocked:
        addresses = shape.stream(shape.alignment, count)
    else:
        addresses = [tb.random.randrange(0, 0x4000, shape.alignment) for _ in range(count)]
    loads = shape.requests(tb.random, addresses)
    stores = [request | {"address": request["address"] + 0x8000} for request in loads]
    asked, answers = tb.source("load0__i").send(for_load(loads)), tb.sink("load0__o")
    given = tb.source("store0__i").send(stores)
    tb.sink("store0__o")
    if blocked:
        await tb.tick(count)
    memory = TimedMemory(tb, latency=32 if blocked else count)
    expected = shape.written(memory.contents, stores)
    if not blocked:
        await tb.tick(count)
    assert len(asked.cycles) < count and len(given.cycles) < count
    shape.check_answers(memory.contents, loads, await answers.take(count))
    await flush(tb, given)
    assert memory.contents == expected


@bench.test(start=[0x0F00, 0xFFFF_F104, 0xFFFF_FFFF_FFFF_0F04])
async def a_backlog_makes_long_bursts(tb, start):
    """Across 4 KiB edges, the 4 GiB edge and near the top, to a memory that is shut at first."""
    shape = tb.parameters.shape
    monitor = Monitor(tb)
    loads = shape.requests(tb.random, shape.stream(start, 200))
    stores = [request | {"address": request["address"] + 0x8000} for request in loads]
    tb.source("load0__i").send(for_load(loads))
    given, answers = tb.source("store0__i").send(stores), tb.sink("load0__o")
    tb.sink("store0__o")
    await tb.tick(250)
    memory = TimedMemory(tb)
    expected = shape.written(memory.contents, stores)
    shape.check_answers(memory.contents, loads, await answers.take(len(loads)))
    await flush(tb, given)
    assert memory.contents == expected
    for bursts, requests in ((monitor.reads, loads), (monitor.writes, stores)):
        assert monitor.beats(bursts) == sorted(shape.beats(requests))
        assert [beats for _, _, beats in bursts].count(LONG_BURST_BEATS) >= 2


def simulate_units(simulate, shape, tests, volatile=False):
    load = shape.build(Load, volatile=volatile, beats=256)
    options = {"volatile": volatile, "depth": 256}
    stores = [shape.build(Store, acknowledged=ack, **options) for ack in (False, True)]
    latencies = [unit.latency for unit in (load, *stores)]
    simulate(Rig(shape.bus, [load], stores), tests=tests, shape=shape, latencies=latencies)


@pytest.mark.parametrize(
    "shape",
    [
        Shape(Bus(128, 32), size=4, alignment=4, lanes=1),
        Shape(Bus(32, 32), size=4, alignment=4, lanes=1),
        Shape(Bus(512, 32), size=4, alignment=4, lanes=8),
        Shape(Bus(128, 32), size=1, alignment=1, lanes=16),
    ],
    ids=str,
)
def test_one_request_a_cycle(simulate, shape):
    tests = [
        "a_stream_moves_each_beat_once",
        "one_address_takes_few_bursts",
        "each_row_is_a_burst",
        "scattered_requests_take_a_burst_each",
        "disabled_requests_leave_a_burst_open",
        "disabled_requests_cannot_hold_a_burst_open_for_ever",
        "a_lone_request_is_quick",
        "a_load_sees_every_store_acknowledged_before_it",
    ]
    simulate_units(simulate, shape, tests)


def test_volatile(simulate):
    shape = Shape(Bus(128, 32), size=4, alignment=4, lanes=1)
    simulate_units(simulate, shape, ["volatile_never_merges"], volatile=True)


def test_long_bursts(simulate):
    shape = Shape(Bus(512, 64), size=4, alignment=4, lanes=16)
    simulate_units(simulate, shape, ["a_backlog_makes_long_bursts"])


def test_backlog(simulate):
    shape = Shape(Bus(64, 32), size=4, alignment=4, lanes=2)
    simulate_units(simulate, shape, ["backlog_loses_nothing"])
