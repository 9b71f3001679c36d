# amaranth: UnusedElaboratable=no
"""BankedMemory against a byte array."""

import random
from dataclasses import replace

import bench
import cocotb
import pytest
from bench import gaps

from ndpipe import synth, verilog
from ndpipe.hw.atomics import Atomic
from ndpipe.hw.onchip import READ_LATENCY, BankedMemory, Pipelining, Site, Wishes, plan_memory
from ndpipe.hw.onchip.rams import slice_depths
from ndpipe.target import FAMILIES

BLOCK = FAMILIES["ecp5"].block_ram


def load(size=4, lanes=1, mask=0, bits=0, bundle=0):
    return Site(False, size, lanes, mask, bits, bundle)


def store(size=4, lanes=1, mask=0, bits=0, bundle=1):
    return Site(True, size, lanes, mask, bits, bundle)


def pipelining(tb):
    return Pipelining(tb.parameters.plan, tb.parameters.copies)


class Reference:
    """The bytes of each copy, with None for any that could be anything."""

    def __init__(self, tb):
        self.tb, self.plan = tb, tb.parameters.plan
        self.copies = [
            list(tb.parameters.contents or [None] * self.plan.size)
            for _ in range(tb.parameters.copies)
        ]
        self.compared = 0

    def numbers(self, *, store, shared):
        sites = enumerate(self.plan.sites)
        return [k for k, site in sites if (site.store, self.plan.shared[k]) == (store, shared)]

    def request(self, number):
        """A random access that keeps the site's promises, though it may be out of range."""
        site, rng = self.plan.sites[number], self.tb.random
        address = rng.getrandbits(self.plan.address_bits) & -site.width & ~site.known_mask
        request = {"address": address | site.known_bits, "copy": rng.randrange(len(self.copies))}
        if site.store or self.plan.shared[number]:
            everything = (1 << site.lanes) - 1
            request["enable"] = rng.choice([everything, everything, rng.getrandbits(site.lanes)])
        if site.store:
            request["data"] = rng.getrandbits(8 * site.width)
        if request.get("enable") == 0 or (not site.store and rng.random() < 0.05):
            request["address"] = rng.getrandbits(self.plan.address_bits)
            request["copy"] = rng.getrandbits((len(self.copies) - 1).bit_length())
        return request

    def places(self, number, request):
        """The (copy, address) of each enabled byte, by its place in the data."""
        site, address = self.plan.sites[number], request["address"]
        if address % site.width or address & site.known_mask != site.known_bits:
            return {}
        return {
            byte: (request["copy"], address + byte)
            for byte in range(site.width)
            if request.get("enable", -1) >> byte // site.size & 1
            and address + byte < self.plan.size
            and request["copy"] < len(self.copies)
        }

    def write(self, number, request):
        for byte, (copy, address) in self.places(number, request).items():
            self.copies[copy][address] = request["data"] >> 8 * byte & 0xFF

    def expect(self, number, request, unsettled=()):
        return {
            byte: self.copies[copy][address]
            for byte, (copy, address) in self.places(number, request).items()
            if self.copies[copy][address] is not None and (copy, address) not in unsettled
        }

    def check(self, number, data, expected):
        assert {byte: data >> 8 * byte & 0xFF for byte in expected} == expected, f"site {number}"
        self.compared += len(expected)


def drive(tb, number, request):
    for field, value in request.items():
        tb[f"site{number}__{field}"] = value


async def run_stall_free(tb, reference, cycles, *, stores, loads, unsettled=frozenset()):
    """Every site makes an access in every cycle. Nothing is stored to `unsettled` bytes."""
    waiting, latencies = [], {k: pipelining(tb).latency(k) for k in loads}
    for _ in range(cycles):
        writes = {k: reference.request(k) for k in stores}
        reads = {k: reference.request(k) for k in loads}
        for k, request in writes.items():
            if unsettled.intersection(reference.places(k, request).values()):
                request["enable"] = 0
        written = {
            p for k, request in writes.items() for p in reference.places(k, request).values()
        }
        waiting.append({k: reference.expect(k, r, written | unsettled) for k, r in reads.items()})
        for k, request in (writes | reads).items():
            drive(tb, k, request)
        for k, request in writes.items():
            reference.write(k, request)
        await tb.tick()
        for k, latency in latencies.items():
            if len(waiting) > latency:
                reference.check(k, tb[f"site{k}__data"], waiting[-1 - latency][k])
    for k in stores:
        drive(tb, k, {"enable": 0})


def plan_stores(reference, numbers, count):
    """Requests in which no two sites write the same byte, as either of them could win."""
    owners, requests = {}, {k: [] for k in numbers}
    for _ in range(count):
        for k in numbers:
            request = reference.request(k)
            places = reference.places(k, request).values()
            if any(owners.get(place, k) != k for place in places):
                request["enable"] = 0
            else:
                owners |= dict.fromkeys(places, k)
            reference.write(k, request)
            requests[k].append(request)
    return requests, frozenset(owners)


@bench.test(stall=[0.0, 0.5])
async def matches_a_byte_array(tb, stall):
    reference = Reference(tb)
    free_stores = reference.numbers(store=True, shared=False)
    free_loads = reference.numbers(store=False, shared=False)
    shared = [k for k, is_shared in enumerate(reference.plan.shared) if is_shared]
    sources = {k: tb.source(f"site{k}__i", idle=stall / 2) for k in shared}
    sinks = {k: tb.sink(f"site{k}__o", stall=stall) for k in shared}
    for _ in range(4):
        requests, unsettled = plan_stores(reference, reference.numbers(store=True, shared=True), 16)
        for k, items in requests.items():
            sources[k].send(items)
        await run_stall_free(
            tb, reference, 30, stores=free_stores, loads=free_loads, unsettled=unsettled
        )
        for k, items in requests.items():
            await sinks[k].take(len(items))

        loads = reference.numbers(store=False, shared=True)
        requests = {k: [reference.request(k) for _ in range(16)] for k in loads}
        for k, items in requests.items():
            sources[k].send(items)
        await run_stall_free(tb, reference, 20, stores=[], loads=free_loads)
        for k, items in requests.items():
            for request, answer in zip(items, await sinks[k].take(len(items)), strict=True):
                reference.check(k, answer["data"], reference.expect(k, request))
    await tb.tick(20)
    assert all(len(sinks[k].items) == 4 * 16 for k in shared)
    assert reference.compared >= tb.parameters.least_compared


TILE = [site(4, lanes, 64, row) for site, lanes in ((store, 1), (load, 16)) for row in (0, 64)]
HALO = [*(store(mask=12, bits=4 * k) for k in range(4)), load(4, 4), load(mask=12, bits=8)]
MIXED = [store(1), store(2, 4), store(8), load(1), load(8), load(2, 2), load(4, mask=4, bits=4)]
PARTLY = [
    store(mask=12, bits=0),
    store(mask=12, bits=4),
    store(mask=8, bits=8),
    store(mask=12, bits=12),
    load(),
]

CASES = {
    "tile": (1024, TILE, Wishes(), 2),
    "one_byte": (1, [store(1), load(1)], Wishes(), 1),
    "one_word_shared": (4, [store(), store(), load(), load()], Wishes(max_replicates=1), 1),
    "odd_size_and_copies": (44, [store(2, 2), load(), load(1)], Wishes(), 3),
    "odd_size_high_bank_bit": (76, [store(), load()], Wishes(bank_bits=(4, 1)), 2),
    "word_wider_than_memory": (6, [store(2), load(2)], Wishes(bank_width=16), 3),
    "columns": (96, HALO, Wishes(), 1),
    "mixed_widths": (104, MIXED, Wishes(banks=2, read_ports=3), 3),
    "partly_shared": (64, PARTLY, Wishes(), 1),
    "lanes": (120, [store()] * 3 + [load()] * 5, Wishes(max_replicates=2), 2),
    "three_stages_of_choices": (256, [store(4, 16), load(1), load(8)], Wishes(banks=2), 1),
    "block_ram_with_byte_enables": (264, [store(1, 8), load(8), load(2)], Wishes(), 2),
    "wide_and_shallow_block_ram": (2048, [store(4, 2), load(4, 16)], Wishes(), 1),
}


def run(simulate, size, sites, wishes, copies=1, contents=None, *, tests, **parameters):
    plan = plan_memory(size, sites, wishes)
    memory = BankedMemory(plan, copies, contents)
    simulate(memory, tests=tests, plan=plan, copies=copies, contents=contents, **parameters)


@pytest.mark.parametrize("case", CASES)
def test_random_traffic(simulate, case):
    run(simulate, *CASES[case], tests="matches_a_byte_array", least_compared=50)


def test_rom(simulate):
    sites = [load(4, mask=8, bits=0), load(4, mask=8, bits=8), load(1), load(2, 2)]
    contents = random.Random(0).randbytes(77)
    wishes = Wishes(max_replicates=2)
    run(simulate, 77, sites, wishes, 3, contents, tests="matches_a_byte_array", least_compared=50)


def test_a_rom_of_several_slices(simulate):
    contents = random.Random(0).randbytes(6000)
    case = (6000, [load(), load(1)], Wishes(), 1, contents)
    assert plan_memory(*case[:3]).port_pairs(BLOCK) == [(0, 1)]
    run(simulate, *case, tests="matches_a_byte_array", least_compared=300)


@bench.test()
async def slices_show_a_store_from_the_next_cycle(tb):
    """Site 0 stores and site 1 loads, among the rows that a wrong cut would confuse."""
    plan, copies, latency = tb.parameters.plan, tb.parameters.copies, pipelining(tb).latency(1)
    edges = [row for k in range(0, plan.rows, 512) for row in (k, min(k + 512, plan.rows) - 1)]
    places = [{"address": 4 * row, "copy": copy} for row in edges for copy in range(copies)]
    words, expected, compared = [None] * len(places), [None] * latency, 0
    stored = 0
    for _ in range(300):
        loaded = tb.random.choice([stored, tb.random.randrange(len(places))])
        stored, value = tb.random.randrange(len(places)), tb.random.getrandbits(32)
        drive(tb, 0, {**places[stored], "enable": 1, "data": value})
        drive(tb, 1, places[loaded])
        expected.append(None if loaded == stored else words[loaded])
        words[stored] = value
        await tb.tick()
        if (word := expected.pop(0)) is not None:
            assert tb["site1__data"] == word
            compared += 1
    assert compared > 200


@pytest.mark.parametrize(("rows", "copies"), [(512, 7), (1100, 1), (800, 3), (700, 2)])
def test_slices(simulate, rows, copies):
    assert len(slice_depths(32, rows * copies, BLOCK)) > 1
    case = (4 * rows, [store(), load()], Wishes(), copies)
    run(simulate, *case, tests="slices_show_a_store_from_the_next_cycle")


@pytest.mark.parametrize(
    ("width", "depth", "slices"),
    [
        (32, 48, [48]),
        (32, 4000, [4000]),
        (32, 14 * 1024, [8192, 4096, 2048]),
        (8, 2049, [2049]),
        (8, 4097, [4096, 2048]),
        (64, 33_000, [16384, 16384, 512]),
    ],
)
def test_a_slice_is_one_block_deep(width, depth, slices):
    assert slice_depths(width, depth, BLOCK) == slices


def test_latencies_do_not_depend_on_the_number_of_copies():
    for size, sites, wishes, _ in CASES.values():
        plan = plan_memory(size, sites, wishes)
        for site in range(len(sites)):
            assert len({Pipelining(plan, copies).latency(site) for copies in (2, 3, 999)}) == 1


@pytest.mark.slow
@pytest.mark.parametrize("target", ["ecp5", "xilinx"])
@pytest.mark.parametrize(
    ("size", "sites", "block_rams"),
    [
        (16384, [store(), load(), load()], 16),
        (8192, [store(1), load()], 4),
        (14336, [store(), load()], 7),
        (2048, [store(), load(4, 16)], 16),
        (1024, [store(), load(4, 16)], 0),
        (4096, [load()], 2),
        (4096, [load(), load(), load()], 4),
        (64, [load()], 0),
    ],
)
def test_only_large_memories_take_block_rams(target, size, sites, block_rams):
    contents = None if sites[0].store else random.Random(0).randbytes(size)
    memory = BankedMemory(plan_memory(size, sites, Wishes()), 1, contents)
    assert synth.synthesize(verilog.emit(memory, "top"), "top", target)["block_rams"] == block_rams


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(60))
def test_random_memories(simulate, seed):
    rng = random.Random(seed)
    size = rng.randrange(16, 200)
    sites = []
    for is_store in [True, False, *rng.choices([True, False], k=rng.randrange(7))]:
        element, lanes = rng.choice([1, 2, 4]), rng.choice([1, 1, 2, 4])
        mask = rng.getrandbits(4) * (len(sites) > 1)
        bits = rng.getrandbits(4) & mask & -(element * lanes)
        sites.append(Site(is_store, element, lanes, mask, bits, rng.randrange(2)))
    wishes = Wishes(banks=rng.choice([None, None, 1, 4]), max_replicates=rng.choice([None, 1, 2]))
    copies = rng.randrange(1, 4)
    run(simulate, size, sites, wishes, copies, tests="matches_a_byte_array", least_compared=1)


# The benches below have four stores (0 to 3) and four loads (4 to 7) on four one-port banks.
STORES, LOADS = range(4), range(4, 8)


def connect(tb, numbers, addresses, *, enable=1):
    """Sends each site the words that `addresses(lane)` lists. A store writes the word's number."""
    streams = []
    for k in numbers:
        requests = [{"address": 4 * word, "enable": enable} for word in addresses(k % 4)]
        if k in STORES:
            requests = [{**request, "data": request["address"] // 4} for request in requests]
        streams.append((tb.source(f"site{k}__i").send(requests), tb.sink(f"site{k}__o")))
    return streams


@bench.test()
async def neighbours_run_at_full_rate(tb):
    for numbers in (STORES, LOADS):
        streams = connect(tb, numbers, lambda lane: range(lane + 1, 61, 4))
        for lane, (source, sink) in enumerate(streams):
            answers = await sink.take(15)
            assert gaps(source.cycles) == {1}
            latency = pipelining(tb).latency(numbers[lane])
            assert sink.cycles == [cycle + latency for cycle in source.cycles]
            if numbers is LOADS:
                assert answers == [{"data": word} for word in range(lane + 1, 61, 4)]


@bench.test(numbers=[STORES, LOADS])
async def rivals_take_turns(tb, numbers):
    streams = connect(tb, numbers[1:], lambda lane: [4 * lane] * 12)
    for _, sink in streams:
        await sink.take(12)
        assert gaps(sink.cycles) == {3}


@bench.test(numbers=[STORES, LOADS])
async def a_disabled_request_takes_no_port(tb, numbers):
    streams = connect(tb, numbers[:1], lambda _: [0] * 12)
    streams += connect(tb, numbers[1:], lambda _: [0] * 12, enable=0)
    for source, sink in streams:
        await sink.take(12)
        assert gaps(source.cycles) == gaps(sink.cycles) == {1}


@bench.test(numbers=[STORES, LOADS])
async def a_stalled_site_blocks_no_other(tb, numbers):
    ((stalled_source, stalled_sink),) = connect(tb, numbers[:1], lambda _: [0] * 20)
    stalled_sink.stall = 1.0
    await tb.tick(20)
    assert len(stalled_source.cycles) == pipelining(tb).capacity(numbers[0])
    ((_, sink),) = connect(tb, numbers[1:2], lambda _: [0] * 12)
    await sink.take(12)
    assert gaps(sink.cycles) == {1}
    stalled_sink.stall = 0.0
    await stalled_sink.take(20)


def test_arbitration(simulate):
    tests = [
        "neighbours_run_at_full_rate",
        "rivals_take_turns",
        "a_disabled_request_takes_no_port",
        "a_stalled_site_blocks_no_other",
    ]
    run(simulate, 256, [store()] * 4 + [load()] * 4, Wishes(max_replicates=1), tests=tests)


@bench.test()
async def the_busiest_sites_never_wait(tb):
    """Sites 0 and 2 are stall-free. Sites 1 and 3 use their idle cycles, for other words."""
    latency, values = pipelining(tb).latency(2), tb.random.sample(range(1 << 32), 20)
    words = [{"address": 4 * (32 + k), "enable": 1} for k in range(len(values))]
    tb.source("site1__i").send({**word, "data": v} for word, v in zip(words, values, strict=True))
    stored, loads, loaded = tb.sink("site1__o"), tb.source("site3__i"), tb.sink("site3__o")

    async def others():
        await stored.take(len(values))
        loads.send(words)

    cocotb.start_soon(others())
    held, expected, compared = {}, [None] * latency, 0
    for _ in range(400):
        row, read, value = *tb.random.sample(range(4), 2), tb.random.getrandbits(32)
        writes, reads = (tb.random.random() < 0.7 for _ in range(2))
        drive(tb, 0, {"address": 4 * row, "enable": int(writes), "data": value})
        drive(tb, 2, {"address": 4 * read, "enable": int(reads)})
        expected.append(held.get(read) if reads else None)
        held |= {row: value} if writes else {}
        await tb.tick()
        if expected[-1 - latency] is not None:
            assert tb["site2__data"] == expected[-1 - latency]
            compared += 1
    assert [answer["data"] for answer in loaded.items] == values and compared > 200


def test_preemption(simulate):
    busy = [(store, 1), (store, 0.1), (load, 0.8), (load, 0.1)]
    sites = [replace(f(bundle=k), busy=b, may_preempt=True) for k, (f, b) in enumerate(busy)]
    plan = replace(plan_memory(1024, sites, Wishes()), port_load=1)
    assert (plan.replicas, plan.shared) == (1, (False, True, False, True))
    simulate(BankedMemory(plan, 1), tests="the_busiest_sites_never_wait", plan=plan, copies=1)


@bench.test(halvings=[0, 1, 2])
async def a_pool_keeps_its_copies_apart(tb, halvings):
    """It holds two arrays of 64 bytes."""
    tb["cut"] = (1 << halvings) - 1
    rows = [start + row for start in (0, 16) for row in range(16 >> halvings)]
    places = [{"address": 4 * row, "copy": k} for row in rows for k in range(1 << halvings)]
    for value, place in enumerate(places):
        drive(tb, 0, {**place, "enable": 1, "data": value})
        await tb.tick()
    drive(tb, 0, {"enable": 0})
    for value, place in enumerate(places):
        drive(tb, 1, place)
        await tb.tick(pipelining(tb).latency(1) + 1)
        assert tb["site1__data"] == value


def test_pool(simulate):
    plan = plan_memory(128, [store(), load()], Wishes(), pool=64)
    assert plan.ram_bits(4) == 8 * 128
    simulate(BankedMemory(plan, 4), tests="a_pool_keeps_its_copies_apart", plan=plan, copies=4)


@bench.test()
async def an_answered_store_is_visible(tb):
    """A stall-free load watches one word, while rivals fight the store for its bank."""
    values = range(1, 25)
    tb.source("site0__i", idle=0.3).send({"enable": 1, "data": value} for value in values)
    for rival in range(1, 5):
        tb.source(f"site{rival}__i", idle=0.3).send([{"address": 4, "enable": 1}] * 40)
        tb.sink(f"site{rival}__o")
    answers, seen = tb.sink("site0__o"), {}

    async def watch():
        while True:
            await tb.tick()
            seen[tb.cycle - pipelining(tb).latency(5)] = tb["site5__data"]

    cocotb.start_soon(watch())
    await answers.take(len(values))
    await tb.tick(READ_LATENCY + 1)
    assert all(seen[cycle] >= value for cycle, value in zip(answers.cycles, values, strict=True))


@pytest.mark.parametrize("atomic", [None, Atomic("add", 4)])
def test_store_answers(simulate, atomic):
    sites = [*(store(bundle=k) for k in range(4)), replace(store(bundle=4), atomic=atomic), load()]
    run(simulate, 64, sites, Wishes(), tests="an_answered_store_is_visible")


@pytest.mark.parametrize(
    ("sites", "copies", "contents", "message"),
    [
        ([load()], 0, None, "at least one copy"),
        ([load(), store()], 1, bytes(8), "cannot be stored to"),
        ([load()], 1, bytes(9), "9 bytes do not fit a memory of 8"),
    ],
)
def test_refusals(sites, copies, contents, message):
    with pytest.raises(ValueError, match=message):
        BankedMemory(plan_memory(8, sites, Wishes()), copies, contents)
