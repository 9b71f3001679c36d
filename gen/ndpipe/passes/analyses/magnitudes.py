"""Finds the `double` operations that never meet a subnormal, such as those on widened floats.

They need none of the shifters that subnormals take, which are most of a multiplier's logic.
"""

from __future__ import annotations

import math
from functools import lru_cache

from ndpipe.ir import (
    Concat,
    Constant,
    FloatAdd,
    FloatDiv,
    FloatMul,
    FloatResize,
    FloatSqrt,
    IntToFloat,
    Op,
    Select,
    Slice,
)
from ndpipe.ir.evaluate import float_of

_Range = tuple[float, float]
"""A number is zero, infinite or NaN, or its size lies between these powers of two."""

_ANY: _Range = (-math.inf, math.inf)
_OF_A_FLOAT: _Range = (-149, 128)
_LEAST_NORMAL, _DIGITS = -1022, 53
_DEEPEST = 24


def is_never_subnormal(op: Op) -> bool:
    """Whether that holds for a `double` operation's operands and for its result."""
    numbers = (each for each in (op, *op.args) if each.width == 64)
    return op.args[0].width == 64 and all(_range(x, _DEEPEST)[0] > _LEAST_NORMAL for x in numbers)


@lru_cache(maxsize=1024)
def _range(op: Op, depth: int) -> _Range:
    if not depth:
        return _ANY
    match op:
        case Constant():
            size = abs(float(float_of(op.value, 64)))
            power = math.frexp(size)[1] if 0 < size < math.inf else 0
            return power - 1, power
        case FloatResize() | IntToFloat():
            return _OF_A_FLOAT
        case Concat(parts=(Slice(x=whole, start=0, width=63), _)) if whole.width == 64:
            return _range(whole, depth - 1)
        case FloatSqrt():
            low, high = _range(op.x, depth - 1)
            return low / 2 - 1, high / 2 + 1
        case Select() | FloatAdd() | FloatMul() | FloatDiv():
            (a, above_a), (b, above_b) = (_range(arg, depth - 1) for arg in op.args[-2:])
        case _:
            return _ANY
    if isinstance(op, FloatMul):
        return a + b, above_a + above_b
    if isinstance(op, FloatDiv):
        return a - above_b, above_a - b
    # A sum that cancels is still a multiple of its smaller term's last place.
    return min(a, b) - _DIGITS * isinstance(op, FloatAdd), max(above_a, above_b) + 1
