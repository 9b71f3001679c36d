"""Integer arithmetic on words."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ndpipe_model.numerics.words import Word, mask, where, whole

# The commonest operations are expressions, to be pasted into generated code. `mask` is all ones and
# `sign` the top bit. A shift's count is in range, because clang reduces it as OpenCL requires.
EXPRESSIONS = {
    "add": "({0} + {1}) & {mask}",
    "sub": "({0} - {1}) & {mask}",
    "mul": "({0} * {1}) & {mask}",
    "and": "{0} & {1}",
    "or": "{0} | {1}",
    "xor": "{0} ^ {1}",
    "shl": "({0} << {1}) & {mask}",
    "lshr": "{0} >> {1}",
    "ashr": "((({0} ^ {sign}) >> {1}) - ({sign} >> {1})) & {mask}",
}
COMPARISONS = {
    "eq": "{0} == {1}",
    "ne": "{0} != {1}",
    "ult": "{0} < {1}",
    "ule": "{0} <= {1}",
    "ugt": "{0} > {1}",
    "uge": "{0} >= {1}",
    "slt": "({0} ^ {sign}) < ({1} ^ {sign})",
    "sle": "({0} ^ {sign}) <= ({1} ^ {sign})",
    "sgt": "({0} ^ {sign}) > ({1} ^ {sign})",
    "sge": "({0} ^ {sign}) >= ({1} ^ {sign})",
}
SIGN_EXTENSION = "(({0} ^ {sign}) - {sign}) & {mask}"
"""Here `sign` belongs to the narrow type and `mask` to the wide one."""


@dataclass
class Integer:
    """An integer type, and the operations on it that depend on its sign."""

    bits: int
    signed: bool

    def __post_init__(self) -> None:
        self.mask = mask(self.bits)
        # XOR with the lowest value turns the type's own order into the unsigned order.
        self.lowest = 1 << (self.bits - 1) if self.signed else 0
        self.highest = self.mask ^ self.lowest

    def is_negative(self, a: Word) -> Word:
        return (a & self.lowest) != 0 if self.signed else False

    def negate_if(self, condition: Word, a: Word) -> Word:
        return a if condition is False else where(condition, (0 - a) & self.mask, a)

    def less(self, a: Word, b: Word) -> Word:
        return (a ^ self.lowest) < (b ^ self.lowest)

    def abs(self, a: Word) -> Word:
        return self.negate_if(self.is_negative(a), a)

    def divide(self, a: Word, b: Word) -> Word:
        """Rounds towards zero. Division by zero gives all ones."""
        by_zero = b == 0
        quotient = self.abs(a) // (self.abs(b) | by_zero)
        differ = self.is_negative(a ^ b)
        return where(by_zero, self.mask, self.negate_if(differ, quotient))

    def remainder(self, a: Word, b: Word) -> Word:
        """Has the sign of `a`. Division by zero leaves `a`."""
        by_zero = b == 0
        rest = self.abs(a) % (self.abs(b) | by_zero)
        return where(by_zero, a, self.negate_if(self.is_negative(a), rest))

    def min(self, a: Word, b: Word) -> Word:
        return where(self.less(b, a), b, a)

    def max(self, a: Word, b: Word) -> Word:
        return where(self.less(a, b), b, a)

    def clamp(self, a: Word, low: Word, high: Word) -> Word:
        return self.min(self.max(a, low), high)

    def abs_diff(self, a: Word, b: Word) -> Word:
        return self.negate_if(self.less(a, b), (a - b) & self.mask)

    def add_sat(self, a: Word, b: Word) -> Word:
        limit = where(self.is_negative(b), self.lowest, self.highest)
        return where(self.add_overflows(a, b), limit, (a + b) & self.mask)

    def sub_sat(self, a: Word, b: Word) -> Word:
        limit = where(self.is_negative(b), self.highest, self.lowest)
        return where(self.sub_overflows(a, b), limit, (a - b) & self.mask)

    def mul24(self, a: Word, b: Word) -> Word:
        """OpenCL leaves wider operands to the implementation: all of their bits count."""
        return (a * b) & self.mask

    def mad24(self, a: Word, b: Word, c: Word) -> Word:
        return (self.mul24(a, b) + c) & self.mask

    def mul_hi(self, a: Word, b: Word) -> Word:
        # Long multiplication in half-words, so that no step needs more than 64 bits.
        half = self.bits // 2
        a0, a1, b0, b1 = a & mask(half), a >> half, b & mask(half), b >> half
        middle = a1 * b0 + (a0 * b0 >> half)
        high = a1 * b1 + (middle >> half) + ((a0 * b1 + (middle & mask(half))) >> half)
        high = (high - where(self.is_negative(a), b, 0)) & self.mask
        return (high - where(self.is_negative(b), a, 0)) & self.mask

    def mad_hi(self, a: Word, b: Word, c: Word) -> Word:
        return (self.mul_hi(a, b) + c) & self.mask

    def mad_sat(self, a: Word, b: Word, c: Word) -> Word:
        low = self.mad24(a, b, c)
        high = (self.mul_hi(a, b) + whole(low < c)) & self.mask
        high = (high + self._extension(c)) & self.mask
        limit = where(self.is_negative(high), self.lowest, self.highest)
        return where(high == self._extension(low), low, limit)

    def _extension(self, a: Word) -> Word:
        """The upper half of `a` at twice the width."""
        return where(self.is_negative(a), self.mask, 0)

    def hadd(self, a: Word, b: Word) -> Word:
        return self._mean(a, b, a & b & 1)

    def rhadd(self, a: Word, b: Word) -> Word:
        return self._mean(a, b, (a | b) & 1)

    def _mean(self, a: Word, b: Word, carry: Word) -> Word:
        return (((a ^ self.lowest) >> 1) + ((b ^ self.lowest) >> 1) + carry) ^ self.lowest

    def upsample(self, high: Word, low: Word) -> Word:
        return ((high << self.bits) & mask(64)) | low

    def popcount(self, a: Word) -> Word:
        return a.bit_count() if isinstance(a, int) else whole(np.bitwise_count(a))

    def clz(self, a: Word) -> Word:
        for distance in (1, 2, 4, 8, 16, 32):
            a = a | (a >> distance)
        return self.popcount(a ^ self.mask)

    def ctz(self, a: Word) -> Word:
        return self.popcount((a - 1) & (a ^ self.mask))

    def rotate(self, a: Word, count: Word) -> Word:
        return self.fshl(a, a, count)

    def fshl(self, high: Word, low: Word, count: Word) -> Word:
        left = count % self.bits
        return ((high << left) & self.mask) | (low >> 1 >> (self.bits - 1 - left))

    def fshr(self, high: Word, low: Word, count: Word) -> Word:
        right = count % self.bits
        above = ((high << 1) & self.mask) << (self.bits - 1 - right)
        return (above & self.mask) | (low >> right)

    def bitreverse(self, a: Word) -> Word:
        return self._reverse(a, 1)

    def bswap(self, a: Word) -> Word:
        return self._reverse(a, 8)

    def _reverse(self, a: Word, step: int) -> Word:
        """Turns round the order of its pieces of `step` bits."""
        starts = range(0, self.bits, step)
        return sum(((a >> at) & mask(step)) << (self.bits - step - at) for at in starts)

    def add_overflows(self, a: Word, b: Word) -> Word:
        return self.less((a + b) & self.mask, a) ^ self.is_negative(b)

    def sub_overflows(self, a: Word, b: Word) -> Word:
        return self.less(a, (a - b) & self.mask) ^ self.is_negative(b)

    def mul_overflows(self, a: Word, b: Word) -> Word:
        return self.mul_hi(a, b) != self._extension((a * b) & self.mask)
