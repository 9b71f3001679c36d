# amaranth: UnusedElaboratable=no
"""LoopControl and GroupLoopControl, around a model of a loop's body."""

from collections import deque
from dataclasses import dataclass, field
from itertools import pairwise

import bench
import pytest
from loop_offers import PACES, Offers

from ndpipe.hw.loop import TURNAROUND, GroupLoopControl, LoopControl
from ndpipe.hw.slots import leave_latency


@dataclass
class Context:
    """A work-item or a group, with the cycle of each thing that happened to each of its items."""

    trips: int
    slot: int | None = None
    enter: list = field(default_factory=list)
    issue: list = field(default_factory=list)
    resume: list = field(default_factory=list)
    finish: list = field(default_factory=list)
    leave: list = field(default_factory=list)


class Loop:
    """Runs contexts of `items` items each through the control, checking every cycle.

    An iteration resumes `recurrence` cycles after its issue and finishes `body` cycles after it,
    or up to `jitter` later, always in order.
    """

    def __init__(self, tb, trips, *, items=None, recurrence=1, body=1, jitter=0):
        self.tb, self.grouped, self.items = tb, items is not None, items or 1
        self.contexts = [Context(count) for count in trips]
        self.outside, self.inside = deque(self.contexts), deque()
        self.delays, self.jitter = {"resume": recurrence, "finish": body}, jitter
        self.reports = {"finish": deque()} | ({} if self.grouped else {"resume": deque()})
        self.counts = dict.fromkeys(["enter", "issue", "finish", "leave"], 0)
        self.issuing, self.left = None, None

    async def run(self, pace=(0.0, 0.0, 0.0)):
        tb, streams = self.tb, Offers(self.tb, pace, enter_stands=self.grouped)
        if tb.parameters.slots > 32:  # their marks are cleared first
            await tb.tick(65)
        while self.outside or self.inside:
            streams.drive(entering=bool(self.outside))
            if self.grouped:
                for port, count in self.counts.items():
                    tb[f"last_{port}"] = (count + 1) % self.items == 0
            reported = {port: self._report(port) for port in self.reports}
            await tb.tick()
            offers = streams.read()
            self._check_offers(offers)
            for port, context in reported.items():
                if context:
                    self._note(port, context)
            for port, offer in offers.items():
                if offer is not None and streams.ready[port]:
                    getattr(self, f"_{port}")(offer)
        for port in self.reports:
            tb[f"{port}__valid"] = 0
        await tb.tick(TURNAROUND + 1)
        assert not (tb["occupied"] or tb["issue__valid"] or tb["leave__valid"])
        return self.contexts

    def _report(self, port):
        tb, queue = self.tb, self.reports[port]
        due = bool(queue) and queue[0][0] <= tb.cycle + 1
        _, context, again = queue.popleft() if due else (None, None, None)
        payload = f"{port}__payload"
        tb[f"{port}__valid"] = due
        tb[payload] = {"slot": context.slot, "again": again} if due else tb.noise(payload)
        return context

    def _check_offers(self, offers):
        assert self.tb["occupied"] == bool(self.inside)
        assert offers["enter"] not in [context.slot for context in self.inside]
        if self.grouped or not self.inside:
            assert (offers["enter"] is not None) == (len(self.inside) < self.tb.parameters.slots)
        oldest = self.inside[0] if self.inside else None
        done = oldest and len(oldest.finish) == oldest.trips * self.items
        done = done and self.tb.cycle - oldest.finish[-1] >= leave_latency(self.tb.parameters.slots)
        # An odd count of slots may pause for a cycle between one lap and the next.
        pauses = done and oldest.slot == 0 and self.left == self.tb.cycle - 1
        if not (pauses and self.tb.parameters.slots % 2 and offers["leave"] is None):
            assert offers["leave"] == (oldest.slot if done else None)

    def _note(self, port, context):
        """Records the event, and tells whether the item was the last of its group."""
        cycles = getattr(context, port)
        cycles.append(self.tb.cycle)
        if port in self.counts:
            self.counts[port] += 1
        return len(cycles) % self.items == 0

    def _enter(self, slot):
        context = self.outside[0]
        assert context.slot in (None, slot) and slot < self.tb.parameters.slots
        context.slot = slot
        if self._note("enter", context):
            self.inside.append(self.outside.popleft())

    def _issue(self, offer):
        (context,) = (context for context in self.inside if context.slot == offer["slot"])
        assert self.issuing is None or self.issuing is context, "two groups are interleaved"
        trip, item = divmod(len(context.issue), self.items)
        assert trip < context.trips and offer["first"] == (trip == 0)
        assert len(context.finish if self.grouped else context.resume) >= trip * self.items
        self.issuing = None if self._note("issue", context) else context
        # Just one item of a group asks for the next trip, a different one each time.
        again = trip + 1 < context.trips and item == trip % self.items
        late = self.tb.random.randint(0, self.jitter)
        for port, queue in self.reports.items():
            queue.append((self.tb.cycle + self.delays[port] + late, context, again))

    def _leave(self, _slot):
        if self._note("leave", self.inside[0]):
            self.inside.popleft()
            self.left = self.tb.cycle


def uneven_trips(tb, count):
    return [tb.random.choice([1, 1, 2, 3, 7]) for _ in range(count)]


def issue_cycles(contexts):
    return sorted(cycle for context in contexts for cycle in context.issue)


@bench.test(pace=PACES)
async def contexts_run_and_leave_in_order(tb, pace):
    contexts = await Loop(
        tb, uneven_trips(tb, 25 + 2 * tb.parameters.slots), recurrence=1, body=4, jitter=3
    ).run(pace)
    # Those that waited for another trip were served in the order in which they asked.
    turns = sorted(turn for c in contexts for turn in zip(c.resume, c.issue[1:], strict=False))
    assert [issued for _, issued in turns] == sorted(issued for _, issued in turns)


@bench.test(recurrence=[1, 2, 6])
async def contexts_issue_as_early_as_they_can(tb, recurrence):
    contexts = await Loop(tb, [5] * 20, recurrence=recurrence, body=recurrence + 1).run()
    period, slots = recurrence + TURNAROUND, tb.parameters.slots
    for context in contexts:
        assert context.issue == [context.enter[0] + 1 + trip * period for trip in range(5)]
        assert 0 <= context.leave[0] - context.finish[-1] - leave_latency(slots) <= slots % 2
    cycles = issue_cycles(contexts)
    if slots >= 2 * period:
        whole_waves = len(contexts) // period * period * 5
        assert cycles[:whole_waves] == list(range(cycles[0], cycles[0] + whole_waves))
    running = [sum(c.issue[0] <= cycle <= c.issue[-1] for c in contexts) for cycle in cycles]
    assert max(running) == min(slots, period)


@pytest.mark.parametrize("slots", [1, 2, 5, 12, 64, pytest.param(203, marks=pytest.mark.slow)])
def test_loop_control(simulate, slots):
    tests = ["contexts_run_and_leave_in_order", "contexts_issue_as_early_as_they_can"]
    simulate(LoopControl(slots), tests=tests, slots=slots)


@bench.test(pace=PACES)
async def neighbours_stay_together(tb, pace):
    """Trips that differ must not lock new contexts out, and equal ones keep their order."""
    await Loop(tb, uneven_trips(tb, 40), recurrence=5, body=6, jitter=3).run(pace)
    contexts = await Loop(tb, [4] * 60, recurrence=5, body=6, jitter=3).run(pace)
    order = [k for _, k in sorted((cycle, k) for k, c in enumerate(contexts) for cycle in c.issue)]
    assert all(later <= earlier + 1 for earlier, later in pairwise(order))


def test_loop_control_in_order(simulate):
    simulate(LoopControl(16, in_order=True), tests="neighbours_stay_together", slots=16)


@bench.test(items=[1, 3], pace=PACES)
async def groups_run_and_leave_in_order(tb, items, pace):
    groups = await Loop(tb, uneven_trips(tb, 8), items=items, body=3, jitter=3).run(pace)
    assert all(group.issue[0] > group.enter[-1] for group in groups)


@bench.test()
async def groups_follow_with_no_gap(tb):
    slots, items, trips = tb.parameters.slots, 6, 4
    groups = await Loop(tb, [trips] * slots, items=items, body=2).run()
    cycles = issue_cycles(groups)
    assert cycles[0] == groups[0].enter[-1] + TURNAROUND
    if slots == 1:
        assert groups[0].issue[items] == groups[0].finish[items - 1] + TURNAROUND
    else:
        # Two groups cover each other's turns; one left over at the end runs alone.
        paired = slots // 2 * 2 * items * trips
        assert cycles[:paired] == list(range(cycles[0], cycles[0] + paired))


@pytest.mark.parametrize("slots", [1, 2, 3])
def test_group_loop_control(simulate, slots):
    tests = ["groups_run_and_leave_in_order", "groups_follow_with_no_gap"]
    simulate(GroupLoopControl(slots), tests=tests, slots=slots)


@pytest.mark.parametrize("control", [LoopControl, GroupLoopControl])
def test_a_loop_needs_a_slot(control):
    with pytest.raises(ValueError, match="at least one slot, not 0"):
        control(0)
