"""Cheaper floating-point operations that give the very same bits, flushing or not."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from ndpipe.ir.evaluate import bits_of, float_of, is_ordinary
from ndpipe.ir.ops import Kind, Op

if TYPE_CHECKING:
    from ndpipe.ir.build import Builder

# A double has over twice the digits of a float, so rounding these twice is as good as once.
_ROUNDED_TWICE_ALIKE = (Kind.FADD, Kind.FMUL, Kind.FDIV, Kind.FSQRT)
_FLOAT_DIGITS = 24


def cheaper_float(b: Builder, op: Op) -> Op | None:
    """Where it finds nothing it makes nothing, or removing dead operations would never end."""
    match op.kind:
        case Kind.FDIV if (inverse := _exact_inverse(op.args[1])) is not None:
            return b.binary(Kind.FMUL, op.args[0], inverse)
        case Kind.FRESIZE if op.width == 32 and op.args[0].kind in _ROUNDED_TWICE_ALIKE:
            return _on_floats(b, op.args[0], 32)
        case Kind.FCMP if op.args[0].width == 64:
            return _on_floats(b, op, op.width) or _compare_between(b, *op.args)
        case _:
            return None


def _exact_inverse(x: Op) -> int | None:
    """Of a power of two, if neither it nor its inverse is subnormal."""
    if x.constant is None:
        return None
    value = float_of(x.constant, x.width)
    if is_ordinary(value) and abs(math.frexp(value)[0]) == 0.5 and is_ordinary(1 / value):
        return bits_of(1 / value)
    return None


def _on_floats(b: Builder, op: Op, width: int) -> Op | None:
    if not all(map(_is_float, op.args)):
        return None
    return b.make(op.kind, width, [_as_float(b, arg) for arg in op.args])


def _is_float(x: Op) -> bool:
    """Whether there is a float that arithmetic takes for the same number as the double `x`."""
    match x.kind:
        case Kind.CONST:
            value, nearest = _with_nearest_float(x)
            return bool(nearest == value) and is_ordinary(nearest)
        case Kind.ITOF:
            (whole,) = x.args
            short = x.detail and whole.kind is Kind.SEXT and whole.args[0].width <= _FLOAT_DIGITS
            return short or whole.most.bit_length() <= _FLOAT_DIGITS
        case Kind.CONCAT:  # a new sign, as from `fabs` or in a subtraction
            size = x.args[0]
            if size.kind is not Kind.SLICE or (size.detail, size.width) != (0, 63):
                return False
            return size.args[0].width == 64 and _is_float(size.args[0])
        case _:
            return x.kind is Kind.FRESIZE


def _as_float(b: Builder, x: Op) -> Op:
    match x.kind:
        case Kind.CONST:
            return b.const(bits_of(_with_nearest_float(x)[1]), 32)
        case Kind.ITOF:
            return b.make(Kind.ITOF, 32, x.args, x.detail)
        case Kind.CONCAT:
            size, sign = x.args
            narrow = _as_float(b, size.args[0])
            if sign is b.invert(b.slice(size.args[0], 63, 1)):
                sign = b.invert(b.slice(narrow, 31, 1))
            return b.concat([b.slice(narrow, 0, 31), sign])
        case _:
            return x.args[0]


def _with_nearest_float(constant: Op) -> tuple[Any, Any]:
    value = float_of(constant.detail, 64)
    with np.errstate(all="ignore"):
        return value, value.astype(np.float32)


def _compare_between(b: Builder, x: Op, y: Op) -> Op | None:
    """Compares a float with a constant that lies between two floats, by the lower of those."""
    swapped = x.kind is Kind.CONST
    x, y = (y, x) if swapped else (x, y)
    if y.kind is not Kind.CONST or not _is_float(x):
        return None
    value, nearest = _with_nearest_float(y)
    if not nearest or not is_ordinary(nearest):
        return None
    with np.errstate(all="ignore"):
        below = nearest if nearest < value else np.nextafter(nearest, np.float32(-np.inf))
    if not is_ordinary(below):
        return None
    outcomes = b.make(Kind.FCMP, 4, (_as_float(b, x), b.const(bits_of(below), 32)))
    equal, greater, less, unordered = b.split(outcomes, 4)
    order = [greater, b.any(less, equal)]
    return b.concat([b.const(0, 1), *(order[::-1] if swapped else order), unordered])
