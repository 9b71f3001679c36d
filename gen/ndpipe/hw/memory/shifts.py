"""Moves a request's bytes between their place on the bus and the bottom of a word."""

from __future__ import annotations

from amaranth import Cat, Const, Module, Mux, Signal, Value

from ndpipe.hw.memory.footprint import Footprint
from ndpipe.hw.memory.logic import register

_QUICK_BITS = 2
"""A shift by a number of more bits than this takes two stages."""


def extraction_stages(footprint: Footprint) -> int:
    """The registers that `extract` puts on the way."""
    return int(footprint.places > 1 << _QUICK_BITS)


def extract(m: Module, footprint: Footprint, beats: Value, place: Value) -> Value:
    """The bytes of the request at `place` in `beats`, in time for a register and a LUT before it.

    Call it under the condition on which its pipeline moves.
    """
    unit, bits = 8 * footprint.pitch, 8 * footprint.bytes
    if not extraction_stages(footprint):
        return _shifted_down(beats, place, unit, bits)
    fine = len(place) // 2
    kept = bits + (unit << fine) - unit
    nearer, rest = register(kept, "nearer"), register(fine, "fine_place")
    m.d.sync += [nearer.eq(_shifted_down(beats, place[fine:], unit << fine, kept)), rest.eq(place)]
    return _shifted_down(nearer, rest, unit, bits)


def beside_extraction(m: Module, footprint: Footprint, flags: Value) -> Value:
    """`flags`, as late as what `extract` gives."""
    if not extraction_stages(footprint):
        return flags
    later = Signal(len(flags), name="extracting")
    m.d.sync += later.eq(flags)
    return later


def _shifted_down(value: Value, amount: Value, unit: int, bits: int) -> Value:
    """The low `bits` of `value >> amount * unit`. Long moves come first, so the levels narrow."""
    while len(amount):
        taken = min(len(amount), 2)
        step = unit << len(amount) - taken
        kept = bits + step - unit
        padded = Cat(value, Const(0, max((step << taken) - step + kept - len(value), 0)))
        value = _select(amount[-taken:], [padded[k * step :][:kept] for k in range(1 << taken)])
        amount = amount[:-taken]
    return value[:bits]


def _select(index: Value, values: list[Value]) -> Value:
    """`values[index]`, of two or four. Four take two 4-input LUTs a bit, where a tree takes three.

    For the upper pair, the first LUT passes on the low bit of the index in place of data.
    """
    first = Mux(index[0], values[1], values[0])
    if len(values) == 2:
        return first
    first = Mux(index[1], index[0].replicate(len(first)), first)
    return Mux(index[1], first & values[3] | ~first & values[2], first)


def rotated_up(value: Value, amount: Value, unit: int, bits: int) -> Value:
    """`value`, in a ring of `bits`, turned by `amount * unit`."""
    value = Cat(value, Const(0, bits - len(value)))
    for k in range(len(amount)):
        if (unit << k) % bits:
            value = Mux(amount[k], value.rotate_left(unit << k), value)
    return value
