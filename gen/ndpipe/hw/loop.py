"""Loop control: which context runs its next iteration, and when it leaves.

A context is a work-item, or an iteration of the enclosing loop. It holds a slot from admission
until it leaves, and the loop's RAMs are indexed by slot. Both controls have these ports:

- `enter` offers the slot for a new context; whoever takes it writes the context's invariants.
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

from ndpipe.hw.copies import CopyPool
from ndpipe.hw.fifo import Fifo, successor

TURNAROUND = Fifo.LATENCY + 1
"""Cycles from `resume` to the context's next `issue`."""


def loop_ports(slots: int) -> dict[str, Any]:
    if slots < 1:
        raise ValueError(f"a loop has at least one slot, not {slots}")
    slot = range(slots)
    report = stream.Signature(data.StructLayout({"slot": slot, "again": 1}), always_ready=True)
    return {
        "enter": Out(stream.Signature(slot)),
        "issue": Out(stream.Signature(data.StructLayout({"slot": slot, "first": 1}))),
        "resume": In(report),
        "finish": In(report),
        "leave": Out(stream.Signature(slot)),
        "occupied": Out(1),
    }


def _decode(slot: Value, slots: int, enable: Value) -> Value:
    return (enable << slot)[:slots] if len(slot) else enable


def leave_in_order(
    m: Module, control: Any, pool: CopyPool, finished: Value, slot: Value, gone: Value
) -> Value:
    """Offers the oldest slot once it has finished, and frees it when it is `gone`.

    Returns whether any slot is held.
    """
    done = Signal(pool.copies)
    oldest = control.leave.payload
    m.d.sync += done.eq(
        (done | _decode(slot, pool.copies, finished)) & ~_decode(oldest, pool.copies, gone)
    )
    m.d.comb += [
        control.leave.valid.eq(done.bit_select(oldest, 1)),
        pool.give_back.eq(gone),
    ]
    with m.If(gone):
        m.d.sync += oldest.eq(successor(oldest, pool.copies))
    return ~pool.o.valid | (pool.o.payload != oldest)


class LoopControl(wiring.Component):
    """Issues one iteration a cycle, of whichever context has waited longest.

    A new context enters only in a cycle that no context inside could use, so the loop holds no more
    running contexts than fill its body, and the other slots absorb uneven trip counts. Unlike
    other streams, `enter` may therefore withdraw an offer that was not taken. A context that enters
    is offered at `issue` in the next cycle.
    """

    enter: stream.Interface
    issue: stream.Interface
    resume: stream.Interface
    finish: stream.Interface
    leave: stream.Interface
    occupied: Signal

    def __init__(self, slots: int) -> None:
        self.slots = slots
        super().__init__(loop_ports(slots))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.pool = pool = CopyPool(self.slots)
        m.submodules.waiting = waiting = Fifo(range(self.slots), self.slots)
        free = self.issue.ready | ~self.issue.valid
        entering = self.enter.valid & self.enter.ready
        m.d.comb += [
            waiting.i.valid.eq(self.resume.valid & self.resume.payload.again),
            waiting.i.payload.eq(self.resume.payload.slot),
            waiting.o.ready.eq(free),
            self.enter.valid.eq(pool.o.valid & free & ~waiting.o.valid),
            self.enter.payload.eq(pool.o.payload),
            pool.o.ready.eq(entering),
        ]
        with m.If(free):
            m.d.sync += [
                self.issue.valid.eq(waiting.o.valid | entering),
                self.issue.payload.slot.eq(Mux(waiting.o.valid, waiting.o.payload, pool.o.payload)),
                self.issue.payload.first.eq(~waiting.o.valid),
            ]
        finished = self.finish.valid & ~self.finish.payload.again
        gone = self.leave.valid & self.leave.ready
        held = leave_in_order(m, self, pool, finished, self.finish.payload.slot, gone)
        m.d.comb += self.occupied.eq(held)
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
        m.submodules.pool = pool = CopyPool(self.slots)
        m.submodules.fresh = fresh = Fifo(range(self.slots), self.slots)
        m.submodules.waiting = waiting = Fifo(range(self.slots), self.slots)
        entered = self.enter.valid & self.enter.ready & self.last_enter
        asked = Signal()
        again = asked | self.finish.payload.again
        turned = self.finish.valid & self.last_finish
        with m.If(self.finish.valid):
            m.d.sync += asked.eq(again & ~self.last_finish)
        free = ~self.issue.valid | (self.issue.ready & self.last_issue)
        m.d.comb += [
            self.enter.valid.eq(pool.o.valid),
            self.enter.payload.eq(pool.o.payload),
            pool.o.ready.eq(entered),
            fresh.i.valid.eq(entered),
            fresh.i.payload.eq(pool.o.payload),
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
        gone = self.leave.valid & self.leave.ready & self.last_leave
        held = leave_in_order(m, self, pool, turned & ~again, self.finish.payload.slot, gone)
        m.d.comb += self.occupied.eq(held)
        return m
