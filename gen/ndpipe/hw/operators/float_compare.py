"""Floating-point comparison."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from .format import Fields, FloatFormat
from .pipeline import Pipeline


class FloatCompare(wiring.Component):
    """Sets one bit of y: 0 if a == b, 1 if a > b, 2 if a < b, 3 if either is a NaN."""

    a: Signal
    b: Signal
    y: Signal

    def __init__(self, format: FloatFormat, *, subnormals: bool) -> None:
        self._format = format
        self._subnormals = subnormals
        self.latency = 1
        super().__init__({"a": In(format.bits), "b": In(format.bits), "y": Out(4)})

    def elaborate(self, platform: object) -> Module:
        p = Pipeline()
        a = Fields(self._format, self.a, subnormals=self._subnormals)
        b = Fields(self._format, self.b, subnormals=self._subnormals)
        unordered = p.wire("unordered", a.nan | b.nan)
        equal = p.wire("equal", (self.a == self.b) | (a.zero & b.zero))
        smaller = (a.magnitude - b.magnitude)[-1]
        less = p.wire("less", Mux(a.sign == b.sign, smaller ^ a.sign, a.sign))
        order = Mux(unordered, 0, Cat(equal, ~equal & ~less, ~equal & less))
        return p.finish(self.latency, (self.y, Cat(order, unordered)))
