"""Floating-point comparison."""

from amaranth import Cat, Mux, Signal

from ndpipe.target import DEFAULT_FABRIC, Fabric

from .format import Fields, FloatFormat
from .pipeline import Operator, Pipeline


class FloatCompare(Operator):
    """Sets one bit of y: 0 if a == b, 1 if a > b, 2 if a < b, 3 if either is a NaN."""

    a: Signal
    b: Signal
    y: Signal

    def __init__(
        self, format: FloatFormat, *, subnormals: bool, fabric: Fabric = DEFAULT_FABRIC
    ) -> None:
        self._format = format
        self._subnormals = subnormals
        super().__init__(dict.fromkeys("ab", format.bits), {"y": 4}, fabric)

    def build(self, p: Pipeline) -> None:
        a = Fields(self._format, self.a, subnormals=self._subnormals)
        b = Fields(self._format, self.b, subnormals=self._subnormals)
        p.spend(max(p.delays.chain(self._format.bits - 1), p.delays.tree(2 * self._format.bits)))
        p["unordered"] = a.nan | b.nan
        p["equal"] = (self.a == self.b) | (a.zero & b.zero)
        p["smaller"] = (a.magnitude - b.magnitude)[-1]
        p["negative"], p["alike"] = a.sign, a.sign == b.sign
        p.spend(p.delays.lut)
        unordered, equal = p["unordered"], p["equal"]
        less = p.wire("less", p["negative"] ^ (p["alike"] & p["smaller"]))
        p["y"] = Cat(Mux(unordered, 0, Cat(equal, ~equal & ~less, ~equal & less)), unordered)
