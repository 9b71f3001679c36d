# amaranth: UnusedElaboratable=no
"""StoreForwarder, around a model of a loop whose loads read a memory that lags its stores."""

from collections import deque

import bench
import pytest

from ndpipe.hw.forwarder import StoreForwarder, Traffic

BITS = 12
TRAFFIC = {
    "one_each": Traffic(1, (0,), (1,), ((0, 0),)),
    "swap": Traffic(2, (0, 1), (0, 1), ((0, 0), (0, 1), (1, 0), (1, 1))),
    "swap_in_turn": Traffic(2, (0, 1), (1, 0), ((0, 0), (0, 1), (1, 0), (1, 1)), scattered=True),
}


class Loop:
    """An iteration is a word for each address, and whether each store takes place."""

    def __init__(self, tb, *, pause, write_latency):
        self.tb, self.traffic, self.pause = tb, tb.parameters.traffic, pause
        self.write_latency = write_latency
        self.source = tb.source("i", idle=pause)
        self.tokens, self.answers = tb.sink("o", stall=pause), tb.sink("recent", stall=pause)
        self.memory, self.true = {}, {}
        self.fetched, self.published, self.forwarded = deque(), deque(), 0

    async def run(self, iterations):
        traffic, shift = self.traffic, self.traffic.size.bit_length() - 1
        for words, enables in iterations:
            flags = [*enables, *(self._loads(words, number) for number in traffic.loads)]
            places = zip((*traffic.stores, *traffic.loads), flags, strict=True)
            fields = (words[number] << shift | flag << BITS for number, flag in places)
            self.source.send([sum(f << (BITS + 1) * k for k, f in enumerate(fields))])
        self.iterations, self.left = iterations, len(iterations)
        await self._serve()

    @staticmethod
    def _loads(words, number):
        """Some loads are not enabled, even beside another of the same word."""
        return (sum(words) + number) % 29 != 4

    async def _serve(self):
        tb, passed, done = self.tb, 0, 0
        answered = deque()
        while self.left:
            await tb.tick()
            if tb["o__valid"] and tb["o__ready"]:
                words, _ = self.iterations[passed]
                self.fetched.append([self.memory.get(words[k], 0) for k in self.traffic.loads])
                passed += 1
            if tb["recent__valid"] and tb["recent__ready"]:
                answered.append(tb["recent__payload"])
            ready = bool(answered and self.fetched) and tb.random.random() >= self.pause
            tb["publish"] = ready
            if ready:
                self._compute(self.iterations[done], self.fetched.popleft(), answered.popleft())
                done += 1
            tb["retire"] = due = bool(self.published) and self.published[0][0] <= tb.cycle
            if due:
                self.memory |= self.published.popleft()[1]
                self.left -= 1

    def _compute(self, iteration, fetched, answer):
        (words, enables), bits = iteration, 8 * self.traffic.size
        for place, number in enumerate(self.traffic.loads):
            found, value = divmod(answer >> place * (bits + 1) & (2 << bits) - 1, 1 << bits)
            if self._loads(words, number):
                assert (value if found else fetched[place]) == self.true.get(words[number], 0)
            self.forwarded += found
        values = [self.tb.random.getrandbits(bits) for _ in enables]
        stores = zip(self.traffic.stores, enables, values, strict=True)
        written = {words[number]: value for number, enabled, value in stores if enabled}
        self.true |= written
        self.tb["values"] = sum(value << bits * k for k, value in enumerate(values))
        self.published.append((self.tb.cycle + self.write_latency, written))


@bench.test(words=[2, 12, 64, 200], pause=[0.0, 0.4], cycles=40_000)
async def every_load_gets_the_latest_store(tb, words, pause):
    """With many words, stores push each other out of the tables."""
    r, loop = tb.random, Loop(tb, pause=pause, write_latency=12)
    stores = len(tb.parameters.traffic.stores)
    await loop.run(
        [
            ([r.randrange(words), r.randrange(words)], [r.random() < 0.8 for _ in range(stores)])
            for _ in range(250)
        ]
    )
    assert loop.forwarded


@bench.test()
async def a_store_that_was_pushed_out_still_hides_older_ones(tb):
    """Words 1 and 32 have one slot. The second store writes word 1, and then the first does."""
    stores = len(tb.parameters.traffic.stores)
    steps = [([9, 1], [False, True]), ([1, 9], [True, False]), ([32, 9], [True, False])]
    steps.append(([1, 1], [False, False]))
    await Loop(tb, pause=0.0, write_latency=12).run([(w, on[:stores]) for w, on in steps])


@bench.test()
async def a_distance_below_the_write_latency_costs_nothing(tb):
    loop, start = Loop(tb, pause=0.0, write_latency=12), tb.cycle
    stores = len(tb.parameters.traffic.stores)
    await loop.run([([k + 10, k], [True, False][:stores]) for k in range(200)])
    assert loop.forwarded >= 180 and tb.cycle - start < 200 * (1 + loop.traffic.in_turn) + 40


@pytest.mark.parametrize("name", TRAFFIC)
def test_store_forwarder(simulate, name):
    simulate(StoreForwarder(BITS, TRAFFIC[name], slots=32, depth=32), traffic=TRAFFIC[name])
