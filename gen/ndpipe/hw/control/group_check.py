"""Judges a launch's local size, so that a group too large for the kernel never runs."""

from __future__ import annotations

from dataclasses import dataclass

from amaranth import Cat, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out


@dataclass(frozen=True)
class GroupLimit:
    """The only local size that a kernel can run, or else the most work-items of a group."""

    required: tuple[int, int, int] | None = None
    most: int = 0


class GroupCheck(wiring.Component):
    """Sees each size once, as `word` while its bit of `shown` is set, and judges them at `start`.

    `wrong` holds during the pulse of `done`. A bound takes a cycle for each row of the group, since
    adding up the rows needs no multiplier. A size of 0 passes: it goes with a launch of no groups.
    """

    word: Signal
    shown: Signal
    start: Signal
    done: Signal
    wrong: Signal

    def __init__(self, limit: GroupLimit) -> None:
        self._limit = limit
        super().__init__(
            {"word": In(32), "shown": In(3), "start": In(1), "done": Out(1), "wrong": Out(1)}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        required = self._limit.required
        bits = max(required or (self._limit.most,)).bit_length()
        low, high, shown = Signal(bits, reset_less=True), Signal(reset_less=True), Signal(3)
        m.d.sync += [low.eq(self.word), high.eq(self.word[bits:].any()), shown.eq(self.shown)]
        with m.If(shown.any() & high):
            m.d.sync += self.wrong.eq(1)
        if required:
            differs = Cat(low != size for size in required)
            with m.If((shown & differs).any() & low.any()):
                m.d.sync += self.wrong.eq(1)
            m.d.sync += self.done.eq(self.start)
        else:
            self._add_rows(m, low, shown)
        with m.If(self.done):
            m.d.sync += self.wrong.eq(0)
        return m

    def _add_rows(self, m: Module, low: Signal, shown: Signal) -> None:
        sizes = [Signal.like(low, name=f"size_{axis}") for axis in "xyz"]
        width, height, planes = sizes
        for size, now in zip(sizes, shown, strict=True):
            with m.If(now):
                m.d.sync += size.eq(low)
        adding, rows = Signal(), Signal.like(low, name="rows")
        room = Signal(len(low) + 1, reset_less=True)
        m.d.sync += self.done.eq(0)
        with m.If(self.start):
            m.d.sync += [adding.eq(1), rows.eq(height), room.eq(self._limit.most)]
        with m.Elif(adding & (room[-1] | (planes == 0) | (height == 0) | (width == 0))):
            m.d.sync += [adding.eq(0), self.done.eq(1), self.wrong.eq(self.wrong | room[-1])]
        with m.Elif(adding):
            m.d.sync += [room.eq(room - width), rows.eq(rows - 1)]
            with m.If(rows == 1):
                m.d.sync += [rows.eq(height), planes.eq(planes - 1)]
