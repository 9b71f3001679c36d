"""A load or a store unit behind the interconnect moves the right bytes, in legal bursts."""

from functools import partial

import pytest
from amaranth import Module, Mux, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import Out
from axi_rules import PAGE_BITS, one_burst_at_a_time, read_rules, write_rules
from monitors import flag, implies, latest, moves, offer_stands, queued, tally
from prover import verify

from ndpipe.hw.memory import Bus, Interconnect, Load, Store
from ndpipe.hw.memory.blocking import BlockingLoad
from ndpipe.hw.memory.bursts import BurstLimits
from ndpipe.hw.memory.combiner import WriteCombiner
from ndpipe.hw.memory.element import ElementLoad, ElementStore
from ndpipe.hw.memory.footprint import Footprint
from ndpipe.hw.memory.runs import RunQueue

pytestmark = pytest.mark.slow

ADDRESS_BITS = PAGE_BITS + 1
"""Of the addresses in requests: two pages of 4 KiB."""
SIZE = 2
"""The bytes of an element, so that two share a beat of the narrowest bus."""
SHORT_LOAD = partial(Load, beats=16, tags=4, bursts=4)
SHORT_STORE = partial(Store, width=SIZE, depth=8, bursts=4)
"""The real queues are more than z3 can bear, and no check is long enough to fill them."""


class Master(wiring.Component):
    """A unit with an AXI master in place of its `port`."""

    def __init__(self, bus, unit):
        self._unit, self._loads = unit, isinstance(unit, Load | ElementLoad | BlockingLoad)
        readers = [unit.beats] if self._loads else []
        self._links = Interconnect(bus, readers=readers, writers=int(not self._loads))
        members = {name: each for name, each in unit.signature.members.items() if name != "port"}
        super().__init__(members | {"axi": Out(self._links.axi.signature)})

    def elaborate(self, platform):
        m = Module()
        m.submodules.unit, m.submodules.links = unit, links = self._unit, self._links
        wiring.connect(m, unit.port, (links.reads if self._loads else links.writes)[0])
        wiring.connect(m, links.axi, wiring.flipped(self.axi))
        for name in ("i", "o"):
            wiring.connect(m, wiring.flipped(getattr(self, name)), getattr(unit, name))
        if not self._loads:
            m.d.comb += self.idle.eq(unit.idle)
        if isinstance(unit, Store | BlockingLoad):
            m.d.comb += unit.flush.eq(self.flush)
        return m


def make_requests(model, i, count, size):
    """At most `count` of them, all enabled and aligned. Returns how many have been made."""
    made, address = tally(model, moves(i)), i.payload.address
    model.assume(offer_stands(model, i))
    model.assume(implies(i.valid, made < count))
    model.assume(i.payload.enable & (address & (size - 1) == 0) & (address[ADDRESS_BITS:] == 0))
    return made


def check_load(model, requests, unit=SHORT_LOAD):
    """Each element of memory holds its own address."""
    bus = Bus(32, 32)
    ports = model.block(Master(bus, unit(bus, size=SIZE, alignment=SIZE)))
    make_requests(model, ports.i, requests, SIZE)
    ar, r = read_rules(model, bus, ports.axi)
    in_burst, beat = one_burst_at_a_time(model, bus, ar, moves(r))
    model.assume(implies(r.valid, in_burst) & (r.id == 0))
    for place in range(bus.beat_bytes // SIZE):
        address = beat.shift_left(bus.offset_bits) | place * SIZE
        model.assume(r.data.word_select(place, 8 * SIZE) == address[: 8 * SIZE])
    queued(model, "answer", moves(ports.i), ports.i.payload.address[: 8 * SIZE], ports.o)
    model.cover("all_are_answered", tally(model, moves(ports.o)) == requests)
    if unit.func is Load:
        model.cover("requests_share_a_burst", ar.valid & (ar.len != 0))


def check_runs(model, requests):
    """Follows one request of a `LockstepLoad`, which the solver picks, to its streams' parts."""
    limits = BurstLimits(short=1, long=2, age=4, idle=1)
    ports = model.block(RunQueue(5, 2, 8, 2, limits, margin=5))
    offset, watched, position = model.constant(5), model.constant(3), tally(model, ports.valid)
    model.assume((ports.offsets[0] == offset) & implies(ports.valid, position < requests))
    comes = ports.valid & ports.enabled & (position == watched)
    element, came, part = latest(model, comes, ports.element), flag(model, comes), ports.o.payload
    along = (watched - part.position)[:3]
    holds_it = ports.o.valid & (along <= (part.last - part.first)[:3])
    given = tally(model, holds_it & ports.o.ready)
    wanted = (element + Mux(part.stream, offset, 0))[:5]
    right = came & ((part.first + along)[:5] == wanted) & (part.stream == given)
    model.require("each_stream_gets_it_once", implies(holds_it, right))
    model.require("offer_stands", offer_stands(model, ports.o))
    model.cover("both_get_a_later_one_of_a_run", holds_it & part.stream & (along != 0))


def check_store(model, requests, unit=SHORT_STORE):
    """Follows one byte of memory, which the solver picks."""
    bus = Bus(32, 32)
    ports = model.block(Master(bus, unit(bus, size=SIZE, alignment=SIZE)))
    m, request = model.m, ports.i.payload
    made = make_requests(model, ports.i, requests, SIZE)
    aw, w, b = write_rules(model, bus, ports.axi, longest=2 if unit.func is Store else 1)
    in_burst, beat = one_burst_at_a_time(model, bus, aw, moves(w))
    unanswered = tally(model, moves(w) & w.last, moves(b))
    model.assume(implies(w.ready, in_burst) & implies(b.valid, unanswered != 0) & (b.id == 0))

    watched, wanted, held = model.constant(ADDRESS_BITS), Signal(9), Signal(9)
    with m.If(moves(ports.i) & (request.address[1:] == watched[1:])):
        m.d.sync += wanted.eq(0x100 | request.data.word_select(watched[0], 8))
    lane = watched[: bus.offset_bits]
    with m.If(moves(w) & (beat == watched[bus.offset_bits :]) & w.strb.bit_select(lane, 1)):
        m.d.sync += held.eq(0x100 | w.data.word_select(lane, 8))
    model.require("idle_once_written", implies(ports.idle, (held == wanted) & (unanswered == 0)))
    model.cover("all_are_written", ports.idle & (made == requests) & (held != 0))


def check_combiner(model, requests):
    """Follows one byte, which the solver picks, through two stores at any distance."""
    ports = model.block(WriteCombiner(Footprint(Bus(32, 32), 1, 1, 1), 2, rows=8))
    step, watched, i, o = model.constant(signed(4)), model.constant(4), ports.i, ports.o
    made = tally(model, moves(i))
    model.assume((ports.steps[0].as_signed() == step) & implies(i.valid, made < requests))
    model.assume((i.payload.address[4:] == 0) & (i.payload.data == made + 1))
    second = latest(model, moves(i), i.payload.address[:4]) + step
    hits = Mux(made[0], second, i.payload.address) == watched
    wanted = latest(model, moves(i) & hits, i.payload.data)
    held = latest(model, moves(o) & (o.payload.address == watched), o.payload.data)
    done = ~ports.occupied & (tally(model, moves(o)) == made)
    model.require("ends_as_in_program_order", implies(~ports.occupied, done & (held == wanted)))
    model.cover(
        "a_round_overtakes", moves(o) & (o.payload.data == 3) & (tally(model, moves(o)) == 1)
    )
    model.cover("all_are_written", done & (made == requests) & (held != 0))


def check_widest_bursts(model, requests):
    """Only on the widest bus is a long burst as large as a page."""
    bus = Bus(512, 32)
    ports = model.block(
        Master(bus, Load(bus, size=bus.beat_bytes, alignment=bus.beat_bytes, tags=8))
    )
    make_requests(model, ports.i, requests, bus.beat_bytes)
    ar, r = read_rules(model, bus, ports.axi)
    model.assume(~r.valid)
    end = ar.addr + (ar.len + 1).shift_left(bus.offset_bits)
    model.cover("burst_ends_a_page", ar.valid & (ar.len != 0) & (end[:PAGE_BITS] == 0))


@pytest.mark.parametrize(
    ("check", "requests", "cycles"),
    [
        (check_widest_bursts, 6, 14),
        (check_load, 2, 22),
        (check_runs, 4, 12),
        (check_combiner, 4, 15),
        (check_store, 2, 17),
        (partial(check_load, unit=partial(ElementLoad, depth=2)), 3, 14),
        (partial(check_load, unit=partial(BlockingLoad, lines=2, line_beats=2)), 3, 20),
        (partial(check_store, unit=partial(ElementStore, depth=2)), 2, 13),
    ],
)
def test_unit(check, requests, cycles, tmp_path):
    verify(partial(check, requests=requests), cycles, tmp_path)
