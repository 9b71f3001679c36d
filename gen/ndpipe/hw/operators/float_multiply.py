"""Floating-point multiplication."""

from amaranth import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from .format import Fields, FloatFormat
from .multiply import Product
from .packing import denormalise, narrow, round_and_pack, unpack, unpack_steps
from .pipeline import Pipeline


class FloatMultiply(wiring.Component):
    """y = a * b. The stages are: multiply, sum and normalise, round.

    Subnormals add stages to normalise the operands and to denormalise the result.
    """

    a: Signal
    b: Signal
    y: Signal

    def __init__(self, format: FloatFormat, *, subnormals: bool) -> None:
        self._format = format
        self._subnormals = subnormals
        self._product = Product(format.precision, format.precision, 2 * format.precision)
        self.latency = (
            unpack_steps(format, subnormals) + max(self._product.steps, 1) + subnormals + 2
        )
        super().__init__({"a": In(format.bits), "b": In(format.bits), "y": Out(format.bits)})

    def elaborate(self, platform: object) -> Module:
        format = self._format
        p = Pipeline()
        a = Fields(format, self.a, subnormals=self._subnormals)
        b = Fields(format, self.b, subnormals=self._subnormals)
        p["sign"] = a.sign ^ b.sign
        p["zero"] = a.zero | b.zero
        p["infinite"] = ~a.finite | ~b.finite
        p["nan"] = a.nan | b.nan | (p["zero"] & p["infinite"])
        unpack(p, self._subnormals, a=a, b=b)

        exponent = p.wire("scales", p["a_scale"] + p["b_scale"]) - (format.bias + 1)
        p["exponent"] = exponent[: format.exponent + 2].as_signed()
        p["product"] = self._product.build(p, p["a"], p["b"])
        if not self._product.steps:
            p.step()  # A DSP block fills its stage.

        product, exponent = p["product"], p["exponent"]
        carried = product[-1]
        p["significand"] = Mux(carried, narrow(product, format), narrow(product[:-1], format))
        p["exponent"] = Mux(carried, exponent + 1, exponent)[: len(exponent)].as_signed()
        p.step()

        if self._subnormals:
            denormalise(p, format)
        return p.finish(self.latency, (self.y, round_and_pack(p, format)))
