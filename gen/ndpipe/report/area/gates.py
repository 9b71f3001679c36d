"""A module as single bits: gates, which are yet to be packed into LUTs, and the cells around them.

A bit is twice its node's number, plus one if it is inverted.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import NamedTuple

Bits = Sequence[int]
Gate = tuple[int, int, int, int]
"""An operation and three bits, of which AND and XOR use two."""

ZERO, ONE, UNKNOWN = 0, 1, 2
"""No constant ever reaches UNKNOWN, so it stands for what a cell remembers."""
AND, XOR, MUX = range(3)

A, B, C, D = INPUTS = 0xAAAA, 0xCCCC, 0xF0F0, 0xFF00
"""The truth table of each of a cell's inputs."""
ALWAYS = 0xFFFF


class Cost(IntEnum):
    FREE = 0
    LUT = 1
    CARRY = 2
    """One bit of a carry chain, which takes a LUT that can hold no other logic."""
    FLIP_FLOP = 3


class Fixed(NamedTuple):
    """A cell of up to four inputs. Its table need only tell which constants make it constant."""

    cost: Cost
    table: int
    inputs: Bits


class Hard(NamedTuple):
    """A multiplier or a RAM, whose cost depends on which of its bits turn out to matter."""

    kind: str
    words: Sequence[Bits]
    """A multiplier's factors and product, or the columns of a RAM."""
    shape: Sequence[int]
    """Whether a multiplier is signed, or a RAM's depth, write enables and `Storage.port`."""
    tag: int


class Gates:
    """Equal gates are made once. A gate's inputs are older than it; a fixed cell's need not be."""

    def __init__(self) -> None:
        self.gates: list[Gate | None] = [None, None]
        self.fixed = {0: Fixed(Cost.FREE, 0, ()), 1: Fixed(Cost.FREE, A, (UNKNOWN,))}
        self.tags = [0, 0]
        self.hard: list[Hard] = []
        self.registers: list[tuple[int, int, int]] = []
        """The output, next value and first value of each that `packing` has yet to fix."""
        self.tag = 0
        """What new nodes get."""
        self._known: dict[Gate | Fixed, int] = {}

    def blank(self) -> int:
        """A cell that is defined later, or else is an input."""
        self.gates.append(None)
        self.tags.append(self.tag)
        return 2 * len(self.tags) - 2

    def cell(self, cost: Cost, table: int, *inputs: int) -> int:
        fixed = Fixed(cost, table & ALWAYS, inputs)
        if (bit := self._known.get(fixed)) is None:
            bit = self._known[fixed] = self.blank()
            self.fixed[bit >> 1] = fixed
        return bit

    def veiled(self, bit: int, by: int = UNKNOWN) -> int:
        """A new bit that needs both, of which nothing is known but that it is clear if `bit` is."""
        veiled = self.blank()
        self.fixed[veiled >> 1] = Fixed(Cost.FREE, A & B, (bit, by))
        return veiled

    def needing(self, bits: Bits) -> int:
        """An unknown bit that keeps all of these in the design."""
        bit = UNKNOWN
        for start in range(0, len(bits), 3):
            bit = self.cell(Cost.FREE, A ^ B ^ C ^ D, bit, *bits[start : start + 3])
        return bit

    def register(self, value: int, enable: int = ONE) -> int:
        """A flip-flop that starts clear."""
        return self.cell(Cost.FLIP_FLOP, A & B & C, value, enable, UNKNOWN)

    def _gate(self, gate: Gate) -> int:
        if (bit := self._known.get(gate)) is None:
            bit = self._known[gate] = 2 * len(self.tags)
            self.gates.append(gate)
            self.tags.append(self.tag)
        return bit

    def both(self, a: int, b: int) -> int:
        if a > b:
            a, b = b, a
        if a == ZERO or a == b ^ 1:
            return ZERO
        return b if a in (ONE, b) else self._gate((AND, a, b, ZERO))

    def either(self, a: int, b: int) -> int:
        return self.both(a ^ 1, b ^ 1) ^ 1

    def differ(self, a: int, b: int) -> int:
        if a > b:
            a, b = b, a
        if a <= ONE or a >> 1 == b >> 1:
            return a ^ b
        return self._gate((XOR, a & ~1, b & ~1, ZERO)) ^ ((a ^ b) & 1)

    def mux(self, select: int, a: int, b: int) -> int:
        """`a` if `select` is set. With one constant side it stays a mux, as that may be a reset."""
        if select & 1:
            select, a, b = select ^ 1, b, a
        if select == ZERO or a == b:
            return b
        if a <= ONE and b <= ONE:
            return select ^ b
        return self._gate((MUX, select, a, b))

    def tree(self, join: Callable[[int, int], int], bits: Bits, empty: int) -> int:
        level = [bit for bit in bits if bit != empty] or [empty]
        while len(level) > 1:
            level = [*map(join, level[::2], level[1::2]), *level[len(level) & ~1 :]]
        return level[0]

    def all(self, bits: Bits) -> int:
        return self.tree(self.both, list(dict.fromkeys(bits)), ONE)

    def any(self, bits: Bits) -> int:
        return self.all([bit ^ 1 for bit in bits]) ^ 1

    def equal(self, a: Bits, b: Bits) -> int:
        return self.any(list(map(self.differ, a, b))) ^ 1

    def spells(self, bits: Bits, number: int) -> int:
        return self.all([bit ^ 1 ^ (number >> place & 1) for place, bit in enumerate(bits)])

    def choose(self, index: Bits, bits: Bits) -> int:
        """One of `bits`, or any of them for an index beyond the last."""
        for select in index:
            pairs = zip(bits[::2], bits[1::2], strict=False)
            bits = [*(self.mux(select, odd, even) for even, odd in pairs), *bits[len(bits) & ~1 :]]
        return bits[0]
