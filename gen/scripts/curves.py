"""Derives every table, coefficient and constant of the math library.

    python gen/scripts/curves.py

writes them into the package. gen/tests/library/math checks that the files there are the same.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import mpmath

from ndpipe.hw.operators.curve import Curve

mp: Any = mpmath.mp
"""Its own types say that any result may be complex, and none here is."""

PACKAGE = Path(__file__).parents[1] / "ndpipe"
Real = Any
Function = Callable[[Real], Real]

_PRECISION = 128
_PRECISION_OF_TURNS = 1300
"""Covers the largest exponent of a double, and then three words."""


class Fit(NamedTuple):
    """A function on 0 up to 1, and the size of its table."""

    function: Function
    input_bits: int
    index_bits: int
    degree: int
    point: int
    """The result's bits of fraction."""
    exact_at: tuple[float, ...] = ()
    """Inputs at which the result must be the nearest to the true one."""


def _over_x(function: Function, x: Real) -> Real:
    x = x or mp.ldexp(1, -_PRECISION)
    return function(x) / x


def _exp2(x: Real) -> Real:
    return 2 ** (x - 0.5)


def _log(x: Real) -> Real:
    """For the significand 1 + x, which is halved from 1.5 up: its logarithm, over itself less 1."""
    return _over_x(mp.log1p, x if x < 0.5 else (x - 1) / 2)


def _log2(x: Real) -> Real:
    return _log(x) / mp.ln2


def _reciprocal(x: Real) -> Real:
    return (1 if x < 0.5 else 2) / (1 + x)


def _rsqrt(x: Real) -> Real:
    """The input's top bit says that the exponent is odd, and the rest is the fraction."""
    return 1 / mp.sqrt(1 + 2 * x if x < 0.5 else x)


def _sine(x: Real) -> Real:
    """The input is in quarter turns."""
    return _over_x(lambda turns: mp.sinpi(turns / 2), x)


def _levelling(function: Function, reach: int, x: Real) -> Real:
    """An odd function that tends to 1. Below 1 it is divided by its argument."""
    return _over_x(function, x * reach) if x * reach < 1 else function(x * reach)


def _erfc(x: Real) -> Real:
    """The argument runs from -4 up to 12, in two's complement. Adding 2 keeps this positive."""
    return 2 - mp.log(mp.erfc(16 * (x if x < 0.75 else x - 1)), 2)


def _ratio(function: Function, reach: float, x: Real) -> Real:
    """The input is a sign, and then a size below `reach`."""
    return _over_x(function, (x if x < 0.5 else 0.5 - x) * 2 * reach)


def _near_zero(function: Function) -> Fit:
    return Fit(partial(_ratio, function, 1 / 16), 23, 4, 2, 28, (0, 0.5))


def _near_zero_double(function: Function, index_bits: int) -> Fit:
    return Fit(partial(_ratio, function, 1 / 2), 57, index_bits, 5, 58, (0, 0.5))


def _lgamma(x: Real) -> Real:
    """The input is an exponent of 5 bits and a fraction. The zeros at 1 and 2 are divided out."""
    scale = 2 ** int(32 * x)
    w = scale * (1 + mp.frac(32 * x))
    return mp.loggamma(w) / ((w - 1) * (w - 2)) * scale


def _lgamma_double(x: Real) -> Real:
    """From 1 up to 5, with the zeros at 1 and 2 divided out."""
    w = 1 + 4 * x
    return mp.loggamma(w) / ((w - 1) * (w - 2))


def _stirling(x: Real) -> Real:
    """For w = 4 / x: what log(gamma(w)) has beyond (w - 1/2) log(w) - w."""
    w = 4 / x
    return mp.loggamma(w) - (w - 0.5) * mp.log(w) + w


FITS = {
    "exp2": Fit(_exp2, 24, 6, 2, 26, (0.5,)),
    "exp2_fine": Fit(_exp2, 32, 7, 3, 33, (0.5,)),
    "exp2_double": Fit(_exp2, 56, 8, 4, 57, (0.5,)),
    "log": Fit(_log, 23, 6, 2, 26),
    "log2": Fit(_log2, 23, 6, 2, 26),
    "log2_fine": Fit(_log2, 33, 7, 3, 33),
    "log2_double": Fit(_log2, 52, 8, 5, 62),
    "reciprocal": Fit(_reciprocal, 33, 7, 3, 33, (0,)),
    "rsqrt": Fit(_rsqrt, 24, 8, 2, 26, (0,)),
    "rsqrt_fine": Fit(_rsqrt, 34, 8, 3, 33, (0,)),
    "sine": Fit(_sine, 26, 8, 2, 28),
    "sine_double": Fit(_sine, 57, 8, 4, 57),
    "tanh": Fit(partial(_levelling, mp.tanh, 16), 30, 8, 3, 28, (0,)),
    "erf": Fit(partial(_levelling, mp.erf, 4), 28, 6, 3, 28),
    "erfc": Fit(_erfc, 30, 8, 3, 26, (0,)),
    "atan": Fit(partial(_over_x, mp.atan), 27, 5, 3, 28, (0,)),
    "asin": Fit(lambda x: _over_x(mp.asin, x / 2), 27, 5, 3, 28, (0,)),
    "expm1": _near_zero(mp.expm1),
    "log1p": _near_zero(mp.log1p),
    "asinh": _near_zero(mp.asinh),
    "atanh": _near_zero(mp.atanh),
    "lgamma": Fit(_lgamma, 38, 8, 6, 33),
    "reciprocal_double": Fit(_reciprocal, 62, 7, 6, 62, (0,)),
    "rsqrt_double": Fit(_rsqrt, 59, 8, 6, 58, (0,)),
    "erf_double": Fit(partial(_levelling, mp.erf, 8), 58, 8, 6, 56),
    "erfc_double": Fit(lambda x: mp.erfc(32 * x) * mp.exp((32 * x) ** 2), 60, 8, 9, 60, (0,)),
    "atan_double": Fit(partial(_over_x, mp.atan), 56, 7, 5, 57, (0,)),
    "asin_double": Fit(lambda x: _over_x(mp.asin, x / 2), 56, 7, 5, 57, (0,)),
    "expm1_double": _near_zero_double(mp.expm1, 6),
    "log1p_double": _near_zero_double(mp.log1p, 8),
    "asinh_double": _near_zero_double(mp.asinh, 7),
    "atanh_double": _near_zero_double(mp.atanh, 8),
    "lgamma_double": Fit(_lgamma_double, 58, 8, 6, 58),
    "stirling_double": Fit(_stirling, 54, 6, 4, 58),
}

TURNS = {"turns": (8, 23, (64, 25)), "turns_double": (11, 52, (64, 64, 52))}
"""For each format: its bits of exponent and of fraction, and the bits kept of each word."""

CONSTANTS: dict[str, Callable[[], Real]] = {
    "PI": lambda: +mp.pi,
    "ONE_OVER_PI": lambda: 1 / mp.pi,
    "ONE_THIRD": lambda: mp.mpf(1) / 3,
    "LN_2": lambda: +mp.ln2,
    "LOG2_E": lambda: 1 / mp.ln2,
    "LOG2_10": lambda: mp.ln10 / mp.ln2,
    "LOG10_2": lambda: mp.ln2 / mp.ln10,
}


@cache
def _interpolation(degree: int) -> tuple[list[Real], list[list[Real]]]:
    """Chebyshev's nodes about 0, and the matrix from the values there to the coefficients."""
    count = degree + 1
    nodes = [mp.cospi(mp.mpf(2 * k + 1) / (2 * count)) / 2 for k in range(count)]
    powers = mp.matrix([[node**power for power in range(count)] for node in nodes])
    return nodes, mp.inverse(powers).tolist()


def fitted(fit: Fit) -> Curve:
    nodes, weights = _interpolation(fit.degree)
    count = 1 << fit.index_bits

    def scaled(x: Real) -> Real:
        return mp.ldexp(fit.function(x), fit.point)

    samples = [[scaled((index + 0.5 + node) / count) for node in nodes] for index in range(count)]
    true = [[mp.fdot(line, values) for line in weights] for values in samples]

    # Horner's rule drops bits of each product and of some sums. Half of what it can drop is added.
    biases = [0.5] * fit.degree + [0.0]
    draft = Curve(fit.input_bits, [[int(c) for c in row] for row in true])
    for power, step in draft.steps.items():
        biases[power] += ((1 << step.cut) - 1) / 2
    rows = [[int(mp.nint(c + bias)) for c, bias in zip(row, biases, strict=True)] for row in true]

    for x in fit.exact_at:
        given = Curve(fit.input_bits, rows)(int(x * 2**fit.input_bits))
        rows[int(x * count)][0] += int(mp.nint(scaled(mp.mpf(x)))) - given
    return Curve(fit.input_bits, rows)


def turns(exponent_bits: int, fraction_bits: int, word: int, bits: int) -> Curve:
    """For every eighth exponent: one word of the fraction of a turn that an ulp of angle makes."""
    least = 1 - (1 << exponent_bits - 1) - fraction_bits
    with mp.workprec(_PRECISION_OF_TURNS):
        per_radian = 1 / (2 * mp.pi)
        rows = [
            [int(mp.ldexp(per_radian, least + exponent + 64 * word + bits)) % (1 << bits)]
            for exponent in range(0, 1 << exponent_bits, 8)
        ]
    return Curve(exponent_bits - 3, rows)


def _curves() -> Iterator[tuple[str, Curve, int]]:
    """Each with its name and the place of its point."""
    for name, fit in FITS.items():
        yield name, fitted(fit), fit.point
    for name, (exponent_bits, fraction_bits, words) in TURNS.items():
        for word, bits in enumerate(words):
            yield f"{name}_{word}", turns(exponent_bits, fraction_bits, word, bits), bits


def _constant(name: str, value: Real) -> str:
    fraction, exponent = mp.frexp(value)
    high, low = divmod(int(mp.nint(mp.ldexp(fraction, 72))), 1 << 36)
    return f"#define {name} number({exponent - 1}, 0x{high:09X}, 0x{low:09X})"


def derive() -> dict[Path, str]:
    """The text of each file."""
    files: dict[Path, str] = {}
    header = ["// Written by gen/scripts/curves.py, which says what each curve is.", ""]
    with mp.workprec(_PRECISION):
        header += [*(_constant(name, value()) for name, value in CONSTANTS.items()), ""]
        for name, curve, point in _curves():
            rows = ",\n".join(map(json.dumps, curve.rows))
            text = f'{{"input_bits": {curve.input_bits}, "rows": [\n{rows}\n]}}\n'
            files[PACKAGE / "hw" / "operators" / "curves" / f"{name}.json"] = text
            header.append(f"CURVE({name}, {curve.input_bits}, {point})")
    files[PACKAGE / "library" / "math" / "derived.h"] = "\n".join([*header, ""])
    return files


if __name__ == "__main__":
    for path, contents in derive().items():
        path.write_text(contents, encoding="utf-8")
