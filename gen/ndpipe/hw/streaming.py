"""Loop controls for contexts that must overlap their own iterations. `loop.py` has the ports.

Each may issue an iteration before the one before it is through, unless the input `cautious` is set,
which holds still through a launch. The body reports
every iteration at `resume`: with `again` if it counted and asks for another, with `ended` if it
counted and was the last, and with neither if it came after the last. `finish` has `again` clear
only for the last. `occupied` stays set until every iteration has been reported.
"""

from __future__ import annotations

from amaranth import Const, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In

from ndpipe.hw.fifo import Fifo
from ndpipe.hw.levels import Level
from ndpipe.hw.loop import add_slots, loop_ports

_LONG_RUN = 64
"""Iterations beside which the few idle cycles between two contexts hardly count."""


class _StreamingControl(wiring.Component):
    enter: stream.Interface
    issue: stream.Interface
    resume: stream.Interface
    finish: stream.Interface
    leave: stream.Interface
    occupied: Signal
    ended: Signal
    cautious: Signal

    def __init__(self, slots: int, *marks: str, **inputs: int) -> None:
        self.slots = slots
        widths = {"ended": 1, "cautious": 1, **inputs}
        super().__init__(loop_ports(slots, *marks) | {n: In(bits) for n, bits in widths.items()})

    def _admit(self, m: Module, admitting: Value, unreported: Value) -> Value:
        """Returns whether a context enters in this cycle."""
        slots = add_slots(m, self, self.finish.valid & ~self.finish.payload.again)
        m.d.comb += [
            self.enter.valid.eq(slots.take.valid & admitting),
            slots.take.ready.eq(self.enter.ready & admitting),
            self.occupied.eq(slots.held | unreported),
        ]
        return self.enter.valid & self.enter.ready


def _delayed(m: Module, name: str, value: Value) -> Signal:
    """A report comes at the end of the body's logic, too late to choose this cycle's issue."""
    delayed = Signal(len(value), name=name)
    m.d.sync += delayed.eq(value)
    return delayed


class SerialLoopControl(_StreamingControl):
    """Issues all of one context's iterations, then all of the next one's.

    Up to `window` iterations are issued and not yet reported, so a window of 1 never speculates.
    The next issue, of this context or the next, is offered two cycles after the report. A `direct`
    control acts on a report without registering it, and takes one, which shortens the gap between
    contexts and may cost some clock.
    """

    TURNAROUND = 2

    def __init__(self, slots: int, window: int, *, direct: bool = False) -> None:
        if window < 1:
            raise ValueError(f"a loop needs a window of at least 1, not {window}")
        self.window, self._direct = window, direct
        super().__init__(slots)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        running, issuing = Signal(), Signal()
        reported, last = self.resume.valid, self.resume.valid & self.ended
        if not self._direct:
            reported, last = _delayed(m, "reported", reported), _delayed(m, "was_last", last)
        goes_on = running & ~last
        unreported = Level(m, "unreported", self.window, issuing, reported)
        free = self.issue.ready | ~self.issue.valid
        some = unreported.at_least(1)
        room = free & (reported | ~Mux(self.cautious, some, unreported.at_least(self.window)))
        entering = self._admit(m, room & ~goes_on, some)
        m.d.comb += issuing.eq(entering | (room & goes_on))
        m.d.sync += running.eq(goes_on | entering)
        with m.If(free):
            m.d.sync += [self.issue.valid.eq(issuing), self.issue.payload.first.eq(entering)]
        with m.If(entering):
            m.d.sync += self.issue.payload.slot.eq(self.enter.payload)
        return m


class CountedLoopControl(_StreamingControl):
    """Issues one iteration a cycle, of one context after another, with no gap and none too many.

    A context enters with `surplus`, its iterations less two, as a signed number of `bits`. Any
    negative one stands for a single iteration. An issue says whether it is its context's `last`.
    While `cautious`, each issue is offered two cycles after the report of the one before.
    """

    surplus: Signal

    def __init__(self, slots: int, bits: int) -> None:
        super().__init__(slots, "last", surplus=bits)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        issue, left = self.issue, Signal(len(self.surplus), init=-1)
        issuing, awaited, last = Signal(), Signal(), left[-1]
        room = (issue.ready | ~issue.valid) & ~awaited
        entering = self._admit(m, room & last, Const(0))
        m.d.comb += [issuing.eq(entering | (room & ~last)), issue.payload.last.eq(last)]
        m.d.sync += [
            issue.valid.eq(issuing | (issue.valid & ~issue.ready)),
            awaited.eq(self.cautious & (issuing | (awaited & ~self.resume.valid))),
        ]
        with m.If(issuing):
            m.d.sync += [left.eq(Mux(last, self.surplus, left - 1)), issue.payload.first.eq(last)]
        with m.If(entering):
            m.d.sync += issue.payload.slot.eq(self.enter.payload)
        return m


class InterleavingLoopControl(_StreamingControl):
    """Keeps `turns` iterations on their way round, of up to `contexts` contexts.

    An iteration that asks for another passes its turn on. A spare turn goes to a new context or, if
    none can enter, to one that is running, up to `depth` turns for each. A turn that outlives its
    context is harmless: it finds the slot's exit test passed, or serves the slot's next context.

    With `bursts`, contexts that have lately been long run one at a time, so that each one's
    accesses follow one another on the bus. One context must then be able to fill the loop.
    """

    def __init__(
        self, slots: int, *, contexts: int, turns: int, depth: int, bursts: bool = False
    ) -> None:
        if min(contexts, turns, depth) < 1:
            raise ValueError("a loop needs at least one context, and one turn for it")
        self.contexts, self.turns, self.depth = min(contexts, slots), turns, depth
        self._bursts = bursts
        super().__init__(slots)

    def _runs_are_long(self, m: Module) -> Value:
        """Each issue earns a point and each new context costs `_LONG_RUN`, within bounds."""
        points = Signal(range(16 * _LONG_RUN))
        with m.If(_delayed(m, "issued", self.issue.valid & self.issue.ready)):
            with m.If(_delayed(m, "was_first", self.issue.payload.first)):
                m.d.sync += points.eq(Mux(points < _LONG_RUN, 0, points - _LONG_RUN))
            with m.Elif(~points.all()):
                m.d.sync += points.eq(points + 1)
        return points[-1]

    def _may_guess(
        self, m: Module, entering: Value, guessing: Value, dropped: Value, ended: Value
    ) -> Value:
        """Whether the contexts that are running have fewer than `depth` turns each."""
        # How many more turns they may have, less one. It counts new turns a cycle late.
        span = range(-self.turns - self.contexts - 1, self.contexts * self.depth)
        credit = Signal(span, init=-1)
        entered, guessed = _delayed(m, "entered", entering), _delayed(m, "guessed", guessing)
        gained = Mux(entered, self.depth - 1, Mux(guessed, -1, 0))
        m.d.sync += credit.eq(credit + gained + Mux(ended, 1 - self.depth, dropped))
        return entered | (~credit[-1] & ~(guessed & (credit == 0)))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        most = self.turns + self.contexts
        m.submodules.waiting = waiting = Fifo(range(self.slots), most)
        report, entering, guessing = self.resume.payload, Signal(), Signal()
        dropped = _delayed(m, "dropped", self.resume.valid & ~report.again)
        ended = _delayed(m, "context_ended", self.resume.valid & self.ended)
        turns = Level(m, "turns", most, entering | guessing, dropped)
        contexts = Level(m, "contexts", self.contexts, entering, ended)
        free = self.issue.ready | ~self.issue.valid
        spare = ~turns.at_least(self.turns)
        room = ~contexts.at_least(self.contexts) & ~turns.at_least(most)
        if self._bursts:
            room &= ~(self._runs_are_long(m) & contexts.at_least(1))
        m.d.comb += entering.eq(
            self._admit(m, free & room & (spare | ~waiting.o.valid), turns.at_least(1))
        )

        asked = _delayed(m, "asked", self.resume.valid & report.again)
        slot = _delayed(m, "reported_slot", report.slot)
        latest, running = Signal(range(self.slots)), Signal()
        with m.If(entering | asked):
            m.d.sync += [latest.eq(Mux(entering, self.enter.payload, slot)), running.eq(1)]
        with m.Elif(ended & (slot == latest)):
            m.d.sync += running.eq(0)
        if self.depth > 1:
            idle = free & ~entering & ~waiting.o.valid
            allowed = self._may_guess(m, entering, guessing, dropped, ended)
            m.d.comb += guessing.eq(idle & running & spare & allowed & ~self.cautious)

        m.d.comb += [
            waiting.i.valid.eq(self.resume.valid & report.again),
            waiting.i.payload.eq(report.slot),
            waiting.o.ready.eq(free & ~entering),
        ]
        with m.If(free):
            inside = Mux(waiting.o.valid, waiting.o.payload, latest)
            m.d.sync += [
                self.issue.valid.eq(entering | waiting.o.valid | guessing),
                self.issue.payload.slot.eq(Mux(entering, self.enter.payload, inside)),
                self.issue.payload.first.eq(entering),
            ]
        return m
