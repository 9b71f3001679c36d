"""The conversions that saturate integers, or round in another direction than a cast does."""

from __future__ import annotations

import math

import numpy as np

from ndpipe_model.numerics.floats import Float
from ndpipe_model.numerics.integers import Integer
from ndpipe_model.numerics.words import Word, plain, where, whole

_TO_WHOLE = {"rte": np.rint, "rtz": np.trunc, "rtp": np.ceil, "rtn": np.floor}


def saturate(source: Integer, target: Integer, a: Word) -> Word:
    negative, size = source.is_negative(a), source.abs(a)
    limit = where(negative, target.lowest, target.highest)  # as a pattern, and as a magnitude
    return where(size > limit, limit, target.negate_if(negative, size))


def to_integer(source: Float, target: Integer, rounding: str, a: Word) -> Word:
    return source.to_integer(target, source.encode(plain(_TO_WHOLE[rounding](source.decode(a)))))


def from_integer(source: Integer, target: Float, rounding: str, a: Word) -> Word:
    nearest, size = target.from_integer(source, a), source.abs(a)
    real = abs(target.decode(nearest))
    beyond = real >= math.ldexp(1, 64)
    back = whole(where(beyond, 0.0, real))
    over, under = beyond | (back > size), (beyond ^ True) & (back < size)
    return _corrected(rounding, nearest, source.is_negative(a), over, under)


def narrow(source: Float, target: Float, rounding: str, a: Word) -> Word:
    """A result is flushed only after it has been rounded as a subnormal."""
    real, gradual = source.decode(a), Float(target.bits, subnormals=True)
    word = gradual.encode(real)
    if rounding != "rte":
        size = abs(gradual.decode(word))
        word = _corrected(rounding, word, real < 0, size > abs(real), size < abs(real))
    return target.from_float(gradual, word)


def _corrected(rounding: str, nearest: Word, negative: Word, over: Word, under: Word) -> Word:
    """Neighbouring numbers have neighbouring patterns. `over` and `under` compare magnitudes."""
    outwards = {"rtz": False, "rtp": negative ^ True, "rtn": negative}[rounding]
    return nearest + whole(outwards & under) - whole((outwards ^ True) & over)
