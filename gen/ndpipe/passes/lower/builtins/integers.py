"""The integer functions on scalars. Many need a bit more than any type of OpenCL C has."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from ndpipe.ir import Add, Equal, Mul, Op, Shift, ShiftLeft, ShiftRight, Sub
from ndpipe.ir.build import Builder
from ndpipe.passes.lower.arithmetic import less


def _min(b: Builder, signed: bool, x: Op, y: Op) -> Op:
    return b.select(less(b, signed, y, x), y, x)


def _max(b: Builder, signed: bool, x: Op, y: Op) -> Op:
    return b.select(less(b, signed, x, y), y, x)


def _clamp(b: Builder, signed: bool, x: Op, least: Op, most: Op) -> Op:
    return _min(b, signed, _max(b, signed, x, least), most)


def _abs_diff(b: Builder, signed: bool, x: Op, y: Op) -> Op:
    return b.select(less(b, signed, x, y), b.binary(Sub, y, x), b.binary(Sub, x, y))


def _abs(b: Builder, signed: bool, x: Op) -> Op:
    return _abs_diff(b, signed, x, b.const(0, x.width))


def _widened(b: Builder, signed: bool, x: Op, extra: int = 1) -> Op:
    return (b.sext if signed else b.zext)(x, x.width + extra)


def _fits(b: Builder, signed: bool, exact: Op, width: int) -> Op:
    """Whether a wider number in two's complement is in the range of a type."""
    above = b.slice(exact, width, exact.width - width)
    expected = b.sext(b.slice(exact, width - 1, 1), above.width) if signed else 0
    return b.binary(Equal, above, expected)


def saturate(b: Builder, signed: bool, exact: Op, width: int) -> Op:
    """The nearest value of a type to a number in two's complement."""
    exact = b.sext(exact, max(exact.width, width + 1))
    negative = b.slice(exact, exact.width - 1, 1)
    limit = b.concat(
        [b.sext(b.invert(negative), width - signed), b.slice(negative, 0, int(signed))]
    )
    return b.select(_fits(b, signed, exact, width), b.slice(exact, 0, width), limit)


def _exact(b: Builder, kind: type[Add | Sub | Mul], signed: bool, x: Op, y: Op) -> Op:
    """A sum, difference or product in two's complement, with as many bits as it needs."""
    if kind is Mul:
        return _widened(b, signed, b.make(Mul(x, y, 2 * x.width, (signed, signed))))
    result = b.binary(kind, _widened(b, signed, x), _widened(b, signed, y))
    return _widened(b, signed or kind is Sub, result)


def _saturating(kind: type[Add | Sub | Mul], b: Builder, signed: bool, x: Op, y: Op) -> Op:
    return saturate(b, signed, _exact(b, kind, signed, x, y), x.width)


def _with_overflow(kind: type[Add | Sub | Mul], b: Builder, signed: bool, x: Op, y: Op) -> Op:
    """A struct of the result and a flag."""
    exact = _exact(b, kind, signed, x, y)
    overflowed = b.invert(_fits(b, signed, exact, x.width))
    return b.zext(b.concat([b.slice(exact, 0, x.width), overflowed]), 2 * x.width)


def _hadd(b: Builder, signed: bool, x: Op, y: Op) -> Op:
    return b.slice(_exact(b, Add, signed, x, y), 1, x.width)


def _rhadd(b: Builder, signed: bool, x: Op, y: Op) -> Op:
    """A 1 below each operand carries into the sum, so that one adder is enough."""
    x, y = (b.concat([b.const(1, 1), each]) for each in (x, y))
    return b.slice(_exact(b, Add, signed, x, y), 2, x.width - 1)


def _mul24(b: Builder, signed: bool, x: Op, y: Op) -> Op:
    """Beyond 24 bits the result is for the implementation to choose: it is the plain product."""
    return b.binary(Mul, x, y)


def _mad24(b: Builder, signed: bool, x: Op, y: Op, z: Op) -> Op:
    return b.binary(Add, _mul24(b, signed, x, y), z)


def _mul_hi(b: Builder, signed: bool, x: Op, y: Op) -> Op:
    return b.split(b.make(Mul(x, y, 2 * x.width, (signed, signed))), 2)[1]


def _mad_hi(b: Builder, signed: bool, x: Op, y: Op, z: Op) -> Op:
    return b.binary(Add, _mul_hi(b, signed, x, y), z)


def _mad_sat(b: Builder, signed: bool, x: Op, y: Op, z: Op) -> Op:
    product = b.slice(_exact(b, Mul, signed, x, y), 0, 2 * x.width)
    total = b.binary(Add, product, _widened(b, signed, z, z.width))  # never overflows
    return saturate(b, signed, _widened(b, signed, total), x.width)


def _upsample(b: Builder, signed: bool, high: Op, low: Op) -> Op:
    return b.concat([low, high])


def _funnel(kind: type[Shift], b: Builder, signed: bool, high: Op, low: Op, distance: Op) -> Op:
    distance = b.slice(distance, 0, (low.width - 1).bit_length())
    both = b.binary(kind, b.concat([low, high]), distance)
    return b.split(both, 2)[kind is ShiftLeft]


def _rotate(b: Builder, signed: bool, x: Op, y: Op) -> Op:
    return _funnel(ShiftLeft, b, signed, x, x, y)


def _reversed(step: int, b: Builder, signed: bool, x: Op) -> Op:
    return b.concat(reversed(b.split(x, x.width // step)))


def _clz(b: Builder, signed: bool, x: Op) -> Op:
    padding = (1 << (x.width - 1).bit_length()) - x.width
    empty, count = leading_zeros(b, b.concat([b.const(-1, padding), x]))
    return b.zext(b.concat([b.select(empty, b.const(0, count.width), count), empty]), x.width)


def leading_zeros(b: Builder, x: Op) -> tuple[Op, Op]:
    """Whether `x`, whose width is a power of two, is zero; and if not, its leading zeros."""
    if x.width == 1:
        return b.invert(x), b.const(0, 0)
    (low_empty, low), (high_empty, high) = (leading_zeros(b, half) for half in b.split(x, 2))
    return b.all(low_empty, high_empty), b.concat([b.select(high_empty, low, high), high_empty])


def _ctz(b: Builder, signed: bool, x: Op) -> Op:
    return _clz(b, signed, _reversed(1, b, signed, x))


def _popcount(b: Builder, signed: bool, x: Op) -> Op:
    def total(bits: Sequence[Op]) -> Op:
        if len(bits) == 1:
            return bits[0]
        halves = bits[: len(bits) // 2], bits[len(bits) // 2 :]
        return b.binary(Add, *(b.zext(total(half), len(bits).bit_length()) for half in halves))

    return b.zext(total(b.split(x, x.width)), x.width)


FUNCTIONS: dict[str, Callable[..., Op]] = {
    "abs": _abs,
    "abs_diff": _abs_diff,
    "add_sat": partial(_saturating, Add),
    "clamp": _clamp,
    "clz": _clz,
    "ctz": _ctz,
    "hadd": _hadd,
    "mad24": _mad24,
    "mad_hi": _mad_hi,
    "mad_sat": _mad_sat,
    "max": _max,
    "min": _min,
    "mul24": _mul24,
    "mul_hi": _mul_hi,
    "popcount": _popcount,
    "rhadd": _rhadd,
    "rotate": _rotate,
    "sub_sat": partial(_saturating, Sub),
    "upsample": _upsample,
    # Only LLVM has these.
    "add_overflow": partial(_with_overflow, Add),
    "sub_overflow": partial(_with_overflow, Sub),
    "mul_overflow": partial(_with_overflow, Mul),
    "bitreverse": partial(_reversed, 1),
    "bswap": partial(_reversed, 8),
    "fshl": partial(_funnel, ShiftLeft),
    "fshr": partial(_funnel, ShiftRight),
}
"""Each takes the builder, whether the arguments are signed, and the arguments."""
