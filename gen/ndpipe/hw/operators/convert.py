"""Conversions between integers and floats, and between float formats."""

from amaranth import Const, Mux, Signal
from amaranth.utils import ceil_log2

from ndpipe.target import DEFAULT_FABRIC, Fabric

from .divide import negate_if
from .format import Fields, FloatFormat
from .packing import denormalise, narrow, pack, round_and_pack
from .pipeline import Operator, Pipeline
from .shifts import normalise, shift_right_sticky


def _check_width(bits: int) -> None:
    if bits < 1:
        raise ValueError(f"the width must be 1 or more, not {bits}")


class FloatToInt(Operator):
    """Rounds toward zero. A number out of range gives the nearest integer, and a NaN gives 0."""

    a: Signal
    y: Signal

    def __init__(
        self, format: FloatFormat, bits: int, *, signed: bool, fabric: Fabric = DEFAULT_FABRIC
    ) -> None:
        _check_width(bits)
        self._format = format
        self._bits = bits
        self._signed = signed
        super().__init__({"a": format.bits}, {"y": bits}, fabric)

    def build(self, p: Pipeline) -> None:
        format, bits = self._format, self._bits
        a = Fields(format, self.a, subnormals=False)
        p.spend(p.delays.chain(format.exponent))
        p["sign"] = a.sign
        p["zero"] = a.nan | (a.exponent < format.bias)
        p["huge"] = ~a.finite | (a.exponent >= format.bias + bits - self._signed)
        p["distance"] = (format.bias + bits - 1 - a.exponent)[: ceil_log2(bits)]
        # The hidden bit starts at the top. The sticky bit, below the integer, goes unused.
        p["whole"] = a.significand.shift_left(bits + 1 - format.precision)
        shift_right_sticky(p, "whole", "distance")

        p.spend(p.delays.lut, alone=p.delays.select(bits))
        sign, zero, huge, whole = p["sign"], p["zero"], p["huge"], p["whole"][1:]
        if not self._signed:
            p["y"] = Mux(zero | sign, 0, Mux(huge, (1 << bits) - 1, whole))
            return
        # A negative result is the complement plus one. Without the one, the complement of the
        # greatest integer is the least.
        greatest = (1 << (bits - 1)) - 1
        p["complement"] = Mux(zero, 0, Mux(huge, greatest, whole) ^ sign.replicate(bits))
        p["increment"] = sign & ~zero & ~huge
        p.spend(p.delays.chain(bits))
        p["y"] = p["complement"] + p["increment"]


class IntToFloat(Operator):
    """Rounds to nearest even. Integers that always fit the significand skip that step."""

    a: Signal
    y: Signal

    def __init__(
        self, format: FloatFormat, bits: int, *, signed: bool, fabric: Fabric = DEFAULT_FABRIC
    ) -> None:
        _check_width(bits)
        self._format = format
        self._bits = bits
        self._signed = signed
        super().__init__({"a": bits}, {"y": format.bits}, fabric)

    def build(self, p: Pipeline) -> None:
        format = self._format
        rounds = self._bits > format.precision
        p["nan"] = p["infinite"] = Const(0)
        p["sign"], p["significand"] = self.a[-1] if self._signed else Const(0), self.a
        if self._signed:
            negate_if(p, significand="sign")
        top = format.bias + self._bits - 1
        # Rounding wants the exponent one short.
        p["exponent"] = Const(top - rounds)
        normalise(p, {"significand": "exponent"}, loose=rounds)
        p["zero"], p["exponent"] = p["significand_empty"], p["exponent"][: top.bit_length()]
        if rounds:
            round_and_pack(p, format, loose=True)
        else:
            _pack_exact(p, format)


class FloatResize(Operator):
    """Converts between formats. `subnormals` says whether the narrower one keeps them."""

    a: Signal
    y: Signal

    def __init__(
        self,
        source: FloatFormat,
        target: FloatFormat,
        *,
        subnormals: bool,
        fabric: Fabric = DEFAULT_FABRIC,
    ) -> None:
        small, large = sorted((source, target), key=lambda format: format.bits)
        if large.fraction < small.fraction or large.bias - small.bias <= small.precision:
            raise ValueError(f"every number of {small} must be a normal number of {large}")
        self._source = source
        self._target = target
        self._subnormals = subnormals
        self._widens = target == large
        super().__init__({"a": source.bits}, {"y": target.bits}, fabric)

    def build(self, p: Pipeline) -> None:
        source, target = self._source, self._target
        # The wider format's subnormals round to zero in the narrower one.
        a = Fields(source, self.a, subnormals=self._subnormals and self._widens)
        p.spend(p.delays.tree(source.bits))
        p["sign"], p["nan"], p["infinite"], p["zero"] = a.sign, a.nan, ~a.finite, a.zero
        if self._widens:
            p["significand"] = a.significand
            p["exponent"] = a.scale + Const(target.bias - source.bias)
            if self._subnormals:
                normalise(p, {"significand": "exponent"})
            _pack_exact(p, target)
        else:
            p["significand"] = narrow(a.significand, target)
            p["exponent"] = a.scale - (source.bias - target.bias + 1)
            if self._subnormals:
                denormalise(p, target)
            round_and_pack(p, target)


def _pack_exact(p: Pipeline, format: FloatFormat) -> None:
    """Packs a normal number that needs no rounding. Its exponent is the whole biased one."""
    # The flags reach the registers' resets beside the logic before.
    p.spend(0, alone=p.delays.lut + p.delays.select(format.bits))
    p["y"] = pack(
        p["sign"],
        (p["exponent"] | Const(0, format.exponent))[: format.exponent],
        narrow(p["significand"], format)[2:-1],
        nan=p["nan"],
        infinite=p["infinite"],
        zero=p["zero"],
    )
