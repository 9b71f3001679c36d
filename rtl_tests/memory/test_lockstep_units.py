"""Streams that share one address move their own elements, at any distance from each other."""

from types import SimpleNamespace

import bench
import pytest
from memory_rig import (
    MEMORY_BYTES,
    Alone,
    InLockstep,
    Monitor,
    Shape,
    TimedMemory,
    for_load,
    library_memory,
)

from ndpipe.hw.memory import Bus
from ndpipe.hw.memory.lockstep import rows_for
from ndpipe.hw.memory.lockstep_load import LockstepLoad
from ndpipe.hw.memory.lockstep_store import LockstepStore


def set_offsets(tb, offsets):
    tb["offsets"] = sum(offset % (1 << 32) << 32 * k for k, offset in enumerate(offsets[1:]))


def check(tb, contents, offsets, requests, answers):
    shape = tb.parameters.shape
    for k, offset in enumerate(offsets):
        moved = [request | {"address": request["address"] + offset} for request in requests]
        own = [
            {"data": a["data"] >> 8 * shape.bytes * k & (1 << 8 * shape.bytes) - 1} for a in answers
        ]
        shape.check_answers(contents, moved, own)


@bench.test(stall=[0.0, 0.8], cycles=30_000)
async def any_requests_get_their_elements(tb, stall):
    shape, streams = tb.parameters.shape, tb.parameters.streams
    memory, monitor = TimedMemory(tb, latency=tb.parameters.latency, shuffle=True), Monitor(tb)
    offsets = [0, *(shape.bytes * tb.random.randrange(-4000, 0) for _ in range(streams - 1))]
    set_offsets(tb, offsets)
    await tb.tick()
    disabled = [{"address": 0, "enable": 0}] * 300
    requests = for_load(shape.mixture(tb.random, 150))
    requests += for_load(shape.requests(tb.random, shape.stream(1 << 20, 300)))
    requests += [*disabled, requests[-1], *disabled[:3]]
    tb.source("i", idle=0.1).send(requests)
    answers = await tb.sink("o", stall=stall).take(len(requests))
    check(tb, memory.contents, offsets, requests, answers)
    enabled = [request for request in requests if request["enable"]]
    wanted = {
        (r["address"] + offset) // shape.bus.beat_bytes for r in enabled for offset in offsets
    }
    assert set(monitor.beats(monitor.reads)) == wanted


@bench.test()
async def streams_keep_the_bus_or_the_unit_busy(tb):
    shape, streams = tb.parameters.shape, tb.parameters.streams
    memory, monitor, count = TimedMemory(tb), Monitor(tb), 2048
    offsets = [k * MEMORY_BYTES // 16 for k in range(streams)]
    set_offsets(tb, offsets)
    await tb.tick()
    requests = for_load(shape.requests(tb.random, shape.stream(0, count)))
    tb.source("i").send(requests)
    sink = tb.sink("o")
    check(tb, memory.contents, offsets, requests, await sink.take(count))
    beats = streams * count * shape.bytes // shape.bus.beat_bytes
    assert len(monitor.beats(monitor.reads)) == beats
    turns = -(-streams * shape.bytes // shape.bus.beat_bytes)
    assert sink.cycles[-1] - sink.cycles[0] < 1.1 * turns * count


async def store(tb, memory, offsets, requests, *, idle=0.0):
    """Checks memory as soon as the unit is idle. Returns the source."""
    shape, expected = tb.parameters.shape, memory.contents
    set_offsets(tb, offsets)
    await tb.tick()
    for request in requests:
        request["data"] = tb.random.getrandbits(8 * shape.bytes * len(offsets))
    for k, offset in enumerate(offsets):
        moved = (
            r | {"address": r["address"] + offset, "data": r["data"] >> 8 * shape.bytes * k}
            for r in requests
        )
        expected = shape.written(expected, moved)
    source = tb.source("i", idle=idle).send(requests)
    await source.drained()
    await tb.tick(2)
    while not tb["idle"]:
        await tb.tick()
    assert memory.contents == expected
    return source


@bench.test(kind=["plain", "flushed", "slow"], cycles=60_000)
async def any_requests_store_their_elements(tb, kind):
    flush, slow = kind == "flushed", kind == "slow"
    shape, streams = tb.parameters.shape, tb.parameters.streams
    memory = SimpleNamespace(contents=library_memory(tb, 0.8)) if slow else TimedMemory(tb, 2)
    _, tokens, tb["flush"] = Monitor(tb), tb.sink("o", stall=0.2), flush
    offsets = [-4000 * k - (k and shape.bytes * tb.random.randrange(8)) for k in range(streams)]
    requests = shape.mixture(tb.random, 150)
    for request in requests:
        request["address"] = (
            (1 << 20) - 1000 + request["address"] % 2048 // shape.bytes * shape.bytes
        )
    requests += shape.requests(tb.random, shape.stream((1 << 20) - 1000, 2400 // shape.bytes))
    requests += [{"address": 0, "enable": 0} for _ in range(600)] + [dict(requests[-1])]
    await store(tb, memory, offsets, requests, idle=0.1)
    await tokens.take(len(requests))


@bench.test()
async def streams_of_stores_keep_the_unit_busy(tb):
    shape, streams = tb.parameters.shape, tb.parameters.streams
    memory, monitor, count = TimedMemory(tb), Monitor(tb), 4096 // shape.bytes
    tb.sink("o")
    requests = shape.requests(tb.random, shape.stream(0, count))
    source = await store(tb, memory, [4096 * k for k in range(streams)], requests)
    assert len(monitor.beats(monitor.writes)) == streams * 4096 // shape.bus.beat_bytes
    turns = -(-streams * shape.bytes // shape.bus.beat_bytes)
    assert source.cycles[-1] - source.cycles[0] < 1.02 * turns * count


@pytest.mark.parametrize(
    ("bus_bits", "size", "streams", "lead"),
    [
        (128, 4, 6, 4),
        pytest.param(128, 4, 16, 1, marks=pytest.mark.slow),
        pytest.param(128, 4, 4, 48, marks=pytest.mark.slow),
        pytest.param(64, 8, 4, 2, marks=pytest.mark.slow),
    ],
)
def test_lockstep_store(simulate, bus_bits, size, streams, lead):
    shape = Shape(Bus(bus_bits, 32), size=size, alignment=size, lanes=1)
    unit = InLockstep(LockstepStore(shape.bus, streams, size=size, rows=128, lead=lead), lead)
    tests = ["any_requests_store_their_elements", "streams_of_stores_keep_the_unit_busy"]
    simulate(Alone(shape.bus, unit), tests=tests, shape=shape, streams=streams)


@pytest.mark.parametrize(
    ("bus_bits", "size", "streams", "lead", "latency"),
    [
        (128, 4, 6, 4, 2),
        pytest.param(128, 4, 4, 40, 32, marks=pytest.mark.slow),
        pytest.param(128, 8, 4, 1, 100, marks=pytest.mark.slow),
        pytest.param(32, 4, 2, 2, 2, marks=pytest.mark.slow),
    ],
)
def test_lockstep_load(simulate, bus_bits, size, streams, lead, latency):
    shape = Shape(Bus(bus_bits, 32), size=size, alignment=size, lanes=1)
    rows = rows_for(streams, 0)
    unit = InLockstep(LockstepLoad(shape.bus, streams, size=size, rows=rows, lead=lead), lead)
    tests = ["any_requests_get_their_elements", "streams_keep_the_bus_or_the_unit_busy"]
    simulate(Alone(shape.bus, unit), tests=tests, shape=shape, streams=streams, latency=latency)
