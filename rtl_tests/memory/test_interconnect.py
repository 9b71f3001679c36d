"""Many units share the bus fairly, at full rate, and each gets its own answers."""

from collections import Counter
from itertools import groupby, pairwise

import bench
import cocotb
import pytest
from cocotb.triggers import Timer
from memory_rig import Monitor, Rig, Shape, TimedMemory, flush, for_load, library_memory

from ndpipe.hw.memory import BURST_BEATS, Bus, Interconnect, Load, Store
from ndpipe.hw.memory.arbiter import BATCH_CYCLES
from ndpipe.hw.memory.interconnect import read_beats_ahead
from ndpipe.verilog import Library

SHAPE = Shape(Bus(64, 32), size=4, alignment=4, lanes=1)
READ_BEATS_AHEAD = read_beats_ahead(SHAPE.bus)
HELD = 128


@bench.test(memory=["shuffling", "stalling"])
async def units_get_their_own_data(tb, memory):
    if memory == "shuffling":
        contents = TimedMemory(tb, latency=8, shuffle=True).contents
    else:
        contents = library_memory(tb, 0.4)
    Monitor(tb)
    loads = [SHAPE.mixture(tb.random, 150) for _ in range(3)]
    stores = [SHAPE.mixture(tb.random, 150, region) for region in (1, 2, 3)]
    expected = SHAPE.written(contents, [request for requests in stores for request in requests])
    sinks, flushes = [], []
    for number in range(3):
        tb.source(f"load{number}__i", idle=0.1).send(for_load(loads[number]))
        sinks.append(tb.sink(f"load{number}__o", stall=0.2))
        source = tb.source(f"store{number}__i", idle=0.1).send(stores[number])
        tb.sink(f"store{number}__o")
        flushes.append(cocotb.start_soon(flush(tb, source, f"store{number}")))
    for requests, sink, flushed in zip(loads, sinks, flushes, strict=True):
        SHAPE.check_answers(contents, requests, await sink.take(150))
        await flushed
    assert contents == expected


@bench.test(skew=[0, 12])
async def two_joined_streams_fill_the_read_channel(tb, skew):
    """Two loads move in step, as in a pipeline that has room for `latency` work-items.

    Each needs half of the bus, so a beat fetched twice or an idle cycle would show.
    """
    TimedMemory(tb)
    count, asked, answered = 1024, 0, []
    loads = {"load0": 0, "load1": 0x4000 + skew}
    while len(answered) < count:
        await Timer(1, "ns")
        asking = asked < min(count, len(answered) + tb.parameters.latency)
        asking = asking and all(tb[f"{load}__i__ready"] for load in loads)
        taking = all(tb[f"{load}__o__valid"] for load in loads)
        for load, start in loads.items():
            tb[f"{load}__i__payload"] = {"address": start + 4 * asked, "enable": 1}
            tb[f"{load}__i__valid"], tb[f"{load}__o__ready"] = asking, taking
        await tb.tick()
        asked += asking
        answered += [tb.cycle] * taking
    # The last burst waits a while for more.
    assert answered[-64] - answered[0] < count - 64 + BURST_BEATS


def test_units_behind_one_master(simulate):
    library = Library("dut")
    loads = [library.make(Load, SHAPE.bus, size=4, alignment=4) for _ in range(3)]
    stores = [library.make(Store, SHAPE.bus, size=4, alignment=4) for _ in range(3)]
    tests = ["units_get_their_own_data", "two_joined_streams_fill_the_read_channel"]
    simulate(Rig(SHAPE.bus, loads, stores), library=library, tests=tests, latency=loads[0].latency)


@bench.test(cycles=20_000, share=[1.0, 0.3])
async def turns_are_fair_and_none_is_wasted(tb, share):
    TimedMemory(tb)
    monitor = Monitor(tb)
    sides = (("reads", tb.parameters.readers), ("writes", tb.parameters.writers))
    asking = [tb.random.sample(range(count), round(count * share)) for _, count in sides]
    for (side, _), numbers in zip(sides, asking, strict=True):
        for number in numbers:
            tb[f"{side}__{number}__bursts__valid"] = 1
            tb[f"{side}__{number}__bursts__payload"] = {"beat": number}
    for number in asking[1]:
        tb[f"writes__{number}__beats__valid"] = 1
        tb[f"writes__{number}__beats__payload"] = {"strobe": 1}
    await tb.tick(260)
    for bursts, numbers in zip((monitor.reads, monitor.writes), asking, strict=True):
        # Until the memory has shown that it keeps up, one reader keeps the turn.
        turns = Counter(owner for owner, _, _ in bursts[60:])
        assert set(turns) == set(numbers)
        assert all(address == 8 * owner for owner, address, _ in bursts)
        if numbers:
            assert max(turns.values()) - min(turns.values()) <= 1
            assert len(bursts) >= 257


def ask_for_ever(tb, side, lengths):
    """Like a load, a reader asks for no more than `HELD` beats that have not come."""

    async def read(number, beats):
        port, owed = f"reads__{number}", 0
        while True:
            tb[f"{port}__bursts__valid"] = asking = owed + beats <= HELD
            await tb.tick()
            owed += beats * (asking and tb[f"{port}__bursts__ready"]) - tb[f"{port}__arrived"]

    for number, beats in enumerate(lengths):
        tb[f"{side}__{number}__bursts__payload"] = {"beat": 64 * number, "more": beats - 1}
        if side == "reads":
            cocotb.start_soon(read(number, beats))
        else:
            tb[f"writes__{number}__bursts__valid"] = tb[f"writes__{number}__beats__valid"] = 1
            tb[f"writes__{number}__beats__payload"] = {"strobe": 1}


def turns_in(bursts):
    """The owner and the beats of each turn."""
    return [(owner, sum(b[2] for b in run)) for owner, run in groupby(bursts, lambda b: b[0])]


@bench.test()
async def streams_go_in_batches_and_starve_nobody(tb):
    """Two streams and a unit of single beats in each direction. Neither direction ever idles."""
    TimedMemory(tb)
    monitor = Monitor(tb)
    for side in ("reads", "writes"):
        ask_for_ever(tb, side, [16, 1, 8])
    await tb.tick(50)
    for _ in range(1800):
        await tb.tick()
        assert tb["axi__rvalid"] and tb["axi__wvalid"]
    for bursts in (monitor.reads, monitor.writes):
        turns = turns_in(bursts)[:-1]
        for number in range(3):
            beats = [beats for owner, beats in turns if owner == number]
            assert len(beats) >= 3 and max(beats) <= BATCH_CYCLES + 3 * 16
            assert number == 1 or sum(beats) >= 48 * len(beats)


@bench.test(latency=[32, READ_BEATS_AHEAD - 8])
async def a_round_of_reads_is_late_and_leaves_no_room_for_a_write(tb, latency):
    TimedMemory(tb, latency)
    ask_for_ever(tb, "reads", [16, 16])
    ask_for_ever(tb, "writes", [16])
    await tb.tick(400)
    addresses = []
    for _ in range(800):
        await tb.tick()
        addresses += [tb.cycle] * tb["axi__arvalid"]
        assert tb["axi__rvalid"]
    pauses = [later - earlier for earlier, later in pairwise(addresses) if later - earlier > 2]
    assert min(pauses) >= 100 and len(pauses) >= 3


@bench.test()
async def reads_and_writes_take_rounds_once_responses_are_late(tb):
    TimedMemory(tb, latency=100)
    ask_for_ever(tb, "reads", [1])
    ask_for_ever(tb, "writes", [1, 1])
    await tb.tick(500)
    order = []
    for _ in range(2000):
        await tb.tick()
        order += ["read"] * tb["axi__arvalid"] + [tb["axi__awid"]] * tb["axi__awvalid"]
    assert set(order) == {"read", 0, 1}
    assert len(order) > 30 * len(list(groupby(order)))


def test_batches(simulate):
    tests = [
        "streams_go_in_batches_and_starve_nobody",
        "a_round_of_reads_is_late_and_leaves_no_room_for_a_write",
        "reads_and_writes_take_rounds_once_responses_are_late",
    ]
    simulate(Interconnect(SHAPE.bus, readers=[0] * 3, writers=3), tests=tests)


@bench.test()
async def outputs_change_only_at_the_clock(tb):
    inputs = [f"axi__{name}" for name in ("arready", "awready", "wready", "rvalid", "bvalid")]
    inputs += [f"reads__{n}__bursts__valid" for n in range(tb.parameters.readers)]
    for number in range(tb.parameters.writers):
        inputs += [f"writes__{number}__bursts__valid", f"writes__{number}__beats__valid"]
    outputs = ("arvalid", "araddr", "awvalid", "awaddr", "wvalid", "wdata", "rready", "bready")
    for _ in range(40):
        await Timer(1, "ns")
        before = [tb[f"axi__{name}"] for name in outputs]
        for name in inputs:
            tb[name] = tb.noise(name)
        await Timer(1, "ns")
        assert [tb[f"axi__{name}"] for name in outputs] == before
        await tb.tick()


@bench.test()
async def write_data_does_not_wait_for_awready(tb):
    tb["writes__0__bursts__valid"] = tb["writes__0__beats__valid"] = 1
    await tb.tick(6)
    assert tb["axi__awvalid"] and tb["axi__wvalid"]


@pytest.mark.parametrize(("readers", "writers"), [(0, 0), (0, 1), (5, 0), (65, 64)])
def test_interconnect(simulate, readers, writers):
    tests = ["turns_are_fair_and_none_is_wasted", "outputs_change_only_at_the_clock"]
    tests += ["write_data_does_not_wait_for_awready"] if writers else []
    interconnect = Interconnect(SHAPE.bus, readers=[0] * readers, writers=writers)
    simulate(interconnect, tests=tests, readers=readers, writers=writers)
