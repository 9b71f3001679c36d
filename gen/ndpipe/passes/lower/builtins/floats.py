"""The fields of a floating-point number, and the functions of one that are wiring or one block."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from ndpipe.ir import Equal, FloatAdd, FloatMul, FloatSqrt, Op
from ndpipe.ir.bits import low_mask
from ndpipe.ir.build import Builder

FRACTION_BITS = {16: 10, 32: 23, 64: 52}


def bias(width: int) -> int:
    return low_mask(width - FRACTION_BITS[width] - 2)


def nonzero(b: Builder, x: Op) -> Op:
    return b.invert(b.binary(Equal, x, 0))


def top_bit(b: Builder, x: Op) -> Op:
    return b.slice(x, x.width - 1, 1)


class Fields(NamedTuple):
    fraction: Op
    exponent: Op
    sign: Op
    leading: Op
    """The bit before the point: clear for a zero or a subnormal."""
    special: Op
    """An infinity or a NaN."""
    nan: Op

    @staticmethod
    def of(b: Builder, x: Op) -> Fields:
        fraction = b.slice(x, 0, FRACTION_BITS[x.width])
        exponent = b.slice(x, fraction.width, x.width - 1 - fraction.width)
        special = b.binary(Equal, exponent, -1)
        nan = b.all(special, nonzero(b, fraction))
        return Fields(fraction, exponent, top_bit(b, x), nonzero(b, exponent), special, nan)


def _fabs(b: Builder, x: Op) -> Op:
    return b.zext(b.slice(x, 0, x.width - 1), x.width)


def _sqrt(b: Builder, x: Op) -> Op:
    return b.make(FloatSqrt(x))


def _mad(b: Builder, x: Op, y: Op, z: Op) -> Op:
    return b.binary(FloatAdd, b.binary(FloatMul, x, y), z)


FUNCTIONS: dict[str, Callable[..., Op]] = {"fabs": _fabs, "sqrt": _sqrt, "mad": _mad}
