"""Long delays inside a pipeline that cannot stall."""

from __future__ import annotations

from amaranth import Const, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ndpipe.hw.fifo import pointer_for, ram
from ndpipe.target import storage_for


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
        width = len(self.a)
        # A block RAM's word must go straight into a register, which is one of the cycles.
        slow = storage_for(width, self.cycles) == "block_ram"
        words = self.cycles - slow
        pointer, places = pointer_for(width, words)
        m.submodules.ram = ring = ram(width, places)
        write, read = ring.write_port(), ring.read_port()
        newest = pointer(m, "newest", words, Const(1))
        word = Signal(width, reset_less=True)
        m.d["sync" if slow else "comb"] += word.eq(read.data)
        m.d.comb += [
            write.addr.eq(newest.at),
            write.data.eq(self.a),
            write.en.eq(1),
            read.addr.eq(newest.following),
            self.y.eq(word),
        ]
        return m
