"""Floating-point addition."""

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from .format import Fields, FloatFormat
from .packing import narrow, round_and_pack
from .pipeline import Pipeline
from .shifts import NARROW_BITS, leading_zeros, shift_left, shift_right_sticky

# Guard, round and sticky: enough to round right after a subtraction loses one leading bit.
_EXTRA_BITS = 3


class FloatAdd(wiring.Component):
    """y = a + b. The stages are: order, align, add and count zeros, normalise, round."""

    a: Signal
    b: Signal
    y: Signal

    def __init__(self, format: FloatFormat, *, subnormals: bool) -> None:
        self._format = format
        self._subnormals = subnormals
        self._aligned_bits = format.precision + _EXTRA_BITS
        self._count_apart = self._aligned_bits + 1 > NARROW_BITS
        self.latency = 5 + self._count_apart
        super().__init__({"a": In(format.bits), "b": In(format.bits), "y": Out(format.bits)})

    def elaborate(self, platform: object) -> Module:
        p = Pipeline()
        for stage in (self._order, self._align, self._add, self._normalise):
            stage(p)
            p.step()
        return p.finish(self.latency, (self.y, round_and_pack(p, self._format)))

    def _order(self, p: Pipeline) -> None:
        a = Fields(self._format, self.a, subnormals=self._subnormals)
        b = Fields(self._format, self.b, subnormals=self._subnormals)
        swap = p.wire("swap", (a.magnitude - b.magnitude)[-1])
        p["large"] = Mux(swap, b.significand, a.significand)
        p["small"] = Mux(swap, a.significand, b.significand)
        p["scale"] = Mux(swap, b.scale, a.scale)
        p["sign"] = Mux(swap, b.sign, a.sign)
        p["subtract"] = a.sign ^ b.sign

        ahead = p.wire("ahead", a.scale - b.scale)
        distance = p.wire("distance", Mux(ahead[-1], b.scale - a.scale, ahead)[:-1])
        width = self._aligned_bits.bit_length()
        far = distance[width:].any()
        if self._subnormals:
            p["zero"] = Const(0)
        else:
            # An operand shifted into the sticky bit changes no result, so it serves as a zero.
            far |= a.zero | b.zero
            p["zero"] = a.zero & b.zero
        p["distance"] = Mux(far, (1 << width) - 1, distance[:width])

        # The larger operand is a NaN if either is, so `_align` need test only its fraction.
        p["infinite"] = ~a.finite | ~b.finite
        p["nan"] = ~a.finite & ~b.finite & p["subtract"]

    def _align(self, p: Pipeline) -> None:
        aligned = shift_right_sticky(p, p["small"].shift_left(_EXTRA_BITS), p["distance"])
        p["small"] = aligned ^ p["subtract"].replicate(self._aligned_bits)
        p["nan"] |= p["infinite"] & p["large"][:-1].any()

    def _add(self, p: Pipeline) -> None:
        # The extra low bit carries in the one that completes a negation.
        subtract = p["subtract"]
        large = Cat(subtract, p["large"].shift_left(_EXTRA_BITS))
        p["sum"] = (large + Cat(subtract, p["small"], subtract))[1:-1]
        if self._count_apart:
            p.step()
        counted = p["sum"]
        if self._subnormals:
            # A one planted `scale` places from the top stops the shift at the least exponent.
            counted |= Cat(p["scale"] == place for place in reversed(range(len(counted))))
        p["zeros"] = leading_zeros(p.wire("counted", counted))

    def _normalise(self, p: Pipeline) -> None:
        p["significand"] = narrow(shift_left(p, p["sum"], p["zeros"]), self._format)
        exponent = p["scale"] - p["zeros"]
        p["exponent"] = exponent[:-1] if self._subnormals else exponent
        p["zero"] |= ~p["sum"].any()
        p["sign"] &= ~(p["zero"] & p["subtract"] & ~p["infinite"])
