"""Builds a region's pipeline: its clusters, its stations, and the FIFOs between them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value

from ndpipe.assemble.context import Context, attach, label
from ndpipe.assemble.datapath import Datapath
from ndpipe.hw.barrier import BarrierBuffer
from ndpipe.hw.dispatch import ItemCounter
from ndpipe.hw.fifo import ReservedFifo
from ndpipe.ir.bits import runs
from ndpipe.ir.ops import ACCESSES, Kind, Op
from ndpipe.schedule.model import Link, Pipeline

_OWNERS = (Kind.RECALL, Kind.KEEP, Kind.RESUME, Kind.FINISH)


@dataclass(frozen=True)
class Owner:
    """The loop or compute unit around a region."""

    offered: Value
    """An item is ready to enter."""
    fields: Mapping[str, Value]
    """What comes with it."""
    serve: Callable[[Op, Value, Sequence[Value]], Value | None]
    """Builds one of the owner's operations, given whether an item is there, and the arguments."""


def build_region(context: Context, m: Module, pipeline: Pipeline, owner: Owner) -> Cluster:
    """Returns the first cluster, whose `fire` takes an item from the owner."""
    queues = {link: _queue(context, m, link) for link in pipeline.links}
    answers: dict[Op, Any] = {}
    clusters = [Cluster(context, pipeline, k, owner) for k in range(len(pipeline.segments))]
    for cluster in clusters:
        attach(m, "cluster", cluster.m)
        answers = cluster.build(m, queues, answers)
    return clusters[0]


def _queue(context: Context, m: Module, link: Link) -> Any:
    make = context.library.make
    if link.barrier:
        items = context.schedule.kernel.group_items or 1
        buffer = make(BarrierBuffer, link.width, link.depth, group_size=items)
        return attach(m, label(link.barrier), buffer)
    name = f"{'group_' * link.per_group}link_{link.source}_to_{link.target}"
    return attach(m, name, make(ReservedFifo, link.width, link.depth))


class Cluster:
    """Starts an item when all its inputs are there, and every output has room for it."""

    def __init__(self, context: Context, pipeline: Pipeline, index: int, owner: Owner) -> None:
        self.context, self.pipeline, self.index, self.owner = context, pipeline, index, owner
        self.m = Module()
        self.data = Datapath(context, self.m)
        self.fire = Signal(name="fire")
        self._segment = pipeline.segments[index]
        self._needs: list[Value] = [owner.offered] if index == 0 else []

    @cached_property
    def position(self) -> ItemCounter:
        """Of the item that is about to start. Only for a region that whole groups pass in order."""
        return self.context.counter(self.m, self.fire)

    @cached_property
    def _valid(self) -> Value:
        return self._stages(self.fire, "valid")

    @cached_property
    def _first(self) -> Value:
        return self._stages(self.fire & self.position.first, "first_of_group")

    @cached_property
    def _last(self) -> Value:
        return self._stages(self.position.last, "last_of_group")

    def _stages(self, flag: Value, name: str) -> Value:
        """Bit k is the flag of the item in stage k."""
        later = Signal(self._segment.depth, name=name)
        self.m.d.sync += later.eq(Cat(flag, later))
        return Cat(flag, later)

    def build(self, outer: Module, queues: Mapping[Link, Any], answers: Mapping[Op, Any]) -> dict:
        """Takes the answers of the station before it, and returns those of its own."""
        for op, answer in answers.items():
            self._take(answer, self.fire)
            self.data.define(op, 0, self.context.wire(self.m, op, Value.cast(answer.payload)))
        for link in (link for link in queues if link.target == self.index):
            self._receive(link, queues[link])
        station: dict[Op, Any] = {}
        # In order of stage, so that each delay line grows from its own last tap.
        for op in sorted(self._segment.ops, key=self.pipeline.stage.__getitem__):
            stage = self.pipeline.stage[op]
            if not self.pipeline.timing[op].varies:
                self._fixed(op, stage)
            elif op.kind is not Kind.BARRIER:
                station[op] = self._request(outer, op, stage)
        for link in (link for link in queues if link.source == self.index):
            self._send(link, queues[link])
        self.m.d.comb += self.fire.eq(Cat(self._needs).all())
        self.context.moving.append(self.fire)
        return station

    def _take(self, stream: Any, when: Value) -> None:
        self._needs.append(stream.valid)
        self.m.d.comb += stream.ready.eq(when)

    def _receive(self, link: Link, queue: Any) -> None:
        self._take(queue.o, self.fire & self.position.last if link.per_group else self.fire)
        if link.barrier:
            self.m.d.comb += queue.last_out.eq(self.position.last)
        taken = 0
        for op, mask in link.values.items():
            parts: list[Value] = []
            end = 0
            for start, length in runs(mask):
                parts += [Const(0, start - end), queue.o.payload[taken : taken + length]]
                end, taken = start + length, taken + length
            self.data.define(op, 0, Cat(*parts, Const(0, op.width - end)))

    def _send(self, link: Link, queue: Any) -> None:
        parts = [
            self.data.bits(op, start, length, link.stage)
            for op, mask in link.values.items()
            for start, length in runs(mask)
        ]
        present = self._first if link.per_group else self._valid
        self._needs.append(queue.room | ~self.position.first if link.per_group else queue.room)
        self._write(queue, present, link.stage, Cat(parts))
        if link.barrier:
            self.m.d.comb += queue.last_in.eq(self._last[link.stage])
            self._watch(link.barrier, queue.o)

    def _write(self, queue: Any, present: Value, stage: int, data: Value) -> None:
        self.m.d.comb += [
            queue.reserve.eq(present[0]),
            queue.write.eq(present[stage]),
            queue.data.eq(data),
        ]

    def _request(self, outer: Module, op: Op, stage: int) -> Any:
        """Starts an operation of the station, and returns the stream of its answers."""
        data = self.context.wire(self.m, op, Cat(self.data.args(op, stage)))
        queue = self.context.library.make(ReservedFifo, len(data), stage + ReservedFifo.SLACK)
        attach(outer, f"{label(op)}_requests", queue)
        self._needs.append(queue.room)
        self._write(queue, self._valid, stage, data)
        if op.kind is Kind.LOOP:
            return self.context.build_loop(self.context, outer, op, queue.o)
        unit = self.context.ports[op]
        self.m.d.comb += [unit.i.valid.eq(queue.o.valid), queue.o.ready.eq(unit.i.ready)]
        self._drive(unit.i.payload, op, split(queue.o.payload, op))
        self._watch(op, unit.o)
        return unit.o

    def _watch(self, op: Op, answers: Any) -> None:
        """Only simulators read this count, so synthesis drops it."""
        inside = Signal(32, name=f"probe_{label(op)}")
        leaving = answers.valid & answers.ready
        with self.m.If(self.fire != leaving):
            self.m.d.sync += inside.eq(inside + Mux(self.fire, 1, -1))
        self.context.waiting[op] = inside.any() & ~answers.valid

    def _drive(self, port: Any, op: Op, args: Sequence[Value]) -> None:
        names = ["address", "enable", *["data"] * (op.kind is Kind.STORE), "copy"]
        stall_free_load = op.kind is Kind.LOAD and not self.pipeline.timing[op].varies
        for name, value in zip(names, args, strict=False):
            if not (name == "enable" and stall_free_load):
                self.m.d.comb += getattr(port, name).eq(value)

    def _fixed(self, op: Op, stage: int) -> None:
        context = self.context
        value: Value | None = None
        if op.kind in ACCESSES:
            value = self._on_chip(op, stage)
        elif op.kind in _OWNERS:
            value = self.owner.serve(op, self._valid[stage], self.data.args(op, stage))
        elif op.kind is Kind.HEAD:
            value = self.owner.fields[op.detail]
        elif op.kind is Kind.POSITION:
            value = getattr(self.position, op.detail.field)
        elif op.kind is Kind.BORROW:
            self._take(context.pools[op.detail].o, self.fire)
            value = Cat(context.pools[op.detail].o.payload, 0)[: op.width]
        elif op.kind is Kind.GIVE_BACK:
            self.m.d.comb += context.pools[op.detail].give_back.eq(self._valid[stage])
        elif op.kind is not Kind.FENCE:
            self.data.compute(op, stage)
        if value is not None:
            self.data.define(op, self.pipeline.arrival(op)[1], context.wire(self.m, op, value))

    def _on_chip(self, op: Op, stage: int) -> Value | None:
        site = self.context.ports[op]
        address, enable, *rest = self.data.args(op, stage)
        if op.kind is Kind.STORE:
            enable = self.context.wire(
                self.m, op, enable & self._valid[stage].replicate(len(enable))
            )
        self._drive(site, op, [address, enable, *rest])
        return site.data if op.kind is Kind.LOAD else None


def split(packed: Value, op: Op) -> list[Value]:
    """An operation's arguments, from the value that has them side by side."""
    parts: list[Value] = []
    start = 0
    for arg in op.args:
        parts.append(packed[start : start + arg.width])
        start += arg.width
    return parts
