"""Stores that move in lockstep leave in bursts, and memory ends as in program order."""

import bench
import pytest
from memory_rig import Alone, Monitor, Shape, TimedMemory

from ndpipe.hw.memory import Bus, SharedStore

STEPS = {
    "far": [2048, 1024],
    "just_far": [256, 256],
    "just_near": [252, 256],
    "near": [12, 2048],
    "down": [-4, -12],
    "to_and_fro": [2048, -2040],
    "equal": [0, 0],
}


class Rounds:
    def __init__(self, tb, steps):
        self.tb, self.shape, self.steps = tb, tb.parameters.shape, steps
        self.memory, self.monitor = TimedMemory(tb), Monitor(tb)
        tb["offsets"] = sum(step % (1 << 32) << 32 * k for k, step in enumerate(steps))
        self.sources = [tb.source(f"sites__{k}__i") for k in range(3)]
        self.sinks = [tb.sink(f"sites__{k}__o", stall=0.0) for k in range(3)]

    def requests(self, firsts):
        """In program order. A round has the enables of its first request."""
        offsets = [0, self.steps[0], sum(self.steps)]
        return [
            each | {"enable": first["enable"]}
            for first in firsts
            for each in self.shape.requests(
                self.tb.random, [(first["address"] + offset) % (1 << 32) for offset in offsets]
            )
        ]

    async def send(self, requests, start=0):
        for k, request in enumerate(requests, start):
            self.sources[k % 3].send([request])
        for source in self.sources:
            await source.drained()

    async def settle(self):
        await self.tb.tick(2)
        while not self.tb["idle"]:
            await self.tb.tick()


@bench.test(steps=list(STEPS), cycles=20_000)
async def every_pause_leaves_memory_as_in_program_order(tb, steps):
    rounds = Rounds(tb, STEPS[steps])
    shape, start = rounds.shape, 0
    firsts = shape.requests(tb.random, shape.stream(8192, 140)) + shape.mixture(tb.random, 60, 1)
    requests, expected = rounds.requests(firsts), rounds.memory.contents
    await tb.tick(2)
    for end in (400, 401, 402, 406, 500, len(requests)):
        expected = shape.written(expected, requests[start:end])
        await rounds.send(requests[start:end], start)
        await rounds.settle()
        assert rounds.memory.contents == expected
        start = end


@bench.test()
async def distant_streams_make_bursts_at_full_rate(tb):
    rounds = Rounds(tb, STEPS["far"])
    await tb.tick(2)
    await rounds.send(
        rounds.requests(rounds.shape.requests(tb.random, rounds.shape.stream(0, 256)))
    )
    tb["flush"] = 1
    await rounds.settle()
    assert rounds.sources[2].cycles[-1] - rounds.sources[0].cycles[0] == 3 * 256 - 1
    assert len(rounds.monitor.beats(rounds.monitor.writes)) == 3 * 64
    assert len(rounds.monitor.writes) <= 3 * 4 + 3


@pytest.mark.parametrize(("size", "lanes"), [(4, 1), pytest.param(2, 2, marks=pytest.mark.slow)])
def test_write_combiner(simulate, size, lanes):
    shape = Shape(Bus(128, 32), size=size, alignment=4, lanes=lanes)
    sizes = {"size": size, "alignment": 4, "lanes": lanes}
    simulate(Alone(shape.bus, SharedStore(shape.bus, 3, lockstep=True, **sizes)), shape=shape)
