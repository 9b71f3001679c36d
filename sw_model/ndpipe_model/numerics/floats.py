"""Floating-point arithmetic on words, bit for bit as the hardware does it.

Everything is computed in double precision. That has more than twice the digits of a `float`, so
rounding a sum, product, quotient or root a second time gives the correctly rounded `float`.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Callable

import numpy as np

from ndpipe_model.numerics.integers import Integer
from ndpipe_model.numerics.words import Real, Word, mask, plain, where, whole

_ORDERED: dict[str, Callable[[Real, Real], Word]] = {
    "false": lambda a, b: False,
    "oeq": lambda a, b: a == b,
    "ogt": lambda a, b: a > b,
    "oge": lambda a, b: a >= b,
    "olt": lambda a, b: a < b,
    "ole": lambda a, b: a <= b,
    "one": lambda a, b: (a < b) | (a > b),
    "ord": lambda a, b: (a == a) & (b == b),
}
_OPPOSITES = {
    "true": "false",
    "une": "oeq",
    "ule": "ogt",
    "ult": "oge",
    "uge": "olt",
    "ugt": "ole",
    "ueq": "one",
    "uno": "ord",
}
_FORMATS = {16: (10, "<e", "<H"), 32: (23, "<f", "<I"), 64: (52, "<d", "<Q")}


class Float:
    """`half`, `float` or `double`. Only `float` ever flushes its subnormals."""

    def __init__(self, bits: int, *, subnormals: bool) -> None:
        fraction, real, word = _FORMATS[bits]
        self.bits = bits
        self.smallest_normal = float(np.finfo(np.dtype(real)).smallest_normal)
        self.flushes = bits == 32 and not subnormals
        self._sign = 1 << (bits - 1)
        self._exponent = mask(bits - 1) ^ mask(fraction)
        self._nan = self._exponent | 1 << (fraction - 1)
        self._real, self._word = struct.Struct(real), struct.Struct(word)
        self._reals, self._words = np.dtype(real), np.dtype(word)

    def decode(self, word: Word) -> Real:
        word = self._flushed(word)
        if type(word) is int:
            return self._real.unpack(self._word.pack(word))[0]
        return word.astype(self._words).view(self._reals).astype(np.float64, copy=False)

    def encode(self, real: Real) -> Word:
        """Rounds to nearest even."""
        if type(real) is not float:
            word = real.astype(self._reals).view(self._words).astype(np.uint64, copy=False)
        else:
            try:
                word = self._word.unpack(self._real.pack(real))[0]
            except OverflowError:
                word = self._exponent | (self._sign if real < 0 else 0)
        return where(real != real, self._nan, self._flushed(word))

    def _flushed(self, word: Word) -> Word:
        if not self.flushes:
            return word
        return where((word & self._exponent) == 0, word & self._sign, word)

    def negate(self, a: Word) -> Word:
        return a ^ self._sign

    def abs(self, a: Word) -> Word:
        return a & (self._sign - 1)

    def add(self, a: Word, b: Word) -> Word:
        return self.encode(self.decode(a) + self.decode(b))

    def subtract(self, a: Word, b: Word) -> Word:
        return self.encode(self.decode(a) - self.decode(b))

    def multiply(self, a: Word, b: Word) -> Word:
        return self.encode(self.decode(a) * self.decode(b))

    def divide(self, a: Word, b: Word) -> Word:
        return self.encode(plain(np.divide(self.decode(a), self.decode(b))))

    def sqrt(self, a: Word) -> Word:
        return self.encode(plain(np.sqrt(self.decode(a))))

    def mad(self, a: Word, b: Word, c: Word) -> Word:
        return self.add(self.multiply(a, b), c)

    def compare(self, predicate: str, a: Word, b: Word) -> Word:
        if predicate in _OPPOSITES:
            return self.compare(_OPPOSITES[predicate], a, b) ^ True
        return _ORDERED[predicate](self.decode(a), self.decode(b))

    def from_float(self, source: Float, a: Word) -> Word:
        return self.encode(source.decode(a))

    def from_integer(self, source: Integer, a: Word) -> Word:
        size = source.abs(a)
        if self.bits == 32 and source.bits > 53:
            # Fold the bits that a double cannot hold into one, or the value is rounded twice.
            folded = ((size >> 11) | ((size & mask(11)) != 0)) << 11
            size = where(size > mask(53), folded, size)
        return self.encode(size * 1.0) | where(source.is_negative(a), self._sign, 0)

    def to_integer(self, target: Integer, a: Word) -> Word:
        """Truncates and saturates. NaN gives 0."""
        real = self.decode(a)
        above, below = real >= float(target.highest + 1), real <= -float(target.lowest)
        size = whole(where(abs(real) < math.ldexp(1, target.bits), abs(real), 0.0))
        inside = target.negate_if(real < 0, size)
        return where(above, target.highest, where(below, target.lowest, inside))
