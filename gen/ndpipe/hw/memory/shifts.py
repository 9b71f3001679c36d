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
    for k in reversed(range(len(amount))):
        kept = bits + (unit << k) - unit
        value = Mux(amount[k], value[unit << k :][:kept], value[:kept])
    return value[:bits]


def rotated_up(value: Value, amount: Value, unit: int, bits: int) -> Value:
    """`value`, in a ring of `bits`, turned by `amount * unit`."""
    value = Cat(value, Const(0, bits - len(value)))
    for k in range(len(amount)):
        if (unit << k) % bits:
            value = Mux(amount[k], value.rotate_left(unit << k), value)
    return value
