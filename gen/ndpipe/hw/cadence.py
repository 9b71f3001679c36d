"""Spaces out the items that enter a pipeline which cannot stall."""

from __future__ import annotations

from amaranth import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out


class Cadence(wiring.Component):
    """Lets an item start a multiple of `period` cycles after the last one, and at no other time
    until more than `span` cycles, and a whole period, have passed.

    Stages that differ modulo the period, and by no more than `span`, then never hold items in the
    same cycle, so they can share an operator. `start` may be set only while `ready` is, and may
    come late in the cycle. `ready` comes from a register.
    """

    start: Signal
    ready: Signal

    def __init__(self, period: int, span: int = 0) -> None:
        if period < 2:
            raise ValueError(f"a cadence keeps items at least 2 cycles apart, not {period}")
        self._period, self._span = period, span
        super().__init__({"start": In(1), "ready": Out(1, init=1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()

        def due(name: str, cycles: int, *, repeats: bool) -> Signal:
            """Whether the next cycle is `cycles` after the last start, or else any later one. If
            it `repeats`, those that are no multiple of `cycles` do not count."""
            left, flag = Signal(range(cycles), name=name), Signal(name=f"{name}_over")
            following = Mux(flag, cycles - 1 if repeats else 0, left - 1)
            m.d.sync += left.eq(Mux(self.start, cycles - 2, following))
            m.d.comb += flag.eq(left == 0)
            return flag

        allowed = due("span", max(self._span + 1, self._period), repeats=False)
        if self._span >= self._period:
            allowed |= due("phase", self._period, repeats=True)
        m.d.sync += self.ready.eq(~self.start & allowed)
        return m
