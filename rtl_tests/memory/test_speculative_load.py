"""A speculative load marks the answers that a failed beat touched, and reports only when told."""

from collections import deque

import bench
import cocotb
import pytest
from memory_rig import MEMORY_BYTES, Shape, for_load

from ndpipe.hw.memory import Bus, Load
from ndpipe.hw.memory.buffer import ReadBuffer


async def serve(tb, contents, failing):
    """Stands in for the interconnect and its buffer."""
    width, asked, held = tb.parameters.shape.bus.beat_bytes, deque(), deque()
    reading = deque([None] * (ReadBuffer.LATENCY - 1))
    tb["port__bursts__ready"] = 1
    while True:
        await tb.tick()
        assert not tb["port__fault"]
        if tb["port__bursts__valid"]:
            burst = tb["port__bursts__payload"]
            asked.extend(range(burst["beat"], burst["beat"] + burst["more"] + 1))
        reading.append(held.popleft() if tb["port__granted"] else None)
        tb["port__granted"] = tb["port__wanted"] and tb.random.random() < 0.7
        tb["port__arrived"] = arrives = bool(asked) and tb.random.random() < 0.8
        held.extend([asked.popleft()] if arrives else [])
        tb["port__data"], tb["port__error"] = tb.noise("port__data"), tb.noise("port__error")
        if (beat := reading.popleft()) is not None:
            start = beat * width % MEMORY_BYTES
            tb["port__data"] = int.from_bytes(contents[start : start + width], "little")
            tb["port__error"] = beat in failing


@bench.test(traffic=[(0.0, 0.0), (0.6, 0.1), (0.1, 0.6)])
async def marks_the_answers_of_failed_beats(tb, traffic):
    shape, (idle, stall) = tb.parameters.shape, traffic
    contents, requests = tb.random.randbytes(MEMORY_BYTES), shape.mixture(tb.random, 200)
    beats = sorted(shape.beats(requests))
    failing = set(tb.random.sample(beats, 1 + len(beats) // 4))
    cocotb.start_soon(serve(tb, contents, failing))
    tb.source("i", idle=idle).send(for_load(requests))
    answers = await tb.sink("o", stall=stall).take(len(requests))
    shape.check_answers(contents, requests, answers)
    expected = [bool(shape.beats([request]) & failing) for request in requests]
    assert [answer["error"] for answer in answers] == expected


@bench.test()
async def reports_a_fault_when_told_to(tb):
    for fault in (1, 0):
        tb["fault"] = fault
        await tb.tick()
        assert tb["port__fault"] == fault


@pytest.mark.parametrize(
    "shape",
    [
        Shape(Bus(128, 32), size=4, alignment=4, lanes=1),
        Shape(Bus(128, 32), size=4, alignment=4, lanes=2),
        Shape(Bus(64, 32), size=6, alignment=2, lanes=3),
    ],
    ids=str,
)
def test_speculative_load(simulate, shape):
    simulate(shape.build(Load, speculative=True), shape=shape)
