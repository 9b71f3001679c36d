"""Floating-point division and square root, both by long division at one bit a step."""

from contextlib import nullcontext

from amaranth import Cat, Const, Mux, Signal

from ndpipe.target import DEFAULT_FABRIC, Fabric

from .divide import digit_delay, divide_in_loops, one_digit
from .format import Fields, FloatFormat
from .packing import denormalise, round_and_pack, unpack
from .pipeline import Operator, Pipeline


class FloatDivide(Operator):
    """y = a / b. With an `interval`, it finds its digits in a few small loops."""

    a: Signal
    b: Signal
    y: Signal

    def __init__(
        self,
        format: FloatFormat,
        *,
        subnormals: bool,
        interval: int = 1,
        fabric: Fabric = DEFAULT_FABRIC,
    ) -> None:
        self._format = format
        self._subnormals = subnormals
        super().__init__(dict.fromkeys("ab", format.bits), {"y": format.bits}, fabric, interval)

    def build(self, p: Pipeline) -> None:
        format = self._format
        a = Fields(format, self.a, subnormals=self._subnormals)
        b = Fields(format, self.b, subnormals=self._subnormals)
        p["sign"] = a.sign ^ b.sign
        p["zero"] = a.zero | ~b.finite
        p["infinite"] = ~a.finite | b.zero
        p["nan"] = a.nan | b.nan | (p["zero"] & p["infinite"])
        unpack(p, self._subnormals, dividend=a, divisor=b)
        self._first_digit(p)
        self._other_digits(p)
        # This adder works beside the last digit's.
        p.spend(0, alone=p.delays.lut + p.delays.chain(format.exponent))
        exponent = p["scales"] + Mux(p["doubled"], format.bias - 2, format.bias - 1)
        p["exponent"] = exponent[: format.exponent + 2].as_signed()
        if self._subnormals:
            p["significand"] = Cat(p["remainder"], p["quotient"], 1)
            denormalise(p, format)
        else:
            # No quotient lies halfway between two normal numbers: the guard bit decides alone.
            p["significand"] = Cat(1, p["quotient"], 1)
        round_and_pack(p, format)

    def _first_digit(self, p: Pipeline) -> None:
        """Doubling a dividend that is less than the divisor makes this digit always a one."""
        format = self._format
        p.spend(digit_delay(p, format.precision))
        dividend, divisor = p["dividend"], p["divisor"]
        difference = p.wire("difference", dividend - divisor)
        doubled = difference[-1]
        remainder = Mux(doubled, dividend.shift_left(1) - divisor, difference)
        p["remainder"] = remainder[: format.precision]
        p["scales"] = p["dividend_scale"] - p["divisor_scale"]
        p["doubled"] = doubled

    def _other_digits(self, p: Pipeline) -> None:
        """Those of the fraction, and the guard bit."""
        bits = self._format.precision
        if p.interval > 1:
            p["dividend"] = Const(0, 0)
            divide_in_loops(p, bits)
            return
        p["quotient"] = Const(0, 0)
        for _ in range(bits):
            p.spend(digit_delay(p, bits + 1))
            digit, rest = one_digit(p, p["remainder"].shift_left(1), p["divisor"])
            p["quotient"], p["remainder"] = Cat(digit, p["quotient"]), rest[:bits]


class FloatSqrt(Operator):
    """y is the square root of a. With an `interval`, it finds its digits in a few small loops."""

    a: Signal
    y: Signal

    def __init__(
        self,
        format: FloatFormat,
        *,
        subnormals: bool,
        interval: int = 1,
        fabric: Fabric = DEFAULT_FABRIC,
    ) -> None:
        self._format = format
        self._subnormals = subnormals
        super().__init__({"a": format.bits}, {"y": format.bits}, fabric, interval)

    def build(self, p: Pipeline) -> None:
        format = self._format
        a = Fields(format, self.a, subnormals=self._subnormals)
        p["sign"], p["zero"], p["infinite"] = a.sign, a.zero, ~a.finite
        p["nan"] = a.nan | (a.sign & ~a.zero)
        unpack(p, self._subnormals, a=a)

        # An odd power of two moves into the radicand, which is then from 1 up to 4.
        p.spend(p.delays.select(format.precision), alone=p.delays.chain(format.exponent))
        scale = p["a_scale"]
        p["exponent"] = (scale + (format.bias - 2))[1:][: format.exponent]
        radicand = p.wire("radicand", Mux(scale[0], p["a"], p["a"].shift_left(1)))
        p["root"] = Const(1)
        p["remainder"] = (radicand[-2:] - 1)[:2]
        p["radicand"] = radicand[:-2]
        known = 1
        for turns in p.loops_for(format.precision):
            known += turns
            radicand = p["radicand"].shift_left(2 * turns)
            p["coming"], p["radicand"] = radicand[-2 * turns :], p["radicand"][: -2 * turns]
            p["root"] = Cat(p["root"], Const(0, turns))
            p["remainder"] = Cat(p["remainder"], Const(0, turns))
            with p.loop(turns, ["root", "remainder", "coming"]) if turns > 1 else nullcontext():
                self._digit(p, known)

        # No root lies halfway between two numbers: the guard bit decides alone.
        p["significand"] = Cat(1, p["root"])
        round_and_pack(p, format)

    def _digit(self, p: Pipeline, bits: int) -> None:
        """Appending a one to the root r adds 4r + 1 to its square. The root may grow to `bits`."""
        p.spend(digit_delay(p, bits + 2))
        root, coming = p["root"][:-1], p["coming"]
        partial = Cat(coming[-2:], p["remainder"][:-1])
        digit, rest = one_digit(p, partial, Cat(Const(1, 2), root))
        p["root"], p["coming"] = Cat(digit, root), coming.shift_left(2)[:-2]
        p["remainder"] = rest[: bits + 1]  # At most twice the new root.
