"""Moves the cells of an atomic engine to and from the bus.

Neither block has a handshake: its user keeps no more than `depth` cells under way. On a bus of one
word, a cell of two takes a beat for each word that is wanted.
"""

from __future__ import annotations

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from ndpipe.hw.atomics.operation import WORD_BITS, WORD_BYTES
from ndpipe.hw.fifo import LUT_RAM_ROWS, Fifo
from ndpipe.hw.memory import Bus, ReadPort, WritePort
from ndpipe.hw.memory.logic import choose, register, words
from ndpipe.target.rams import BLOCK_RAM_DEPTH


def in_block_ram(depth: int) -> int:
    """A depth for a wide queue that can afford a cycle more, and so need not spend LUTs."""
    return max(depth, 2 * BLOCK_RAM_DEPTH) if depth > 2 * LUT_RAM_ROWS else depth


class _Mover(wiring.Component):
    """Its `bursts` go to its `port` once they come back through `released`."""

    bursts: Any
    released: Any
    port: Any

    def __init__(self, bus: Bus, count: int, depth: int, members: dict[str, Any]) -> None:
        self._bus, self._depth = bus, depth
        self._bits = WORD_BITS * count
        self._split = self._bits > bus.data_bits
        self._place_bits = exact_log2(max(bus.data_bits // self._bits, 1))
        self._cell_bits = bus.address_bits - exact_log2(WORD_BYTES * count)
        bursts = stream.Signature(bus.burst)
        members = members | {"bursts": Out(bursts), "released": In(bursts)}
        super().__init__({"valid": In(1), "cell": In(self._cell_bits), "mask": In(count)} | members)

    def _queue_burst(self, m: Module, valid: Value, cell: Value, mask: Value) -> None:
        m.submodules.queue = queue = Fifo(self._bus.burst, self._depth)
        beat = Cat(~mask[0], cell) if self._split else cell[self._place_bits :]
        m.d.comb += [
            queue.i.valid.eq(valid),
            queue.i.payload.beat.eq(beat),
            queue.i.payload.more.eq(mask.all() if self._split else 0),
        ]
        wiring.connect(m, queue.o, wiring.flipped(self.bursts))
        wiring.connect(m, wiring.flipped(self.released), wiring.flipped(self.port.bursts))


class CellReader(_Mover):
    """With `valid`, reads the words in `mask` of the cell numbered `cell`. `o` is in order."""

    valid: Signal
    cell: Signal
    mask: Signal
    o: stream.Interface

    def __init__(self, bus: Bus, count: int, depth: int) -> None:
        answer = data.StructLayout({"data": WORD_BITS * count, "error": 1})
        members = {"o": Out(stream.Signature(answer)), "port": Out(ReadPort(bus))}
        super().__init__(bus, count, depth, members)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        port = self.port
        self._queue_burst(m, self.valid, self.cell, self.mask)
        note = self.mask.all() if self._split else self.cell[: self._place_bits]
        m.submodules.notes = notes = Fifo(len(note), self._depth)
        m.submodules.answers = answers = Fifo(self.o.payload.shape(), self._depth)
        wiring.connect(m, answers.o, wiring.flipped(self.o))
        whole, error = port.arrived, port.error
        if self._split:
            second, low, failed = Signal(), register(WORD_BITS, "low"), register(1, "failed")
            with m.If(port.arrived):
                m.d.sync += [second.eq(notes.o.payload & ~second), low.eq(port.data)]
                m.d.sync += failed.eq(port.error)
            whole, error = whole & (second | ~notes.o.payload), error | (second & failed)
            found = Cat(Mux(second, low, port.data), port.data)
        else:
            found = choose(notes.o.payload, words(port.data, self._bits))
        m.d.comb += [
            notes.i.valid.eq(self.valid),
            notes.i.payload.eq(note),
            notes.o.ready.eq(whole),
            answers.i.valid.eq(whole),
            answers.i.payload.data.eq(found),
            answers.i.payload.error.eq(error),
        ]
        return m


class CellWriter(_Mover):
    """With `valid`, writes the words in `mask` of `data` to the cell numbered `cell`.

    A write waits up to `HOLD` cycles, and the next ones join it while they go to the same cell.
    `opened` is set the cycle after each that does not. For each of those, `o` tells if it failed.
    """

    STAGES = 1
    HOLD = 8

    valid: Signal
    cell: Signal
    mask: Signal
    data: Signal
    opened: Signal
    o: stream.Interface

    def __init__(self, bus: Bus, count: int, depth: int) -> None:
        members = {"data": In(WORD_BITS * count), "opened": Out(1)}
        members |= {"o": Out(stream.Signature(1)), "port": Out(WritePort(bus))}
        super().__init__(bus, count, depth, members)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        cell, mask = register(self._cell_bits, "held_cell"), register(len(self.mask), "held_mask")
        value = register(self._bits, "held_data")
        arrived, same_cell = Signal(), register(1, "same_cell")
        new_cell, new_mask = register(len(cell), "new_cell"), register(len(mask), "new_mask")
        new_value = register(self._bits, "new_data")
        m.d.sync += [
            arrived.eq(self.valid),
            new_cell.eq(self.cell),
            new_mask.eq(self.mask),
            new_value.eq(self.data),
            same_cell.eq(Mux(arrived, self.cell == new_cell, self.cell == cell)),
        ]
        left, leaving = Signal(range(self.HOLD + 1)), Signal()
        m.d.comb += [
            self.opened.eq(arrived & (~left[1:].any() | ~same_cell)),
            leaving.eq((left == 1) | (left.any() & arrived & ~same_cell)),
        ]
        m.d.sync += left.eq(Mux(self.opened, self.HOLD, left - left.any()))
        with m.If(arrived):
            m.d.sync += [cell.eq(new_cell), mask.eq(new_mask | Mux(self.opened, 0, mask))]
            for k, word in enumerate(words(value, WORD_BITS)):
                with m.If(new_mask[k]):
                    m.d.sync += word.eq(new_value.word_select(k, WORD_BITS))
        self._queue_burst(m, leaving, cell, mask)

        layout = {"data": self._bits, "mask": len(mask), "place": self._place_bits}
        m.submodules.cells = cells = Fifo(data.StructLayout(layout), in_block_ram(self._depth))
        m.submodules.responses = responses = Fifo(1, self._depth)
        m.d.comb += [
            cells.i.valid.eq(leaving),
            cells.i.payload.eq(Cat(value, mask, cell[: self._place_bits])),
            responses.i.valid.eq(self.port.written),
            responses.i.payload.eq(self.port.error),
        ]
        wiring.connect(m, responses.o, wiring.flipped(self.o))
        self._send_beats(m, cells.o)
        return m

    def _send_beats(self, m: Module, cells: Any) -> None:
        beats, cell = self.port.beats, cells.payload
        if self._split:
            second = Signal()
            upper = second | ~cell.mask[0]
            last = upper | ~cell.mask[1]
            with m.If(beats.valid & beats.ready):
                m.d.sync += second.eq(~last)
            sent, enables = choose(upper, words(cell.data, WORD_BITS)), Const(1, 1)
        else:
            places, last = 1 << self._place_bits, Const(1)
            sent = cell.data.replicate(places)
            chosen = [cell.place == k for k in range(places)] if places > 1 else [Const(1)]
            enables = Cat(word & here for here in chosen for word in cell.mask)
        m.d.comb += [
            beats.valid.eq(cells.valid),
            beats.payload.data.eq(sent),
            beats.payload.strobe.eq(Cat(enable.replicate(WORD_BYTES) for enable in enables)),
            cells.ready.eq(beats.ready & last),
        ]
