"""What the caches share: where an address goes, and which places are in use."""

from __future__ import annotations

from functools import reduce
from operator import xor

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import memory, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from ndpipe.hw.memory.logic import register, words


def spread(number: Value, count: int) -> Value:
    """One of `count` places, such that strides of a power of two still use them all.

    With the bits of `number` above the place's, it tells which number it came from.
    """
    return reduce(xor, words(number, exact_log2(count)))


class UsedBits(wiring.Component):
    """A bit for each of `count` places, all of which `clear` resets in one cycle.

    In a cycle with `step`, `was_used` takes the bit of `place`, and `use` sets that bit. The bits
    lie in the rows of a small RAM, and only a flag for each row is a register.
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
        column, row = self.place[: self._column_bits], self.place[self._column_bits :]
        columns, rows = 1 << len(column), 1 << len(row)
        m.submodules.bits = bits = memory.Memory(shape=columns, depth=rows, init=[])
        read, write = bits.read_port(domain="comb"), bits.write_port()
        started, found = Signal(rows), register(columns, "found")
        m.d.comb += [
            read.addr.eq(row),
            found.eq(Mux(started.bit_select(row, 1), read.data, 0)),
            write.addr.eq(row),
            write.data.eq(found | Cat(column == Const(k) for k in range(columns))),
            write.en.eq(self.step & self.use),
        ]
        with m.If(self.step):
            m.d.sync += self.was_used.eq(found.bit_select(column, 1))
        chosen = Cat(write.en & (row == k) for k in range(rows))
        m.d.sync += started.eq(Mux(self.clear, 0, started | chosen))
        return m
