"""Floating-point multiplication."""

from amaranth import Cat, Signal

from ndpipe.target import DEFAULT_FABRIC, Fabric

from .format import Fields, FloatFormat
from .multiply import multiply
from .packing import denormalise, narrow, round_and_pack, tighten, unpack
from .pipeline import Operator, Pipeline


class FloatMultiply(Operator):
    """y = a * b. The steps are: multiply, sum, round.

    Subnormals add steps to normalise the operands and to denormalise the result.
    """

    a: Signal
    b: Signal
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
        super().__init__(dict.fromkeys("ab", format.bits), {"y": format.bits}, fabric)

    def build(self, p: Pipeline) -> None:
        format = self._format
        a = Fields(format, self.a, subnormals=self._subnormals)
        b = Fields(format, self.b, subnormals=self._subnormals)
        p["sign"] = a.sign ^ b.sign
        p["zero"] = a.zero | b.zero
        p["infinite"] = ~a.finite | ~b.finite
        p["nan"] = a.nan | b.nan | (p["zero"] & p["infinite"])
        unpack(p, self._subnormals, a=a, b=b)

        product = multiply(p, "a", "b", 2 * format.precision, far=self._far)
        p["significand"] = narrow(product, format, loose=True)
        # Taking away bias + 1, a power of two, leaves the low bits as they are.
        scales, low = p.wire("scales", p["a_scale"] + p["b_scale"]), format.exponent - 1
        p["exponent"] = Cat(scales[:low], (scales.shift_right(low) - 1)[:3]).as_signed()

        if self._subnormals:
            p.spend(p.delays.chain(format.exponent))
            exponent = p["exponent"]
            p["exponent"] = (exponent + p["significand"][-1])[: len(exponent)].as_signed()
            p["significand"] = tighten(p["significand"], format)
            denormalise(p, format)
        round_and_pack(p, format, loose=not self._subnormals)
