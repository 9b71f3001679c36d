"""Long delays inside a pipeline that cannot stall."""

from __future__ import annotations

import math

from amaranth import Const, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ndpipe.hw.fifo import pointer_for, ram
from ndpipe.target import storage_for


def worth_ram(width: int, cycles: int) -> bool:
    """Whether a delay is smaller as a RAM and its counter than as a chain of registers."""
    return cycles >= 8 and width >= 8


class Delay(wiring.Component):
    """Gives at `y` what `a` held `cycles` cycles ago, from a ring in RAM.

    If items come at least `spacing` cycles apart, it keeps only their values, in a shorter ring.
    `put` then marks an item at `a`, and `get` must follow `lead` cycles before it is due at `y`.
    """

    a: Signal
    y: Signal
    put: Signal
    get: Signal

    def __init__(self, width: int, cycles: int, spacing: int = 1) -> None:
        if cycles < 2:
            raise ValueError(f"a delay in RAM takes at least 2 cycles, not {cycles}")
        self.cycles, self.spacing = cycles, spacing
        # The word after the newest item's is written in every cycle.
        self._words = math.ceil((cycles - 1) / spacing) + 1
        # A block RAM's word must go straight into a register, which is one of the cycles.
        self.lead = 1 + (storage_for(width, self._words) == "block_ram")
        marks = {"put": In(1), "get": In(1)} if spacing > 1 else {}
        super().__init__({"a": In(width), "y": Out(width), **marks})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        width, spaced = len(self.a), self.spacing > 1
        words = self._words if spaced else self.cycles + 1 - self.lead
        pointer, places = pointer_for(width, words)
        m.submodules.ram = ring = ram(width, places)
        write, read = ring.write_port(), ring.read_port()
        newest = pointer(m, "newest", words, self.put if spaced else Const(1))
        oldest = pointer(m, "oldest", words, self.get).at if spaced else newest.following
        word = Signal(width, reset_less=True)
        m.d["sync" if self.lead > 1 else "comb"] += word.eq(read.data)
        m.d.comb += [
            write.addr.eq(newest.at),
            write.data.eq(self.a),
            write.en.eq(1),
            read.addr.eq(oldest),
            self.y.eq(word),
        ]
        return m
