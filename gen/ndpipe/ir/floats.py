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
    inverse_of,
)
from ndpipe.ir.emit import Emitter
from ndpipe.ir.evaluate import bits_of, float_of, is_ordinary

# Each format has over twice the digits of the next, so rounding these twice is as good as once.
_ROUNDED_TWICE_ALIKE = (FloatAdd, FloatMul, FloatDiv, FloatSqrt)
_DIGITS = {16: 11, 32: 24}


def cheaper_float(b: Emitter, op: Op) -> Op | None:
    """Where it finds nothing it makes nothing, or removing dead operations would never end."""
    match op:
        case FloatDiv() if (inverse := _exact_inverse(op.b)) is not None:
            return b.binary(FloatMul, op.a, inverse)
        case FloatResize() if op.width < op.x.width and isinstance(op.x, _ROUNDED_TWICE_ALIKE):
            return _narrowed(b, op.x, op.width)
        case FloatCompare():
            sources = (x.x.width for x in op.args if isinstance(x, FloatResize))
            bits = min(next(sources, op.a.width // 2), op.a.width)
            if bits == op.a.width or bits not in _DIGITS:
                return None
            return _narrowed(b, op, bits) or _compare_between(b, op.a, op.b, bits)
        case _:
            return None


def negated(b: Emitter, x: Op) -> Op:
    return b.concat([b.slice(x, 0, x.width - 1), b.invert(b.slice(x, x.width - 1, 1))])


def negation_of(op: Op) -> Op | None:
    """The number that `op` is the negation of."""
    match op:
        case Concat(parts=(Slice(x=whole, start=0), sign)) if whole.width == op.width:
            top = inverse_of(sign)
            same = isinstance(top, Slice) and top.x is whole and top.start == op.width - 1
            return whole if same else None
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


def _narrowed(b: Emitter, op: Op, bits: int) -> Op | None:
    if not all(_fits(x, bits) for x in op.args):
        return None
    return b.make(op.with_operands(partial(_as_narrow, b, bits=bits)))


def _fits(x: Op, bits: int) -> bool:
    """Whether a narrower format has a number that arithmetic takes for the same as `x`."""
    match x:
        case Constant():
            value, nearest = _with_nearest(x, bits)
            return bool(nearest == value) and is_ordinary(nearest)
        case IntToFloat(x=SignExtend(x=short), signed=True) if short.width <= _DIGITS[bits]:
            return True
        case IntToFloat():
            return x.x.most.bit_length() <= _DIGITS[bits]
        case Concat(parts=(Slice(x=whole, start=0) as size, _)) if size.width == x.width - 1:
            # It has a new sign, as from `fabs` or in a subtraction.
            return whole.width == x.width and _fits(whole, bits)
        case _:
            return isinstance(x, FloatResize) and x.x.width == bits


def _as_narrow(b: Emitter, x: Op, bits: int) -> Op:
    match x:
        case Constant():
            return b.const(bits_of(_with_nearest(x, bits)[1]), bits)
        case IntToFloat():
            return b.make(IntToFloat(x.x, bits, x.signed))
        case Concat(parts=(Slice(x=whole), sign)):
            narrow = _as_narrow(b, whole, bits)
            if sign is b.invert(b.slice(whole, whole.width - 1, 1)):
                sign = b.invert(b.slice(narrow, bits - 1, 1))
            return b.concat([b.slice(narrow, 0, bits - 1), sign])
        case _:
            assert isinstance(x, FloatResize)
            return x.x


def _with_nearest(constant: Constant, bits: int) -> tuple[Any, Any]:
    value = float_of(constant.value, constant.width)
    with np.errstate(all="ignore"):
        return value, value.astype(f"f{bits // 8}")


def _compare_between(b: Emitter, x: Op, y: Op, bits: int) -> Op | None:
    """Compares a narrow number with a constant that lies between two such, by the lower one."""
    swapped = isinstance(x, Constant)
    x, y = (y, x) if swapped else (x, y)
    if not isinstance(y, Constant) or not _fits(x, bits):
        return None
    value, nearest = _with_nearest(y, bits)
    if not nearest or not is_ordinary(nearest):
        return None
    with np.errstate(all="ignore"):
        below = nearest if nearest < value else np.nextafter(nearest, type(nearest)(-np.inf))
    if not is_ordinary(below):
        return None
    outcomes = b.binary(FloatCompare, _as_narrow(b, x, bits), bits_of(below))
    equal, greater, less, unordered = b.split(outcomes, 4)
    order = [greater, b.any(less, equal)]
    return b.concat([b.const(0, 1), *(order[::-1] if swapped else order), unordered])
