"""Tests of floating-point numbers, which give one-bit words, and choices among words."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, reduce

from ndpipe_model.numerics.floats import Float
from ndpipe_model.numerics.words import Word, where


def _compare(predicate: str, type: Float, a: Word, b: Word) -> Word:
    return type.compare(predicate, a, b)


def _isnan(type: Float, a: Word) -> Word:
    return type.compare("uno", a, a)


def _isinf(type: Float, a: Word) -> Word:
    return abs(type.decode(a)) == math.inf


def _isfinite(type: Float, a: Word) -> Word:
    return abs(type.decode(a)) < math.inf


def _isnormal(type: Float, a: Word) -> Word:
    return _isfinite(type, a) & (abs(type.decode(a)) >= type.smallest_normal)


def _signbit(type: Float, a: Word) -> Word:
    return type.abs(a) != a


TESTS: dict[str, Callable[..., Word]] = {
    "isequal": partial(_compare, "oeq"),
    "isnotequal": partial(_compare, "une"),
    "isgreater": partial(_compare, "ogt"),
    "isgreaterequal": partial(_compare, "oge"),
    "isless": partial(_compare, "olt"),
    "islessequal": partial(_compare, "ole"),
    "islessgreater": partial(_compare, "one"),
    "isordered": partial(_compare, "ord"),
    "isunordered": partial(_compare, "uno"),
    "isfinite": _isfinite,
    "isinf": _isinf,
    "isnan": _isnan,
    "isnormal": _isnormal,
    "signbit": _signbit,
}


def fpclass(type: Float, a: Word, accepted: Word) -> Word:
    """LLVM gives bits 0 and 1 to signalling and quiet NaN, and 2 to 9 to the rest in order."""
    size, quiet = type.abs(a), type.encode(math.nan)
    rank = where(_isinf(type, a), 3, where(_isnormal(type, a), 2, where(size != 0, 1, 0)))
    place = where(_signbit(type, a), 5 - rank, 6 + rank)
    place = where(_isnan(type, a), where(size >= quiet, 1, 0), place)
    return ((accepted >> place) & 1) != 0


def select(deciding: int, a: Word, b: Word, condition: Word) -> Word:
    """`b` if any of the `deciding` bits of the condition is set."""
    return where((condition & deciding) != 0, b, a)


def bitselect(a: Word, b: Word, chosen: Word) -> Word:
    return a ^ ((a ^ b) & chosen)


def signs(which: str, bits: int, *words: Word) -> Word:
    """1 if `any` or `all` of the words have their top bit set."""
    return reduce(lambda a, b: a | b if which == "any" else a & b, words) >> (bits - 1)


def shuffle(index: Word, *elements: Word) -> Word:
    chosen, position = elements[0], index % len(elements)
    for k, element in enumerate(elements):
        chosen = where(position == k, element, chosen)
    return chosen
