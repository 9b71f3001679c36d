"""The storage behind a loop's cells."""

from __future__ import annotations

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import memory

from ndpipe.assemble.context import attach, identifier_of
from ndpipe.hw.fifo import ram, ram_style
from ndpipe.ir import Cell, IsolatedLoop
from ndpipe.schedule.cells import CellRam, cell_rams, is_deep, is_register
from ndpipe.schedule.result import Schedule


class Cells:
    """A read answers a cycle later. In a streaming loop it sees a write of its own cycle.

    The body gives a deep RAM its address a cycle before the read, so that a register can follow it.
    """

    def __init__(self, m: Module, schedule: Schedule, loop: IsolatedLoop) -> None:
        self.m = m

        self._registers: dict[Cell, Signal] = {}
        self._ports: dict[Cell, tuple[Any, Any, Value, slice]] = {}
        self.slow_results = False
        """Whether a result comes from so deep a RAM that it must go straight into a register."""
        self._lent: dict[Any, tuple[Signal, Signal]] = {}
        """For each read port that the exit borrows: whether the body has it, and its address."""
        for shared in cell_rams(schedule, loop):
            first = shared.cells[0]
            is_result = first in loop.results and not first.doubles
            if is_register(schedule.sizes, loop, first, serial=schedule.loops[loop].serial):
                for cell in shared.cells:
                    name = f"cell_{identifier_of(cell.name)}"
                    self._registers[cell] = Signal(cell.width, name=name, reset_less=True)
            else:
                is_state = not is_result and first not in loop.entry
                self.slow_results |= is_result and is_deep(shared.depth)
                self._add_ram(shared, is_state and schedule.loops[loop].streams)

    def _add_ram(self, shared: CellRam, transparent: bool) -> None:
        width, depth, early = shared.width, shared.depth, shared.lead
        if transparent and not early:
            words = memory.Memory(shape=width, depth=depth, init=[], attrs=ram_style(width, depth))
        else:
            words = ram(width, depth)
        write, start = attach(self.m, "cells", words).write_port(), 0
        read = words.read_port(transparent_for=[write] if transparent and not early else [])
        word = self._held(write, read, transparent) if early else read.data
        if shared.cells[0].doubles:
            self._lent[read] = Signal(name="recalling"), Signal.like(read.addr, reset_less=True)
        for cell in shared.cells:
            self._ports[cell] = write, read, word, slice(start, start + cell.width)
            start += cell.width

    def _held(self, write: Any, read: Any, transparent: bool) -> Value:
        """The word a cycle later, with the writes of both cycles if it is `transparent`."""
        held = Signal(len(read.data), reset_less=True)
        if not transparent:
            self.m.d.sync += held.eq(read.data)
            return held
        address, written = Signal.like(read.addr, reset_less=True), Signal.like(held)
        missed, outdated = Signal(reset_less=True), Signal(reset_less=True)
        self.m.d.sync += [
            address.eq(read.addr),
            written.eq(write.data),
            missed.eq(write.en & (write.addr == read.addr)),
            held.eq(Mux(missed, written, read.data)),
            outdated.eq(write.en & (write.addr == address)),
        ]
        return Mux(outdated, written, held)

    def write(self, cell: Cell, address: Value, enable: Value, value: Value) -> None:
        if cell in self._registers:
            with self.m.If(enable):
                self.m.d.sync += self._registers[cell].eq(value)
        else:
            port, _, _, bits = self._ports[cell]
            self.m.d.comb += [port.addr.eq(address), port.en.eq(enable), port.data[bits].eq(value)]

    def recall(self, cell: Cell, address: Value, present: Value) -> Value:
        """A cell that `doubles` gets its address one more cycle early."""
        if cell in self._registers:
            return self._registers[cell]
        _, port, word, bits = self._ports[cell]
        if cell.doubles:
            busy, wanted = self._lent[port]
            self.m.d.sync += [busy.eq(present), wanted.eq(address)]
        else:
            self.m.d.comb += port.addr.eq(address)
        return word[bits]

    @property
    def busy(self) -> Value:
        """Whether the body has a port that the exit needs."""
        return Cat(busy for busy, _ in self._lent.values()).any()

    def held_result(self, cell: Cell, address: Value, enable: Value) -> Value:
        """With `enable` clear the last answer stays."""
        _, port, _, bits = self._ports[cell]
        self.m.d.comb += [port.addr.eq(address), port.en.eq(enable)]
        return port.data[bits]

    def result(self, cell: Cell, address: Value, latency: int) -> Value:
        """One or two cycles later. A cell that `doubles` takes two, and must not be `busy`."""
        _, port, word, bits = self._ports[cell]
        self.m.d.comb += port.addr.eq(Mux(*self._lent[port], address) if cell.doubles else address)
        if cell.doubles or latency == 1:
            return word[bits]
        held = Signal(cell.width, name="result", reset_less=True)
        self.m.d.sync += held.eq(word[bits])
        return held
