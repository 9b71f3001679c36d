# amaranth: UnusedElaboratable=no
"""SerialLoopControl and InterleavingLoopControl, around a model of a body that speculates."""

from collections import deque
from dataclasses import dataclass, field
from itertools import pairwise

import bench
import pytest
from bench import gaps
from loop_offers import PACES, Offers

from ndpipe.hw.slots import leave_latency
from ndpipe.hw.streaming import InterleavingLoopControl, SerialLoopControl


@dataclass(eq=False)
class Context:
    trips: int
    slot: int | None = None
    issued: list = field(default_factory=list)
    """The cycle of each iteration that counted."""
    ended: bool = False
    finished: int | None = None
    """The cycle of its last report."""


class Body:
    """Resumes an iteration `latency` cycles after its issue, or up to `jitter` later, in order.

    Like a real body, it knows a context only by its slot and by `first`.
    """

    def __init__(self, tb, trips, *, latency, jitter=0):
        self.tb, self.jitter = tb, jitter
        self.contexts = [Context(count) for count in trips]
        self.outside, self.inside, self.starting = deque(self.contexts), deque(), deque()
        self.in_slot = {}
        self.delays = {"resume": latency, "finish": latency + 2}
        self.reports = {port: deque() for port in self.delays}

    async def run(self, pace=(0.0, 0.0, 0.0)):
        tb, streams = self.tb, Offers(self.tb, pace)
        while self.outside or self.inside or tb["occupied"] or any(self.reports.values()):
            streams.drive(entering=bool(self.outside))
            unreported = len(self.reports["resume"])
            ended, finished = self._report("resume"), self._report("finish")
            await tb.tick()
            offers = streams.read()
            self._check(offers, unreported)
            if ended:
                ended.ended = True
            if finished:
                finished.finished = tb.cycle
            for port, offer in offers.items():
                if offer is not None and streams.ready[port]:
                    getattr(self, f"_{port}")(offer)
        tb["resume__valid"] = tb["finish__valid"] = 0
        await tb.tick(5)
        assert not (tb["occupied"] or tb["issue__valid"] or tb["leave__valid"])
        assert all(len(context.issued) == context.trips for context in self.contexts)
        return self.contexts

    def _report(self, port):
        """Returns the context whose last iteration this is, if any."""
        tb, queue, payload = self.tb, self.reports[port], f"{port}__payload"
        due = bool(queue) and queue[0][0] <= tb.cycle + 1
        _, context, left = queue.popleft() if due else (None, None, None)
        tb[f"{port}__valid"] = due
        if due:
            again = left > 0 if port == "resume" else left != 0
            tb[payload] = {"slot": context.slot, "again": again}
        else:
            tb[payload] = tb.noise(payload)
        if port == "resume":
            tb["ended"] = left == 0 if due else tb.noise("ended")
        return context if left == 0 else None

    def _check(self, offers, unreported):
        shape = self.tb.parameters
        assert self.tb["occupied"] or not (self.inside or unreported)
        assert unreported <= shape.unreported
        assert sum(not context.ended for context in self.inside) <= shape.contexts
        assert offers["enter"] not in [context.slot for context in self.inside]
        oldest = self.inside[0] if self.inside else None
        done = oldest and oldest.finished is not None
        done = done and self.tb.cycle - oldest.finished >= leave_latency(shape.slots)
        assert offers["leave"] == (oldest.slot if done else None)

    def _enter(self, slot):
        context = self.outside.popleft()
        context.slot = slot
        self.inside.append(context)
        self.starting.append(context)

    def _issue(self, offer):
        slot, tb = offer["slot"], self.tb
        if offer["first"]:
            self.in_slot[slot] = self.starting.popleft()
        context = self.in_slot[slot]
        assert context.slot == slot
        if tb.parameters.depth == 1:
            assert len(context.issued) < context.trips, "it speculated"
            assert all(other is not context for _, other, _ in self.reports["resume"])
        left = context.trips - len(context.issued) - 1
        if left >= 0:
            context.issued.append(tb.cycle)
        late = tb.random.randint(0, self.jitter)
        for port, queue in self.reports.items():
            queue.append((tb.cycle + self.delays[port] + late, context, left))

    def _leave(self, _slot):
        self.inside.popleft()


def uneven_trips(tb):
    return [tb.random.choice([1, 1, 2, 3, 9]) for _ in range(25)]


def gaps_between(contexts):
    """From each context's last iteration that counted to the next one's first."""
    return {later.issued[0] - earlier.issued[-1] for earlier, later in pairwise(contexts)}


@bench.test(pace=PACES)
async def serial_contexts_follow_one_another(tb, pace):
    contexts = await Body(tb, uneven_trips(tb), latency=2, jitter=3).run(pace)
    assert all(a.issued[-1] < b.issued[0] for a, b in pairwise(contexts))


@bench.test()
async def a_window_covers_the_round_trip(tb):
    window, latency = tb.parameters.depth, 3
    contexts = await Body(tb, [13] * 3, latency=latency).run()
    round_trip = latency + tb.parameters.turnaround
    for context in contexts:
        assert gaps(context.issued[::window]) == {max(round_trip, window)}
    if tb.parameters.slots > 1:
        assert gaps_between(contexts) == {round_trip}


@bench.test(latency=[1, 4])
async def the_next_context_starts_a_turnaround_after_the_last_report(tb, latency):
    """Even after a context of one iteration, given the slots to cover its way out."""
    contexts = await Body(tb, uneven_trips(tb), latency=latency).run()
    assert gaps_between(contexts) == {latency + tb.parameters.turnaround}


@bench.test()
async def a_cautious_control_waits_for_each_report(tb):
    tb["cautious"], latency = 1, 3
    (context,) = await Body(tb, [9], latency=latency).run()
    assert min(gaps(context.issued)) > latency


@pytest.mark.parametrize(
    ("slots", "window", "direct"),
    [
        (1, 1, False),
        (1, 4, False),
        (3, 2, False),
        (4, 6, False),
        (2, 1, True),
        (3, 2, True),
        (4, 6, True),
    ],
)
def test_serial_loop_control(simulate, slots, window, direct):
    tests = ["serial_contexts_follow_one_another", "a_window_covers_the_round_trip"]
    tests.append("a_cautious_control_waits_for_each_report")
    if slots > 2:
        tests.append("the_next_context_starts_a_turnaround_after_the_last_report")
    control = SerialLoopControl(slots, window, direct=direct)
    shape = {"slots": slots, "contexts": 1, "depth": window, "unreported": window}
    simulate(control, tests=tests, turnaround=1 if direct else control.TURNAROUND, **shape)


@bench.test(pace=PACES)
async def interleaved_contexts_leave_in_order(tb, pace):
    await Body(tb, uneven_trips(tb), latency=2, jitter=3).run(pace)


@bench.test()
async def enough_turns_fill_the_loop(tb):
    """They come from many contexts, or from speculating on one."""
    shape = tb.parameters
    trips = [40] if shape.depth > 1 else [8] * shape.contexts
    contexts = await Body(tb, trips, latency=3).run()
    assert gaps(sorted(cycle for context in contexts for cycle in context.issued)) == {1}


@pytest.mark.parametrize(
    ("slots", "contexts", "turns", "depth", "fills"),
    [(8, 6, 6, 1, True), (8, 8, 6, 6, True), (2, 2, 6, 3, False), (6, 2, 3, 1, False)],
)
def test_interleaving_loop_control(simulate, slots, contexts, turns, depth, fills):
    tests = ["interleaved_contexts_leave_in_order", *["enough_turns_fill_the_loop"] * fills]
    tests.append("a_cautious_control_waits_for_each_report")
    control = InterleavingLoopControl(slots, contexts=contexts, turns=turns, depth=depth)
    shape = {"slots": slots, "contexts": contexts, "depth": depth, "unreported": turns + contexts}
    simulate(control, tests=tests, **shape)


def test_a_control_that_could_never_issue_is_refused():
    with pytest.raises(ValueError, match="window of at least 1, not 0"):
        SerialLoopControl(1, 0)
    with pytest.raises(ValueError, match="at least one context"):
        InterleavingLoopControl(2, contexts=2, turns=0, depth=1)
