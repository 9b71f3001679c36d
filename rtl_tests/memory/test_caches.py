"""The units that keep what they read: right under any timing, and sparing of the bus."""

import bench
import pytest
from memory_rig import MEMORY_BYTES, Alone, Monitor, Shape, TimedMemory, for_load

from ndpipe.hw.memory import Bus
from ndpipe.hw.memory.blocking import BlockingLoad
from ndpipe.hw.memory.cached import CachedLoad
from ndpipe.hw.memory.uniform import UniformLoad
from ndpipe.hw.memory.update import UpdateCache

TIMINGS = [(0, 0), (0.2, 0.6), (0.8, 0.1)]
"""Chances that requests pause and that answers stall."""


async def pulse(tb, name):
    tb[name] = 1
    await tb.tick()
    tb[name] = 0


async def read(tb, memory, source, sink, requests):
    source.send(for_load(requests))
    tb.parameters.shape.check_answers(memory.contents, requests, await sink.take(len(requests)))


def trust_everything(tb):
    """Tells the cache that the range of written pages is empty."""
    tb["written__0"] = {"lowest": 1, "highest": 0}


@bench.test(timing=TIMINGS)
async def cached_mixture(tb, timing):
    trust_everything(tb)
    memory, shape = TimedMemory(tb), tb.parameters.shape
    source, sink = tb.source("i", idle=timing[0]), tb.sink("o", stall=timing[1])
    for _ in range(2):
        await read(tb, memory, source, sink, shape.mixture(tb.random, 150))
        # A few lines stay in use while others push them out, across a page's edge.
        places = range(3000, 5000, shape.alignment)
        hot = tb.random.sample(places, 5)
        addresses = [tb.random.choice(tb.random.choice([hot, places])) for _ in range(150)]
        await read(tb, memory, source, sink, shape.requests(tb.random, addresses))
        memory.contents[:] = tb.random.randbytes(MEMORY_BYTES)
        await pulse(tb, "flush")


@bench.test()
async def cached_table_is_read_once_and_misses_overlap(tb):
    trust_everything(tb)
    memory, monitor, shape = TimedMemory(tb), Monitor(tb), tb.parameters.shape
    source, sink = tb.source("i"), tb.sink("o")
    places = range(0, tb.parameters.lines * shape.bus.beat_bytes - shape.bytes + 1, shape.alignment)
    requests = shape.requests(tb.random, tb.random.choices(places, k=200))
    await read(tb, memory, source, sink, requests)
    assert sorted(monitor.beats(monitor.reads)) == sorted(shape.beats(requests))
    steps = sum(len(shape.beats([request])) for request in requests)
    assert sink.cycles[-1] - source.cycles[0] <= steps + tb.parameters.latency


@bench.test()
async def cached_lines_in_written_pages_are_read_again(tb):
    trust_everything(tb)
    memory, monitor, shape = TimedMemory(tb), Monitor(tb), tb.parameters.shape
    source, sink = tb.source("i"), tb.sink("o")
    requests = shape.requests(tb.random, [8192] * 3)
    await read(tb, memory, source, sink, requests)
    tb["written__0"] = {"lowest": 3, "highest": 9}
    await read(tb, memory, source, sink, requests)
    assert len(monitor.beats(monitor.reads)) == len(shape.beats(requests))
    memory.contents[:] = tb.random.randbytes(MEMORY_BYTES)
    tb["written__0"] = {"lowest": 2, "highest": 2}
    await read(tb, memory, source, sink, requests)


@bench.test(timing=TIMINGS)
async def uniform_reads_once_a_launch(tb, timing):
    memory, monitor, shape = TimedMemory(tb), Monitor(tb), tb.parameters.shape
    source, sink = tb.source("i", idle=timing[0]), tb.sink("o", stall=timing[1])
    for _ in range(4):
        requests = shape.requests(tb.random, [shape.alignment * tb.random.randrange(999)] * 40)
        for request in requests:
            request["enable"] &= tb.random.getrandbits(shape.lanes)
            request["address"] += 0 if request["enable"] else tb.random.randrange(999)
        await read(tb, memory, source, sink, requests)
        assert sorted(monitor.beats(monitor.reads)) == sorted(shape.beats(requests))
        assert timing != (0, 0) or sink.cycles[-1] - sink.cycles[-10] == 9
        monitor.reads.clear()
        await pulse(tb, "flush")


async def add_in_place(tb, memory, ends, words, count):
    """Adds to random words, skipping some stores and some whole updates."""
    loads, answers, stores, tokens = ends
    wanted = bytearray(memory.contents)
    updates = [(4 * tb.random.choice(words), tb.random.random()) for _ in range(count)]
    loads.send({"address": address, "enable": luck > 0.1} for address, luck in updates)
    for address, luck in updates:
        (old,) = await answers.take(1)
        new = (old["data"] * 3 + 1) & 0xFFFFFFFF
        stores.send([{"address": address, "enable": luck > 0.3, "data": new}])
        assert luck <= 0.1 or old["data"].to_bytes(4, "little") == wanted[address : address + 4]
        if luck > 0.3:
            wanted[address : address + 4] = new.to_bytes(4, "little")
    await tokens.take(count)
    assert memory.contents == wanted


@bench.test(cycles=40_000, timing=TIMINGS)
async def updates_see_every_earlier_store(tb, timing):
    memory, monitor, (idle, stall) = TimedMemory(tb, 8), Monitor(tb), timing
    ends = (
        tb.source("load__i", idle=idle),
        tb.sink("load__o", stall=stall),
        tb.source("store__i", idle=idle),
        tb.sink("store__o", stall=stall),
    )
    await add_in_place(tb, memory, ends, range(3), 60)
    assert len(monitor.beats(monitor.reads)) <= 3
    for signal, words in (
        ("stale", range(40)),
        ("flush", range(40)),
        ("flush", range(0, 4000, 97)),
    ):
        memory.contents[:] = tb.random.randbytes(MEMORY_BYTES)
        await pulse(tb, signal)
        await add_in_place(tb, memory, ends, words, 120)


SHAPES = [
    Shape(Bus(128, 32), 4, 4, 1),
    Shape(Bus(64, 64), 4, 4, 3),
    pytest.param(Shape(Bus(32, 32), 1, 1, 5), marks=pytest.mark.slow),
    pytest.param(Shape(Bus(512, 32), 12, 4, 1), marks=pytest.mark.slow),
]
CACHED = [
    "cached_mixture",
    "cached_table_is_read_once_and_misses_overlap",
    "cached_lines_in_written_pages_are_read_again",
]


@pytest.mark.parametrize("lines", [16, pytest.param(128, marks=pytest.mark.slow)])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_cached_load(simulate, shape, lines):
    unit = shape.build(CachedLoad, lines=lines, watches=1)
    simulate(Alone(shape.bus, unit), tests=CACHED, shape=shape, lines=lines, latency=unit.latency)


@bench.test()
async def blocking_hits_are_quick(tb):
    trust_everything(tb)
    memory, monitor, shape = TimedMemory(tb), Monitor(tb), tb.parameters.shape
    source, sink = tb.source("i"), tb.sink("o")
    await read(tb, memory, source, sink, shape.requests(tb.random, [4096, 4096 + shape.stride]))
    assert len(monitor.reads) == 1
    assert sink.cycles[-1] - source.cycles[-1] == tb.parameters.latency


@bench.test(late=[1, 2, 3, 10, 36])
async def blocking_line_is_dropped_by_a_flush_while_it_comes(tb, late):
    trust_everything(tb)
    memory, shape = TimedMemory(tb), tb.parameters.shape
    source, sink = tb.source("i"), tb.sink("o")
    requests = shape.requests(tb.random, [4096])
    source.send(for_load(requests))
    for _ in range(late):
        await tb.tick()
    memory.contents[:] = tb.random.randbytes(MEMORY_BYTES)
    await pulse(tb, "flush")
    await sink.take(1)
    await read(tb, memory, source, sink, requests)


@bench.test(cycles=40_000, timing=TIMINGS[::2])
async def blocking_mixture(tb, timing):
    trust_everything(tb)
    memory, shape = TimedMemory(tb, 4), tb.parameters.shape
    source, sink = tb.source("i", idle=timing[0]), tb.sink("o", stall=timing[1])
    for written in ({"lowest": 1, "highest": 0}, {"lowest": 0, "highest": 0xFFFFF}):
        tb["written__0"] = written
        await read(tb, memory, source, sink, shape.mixture(tb.random, 100))
        memory.contents[:] = tb.random.randbytes(MEMORY_BYTES)


@pytest.mark.parametrize(
    ("shape", "lines"),
    [
        (Shape(Bus(128, 32), 1, 1, 1), 2),
        (Shape(Bus(64, 32), 2, 8, 3), 64),
        pytest.param(Shape(Bus(512, 32), 4, 4, 1), 64, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_blocking_load(simulate, shape, lines):
    unit = shape.build(BlockingLoad, lines=lines, line_beats=8, watches=1)
    tests = [name for name in globals() if name.startswith("blocking_")]
    simulate(Alone(shape.bus, unit), tests=tests, shape=shape, latency=unit.latency)


@bench.test()
async def rows_in_step_are_read_in_bursts_at_different_times(tb):
    trust_everything(tb)
    memory, monitor, shape = TimedMemory(tb), Monitor(tb), tb.parameters.shape
    source, sink = tb.source("i"), tb.sink("o")
    rows, misses = range(256, 8 * 1024, 1024), []
    for column in range(0, 128, 4):
        before = len(monitor.reads)
        await read(tb, memory, source, sink, shape.requests(tb.random, [r + column for r in rows]))
        misses.append(len(monitor.reads) - before)
    assert {beats for _, _, beats in monitor.reads} == {4}
    assert misses[4::4] == [2] * 7 and sum(misses) == 8 + 2 * 7


@pytest.mark.parametrize("staggered", [False, True])
def test_lines_of_several_beats(simulate, staggered):
    shape = SHAPES[0]
    unit = shape.build(
        CachedLoad, lines=128 if staggered else 16, line_beats=4, watches=1, staggered=staggered
    )
    tests = ["cached_mixture"] + ["rows_in_step_are_read_in_bursts_at_different_times"] * staggered
    simulate(Alone(shape.bus, unit), tests=tests, shape=shape)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_uniform_load(simulate, shape):
    unit = shape.build(UniformLoad)
    simulate(Alone(shape.bus, unit), tests="uniform_reads_once_a_launch", shape=shape)


@pytest.mark.parametrize("lines", [0, 16])
@pytest.mark.parametrize("words", [16, pytest.param(2048, marks=pytest.mark.slow)])
def test_update_cache(simulate, words, lines):
    bus = Bus(128, 32)
    unit = UpdateCache(bus, size=4, words=words, lines=lines)
    simulate(Alone(bus, unit), tests="updates_see_every_earlier_store", parts=4)
