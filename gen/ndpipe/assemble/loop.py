"""Builds a loop: its control, the RAMs of its cells, and its body."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from amaranth import Cat, Const, Module, Value
from amaranth.lib import stream

from ndpipe.assemble import owners
from ndpipe.assemble.cells import Cells
from ndpipe.assemble.context import Context, attach, label
from ndpipe.assemble.region import Owner, build_region
from ndpipe.hw.copies import CopyPool
from ndpipe.hw.fifo import ReservedFifo, read_out
from ndpipe.hw.levels import Pointer
from ndpipe.ir import Finish, IsolatedLoop, Keep, Op, Recall, Resume
from ndpipe.verilog import tagged


class LoopBuilder:
    """Its user calls one of the two ways to enter, then `body`, then `leave`."""

    def __init__(self, context: Context, outer: Module, op: IsolatedLoop) -> None:
        m = attach(outer, label(op), Module(), owners.of_op(op))
        self.context, self.m, self.loop = context, m, op
        self.around = context.schedule.around[op]
        self.control = m.submodules.control = context.make(context.schedule.loops[op].control)
        self.cells = Cells(m, context.schedule, op)
        self.places: CopyPool | None = None
        context.controls[op] = tagged(self.control, owners.of_op(op))
        scheduled = context.schedule.loops[op]
        self.cautious = scheduled.cautious and context.invariant[scheduled.cautious]
        if scheduled.streams and self.cautious is not None:
            m.d.comb += self.control.cautious.eq(self.cautious)
        context.waiting[op] = self.control.occupied
        context.unfinished.append(self.control.occupied)

    def _item(self, end: str, step: Value) -> Value:
        """Counts a group's items in or out, and returns the place of the next in its slot."""
        if not self.loop.grouped:
            return Const(0, 0)
        position = self.context.counter(self.m, step)
        self.m.d.comb += getattr(self.control, f"last_{end}").eq(position.last)
        return position.index

    def enter(self, requests: Any, values: list[Value]) -> None:
        """From a FIFO. A context that must wait to enter writes its values over and over."""
        self._admit(requests, values)
        self._write(self.control.enter.payload, self.control.vacant & requests.valid, values)

    def enter_directly(self, claim: Value, write: Value, values: list[Value]) -> Value:
        """A context `claim`s its slot, and has its `values` when it pulses `write` some cycles
        later. Returns whether one may claim."""
        m, control, make = self.m, self.control, self.context.library.make
        if self.loop.grouped:  # Every group in flight has a slot.
            m.d.comb += control.enter.ready.eq(write)
            self._write(control.enter.payload, write, values, self._item("enter", write))
            return control.vacant
        m.submodules.claims = claims = make(CopyPool, control.slots)
        m.submodules.written = written = make(
            ReservedFifo, 0, self.around.queues[self.loop].requests
        )
        m.d.comb += [claims.o.ready.eq(claim), written.reserve.eq(claim), written.write.eq(write)]
        # The entry of a loop that is spread over the chip may lie far from its exit.
        domain = "sync" if self.context.schedule.spread else "comb"
        m.d[domain] += claims.give_back.eq(control.leave.valid & control.leave.ready)
        self._admit(written.o, values)
        self._write(Pointer(m, "next_slot", control.slots, write).at, write, values)
        return claims.o.valid & written.room

    def _admit(self, requests: Any, values: list[Value]) -> None:
        enter = self.control.enter
        self.m.d.comb += [enter.ready.eq(requests.valid), requests.ready.eq(enter.valid)]
        if self.loop.surplus:
            self.m.d.comb += self.control.surplus.eq(values[-1])

    def _write(self, slot: Value, enable: Value, values: list[Value], *item: Value) -> None:
        for cell, value in zip(self.loop.entry, values, strict=False):
            self.cells.write(cell, slot if cell.per_group else Cat(item, slot), enable, value)

    def body(self) -> None:
        issue = self.control.issue
        fields = {name: issue.payload[name] for name in issue.payload.shape().members}
        offered = issue.valid
        if (limit := self.loop.hints.max_concurrency) and not self.loop.grouped:
            self.places = self.m.submodules.places = self.context.library.make(CopyPool, limit)
            self.m.d.comb += self.places.o.ready.eq(issue.ready)
            offered &= self.places.o.valid
        owner = Owner(offered, fields, self._serve)
        first = build_region(self.context, self.m, self.context.schedule.bodies[self.loop], owner)
        self.m.d.comb += issue.ready.eq(first.takes)
        if self.loop.grouped:
            self.m.d.comb += self.control.last_issue.eq(first.position.last)

    def _serve(self, op: Op, present: Value, value: Callable[[Op], Value]) -> Value | None:
        if isinstance(op, Recall):
            return self.cells.recall(op.cell, value(op.address), present)
        if isinstance(op, Keep):
            address, enable = value(op.address), present & value(op.enable)
            return self.cells.write(op.cell, address, enable, value(op.value))
        assert isinstance(op, Resume | Finish)
        report = self.control.resume if isinstance(op, Resume) else self.control.finish
        streams = self.context.schedule.loops[self.loop].streams
        wires = [
            report.valid.eq(present),
            report.payload.slot.eq(value(op.slot)),
            report.payload.again.eq(value(op.again)),
        ]
        if isinstance(op, Resume) and not streams and self.cautious is not None:
            with self.m.If(self.cautious == op.cautious):
                self.m.d.comb += wires
        else:
            self.m.d.comb += wires
        if isinstance(op, Resume):
            if streams:
                self.m.d.comb += self.control.ended.eq(value(op.ended))
        elif self.loop.grouped:
            self.m.d.comb += self.control.last_finish.eq(value(op.last))
        elif self.places:
            self.m.d.comb += self.places.give_back.eq(present)
        return None

    def leave(self) -> Any:
        """The stream of results. Its payload may follow the handshake by the loop's `trail`."""
        m, leave, trail = self.m, self.control.leave, self.around.timing[self.loop].trail
        results = stream.Signature(self.loop.width).create(path=("results",))
        item = self._item("leave", leave.valid & leave.ready)
        places = {
            cell: leave.payload if cell.per_group else Cat(item, leave.payload)
            for cell in self.loop.results
        }
        if trail:
            m.d.comb += [
                results.valid.eq(leave.valid & ~self.cells.busy),
                results.payload.eq(Cat(self.cells.result(*each, trail) for each in places.items())),
                leave.ready.eq(results.ready),
            ]
            return results
        word = Cat(self.cells.held_result(*each, leave.ready) for each in places.items())
        m.d.comb += leave.ready.eq(
            read_out(m, results, leave.valid, word, slow=self.cells.slow_results)
        )
        return results
