"""Adders, comparators, shifters and multipliers, as Yosys builds them for an ECP5."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ndpipe.report.area.gates import ONE, ZERO, A, B, Bits, C, Cost, D, Gates, Hard
from ndpipe.target import Dsp

_SHORTEST_CHAIN = 5
"""A narrower adder is left to the LUTs."""
_MAJORITY = A & B | A & C | B & C
_SUM = A ^ B ^ C ^ D ^ _MAJORITY
"""With the carry out as D, so that a sum keeps its cell's LUT where nothing reads that carry."""


def _full_adder(g: Gates, a: int, b: int, c: int) -> tuple[int, int]:
    odd = g.differ(a, b)
    return g.differ(odd, c), g.mux(odd, c, a)


def _chain(g: Gates, a: Bits, b: Bits, carry: int) -> tuple[list[int], int]:
    """The sum, and the carry out of it."""
    total: list[int] = []
    for x, y in zip(a, b, strict=True):
        constants = [bit for bit in (x, y, carry) if bit <= ONE]
        if len(a) < _SHORTEST_CHAIN or constants in ([ZERO] * 2, [ONE] * 2) or len(constants) == 3:
            bit, carry = _full_adder(g, x, y, carry)
        else:
            onward = g.cell(Cost.CARRY, _MAJORITY, x, y, carry)
            bit, carry = g.cell(Cost.FREE, _SUM, x, y, carry, onward), onward
        total.append(bit)
    return total, carry


def add(g: Gates, terms: Sequence[Bits], carry: int = ZERO) -> list[int]:
    """Terms of one width. Rows of full adders bring them down to two, for one carry chain."""
    rows = list(terms)
    while len(rows) > 2:
        sums, carries = zip(
            *(_full_adder(g, *bits) for bits in zip(*rows[:3], strict=True)), strict=True
        )
        rows = [*rows[3:], sums, [ZERO, *carries[:-1]]]
    return _chain(g, rows[0], rows[1], carry)[0]


def less(g: Gates, a: Bits, b: Bits, *, signed: bool) -> int:
    if signed and a:
        a, b = [*a[:-1], a[-1] ^ 1], [*b[:-1], b[-1] ^ 1]
    return _chain(g, a, [bit ^ 1 for bit in b], ONE)[1] ^ 1


def shift_right(g: Gates, value: Bits, distance: Bits, fill: int, stride: int = 1) -> list[int]:
    bits = list(value)
    useful = (math.ceil(len(bits) / stride) - 1).bit_length()
    steps = [(select, stride << place) for place, select in enumerate(distance[:useful])]
    for select, step in [*steps, (g.any(distance[useful:]), len(bits))]:
        moved = bits[step:] + [fill] * min(step, len(bits))
        bits = [g.mux(select, *pair) for pair in zip(moved, bits, strict=True)]
    return bits


def significant(factor: Bits, *, signed: bool) -> Bits:
    """Without the bits that only extend it."""
    end = len(factor)
    while end > 1 and factor[end - 1] == (factor[end - 2] if signed else ZERO):
        end -= 1
    return factor[:end]


def multiply(g: Gates, a: Bits, b: Bits) -> list[int]:
    """As many bits of the product as each factor has."""
    width = len(a)
    signed = any(len(x) > 1 and x[-1] == x[-2] != ZERO for x in (a, b))
    a, b = significant(a, signed=signed), significant(b, signed=signed)
    nonzero = [
        g.tree(lambda x, y: g.cell(Cost.FREE, A | B, x, y), factor, ZERO) for factor in (a, b)
    ]
    possible = g.veiled(g.veiled(*nonzero), g.needing([*a, *b]))
    product = [g.veiled(possible) for _ in range(min(width, len(a) + len(b)))]
    g.hard.append(Hard("multiplier", [a, b, product], [signed], g.tag))
    return product + [product[-1] if signed else ZERO] * (width - len(product))


def multiplier_cost(a: Bits, b: Bits, used: int, dsp: Dsp, *, signed: bool) -> tuple[int, int]:
    """The DSP blocks and the LUTs behind the low `used` bits of a product."""
    a, b = (significant(factor[:used], signed=signed) for factor in (a, b))
    if any(max(factor) <= ONE and sum(factor) <= 1 for factor in (a, b)):
        return 0, 0  # by zero or by a power of two
    if min(len(a), len(b)) < 2:
        return 0, max(len(a), len(b))
    a, b = sorted((a, b), key=len, reverse=True)
    a_port, b_port = (bits - (not signed and not dsp.unsigned) for bits in (dsp.a_bits, dsp.b_bits))
    starts = [i + j for i in range(0, len(a), a_port) for j in range(0, len(b), b_port)]
    starts = [start for start in starts if start < used]
    return len(starts), sum(used - start for start in starts[1:])
