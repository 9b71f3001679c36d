"""Builds a loop: its control, the RAMs of its cells, and its body."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from amaranth import Cat, Const, Module, Signal, Value
from amaranth.lib import stream

from ndpipe.assemble import owners
from ndpipe.assemble.cells import Cells
from ndpipe.assemble.context import Context, attach, label
from ndpipe.assemble.region import Owner, build_region, split
from ndpipe.hw.copies import CopyPool
from ndpipe.hw.fifo import read_out
from ndpipe.ir import Finish, IsolatedLoop, Keep, Op, Recall, Resume
from ndpipe.verilog import tagged


def build_loop(context: Context, outer: Module, op: IsolatedLoop, requests: Any) -> Any:
    """Takes the stream of contexts that enter, and returns the stream of their results."""
    builder = _LoopBuilder(context, attach(outer, label(op), Module(), owners.of_op(op)), op)
    builder.enter(requests)
    builder.body()
    return builder.leave()


class _LoopBuilder:
    def __init__(self, context: Context, m: Module, op: IsolatedLoop) -> None:
        self.context, self.m, self.loop = context, m, op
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

    def enter(self, requests: Any) -> None:
        enter = self.control.enter
        self.m.d.comb += [enter.ready.eq(requests.valid), requests.ready.eq(enter.valid)]
        item = self._item("enter", enter.valid & requests.valid)
        # A context that must wait to enter writes its values over and over.
        writes = self.control.vacant & requests.valid
        values = split(requests.payload, self.loop)
        if self.loop.surplus:
            self.m.d.comb += self.control.surplus.eq(values.pop())
        for cell, value in zip(self.loop.entry, values, strict=True):
            address = enter.payload if cell.per_group else Cat(item, enter.payload)
            self.cells.write(cell, address, writes, value)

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
        leave = self.control.leave
        results = stream.Signature(self.loop.width).create(path=("results",))
        free = leave.ready
        item = self._item("leave", leave.valid & free)
        parts = [
            self.cells.result(
                cell, leave.payload if cell.per_group else Cat(item, leave.payload), free
            )
            for cell in self.loop.results
        ]
        if (busy := self.cells.busy) is not None:
            room = _catch(self.m, results, leave.valid & free, Cat(parts)) & ~busy
        else:
            room = read_out(self.m, results, leave.valid, Cat(parts), slow=self.cells.slow_results)
        self.m.d.comb += free.eq(room)
        return results


def _catch(m: Module, o: Any, reading: Value, word: Value) -> Value:
    """Offers at `o` a word that is there only in the cycle after `reading`. Returns when the next
    may be read, which is every other cycle at best."""
    arriving, caught = Signal(), Signal(len(word), reset_less=True)
    m.d.sync += [arriving.eq(reading), o.valid.eq(arriving | (o.valid & ~o.ready))]
    with m.If(arriving):
        m.d.sync += caught.eq(word)
    m.d.comb += o.payload.eq(caught)
    return ~arriving & (o.ready | ~o.valid)
