"""Operands that reach the corners of arithmetic, as arrays of bit patterns."""

import itertools

import numpy as np

U64 = np.uint64


def uniform(rng, bits, count):
    return rng.integers(0, 1 << bits, count, dtype=U64)


def _ones(lengths):
    return ~(~U64(0) << lengths.astype(U64))  # NumPy defines a shift by 64 to give 0.


def _mix(rng, *choices):
    """For each position, the element of one of the arrays at random."""
    return np.choose(rng.integers(0, len(choices), len(choices[0])), choices)


def patterned(rng, bits, count):
    """Random bits broken by runs of zeros or ones, which make ties and long carries."""
    noise = uniform(rng, bits, count)
    low, high = (_ones(rng.integers(0, bits + 1, count)) for _ in range(2))
    run = low ^ high
    mask = U64((1 << bits) - 1)
    return _mix(rng, noise, noise & ~low, noise | low, noise & ~run, noise | run, run, run ^ mask)


def as_floats(format, patterns):
    size = format.bits // 8
    return patterns.astype(f"u{size}").view(f"f{size}")


def _as_patterns(format, numbers):
    size = format.bits // 8
    return numbers.astype(f"f{size}").view(f"u{size}").astype(U64)


def _edge_exponents(format):
    top, bias, precision = 2 * format.bias + 1, format.bias, format.precision
    powers = [-1, 0, 1, precision, -precision, -precision - 1, 7, 8, 30, 31, 32, 62, 63, 64]
    # Where the half and single formats overflow, turn subnormal and run out.
    powers += [15, 16, -14, -15, -24, -25, -26, 127, 128, -126, -127, -149, -150, -151]
    exponents = {0, 1, 2, precision, top - 2, top - 1, top, *(bias + power for power in powers)}
    return sorted(exponent for exponent in exponents if 0 <= exponent <= top)


def float_edges(format):
    half = 1 << (format.fraction - 1)
    fractions = [0, 1, half, 2 * half - 2, 2 * half - 1]
    fields = itertools.product([0, 1], _edge_exponents(format), fractions)
    return np.array([(s << format.exponent | e) << format.fraction | f for s, e, f in fields], U64)


def integer_edges(bits):
    """As Python integers, for any width."""
    near = [(1 << place) + step for place in range(bits) for step in (-1, 0, 1)]
    return sorted({sign * value % (1 << bits) for value in near for sign in (1, -1)})


def _floats(rng, format, exponents):
    count = len(exponents)
    field = np.clip(exponents, 0, 2 * format.bias + 1).astype(U64)
    head = uniform(rng, 1, count) << U64(format.exponent) | field
    return head << U64(format.fraction) | patterned(rng, format.fraction, count)


def _nudged(rng, format, patterns):
    steps = rng.integers(-2, 3, len(patterns)).astype(U64)
    return (patterns + steps) & U64((1 << format.bits) - 1)


def random_floats(rng, format, count):
    anywhere = rng.integers(0, 2 * format.bias + 2, count)
    edge = rng.choice(_edge_exponents(format), count)
    integral = format.bias + rng.integers(-2, 66, count)
    exponents = _mix(rng, anywhere, edge, edge + rng.integers(-12, 13, count), integral)
    shaped = _floats(rng, format, exponents)
    return np.where(rng.random(count) < 0.25, uniform(rng, format.bits, count), shaped)


def random_radicands(rng, format, count):
    """Mostly positive, and often next to the square of a number or of a point between two."""
    with np.errstate(all="ignore"):
        any_floats = random_floats(rng, format, count)
        positive = any_floats & U64((1 << (format.bits - 1)) - 1)
        root = np.sqrt(as_floats(format, positive))
        between = root.astype(np.longdouble) + np.spacing(root) * rng.choice([0, 0.5], count)
        squares = _nudged(rng, format, _as_patterns(format, between * between))
    return _mix(rng, any_floats, positive, positive, squares)


def random_float_pairs(rng, format, count):
    """Pairs that are unrelated, close, cancelling, or aimed at a result that is hard to round."""
    a = random_floats(rng, format, count)
    exponent = (a >> U64(format.fraction)).astype(np.int64) & (2 * format.bias + 1)
    reach = format.precision + 4
    close = _floats(rng, format, exponent + rng.integers(-reach, reach + 1, count))
    closer = _floats(rng, format, exponent + rng.integers(-1, 2, count))
    cancelling = _nudged(rng, format, a ^ uniform(rng, 1, count) << U64(format.bits - 1))

    ends = rng.choice([0, 0, 1, 2 * format.bias], count)
    x, result = as_floats(format, a), as_floats(format, _floats(rng, format, ends))
    with np.errstate(all="ignore"):
        aimed = _mix(rng, result / x, result / x, x / result, x / result, result - x)
    aimed = _nudged(rng, format, _as_patterns(format, aimed))
    unrelated = random_floats(rng, format, count)
    noise = uniform(rng, format.bits, count)
    return a, _mix(rng, noise, unrelated, close, closer, cancelling, aimed, aimed)


def random_float_triples(rng, format, count):
    """Factors, with an addend that is unrelated, overlaps the product, or cancels it."""
    a, b = random_float_pairs(rng, format, count)
    with np.errstate(all="ignore"):
        opposite = _as_patterns(format, -as_floats(format, a) * as_floats(format, b))
    exponent = (opposite >> U64(format.fraction)).astype(np.int64) & (2 * format.bias + 1)
    reach = 2 * format.precision + 4
    close = _floats(rng, format, exponent + rng.integers(-reach, reach + 1, count))
    unrelated = random_floats(rng, format, count)
    return a, b, _mix(rng, unrelated, close, close, opposite, _nudged(rng, format, opposite))


def random_integers(rng, bits, count):
    """Of every magnitude and both signs."""
    values = patterned(rng, bits, count)
    shortened = values >> rng.integers(0, bits, count).astype(U64)
    return _mix(rng, values, shortened, -shortened & U64((1 << bits) - 1))
