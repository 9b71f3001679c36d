"""Shrinks each operation to the bits that can vary and that something uses.

A narrowed value is padded back to its old width with constants, which cost nothing to carry.
Products with constants and divisions by them are replaced here, where their widths are known.
"""

from __future__ import annotations

from dataclasses import replace
from functools import reduce
from itertools import count

from ndpipe.ir import (
    Add,
    Bitwise,
    Carried,
    Concat,
    Constant,
    Divide,
    Effect,
    Equal,
    IntToFloat,
    Kernel,
    Loop,
    Mul,
    Op,
    Or,
    Result,
    Select,
    Shift,
    ShiftLeft,
    ShiftRight,
    SignedLess,
    SignedShiftRight,
    SignExtend,
    Slice,
    Sub,
)
from ndpipe.ir.bits import signed, signed_width, trailing_ones
from ndpipe.ir.rewrite import Rewriter, give_name
from ndpipe.passes.analyses.ranges import find_known, find_used

_MOST_ADDENDS = 3
"""A product with a constant of up to this many signed binary digits is cheaper as a sum."""
_FEWEST_SAVED = 4
"""Of a divider's bits, for the test of its divisor to be worth while."""


def narrow(kernel: Kernel) -> Kernel:
    return _Narrow(kernel).run()


def _signed_digits(value: int, width: int) -> list[tuple[int, int]]:
    """The fewest (shift, +1 or -1) that add up to `value`, modulo `2**width`; positive first."""
    digits: list[tuple[int, int]] = []
    for shift in range(width):
        if value >> shift & 1:
            digit = -1 if value >> shift & 2 and shift + 1 < width else 1
            digits.append((shift, digit))
            value -= digit << shift
    return sorted(digits, key=lambda pair: -pair[1])


def _reciprocal(divisor: int, most: int) -> tuple[int, int]:
    """The least factor, with its shift, that divides every number up to `most` in size.

    The factor is a little above 2**shift / divisor, by less than would reach the next quotient.
    """
    shift = next(s for s in count() if (divisor - (1 << s) % divisor) * most < 1 << s)
    return (1 << shift) // divisor + 1, shift


class _Narrow(Rewriter):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self._known = find_known(kernel)
        self._used = find_used(kernel)
        self._carried: dict[Carried, tuple[Carried, int]] = {}

    def op(self, op: Op) -> Op:
        b = self.b
        if isinstance(op, Effect):
            return super().op(op)
        zeros, ones = self._known[op]
        live = self._used[op] & ~(zeros | ones)
        if not live:
            return b.const(ones, op.width)
        start, end = trailing_ones(~live), live.bit_length()
        core = self._bitwise(op, start, end - start)
        if core is None:
            core = b.slice(self._numeric(op, end), start, end - start)
        give_name(core, op.name)
        return b.concat([b.const(ones, start), core, b.const(ones >> end, op.width - end)])

    def _bitwise(self, op: Op, start: int, width: int) -> Op | None:
        def part(arg: Op) -> Op:
            return self.b.slice(self.value(arg), start, width)

        match op:
            case Bitwise():
                return self.b.binary(type(op), *map(part, op.args))
            case Select():
                return self.b.select(self.value(op.condition), *map(part, op.arms))
            case ShiftRight() | SignedShiftRight() if start:
                # Bits only move down, so those below `start` never matter.
                x, distance = map(self.value, op.args)
                return self._shifted(
                    type(op), self.b.slice(x, start, x.width - start), distance, width
                )
            case Carried():
                carried = self.b.append(Carried(part(op.initial)))
                self._carried[op] = carried, start
                return carried
            case Result():
                return self._result(self.copied(op.loop), self.value(op.value), start, width)
            case _:
                return None

    def _result(self, loop: Loop, value: Op, start: int, width: int) -> Op:
        """Slicing must happen outside the loop, so the results are the pieces under the wiring."""
        b = self.b

        def outside(op: Op) -> Op:
            if isinstance(op, Concat | Slice | SignExtend):
                return b.make(op.with_operands(outside))
            return b.make(Result(loop, op))

        return b.slice(outside(value), start, width)

    def turn(self, loop: Loop) -> tuple[Op, dict[Carried, Op]]:
        following: dict[Carried, Op] = {}
        for old, value in loop.next.items():
            if old in self._carried:
                carried, start = self._carried[old]
                following[carried] = self.b.slice(self.value(value), start, carried.width)
        return self.value(loop.again), following

    def _numeric(self, op: Op, width: int) -> Op:
        """At least the low `width` bits of `op`."""
        b = self.b
        match op := op.with_operands(self.value):
            case Add() | Sub():
                return self._sum(type(op), b.zext(op.a, width), b.zext(op.b, width))
            case Mul():
                pairs = zip((op.a, op.b), op.signed, strict=True)
                return self._product(*((b.sext if s else b.zext)(x, width) for x, s in pairs))
            case Shift():
                return self._shifted(type(op), op.x, op.distance, width)
            case Divide(b=Constant()):
                return self._divided(op.a, op.b, is_signed=op.signed)
            case Divide():
                return self._short_division(op)
            case Equal() | SignedLess():
                bits = max(map(signed_width, op.args))
                return b.binary(type(op), b.slice(op.a, 0, bits), b.slice(op.b, 0, bits))
            case IntToFloat():
                x = b.slice(op.x, 0, signed_width(op.x)) if op.signed else self._trimmed(op.x)
                return b.make(replace(op, x=x))
            case _:
                return b.make(op)

    def _shifted(self, kind: type[Shift], x: Op, distance: Op, width: int) -> Op:
        sizes: dict[type[Shift], int] = {ShiftRight: x.most.bit_length(), SignedShiftRight: x.width}
        x = self.b.zext(x, max(width, sizes.get(kind, 0)))
        return self.b.slice(self.b.binary(kind, x, self._trimmed(distance)), 0, width)

    def _divided(self, x: Op, constant: Op, *, is_signed: bool) -> Op:
        """The quotient and the remainder, by a multiplication."""
        b, width = self.b, x.width
        divisor = signed(constant.ones, width) if is_signed else constant.ones
        if not divisor:
            return b.concat([b.const(-1, width), x])
        is_signed &= x.most > x.mask >> 1
        extend = b.sext if is_signed else b.zext
        quotient = extend(self._quotient(x, abs(divisor), is_signed=is_signed), width)
        bits = min(abs(divisor).bit_length() + is_signed, width)
        multiple = self._product(b.slice(quotient, 0, bits), b.const(abs(divisor), bits))
        remainder = extend(self._sum(Sub, b.slice(x, 0, bits), multiple), width)
        if divisor < 0:
            quotient = self._sum(Sub, b.const(0, width), quotient)
        return b.concat([quotient, remainder])

    def _short_division(self, op: Divide) -> Op:
        """Only as wide as the dividend needs. All divisors that are larger give the same."""
        b, width = self.b, op.a.width

        def size(x: Op) -> int:
            return signed_width(x) if op.signed else self._trimmed(x).width

        # The largest divisor of that width must exceed the size of any dividend, even -1.
        if (bits := max(size(op.a), 2) + 1) > width - _FEWEST_SAVED:
            return b.make(op)
        extend, divisor = b.sext if op.signed else b.zext, b.slice(op.b, 0, bits)
        if size(op.b) > bits:
            top = bits - op.signed
            rest = (b.slice(x, top, width - top) for x in (op.b, extend(divisor, width)))
            largest = b.const((1 << top) - 1, bits)
            divisor = b.select(b.binary(Equal, *rest), divisor, largest)
        both = b.make(Divide(b.slice(op.a, 0, bits), divisor, op.signed))
        # A quotient's top bit is set only if it is negative, or all ones from a division by zero.
        quotient, remainder = b.split(both, 2)
        return b.concat([b.sext(quotient, width), extend(remainder, width)])

    def _quotient(self, x: Op, divisor: int, *, is_signed: bool) -> Op:
        """For a positive divisor, in only as many bits as it needs."""
        b = self.b
        if not is_signed:
            twos = trailing_ones(~divisor)
            x, divisor = b.binary(ShiftRight, x, twos), divisor >> twos
        if divisor == 1:
            return x
        most = 1 << signed_width(x) - 1 if is_signed else x.most
        factor, shift = _reciprocal(divisor, most)
        bits = (most // divisor).bit_length() + 1
        wide = (b.sext if is_signed else b.zext)(x, shift + bits)
        floor = b.slice(self._product(wide, b.const(factor, wide.width)), shift, bits)
        # The product of a negative number falls just short of its quotient, or of the one below.
        negative = b.slice(x, x.width - 1, 1) if is_signed else b.const(0, 1)
        return self._sum(Add, floor, b.zext(negative, bits))

    def _trimmed(self, x: Op) -> Op:
        return self.b.slice(x, 0, max(x.most.bit_length(), 1))

    def _sum(self, kind: type[Add | Sub], x: Op, y: Op) -> Op:
        b, width = self.b, x.width
        if kind is Add and not x.most & y.most:
            return b.binary(Or, x, y)
        if kind is Add and trailing_ones(x.zeros) > trailing_ones(y.zeros):
            x, y = y, x
        # Below the lowest bit that `y` can set, `x` passes through.
        skipped = trailing_ones(y.zeros)
        top = min(width, max(signed_width(x), signed_width(y)) + 1)
        if skipped >= top:
            return x
        upper = b.binary(kind, *(b.slice(arg, skipped, top - skipped) for arg in (x, y)))
        return b.concat([b.slice(x, 0, skipped), b.sext(upper, width - skipped)])

    def _product(self, x: Op, y: Op) -> Op:
        b, width = self.b, x.width
        x, y = (y, x) if x.constant is not None else (x, y)
        if (
            y.constant is not None
            and len(digits := _signed_digits(y.constant, width)) <= _MOST_ADDENDS
        ):

            def accumulate(total: Op, digit: tuple[int, int]) -> Op:
                kind = Add if digit[1] > 0 else Sub
                return self._sum(kind, total, b.binary(ShiftLeft, x, digit[0]))

            return reduce(accumulate, digits, b.const(0, width))
        shifts = [trailing_ones(factor.zeros) for factor in (x, y)]
        bits = width - sum(shifts)
        if bits <= 0:
            return b.const(0, width)
        factors: list[Op] = []
        signs: list[bool] = []
        for factor in (b.slice(x, shifts[0], bits), b.slice(y, shifts[1], bits)):
            unsigned = self._trimmed(factor)
            signs.append(signed_width(factor) < unsigned.width)
            factors.append(b.slice(factor, 0, signed_width(factor)) if signs[-1] else unsigned)
        exact = min(bits, sum(factor.width for factor in factors))
        product = b.make(Mul(factors[0], factors[1], exact, (signs[0], signs[1])))
        return b.concat(
            [b.const(0, sum(shifts)), (b.sext if any(signs) else b.zext)(product, bits)]
        )
