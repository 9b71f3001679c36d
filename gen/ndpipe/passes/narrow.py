"""Shrinks each operation to the bits that can vary and that something uses.

A narrowed value is padded back to its old width with constants, which cost nothing to carry.
Products with constants and divisions by them are replaced here, where their widths are known.
"""

from __future__ import annotations

from functools import reduce
from itertools import count

from ndpipe.ir.bits import signed, trailing_ones
from ndpipe.ir.ops import EFFECTS, Kernel, Kind, Loop, Op
from ndpipe.ir.ranges import find_known, find_used
from ndpipe.ir.rewrite import Rewriter, give_name

_MOST_ADDENDS = 3
"""A product with a constant of up to this many signed binary digits is cheaper as a sum."""


def narrow(kernel: Kernel) -> Kernel:
    return _Narrow(kernel).run()


def _signed_width(op: Op) -> int:
    """The bits that hold `op` as a two's complement number."""
    if op.kind is Kind.SEXT:
        return op.args[0].width
    if op.kind is Kind.CONST:
        value = signed(op.detail, op.width)
        return max(value, ~value).bit_length() + 1
    return min(op.most.bit_length() + 1, op.width)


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
        self._carried: dict[Op, tuple[Op, int]] = {}

    def op(self, op: Op) -> Op:
        b = self.b
        if op.kind in EFFECTS:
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

        match op.kind:
            case Kind.AND | Kind.OR | Kind.XOR:
                return self.b.binary(op.kind, *map(part, op.args))
            case Kind.SELECT:
                return self.b.select(self.value(op.args[0]), *map(part, op.args[1:]))
            case Kind.LSHR | Kind.ASHR if start:
                # Bits only move down, so those below `start` never matter.
                x, distance = map(self.value, op.args)
                return self._shifted(
                    op.kind, self.b.slice(x, start, x.width - start), distance, width
                )
            case Kind.CARRIED:
                carried = self.b.make(Kind.CARRIED, width, (part(op.args[0]),))
                self._carried[op] = carried, start
                return carried
            case Kind.RESULT:
                return self._result(self.value(op.args[0]), self.value(op.args[1]), start, width)
            case _:
                return None

    def _result(self, loop: Op, value: Op, start: int, width: int) -> Op:
        """Slicing must happen outside the loop, so the results are the pieces under the wiring."""
        b = self.b

        def outside(op: Op) -> Op:
            if op.kind in (Kind.CONCAT, Kind.SLICE, Kind.SEXT):
                return b.make(op.kind, op.width, [outside(arg) for arg in op.args], op.detail)
            return b.make(Kind.RESULT, op.width, (loop, op))

        return b.slice(outside(value), start, width)

    def turn(self, loop: Loop) -> tuple[Op, dict[Op, Op]]:
        following: dict[Op, Op] = {}
        for old, value in loop.next.items():
            if old in self._carried:
                carried, start = self._carried[old]
                following[carried] = self.b.slice(self.value(value), start, carried.width)
        return self.value(loop.again), following

    def _numeric(self, op: Op, width: int) -> Op:
        """At least the low `width` bits of `op`."""
        b = self.b
        args = [self.value(arg) for arg in op.args]
        match op.kind:
            case Kind.ADD | Kind.SUB:
                return self._sum(op.kind, b.zext(args[0], width), b.zext(args[1], width))
            case Kind.MUL:
                pairs = zip(args, op.detail, strict=True)
                return self._product(*((b.sext if s else b.zext)(x, width) for x, s in pairs))
            case Kind.SHL | Kind.LSHR | Kind.ASHR:
                return self._shifted(op.kind, args[0], args[1], width)
            case Kind.DIVIDE if args[1].constant is not None:
                return self._divided(args[0], args[1], is_signed=op.detail)
            case Kind.EQ | Kind.SLT:
                bits = max(map(_signed_width, args))
                return b.binary(op.kind, b.slice(args[0], 0, bits), b.slice(args[1], 0, bits))
            case Kind.ITOF:
                (x,) = args
                x = b.slice(x, 0, _signed_width(x)) if op.detail else self._trimmed(x)
                return b.make(op.kind, op.width, (x,), op.detail)
            case _:
                return b.make(op.kind, op.width, args, op.detail)

    def _shifted(self, kind: Kind, x: Op, distance: Op, width: int) -> Op:
        sizes = {Kind.LSHR: x.most.bit_length(), Kind.ASHR: x.width}
        x = self.b.zext(x, max(width, sizes.get(kind, 0)))
        return self.b.slice(self.b.make(kind, x.width, (x, self._trimmed(distance))), 0, width)

    def _divided(self, x: Op, constant: Op, *, is_signed: bool) -> Op:
        """The quotient and the remainder, by a multiplication."""
        b, width = self.b, x.width
        divisor = signed(constant.detail, width) if is_signed else constant.detail
        if not divisor:
            return b.concat([b.const(-1, width), x])
        is_signed &= x.most > x.mask >> 1
        extend = b.sext if is_signed else b.zext
        quotient = extend(self._quotient(x, abs(divisor), is_signed=is_signed), width)
        bits = min(abs(divisor).bit_length() + is_signed, width)
        multiple = self._product(b.slice(quotient, 0, bits), b.const(abs(divisor), bits))
        remainder = extend(self._sum(Kind.SUB, b.slice(x, 0, bits), multiple), width)
        if divisor < 0:
            quotient = self._sum(Kind.SUB, b.const(0, width), quotient)
        return b.concat([quotient, remainder])

    def _quotient(self, x: Op, divisor: int, *, is_signed: bool) -> Op:
        """For a positive divisor, in only as many bits as it needs."""
        b = self.b
        if not is_signed:
            twos = trailing_ones(~divisor)
            x, divisor = b.binary(Kind.LSHR, x, twos), divisor >> twos
        if divisor == 1:
            return x
        most = 1 << _signed_width(x) - 1 if is_signed else x.most
        factor, shift = _reciprocal(divisor, most)
        bits = (most // divisor).bit_length() + 1
        wide = (b.sext if is_signed else b.zext)(x, shift + bits)
        floor = b.slice(self._product(wide, b.const(factor, wide.width)), shift, bits)
        # The product of a negative number falls just short of its quotient, or of the one below.
        negative = b.slice(x, x.width - 1, 1) if is_signed else b.const(0, 1)
        return self._sum(Kind.ADD, floor, b.zext(negative, bits))

    def _trimmed(self, x: Op) -> Op:
        return self.b.slice(x, 0, max(x.most.bit_length(), 1))

    def _sum(self, kind: Kind, x: Op, y: Op) -> Op:
        b, width = self.b, x.width
        if kind is Kind.ADD and not x.most & y.most:
            return b.binary(Kind.OR, x, y)
        if kind is Kind.ADD and trailing_ones(x.zeros) > trailing_ones(y.zeros):
            x, y = y, x
        # Below the lowest bit that `y` can set, `x` passes through.
        skipped = trailing_ones(y.zeros)
        top = min(width, max(_signed_width(x), _signed_width(y)) + 1)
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
                kind = Kind.ADD if digit[1] > 0 else Kind.SUB
                return self._sum(kind, total, b.binary(Kind.SHL, x, digit[0]))

            return reduce(accumulate, digits, b.const(0, width))
        shifts = [trailing_ones(factor.zeros) for factor in (x, y)]
        bits = width - sum(shifts)
        if bits <= 0:
            return b.const(0, width)
        factors: list[Op] = []
        signs: list[bool] = []
        for factor in (b.slice(x, shifts[0], bits), b.slice(y, shifts[1], bits)):
            unsigned = self._trimmed(factor)
            signs.append(_signed_width(factor) < unsigned.width)
            factors.append(b.slice(factor, 0, _signed_width(factor)) if signs[-1] else unsigned)
        exact = min(bits, sum(factor.width for factor in factors))
        product = b.make(Kind.MUL, exact, factors, tuple(signs))
        return b.concat(
            [b.const(0, sum(shifts)), (b.sext if any(signs) else b.zext)(product, bits)]
        )
