"""The value of an operation whose arguments are constants, exactly as the hardware gives it."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ndpipe.hw.operators import named_curve
from ndpipe.ir import (
    Add,
    And,
    Convert,
    Divide,
    Equal,
    FloatAdd,
    FloatCompare,
    FloatDiv,
    FloatMul,
    FloatResize,
    FloatSqrt,
    FloatToInt,
    IntToFloat,
    Mul,
    Op,
    Operator,
    Or,
    ShiftLeft,
    ShiftRight,
    SignedLess,
    SignedShiftRight,
    Sub,
    UnsignedLess,
    Xor,
)
from ndpipe.ir.bits import low_mask, signed

_INTEGER: dict[type[Op], Callable[[int, int], int]] = {
    Add: operator.add,
    Sub: operator.sub,
    And: int.__and__,
    Or: int.__or__,
    Xor: int.__xor__,
    ShiftRight: int.__rshift__,
    Equal: operator.eq,
    UnsignedLess: operator.lt,
}
_FLOAT: dict[type[Op], Any] = {
    FloatAdd: np.add,
    FloatMul: np.multiply,
    FloatDiv: np.divide,
    FloatSqrt: np.sqrt,
}
_TYPES: dict[int, tuple[Any, Any]] = {
    16: (np.float16, np.uint16),
    32: (np.float32, np.uint32),
    64: (np.float64, np.uint64),
}


def evaluate(op: Op, values: Sequence[int]) -> int | None:
    """`values` are those of `op.args`. None where the result depends on more than they."""
    widths = [arg.width for arg in op.args]
    if function := _INTEGER.get(type(op)):
        return function(*values) & op.mask
    match op:
        case Mul():
            factors = zip(values, widths, op.signed, strict=True)
            return math.prod(signed(v, w) if sign else v for v, w, sign in factors) & op.mask
        case ShiftLeft():
            return values[0] << min(values[1], op.width) & op.mask
        case SignedShiftRight():
            return signed(values[0], op.width) >> values[1] & op.mask
        case SignedLess():
            return int(signed(values[0], widths[0]) < signed(values[1], widths[0]))
        case Divide():
            return _divide(values[0], values[1], widths[0], op.signed)
        case Operator() if curve := named_curve(op.function):
            return curve(values[0])
        case IntToFloat():
            whole = signed(values[0], widths[0]) if op.signed else values[0]
            exact: Any = np.int64(whole) if op.signed else np.uint64(whole)
            with np.errstate(over="ignore"):
                return bits_of(exact.astype(_TYPES[op.width][0]))
        case FloatAdd() | FloatMul() | FloatDiv() | FloatSqrt() | FloatCompare() | Convert():
            with np.errstate(all="ignore"):
                return _of_floats(op, [float_of(v, w) for v, w in zip(values, widths, strict=True)])
        case _:
            return None


def _divide(a: int, b: int, width: int, is_signed: bool) -> int:
    if is_signed:
        a, b = signed(a, width), signed(b, width)
    quotient = (abs(a) // abs(b)) * (-1 if (a < 0) != (b < 0) else 1) if b else -1
    return quotient & low_mask(width) | ((a - quotient * b) & low_mask(width)) << width


def float_of(bits: int, width: int) -> Any:
    kind, raw = _TYPES[width]
    return raw(bits).view(kind)


def bits_of(value: Any) -> int:
    return int(value.view(_TYPES[8 * value.itemsize][1]))


def is_ordinary(value: Any) -> bool:
    """NaN and subnormals are left to the hardware, which knows whether it flushes."""
    limits: Any = np.finfo(value.dtype)
    return bool(value == 0 or abs(value) >= limits.tiny)


def _of_floats(op: Op, values: list[Any]) -> int | None:
    if not all(map(is_ordinary, values)):
        return None
    if isinstance(op, FloatCompare):
        return 1 if values[0] == values[1] else 2 if values[0] > values[1] else 4
    if isinstance(op, FloatToInt):
        least = -(1 << op.width - 1) if op.signed else 0
        return int(min(max(float(values[0]), least), least + op.mask)) & op.mask
    if isinstance(op, FloatResize):
        result = values[0].astype(_TYPES[op.width][0])
    else:
        result = _FLOAT[type(op)](*values)
    return bits_of(result) if is_ordinary(result) else None
