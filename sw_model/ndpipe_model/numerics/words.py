"""The one kind of value that the model computes with.

A word is an unsigned bit pattern of up to 64 bits. It is a Python `int` where all running
work-items agree, and otherwise a `uint64` array with an element for each. One-bit words are `bool`
in the same way. Python's operators mean the same on both forms, so each operation is written once,
under one rule: a value that may have left the range 0 to 2**64 - 1 is masked before it meets
another word.
"""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Word: TypeAlias = Any
Real: TypeAlias = Any
"""A Python `float` or a `float64` array."""


def mask(bits: int) -> int:
    return (1 << bits) - 1


def where(condition: Word, chosen: Word, otherwise: Word) -> Word:
    if type(condition) is bool:
        return chosen if condition else otherwise
    return np.where(np.asarray(condition), _typed(chosen), _typed(otherwise))


def whole(value: Word | Real) -> Word:
    """A one-bit word as 0 or 1, or a real from 0 up to 2**64 without its fraction."""
    return int(value) if isinstance(value, int | float) else value.astype(np.uint64)


def plain(real: Real) -> Real:
    """NumPy gives infinity or NaN where Python raises, but wraps a lone result in its own type."""
    return float(real) if isinstance(real, float) else real


def any_of(condition: Word) -> bool:
    return condition if type(condition) is bool else bool(condition.any())


def first(word: Word, condition: Word = True) -> int:
    """The value of the first work-item for which `condition` holds."""
    return word if isinstance(word, int) else int(word[np.argmax(condition)])


def _typed(value: Word) -> NDArray[Any]:
    # NumPy would make a bare int an int64, and a mix of that with uint64 a float.
    return np.asarray(value, np.uint64 if type(value) is int else None)
