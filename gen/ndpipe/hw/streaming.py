"""Loop controls for contexts that must overlap their own iterations. `loop.py` has the ports.

Both may issue an iteration before the exit test of the one before it is known. The body reports
every iteration at `resume`: with `again` if it counted and asks for another, with `ended` if it
counted and was the last, and with neither if it came after the last. `finish` has `again` clear
only for the last. `occupied` stays set until every iteration has been reported.
"""

from __future__ import annotations

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In

from ndpipe.hw.copies import CopyPool
from ndpipe.hw.fifo import Fifo, count
from ndpipe.hw.loop import leave_in_order, loop_ports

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

    def __init__(self, slots: int) -> None:
        self.slots = slots
        super().__init__(loop_ports(slots) | {"ended": In(1)})

    def _slots(self, m: Module, admitting: Value, unreported: Value) -> Value:
        """Returns whether a context enters in this cycle."""
        m.submodules.pool = pool = CopyPool(self.slots)
        m.d.comb += [
            self.enter.valid.eq(pool.o.valid & admitting),
            self.enter.payload.eq(pool.o.payload),
            pool.o.ready.eq(self.enter.ready & admitting),
        ]
        finished = self.finish.valid & ~self.finish.payload.again
        gone = self.leave.valid & self.leave.ready
        held = leave_in_order(m, self, pool, finished, self.finish.payload.slot, gone)
        m.d.comb += self.occupied.eq(held | unreported.any())
        return self.enter.valid & self.enter.ready


class SerialLoopControl(_StreamingControl):
    """Issues all of one context's iterations, then all of the next one's.

    Up to `window` iterations are issued and not yet reported, so a window of 1 never speculates.
    The next issue, of this context or the next, is offered the cycle after the report.
    """

    TURNAROUND = 1

    def __init__(self, slots: int, window: int) -> None:
        if window < 1:
            raise ValueError(f"a loop needs a window of at least 1, not {window}")
        self.window = window
        super().__init__(slots)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        running, unreported = Signal(), Signal(range(self.window + 1))
        goes_on = running & ~(self.resume.valid & self.ended)
        free = self.issue.ready | ~self.issue.valid
        room = free & (self.resume.valid | (unreported != self.window))
        entering = self._slots(m, room & ~goes_on, unreported)
        issuing = entering | (room & goes_on)
        count(m, unreported, issuing, self.resume.valid)
        m.d.sync += running.eq(goes_on | entering)
        with m.If(free):
            m.d.sync += [self.issue.valid.eq(issuing), self.issue.payload.first.eq(entering)]
        with m.If(entering):
            m.d.sync += self.issue.payload.slot.eq(self.enter.payload)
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
        with m.If(self.issue.valid & self.issue.ready):
            with m.If(self.issue.payload.first):
                m.d.sync += points.eq(Mux(points < _LONG_RUN, 0, points - _LONG_RUN))
            with m.Elif(~points.all()):
                m.d.sync += points.eq(points + 1)
        return points[-1]

    def elaborate(self, platform: object) -> Module:
        m = Module()
        most = self.turns + self.contexts
        m.submodules.waiting = waiting = Fifo(range(self.slots), most)
        turns, allowed = Signal(range(most + 1)), Signal(range(self.contexts * self.depth + 1))
        report = self.resume.payload
        asked, ended = self.resume.valid & report.again, self.resume.valid & self.ended
        free = self.issue.ready | ~self.issue.valid
        spare = turns < self.turns
        room = (allowed != self.contexts * self.depth) & (turns != most)
        if self._bursts:
            room &= ~(self._runs_are_long(m) & allowed.any())
        entering = self._slots(m, free & room & (spare | ~waiting.o.valid), turns)

        latest, running = Signal(range(self.slots)), Signal()
        with m.If(entering | asked):
            m.d.sync += [latest.eq(Mux(entering, self.enter.payload, report.slot)), running.eq(1)]
        with m.Elif(ended & (report.slot == latest)):
            m.d.sync += running.eq(0)
        guessing = Signal()
        if self.depth > 1:
            idle = free & ~entering & ~waiting.o.valid
            m.d.comb += guessing.eq(idle & running & spare & (turns < allowed))

        count(m, turns, entering | guessing, self.resume.valid & ~report.again)
        count(m, allowed, entering, ended, self.depth)
        m.d.comb += [
            waiting.i.valid.eq(asked),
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
