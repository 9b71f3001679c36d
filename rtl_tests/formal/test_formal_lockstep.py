"""The banks of a lockstep unit keep each stream's elements apart and in order."""

from types import SimpleNamespace

import pytest
from amaranth import Mux, Signal
from axi_rules import one_burst_at_a_time
from monitors import implies, latest, moves, previous, queued, tally
from prover import verify

from ndpipe.hw.memory import Bus, lockstep
from ndpipe.hw.memory.lockstep_load import LockstepLoad
from ndpipe.hw.memory.lockstep_store import LockstepStore

pytestmark = pytest.mark.slow

BUS, SIZE, STREAMS, ROWS, REQUESTS = Bus(32, 32, latency=1), 2, 2, 16, 2
"""Two elements share a beat, so there are two banks. A block of bursts has eight elements."""
BITS = 4
"""Of an element's number. Only so many bits of its data are followed."""


@pytest.fixture(autouse=True)
def small_banks(monkeypatch):
    """The real ones are more than z3 can bear, and no check is long enough to fill them."""
    monkeypatch.setattr(lockstep, "FEWEST_ROWS", ROWS)
    monkeypatch.setattr(Bus, "in_flight", 2)


def make_requests(model, ports, allowed):
    """Returns the elements that the streams ask for, which keep any distance."""
    i, distance = ports.sites[0].i, model.constant(BITS)
    element = i.payload.address[1 : BITS + 1]
    model.assume(implies(i.valid, allowed & (tally(model, i.valid) < REQUESTS)))
    model.assume((i.payload.address == element * SIZE) & (ports.offsets[0] == distance * SIZE))
    model.assume(ports.sites[0].o.ready == ports.sites[1].o.ready)
    return element, (element + distance)[:BITS]


def serve(model, bursts, beat_moves):
    """Returns whether a burst has begun, and the number of the element in each place of a beat."""
    fields = {"addr": bursts.payload.beat.shift_left(BUS.offset_bits), "len": bursts.payload.more}
    channel = SimpleNamespace(valid=bursts.valid, ready=bursts.ready, **fields)
    in_burst, beat = one_burst_at_a_time(model, BUS, channel, beat_moves)
    return in_burst, [(beat.shift_left(1) | place)[:BITS] for place in range(2)]


def check_load(model):
    """Each element of memory holds its own number."""
    unit = LockstepLoad(BUS, STREAMS, size=SIZE, rows=ROWS, lead=0, conditional=False)
    ports = model.block(unit)
    port, first = ports.port, ports.sites[0]
    elements = make_requests(model, ports, first.room)
    in_burst, numbers = serve(model, port.bursts, port.arrived)
    asked = previous(model, moves(port.bursts))
    model.assume(implies(port.arrived, in_burst & ~asked & ~previous(model, asked)))
    for place, number in enumerate(numbers):
        model.assume(port.data.word_select(place, 8 * SIZE)[:BITS] == number)
    for k, (site, element) in enumerate(zip(ports.sites, elements, strict=True)):
        low = SimpleNamespace(
            valid=site.o.valid, ready=site.o.ready, payload=site.o.payload.data[:BITS]
        )
        queued(model, f"answer{k}", first.i.valid, element, low)
    model.cover("all_are_answered", tally(model, moves(first.o)) == REQUESTS)


def check_store(model):
    """Follows one element of memory, which the solver picks and only one stream writes."""
    unit = LockstepStore(BUS, STREAMS, size=SIZE, rows=ROWS, lead=0, conditional=False)
    ports = model.block(unit)
    port, first, watched, owner = ports.port, ports.sites[0], *map(model.constant, (BITS, 1))
    model.assume(first.reserve == first.i.valid)
    elements = make_requests(model, ports, first.room)
    in_burst, numbers = serve(model, port.bursts, moves(port.beats))
    unanswered = tally(model, moves(port.bursts), port.written)
    model.assume(implies(port.beats.ready, in_burst | ~port.beats.valid))
    model.assume(implies(port.written, unanswered > in_burst))

    hits = [first.i.valid & (element == watched) for element in elements]
    model.assume(~Mux(owner, *hits))
    data = Mux(owner, *(site.i.payload.data[:2] for site in reversed(ports.sites)))
    wanted, held, beat = latest(model, hits[0] | hits[1], 4 | data), Signal(3), port.beats.payload
    for place, number in enumerate(numbers):
        with model.m.If(moves(port.beats) & (number == watched) & beat.strobe[SIZE * place]):
            model.m.d.sync += held.eq(4 | beat.data.word_select(place, 8 * SIZE)[:2])
    model.require("idle_once_written", implies(ports.idle, (held == wanted) & (unanswered == 0)))
    all_made = tally(model, first.i.valid) == REQUESTS
    model.cover("all_are_written", ports.idle & all_made & owner & (held != 0))


@pytest.mark.parametrize(("check", "cycles"), [(check_load, 26), (check_store, 21)])
def test_lockstep_unit(check, cycles, tmp_path):
    verify(check, cycles, tmp_path)
