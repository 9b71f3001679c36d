"""The counters in a profiled design's top module, and the wires by which they are read."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value

from ndpipe.assemble.context import attach
from ndpipe.assemble.events import Events, total
from ndpipe.assemble.meters import CLOCK, event_layouts, meters, unit_meters, wire_name
from ndpipe.hw.counters import WORD, Counters, GroupLog
from ndpipe.hw.fifo import count
from ndpipe.hw.memory import Bus
from ndpipe.hw.memory.interconnect import read_beats_ahead
from ndpipe.ir import Load, Op, is_global
from ndpipe.passes.channels import Route
from ndpipe.schedule.blocks import bus_for
from ndpipe.schedule.masters import master_of
from ndpipe.schedule.result import Schedule
from ndpipe.verilog import Library


class Instruments:
    """The shell's observer. It counts while a launch runs, and between launches once data moves.

    The counters keep their sums as of the latest `done`, beat or channel transfer, so that the
    cycles in which the host only waits to see that nothing more happens can be left out.
    """

    def __init__(
        self, schedules: Sequence[Schedule], routes: Sequence[Route], library: Library
    ) -> None:
        self._schedules, self._routes, self._library = schedules, routes, library

    def __call__(
        self, m: Module, cores: Sequence[Any], masters: Sequence[Any], queues: Sequence[Any]
    ) -> None:
        launched = [core for core in cores if core.fields is not None]
        starting = Cat(core.control.start for core in launched).any()
        events: dict[Hashable, Events] = {CLOCK: {"cycles": Const(1)}}
        events |= {number: _master(axi) for number, axi in enumerate(masters)}
        for number, (route, queue) in enumerate(zip(self._routes, queues, strict=True)):
            events[route.name] = _channel(m, number, queue, starting)
        loads = [_load(m, axi, bus_for(self._schedules[0].options)) for axi in masters]
        for schedule, core in zip(self._schedules, cores, strict=True):
            events |= _core(schedule, core, loads)

        beats = [axi.rvalid | axi.wvalid for axi in masters]
        moves = [end.valid & end.ready for queue in queues for end in (queue.i, queue.o)]
        traffic, busy = Cat(*beats, *moves).any(), Cat(core.busy for core in launched).any()
        counting, mark, lingering = Signal(), Signal(), Signal(init=not launched)
        m.d.sync += lingering.eq(~busy & counting)
        m.d.comb += [
            counting.eq(busy | traffic | lingering),
            mark.eq(traffic | Cat(core.control.done for core in launched).any()),
        ]
        self._time(m, cores, self._count(m, events, counting, mark))

    def _count(
        self, m: Module, events: dict[Hashable, Events], counting: Value, mark: Value
    ) -> Value:
        """Returns the clock's count."""
        sums: dict[Hashable, Value] = {}
        for number, (subject, meter) in enumerate(meters(self._schedules, self._routes).items()):
            amounts = [events[subject][name] for name in meter]
            counters = attach(m, "counters", self._library.make(Counters, tuple(map(len, amounts))))
            m.d.comb += [counters.counting.eq(counting), counters.mark.eq(mark)]
            m.d.comb += Value.cast(counters.amounts).eq(Cat(amounts))
            sums[subject] = _publish(m, wire_name("sums", number), counters.o)
        return sums[CLOCK][:WORD]

    def _time(self, m: Module, cores: Sequence[Any], clock: Value) -> None:
        for number, (schedule, core) in enumerate(zip(self._schedules, cores, strict=True)):
            if core.fields is None:
                continue
            start = Signal(WORD)
            m.d.sync += start.eq(Mux(core.control.start, clock, start))
            _publish(m, wire_name("start", number), start)
            for unit, top in enumerate(() if schedule.kernel.single else core.events0):
                log = attach(m, "group_log", self._library.make(GroupLog))
                m.d.comb += [log.clear.eq(core.control.start), log.time.eq(clock)]
                m.d.comb += [log.begins.eq(top.groups_begun), log.ends.eq(top.groups)]
                _publish(m, wire_name("log", number, unit), log.o)


def _publish(m: Module, name: str, value: Value) -> Value:
    wire = Signal(len(value), name=name)
    m.d.comb += wire.eq(value)
    return wire


def _master(axi: Any) -> Events:
    return {
        "read_beats": axi.rvalid,
        "write_beats": axi.wvalid & axi.wready,
        "read_bursts": axi.arvalid & axi.arready,
        "write_bursts": axi.awvalid & axi.awready,
    }


def _load(m: Module, axi: Any, bus: Bus) -> tuple[Value, Value]:
    """Whether the bus is busy with reads, and with writes: it moves a beat or has a backlog."""
    owed, reading, writing = Signal(32), Signal(), Signal()
    m.d.sync += owed.eq(owed + Mux(axi.arvalid & axi.arready, axi.arlen + 1, 0) - axi.rvalid)
    m.d.comb += [
        reading.eq(axi.rvalid | (axi.arvalid & ~axi.arready) | (owed >= read_beats_ahead(bus))),
        writing.eq(axi.wvalid | axi.awvalid),
    ]
    return reading, writing


def _channel(m: Module, number: int, queue: Any, starting: Value) -> Events:
    fill, peak = Signal(32), Signal(WORD)
    leaving = queue.o.valid & queue.o.ready
    count(m, fill, queue.i.valid & queue.i.ready, leaving)
    m.d.sync += peak.eq(Mux(starting | (fill > peak), fill, peak))
    _publish(m, wire_name("peak", number), peak)
    return {"transfers": leaving, "fill": fill, "full": ~queue.i.ready, "empty": fill == 0}


def _core(
    schedule: Schedule, core: Any, loads: Sequence[tuple[Value, Value]]
) -> dict[Hashable, Events]:
    """Summed over its compute units."""
    found: dict[Hashable, Events] = {
        schedule: {"cycles": Const(1) if core.fields is None else core.busy}
    }
    parts = zip(event_layouts(schedule), unit_meters(schedule).items(), strict=True)
    for port, (subject, meter) in parts:
        events = {name: total([unit[name] for unit in getattr(core, port)]) for name in meter}
        if isinstance(subject, Op) and is_global(subject):
            reading, writing = loads[master_of(schedule.kernel.signature, [subject])]
            own = reading if isinstance(subject, Load) else writing
            events["on_busy_bus"] = Mux(own, events["on_busy_bus"], 0)
            events["on_used_bus"] = Mux(reading | writing, events["on_used_bus"], 0)
        found[subject] = events
    return found
