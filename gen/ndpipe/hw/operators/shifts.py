"""Counting leading zeros, and the shifts that align and normalise significands."""

from collections.abc import Mapping, Sequence

from amaranth import Cat, Mux, Value
from amaranth.utils import ceil_log2

from .pipeline import Pipeline

_GROUP = 8
"""Two levels of LUTs count the leading zeros of this many bits."""


def _level(p: Pipeline, bits: int) -> int:
    """A step of a shifter whose distance is there early. A wide one has long wires."""
    return p.delays.lut + bits // 24


def _join(p: Pipeline, groups: Sequence[Value]) -> Value:
    """From the highest group down. Each is a count of leading zeros, then whether it is empty."""
    if len(groups) == 1:
        return groups[0]
    half = 1 << (ceil_log2(len(groups)) - 1)
    upper, lower = _join(p, groups[:half]), _join(p, groups[half:])
    passed = upper[-1]
    return p.wire("count", Cat(Mux(passed, lower[:-1], upper[:-1]), passed, passed & lower[-1]))


def count_zeros(p: Pipeline, *names: str) -> None:
    """For values of one width, sets `p[name + "_empty"]` and, if not that, `p[name + "_zeros"]`."""
    bits = len(p[names[0]])
    starts = range(0, bits, _GROUP)
    p.spend(2 * p.delays.lut)
    for name in names:
        clear = [*p.wire("clear", ~p[name])][::-1]
        for start in starts:
            p[f"{name}_group{start}"] = _join(p, clear[start : start + _GROUP])
    p.spend(p.delays.lut * ceil_log2(len(starts)))
    for name in names:
        joined = _join(p, [p[f"{name}_group{start}"] for start in starts])
        p[f"{name}_zeros"], p[f"{name}_empty"] = joined[:-1], joined[-1]


def shift_out_zeros(p: Pipeline, exponents: Mapping[str, str], *, loose: bool = False) -> None:
    """Shifts each value left by `p[name + "_zeros"]`, and takes that from the exponent it maps to.

    A `loose` shift leaves out the step of one place, and counts it in the exponent as if made.
    """
    first = next(iter(exponents))
    bits, places = len(p[first]), range(loose, len(p[f"{first}_zeros"]))
    # Long steps come first, since a count's high bits settle a level before its low ones.
    for place in reversed(places):
        delay = p.delays.select(bits) - p.delays.lut if place == places[-1] else _level(p, bits)
        p.spend(
            delay,
            alone=p.delays.select(bits)
            if place > loose
            else p.delays.chain(len(p[exponents[first]])),
        )
        for name in exponents:
            value = p[name]
            p[name] = Mux(p[f"{name}_zeros"][place], value.shift_left(1 << place)[:bits], value)
    for name, exponent in exponents.items():
        zeros = p[f"{name}_zeros"]
        p[exponent] -= Cat(1, zeros[1:]) if loose else zeros


def normalise(p: Pipeline, exponents: Mapping[str, str], *, loose: bool = False) -> None:
    """Shifts each value left until its top bit is set or, if `loose`, one of its top two."""
    count_zeros(p, *exponents)
    shift_out_zeros(p, exponents, loose=loose)


def shift_right(p: Pipeline, name: str, distance: str) -> None:
    """Keeps the width."""
    bits, places = len(p[name]), range(len(p[distance]))
    for place in reversed(places):
        first = p.delays.select(bits)
        p.spend(first if place == places[-1] else _level(p, bits), alone=first)
        p[name] = Mux(p[distance][place], p[name][1 << place :], p[name])


def shift_right_sticky(p: Pipeline, name: str, distance: str) -> None:
    """Keeps the width. Bit 0 of the result is set if any bit reached or passed it."""
    bits, places = len(p[name]), range(len(p[distance]))
    for place in reversed(places):
        p.reserve(p.delays.tree((1 << place) + 2))  # For the bits that fall into the sticky one.
        p.spend(
            p.delays.select(bits) if place == places[-1] else _level(p, bits),
            alone=p.delays.select(bits),
        )
        moves, sticky, value = p[distance][place], p[name][0], p[name][1:]
        sticky |= moves & value[: 1 << place].any()
        p[name] = Cat(sticky, Mux(moves, value[1 << place :], value))
