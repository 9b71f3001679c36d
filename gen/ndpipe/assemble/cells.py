"""The storage behind a loop's cells."""

from __future__ import annotations

from typing import Any

from amaranth import Module, Signal, Value
from amaranth.lib import memory

from ndpipe.assemble.context import attach, identifier_of
from ndpipe.hw.fifo import ram, ram_style
from ndpipe.ir.ops import Cell, Loop, Op
from ndpipe.schedule.cells import cell_rams
from ndpipe.schedule.result import Schedule


class Cells:
    """A read answers a cycle later. In a streaming loop it sees a write of its own cycle."""

    def __init__(self, m: Module, schedule: Schedule, op: Op) -> None:
        self.m = m
        loop: Loop = op.detail
        self._registers: dict[Cell, Signal] = {}
        self._ports: dict[Cell, tuple[Any, Any, slice]] = {}
        for shared in cell_rams(schedule, op):
            first = shared.cells[0]
            is_result = first in loop.results
            if first.shared or (schedule.sizes.in_registers(loop) and not is_result):
                for cell in shared.cells:
                    name = f"cell_{identifier_of(cell.name)}"
                    self._registers[cell] = Signal(cell.width, name=name, reset_less=True)
            else:
                is_state = not is_result and first not in loop.entry
                self._add_ram(shared.cells, shared.depth, is_state and schedule.paces[op].streams)

    def _add_ram(self, cells: tuple[Cell, ...], depth: int, transparent: bool) -> None:
        width = sum(cell.width for cell in cells)
        if transparent:
            words = memory.Memory(shape=width, depth=depth, init=[], attrs=ram_style(width, depth))
        else:
            words = ram(width, depth)
        write, start = attach(self.m, "cells", words).write_port(), 0
        read = words.read_port(transparent_for=[write] if transparent else [])
        for cell in cells:
            self._ports[cell] = write, read, slice(start, start + cell.width)
            start += cell.width

    def write(self, cell: Cell, address: Value, enable: Value, value: Value) -> None:
        if cell in self._registers:
            with self.m.If(enable):
                self.m.d.sync += self._registers[cell].eq(value)
        else:
            port, _, bits = self._ports[cell]
            self.m.d.comb += [port.addr.eq(address), port.en.eq(enable), port.data[bits].eq(value)]

    def read(self, cell: Cell, address: Value, enable: Value) -> Value:
        """Only a result is ever read with `enable` clear, which holds the last answer."""
        if cell in self._registers:
            return self._registers[cell]
        _, port, bits = self._ports[cell]
        self.m.d.comb += [port.addr.eq(address), port.en.eq(enable)]
        return port.data[bits]
