"""Sites that take turns at one unit get their own answers, and none can block another."""

import bench
import pytest
from memory_rig import Alone, Monitor, Shape, TimedMemory, for_load

from ndpipe.hw.memory import Bus, Load, Store
from ndpipe.hw.memory.multiplexed import IN_FLIGHT_A_SITE, MultiplexedUnit

SHAPE = Shape(Bus(128, 32), size=4, alignment=4, lanes=1)
SITES = range(3)


@bench.test()
async def a_stalled_load_holds_up_no_other(tb):
    memory, _ = TimedMemory(tb, shuffle=True), Monitor(tb)
    requests = [SHAPE.mixture(tb.random, 60) for _ in SITES]
    sources = [tb.source(f"sites__{k}__i", idle=0.2).send(for_load(requests[k])) for k in SITES]
    sinks = [tb.sink(f"sites__{k}__o", stall=0.3 if k else 1.0) for k in SITES]
    for k in SITES[1:]:
        SHAPE.check_answers(memory.contents, requests[k], await sinks[k].take(60))
    assert len(sources[0].cycles) == IN_FLIGHT_A_SITE + 1
    sinks[0].stall = 0.0
    SHAPE.check_answers(memory.contents, requests[0], await sinks[0].take(60))


@bench.test()
async def streams_of_stores_keep_their_bursts(tb):
    memory, monitor = TimedMemory(tb), Monitor(tb)
    requests = [SHAPE.requests(tb.random, SHAPE.stream(4096 * k, 66)) for k in SITES]
    expected = SHAPE.written(memory.contents, [each for site in requests for each in site])
    sources = [tb.source(f"sites__{k}__i").send(requests[k]) for k in SITES]
    sinks = [tb.sink(f"sites__{k}__o") for k in SITES]
    for source in sources:
        await source.drained()
    tb["flush"] = 1
    await tb.tick()
    while not tb["idle"]:
        await tb.tick()
    assert memory.contents == expected
    assert [len(sink.items) for sink in sinks] == [66] * 3
    assert len(monitor.writes) <= 3 * 66 // IN_FLIGHT_A_SITE + 3


@pytest.mark.parametrize(
    ("kind", "test"),
    [(Load, "a_stalled_load_holds_up_no_other"), (Store, "streams_of_stores_keep_their_bursts")],
)
def test_multiplexed_unit(simulate, kind, test):
    unit = MultiplexedUnit(kind, len(SITES), SHAPE.bus, size=4, alignment=4)
    simulate(Alone(SHAPE.bus, unit), tests=test)
