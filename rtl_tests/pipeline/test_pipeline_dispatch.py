# amaranth: UnusedElaboratable=no
"""The blocks that hand things out: Dispatcher, ItemCounter and CopyPool."""

import itertools

import bench
import pytest

from ndpipe.hw.copies import CopyPool
from ndpipe.hw.dispatch import Dispatcher, ItemCounter

LAUNCHES = [(1, 1, 1), (3, 2, 4), (0, 2, 2), (1, 5, 1), (2, 2, 0), (1, 1, 3), (9, 1, 1)]


def walk(sizes):
    """Every [x, y, z] within `sizes`, x fastest."""
    return [list(place[::-1]) for place in itertools.product(*map(range, sizes[::-1]))]


async def launch(tb, sinks, counts):
    """Runs a launch and checks its groups. Returns each one's cycle, counted from `start`."""
    sizes = [tb.random.randrange(1, 300) for _ in counts]
    offsets = [tb.random.getrandbits(31) for _ in counts]
    tb["num_groups"], tb["local_size"], tb["global_offset"] = list(counts), sizes, offsets
    tb["start"] = 1
    await tb.tick()
    started, tb["start"] = tb.cycle, 0
    await tb.tick()
    while tb["busy"]:
        await tb.tick()
    idle = tb.cycle
    for name in ("num_groups", "local_size", "global_offset"):
        tb[name] = tb.noise(name)
    await tb.tick(3)

    expected = [
        {"id": ids, "base": [i * s + o for i, s, o in zip(ids, sizes, offsets, strict=True)]}
        for ids in walk(counts)
    ]
    shares = [[expected.index(group) for group in sink.items] for sink in sinks]
    assert all(share == sorted(share) for share in shares)
    assert sorted(itertools.chain(*shares)) == list(range(len(expected)))
    cycles = sorted(cycle for sink in sinks for cycle in sink.cycles)
    assert idle == max([started, *cycles]) + 1
    for sink in sinks:
        sink.items.clear()
        sink.cycles.clear()
    return [cycle - started for cycle in cycles]


def units(tb, stall):
    return [tb.sink(f"groups__{unit}", stall=stall) for unit in range(tb.parameters.units)]


@bench.test(stall=[0.0, 0.4, 0.9])
async def deals_every_group_once(tb, stall):
    sinks = units(tb, stall)
    for counts in LAUNCHES:
        cycles = await launch(tb, sinks, counts)
        if not stall:
            first = tb.parameters.first
            assert cycles == list(range(first, first + len(cycles)))


@bench.test()
async def passes_over_a_busy_unit(tb):
    busy, *others = units(tb, 0.0)
    busy.stall = 1.0
    tb["num_groups"], tb["local_size"], tb["start"] = [12, 1, 1], [1, 1, 1], 1
    await tb.tick()
    tb["start"] = 0
    await tb.tick(16)
    assert sorted(group["id"][0] for sink in others for group in sink.items) == list(range(1, 12))
    assert tb["busy"]


@pytest.mark.parametrize(("count", "far", "first"), [(1, False, 1), (1, True, 3), (3, False, 3)])
def test_dispatcher(simulate, count, far, first):
    tests = ["deals_every_group_once"] + ["passes_over_a_busy_unit"] * (count > 1)
    simulate(Dispatcher(count, far=far), tests=tests, units=count, first=first)


@bench.test(idle=[0.0, 0.5])
async def follows_the_items_of_each_group(tb, idle):
    for sizes in tb.parameters.sizes:
        tb["size"], tb["step"] = list(sizes), 0
        await tb.tick()
        items = walk(sizes)
        for index, ids in [*enumerate(items)] * 2:
            stepped = False
            while not stepped:
                tb["step"] = stepped = tb.random.random() >= idle
                await tb.tick()
                assert [tb["x"], tb["y"], tb["z"], tb["index"]] == [*ids, index]
                assert (tb["first"], tb["last"]) == (index == 0, index == len(items) - 1)


@pytest.mark.parametrize(
    ("bits", "index_bits", "sizes"),
    [
        ((0, 0, 0), 0, [(1, 1, 1)]),
        ((0, 2, 0), 2, [(1, 4, 1), (1, 3, 1)]),
        ((3, 2, 1), 6, [(8, 4, 2), (1, 1, 1), (5, 3, 2), (1, 1, 2), (7, 1, 1)]),
    ],
)
def test_item_counter(simulate, bits, index_bits, sizes):
    simulate(ItemCounter(bits, index_bits), tests="follows_the_items_of_each_group", sizes=sizes)


@bench.test(pace=[(1.0, 1.0), (0.9, 0.2), (0.2, 0.9), (0.5, 0.5)])
async def lends_each_free_copy_in_turn(tb, pace):
    copies, taken, returned = tb.parameters.copies, 0, 0
    for _ in range(150):
        tb["o__ready"] = ready = tb.random.random() < pace[0]
        tb["give_back"] = giving = returned < taken and tb.random.random() < pace[1]
        await tb.tick()
        assert tb["o__valid"] == (taken - returned < copies)
        assert (tb["o__payload"], tb["oldest"]) == (taken % copies, returned % copies)
        assert tb["lent"] == (taken > returned)
        taken += ready and tb["o__valid"]
        returned += giving
    assert taken > 2 * copies


@pytest.mark.parametrize("copies", [1, 2, 5])
def test_copy_pool(simulate, copies):
    simulate(CopyPool(copies), tests="lends_each_free_copy_in_turn", copies=copies)


@pytest.mark.parametrize(
    ("block", "message"), [(Dispatcher, "one compute unit, not 0"), (CopyPool, "one copy, not 0")]
)
def test_refusals(block, message):
    with pytest.raises(ValueError, match=message):
        block(0)
