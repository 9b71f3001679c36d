# amaranth: UnusedElaboratable=no
"""The blocks that hold entries in order: Fifo, ReservedFifo, BarrierBuffer, Interlock, Delay."""

from collections import deque

import bench
import cocotb
import pytest
from bench import gaps
from cocotb.triggers import FallingEdge

from ndpipe import verilog
from ndpipe.hw.barrier import BarrierBuffer
from ndpipe.hw.delay import Delay
from ndpipe.hw.fifo import Fifo, ReservedFifo
from ndpipe.hw.interlock import Interlock
from ndpipe.target import storage_for

PACES = [(0.0, 0.7), (0.7, 0.0), (0.4, 0.4)]
"""Chances that the writer idles and that the reader stalls."""


def entries(tb, count):
    return [tb.random.getrandbits(tb.parameters.width) for _ in range(count)]


def latency(tb):
    return Fifo.latency_for(tb.parameters.width, tb.parameters.depth)


@bench.test(pace=PACES)
async def fifo_keeps_order(tb, pace):
    items = entries(tb, 100 + 2 * tb.parameters.depth)
    tb.source("i", idle=pace[0]).send(items)
    sink = tb.sink("o", stall=pace[1])
    assert await sink.take(len(items)) == items
    await tb.tick(20)
    assert len(sink.items) == len(items)


@bench.test()
async def fifo_rate_and_latency(tb):
    source, sink = tb.source("i").send(entries(tb, 30)), tb.sink("o")
    await sink.take(30)
    assert gaps(source.cycles) == {1 if tb.parameters.depth > 1 else 2}
    assert sink.cycles == [cycle + latency(tb) for cycle in source.cycles]


@bench.test()
async def fifo_refuses_when_full(tb):
    depth = tb.parameters.depth
    items = entries(tb, depth + 5)
    source, sink = tb.source("i").send(items), tb.sink("o", stall=1.0)
    await tb.tick(depth + 20)
    assert len(source.cycles) == depth + latency(tb) - 1
    sink.stall = 0.0
    assert await sink.take(len(items)) == items


@pytest.mark.parametrize(("width", "depth"), [(8, 1), (8, 2), (0, 3), (13, 5), (32, 65)])
def test_fifo(simulate, width, depth):
    tests = ["fifo_keeps_order", "fifo_rate_and_latency", "fifo_refuses_when_full"]
    simulate(Fifo(width, depth), tests=tests, width=width, depth=depth)


class Writer:
    """Reserves a place for each item, and writes it `length` cycles later."""

    def __init__(self, tb, items, *, idle=0.0):
        self.reserved, self.written, self.room = [], [], {}
        cocotb.start_soon(self._run(tb, deque(items), idle))

    async def _run(self, tb, items, idle):
        pipeline = deque([None] * tb.parameters.length)
        group = getattr(tb.parameters, "group", None)
        while True:
            await FallingEdge(tb.clock)
            reserve = bool(items) and tb["room"] and tb.random.random() >= idle
            pipeline.append(items.popleft() if reserve else None)
            item = pipeline.popleft()
            tb["reserve"], tb["write"] = reserve, item is not None
            tb["data"] = tb.noise("data") if item is None else item
            if group:
                last = (len(self.written) + 1) % group == 0
                tb["last_in"] = tb.noise("last_in") if item is None else last
            await tb.tick()
            self.room[tb.cycle] = tb["room"]
            if reserve:
                self.reserved.append(tb.cycle)
            if item is not None:
                self.written.append(tb.cycle)


def check_room(tb, writer, sink):
    """There is room while the RAM has a place, and never once the output registers are full too."""
    depth = tb.parameters.depth
    for cycle, room in writer.room.items():
        held = sum(c < cycle for c in writer.reserved) - sum(c < cycle for c in sink.cycles)
        assert held < depth + latency(tb) - 1 if room else held >= depth, f"in cycle {cycle}"


@bench.test(pace=PACES)
async def reserved_keeps_order_and_count(tb, pace):
    items = entries(tb, 60 + 2 * tb.parameters.depth)
    writer, sink = Writer(tb, items, idle=pace[0]), tb.sink("o", stall=pace[1])
    assert await sink.take(len(items)) == items
    await tb.tick(10)
    assert len(sink.items) == len(items)
    check_room(tb, writer, sink)


@bench.test()
async def reserved_rate_and_latency(tb):
    writer, sink = Writer(tb, entries(tb, 30)), tb.sink("o")
    await sink.take(30)
    assert sink.cycles == [cycle + latency(tb) for cycle in writer.written]
    deep_enough = tb.parameters.depth >= tb.parameters.length + ReservedFifo.SLACK
    assert (gaps(sink.cycles) == {1}) == deep_enough


@pytest.mark.parametrize(
    ("width", "depth", "length"),
    [(8, 1, 0), (0, 3, 4), (9, ReservedFifo.SLACK, 0), (9, 7 + ReservedFifo.SLACK, 7), (64, 65, 2)],
)
def test_reserved_fifo(simulate, width, depth, length):
    tests = ["reserved_keeps_order_and_count", "reserved_rate_and_latency"]
    simulate(ReservedFifo(width, depth), tests=tests, width=width, depth=depth, length=length)


def read_groups(tb, stall):
    """A sink that holds `last_out` up while the next item is the last of its group."""
    sink = tb.sink("o", stall=stall)

    async def mark():
        while True:
            await FallingEdge(tb.clock)
            tb["last_out"] = (len(sink.items) + 1) % tb.parameters.group == 0

    cocotb.start_soon(mark())
    return sink


@bench.test(pace=PACES)
async def barrier_releases_only_whole_groups(tb, pace):
    group = tb.parameters.group
    items = entries(tb, 10 * group)
    writer = Writer(tb, items + entries(tb, group - 1), idle=pace[0])
    sink = read_groups(tb, pace[1])
    assert await sink.take(len(items)) == items
    for first in range(0, len(items), group):
        assert sink.cycles[first] > writer.written[first + group - 1]
    await tb.tick(10 * group + 20)
    assert len(writer.written) == len(items) + group - 1
    assert len(sink.items) == len(items)
    check_room(tb, writer, sink)


@bench.test()
async def barrier_rate_and_latency(tb):
    group, length = tb.parameters.group, tb.parameters.length
    writer, sink = Writer(tb, entries(tb, 8 * group)), read_groups(tb, 0.0)
    await sink.take(8 * group)
    assert sink.cycles[0] == max(writer.written[group - 1] + 1, writer.written[0] + latency(tb))
    assert gaps(sink.cycles[:group]) <= {1}
    deep_enough = tb.parameters.depth >= group + length + ReservedFifo.SLACK
    assert (gaps(sink.cycles) == {1}) == deep_enough


@pytest.mark.parametrize(
    ("width", "group", "depth", "length"),
    [
        (8, 1, 1, 0),
        (8, 1, 1 + ReservedFifo.SLACK, 0),
        (0, 3, 3, 2),
        (11, 6, 6 + 3 + ReservedFifo.SLACK, 3),
    ],
)
def test_barrier_buffer(simulate, width, group, depth, length):
    simulate(
        BarrierBuffer(width, depth, group_size=group),
        tests=["barrier_releases_only_whole_groups", "barrier_rate_and_latency"],
        width=width,
        group=group,
        depth=depth,
        length=length,
    )


@bench.test(pace=[(0.0, 0.0), *PACES])
async def interlock_delays_only_items_of_one_slot(tb, pace):
    slots = [tb.random.randrange(4) for _ in range(120)]
    harmless = [tb.random.random() < 0.3 for _ in slots]
    entered, left = [], []
    while len(left) < len(slots):
        await FallingEdge(tb.clock)
        offered = len(entered) < len(slots) and tb.random.random() >= pace[0]
        tb["i__valid"], tb["i__payload"] = offered, len(entered)
        tb["slot"] = slots[len(entered)] if offered else tb.noise("slot")
        tb["o__ready"] = taking = tb["o__valid"] and tb.random.random() >= pace[1]
        tb["harmless"] = harmless[len(left)] if taking else tb.noise("harmless")
        await tb.tick()
        if len(entered) > len(left):
            alike = (k for k in range(len(left)) if slots[k] == slots[len(left)])
            earlier = (left[k] for k in alike if not harmless[k])
            rested = all(tb.cycle - at >= tb.parameters.spacing for at in earlier)
            assert (tb["held"], tb["o__valid"], tb["o__payload"]) == (1, rested, len(left))
        else:
            assert not (tb["held"] or tb["o__valid"])
        assert tb["i__ready"] == (taking or not tb["held"])
        left += [tb.cycle] * taking
        entered += [tb.cycle] * (offered and tb["i__ready"])


@pytest.mark.parametrize("spacing", [2, 6])
def test_interlock(simulate, spacing):
    simulate(
        Interlock(8, 2, spacing), tests="interlock_delays_only_items_of_one_slot", spacing=spacing
    )


@bench.test()
async def delay_is_exact(tb):
    cycles = tb.parameters.cycles
    items, seen = entries(tb, 3 * cycles + 20), []
    for item in items:
        tb["a"] = item
        await tb.tick()
        seen.append(tb["y"])
    assert seen[cycles:] == items[:-cycles]


@pytest.mark.parametrize(("width", "cycles"), [(8, 2), (1, 3), (16, 8), (32, 67), (64, 65)])
def test_delay(simulate, width, cycles):
    simulate(Delay(width, cycles), tests="delay_is_exact", width=width, cycles=cycles)


@bench.test()
async def spaced_delay_is_exact(tb):
    cycles, spacing, lead = tb.parameters.cycles, tb.parameters.spacing, tb.parameters.lead
    items, starts = entries(tb, 5 * cycles), {0}
    while (last := max(starts)) < len(items):
        starts.add(last + spacing + (last > 2 * cycles) * tb.random.choice([0, 0, 1, 7]))
    for now, item in enumerate(items):
        tb["a"], tb["put"], tb["get"] = item, now in starts, now - cycles + lead in starts
        await tb.tick()
        assert now - cycles not in starts or tb["y"] == items[now - cycles]


@pytest.mark.parametrize(("cycles", "spacing"), [(16, 2), (17, 2), (46, 3), (140, 2)])
def test_spaced_delay(simulate, cycles, spacing):
    delay = Delay(32, cycles, spacing)
    shape = {"width": 32, "cycles": cycles, "spacing": spacing, "lead": delay.lead}
    simulate(delay, tests="spaced_delay_is_exact", **shape)


def test_a_delay_of_no_bits_builds():
    assert "module top(" in verilog.emit(Delay(0, 5), "top")


@pytest.mark.parametrize(
    ("width", "depth", "storage"),
    [
        (0, 100, "none"),
        (64, 2, "registers"),
        (512, 64, "lut_ram"),
        (1, 256, "lut_ram"),
        (1, 512, "block_ram"),
        (32, 65, "block_ram"),
    ],
)
def test_storage(width, depth, storage):
    assert storage_for(width, depth) == storage


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Fifo(8, 0), "at least one entry, not 0"),
        (lambda: ReservedFifo(8, 0), "at least one entry, not 0"),
        (lambda: BarrierBuffer(8, 15, group_size=16), "depth 15 cannot hold a group of 16"),
        (lambda: Delay(8, 1), "at least 2 cycles, not 1"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(ValueError, match=message):
        make()
