"""Cheaper floating-point operations that give the very same bits, flushing or not."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from ndpipe.ir import (
    Concat,
    Constant,
    FloatAdd,
    FloatCompare,
    FloatDiv,
    FloatMul,
    FloatResize,
    FloatSqrt,
    IntToFloat,
    Op,
    SignExtend,
    Slice,
)
from ndpipe.ir.emit import Emitter
from ndpipe.ir.evaluate import bits_of, float_of, is_ordinary

# A double has over twice the digits of a float, so rounding these twice is as good as once.
_ROUNDED_TWICE_ALIKE = (FloatAdd, FloatMul, FloatDiv, FloatSqrt)
_FLOAT_DIGITS = 24


def cheaper_float(b: Emitter, op: Op) -> Op | None:
    """Where it finds nothing it makes nothing, or removing dead operations would never end."""
    match op:
        case FloatDiv() if (inverse := _exact_inverse(op.b)) is not None:
            return b.binary(FloatMul, op.a, inverse)
        case FloatResize(width=32) if isinstance(op.x, _ROUNDED_TWICE_ALIKE):
            return _on_floats(b, op.x)
        case FloatCompare() if op.a.width == 64:
            return _on_floats(b, op) or _compare_between(b, op.a, op.b)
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


def _on_floats(b: Emitter, op: Op) -> Op | None:
    if not all(map(_is_float, op.args)):
        return None
    return b.make(op.with_operands(partial(_as_float, b)))


def _is_float(x: Op) -> bool:
    """Whether there is a float that arithmetic takes for the same number as the double `x`."""
    match x:
        case Constant():
            value, nearest = _with_nearest_float(x)
            return bool(nearest == value) and is_ordinary(nearest)
        case IntToFloat(x=SignExtend(x=short), signed=True) if short.width <= _FLOAT_DIGITS:
            return True
        case IntToFloat():
            return x.x.most.bit_length() <= _FLOAT_DIGITS
        case Concat(parts=(Slice(x=whole, start=0, width=63), _)):
            # It has a new sign, as from `fabs` or in a subtraction.
            return whole.width == 64 and _is_float(whole)
        case _:
            return isinstance(x, FloatResize)


def _as_float(b: Emitter, x: Op) -> Op:
    match x:
        case Constant():
            return b.const(bits_of(_with_nearest_float(x)[1]), 32)
        case IntToFloat():
            return b.make(IntToFloat(x.x, 32, x.signed))
        case Concat(parts=(Slice(x=whole), sign)):
            narrow = _as_float(b, whole)
            if sign is b.invert(b.slice(whole, 63, 1)):
                sign = b.invert(b.slice(narrow, 31, 1))
            return b.concat([b.slice(narrow, 0, 31), sign])
        case _:
            assert isinstance(x, FloatResize)
            return x.x


def _with_nearest_float(constant: Constant) -> tuple[Any, Any]:
    value = float_of(constant.value, 64)
    with np.errstate(all="ignore"):
        return value, value.astype(np.float32)


def _compare_between(b: Emitter, x: Op, y: Op) -> Op | None:
    """Compares a float with a constant that lies between two floats, by the lower of those."""
    swapped = isinstance(x, Constant)
    x, y = (y, x) if swapped else (x, y)
    if not isinstance(y, Constant) or not _is_float(x):
        return None
    value, nearest = _with_nearest_float(y)
    if not nearest or not is_ordinary(nearest):
        return None
    with np.errstate(all="ignore"):
        below = nearest if nearest < value else np.nextafter(nearest, np.float32(-np.inf))
    if not is_ordinary(below):
        return None
    outcomes = b.binary(FloatCompare, _as_float(b, x), bits_of(below))
    equal, greater, less, unordered = b.split(outcomes, 4)
    order = [greater, b.any(less, equal)]
    return b.concat([b.const(0, 1), *(order[::-1] if swapped else order), unordered])
