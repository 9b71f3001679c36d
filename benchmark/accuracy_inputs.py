"""The inputs of accuracy.py: edge cases, and then random numbers where each function is hard."""

from __future__ import annotations

import numpy as np

WITH_INTEGER = ("ldexp", "pown", "rootn")
_BINARY = (
    "atan2 atan2pi copysign fdim fmax fmin fmod hypot maxmag minmag native_divide nextafter "
    "pow powr remainder remquo"
)
_INTEGERS = [
    0,
    1,
    2,
    3,
    4,
    5,
    23,
    24,
    25,
    127,
    149,
    150,
    254,
    277,
    1074,
    2098,
    2**24 + 1,
    2**31 - 1,
]
# The numbers that come nearest to a multiple of pi / 2, by their width.
_NEAREST_RIGHT_ANGLE = {16: 355.0, 32: 16367173 * 2.0**72, 64: 6381956970095103 * 2.0**797}

Rng = np.random.Generator


def arity(name: str) -> int:
    return 3 if name == "fma" else 2 if name in (*_BINARY.split(), *WITH_INTEGER) else 1


def _words(reals: np.ndarray, bits: int) -> np.ndarray:
    return reals.astype(f"f{bits // 8}").view(f"u{bits // 8}")


def _reals(words: np.ndarray) -> np.ndarray:
    return words.view(f"f{words.itemsize}").astype(np.float64)


def _moved(words: np.ndarray, ulps: np.ndarray) -> np.ndarray:
    return words + ulps.astype(words.dtype)


def _edges(bits: int, arguments: int) -> np.ndarray:
    """Fewer for more arguments, since every combination is tried."""
    limits = np.finfo(f"f{bits // 8}")
    least, tiny, most = map(float, (limits.smallest_subnormal, limits.tiny, limits.max))
    sizes = [0, least, tiny, 1, 1.5, most, np.inf, np.nan]
    if arguments < 3:
        sizes += [0.5, 2, 2.5, 3, 2 * tiny, 1 / limits.eps, 2 / limits.eps]
    if arguments < 2:
        ends = np.array([least, tiny, most])
        sizes += [*abs(np.log(ends)), *abs(np.log2(ends)), *abs(np.log10(ends))]
        sizes += [*np.arange(1, 161) / 4, *np.arange(1, 9) * np.pi / 4, _NEAREST_RIGHT_ANGLE[bits]]
        sizes += [*2.0 ** np.arange(-34, 66), *10.0 ** np.arange(11)]
    words = _words(np.array([*sizes, *np.negative(sizes)]), bits)
    if bits == 16 and arguments == 1:
        words = np.arange(1 << 16, dtype=np.uint16)
    steps = [0] if arguments == 3 else [0, -1, 1]
    return np.unique(_moved(words[:, None], np.array(steps)))


def _random(bits: int, count: int, rng: Rng) -> np.ndarray:
    """Equal shares of: any bits; even over a small range; even in exponent; near a round number."""
    limits = np.finfo(f"f{bits // 8}")
    signs = rng.choice([1.0, -1.0], count, p=[0.6, 0.4])
    reaches = rng.choice([1, 4, 12, 45, 1.2 * limits.maxexp], count)
    multiples = rng.integers(0, 2 ** rng.integers(2, 12, count)) * rng.choice(
        [0.5, np.pi / 2], count
    )
    round_numbers = np.where(rng.random(count) < 0.3, 1, multiples)
    nudges = rng.choice([-1, 1], count) * 2 ** rng.uniform(0, limits.nmant - 1, count)
    shares = [
        rng.integers(0, 1 << bits, count, f"u{bits // 8}"),
        _words(signs * reaches * rng.random(count), bits),
        _words(signs * 2 ** rng.uniform(-30, 34, count), bits),
        _moved(_words(signs * round_numbers, bits), nudges.astype(np.int64)),
    ]
    return np.choose(rng.integers(0, len(shares), count), shares)


def _partner(name: str, args: list[np.ndarray], bits: int, rng: Rng) -> np.ndarray:
    """A next argument that makes a result in range, or one that cancels."""
    x, count = _reals(args[0]), len(args[0])
    limits = np.finfo(f"f{bits // 8}")
    powers = rng.uniform(-1.2, 1.05, count) * limits.maxexp
    if len(args) == 2:
        nudges = rng.integers(-2, 3, count) << rng.integers(0, limits.nmant + 6, count)
        return _moved(_words(-x * _reals(args[1]), bits), nudges)
    if name == "ldexp":
        return powers - np.frexp(x)[1]
    if name == "rootn":
        return rng.integers(-12, 13, count)
    if name.startswith("pow"):
        y = np.nan_to_num(powers / np.log2(abs(x)))
        return y if name == "pown" else _words(np.where(x < 0, np.rint(y), y), bits)
    ratios = np.where(rng.random(count) < 0.3, rng.integers(1, 600, count) / 2, 1.0)
    ratios = np.where(ratios == 1, 2 ** rng.uniform(-14, 14, count), ratios)
    return _words(rng.choice([-1, 1], count) * x / ratios, bits)


def inputs(name: str, bits: int, count: int, rng: Rng) -> list[np.ndarray]:
    """An array of bit patterns for each argument."""
    with np.errstate(all="ignore"):
        edges = [_edges(bits, arity(name))] * arity(name)
        args = [_random(bits, count, rng)]
        while len(args) < len(edges):
            fitting, wild = _partner(name, args, bits, rng), _random(bits, count, rng)
            if name in WITH_INTEGER:
                edges[1] = np.array([*_INTEGERS, *np.invert(_INTEGERS)]).astype(np.uint32)
                fitting = np.clip(fitting, -(2**31), 2**31 - 1).astype(np.int32).view(np.uint32)
                wild = (rng.integers(-(2**31), 2**31, count) >> rng.integers(0, 32, count)).astype(
                    "u4"
                )
            args.append(np.where(rng.random(count) < 0.7, fitting, wild))
    if name in WITH_INTEGER and bits == 16:  # It travels in a word of the type's width.
        edges[1], args[1] = (n.astype(np.int16).astype(np.uint32) for n in (edges[1], args[1]))
    pairs = zip(np.meshgrid(*edges), args, strict=True)
    return [np.concatenate([edge.ravel(), drawn]).astype(np.uint64) for edge, drawn in pairs]
