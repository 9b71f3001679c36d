"""Conversions between integers and floats, and between float formats."""

from amaranth import Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from .divide import negate_if
from .format import Fields, FloatFormat
from .packing import denormalise, narrow, pack, round_and_pack
from .pipeline import Pipeline
from .shifts import normalise, normalise_steps, shift_left


def _check_width(bits: int) -> None:
    if bits < 1:
        raise ValueError(f"the width must be 1 or more, not {bits}")


class FloatToInt(wiring.Component):
    """Rounds toward zero. A number out of range gives the nearest integer, and a NaN gives 0."""

    a: Signal
    y: Signal

    def __init__(self, format: FloatFormat, bits: int, *, signed: bool) -> None:
        _check_width(bits)
        self._format = format
        self._bits = bits
        self._signed = signed
        self.latency = 1 + signed
        super().__init__({"a": In(format.bits), "y": Out(bits)})

    def elaborate(self, platform: object) -> Module:
        format, bits = self._format, self._bits
        p = Pipeline()
        a = Fields(format, self.a, subnormals=False)
        power = p.wire("power", (a.exponent - Const(format.bias, bits + format.exponent)))
        padded = p.wire("padded", a.significand | Const(0, format.fraction + bits))
        whole = shift_left(p, padded, power[: ceil_log2(bits)])[format.fraction :]
        zero = a.nan | (a.exponent < format.bias)
        huge = ~a.finite | (a.exponent >= format.bias + bits - self._signed)
        if not self._signed:
            result = Mux(zero | a.sign, 0, Mux(huge, (1 << bits) - 1, whole))
            return p.finish(self.latency, (self.y, result))

        # A negative result is the complement plus one. Without the one, the complement of the
        # greatest integer is the least.
        greatest = (1 << (bits - 1)) - 1
        p["complement"] = Mux(zero, 0, Mux(huge, greatest, whole) ^ a.sign.replicate(bits))
        p["increment"] = a.sign & ~zero & ~huge
        p.step()
        return p.finish(self.latency, (self.y, p["complement"] + p["increment"]))


class IntToFloat(wiring.Component):
    """Rounds to nearest even. Integers that always fit the significand skip that stage."""

    a: Signal
    y: Signal

    def __init__(self, format: FloatFormat, bits: int, *, signed: bool) -> None:
        _check_width(bits)
        self._format = format
        self._bits = bits
        self._signed = signed
        self._rounds = bits > format.precision
        self.latency = signed + normalise_steps(bits) + self._rounds + 1
        super().__init__({"a": In(bits), "y": Out(format.bits)})

    def elaborate(self, platform: object) -> Module:
        format = self._format
        p = Pipeline()
        p["nan"] = p["infinite"] = Const(0)
        if self._signed:
            p["sign"], p["significand"] = self.a[-1], negate_if(self.a[-1], self.a)
            p.step()
        else:
            p["sign"], p["significand"] = Const(0), self.a
        p["zero"] = ~p["significand"].any()
        normalise(p, "significand")
        p["significand"] = narrow(p["significand"], format)

        top = format.bias + self._bits - 1
        if self._rounds:
            p["exponent"] = (top - 1 - p["significand_zeros"])[: top.bit_length()]
            p.step()
            result = round_and_pack(p, format)
        else:
            result = _pack_exact(p, format, top - p["significand_zeros"])
        return p.finish(self.latency, (self.y, result))


class FloatResize(wiring.Component):
    """Converts between formats. `subnormals` says whether the narrower one keeps them."""

    a: Signal
    y: Signal

    def __init__(self, source: FloatFormat, target: FloatFormat, *, subnormals: bool) -> None:
        small, large = sorted((source, target), key=lambda format: format.bits)
        if large.fraction < small.fraction or large.bias - small.bias <= small.precision:
            raise ValueError(f"every number of {small} must be a normal number of {large}")
        self._source = source
        self._target = target
        self._subnormals = subnormals
        self._widens = target == large
        if self._widens:
            self.latency = 1 + (normalise_steps(source.precision) if subnormals else 0)
        else:
            self.latency = 2 + subnormals
        super().__init__({"a": In(source.bits), "y": Out(target.bits)})

    def elaborate(self, platform: object) -> Module:

        p = Pipeline()
        # The wider format's subnormals round to zero in the narrower one.
        a = Fields(self._source, self.a, subnormals=self._subnormals and self._widens)
        p["sign"], p["nan"], p["infinite"], p["zero"] = a.sign, a.nan, ~a.finite, a.zero
        p["significand"] = a.significand
        result = self._widen(p, a) if self._widens else self._narrow(p, a)
        return p.finish(self.latency, (self.y, result))

    def _widen(self, p: Pipeline, a: Fields) -> Value:
        p["exponent"] = a.scale + Const(self._target.bias - self._source.bias)
        if self._subnormals:
            normalise(p, "significand")
            p["exponent"] -= p["significand_zeros"]
        p["significand"] = narrow(p["significand"], self._target)
        return _pack_exact(p, self._target, p["exponent"])

    def _narrow(self, p: Pipeline, a: Fields) -> Value:
        target = self._target
        p["exponent"] = a.scale - (self._source.bias - target.bias + 1)
        p["significand"] = narrow(p["significand"], target)
        p.step()
        if self._subnormals:
            denormalise(p, target)
        return round_and_pack(p, target)


def _pack_exact(p: Pipeline, format: FloatFormat, biased: Value) -> Value:
    """Packs a normal number whose guard and sticky bits are known to be zero."""
    return pack(
        p["sign"],
        (biased | Const(0, format.exponent))[: format.exponent],
        p["significand"][2:-1],
        nan=p["nan"],
        infinite=p["infinite"],
        zero=p["zero"],
    )
