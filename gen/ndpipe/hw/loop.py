"""Loop control: which context runs its next iteration, and when it leaves.

A context is a work-item, or an iteration of the enclosing loop. It holds a slot from admission
until it leaves, and the loop's RAMs are indexed by slot. All controls have these ports:

- `enter` offers the slot for a new context; whoever takes it writes the context's invariants.
- `vacant` says that this slot is free, offered or not. It comes from registers, so a RAM may take
  it as a write enable where `enter.valid` would come too late.
- `issue` starts an iteration.
- `resume` reports an iteration that has written everything that the next one reads.
- `finish` reports an iteration that has reached the end of the body.
- `leave` offers finished contexts in the order of their admission. Taking one frees its slot.
- `occupied` is set from the cycle after a context has wholly entered until it has wholly left.

Admission needs a free slot, and neither report can be refused, so a full loop cannot deadlock.
"""

from __future__ import annotations

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ndpipe.hw.fifo import Fifo
from ndpipe.hw.slots import Slots

TURNAROUND = Fifo.LATENCY + 1
"""Cycles from `resume` to the context's next `issue`; one more if it waits in a block RAM."""


def loop_ports(slots: int, *marks: str) -> dict[str, Any]:
    """`marks` are further flags of an issue."""
    if slots < 1:
        raise ValueError(f"a loop has at least one slot, not {slots}")
    slot = range(slots)
    report = stream.Signature(data.StructLayout({"slot": slot, "again": 1}), always_ready=True)
    return {
        "enter": Out(stream.Signature(slot)),
        "issue": Out(
            stream.Signature(
                data.StructLayout({"slot": slot, **dict.fromkeys(("first", *marks), 1)})
            )
        ),
        "resume": In(report),
        "finish": In(report),
        "leave": Out(stream.Signature(slot)),
        "occupied": Out(1),
        "vacant": Out(1),
    }


def add_slots(m: Module, control: Any, finished: Value, last_leave: Value | int = 1) -> Slots:
    """Serves `leave` and the slot of `enter`. The item that is `last_leave` frees its slot."""
    m.submodules.slots = slots = Slots(control.slots)
    m.d.comb += [
        control.enter.payload.eq(slots.take.payload),
        control.vacant.eq(slots.take.valid),
        slots.finish.valid.eq(finished),
        slots.finish.payload.eq(control.finish.payload.slot),
        control.leave.valid.eq(slots.leave.valid),
        control.leave.payload.eq(slots.leave.payload),
        slots.leave.ready.eq(control.leave.ready & last_leave),
    ]
    return slots


class LoopControl(wiring.Component):
    """Issues one iteration a cycle, of whichever context has waited longest.

    A new context enters only in a cycle that no context inside could use, so the loop holds no more
    running contexts than fill its body, and the other slots absorb uneven trip counts. Unlike
    other streams, `enter` may therefore withdraw an offer that was not taken. A context that enters
    is offered at `issue` in the next cycle.

    `in_order` keeps the contexts going round in the order that they came, so that neighbours'
    accesses stay together in bursts. New ones then enter just behind the newest, as many as can.
    """

    enter: stream.Interface
    issue: stream.Interface
    resume: stream.Interface
    finish: stream.Interface
    leave: stream.Interface
    occupied: Signal

    def __init__(self, slots: int, *, in_order: bool = False) -> None:
        self.slots, self._in_order = slots, in_order
        super().__init__(loop_ports(slots))

    def _admits(self, m: Module, waiting: Any, entering: Value) -> Value:
        if not self._in_order:
            return ~waiting.valid
        newest, behind, finished = Signal(range(self.slots)), Signal(init=1), Signal(init=1)
        ends = self.finish.valid & ~self.finish.payload.again & (self.finish.payload.slot == newest)
        m.d.sync += finished.eq((finished | ends) & ~entering)
        with m.If(entering):
            m.d.sync += [newest.eq(self.enter.payload), behind.eq(1)]
        with m.Elif(waiting.valid & waiting.ready):
            m.d.sync += behind.eq(waiting.payload == newest)
        return behind | (finished & ~waiting.valid)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        slots = add_slots(m, self, self.finish.valid & ~self.finish.payload.again)
        m.submodules.waiting = waiting = Fifo(range(self.slots), self.slots)
        free = self.issue.ready | ~self.issue.valid
        entering = self.enter.valid & self.enter.ready
        m.d.comb += [
            waiting.i.valid.eq(self.resume.valid & self.resume.payload.again),
            waiting.i.payload.eq(self.resume.payload.slot),
            waiting.o.ready.eq(free & ~entering if self._in_order else free),
            self.enter.valid.eq(slots.take.valid & free & self._admits(m, waiting.o, entering)),
            slots.take.ready.eq(entering),
        ]
        with m.If(free):
            first = entering if self._in_order else ~waiting.o.valid
            chosen = Mux(first, self.enter.payload, waiting.o.payload)
            m.d.sync += [
                self.issue.valid.eq(waiting.o.valid | entering),
                self.issue.payload.slot.eq(chosen),
                self.issue.payload.first.eq(first),
            ]
        m.d.comb += self.occupied.eq(slots.held)
        return m


class GroupLoopControl(wiring.Component):
    """Runs a loop that holds a barrier: each slot is a whole work-group.

    Every stream moves one work-item at a time, and its `last_*` input marks a group's last item.
    A group starts once all of it has entered, repeats once all of it has finished an iteration
    and any item asked for another, and leaves when none did. So entry, each turn and the exit are
    barriers too. `resume` is not used. One group's issues follow another's with no gap.
    """

    enter: stream.Interface
    issue: stream.Interface
    resume: stream.Interface
    finish: stream.Interface
    leave: stream.Interface
    occupied: Signal
    last_enter: Signal
    last_issue: Signal
    last_finish: Signal
    last_leave: Signal

    def __init__(self, slots: int) -> None:
        self.slots = slots
        marks = {f"last_{port}": In(1) for port in ("enter", "issue", "finish", "leave")}
        super().__init__(loop_ports(slots) | marks)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.fresh = fresh = Fifo(range(self.slots), self.slots)
        m.submodules.waiting = waiting = Fifo(range(self.slots), self.slots)
        entered = self.enter.valid & self.enter.ready & self.last_enter
        asked = Signal()
        again = asked | self.finish.payload.again
        turned = self.finish.valid & self.last_finish
        with m.If(self.finish.valid):
            m.d.sync += asked.eq(again & ~self.last_finish)
        slots = add_slots(m, self, turned & ~again, self.last_leave)
        free = ~self.issue.valid | (self.issue.ready & self.last_issue)
        m.d.comb += [
            self.enter.valid.eq(slots.take.valid),
            slots.take.ready.eq(entered),
            fresh.i.valid.eq(entered),
            fresh.i.payload.eq(self.enter.payload),
            waiting.i.valid.eq(turned & again),
            waiting.i.payload.eq(self.finish.payload.slot),
            waiting.o.ready.eq(free),
            fresh.o.ready.eq(free & ~waiting.o.valid),
        ]
        with m.If(free):
            chosen = Mux(waiting.o.valid, waiting.o.payload, Cat(fresh.o.payload, Const(1)))
            m.d.sync += [
                self.issue.valid.eq(waiting.o.valid | fresh.o.valid),
                self.issue.payload.eq(chosen),
            ]
        m.d.comb += self.occupied.eq(slots.held)
        return m
