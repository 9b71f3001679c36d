"""The store forwarder gives every load the latest value, and a counted loop its exact trips."""

from functools import partial
from itertools import product

import pytest
from amaranth import Array, Cat, Mux, Signal
from monitors import at_most, flag, implies, in_order, latest, moves, offer_stands, previous, tally
from prover import slow, verify

from ndpipe.hw.forwarder import StoreForwarder, Traffic
from ndpipe.hw.streaming import CountedLoopControl

BITS = 3


def history(model, when, value, length):
    """The first values in cycles with `when`, by their number."""
    count, kept = tally(model, when), Array(Signal(len(value)) for _ in range(length))
    with model.m.If(when):
        model.m.d.sync += kept[count].eq(value)
    return count, kept


def check_forwarder(model, iterations, depth):
    """The tables start with any contents. A load reads memory as its iteration leaves `o`."""
    traffic = Traffic(1, (0,), (1,), ((0, 0),))
    ports = model.block(StoreForwarder(BITS, traffic, slots=2, depth=depth))
    entered, accesses = history(model, moves(ports.i), ports.i.payload, iterations)
    published, values = history(model, ports.publish, ports.values, iterations)
    retired, answered = tally(model, ports.retire), tally(model, moves(ports.recent))
    passed, in_memory = history(model, moves(ports.o), retired, iterations)
    model.assume(implies(ports.i.valid, entered < iterations))
    model.assume(implies(ports.publish, published < answered))
    model.assume(implies(ports.retire, (retired < published) & (retired < passed)))
    model.assume(implies(ports.recent.ready, answered < passed))
    # Only the lowest bit of a value is followed, which keeps the problem small.
    model.assume(ports.values[1:] == 0)

    load = Cat(accesses[answered])[BITS + 1 :]
    writer, stored = 0, Cat(0)
    for k in range(iterations):
        meets = (k < answered) & load[-1] & (accesses[k][: BITS + 1] == load)
        writer, stored = Mux(meets, k, writer), stored | meets
    taken, value, found = moves(ports.recent), ports.recent.payload[:-1], ports.recent.payload[-1]
    right = stored & (writer < published) & (value == values[writer])
    model.require("forwards_the_latest", implies(taken & found, right))
    model.require(
        "else_memory_has_it", implies(taken & ~found & stored, writer < in_memory[answered])
    )
    model.cover("forwards", taken & found)
    model.cover("reads_memory_after_a_store", taken & ~found & stored)


@pytest.mark.parametrize(("iterations", "depth", "cycles"), [slow(2, 4, 30)])
def test_store_forwarder(iterations, depth, cycles, tmp_path):
    verify(partial(check_forwarder, iterations=iterations, depth=depth), cycles, tmp_path)


def check_forwarder_in_turn(model, iterations=2):
    """Two words are changed in place, and share one table. The solver picks a load to follow."""
    traffic = Traffic(1, (0, 1), (0, 1), ((0, 0), (0, 1), (1, 0), (1, 1)), scattered=True)
    assert traffic.in_turn
    ports, field = model.block(StoreForwarder(BITS, traffic, slots=2, depth=4)), BITS + 1
    entered, accesses = history(model, moves(ports.i), ports.i.payload, iterations)
    published, values = history(model, ports.publish, ports.values, iterations)
    retired, answered = tally(model, ports.retire), tally(model, moves(ports.recent))
    passed, in_memory = history(model, moves(ports.o), retired, iterations)
    model.assume(implies(ports.i.valid, entered < iterations) & offer_stands(model, ports.i))
    model.assume(implies(ports.publish, published < answered))
    model.assume(implies(ports.retire, (retired < published) & (retired < passed)))
    model.assume(implies(ports.recent.ready, answered < passed))
    model.assume(ports.values & 0xFEFE == 0)
    words = [ports.i.payload.word_select(place, field)[:BITS] for place in range(4)]
    model.assume((words[0] == words[2]) & (words[1] == words[3]))

    which = model.constant(1)
    load = Cat(accesses[answered])[2 * field :].word_select(which, field)
    writer, latest_value, stored = 0, 0, Cat(0)
    for k, store in product(range(iterations), range(2)):
        meets = (k < answered) & load[-1] & (accesses[k].word_select(store, field) == load)
        latest_value = Mux(meets, values[k].word_select(store, 8), latest_value)
        writer, stored = Mux(meets, k, writer), stored | meets
    taken, answer = moves(ports.recent), ports.recent.payload.word_select(which, 9)
    right = stored & (writer < published) & (answer[:-1] == latest_value)
    model.require("forwards_the_latest", implies(taken & answer[-1] & load[-1], right))
    missed = taken & ~answer[-1] & stored
    model.require("else_memory_has_it", implies(missed, writer < in_memory[answered]))
    model.cover("forwards", taken & answer[-1])


@pytest.mark.slow
def test_store_forwarder_in_turn(tmp_path):
    verify(check_forwarder_in_turn, 24, tmp_path)


def check_counted(model, slots):
    ports = model.block(CountedLoopControl(slots, 2))
    enter, issue, finish = ports.enter, ports.issue, ports.finish
    model.assume(ports.cautious == model.constant(1))
    unreported = tally(model, moves(issue), ports.resume.valid)
    model.assume(implies(ports.resume.valid, unreported != 0))
    ends, lasts = finish.valid & ~finish.payload.again, moves(issue) & issue.payload.last
    finished = tally(model, ends)
    model.assume(
        implies(ends, (finished < tally(model, lasts)) & (finish.payload.slot == finished % slots))
    )

    starts = issue.valid & issue.payload.first
    ways = {"offered": starts, "leaves": starts & issue.ready, "offer": issue.payload.slot}
    in_order(model, "context", enters=moves(enter), item=enter.payload, **ways)
    surplus = latest(model, moves(enter), ports.surplus)
    earlier = Signal(2)
    with model.m.If(moves(issue)):
        model.m.d.sync += earlier.eq(Mux(issue.payload.last, 0, earlier + 1))
    last = earlier == Mux(surplus[-1], 0, surplus + 1)
    exact = (issue.payload.first == (earlier == 0)) & (issue.payload.last == last)
    model.require("exact_trips", implies(issue.valid, exact))
    model.require("issue_stands", offer_stands(model, issue))
    running = flag(model, moves(enter), lasts)
    model.require("no_gap", implies(running & ~ports.cautious, issue.valid))
    model.require("one_at_a_time", implies(issue.valid & ports.cautious, unreported == 0))
    model.require("goes_on", at_most(model, 1, running & (unreported == 0) & ~issue.valid))
    model.cover("contexts_touch", previous(model, lasts) & starts)


@pytest.mark.parametrize(("slots", "cycles"), [(2, 8), slow(4, 12)])
def test_counted_loop_control(slots, cycles, tmp_path):
    verify(partial(check_counted, slots=slots), cycles, tmp_path)
