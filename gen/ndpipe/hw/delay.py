"""Long delays inside a pipeline that cannot stall."""

from __future__ import annotations

from amaranth import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ndpipe.hw.fifo import ram, successor


def worth_ram(width: int, cycles: int) -> bool:
    """Whether a delay is smaller as a RAM and its counter than as a chain of registers."""
    return cycles >= 8 and width >= 8


class Delay(wiring.Component):
    """Gives at `y` what `a` held `cycles` cycles ago, from a ring in RAM."""

    a: Signal
    y: Signal

    def __init__(self, width: int, cycles: int) -> None:
        if cycles < 2:
            raise ValueError(f"a delay in RAM takes at least 2 cycles, not {cycles}")
        self.cycles = cycles
        super().__init__({"a": In(width), "y": Out(width)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.ram = ring = ram(len(self.a), self.cycles)
        write, read = ring.write_port(), ring.read_port()
        newest, oldest = Signal(range(self.cycles)), Signal(range(self.cycles), init=1)
        m.d.sync += [newest.eq(oldest), oldest.eq(successor(oldest, self.cycles))]
        m.d.comb += [
            write.addr.eq(newest),
            write.data.eq(self.a),
            write.en.eq(1),
            read.addr.eq(oldest),
            self.y.eq(read.data),
        ]
        return m
