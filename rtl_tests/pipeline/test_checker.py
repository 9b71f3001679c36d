# amaranth: UnusedElaboratable=no
"""The checker, against a reference that works on sets of bytes."""

import itertools

import bench
import cocotb
import pytest
from cocotb.triggers import FallingEdge

from ndpipe.hw.checker import DependenceChecker, Span
from ndpipe.hw.fifo import Fifo

# address bits, held, probes, pairs, depth
GUARDS = {
    "count-1": (32, (), (), (), 1),
    "list-1": (8, (Span(1, 1, 0),), (Span(1, 1, 0),), ((0, 0),), 1),
    "rising-1": (8, (Span(4, 4, 1),), (Span(4, 4, 0),), ((0, 0),), 1),
    "rising-in-block-ram": (32, (Span(4, 4, 1),), (Span(32, 32, 0),), ((0, 0),), 70),
    "aligned": (
        32,
        (Span(4, 4, 0), Span(3, 8, 0), Span(4, 4, 1), Span(2, 4, -1)),
        (Span(1, 1, 0), Span(8, 8, 0), Span(2, 2, 0), Span(4, 4, 0)),
        ((0, 0), (0, 1), (1, 0), (1, 2), (2, 0), (2, 1), (3, 0), (3, 1)),
        8,
    ),
    "straddling": (
        64,
        (Span(12, 4, 0), Span(2, 2, 0), Span(6, 2, 1), Span(7, 4, -1)),
        (Span(4, 1, 0), Span(8, 8, 0)),
        ((0, 0), (0, 1), (1, 0), (2, 0), (2, 1), (3, 0), (3, 1)),
        5,
    ),
}


def covered(span, address):
    return range(address, address + span.bytes)


class Loop:
    """Sends iterations and retires them. An iteration has an address or None for each span."""

    def __init__(self, tb, idle=0.0, stall=0.0):
        self.tb = tb
        self.bits, self.held, self.probes, self.pairs, self.depth = tb.parameters.checker
        self.spans = self.held + self.probes
        self.source, self.sink = tb.source("i", idle=idle), tb.sink("o", stall=stall)
        self.iterations, self.offered, self.retired = [], [], []
        self.lifetime = lambda: 1
        cocotb.start_soon(self._run())

    async def _run(self):
        """Notes when each iteration reaches `o`, and retires it `lifetime()` after it leaves."""
        tb, due = self.tb, []
        while True:
            await tb.tick()
            now = tb.cycle + 1
            await FallingEdge(tb.clock)  # so that it can retire in the cycle in which it leaves
            if tb["o__valid"] and len(self.offered) == len(due):
                self.offered.append(now)
            if tb["o__valid"] and tb["o__ready"]:
                due.append(now + self.lifetime())
            oldest = len(self.retired)
            tb["retire"] = retiring = oldest < len(due) and due[oldest] <= now
            if retiring:
                self.retired.append(now)

    async def run(self, iterations):
        """Returns the numbers of these iterations, once they have all retired."""
        first = len(self.iterations)
        self.iterations += iterations
        for addresses in iterations:
            # A disabled access has the address that is most likely to be mistaken for a conflict.
            decoy = next((address for address in addresses if address is not None), 0)
            fields = [decoy if a is None else a | 1 << self.bits for a in addresses]
            self.source.send([sum(f << (self.bits + 1) * k for k, f in enumerate(fields))])
        while len(self.retired) < len(self.iterations):
            await self.tb.tick()
        return range(first, len(self.iterations))

    def must_wait(self, number, older):
        """Whether an iteration must not pass while these older ones are unretired."""
        mine = self.iterations[number]
        return len(older) >= self.depth or any(
            set(covered(self.held[h], theirs)) & set(covered(self.probes[p], probe))
            for h, p in self.pairs
            if (probe := mine[len(self.held) + p]) is not None
            for other in older
            if (theirs := self.iterations[other][h]) is not None
        )

    def may_wait(self, number, older):
        """The same, but also if it lies within an interval, or goes the wrong way."""
        mine = self.iterations[number]
        for h, p in self.pairs:
            span, probe = self.held[h], mine[len(self.held) + p]
            run = [a for other in older if (a := self.iterations[other][h]) is not None]
            if not (span.direction and run):
                continue
            if mine[h] is not None and (mine[h] - run[-1]) * span.direction < 0:
                return True
            if (
                probe is not None
                and min(run) - self.probes[p].bytes < probe < max(run) + span.bytes
            ):
                return True
        return self.must_wait(number, older)

    def freed(self, number, waits):
        """The cycle of the last retire that an iteration waits for, or None."""
        for oldest in reversed(range(max(0, number - self.depth), number)):
            if waits(number, range(oldest, number)):
                return self.retired[oldest]
        return None

    def check(self, numbers):
        """None passed early or, unless `o` stalls, late. Returns how many met a conflict."""
        conflicts, latency = 0, self.tb.parameters.latency
        delay = 4 if self.pairs else 2
        if any(span.direction for span in self.held):
            delay = 3 + Fifo.latency_for(self.bits - 2, self.depth)
        for number in numbers:
            offered, arrived = self.offered[number], self.source.cycles[number] + latency
            if (needed := self.freed(number, self.must_wait)) is not None:
                assert offered >= needed + 2, f"iteration {number} passed too soon"
                conflicts += needed + 2 > arrived or not self.pairs
            if not self.sink.stall:
                bounds = [arrived, self.offered[number - 1] + 1 if number else 0]
                if (allowed := self.freed(number, self.may_wait)) is not None:
                    bounds.append(allowed + delay)
                assert arrived <= offered <= max(bounds), f"iteration {number} passed late"
        return conflicts

    def only(self, h, held, p, probe):
        addresses = [None] * len(self.spans)
        addresses[h], addresses[len(self.held) + p] = held, probe
        return addresses


def colliding(loop, count):
    """Addresses that drift through a few dozen bytes, sometimes backwards or to a far alias."""
    random, top = loop.tb.random, 1 << loop.bits
    iterations = []
    while len(iterations) < count:
        base = random.choice([0, top // 2 - 32, top - 64])
        cursors = [random.randrange(64) for _ in loop.spans]
        chances = [random.choice([0.0, 0.4, 1.0]) for _ in loop.spans]
        for _ in range(15):
            iterations.append([])
            for k, span in enumerate(loop.spans):
                cursors[k] += span.direction * random.randrange(2 * span.alignment)
                if not span.direction or random.random() < 0.1:
                    cursors[k] = random.randrange(64)
                address = base + cursors[k] % 64
                if random.random() < 0.1:
                    address ^= 1 << random.randrange(loop.bits)
                address = min(address, top - span.bytes) & -span.alignment
                iterations[-1].append(address if random.random() < chances[k] else None)
    return iterations


@bench.test(cycles=20_000, traffic=[(0.0, 0.0, 12), (0.4, 0.0, 3), (0.2, 0.6, 12)])
async def waits_for_conflicts_and_nothing_else(tb, traffic):
    idle, stall, lifetime = traffic
    loop = Loop(tb, idle, stall)
    loop.lifetime = lambda: tb.random.randint(0, lifetime)
    numbers = await loop.run(colliding(loop, 200 if loop.depth > 1 else 60))
    assert loop.check(numbers) > 0
    await tb.tick(5)
    assert len(loop.offered) == len(numbers)


@bench.test()
async def finds_an_overlap_of_one_byte_and_passes_a_neighbour(tb):
    loop = Loop(tb)
    for h, p in loop.pairs:
        held, probe = loop.held[h], loop.probes[p]
        offsets = range(-probe.bytes - probe.alignment, held.bytes + probe.alignment)
        conflicts = 0
        for start, offset in itertools.product({128, 128 - held.alignment}, offsets):
            if (start + offset) % probe.alignment == 0:
                iterations = [loop.only(h, start, p, None), loop.only(h, None, p, start + offset)]
                conflicts += loop.check(await loop.run(iterations))
        assert conflicts > 0


@bench.test()
async def an_address_that_turns_back_is_not_missed(tb):
    loop = Loop(tb)
    for (h, p), lifetime, pause in itertools.product(loop.pairs, range(4), range(4)):
        if loop.held[h].direction:
            loop.lifetime = iter([lifetime, 9, 0]).__next__
            back = 128 - 64 * loop.held[h].direction
            first = cocotb.start_soon(loop.run([loop.only(h, 128, p, None)]))
            await tb.tick(1 + pause)
            assert loop.check(
                await loop.run([loop.only(h, back, p, None), loop.only(h, None, p, back)])
            )
            await first


@bench.test(apart=[-1, 1])
async def passes_one_a_cycle_without_conflicts(tb, apart):
    loop = Loop(tb)
    loop.lifetime = lambda: loop.depth - 3
    middle = 1 << loop.bits - 1
    iterations = [
        [middle + 16 * step * span.direction for span in loop.held]
        + [middle + apart * (1 << 20) + 16 * step for _ in loop.probes]
        for step in range(40)
    ]
    await loop.run(iterations)
    start = loop.source.cycles[0] + tb.parameters.latency
    assert loop.offered == list(range(start, start + 40))


@bench.test()
async def holds_its_capacity_while_stalled(tb):
    loop = Loop(tb, stall=1.0)
    running = cocotb.start_soon(loop.run([[None] * len(loop.spans)] * 10))
    await tb.tick(10)
    assert len(loop.source.cycles) == tb.parameters.capacity
    loop.sink.stall = 0.5
    await running


@pytest.mark.parametrize("name", GUARDS)
def test_checker(simulate, name):
    checker = DependenceChecker(*GUARDS[name])
    assert checker.latency == {"count-1": 1, "list-1": 3, "aligned": 3, "straddling": 4}.get(
        name, 2
    )
    tests = None if checker.depth > 1 else "waits_for_conflicts_and_nothing_else"
    simulate(
        checker,
        tests=tests,
        checker=GUARDS[name],
        latency=checker.latency,
        capacity=checker.capacity,
    )


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Span(4, 3, 0), "power of two"),
        (lambda: Span(0, 1, 0), "at least one byte"),
        (lambda: Span(4, 4, 2), "-1, 0 or 1"),
        (lambda: DependenceChecker(32, (), (), (), 0), "at least one iteration"),
        (lambda: DependenceChecker(32, (Span(4, 4, 0),), (), ((0, 0),), 4), r"no pair \(0, 0\)"),
    ],
)
def test_impossible_checkers_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()
