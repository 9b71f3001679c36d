"""Several stores at one unit reach memory in program order, and each gets its own answers."""

from itertools import pairwise

import bench
import cocotb
import pytest
from memory_rig import MEMORY_BYTES, Alone, Monitor, Shape, TimedMemory, library_memory

from ndpipe.hw.memory import Bus, SharedStore


def deal(tb, requests, idle=0.0, stall=0.0):
    """Gives requests to the sites in turn. Returns the sources and the sinks."""
    sites = range(tb.parameters.count)
    return (
        [tb.source(f"sites__{k}__i", idle=idle).send(requests[k :: len(sites)]) for k in sites],
        [tb.sink(f"sites__{k}__o", stall=stall) for k in sites],
    )


async def finish(tb, sinks, rounds):
    for sink in sinks:
        await sink.take(rounds)
    if not tb.parameters.acknowledged:
        tb["flush"] = 1
        while not tb["idle"]:
            await tb.tick()


@bench.test(traffic=[(0.0, 0.0, 0.0), (0.5, 0.1, 0.6), (0.1, 0.7, 0.2)])
async def colliding_stores_land_in_program_order(tb, traffic):
    idle, stall, bus_stall = traffic
    shape, rounds = tb.parameters.shape, 40
    contents, monitor = library_memory(tb, bus_stall), Monitor(tb)
    requests = shape.mixture(tb.random, rounds * tb.parameters.count)
    expected = shape.written(contents, requests)
    sources, sinks = deal(tb, requests, idle, stall)
    await finish(tb, sinks, rounds)
    assert contents == expected
    assert set(monitor.beats(monitor.writes)) == shape.beats(requests)
    taken = [source.cycles[turn] for turn in range(rounds) for source in sources]
    enabled = [cycle for cycle, request in zip(taken, requests, strict=True) if request["enable"]]
    assert enabled == sorted(set(enabled))
    by_round = list(zip(*(source.cycles for source in sources), strict=True))
    assert all(max(earlier) < min(later) for earlier, later in pairwise(by_round))
    await tb.tick(10)
    assert {len(sink.items) for sink in sinks} == {rounds}


@bench.test(density=[0.4, 1.0])
async def takes_a_scattered_store_a_cycle(tb, density):
    shape, count = tb.parameters.shape, tb.parameters.count
    memory, rounds = TimedMemory(tb), 200 // count
    addresses = [64 * place for place in tb.random.sample(range(MEMORY_BYTES // 64), 200)]
    requests = shape.requests(tb.random, addresses[: rounds * count])
    for request in requests:
        request["enable"] *= tb.random.random() < density
    expected = shape.written(memory.contents, requests)
    sources, sinks = deal(tb, requests)

    async def an_answer_means_written(site):
        for request in requests[site::count]:
            await tb.tick()
            while not tb[f"sites__{site}__o__valid"]:
                await tb.tick()
            assert all(memory.contents[at] == expected[at] for _, at in shape.enabled(request))

    sites = range(count) if tb.parameters.acknowledged else ()
    for watcher in [cocotb.start_soon(an_answer_means_written(site)) for site in sites]:
        await watcher
    await finish(tb, sinks, rounds)
    assert memory.contents == expected
    enables = [bool(request["enable"]) for request in requests]
    cycles = sum(max(1, sum(enables[k : k + count])) for k in range(0, len(enables), count))
    taken = [cycle for source in sources for cycle in source.cycles]
    assert max(taken) - min(taken) + 1 == cycles
    for source, sink in zip(sources, sinks, strict=True):
        waits = [end - start for start, end in zip(source.cycles, sink.cycles, strict=True)]
        assert max(waits) <= tb.parameters.latency


@bench.test()
async def a_stalled_site_holds_back_no_earlier_answer(tb):
    shape, count, capacity = tb.parameters.shape, tb.parameters.count, tb.parameters.capacity
    memory, rounds = TimedMemory(tb), capacity + 3
    requests = shape.requests(tb.random, shape.stream(0, rounds * count))
    before = bytes(memory.contents)
    sources, sinks = deal(tb, requests)
    sinks[-1].stall = 1.0
    while len(sources[-1].cycles) < capacity:
        await tb.tick()
    await tb.tick(100)
    assert len(sources[-1].cycles) == capacity
    assert [len(sink.items) for sink in sinks] == [capacity + 1] * (count - 1) + [0]
    assert memory.contents == shape.written(before, requests[: (capacity + 1) * count - 1])
    sinks[-1].stall = 0.0
    await finish(tb, sinks, rounds)
    assert memory.contents == shape.written(before, requests)


@pytest.mark.parametrize(
    ("shape", "count", "acknowledged"),
    [
        (Shape(Bus(32, 32), size=1, alignment=1, lanes=1), 1, True),
        (Shape(Bus(128, 32), size=4, alignment=4, lanes=1), 5, False),
        (Shape(Bus(128, 64), size=4, alignment=4, lanes=3), 2, True),
    ],
    ids=str,
)
def test_shared_store(simulate, shape, count, acknowledged):
    sizes = {"size": shape.size, "alignment": shape.alignment, "lanes": shape.lanes}
    store = SharedStore(shape.bus, count, **sizes, acknowledged=acknowledged)
    figures = {"latency": store.latency, "capacity": store.capacity}
    rig = Alone(shape.bus, store)
    simulate(rig, shape=shape, count=count, acknowledged=acknowledged, **figures)
