"""The value of an operation whose arguments are constants, exactly as the hardware gives it."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ndpipe.hw.operators import named_curve
from ndpipe.ir.bits import low_mask, signed
from ndpipe.ir.ops import Kind, Op

_INTEGER: dict[Kind, Callable[[int, int], int]] = {
    Kind.ADD: operator.add,
    Kind.SUB: operator.sub,
    Kind.AND: int.__and__,
    Kind.OR: int.__or__,
    Kind.XOR: int.__xor__,
    Kind.LSHR: int.__rshift__,
    Kind.EQ: operator.eq,
    Kind.ULT: operator.lt,
}
_FLOAT: dict[Kind, Any] = {
    Kind.FADD: np.add,
    Kind.FMUL: np.multiply,
    Kind.FDIV: np.divide,
    Kind.FSQRT: np.sqrt,
}
_TYPES: dict[int, tuple[Any, Any]] = {32: (np.float32, np.uint32), 64: (np.float64, np.uint64)}


def evaluate(op: Op, values: Sequence[int]) -> int | None:
    """None where the result depends on more than the arguments."""
    widths = [arg.width for arg in op.args]
    if op.kind in _INTEGER:
        return _INTEGER[op.kind](*values) & op.mask
    match op.kind:
        case Kind.MUL:
            factors = zip(values, widths, op.detail, strict=True)
            return math.prod(signed(v, w) if sign else v for v, w, sign in factors) & op.mask
        case Kind.SHL:
            return values[0] << min(values[1], op.width) & op.mask
        case Kind.ASHR:
            return signed(values[0], op.width) >> values[1] & op.mask
        case Kind.SLT:
            return int(signed(values[0], widths[0]) < signed(values[1], widths[0]))
        case Kind.DIVIDE:
            return _divide(values[0], values[1], widths[0], op.detail)
        case Kind.OPERATOR if curve := named_curve(op.detail):
            return curve(values[0])
        case Kind.ITOF:
            whole = signed(values[0], widths[0]) if op.detail else values[0]
            exact: Any = np.int64(whole) if op.detail else np.uint64(whole)
            return bits_of(exact.astype(_TYPES[op.width][0]))
        case Kind.FADD | Kind.FMUL | Kind.FDIV | Kind.FSQRT | Kind.FCMP | Kind.FTOI | Kind.FRESIZE:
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
    if op.kind is Kind.FCMP:
        return 1 if values[0] == values[1] else 2 if values[0] > values[1] else 4
    if op.kind is Kind.FTOI:
        least = -(1 << op.width - 1) if op.detail else 0
        return int(min(max(float(values[0]), least), least + op.mask)) & op.mask
    if op.kind is Kind.FRESIZE:
        result = values[0].astype(_TYPES[op.width][0])
    else:
        result = _FLOAT[op.kind](*values)
    return bits_of(result) if is_ordinary(result) else None
