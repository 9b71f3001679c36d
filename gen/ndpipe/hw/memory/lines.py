"""What the caches share: where an address goes, and which places are in use."""

from __future__ import annotations

from functools import reduce
from operator import xor

from amaranth import Const, Module, Mux, Signal, Value
from amaranth.lib import memory, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from ndpipe.hw.memory.logic import one_hot, register, words


def spread(number: Value, count: int) -> Value:
    """One of `count` places, such that strides of a power of two still use them all.

    With the bits of `number` above the place's, it tells which number it came from.
    """
    return reduce(xor, words(number, exact_log2(count)), Const(0, exact_log2(count)))


class UsedBits(wiring.Component):
    """A bit for each of `count` places, all of which `clear` resets in one cycle.

    It is a pipeline that moves in each cycle with `step`. `use` sets the bit of `place`, and three
    steps later `was_used` tells what that bit was. `clear` must come only with no `use` inside.

    The bits lie in the rows of a small RAM, and only a flag for each row is a register.
    """

    place: Signal
    step: Signal
    use: Signal
    clear: Signal
    was_used: Signal

    def __init__(self, count: int) -> None:
        self._column_bits = exact_log2(count) // 2
        super().__init__(
            {
                "place": In(range(count)),
                "step": In(1),
                "use": In(1),
                "clear": In(1),
                "was_used": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        split = self._column_bits
        columns, rows = 1 << split, 1 << len(self.place) - split
        m.submodules.bits = bits = memory.Memory(shape=columns, depth=rows, init=[])
        read, write = bits.read_port(domain="comb"), bits.write_port()
        started, row_started, using = Signal(rows), register(1, "row_started"), Signal()
        place, column = register(len(self.place), "second_place"), register(split, "column")
        row, found = Signal(columns), register(columns, "found")
        m.d.comb += [
            read.addr.eq(place[split:]),
            row.eq(Mux(row_started, read.data, 0)),
            write.addr.eq(place[split:]),
            write.data.eq(row | one_hot(place[:split], columns)),
            write.en.eq(self.step & using),
        ]
        with m.If(self.step):
            m.d.sync += [
                started.eq(started | Mux(self.use, one_hot(self.place[split:], rows), 0)),
                row_started.eq(started.bit_select(self.place[split:], 1)),
                using.eq(self.use),
                place.eq(self.place),
                found.eq(row),
                column.eq(place),
                self.was_used.eq(found.bit_select(column, 1)),
            ]
        with m.If(self.clear):
            m.d.sync += started.eq(0)
        return m
