"""Builds a loop: its control, the RAMs of its cells, and its body."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Const, Module, Value
from amaranth.lib import stream

from ndpipe.assemble.context import Context, attach, label
from ndpipe.assemble.region import Owner, build_region, split
from ndpipe.hw.fifo import ram
from ndpipe.hw.loop import GroupLoopControl, LoopControl
from ndpipe.ir.ops import Cell, Kind, Loop, Op
from ndpipe.schedule.cells import cell_rams


def build_loop(context: Context, outer: Module, op: Op, requests: Any) -> Any:
    """Takes the stream of contexts that enter, and returns the stream of their results."""
    builder = _LoopBuilder(context, attach(outer, label(op), Module()), op)
    builder.enter(requests)
    builder.body()
    return builder.leave()


class _LoopBuilder:
    def __init__(self, context: Context, m: Module, op: Op) -> None:
        self.context, self.m, self.op = context, m, op
        self.loop: Loop = op.detail
        kind = GroupLoopControl if self.loop.grouped else LoopControl
        slots = context.schedule.sizes.slots[self.loop.number]
        self.control: Any = context.library.make(kind, slots)
        m.submodules.control = self.control
        context.waiting[op] = self.control.occupied
        self.ports: dict[Cell, tuple[Any, Any, slice]] = {}
        for shared in cell_rams(context.schedule, op):
            words = attach(m, "cells", ram(shared.width, shared.depth))
            write, read, start = words.write_port(), words.read_port(), 0
            for cell in shared.cells:
                self.ports[cell] = write, read, slice(start, start + cell.width)
                start += cell.width

    def _write(self, cell: Cell, address: Value, enable: Value, value: Value) -> None:
        port, _, bits = self.ports[cell]
        self.m.d.comb += [port.addr.eq(address), port.en.eq(enable), port.data[bits].eq(value)]

    def _read(self, cell: Cell, address: Value, enable: Value) -> Value:
        _, port, bits = self.ports[cell]
        self.m.d.comb += [port.addr.eq(address), port.en.eq(enable)]
        return port.data[bits]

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
        entering = enter.valid & requests.valid
        item = self._item("enter", entering)
        for cell, value in zip(self.loop.entry, split(requests.payload, self.op), strict=True):
            address = enter.payload if cell.per_group else Cat(item, enter.payload)
            self._write(cell, address, entering, value)

    def body(self) -> None:
        issue = self.control.issue
        fields = {"slot": issue.payload.slot, "first": issue.payload.first}
        pipeline = self.context.schedule.bodies[self.op]
        first = build_region(
            self.context, self.m, pipeline, Owner(issue.valid, fields, self._serve)
        )
        self.m.d.comb += issue.ready.eq(first.fire)
        if self.loop.grouped:
            self.m.d.comb += self.control.last_issue.eq(first.position.last)

    def _serve(self, op: Op, present: Value, args: Sequence[Value]) -> Value | None:
        if op.kind is Kind.RECALL:
            return self._read(op.detail, args[0], Const(1))
        if op.kind is Kind.KEEP:
            return self._write(op.detail, args[0], present & args[1], args[2])
        report = self.control.resume if op.kind is Kind.RESUME else self.control.finish
        self.m.d.comb += [
            report.valid.eq(present),
            report.payload.slot.eq(args[0]),
            report.payload.again.eq(args[1]),
        ]
        if self.loop.grouped:
            self.m.d.comb += self.control.last_finish.eq(args[2])
        return None

    def leave(self) -> Any:
        leave = self.control.leave
        results = stream.Signature(self.op.width).create(path=("results",))
        free = results.ready | ~results.valid
        self.m.d.comb += leave.ready.eq(free)
        with self.m.If(free):
            self.m.d.sync += results.valid.eq(leave.valid)
        item = self._item("leave", leave.valid & free)
        parts = [
            self._read(cell, leave.payload if cell.per_group else Cat(item, leave.payload), free)
            for cell in self.loop.results
        ]
        self.m.d.comb += results.payload.eq(Cat(parts))
        return results
