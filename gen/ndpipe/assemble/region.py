"""Builds a region's pipeline: clusters, variable-latency stages, and the FIFOs between."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property, partial
from types import SimpleNamespace
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value

from ndpipe.assemble import owners
from ndpipe.assemble.context import Context, attach, label
from ndpipe.assemble.datapath import Datapath
from ndpipe.assemble.forwarding import forwarded
from ndpipe.hw.barrier import BarrierBuffer
from ndpipe.hw.dispatch import ItemCounter
from ndpipe.hw.fifo import Fifo, ReservedFifo, count
from ndpipe.hw.interlock import Interlock
from ndpipe.hw.rtl_calls import RtlUnit
from ndpipe.ir import (
    Access,
    Barrier,
    Borrow,
    DependenceCheck,
    Fault,
    Fence,
    Finish,
    Forward,
    GiveBack,
    Head,
    IsolatedLoop,
    Keep,
    Load,
    Op,
    Position,
    Publish,
    Recall,
    Recent,
    Resume,
    Retire,
    RtlCall,
)
from ndpipe.ir.bits import runs, sources
from ndpipe.schedule.blocks import checker_for
from ndpipe.schedule.conditions import Condition
from ndpipe.schedule.model import Link, Pipeline, is_slot
from ndpipe.verilog import Tag

_OWNERS = (Recall, Keep, Resume, Finish)


class Need(Enum):
    """What a cluster must have to start an item."""

    INPUT = auto()
    ROOM = auto()
    COPY = auto()
    SPACING = auto()


@dataclass(frozen=True)
class Owner:
    """The loop or compute unit around a region."""

    offered: Value
    """An item is ready to enter."""
    fields: Mapping[str, Value]
    """What comes with it."""
    serve: Callable[[Op, Value, Callable[[Op], Value]], Value | None]
    """Builds one of the owner's operations, given whether an item is there, and each value."""


def build_region(context: Context, m: Module, pipeline: Pipeline, owner: Owner) -> Cluster:
    """Returns the first cluster, which tells when it `takes` an item from the owner."""
    queues = {
        link: _queue(context, m, link, owners.of_link(pipeline, link)) for link in pipeline.links
    }
    answers: dict[Op, Any] = {}
    clusters = [Cluster(context, pipeline, k, owner) for k in range(len(pipeline.segments))]
    for cluster in clusters:
        attach(m, "cluster", cluster.m)
        cluster.build(m, queues, answers)
    context.clusters[pipeline] = clusters
    return clusters[0]


def _queue(context: Context, m: Module, link: Link, tag: Tag) -> Any:
    make = context.library.make
    if link.barrier:
        items = context.schedule.kernel.group_items or 1
        buffer = make(BarrierBuffer, link.width, link.depth, group_size=items)
        return attach(m, label(link.barrier), buffer, tag)
    name = f"{'group_' * link.per_group}link_{link.source}_to_{link.target}"
    return attach(m, name, make(ReservedFifo, link.width, link.depth), tag)


class Cluster:
    """Starts an item when all its inputs are there, and every output has room for it."""

    def __init__(self, context: Context, pipeline: Pipeline, index: int, owner: Owner) -> None:
        self.context, self.pipeline, self.index, self.owner = context, pipeline, index, owner
        self.m = Module()
        self.fire = Signal(name="fire")
        self._segment = pipeline.segments[index]
        self.answers: dict[Op, Any] = {}
        """The streams that its variable-latency stage answers on."""
        self.rooms: dict[Link | Op, Value] = {}
        """Whether each link that it writes, and each queue of requests, can take an item."""
        self.takes: Value = self.fire
        self._fields = owner.fields
        self._needs: list[tuple[Need, Value]] = []
        self._lock: Any = None
        self._flags: dict[str, list[Value]] = {}
        self._forwards: dict[Forward, Signal] = {}
        self.data = Datapath(context, self.m, pipeline, index, self._valid)

    @cached_property
    def position(self) -> ItemCounter:
        """Of the item that is about to start. Only for a region that whole groups pass in order."""
        return self.context.counter(self.m, self.fire, follows=not self._leads)

    @property
    def _leads(self) -> bool:
        return self.index == 0 and self.pipeline is self.context.schedule.top

    def _valid(self, stage: int) -> Value:
        return self._flag("valid", stage, lambda: self.fire)

    def _first(self, stage: int) -> Value:
        return self._flag("first_of_group", stage, lambda: self.fire & self.position.first)

    def _last(self, stage: int) -> Value:
        return self._flag("last_of_group", stage, lambda: self.position.last)

    def _flag(self, name: str, stage: int, at_start: Callable[[], Value]) -> Value:
        """A flag of the item in `stage`. Unlike its values, these are reset."""
        stages = self._flags.setdefault(name, [])
        stages += [] if stages else [at_start()]
        if stage >= len(stages):
            later = Signal(max(stage, self._segment.depth) + 1 - len(stages), name=name)
            self.m.d.sync += later.eq(Cat(stages[-1], later))
            stages.extend(later)
        return stages[stage]

    def build(self, outer: Module, queues: Mapping[Link, Any], answers: dict[Op, Any]) -> None:
        """Takes the answers that are due here, and adds the streams of those that it asks for."""
        if self.index == 0:
            self._admit()
        for op in (op for op in answers if self.pipeline.answer[op] == self.index):
            self._take(answers[op], self.fire)
            value = self.context.wire(self.m, op, Value.cast(answers[op].payload))
            self.data.define(op, self.pipeline.arrival(op)[1], value)
        for link in (link for link in queues if link.target == self.index):
            self._receive(link, queues[link])
        for op in self._segment.recounted:
            self.data.define(op, 0, getattr(self.position, op.field))
        # In order of stage, so that each delay line grows from its own last tap.
        for op in sorted(self._segment.ops, key=self.pipeline.stage.__getitem__):
            stage = self.pipeline.stage[op]
            if not self.pipeline.timing[op].varies:
                self._fixed(op, stage)
            elif not isinstance(op, Barrier):
                answers[op] = self.answers[op] = self._request(outer, op, stage)
        for op, value in self._forwards.items():
            self.m.d.comb += value.eq(forwarded(self.pipeline, self.data, self._valid, op))
        for link in (link for link in queues if link.source == self.index):
            self._send(link, queues[link])
        self._keep_spacing()
        self.m.d.comb += self.fire.eq(Cat(met for _, met in self._needs).all())
        self.context.moving.append(self.fire)

    def lacks_only(self, need: Need) -> Value:
        return ~self.fire & Cat(met for kind, met in self._needs if kind is not need).all()

    def _holds(self, condition: Condition) -> Value:
        """For the item that is about to start."""
        if isinstance(condition, bool):
            return Const(condition)
        return Mux(self.data.at(condition.flag, 0), *map(self._holds, condition[1:]))

    def _keep_spacing(self) -> None:
        started = self.fire
        if self._segment.changes:
            changes = Cat(map(self._holds, self._segment.changes)).any()
            started = self.fire & changes
            if self._lock is not None:
                self.m.d.comb += self._lock.harmless.eq(~changes)
        if self._segment.spacing > 1:
            self._needs.append((Need.SPACING, self.data.space_out(started)))

    def _interlock(self, offered: Value, payload: Value, slot: Value) -> Any:
        """Passes the input that holds the slot through an interlock."""
        spacing = self._segment.slot_spacing or 1
        lock = self.context.library.make(Interlock, len(payload), len(slot), spacing)
        self._lock = attach(self.m, "interlock", lock)
        self.m.d.comb += [lock.i.valid.eq(offered), lock.i.payload.eq(payload), lock.slot.eq(slot)]
        self._needs.append((Need.INPUT, lock.held))
        self._take(lock.o, self.fire, Need.SPACING)
        return lock

    def _admit(self) -> None:
        if not self._segment.slot_spacing:
            self._needs.append((Need.INPUT, self.owner.offered))
            return
        slot, first = self._fields["slot"], self._fields["first"]
        lock = self._interlock(self.owner.offered, Cat(slot, first), slot)
        self._fields = {"slot": lock.o.payload[:-1], "first": lock.o.payload[-1]}
        self.takes = lock.i.ready & self.owner.offered

    def _take(self, stream: Any, when: Value, need: Need = Need.INPUT) -> None:
        self._needs.append((need, stream.valid))
        self.m.d.comb += stream.ready.eq(when)

    def _receive(self, link: Link, queue: Any) -> None:
        payload = queue.o.payload
        slot = next(filter(is_slot, link.values), None)
        if slot and self._segment.slot_spacing:
            lock = self._interlock(queue.o.valid, payload, _unpacked(link, payload)[slot])
            self.m.d.comb += queue.o.ready.eq(lock.i.ready)
            payload = lock.o.payload
        else:
            self._take(queue.o, self.fire & self.position.last if link.per_group else self.fire)
        if link.barrier:
            self.m.d.comb += queue.last_out.eq(self.position.last)
        for op, value in _unpacked(link, payload).items():
            self.data.define(op, 0, value)

    def _send(self, link: Link, queue: Any) -> None:
        parts = [
            self.data.bits(op, start, length, link.stage)
            for op, mask in link.values.items()
            for start, length in runs(mask)
        ]
        present = self._first if link.per_group else self._valid
        self.rooms[link] = queue.room | ~self.position.first if link.per_group else queue.room
        self._needs.append((Need.ROOM, self.rooms[link]))
        self._write(queue, present, link.stage, Cat(parts))
        if link.barrier:
            self.m.d.comb += queue.last_in.eq(self._last(link.stage))
            self._watch(link.barrier, queue.o)

    def _write(self, queue: Any, present: Callable[[int], Value], stage: int, data: Value) -> None:
        self.m.d.comb += [
            queue.reserve.eq(present(0)),
            queue.write.eq(present(stage)),
            queue.data.eq(data),
        ]

    def _request(self, outer: Module, op: Op, stage: int) -> Any:
        """Starts a variable-latency operation, and returns the stream of its answers."""
        depths = self.pipeline.queues[op]
        if isinstance(op, IsolatedLoop):
            return self._enter(outer, op, stage)
        if feed := self.context.feeds.get(op):
            requests, args = self._feed(op, feed.lead)
        else:
            requests, args = self._queue(outer, op, stage)
        self._needs.append((Need.ROOM, self.rooms[op]))
        if self.pipeline.answer[op] > self.pipeline.segment[self.pipeline.only(Finish)]:
            self._await_acceptance(requests, depths.requests)
        if isinstance(op, Recent):  # Its look-up has asked already.
            self.m.d.comb += requests.ready.eq(1)
            self._watch(op, answers := self.context.ports[op.lookup].recent)
            return answers
        answers = self._serve(outer, op, requests, args)
        if depths.answers:
            held = self.context.library.make(Fifo, op.width, depths.answers)
            self.m.d.comb += [held.i.valid.eq(answers.valid), answers.ready.eq(held.i.ready)]
            self.m.d.comb += held.i.payload.eq(answers.payload)
            answers = attach(outer, f"{label(op)}_answers", held, owners.of_op(op)).o
        self._watch(op, answers)
        return answers

    def _enter(self, outer: Module, op: IsolatedLoop, stage: int) -> Any:
        """Sends a context to a loop, and returns the stream of that loop's results."""
        loop = self.context.build_loop(self.context, outer, op)
        if self.context.schedule.loops[op].entered_directly:
            # The loop's counter of work-items follows the compute unit's by two cycles.
            stage = max(stage, 2 if op.grouped and self._leads else 1)
            args = split(self.context.wire(self.m, op, Cat(self.data.args(op, stage))), op)
            self.rooms[op] = loop.enter_directly(self.fire, self._valid(stage), args)
        else:
            loop.enter(*self._queue(outer, op, stage))
        self._needs.append((Need.ROOM, self.rooms[op]))
        loop.body()
        return loop.leave()

    def _feed(self, op: Op, lead: int) -> tuple[Any, list[Value]]:
        """The requests of a unit that keeps places for them itself, and their arguments."""
        unit = self.context.ports[op]
        self.rooms[op] = unit.room
        if "reserve" in unit.signature.members:
            self.m.d.comb += unit.reserve.eq(self.fire)
        data = self.context.wire(self.m, op, Cat(self.data.args(op, lead)))
        return SimpleNamespace(valid=self._valid(lead), ready=Signal()), split(data, op)

    def _queue(self, outer: Module, op: Op, stage: int) -> tuple[Any, list[Value]]:
        """The same through a FIFO."""
        data = self.context.wire(self.m, op, Cat(self.data.args(op, stage)))
        # What holds through the launch need not queue.
        steady = [sources([arg]).keys() <= self.context.invariant.keys() for arg in op.args]
        varying = Cat(arg for arg, holds in zip(split(data, op), steady, strict=True) if not holds)
        depth = self.pipeline.queues[op].requests
        queue = self.context.library.make(ReservedFifo, len(varying), depth)
        attach(outer, f"{label(op)}_requests", queue, owners.of_op(op))
        self.rooms[op] = queue.room
        self._write(queue, self._valid, stage, varying)
        args, queued = list[Value](), queue.o.payload
        for arg, holds in zip(op.args, steady, strict=True):
            args.append(self.data.at(arg, stage) if holds else queued[: arg.width])
            queued = queued if holds else queued[arg.width :]
        return queue.o, args

    def _serve(self, outer: Module, op: Op, requests: Any, args: list[Value]) -> Any:
        """Gives the requests to the operation's unit, and returns its answers."""
        if isinstance(op, DependenceCheck):
            checker = checker_for(op, self.context.schedule.constraints.check_depths[op])
            unit = attach(outer, label(op), self.context.make(checker), owners.of_op(op))
            self.context.ports[op] = unit
            bits = op.address_bits
            args[::2] = [Cat(address, Const(0, bits - len(address))) for address in args[::2]]
        elif isinstance(op, RtlCall):
            unit = self.context.library.make(RtlUnit, op.function)
            self.context.ports[op] = attach(outer, label(op), unit, owners.of_op(op))
        unit = self.context.ports[op]
        self.m.d.comb += [unit.i.valid.eq(requests.valid), requests.ready.eq(unit.i.ready)]
        if isinstance(op, Access):
            self._drive(unit.i.payload, op, args)
        else:
            self.m.d.comb += Value.cast(unit.i.payload).eq(Cat(args))
        return unit.o

    def _await_acceptance(self, requests: Any, depth: int) -> None:
        """A store may outlive its context. The launch lasts until its unit has taken it."""
        came, went, queued = Signal(), Signal(), Signal(range(depth + 3), name="queued")
        self.m.d.sync += [came.eq(self.fire), went.eq(requests.valid & requests.ready)]
        count(self.m, queued, came, went)
        self.context.unfinished.append(came | queued.any())

    def _watch(self, op: Op, answers: Any) -> None:
        """Only simulators read this count, so synthesis drops it."""
        inside = Signal(32, name=f"probe_{label(op)}")
        leaving = answers.valid & answers.ready
        count(self.m, inside, self.fire, leaving)
        self.context.waiting[op] = inside.any() & ~answers.valid

    def _drive(self, port: Any, op: Op, args: Sequence[Value]) -> None:
        """A load that has a RAM's port to itself has no `enable`."""
        always = isinstance(op, Load) and not self.pipeline.timing[op].varies
        for name, value in zip(op.operands, args, strict=False):
            if name != "enable" or not always or hasattr(port, name):
                self.m.d.comb += getattr(port, name).eq(value)

    def _fixed(self, op: Op, stage: int) -> None:
        context = self.context
        value: Value | None = None
        if isinstance(op, Access):
            value = self._on_chip(op, stage)
        elif isinstance(op, _OWNERS):
            early = stage - self.pipeline.timing[op].lead
            value = self.owner.serve(op, self._valid(early), partial(self.data.at, stage=early))
        elif isinstance(op, Head):
            value = self._fields[op.field]
        elif isinstance(op, Position):
            value = Cat(getattr(self.position, op.field), Const(0, op.width))[: op.width]
        elif isinstance(op, Borrow):
            self._take(context.pools[op.pool].o, self.fire, Need.COPY)
            value = Cat(context.pools[op.pool].o.payload, 0)[: op.width]
        elif isinstance(op, GiveBack):
            self.m.d.comb += context.pools[op.pool].give_back.eq(self._valid(stage))
        elif isinstance(op, Retire):
            self.m.d.comb += context.ports[op.check].retire.eq(self._valid(stage))
        elif isinstance(op, Publish):
            unit, values = context.ports[op.lookup], Cat(self.data.args(op, stage))
            self.m.d.comb += [unit.publish.eq(self._valid(stage)), unit.values.eq(values)]
        elif isinstance(op, Fault):
            load = next(
                o for o in self.pipeline.timing if isinstance(o, Load) and o.number == op.load
            )
            failed = self._valid(stage) & self.data.at(op.failed, stage)
            self.m.d.comb += context.ports[load].fault.eq(failed)
        elif isinstance(op, Forward):
            value = self._forwards[op] = Signal(op.width)
        elif not isinstance(op, Fence):
            self.data.compute(op, stage)
        if value is not None:
            self.data.define(op, self.pipeline.arrival(op)[1], context.wire(self.m, op, value))

    def _on_chip(self, op: Op, stage: int) -> Value | None:
        site = self.context.ports[op]
        address, enable, *rest = self.data.args(op, stage)
        if hasattr(site, "enable"):
            enable = self.context.wire(
                self.m, op, enable & self._valid(stage).replicate(len(enable))
            )
        self._drive(site, op, [address, enable, *rest])
        return site.data if isinstance(op, Load) else None


def _unpacked(link: Link, payload: Value) -> dict[Op, Value]:
    """A link's values, with zeros for the bits that it does not carry."""
    values: dict[Op, Value] = {}
    taken = 0
    for op, mask in link.values.items():
        parts: list[Value] = []
        end = 0
        for start, length in runs(mask):
            parts += [Const(0, start - end), payload[taken : taken + length]]
            end, taken = start + length, taken + length
        values[op] = Cat(*parts, Const(0, op.width - end))
    return values


def split(packed: Value, op: Op) -> list[Value]:
    """An operation's arguments, from the value that has them side by side."""
    parts: list[Value] = []
    start = 0
    for arg in op.args:
        parts.append(packed[start : start + arg.width])
        start += arg.width
    return parts
