"""A compute unit: one kernel's pipeline, with its own memories and load-store units."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from amaranth import Cat, Const, Module, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ndpipe.assemble import owners, registers
from ndpipe.assemble.coherence import keep_coherent
from ndpipe.assemble.context import Context, attach, label
from ndpipe.assemble.datapath import InvariantDatapath
from ndpipe.assemble.events import drive_events
from ndpipe.assemble.loop import LoopBuilder
from ndpipe.assemble.meters import event_layouts
from ndpipe.assemble.onchip import build_memories
from ndpipe.assemble.probes import watched
from ndpipe.assemble.region import Owner, build_region
from ndpipe.assemble.relays import Relays
from ndpipe.assemble.walk import Walk
from ndpipe.hw.dispatch import GROUP
from ndpipe.hw.fifo import count
from ndpipe.hw.memory.tags import RUN
from ndpipe.ir import Finish, Input, Op, Receive, Transfer
from ndpipe.schedule.blocks import bus_for
from ndpipe.schedule.feeds import direct_feeds
from ndpipe.schedule.result import Schedule
from ndpipe.verilog import Library, tagged


def _sets_of_lanes(m: Module, row: Value, lanes: int) -> Value:
    """The pipeline items that a line of work-items makes. The last may have idle lanes."""
    if isinstance(row, Const):
        return Const(-(-row.value // lanes), 32)
    if lanes == 1:
        return row
    sets, low = Signal(32, reset_less=True), (lanes - 1).bit_length()
    m.d.sync += sets.eq(row[low:] + row[:low].any())
    return sets


def channel_ports(schedule: Schedule) -> dict[str, Any]:
    """A stream for each channel end, in the order of the schedule's units."""
    ports: dict[str, Any] = {}
    for unit in (unit for unit in schedule.units if issubclass(unit.kind, Transfer)):
        flow = In if unit.kind is Receive else Out
        name = f"{unit.kind.mnemonic}{schedule.units_for(unit.kind).index(unit)}"
        ports[name] = flow(stream.Signature(8 * unit.sites[0].size))
    return ports


class ComputeUnit(wiring.Component):
    """Takes work-groups, and starts one item of them a cycle: a work-item for each SIMD lane.

    `values` must have been stable for `settling` cycles before the first group. `empty` is set
    when no item is inside, and `stored` when every store and atomic has had its response.
    With `profile`, it has the ports of `event_layouts` too.
    """

    values: data.View
    number: Signal
    groups: stream.Interface
    reads: list[Any]
    writes: list[Any]
    atomics: list[Any]
    flush: Signal
    empty: Signal
    stored: Signal
    moving: Signal
    retiring: Signal
    waiting: Signal

    def __init__(self, schedule: Schedule, library: Library, profile: bool = False) -> None:
        self._schedule, self._library = schedule, library
        self._events = event_layouts(schedule) if profile else {}
        self._setup_cycles = schedule.setup.segments[0].depth + 1
        self._relays, self._walk = Relays(schedule), Walk(schedule, exact=profile)
        self.settling = self._setup_cycles + schedule.setup.segments[0].spacing - 1
        self.settling += self._relays.cycles
        bus, fields = bus_for(schedule.options), registers.fields(schedule.kernel.signature)
        super().__init__(
            {
                "values": In(data.StructLayout({field.name: field.bits for field in fields})),
                "number": In(range(schedule.kernel.signature.compute_units)),
                "groups": In(stream.Signature(GROUP)),
                **schedule.port_map.members(bus),
                **channel_ports(schedule),
                "flush": In(1),
                "empty": Out(1, init=1),
                "stored": Out(1),
                "moving": Out(1),
                "retiring": Out(1),
                "waiting": Out(len(watched(schedule))),
                **{name: Out(layout) for name, layout in self._events.items()},
            }
        )

    def elaborate(self, platform: object) -> Module:
        signature = self._schedule.kernel.signature
        m = tagged(Module(), owners.of_kernel(signature))
        x, y, z = self._walk.group_size(self.values)
        across, down = signature.lane_shape
        size = Cat(_sets_of_lanes(m, x, across), _sets_of_lanes(m, y, down), z)
        shared = self._relays, self._walk, direct_feeds(self._schedule)
        context = Context(self._schedule, self._library, size, LoopBuilder, *shared)
        self._setup(context, attach(m, "setup", Module()))
        self._units(context, m)
        self._pipeline(context, m, build_memories(context, m, self.values))
        keep_coherent(context, m, self.flush)
        m.d.comb += [
            self.moving.eq(Cat(context.moving).any()),
            self.waiting.eq(Cat(context.waiting[op] for op in watched(self._schedule))),
        ]
        if ports := [getattr(self, name) for name in self._events]:
            drive_events(context, attach(m, "events", Module()), ports, self.groups, self.retiring)
        return m

    def _setup(self, context: Context, m: Module) -> None:
        setup = self._schedule.setup
        datapath = InvariantDatapath(context, m, setup)
        for op in sorted(setup.timing, key=setup.stage.__getitem__):
            if isinstance(op, Input):
                own = Cat(self.number, Const(0, op.width))[: op.width]
                datapath.define(op, 0, own if op.register == "unit" else self.values[op.register])
            else:
                datapath.compute(op, setup.stage[op])
        flags = filter(None, (loop.cautious for loop in self._schedule.loops.values()))
        offsets = (op for unit in self._schedule.units for op in unit.offsets)
        context.invariant = {
            op: datapath.at(op, self._setup_cycles) for op in (*setup.timing, *flags, *offsets)
        }

    def _units(self, context: Context, m: Module) -> None:
        reads, writes, atomics = iter(self.reads), iter(self.writes), iter(self.atomics)
        streams = iter(channel_ports(self._schedule))
        stores: list[Any] = []
        for planned in self._schedule.units:
            made = context.make(context.feeds.get(planned.sites[0], planned).block)
            unit = attach(m, label(planned.sites[0]), made, owners.of_unit(planned))
            members = unit.signature.members
            context.units.update(dict.fromkeys(planned.sites, unit))
            sites = [unit.load, unit.store] if planned.reads and planned.writes else [unit]
            sites = unit.sites if "sites" in members else sites
            context.ports.update(zip(planned.sites, sites, strict=True))
            if planned.reads:
                port = unit.read_port if planned.writes else unit.port
                wiring.connect(m, port, wiring.flipped(next(reads)))
            if planned.writes or planned.atomic:
                wiring.connect(
                    m, unit.port, wiring.flipped(next(writes if planned.writes else atomics))
                )
                stores.append(unit)
            if issubclass(planned.kind, Transfer):
                wiring.connect(m, unit.channel, wiring.flipped(getattr(self, next(streams))))
            if planned.offsets:
                m.d.comb += unit.offsets.eq(Cat(context.invariant[op] for op in planned.offsets))
        m.d.comb += self.stored.eq(Cat(store.idle for store in stores).all())

    def _pipeline(self, context: Context, m: Module, pool: Any) -> None:
        schedule, group = self._schedule, self.groups.payload
        fields = {
            f"{name}_{axis}": group[name][axis] for name in ("id", "base") for axis in range(3)
        }
        offered, group_retires = self.groups.valid, Signal()
        if pool is not None:
            if "asking" in pool.signature.members:
                m.d.comb += pool.asking.eq(offered)
            m.d.comb += [pool.o.ready.eq(self.groups.ready), pool.give_back.eq(group_retires)]
            fields["copy"], offered = pool.o.payload, offered & pool.o.valid

        def finish(op: Op, present: Value, value: Callable[[Op], Value]) -> None:
            assert isinstance(op, Finish)
            m.d.comb += [self.retiring.eq(present), group_retires.eq(present & value(op.last))]

        first = build_region(context, m, schedule.top, Owner(offered, fields, finish))
        m.d.comb += self.groups.ready.eq(first.fire & first.position.last)
        m.d.comb += context.group_items.eq(first.position.items)
        m.d.comb += first.position.drained.eq(self.empty)
        # A load that waits may hold `RUN` times its capacity, and each FIFO has an output register.
        inside = Signal(range(2 * RUN * schedule.top.capacity(0, len(schedule.top.segments)) + 1))
        started, retired = Signal(), Signal()
        count(m, inside, started, retired)
        busy = Cat(first.fire, started, inside, *context.unfinished).any()
        m.d.sync += [started.eq(first.fire), retired.eq(self.retiring), self.empty.eq(~busy)]
