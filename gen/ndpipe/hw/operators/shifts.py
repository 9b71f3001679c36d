"""Counting leading zeros, and the shifts that align and normalise significands."""

from amaranth import Cat, Const, Mux, Value
from amaranth.utils import ceil_log2

from .pipeline import Pipeline

# Up to this width, counting leading zeros shares a stage with an addition or a shift.
NARROW_BITS = 32


def leading_zeros(value: Value) -> Value:
    """The number of zeros above the highest one. It means nothing for a value of zero."""
    if len(value) == 1:
        return Const(0, 0)
    half = 1 << (ceil_log2(len(value)) - 1)
    upper, lower = value[-half:], value[:-half]
    empty = ~upper.any()
    return Cat(Mux(empty, leading_zeros(lower), leading_zeros(upper)), empty)


def shift_left(p: Pipeline, value: Value, amount: Value) -> Value:
    """Keeps the width. Long steps come first, since a count's high bits settle first."""
    for bit in reversed(range(len(amount))):
        value = p.wire("shifted", Mux(amount[bit], value.shift_left(1 << bit)[: len(value)], value))
    return value


def shift_right_sticky(p: Pipeline, value: Value, amount: Value) -> Value:
    """Keeps the width. Bit 0 of the result is set if any bit reached or passed it."""
    sticky, value = value[0], value[1:]
    for bit in reversed(range(len(amount))):
        sticky |= amount[bit] & value[: 1 << bit].any()
        value = p.wire("shifted", Mux(amount[bit], value[1 << bit :], value))
    return Cat(sticky, value)


def normalise_steps(bits: int) -> int:
    """How many stages `normalise` ends for values of this width."""
    return int(bits > NARROW_BITS)


def normalise(p: Pipeline, *names: str) -> None:
    """Shifts each named value left until its top bit is set, by `p[name + "_zeros"]` places."""
    for name in names:
        p[f"{name}_zeros"] = leading_zeros(p[name])
    if normalise_steps(len(p[names[0]])):
        p.step()
    for name in names:
        p[name] = shift_left(p, p[name], p[f"{name}_zeros"])
