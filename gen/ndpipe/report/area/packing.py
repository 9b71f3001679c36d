"""Moves gates into the flip-flops' enables and resets, and packs the rest into four-input LUTs."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache

from ndpipe.report.area.gates import (
    ALWAYS,
    AND,
    INPUTS,
    MUX,
    ONE,
    UNKNOWN,
    XOR,
    ZERO,
    A,
    B,
    C,
    Cost,
    D,
    Fixed,
    Gates,
)

_CHANGES = A & B & ~C & D
"""When a flip-flop may leave its first value: data differs, enabled, not reset, and UNKNOWN."""


def pack(g: Gates, roots: Iterable[int]) -> dict[int, Fixed]:
    """By node, the cells behind these bits. No cell's input is inverted."""
    roots = list(roots)
    _fix_registers(g, _readers(g, roots))
    cuts = _cuts(g, _readers(g, roots))
    cells: dict[int, Fixed] = {}
    wanted = [0, 1, *(bit >> 1 for bit in roots)]
    while wanted:
        node = wanted.pop()
        if node in cells:
            continue
        if node in cuts:
            leaves = tuple(cuts[node])
            table = _table(g, 2 * node, dict(zip(leaves, INPUTS, strict=False)) | {0: 0})
            cells[node] = Fixed(Cost.LUT, table, leaves)
        else:
            cost, table, inputs = g.fixed.get(node) or Fixed(Cost.FREE, A, (2 * node,))
            leaves = tuple([bit >> 1 for bit in inputs])
            cells[node] = Fixed(cost, _flipped(table, *[bit & 1 for bit in inputs]), leaves)
        wanted += leaves
    return cells


def _readers(g: Gates, roots: list[int]) -> list[int]:
    """How many cells and gates read each node."""
    counts = [0] * len(g.gates)
    for bit in roots:
        counts[bit >> 1] += 1
    for fixed in g.fixed.values():
        for bit in fixed.inputs:
            counts[bit >> 1] += 1
    for _, value, _ in g.registers:
        counts[value >> 1] += 1
    for node in range(len(counts) - 1, 0, -1):
        if counts[node] and (gate := g.gates[node]):
            counts[gate[1] >> 1] += 1
            counts[gate[2] >> 1] += 1
            counts[gate[3] >> 1] += 1
    return counts


def _fix_registers(g: Gates, readers: list[int]) -> None:
    def own_mux(bit: int) -> tuple[int, int, int] | None:
        gate = g.gates[bit >> 1]
        shared = bit >> 1 < len(readers) and readers[bit >> 1] > 1
        return gate[1:] if gate and gate[0] == MUX and not bit & 1 and not shared else None

    def without_reset(bit: int, first: int) -> tuple[int, int]:
        """An ECP5 flip-flop can only be reset to its first value."""
        reset = ZERO
        while (mux := own_mux(bit)) and first in mux[1:]:
            select, a, b = mux
            reset, bit = (
                (g.either(reset, select), b) if a == first else (g.either(reset, select ^ 1), a)
            )
        return bit, reset

    def without_hold(bit: int, output: int) -> tuple[int, int]:
        if bit == output:
            return bit, ZERO
        if not (mux := own_mux(bit)):
            return bit, ONE
        (a, on_a), (b, on_b) = without_hold(mux[1], output), without_hold(mux[2], output)
        value = b if on_a == ZERO else a if on_b == ZERO else g.mux(mux[0], a, b)
        return value, g.mux(mux[0], on_a, on_b)

    for output, value, first in g.registers:
        g.tag = g.tags[output >> 1]
        value, reset = without_reset(value, first)
        value, enable = without_hold(value, output)
        if reset == ZERO:
            value, reset = without_reset(value, first)
            reset = g.both(reset, enable)
        table = _CHANGES ^ ALWAYS * first
        inputs = value ^ first, enable, reset, UNKNOWN
        g.fixed[output >> 1] = Fixed(Cost.FLIP_FLOP, table, inputs)
    g.registers.clear()


def _cuts(g: Gates, readers: list[int]) -> dict[int, set[int]]:
    """For each gate, the inputs of a LUT that ends in it."""
    cuts: dict[int, set[int]] = {}
    for node, gate in enumerate(g.gates):
        if not gate or not readers[node]:
            continue
        cut = {gate[1] >> 1, gate[2] >> 1, gate[3] >> 1}
        cut.discard(0)
        inner = [source for source in cut if source in cuts]
        if len(inner) > 1:
            inner.sort(key=readers.__getitem__)
        for source in inner:
            wider = (cut | cuts[source]) - {source}
            # A gate that others read may well stay, so it is copied only if that takes no input.
            if len(wider) <= (len(INPUTS) if readers[source] == 1 else len(cut)):
                cut = wider
        cuts[node] = cut
    return cuts


def _table(g: Gates, bit: int, known: dict[int, int]) -> int:
    table = known.get(bit >> 1)
    if table is None:
        gate = g.gates[bit >> 1]
        assert gate
        x, y = _table(g, gate[1], known), _table(g, gate[2], known)
        if gate[0] == AND:
            table = x & y
        elif gate[0] == XOR:
            table = x ^ y
        else:
            table = x & y | ~x & _table(g, gate[3], known)
        known[bit >> 1] = table
    return table ^ ALWAYS if bit & 1 else table


@cache
def _flipped(table: int, *inverted: int) -> int:
    """The table for inputs of which some are inverted. One that is missing is taken as clear."""
    flips = sum(flag << place for place, flag in enumerate(inverted))
    rows = ((row ^ flips) % (1 << len(inverted)) for row in range(16))
    return sum((table >> source & 1) << row for row, source in enumerate(rows))
