"""A load that slides fetches each beat once, and keeps nothing that could be out of date."""

import bench
import pytest
from memory_rig import MEMORY_BYTES, Monitor, Rig, Shape, TimedMemory, for_load, library_memory

from ndpipe.hw.memory import Bus, Load


def sliding(tb, start, count):
    shape, step = tb.parameters.shape, tb.parameters.slide * tb.parameters.shape.size
    return shape.requests(tb.random, range(start, start + count * step, step))


def without_gaps(enable):
    return enable and (1 << enable.bit_length()) - (enable & -enable)


@bench.test(traffic=[(0.0, 0.0), (0.3, 0.6), (0.9, 0.1)])
async def any_requests_get_their_data_and_touch_no_other_beat(tb, traffic):
    shape, (idle, stall) = tb.parameters.shape, traffic
    contents, monitor = library_memory(tb, stall / 2), Monitor(tb)
    requests = shape.mixture(tb.random, 20)
    for _ in range(8):
        run = sliding(tb, 4096 + shape.size * tb.random.randrange(-40, 8), tb.random.randrange(25))
        for request in tb.random.sample(run, len(run) // 3):
            request["enable"] = tb.random.getrandbits(shape.lanes)
        requests += run
    tb.source("load0__i", idle=idle).send(for_load(requests))
    answers = await tb.sink("load0__o", stall=stall).take(len(requests))
    shape.check_answers(contents, requests, answers)
    if tb.parameters.serial:  # it fetches all from a request's first element to its last
        requests = [r | {"enable": without_gaps(r["enable"])} for r in requests]
    assert set(monitor.beats(monitor.reads)) == shape.beats(requests)


@bench.test(skew=[0, 1])
async def a_stream_fetches_each_beat_once_at_a_request_a_cycle(tb, skew):
    shape = tb.parameters.shape
    memory, monitor = TimedMemory(tb), Monitor(tb)
    requests = sliding(tb, 4096 + skew * shape.size, 200)
    tb.source("load0__i").send(for_load(requests))
    sink = tb.sink("load0__o")
    shape.check_answers(memory.contents, requests, await sink.take(len(requests)))
    assert monitor.beats(monitor.reads) == sorted(shape.beats(requests))
    assert sink.cycles[-1] - sink.cycles[0] < len(requests) + 16


@bench.test()
async def what_an_answered_request_fetched_is_fetched_again(tb):
    """Even if the request in between, which kept it, is still unanswered."""
    shape, memory = tb.parameters.shape, TimedMemory(tb)
    first, between, last = sliding(tb, 4096, 3)
    between["enable"] = 0
    source, sink = tb.source("load0__i"), tb.sink("load0__o", stall=1.0)
    source.send(for_load([first, between]))
    await tb.tick(80)
    sink.stall = 0.0
    await tb.tick()
    sink.stall = 1.0
    await tb.tick(3)
    assert len(sink.items) == 1
    memory.contents[:] = tb.random.randbytes(MEMORY_BYTES)
    source.send(for_load([last]))
    await tb.tick(10)
    sink.stall = 0.0
    shape.check_answers(memory.contents, [last], (await sink.take(3))[2:])


@pytest.mark.parametrize(
    ("shape", "slide"),
    [
        (Shape(Bus(32, 32), size=4, alignment=4, lanes=3), 1),
        (Shape(Bus(128, 64), size=4, alignment=4, lanes=6), 4),
        pytest.param(Shape(Bus(64, 32), size=1, alignment=1, lanes=9), 2, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_sliding_load(simulate, shape, slide):
    simulate(
        Rig(shape.bus, [shape.build(Load, slide=slide)]), shape=shape, slide=slide, serial=False
    )


@pytest.mark.parametrize(
    "shape",
    [
        Shape(Bus(128, 32), size=4, alignment=4, lanes=3),
        pytest.param(Shape(Bus(64, 64), size=1, alignment=1, lanes=2), marks=pytest.mark.slow),
        pytest.param(Shape(Bus(32, 32), size=2, alignment=2, lanes=7), marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_serial_window(simulate, shape):
    simulate(
        Rig(shape.bus, [shape.build(Load, slide=1, serial=True)]), shape=shape, slide=1, serial=True
    )
