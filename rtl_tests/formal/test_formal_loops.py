"""Each loop control runs every context that it admits, and lets them leave once and in order."""

from functools import partial

import pytest
from amaranth import Array, Cat, Mux, Signal
from monitors import (
    at_most,
    flag,
    implies,
    in_order,
    is_last,
    latest,
    moves,
    offer_stands,
    previous,
    queued,
    tally,
)
from prover import slow, verify

from ndpipe.hw.loop import TURNAROUND, GroupLoopControl, LoopControl
from ndpipe.hw.slots import Slots, leave_latency
from ndpipe.hw.streaming import InterleavingLoopControl, SerialLoopControl


def flags(model, slots, rises, rising_slot, falls, falling_slot):
    """A `flag` for each slot."""
    return Array(
        flag(model, rises & (rising_slot == k), falls & (falling_slot == k)) for k in range(slots)
    )


class Loop:
    """The rules of all four controls. A context moves with its last item, if it has several."""

    def __init__(self, model, control, group_size=None):
        self.model, self.slots = model, control.slots
        self.ports = ports = model.block(control)
        self.enters, self.issues, self.leaves = (
            self._whole(name, group_size) for name in ("enter", "issue", "leave")
        )
        self.finishes = self._whole("finish", group_size)
        for report in (ports.resume, ports.finish):
            model.assume(report.payload.slot < self.slots)
        self.held = self.flags(self.enters, ports.enter.payload, self.leaves, ports.leave.payload)
        self.unstarted = self.in_issue_order("entry", self.enters, ports.enter.payload, first=1)
        self._admission()

    def _whole(self, name, group_size):
        """Whether a context's last item moves on this stream."""
        step = moves(getattr(self.ports, name))
        if group_size is None:
            return step
        last = is_last(self.model, step, group_size)
        self.model.assume(getattr(self.ports, f"last_{name}") == last)
        return step & last

    def flags(self, rises, rising_slot, falls, falling_slot):
        return flags(self.model, self.slots, rises, rising_slot, falls, falling_slot)

    def tallies(self, up, up_slot, down, down_slot):
        """A `tally` for each slot."""
        return Array(
            tally(self.model, up & (up_slot == k), down & (down_slot == k))
            for k in range(self.slots)
        )

    def in_issue_order(self, name, asked, slot, *, first):
        """Each request gets one issue, in order. Returns whether any is waiting."""
        issue = self.ports.issue
        served = issue.valid & (issue.payload.first == first)
        ends = {"offered": served, "leaves": served & self.issues, "offer": issue.payload.slot}
        return in_order(self.model, name, enters=asked, item=slot, **ends) != 0

    def _admission(self):
        model, enter, issue = self.model, self.ports.enter, self.ports.issue
        free = (enter.payload < self.slots) & ~self.held[enter.payload]
        model.require("slot_is_free", implies(enter.valid | self.ports.vacant, free))
        model.require("entry_is_written", implies(enter.valid, self.ports.vacant))
        model.require("occupied", implies(Cat(self.held).any(), self.ports.occupied))
        shut = ~self.ports.occupied & ~enter.valid
        model.require("empty_loop_admits", at_most(model, TURNAROUND, shut))
        model.require("issue_stands", offer_stands(model, issue))

    def issues_when(self, wanted):
        """An issue soon follows `wanted`, and any entry."""
        waiting = (wanted | self.unstarted) & ~self.ports.issue.valid
        self.model.require("issue_not_lost", at_most(self.model, TURNAROUND, waiting))

    def exits(self, ends, *, unreported=0):
        """`ends` says that the context at `finish` has run its last iteration."""
        model, ports = self.model, self.ports
        enter, issue, leave = ports.enter, ports.issue, ports.leave
        out = {"offered": leave.valid, "leaves": self.leaves, "offer": leave.payload}
        inside = in_order(model, "context", enters=self.enters, item=enter.payload, **out)
        done = self.flags(ends, self.ports.finish.payload.slot, self.leaves, leave.payload)
        model.require("leave_stands", offer_stands(model, leave))
        model.require("leaves_only_when_done", implies(leave.valid, done[leave.payload]))
        all_done = (inside != 0) & (Cat(done) == Cat(self.held))
        model.require("context_not_lost", at_most(model, TURNAROUND, all_done & ~leave.valid))
        lingers = self.ports.occupied & (inside == 0) & (unreported == 0) & ~issue.valid
        model.require("falls_idle", at_most(model, TURNAROUND, lingers))
        model.cover("full", inside == self.slots)
        model.cover("reused_slot_leaves", tally(model, self.leaves) > self.slots)

    def finish_follows(self, ended):
        """A context's last `finish` comes with or after its last `resume`. Returns when."""
        finish, slot = self.ports.finish, self.ports.resume.payload.slot
        ends = finish.valid & ~finish.payload.again
        awaited = self.tallies(ended, slot, ends, finish.payload.slot)
        at_once = ended & (slot == finish.payload.slot)
        self.model.assume(implies(ends, at_once | (awaited[finish.payload.slot] != 0)))
        return ends


def check_threaded(model, slots):
    """The body may report its iterations in any order."""
    loop = Loop(model, LoopControl(slots))
    issue, resume, report = loop.ports.issue, loop.ports.resume, loop.ports.resume.payload
    in_body = loop.flags(loop.issues, issue.payload.slot, resume.valid, report.slot)
    model.assume(implies(resume.valid, in_body[report.slot]))
    loop.issues_when(loop.in_issue_order("turn", resume.valid & report.again, report.slot, first=0))
    loop.exits(loop.finish_follows(resume.valid & ~report.again))
    model.cover("repeats", loop.issues & ~issue.payload.first)


def check_grouped(model, slots, group_size):
    """The body gives back whole groups, in any order, and each item may ask for another turn."""
    size = model.constant(range(group_size + 1))
    model.assume((size != 0) & (size <= group_size))
    loop = Loop(model, GroupLoopControl(slots), size)
    issue, finish, report = loop.ports.issue, loop.ports.finish, loop.ports.finish.payload
    in_body = loop.tallies(moves(issue), issue.payload.slot, finish.valid, report.slot)
    model.assume(implies(finish.valid, in_body[report.slot] != 0))
    within = latest(model, finish.valid, ~loop.finishes)
    model.assume(implies(within, report.slot == latest(model, finish.valid, report.slot)))
    again = report.again | flag(model, finish.valid & ~loop.finishes & report.again, loop.finishes)
    loop.issues_when(loop.in_issue_order("turn", loop.finishes & again, report.slot, first=0))
    loop.exits(loop.finishes & ~again)
    model.cover("largest_group_repeats", (size == group_size) & loop.issues & ~issue.payload.first)


def streaming_body(loop, most):
    """A body that reports in order, and tells iterations that count from those issued too far.

    It holds `most` iterations. Returns which slots' contexts have started and not ended, and
    whether this cycle's report is of an iteration that does not count.
    """
    model, ports = loop.model, loop.ports
    issue, resume, report = ports.issue, ports.resume, ports.resume.payload
    unreported = tally(model, loop.issues, resume.valid)
    model.assume(~ports.cautious)
    model.require("issue_bounded", implies(issue.valid, unreported < most))
    model.require("occupied_until_reported", implies(unreported != 0, ports.occupied))
    newest_first = [Signal(issue.payload.shape()) for _ in range(most)]
    with model.m.If(loop.issues):
        model.m.d.sync += Cat(newest_first).eq(Cat(issue.payload, *newest_first))
    oldest = Signal(issue.payload.shape())
    model.m.d.comb += oldest.eq(Array(map(Cat, newest_first))[(unreported - 1).as_unsigned()])

    asked, ended = resume.valid & report.again, resume.valid & ports.ended
    going = loop.flags(asked, report.slot, ended, report.slot)
    counts = oldest.first | going[report.slot]
    truthful = (report.slot == oldest.slot) & (report.again + ports.ended == counts)
    model.assume(implies(resume.valid, (unreported != 0) & truthful))
    loop.exits(loop.finish_follows(ended), unreported=unreported)

    slot, starts = issue.payload.slot, loop.issues & issue.payload.first
    used = loop.flags(starts, slot, 0, slot)
    known = (slot < loop.slots) & used[slot]
    model.require("first_comes_first", implies(issue.valid & ~issue.payload.first, known))
    running = loop.flags(starts, slot, ended, report.slot)
    in_body = loop.tallies(loop.issues, slot, resume.valid, report.slot)
    watched = model.constant(range(loop.slots))
    model.assume(watched < loop.slots)
    neglected = running[watched] & (in_body[watched] == 0)
    loop.issues_when(neglected & (unreported == 0))
    passed_over = Signal(range(most + 2))
    model.m.d.sync += passed_over.eq(Mux(neglected, passed_over + loop.issues, 0))
    model.require("no_context_starves", passed_over <= most)
    model.cover("repeats", resume.valid & going[report.slot])
    return running, resume.valid & ~counts


def turns_around_in(loop, cycles):
    """So long after a report that counts, the context's next iteration is offered, or the next
    context's first, if that one is waiting and there is room for it."""
    model, ports = loop.model, loop.ports
    issue, resume = ports.issue, ports.resume
    asked, ended = resume.valid & resume.payload.again, resume.valid & ports.ended
    for _ in range(cycles - 1):
        asked, ended = previous(model, asked), previous(model, ended)
    room = ~Cat(loop.held).all() & (issue.ready | ~issue.valid)
    model.require("next_iteration_on_time", implies(previous(model, asked), issue.valid))
    model.require("next_context_on_time", implies(ended & room, ports.enter.valid))
    starts = issue.valid & issue.payload.first
    model.require("entry_issues_next_cycle", implies(previous(model, loop.enters), starts))
    model.cover("next_context_follows", ended & loop.enters)


def check_serial(model, slots, window, direct):
    loop = Loop(model, SerialLoopControl(slots, window, direct=direct))
    running, wasted = streaming_body(loop, window)
    turns_around_in(loop, 1 if direct else SerialLoopControl.TURNAROUND)
    model.require("one_context_at_a_time", sum(running) <= 1)
    if window == 1:
        model.require("never_speculates", ~wasted)
    else:
        model.cover("speculates", wasted)


def check_interleaving(model, slots, contexts, turns, depth):
    loop = Loop(model, InterleavingLoopControl(slots, contexts=contexts, turns=turns, depth=depth))
    running, wasted = streaming_body(loop, turns + contexts)
    if contexts < slots:
        model.require("contexts_bounded", sum(running) <= contexts)
    model.cover("interleaves", sum(running) == contexts)
    if depth > 1:
        model.cover("speculates", wasted)


def check_many_slots(model, count):
    """From five slots up, every control finds the oldest another way. This is that part alone."""
    ports = model.block(Slots(count))
    take, finish, leave = ports.take, ports.finish, ports.leave
    inside = queued(model, "context", moves(take), take.payload, leave)
    running = flags(model, count, moves(take), take.payload, finish.valid, finish.payload)
    done = flags(model, count, finish.valid, finish.payload, moves(leave), leave.payload)
    model.assume(implies(finish.valid, (finish.payload < count) & running[finish.payload]))
    free = (take.payload < count) & ~running[take.payload] & ~done[take.payload]
    model.require("slot_is_free", implies(take.valid, free))
    model.require("has_room", implies(inside < count, take.valid))
    model.require("leaves_only_when_done", implies(leave.valid, done[leave.payload]))
    waiting = (inside != 0) & ~Cat(running).any() & ~leave.valid
    model.require("context_not_lost", at_most(model, leave_latency(count) - 1, waiting))
    model.cover("reused_slot_leaves", tally(model, moves(leave)) > count)


@pytest.mark.parametrize(("count", "cycles"), [slow(5, 12)])
def test_many_slots(count, cycles, tmp_path):
    verify(partial(check_many_slots, count=count), cycles, tmp_path)


@pytest.mark.parametrize(
    ("slots", "cycles", "for_ever"), [(2, 10, True), slow(1, 10, True), slow(3, 11, False)]
)
def test_loop_control(slots, cycles, for_ever, tmp_path):
    verify(partial(check_threaded, slots=slots), cycles, tmp_path, for_ever=for_ever)


@pytest.mark.parametrize(
    ("slots", "group_size", "cycles", "for_ever"), [slow(2, 2, 14, False), slow(1, 3, 14, True)]
)
def test_group_loop_control(slots, group_size, cycles, for_ever, tmp_path):
    check = partial(check_grouped, slots=slots, group_size=group_size)
    verify(check, cycles, tmp_path, for_ever=for_ever)


@pytest.mark.parametrize("direct", [False, True])
@pytest.mark.parametrize("window", [slow(1), slow(3)])
def test_serial_loop_control(window, direct, tmp_path):
    check = partial(check_serial, slots=2, window=window, direct=direct)
    verify(check, 12, tmp_path, for_ever=True)


@pytest.mark.parametrize(("slots", "depth"), [slow(2, 2), slow(3, 1)])
def test_interleaving_loop_control(slots, depth, tmp_path):
    check = partial(check_interleaving, slots=slots, contexts=2, turns=2, depth=depth)
    verify(check, 10, tmp_path)
