"""The common and geometric functions, by the formulas that docs/language.md gives.

Each step rounds to the type, so the results are the hardware's bit for bit.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce

import numpy as np

from ndpipe_model.numerics.floats import Float
from ndpipe_model.numerics.words import Real, Word, plain, where

Vector = Sequence[Word]


def _min(type: Float, a: Word, b: Word) -> Word:
    return where(type.compare("olt", b, a), b, a)


def _max(type: Float, a: Word, b: Word) -> Word:
    return where(type.compare("olt", a, b), b, a)


def _clamp(type: Float, a: Word, low: Word, high: Word) -> Word:
    a = where(type.compare("uno", a, a), low, _max(type, a, low))
    return where(type.compare("uno", a, a), high, _min(type, a, high))


def _times(factor: float, type: Float, a: Word) -> Word:
    return type.multiply(a, type.encode(factor))


def _mix(type: Float, a: Word, b: Word, share: Word) -> Word:
    return type.mad(type.subtract(b, a), share, a)


def _step(type: Float, edge: Word, a: Word) -> Word:
    return where(type.compare("olt", a, edge), 0, type.encode(1.0))


def _smoothstep(type: Float, start: Word, end: Word, a: Word) -> Word:
    ratio = type.divide(type.subtract(a, start), type.subtract(end, start))
    t = _clamp(type, ratio, 0, type.encode(1.0))
    return type.multiply(type.multiply(t, t), type.mad(type.encode(-2.0), t, type.encode(3.0)))


def _direction(type: Float, a: Word) -> Word:
    """A zero or a NaN stays as it is."""
    return where(type.compare("one", a, 0), type.encode(plain(np.sign(type.decode(a)))), a)


def _sign(type: Float, a: Word) -> Word:
    return where(type.compare("uno", a, a), 0, _direction(type, a))


COMMON: dict[str, Callable[..., Word]] = {
    "clamp": _clamp,
    "degrees": partial(_times, math.degrees(1)),
    "max": _max,
    "min": _min,
    "mix": _mix,
    "radians": partial(_times, math.radians(1)),
    "sign": _sign,
    "smoothstep": _smoothstep,
    "step": _step,
}


def _dot(type: Float, p: Vector, q: Vector) -> Vector:
    return [reduce(type.add, map(type.multiply, p, q))]


def _cross(type: Float, p: Vector, q: Vector) -> Vector:
    pairs = [(1, 2), (2, 0), (0, 1)]
    three = [type.subtract(type.multiply(p[i], q[j]), type.multiply(p[j], q[i])) for i, j in pairs]
    return [*three, 0][: len(p)]


def _fast_length(type: Float, p: Vector) -> Vector:
    return [type.abs(p[0]) if len(p) == 1 else type.sqrt(*_dot(type, p, p))]


def _levelled(type: Float, p: Vector) -> tuple[Vector, Real]:
    """The vector over a power of two near its largest element, and that power."""
    reals = [type.decode(a) for a in p]
    least = type.smallest_normal
    largest = np.clip(np.fmax(reduce(np.fmax, map(abs, reals)), least), least, 1 / least)
    power = plain(np.ldexp(0.5, np.frexp(largest)[1]))
    shares = [real / power for real in reals]
    if type.flushes:
        shares = [where(abs(share) < least, share * 0.0, share) for share in shares]
    return [type.encode(share) for share in shares], power


def _length(type: Float, p: Vector) -> Vector:
    if len(p) == 1:
        return _fast_length(type, p)
    levelled, power = _levelled(type, p)
    return [type.encode(type.decode(*_fast_length(type, levelled)) * power)]


def _fast_normalize(type: Float, p: Vector) -> Vector:
    if len(p) == 1:
        return [_direction(type, p[0])]
    (length,), one = _fast_length(type, p), type.encode(1.0)
    factor = where(length == 0, one, type.divide(one, length))
    return [type.multiply(a, factor) for a in p]


def _normalize(type: Float, p: Vector) -> Vector:
    if len(p) == 1:
        return _fast_normalize(type, p)
    endless = [abs(type.decode(a)) == math.inf for a in p]
    limits = (
        where(infinite, _direction(type, a), type.multiply(a, 0))
        for a, infinite in zip(p, endless, strict=True)
    )
    any_endless = reduce(lambda a, b: a | b, endless)
    pairs = zip(limits, _levelled(type, p)[0], strict=True)
    return _fast_normalize(type, [where(any_endless, *pair) for pair in pairs])


def _between(length: Callable[..., Vector], type: Float, p: Vector, q: Vector) -> Vector:
    return length(type, list(map(type.subtract, p, q)))


GEOMETRIC: dict[str, Callable[..., Vector]] = {
    "cross": _cross,
    "distance": partial(_between, _length),
    "dot": _dot,
    "fast_distance": partial(_between, _fast_length),
    "fast_length": _fast_length,
    "fast_normalize": _fast_normalize,
    "length": _length,
    "normalize": _normalize,
}
"""Each takes the type and whole vectors."""
