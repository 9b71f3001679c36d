"""Moves a request's bytes between their place on the bus and the bottom of a word."""

from __future__ import annotations

from functools import partial

from amaranth import Cat, Const, Module, Mux, Signal, Value

from ndpipe.hw.memory.footprint import Footprint
from ndpipe.hw.memory.logic import register

_QUICK_BITS = 2
"""A shift by a number of more bits than this takes two stages."""


def extraction_stages(footprint: Footprint) -> int:
    """The registers that `extract` puts on the way."""
    return int(footprint.places > 1 << _QUICK_BITS)


def steering(place: Value) -> Value:
    """What a register must hold of a place, to steer `extract`: its bits, then their inverses."""
    return Cat(place, ~place)


def extract(m: Module, footprint: Footprint, beats: Value, steers: Value) -> Value:
    """The bytes of a request in `beats`, in time for a register and a LUT before it.

    `steers` is its place's `steering`. Call it under the condition on which its pipeline moves.
    """
    unit, bits, count = 8 * footprint.pitch, 8 * footprint.bytes, len(steers) // 2
    place, inverse = steers[:count], steers[count:]
    shifted_down = partial(_shifted_down, paired=footprint.bus.lut_inputs == 4)
    if not extraction_stages(footprint):
        return shifted_down(beats, steers, unit, bits)
    fine = count // 2
    kept = bits + (unit << fine) - unit
    nearer, rest = register(kept, "nearer"), register(2 * fine, "fine_place")
    m.d.sync += [
        nearer.eq(shifted_down(beats, Cat(place[fine:], inverse[fine:]), unit << fine, kept)),
        rest.eq(Cat(place[:fine], inverse[:fine])),
    ]
    return shifted_down(nearer, rest, unit, bits)


def beside_extraction(m: Module, footprint: Footprint, flags: Value) -> Value:
    """`flags`, as late as what `extract` gives."""
    if not extraction_stages(footprint):
        return flags
    later = Signal(len(flags), name="extracting")
    m.d.sync += later.eq(flags)
    return later


def _shifted_down(value: Value, steers: Value, unit: int, bits: int, *, paired: bool) -> Value:
    """The low `bits` of `value >> place * unit`. Long moves come first, so the levels narrow."""
    count = left = len(steers) // 2
    while left:
        ways = 4 if paired and left > 1 else 2
        left -= ways // 2
        step = unit << left
        kept = bits + step - unit
        choices = [Cat(value, Const(0, ways * step))[k * step :][:kept] for k in range(ways)]
        if ways == 2:
            value = Mux(steers[left], *reversed(choices))
        else:
            value = _one_of_four(choices, steers[left], steers[left + 1], steers[count + left + 1])
    return value[:bits]


def _one_of_four(choices: list[Value], low: Value, high: Value, not_high: Value) -> Value:
    """In two 4-input LUTs a bit, where a tree takes three.

    The first gives one of the lower two choices, or else passes `low` on to the second. Synthesis
    would make the tree again if it could see that `not_high` is the inverse of `high`.
    """
    a, b, c, d = choices
    first = Mux(high, low.replicate(len(a)), Mux(low, b, a))
    return Mux(not_high, first, c ^ (first & (c ^ d)))


def rotated_down(footprint: Footprint, beat: Value, steers: Value) -> Value:
    """A beat, turned so that the place with this `steering` comes first."""
    paired = footprint.bus.lut_inputs == 4
    return _shifted_down(Cat(beat, beat), steers, 8 * footprint.pitch, len(beat), paired=paired)


def rotated_up(value: Value, amount: Value, unit: int, bits: int) -> Value:
    """`value`, in a ring of `bits`, turned by `amount * unit`."""
    value = Cat(value, Const(0, bits - len(value)))
    for k in range(len(amount)):
        if (unit << k) % bits:
            value = Mux(amount[k], value.rotate_left(unit << k), value)
    return value
