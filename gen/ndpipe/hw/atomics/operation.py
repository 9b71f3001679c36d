"""What each atomic operation makes of the value that it finds."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from amaranth import Mux, Value

WORD_BYTES = 4
"""An atomic changes one or two aligned words of this size."""
WORD_BITS = 8 * WORD_BYTES

_RESULTS: dict[str, Callable[[Value, Value], Value]] = {
    "add": lambda old, x: old + x,
    "sub": lambda old, x: old - x,
    "xchg": lambda old, x: x,
    "cmpxchg": lambda old, x: Mux(old == x[len(old) :], x[: len(old)], old),
    "min": lambda old, x: Mux(x.as_signed() < old.as_signed(), x, old),
    "max": lambda old, x: Mux(x.as_signed() > old.as_signed(), x, old),
    "umin": lambda old, x: Mux(x < old, x, old),
    "umax": lambda old, x: Mux(x > old, x, old),
    "and": lambda old, x: old & x,
    "or": lambda old, x: old | x,
    "xor": lambda old, x: old ^ x,
}


@dataclass(frozen=True)
class Atomic:
    """An operation on `size` bytes.

    The operand of `cmpxchg` is the new value, with the one to compare above it. A cell is the
    aligned piece of memory, as wide as the widest atomic of its unit, that holds the value.
    """

    operation: str
    size: int

    def __post_init__(self) -> None:
        if self.operation not in _RESULTS or self.size not in (WORD_BYTES, 2 * WORD_BYTES):
            raise ValueError(f"there is no atomic {self.operation} of {self.size} bytes")

    @property
    def bits(self) -> int:
        return 8 * self.size

    @property
    def operand_bits(self) -> int:
        return self.bits * (2 if self.operation == "cmpxchg" else 1)

    def old(self, cell: Value, address: Value) -> Value:
        """Its own part of the cell at a byte address."""
        if len(cell) == self.bits:
            return cell
        return Mux(address[WORD_BYTES.bit_length() - 1], cell[WORD_BITS:], cell[:WORD_BITS])

    def new(self, cell: Value, address: Value, operand: Value) -> Value:
        """The value to write, repeated to fill the cell."""
        result = _RESULTS[self.operation](self.old(cell, address), operand[: self.operand_bits])
        return result[: self.bits].replicate(len(cell) // self.bits)
