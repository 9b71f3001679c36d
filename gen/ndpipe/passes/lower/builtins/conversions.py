"""The conversions that no cast instruction does: saturating, and rounding otherwise."""

from __future__ import annotations

from ndpipe.frontend.builtins import Conversion, scalar_bits
from ndpipe.ir import (
    Add,
    And,
    FloatCompare,
    FloatResize,
    IntToFloat,
    Op,
    Or,
    ShiftLeft,
    ShiftRight,
    Sub,
    UnsignedLess,
    Xor,
)
from ndpipe.ir.bits import low_mask
from ndpipe.ir.build import Builder
from ndpipe.passes.lower import arithmetic
from ndpipe.passes.lower.builtins.floats import FRACTION_BITS, Fields, bias, nonzero, top_bit
from ndpipe.passes.lower.builtins.integers import saturate


def convert(b: Builder, conversion: Conversion, x: Op) -> Op:
    source, target, _, rounding = conversion
    width, signed = scalar_bits(target), target.startswith("int")
    if cast := conversion.cast:
        return arithmetic.instruction(b, cast, "", [x], width) or x
    if source.startswith("float"):
        if target.startswith("float"):
            return _flushed(b, narrow(b, x, width, rounding))
        x = b.make(FloatResize(x, 32)) if x.width == 16 else x
        return _to_integer(b, x, width, signed, rounding)
    if target.startswith("float"):
        return _from_integer(b, x, source.startswith("int"), width, rounding)
    return saturate(b, signed, x if source.startswith("int") else b.zext(x, x.width + 1), width)


def _is_zero(b: Builder, x: Op) -> Op:
    """Asks a comparator, which knows whether subnormals count as zero."""
    return b.slice(b.binary(FloatCompare, x, 0), 0, 1)


def _flushed(b: Builder, x: Op) -> Op:
    fraction = b.slice(x, 0, FRACTION_BITS[x.width])
    kept = b.select(_is_zero(b, x), b.const(0, fraction.width), fraction)
    return b.concat([kept, b.slice(x, fraction.width, x.width - fraction.width)])


def _outwards(b: Builder, rounding: str, sign: Op) -> Op:
    """Whether a mode other than to nearest takes a number of this sign away from zero."""
    return {"rtz": b.const(0, 1), "rtp": b.invert(sign), "rtn": sign}[rounding]


def _rounded(b: Builder, x: Op, rounding: str, kept: Op, half: Op, rest: Op) -> Op:
    """`kept` is the magnitude of `x` cut short, before the bit `half`; `rest` if more is lost."""
    if rounding == "rte":
        up = b.all(half, b.any(rest, b.slice(kept, 0, 1)))
    else:
        lost = b.all(b.any(half, rest), b.invert(_is_zero(b, x)))
        up = b.all(_outwards(b, rounding, top_bit(b, x)), lost)
    return b.binary(Add, kept, b.zext(up, kept.width))


def _negated_if(b: Builder, negative: Op, x: Op) -> Op:
    complement = b.binary(Xor, x, b.sext(negative, x.width))
    return b.binary(Add, complement, b.zext(negative, x.width))


def _to_integer(b: Builder, x: Op, width: int, signed: bool, rounding: str) -> Op:
    fields, of_a_half = Fields.of(b, x), bias(x.width) - 1
    point = fields.fraction.width + 1
    small = b.binary(UnsignedLess, fields.exponent, of_a_half)
    huge = b.invert(b.binary(UnsignedLess, fields.exponent, of_a_half + width + 1))
    distance = b.slice(b.binary(Sub, fields.exponent, of_a_half), 0, width.bit_length())
    significand = b.zext(b.concat([fields.fraction, b.const(1, 1)]), point + width)
    fixed = b.binary(ShiftLeft, significand, distance)
    whole = b.select(small, b.const(0, width), b.slice(fixed, point, width))
    half = b.all(b.invert(small), b.slice(fixed, point - 1, 1))
    rest = b.any(small, nonzero(b, b.slice(fixed, 0, point - 1)))
    size = _rounded(b, x, rounding, b.zext(whole, width + 1), half, rest)
    size = b.zext(b.concat([size, huge]), width + 3)
    result = saturate(b, signed, _negated_if(b, fields.sign, size), width)
    return b.select(fields.nan, b.const(0, width), result)


def _from_integer(b: Builder, x: Op, signed: bool, width: int, rounding: str) -> Op:
    """Clears the bits that do not fit, converts exactly, and steps to the next number if due."""
    sign = top_bit(b, x) if signed else b.const(0, 1)
    size = _negated_if(b, sign, x)
    if width == 16 < x.width:  # Anything too large is a little over the largest half.
        size = b.select(
            nonzero(b, b.slice(size, 16, x.width - 16)), b.const(-1, 16), b.zext(size, 16)
        )
    excess = b.binary(ShiftRight, size, FRACTION_BITS[width] + 1)
    for step in range(excess.most.bit_length().bit_length()):
        excess = b.binary(Or, excess, b.binary(ShiftRight, excess, 1 << step))
    cut = b.make(IntToFloat(b.binary(And, size, b.invert(excess)), width, signed=False))
    up = b.all(_outwards(b, rounding, sign), nonzero(b, b.binary(And, size, excess)))
    return b.concat([b.binary(Add, b.zext(cut, width - 1), b.zext(up, width - 1)), sign])


def _quiet_nan(b: Builder, width: int) -> Op:
    return b.const(low_mask(width - 1) ^ low_mask(FRACTION_BITS[width] - 1), width)


def narrow(b: Builder, x: Op, width: int, rounding: str) -> Op:
    """To a smaller format, with its subnormals."""
    fields, digits = Fields.of(b, x), FRACTION_BITS[width]
    dropped, offset = fields.fraction.width - digits - 1, bias(x.width) - bias(width)
    # The leading bit, the digits and the first bit lost; and room for them all to shift out.
    top = b.concat([b.slice(fields.fraction, dropped, digits + 1), b.const(1, 1)])
    wide = b.concat([b.const(0, top.width), top])
    deficit = b.binary(Sub, b.const(offset + 1, fields.exponent.width), fields.exponent)
    tiny = b.binary(UnsignedLess, fields.exponent, offset + 1)
    vanishes = b.binary(UnsignedLess, fields.exponent, offset + 1 - top.width)
    bits = top.width.bit_length()
    distance = b.select(vanishes, b.const(top.width, bits), b.slice(deficit, 0, bits))
    distance = b.select(tiny, distance, b.const(0, bits))
    out, left = b.split(b.binary(ShiftRight, wide, distance), 2)
    exponent = b.slice(b.binary(Sub, fields.exponent, offset), 0, width - 1 - digits)
    exponent = b.select(tiny, b.const(0, exponent.width), exponent)
    # Anything too large is a little over the largest number, and rounds as that would.
    huge = b.invert(b.binary(UnsignedLess, fields.exponent, offset + exponent.mask))
    infinity = b.const(exponent.mask << digits, width - 1)
    largest = b.binary(Sub, infinity, 1)
    kept = b.select(huge, largest, b.concat([b.slice(left, 1, digits), exponent]))
    rest = nonzero(b, b.concat([b.slice(fields.fraction, 0, dropped), out]))
    size = _rounded(b, x, rounding, kept, b.any(huge, b.slice(left, 0, 1)), rest)
    number = b.concat([b.select(fields.special, infinity, size), fields.sign])
    return b.select(fields.nan, _quiet_nan(b, width), number)
