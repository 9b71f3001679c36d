"""A compute unit: one kernel's pipeline, with its own memories and load-store units."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ndpipe.assemble import registers
from ndpipe.assemble.context import Context, attach, label
from ndpipe.assemble.datapath import SteadyDatapath
from ndpipe.assemble.loop import build_loop
from ndpipe.assemble.probes import watched
from ndpipe.assemble.region import Owner, build_region
from ndpipe.frontend.program import Signature
from ndpipe.hw.copies import CopyPool
from ndpipe.hw.dispatch import GROUP
from ndpipe.hw.memory import ReadPort, WritePort
from ndpipe.hw.onchip import BankedMemory
from ndpipe.ir.ops import Kind, Op
from ndpipe.schedule.blocks import bus_for, unit_for
from ndpipe.schedule.model import Schedule
from ndpipe.verilog import Library


def local_size(signature: Signature, values: Any) -> list[Value]:
    fixed = (1, 1, 1) if signature.kind == "task" else signature.reqd_work_group_size
    return [Const(fixed[k], 32) if fixed else values[f"local_size_{k}"] for k in range(3)]


class ComputeUnit(wiring.Component):
    """Takes work-groups, and starts one item of them a cycle: a work-item for each SIMD lane.

    `values` must have been steady for `settling` cycles before the first group. `empty` is set
    when no item is inside, and `stored` when every store has had its response.
    """

    values: data.View
    groups: stream.Interface
    reads: list[Any]
    writes: list[Any]
    flush: Signal
    empty: Signal
    stored: Signal
    moving: Signal
    retiring: Signal
    waiting: Signal

    def __init__(self, schedule: Schedule, library: Library) -> None:
        self._schedule, self._library = schedule, library
        self.settling = schedule.setup.segments[0].depth + 1
        bus, fields = bus_for(schedule.options), registers.fields(schedule.kernel.signature)
        super().__init__(
            {
                "values": In(data.StructLayout({field.name: field.bits for field in fields})),
                "groups": In(stream.Signature(GROUP)),
                "reads": Out(ReadPort(bus)).array(len(schedule.global_accesses(Kind.LOAD))),
                "writes": Out(WritePort(bus)).array(len(schedule.global_accesses(Kind.STORE))),
                "flush": In(1),
                "empty": Out(1),
                "stored": Out(1),
                "moving": Out(1),
                "retiring": Out(1),
                "waiting": Out(len(watched(schedule))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        signature = self._schedule.kernel.signature
        x, y, z = local_size(signature, self.values)
        sets_of_lanes = Const(x.value // signature.simd, 32) if isinstance(x, Const) else x
        context = Context(self._schedule, self._library, Cat(sets_of_lanes, y, z), build_loop)
        self._setup(context, attach(m, "setup", Module()))
        self._global_memory(context, m)
        self._on_chip_memory(context, m)
        self._pipeline(context, m)
        m.d.comb += [
            self.moving.eq(Cat(context.moving).any()),
            self.waiting.eq(Cat(context.waiting[op] for op in watched(self._schedule))),
        ]
        return m

    def _setup(self, context: Context, m: Module) -> None:
        setup = self._schedule.setup
        datapath = SteadyDatapath(context, m)
        for op in setup.timing:
            if op.kind is Kind.INPUT:
                datapath.define(op, 0, self.values[op.detail])
            else:
                datapath.compute(op, setup.stage[op])
        context.steady = {op: datapath.at(op, self.settling) for op in setup.timing}

    def _global_memory(self, context: Context, m: Module) -> None:
        schedule = self._schedule
        for kind, ports in ((Kind.LOAD, self.reads), (Kind.STORE, self.writes)):
            for op, port in zip(schedule.global_accesses(kind), ports, strict=True):
                block = unit_for(op, schedule.options, acknowledged=op in schedule.acknowledged)
                context.ports[op] = attach(m, label(op), context.make(block))
                wiring.connect(m, context.ports[op].port, wiring.flipped(port))
        stores = [context.ports[op] for op in schedule.global_accesses(Kind.STORE)]
        m.d.comb += [store.flush.eq(self.flush) for store in stores]
        m.d.comb += self.stored.eq(Cat(store.idle for store in stores).all())

    def _on_chip_memory(self, context: Context, m: Module) -> None:
        schedule, make = self._schedule, self._library.make
        for memory, planned in schedule.memories.items():
            banks = make(BankedMemory, planned.plan, schedule.copies_of(memory), memory.contents)
            attach(m, "memory_" + label(Op(Kind.LOAD, 0, name=memory.name)), banks)
            context.ports |= {op: getattr(banks, f"site{k}") for k, op in enumerate(planned.sites)}
        for number, copies in schedule.sizes.copies.items():
            context.pools[number] = attach(m, "copies", make(CopyPool, copies))

    def _pipeline(self, context: Context, m: Module) -> None:
        schedule, group = self._schedule, self.groups.payload
        fields = {
            f"{name}_{axis}": group[name][axis] for name in ("id", "base") for axis in range(3)
        }
        offered, group_retires = self.groups.valid, Signal()
        if schedule.sizes.groups:
            pool = attach(m, "groups", self._library.make(CopyPool, schedule.sizes.groups))
            m.d.comb += [pool.o.ready.eq(self.groups.ready), pool.give_back.eq(group_retires)]
            fields["copy"], offered = pool.o.payload, offered & pool.o.valid

        def finish(op: Op, present: Value, args: Sequence[Value]) -> None:
            m.d.comb += [self.retiring.eq(present), group_retires.eq(present & args[2])]

        first = build_region(context, m, schedule.top, Owner(offered, fields, finish))
        m.d.comb += self.groups.ready.eq(first.fire & first.position.last)
        # Twice the nominal capacity leaves room for each FIFO's output register and requests.
        inside = Signal(range(2 * schedule.top.capacity(0, len(schedule.top.segments)) + 1))
        with m.If(first.fire != self.retiring):
            m.d.sync += inside.eq(inside + Mux(first.fire, 1, -1))
        m.d.comb += self.empty.eq(inside == 0)
