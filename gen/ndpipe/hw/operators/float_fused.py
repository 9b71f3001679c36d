"""Fused multiplication and addition."""

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from .divide import negate_if
from .format import Fields, FloatFormat
from .multiply import Product
from .packing import denormalise, narrow, round_and_pack, unpack, unpack_steps
from .pipeline import Pipeline
from .shifts import normalise, normalise_steps, shift_right_sticky

# With this many places between them, the product is under half of the addend's finest rounding
# step. So it does not matter how much smaller it really is.
_GAP = 2


class FloatFused(wiring.Component):
    """y = a * b + c, rounded once.

    The product stays in place, just above a sticky bit. The addend starts above it and shifts
    down. The stages are: multiply, align, add, negate, count zeros, normalise, round.
    """

    a: Signal
    b: Signal
    c: Signal
    y: Signal

    def __init__(self, format: FloatFormat, *, subnormals: bool) -> None:
        self._format = format
        self._subnormals = subnormals
        self._product = Product(format.precision, format.precision, 2 * format.precision)
        self._bits = 1 + 2 * format.precision + _GAP + format.precision
        self.latency = (
            unpack_steps(format, subnormals)
            + max(self._product.steps, 1)
            + normalise_steps(self._bits)
            + subnormals
            + 5
        )
        operands = {name: In(format.bits) for name in "abc"}
        super().__init__({**operands, "y": Out(format.bits)})

    def elaborate(self, platform: object) -> Module:
        p = Pipeline()
        self._unpack(p)
        for stage in (self._multiply_and_align, self._add, self._negate, self._normalise):
            stage(p)
            p.step()
        if self._subnormals:
            denormalise(p, self._format)
        return p.finish(self.latency, (self.y, round_and_pack(p, self._format)))

    def _unpack(self, p: Pipeline) -> None:
        a, b, c = (
            Fields(self._format, port, subnormals=self._subnormals)
            for port in (self.a, self.b, self.c)
        )
        unbounded = p.wire("unbounded", ~a.finite | ~b.finite)
        p["no_product"], p["no_addend"] = a.zero | b.zero, c.zero
        p["subtract"] = a.sign ^ b.sign ^ c.sign
        p["sign"] = Mux(c.finite, a.sign ^ b.sign, c.sign)
        p["infinite"] = unbounded | ~c.finite
        undefined = unbounded & (p["no_product"] | (~c.finite & p["subtract"]))
        p["nan"] = a.nan | b.nan | c.nan | undefined
        p["addend"], p["addend_scale"] = Mux(c.zero, 0, c.significand), c.scale
        unpack(p, self._subnormals, a=a, b=b)

    def _multiply_and_align(self, p: Pipeline) -> None:
        format = self._format
        # The biased exponent of the sum's top bit, if the product sets the scale.
        above = format.precision + _GAP + 1 - format.bias
        top = p.wire("top", p["a_scale"] + p["b_scale"] + above)
        distance = p.wire("lead", top - p["addend_scale"])
        width = self._bits.bit_length()
        addend_leads = p.wire("addend_leads", p["no_product"] | (distance[-1] & ~p["no_addend"]))
        p["distance"] = Mux(addend_leads, 0, Mux(distance[width:].any(), -1, distance))[:width]
        p["top"] = Mux(addend_leads, p["addend_scale"], top)
        product = self._product.build(p, p["a"], p["b"])
        if not self._product.steps:
            p["product"] = product
            p.step()  # A DSP block fills its stage.
            product = p["product"]
        p["product"] = Mux(p["no_product"], 0, product)
        placed = p["addend"].shift_left(self._bits - format.precision)
        p["addend"] = shift_right_sticky(p, placed, p["distance"])

    def _add(self, p: Pipeline) -> None:
        # The extra low bit carries in the one that completes a negation.
        subtract = p["subtract"]
        addend = Cat(p["addend"], 0) ^ subtract.replicate(self._bits + 1)
        total = Cat(subtract, Const(0), p["product"]) + Cat(subtract, addend)
        p["sum"] = total[1 : self._bits + 2]

    def _negate(self, p: Pipeline) -> None:
        negative = p["sum"][-1]
        p["zero"] = ~p["sum"].any()
        p["significand"] = negate_if(negative, p["sum"][:-1])
        finite_sign = (p["sign"] ^ negative) & ~(p["zero"] & p["subtract"])
        p["sign"] = Mux(p["infinite"], p["sign"], finite_sign)

    def _normalise(self, p: Pipeline) -> None:
        normalise(p, "significand")
        p["significand"] = narrow(p["significand"], self._format)
        exponent = p["top"] - p["significand_zeros"] - 1
        p["exponent"] = exponent[: self._format.exponent + 3].as_signed()
