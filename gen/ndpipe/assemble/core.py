"""A kernel as the shell sees it: its dispatcher and compute units, from `start` to `done`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Const, Module, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ndpipe.assemble import registers
from ndpipe.assemble.probes import probes
from ndpipe.assemble.unit import ComputeUnit, local_size
from ndpipe.hw.control import Control
from ndpipe.hw.dispatch import Dispatcher
from ndpipe.hw.memory import ReadPort, WritePort
from ndpipe.hw.shell import Shell
from ndpipe.ir.ops import Kind
from ndpipe.schedule.blocks import bus_for
from ndpipe.schedule.model import Schedule
from ndpipe.verilog import Library, emit, identifier


def to_verilog(top: str, schedules: Sequence[Schedule]) -> str:
    library = Library(top)
    cores = [KernelCore(schedule, library) for schedule in schedules]
    return emit(Shell(bus_for(schedules[0].options), cores), top, library)


class KernelCore(wiring.Component):
    """Lets the launch's uniform values settle, deals out its groups, then flushes its stores."""

    control: Any
    reads: list[Any]
    writes: list[Any]
    moving: Signal
    retiring: Signal
    waiting: Signal

    def __init__(self, schedule: Schedule, library: Library) -> None:
        self._schedule, self._library = schedule, library
        signature, bus = schedule.kernel.signature, bus_for(schedule.options)
        self.name = identifier(signature.name)
        self.fields = registers.fields(signature)
        reads, writes = (
            signature.compute_units * len(schedule.global_accesses(kind))
            for kind in (Kind.LOAD, Kind.STORE)
        )
        super().__init__(
            {
                "control": In(Control(self.fields)),
                "reads": Out(ReadPort(bus)).array(reads),
                "writes": Out(WritePort(bus)).array(writes),
                "moving": Out(1),
                "retiring": Out(1),
                "waiting": Out(len(probes(schedule))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        units = self._units(m)
        start, flush = Signal(), Signal()
        dealing = self._dispatch(m, units, start)
        wait = Signal(range(units[0].settling + 1))
        with m.FSM():
            with m.State("IDLE"):
                m.d.sync += wait.eq(units[0].settling)
                with m.If(self.control.start):
                    m.next = "SETUP"
            with m.State("SETUP"):
                m.d.sync += wait.eq(wait - 1)
                with m.If(wait == 0):
                    m.d.comb += start.eq(1)
                    m.next = "RUN"
            with m.State("RUN"):
                with m.If(~dealing & Cat(unit.empty for unit in units).all()):
                    m.next = "FLUSH"
            with m.State("FLUSH"):
                m.d.comb += flush.eq(1)
                with m.If(Cat(unit.stored for unit in units).all()):
                    m.d.comb += self.control.done.eq(1)
                    m.next = "IDLE"
        blocked: Value = Const(0, len(self.waiting) - 1)
        for unit in units:
            m.d.comb += unit.flush.eq(flush)
            blocked |= unit.waiting
        m.d.comb += [
            self.moving.eq(Cat(unit.moving for unit in units).any()),
            self.retiring.eq(Cat(unit.retiring for unit in units).any() | self.control.done),
            self.waiting.eq(Cat(blocked, flush)),
        ]
        return m

    def _units(self, m: Module) -> list[ComputeUnit]:
        count = self._schedule.kernel.signature.compute_units
        units = [
            self._library.make(ComputeUnit, self._schedule, self._library) for _ in range(count)
        ]
        for k, unit in enumerate(units):
            m.submodules[f"unit_{k}"] = unit
            m.d.comb += Value.cast(unit.values).eq(self.control.values)
        inner = [port for unit in units for port in unit.reads]
        inner += [port for unit in units for port in unit.writes]
        for port, outer in zip(inner, [*self.reads, *self.writes], strict=True):
            wiring.connect(m, port, wiring.flipped(outer))
        return units

    def _dispatch(self, m: Module, units: Sequence[ComputeUnit], start: Value) -> Value:
        """Returns whether any group is still to be taken."""
        signature, values = self._schedule.kernel.signature, self.control.values
        if signature.kind == "task":
            only = units[0].groups
            m.d.sync += only.valid.eq(start | (only.valid & ~only.ready))
            return only.valid
        m.submodules.dispatcher = dispatcher = Dispatcher(len(units))
        m.d.comb += dispatcher.start.eq(start)
        for axis, size in enumerate(local_size(signature, values)):
            m.d.comb += dispatcher.local_size[axis].eq(size)
            m.d.comb += dispatcher.num_groups[axis].eq(values[f"num_groups_{axis}"])
            if signature.uses_global_offset:
                m.d.comb += dispatcher.global_offset[axis].eq(values[f"global_offset_{axis}"])
        for groups, unit in zip(dispatcher.groups, units, strict=True):
            wiring.connect(m, groups, unit.groups)
        return dispatcher.busy
