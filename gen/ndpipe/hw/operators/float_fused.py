"""Fused multiplication and addition."""

from amaranth import Cat, Const, Mux, Signal

from ndpipe.target import DEFAULT_FABRIC, Fabric

from .divide import negate_if
from .format import Fields, FloatFormat
from .multiply import multiply
from .packing import denormalise, round_and_pack, unpack
from .pipeline import Operator, Pipeline
from .shifts import normalise, shift_right_sticky

# With this many places between them, the product is under half of the addend's finest rounding
# step. So it does not matter how much smaller it really is.
_GAP = 2


class FloatFused(Operator):
    """y = a * b + c, rounded once.

    The product stays in place, just above a sticky bit. The addend starts above it and shifts
    down. The steps are: multiply, align, add, normalise, round.
    """

    a: Signal
    b: Signal
    c: Signal
    y: Signal

    def __init__(
        self,
        format: FloatFormat,
        *,
        subnormals: bool,
        fabric: Fabric = DEFAULT_FABRIC,
        far: bool = False,
    ) -> None:
        self._format = format
        self._subnormals = subnormals
        self._far = far
        self._bits = 1 + 2 * format.precision + _GAP + format.precision
        super().__init__(dict.fromkeys("abc", format.bits), {"y": format.bits}, fabric)

    def build(self, p: Pipeline) -> None:
        for step in (self._unpack, self._multiply, self._align, self._add, self._normalise):
            step(p)
        if self._subnormals:
            denormalise(p, self._format)
        round_and_pack(p, self._format, loose=not self._subnormals)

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

    def _multiply(self, p: Pipeline) -> None:
        format = self._format
        # These adders work beside the DSP blocks.
        p.reserve(p.delays.dsp)
        # The biased exponent of the sum's top bit, if the product sets the scale.
        p["top"] = p["a_scale"] + p["b_scale"] + (format.precision + _GAP + 1 - format.bias)
        p["lead"] = p["top"] - p["addend_scale"]
        p["product"] = multiply(p, "a", "b", 2 * format.precision, far=self._far)

    def _align(self, p: Pipeline) -> None:
        # The distance is settled beside the product's adders.
        p.spend(p.delays.select(len(p["product"])), alone=4 * p.delays.lut)
        lead, width = p["lead"], self._bits.bit_length()
        addend_leads = p.wire("addend_leads", p["no_product"] | (lead[-1] & ~p["no_addend"]))
        p["distance"] = Mux(addend_leads, 0, Mux(lead[width:].any(), -1, lead))[:width]
        p["exponent"] = Mux(addend_leads, p["addend_scale"], p["top"])
        p["product"] = Mux(p["no_product"], 0, p["product"])
        p["addend"] = p["addend"].shift_left(self._bits - self._format.precision)
        shift_right_sticky(p, "addend", "distance")
        # The shifter's last LUTs have an input to spare for this.
        p["addend"] = Cat(p["addend"], 0) ^ p["subtract"].replicate(self._bits + 1)

    def _add(self, p: Pipeline) -> None:
        p.spend(p.delays.chain(self._bits + 2))
        # The extra low bit carries in the one that completes a negation.
        subtract = p["subtract"]
        total = p.wire("sum", Cat(subtract, Const(0), p["product"]) + Cat(subtract, p["addend"]))
        p["significand"], p["negative"] = total[1 : self._bits + 1], total[self._bits + 1]
        p["exponent"] -= 1
        negate_if(p, significand="negative")

    def _normalise(self, p: Pipeline) -> None:
        normalise(p, {"significand": "exponent"}, loose=not self._subnormals)
        p["exponent"] = p["exponent"][: self._format.exponent + 3].as_signed()
        p["zero"] = p["significand_empty"]
        finite_sign = (p["sign"] ^ p["negative"]) & ~(p["zero"] & p["subtract"])
        p["sign"] = Mux(p["infinite"], p["sign"], finite_sign)
