"""Floating-point division and square root, both by long division at two bits a stage."""

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from .divide import divide_steadily, two_digits
from .format import Fields, FloatFormat
from .packing import denormalise, round_and_pack, unpack, unpack_steps
from .pipeline import Pipeline


def _digit_stages(format: FloatFormat) -> int:
    """Stages that find the fraction and the guard bit."""
    return (format.fraction + 2) // 2


class FloatDivide(wiring.Component):
    """y = a / b. A `steady` one is a small loop, for operands that hold still."""

    a: Signal
    b: Signal
    y: Signal

    def __init__(self, format: FloatFormat, *, subnormals: bool, steady: bool = False) -> None:
        self._format = format
        self._steady = steady
        self._subnormals = subnormals
        self.latency = unpack_steps(format, subnormals) + _digit_stages(format) + subnormals + 2
        super().__init__({"a": In(format.bits), "b": In(format.bits), "y": Out(format.bits)})

    def elaborate(self, platform: object) -> Module:
        format = self._format
        p = Pipeline()
        a = Fields(format, self.a, subnormals=self._subnormals)
        b = Fields(format, self.b, subnormals=self._subnormals)
        p["sign"] = a.sign ^ b.sign
        p["zero"] = a.zero | ~b.finite
        p["infinite"] = ~a.finite | b.zero
        p["nan"] = a.nan | b.nan | (p["zero"] & p["infinite"])
        unpack(p, self._subnormals, a=a, b=b)

        # Doubling a dividend that is less than the divisor makes the first bit always a one.
        difference = p.wire("difference", p["a"] - p["b"])
        p["doubled"] = difference[-1]
        remainder = Mux(p["doubled"], p["a"].shift_left(1) - p["b"], difference)
        p["remainder"] = remainder[: format.precision]
        p["significand"] = Const(1)
        p["exponent"] = p["a_scale"] - p["b_scale"]
        p.step()

        exponent = p["exponent"] + Mux(p["doubled"], format.bias - 2, format.bias - 1)
        p["exponent"] = exponent[: format.exponent + 2].as_signed()
        self._divide(p)

        if self._subnormals:
            p["significand"] = Cat(p["remainder"].any(), p["significand"])
            denormalise(p, format)
        else:
            # No quotient lies halfway between two normal numbers: the guard bit decides alone.
            p["significand"] = Cat(1, p["significand"])
        return p.finish(self.latency, (self.y, round_and_pack(p, format)))

    def _divide(self, p: Pipeline) -> None:
        format = self._format
        if self._steady:
            zeros = Const(0, 2 * _digit_stages(format))
            digits, p["remainder"] = divide_steadily(p, p["remainder"], zeros, p["b"])
            p["significand"] = Cat(digits, 1)
            p.step()
            return
        for _ in range(_digit_stages(format)):
            divisor = p["b"]
            digits, remainder = two_digits(
                p,
                p["remainder"].shift_left(2),
                high=divisor.shift_left(1),
                low=divisor,
                low_after_high=divisor,
            )
            p["remainder"] = remainder[: format.precision]
            p["significand"] = Cat(digits, p["significand"])
            p.step()


class FloatSqrt(wiring.Component):
    """y is the square root of a."""

    a: Signal
    y: Signal

    def __init__(self, format: FloatFormat, *, subnormals: bool) -> None:
        self._format = format
        self._subnormals = subnormals
        self.latency = unpack_steps(format, subnormals) + _digit_stages(format) + 1
        super().__init__({"a": In(format.bits), "y": Out(format.bits)})

    def elaborate(self, platform: object) -> Module:
        format = self._format
        p = Pipeline()
        a = Fields(format, self.a, subnormals=self._subnormals)
        p["sign"], p["zero"], p["infinite"] = a.sign, a.zero, ~a.finite
        p["nan"] = a.nan | (a.sign & ~a.zero)
        unpack(p, self._subnormals, a=a)

        # An odd power of two moves into the radicand, which is then from 1 up to 4.
        twice = p.wire("twice", p["a_scale"] + (format.bias - 2))
        p["exponent"] = twice[1:][: format.exponent]
        radicand = p.wire("radicand", Mux(twice[0], p["a"].shift_left(1), p["a"]))
        p["significand"] = Const(1)
        p["remainder"] = (radicand[-2:] - 1)[:2]
        p["radicand"] = radicand[:-2]
        for _ in range(_digit_stages(format)):
            # Appending the digit k to the root r adds 8rk + k * k to its square.
            root, radicand = p["significand"], p["radicand"]
            digits, remainder = two_digits(
                p,
                Cat(radicand.shift_left(4)[-4:], p["remainder"]),
                high=Cat(Const(4, 4), root),
                low=Cat(Const(1, 3), root),
                low_after_high=Cat(Const(5, 3), root),
            )
            p["significand"] = Cat(digits, root)
            p["remainder"] = remainder[: len(root) + 3]  # At most twice the new root.
            p["radicand"] = radicand[:-4]
            p.step()

        # No root lies halfway between two numbers: the guard bit decides alone.
        p["significand"] = Cat(1, p["significand"])
        return p.finish(self.latency, (self.y, round_and_pack(p, format)))
