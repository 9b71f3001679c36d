"""The math functions. Values come from NumPy and C, never from the hardware's library.

A function is computed in a wider type and then rounded. Where OpenCL allows an error of some ulps,
the hardware may therefore differ from the model. Everywhere else the two agree bit for bit.
"""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from ndpipe_model.numerics.floats import Float
from ndpipe_model.numerics.words import Real, Word, mask, where

_C = ctypes.CDLL(None)
_INT_MAX = mask(31)
_QUOTIENT_BITS = 7
_FRACTION_BITS = {16: 10, 32: 23, 64: 52}
_WIDER: dict[int, Any] = {16: np.float64, 32: np.float64, 64: np.longdouble}
_pick: Callable[..., Real] = np.where
"""For reals. NumPy's own overloads leave the type checker with no result type."""


def _each(function: Callable[..., float]) -> Callable[..., Real]:
    return np.vectorize(function, otypes=[np.float64])


def _pi(like: Real) -> Real:
    return 4 * np.arctan(like.dtype.type(1))


def _half_turns(x: Real, quarters: int) -> Real:
    """sin(pi * x + quarters * pi / 2) for x from 0 up. The reduction is exact, and a zero is +0."""
    turn = np.fmod(x, 2)
    nearest = np.rint(2 * turn)
    angle, quadrant = _pi(x) * (turn - nearest / 2), (nearest + quarters) % 4
    size = _pick(quadrant % 2 == 1, np.cos(angle), np.sin(angle))
    return _pick(quadrant >= 2, -size, size) + 0.0


def _sinpi(x: Real) -> Real:
    return _half_turns(abs(x), 0) * np.copysign(1, x)


def _cospi(x: Real) -> Real:
    return _half_turns(abs(x), 1)


def _tanpi(x: Real) -> Real:
    return _sinpi(x) / _cospi(x)


def _over_pi(function: Callable[..., Real], *args: Real) -> Real:
    return function(*args) / _pi(args[0])


def _rsqrt(x: Real) -> Real:
    return 1 / np.sqrt(x)


def _powr(x: Real, y: Real) -> Real:
    """As exp(y * log(x)), so it is NaN wherever that product is."""
    return _pick(np.isnan(y * np.log(x)), np.nan, np.power(abs(x), y))


def _rootn(x: Real, n: Real) -> Real:
    size: Real = np.power(abs(x), 1 / n)
    odd = n % 2 == 1
    undefined = (n == 0) | ((x < 0) & ~odd)
    return _pick(undefined, np.nan, _pick(odd, np.copysign(size, x), size))


def _from_c(name: str) -> Callable[..., Real]:
    """Python's own gamma functions lose digits near 1 and 2, so this is C's, on `long double`."""
    prototype = ctypes.CFUNCTYPE(ctypes.c_longdouble, ctypes.c_longdouble)
    function = prototype((f"{name}l", _C))

    def call(x: float) -> float:
        return function(float(x))

    return _each(call)


TRUE_VALUES: dict[str, Callable[..., Real]] = {
    "acos": np.arccos,
    "acosh": np.arccosh,
    "acospi": partial(_over_pi, np.arccos),
    "asin": np.arcsin,
    "asinh": np.arcsinh,
    "asinpi": partial(_over_pi, np.arcsin),
    "atan": np.arctan,
    "atan2": np.arctan2,
    "atan2pi": partial(_over_pi, np.arctan2),
    "atanh": np.arctanh,
    "atanpi": partial(_over_pi, np.arctan),
    "cbrt": np.cbrt,
    "cos": np.cos,
    "cosh": np.cosh,
    "cospi": _cospi,
    "erf": _each(math.erf),
    "erfc": _each(math.erfc),
    "exp": np.exp,
    "exp10": partial(np.power, 10),
    "exp2": np.exp2,
    "expm1": np.expm1,
    "hypot": np.hypot,
    "lgamma": _from_c("lgamma"),
    "log": np.log,
    "log10": np.log10,
    "log1p": np.log1p,
    "log2": np.log2,
    "pow": np.power,
    "pown": np.power,
    "powr": _powr,
    "rootn": _rootn,
    "rsqrt": _rsqrt,
    "sin": np.sin,
    "sinh": np.sinh,
    "sinpi": _sinpi,
    "tan": np.tan,
    "tanh": np.tanh,
    "tanpi": _tanpi,
    "tgamma": _from_c("tgamma"),
}
"""The functions that may be inexact, on arrays of the wider type."""


def _real(kind: Float, word: Word) -> Real:
    """Always of a NumPy type, which gives infinity or NaN where Python would raise."""
    return np.asarray(kind.decode(word))


def _integer(word: Word) -> Real:
    """An `int` as a real."""
    return np.asarray(word ^ 1 << 31, np.float64) - (1 << 31)


def _rounded(kind: Float, real: Real) -> Word:
    return kind.encode(real.astype(np.float64, copy=False) if np.ndim(real) else float(real))


def _int_word(real: Real) -> Word:
    if not np.ndim(real):
        return int(real) & mask(32)
    return real.astype(np.int64).astype(np.uint64) & mask(32)


def true_value(name: str, kind: Float, *words: Word) -> Real:
    """One of TRUE_VALUES, before it is rounded."""
    if name in ("pown", "rootn"):
        reals = [_real(kind, words[0]), _integer(words[1])]
    else:
        reals = [_real(kind, word) for word in words]
    # Multiplying quietens a signalling NaN, which C libraries treat apart in pow and hypot.
    return TRUE_VALUES[name](*(real.astype(_WIDER[kind.bits]) * 1 for real in reals))


def _inexact(name: str, kind: Float, *words: Word) -> Word:
    return _rounded(kind, true_value(name, kind, *words))


def _exact(function: Callable[..., Real], kind: Float, *words: Word) -> Word:
    return _rounded(kind, function(*(_real(kind, word) for word in words)))


def _round(x: Real) -> Real:
    whole = np.trunc(x)
    return whole + np.copysign(abs(x - whole) >= 0.5, x)


def _fdim(x: Real, y: Real) -> Real:
    return _pick(x <= y, 0.0, x - y)


def _logb(x: Real) -> Real:
    ordinary = np.isfinite(x) & (x != 0)
    return _pick(ordinary, np.frexp(x)[1] - 1.0, _pick(x == 0, -np.inf, abs(x)))


def _ilogb(kind: Float, x: Word) -> Word:
    power = _logb(_real(kind, x))
    return _int_word(_pick(np.isnan(power), _INT_MAX, np.clip(power, ~_INT_MAX, _INT_MAX)))


def _ldexp(kind: Float, x: Word, n: Word) -> Word:
    return _rounded(kind, np.ldexp(_real(kind, x), _integer(n).astype(np.int32)))


def _divide_to_nearest(x: Real, y: Real) -> tuple[Real, Real]:
    """The remainder, and the low bits of the quotient with its sign."""
    step = abs(y)
    near = np.fmod(abs(x), step * (1 << _QUOTIENT_BITS))
    rest = np.fmod(near, step)
    count = np.rint((near - rest) / step)
    up = (rest > step - rest) | ((rest == step - rest) & (count % 2 == 1))
    sign = np.copysign(1, x)
    quotient = (count + up) % (1 << _QUOTIENT_BITS) * sign * np.copysign(1, y)
    return _pick(up, rest - step, rest) * sign, _pick(np.isnan(rest), 0, quotient)


def _remainder(x: Real, y: Real) -> Real:
    return _divide_to_nearest(x, y)[0]


def _fused_double(a: float, b: float, c: float) -> float:
    if not (math.isfinite(a) and math.isfinite(b) and a and b):
        return a * b + c
    if not math.isfinite(c):
        return c
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    try:
        return float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf


def _fused_float(a: Real, b: Real, c: Real) -> Real:
    """The product is exact. An inexact sum is made odd, so that it can be rounded again."""
    product = a * b
    total = np.asarray(product + c)
    from_c = total - product
    lost = (product - (total - from_c)) + (c - from_c)
    moves = (abs(lost) > 0) & (total.view(np.uint64) & 1 == 0)
    return _pick(moves, np.nextafter(total, np.copysign(np.inf, lost)), total)


def _fma(kind: Float, *words: Word) -> Word:
    return _exact(_fused_float if kind.bits < 64 else _each(_fused_double), kind, *words)


def _sign_bit(kind: Float) -> int:
    return 1 << (kind.bits - 1)


def _infinity(kind: Float) -> int:
    return mask(kind.bits - 1) ^ mask(_FRACTION_BITS[kind.bits])


def _is_nan(kind: Float, x: Word) -> Word:
    return kind.abs(x) > _infinity(kind)


def _copysign(kind: Float, x: Word, y: Word) -> Word:
    return kind.abs(x) | (y & _sign_bit(kind))


def _nan(kind: Float, code: Word) -> Word:
    return kind.encode(math.nan) | (code & mask(_FRACTION_BITS[kind.bits]))


def _rank(kind: Float, x: Word) -> Word:
    """Orders numbers by their bits, so -0 is below +0 and no subnormal is flushed."""
    return where(x >= _sign_bit(kind), x ^ mask(kind.bits), x | _sign_bit(kind))


def _choose(kind: Float, x: Word, y: Word, *, most: bool, by_size: bool) -> Word:
    low, high = (x, y) if most else (y, x)
    better = _rank(kind, low) < _rank(kind, high)
    if by_size:
        better = where(kind.abs(x) == kind.abs(y), better, kind.abs(low) < kind.abs(high))
    return where(_is_nan(kind, y), x, where(better | _is_nan(kind, x), y, x))


def _nextafter(kind: Float, x: Word, y: Word) -> Word:
    start, goal = _real(kind, x), _real(kind, y)
    narrow = np.dtype(f"f{kind.bits // 8}")
    following: Real = np.nextafter(start.astype(narrow), goal.astype(narrow))
    if not kind.decode(1):
        # With subnormals flushed, the number after zero is the least normal one.
        least: Real = np.finfo(np.float32).tiny
        following = _pick(start == 0, np.copysign(least, goal), following)
    following = _pick(np.isnan(goal) | (start == goal), goal, following)
    return _rounded(kind, following)


def _fract(kind: Float, x: Word) -> tuple[Word, Word]:
    real = _real(kind, x)
    whole = np.floor(real)
    below_one = 1 - 0.5 ** (_FRACTION_BITS[kind.bits] + 1)
    part: Real = np.minimum(real - whole, below_one)
    part = _pick(np.isinf(real) | (real == 0), np.copysign(0, real), part)
    return _rounded(kind, part), _rounded(kind, whole)


def _modf(kind: Float, x: Word) -> tuple[Word, Word]:
    part, whole = np.modf(_real(kind, x))
    return _rounded(kind, part), _rounded(kind, whole)


def _frexp(kind: Float, x: Word) -> tuple[Word, Word]:
    part, power = np.frexp(_real(kind, x))
    return _rounded(kind, part), _int_word(_pick(np.isfinite(part), power, 0))


def _remquo(kind: Float, x: Word, y: Word) -> tuple[Word, Word]:
    rest, quotient = _divide_to_nearest(_real(kind, x), _real(kind, y))
    return _rounded(kind, rest), _int_word(quotient)


def _sincos(kind: Float, x: Word) -> tuple[Word, Word]:
    return _inexact("sin", kind, x), _inexact("cos", kind, x)


def _lgamma_r(kind: Float, x: Word) -> tuple[Word, Word]:
    """The sign is 0 where the gamma function has none."""
    real = _real(kind, x)
    sign = _pick(real > 0, 1, np.nan_to_num(np.sign(_sinpi(real))))
    return _inexact("lgamma", kind, x), _int_word(sign)


def _recip(kind: Float, x: Word) -> Word:
    return kind.divide(kind.encode(1.0), x)


_EXACT: dict[str, Callable[..., Real]] = {
    "ceil": np.ceil,
    "fdim": _fdim,
    "floor": np.floor,
    "fmod": np.fmod,
    "logb": _logb,
    "remainder": _remainder,
    "rint": np.rint,
    "round": _round,
    "trunc": np.trunc,
}
_ALSO_NATIVE = (
    "cos",
    "exp",
    "exp2",
    "exp10",
    "log",
    "log2",
    "log10",
    "powr",
    "rsqrt",
    "sin",
    "tan",
)
_NATIVE: dict[str, Callable[..., Word]] = {
    **{name: partial(_inexact, name) for name in _ALSO_NATIVE},
    "divide": Float.divide,
    "recip": _recip,
    "sqrt": Float.sqrt,
}

FUNCTIONS: dict[str, Callable[..., Word]] = {
    **{name: partial(_inexact, name) for name in TRUE_VALUES},
    **{name: partial(_exact, function) for name, function in _EXACT.items()},
    **{f"{form}_{name}": each for form in ("native", "half") for name, each in _NATIVE.items()},
    "copysign": _copysign,
    "fma": _fma,
    "fmax": partial(_choose, most=True, by_size=False),
    "fmin": partial(_choose, most=False, by_size=False),
    "ilogb": _ilogb,
    "ldexp": _ldexp,
    "maxmag": partial(_choose, most=True, by_size=True),
    "minmag": partial(_choose, most=False, by_size=True),
    "nan": _nan,
    "nextafter": _nextafter,
}
"""Each is given the floating-point type of the call, then a word for each argument."""

WITH_POINTER: dict[str, Callable[..., tuple[Word, Word]]] = {
    "fract": _fract,
    "frexp": _frexp,
    "lgamma_r": _lgamma_r,
    "modf": _modf,
    "remquo": _remquo,
    "sincos": _sincos,
}
"""These give the result, and then what the pointer in the last argument gets."""
