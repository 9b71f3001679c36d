"""How long a family's logic takes. Times are in tenths of a nanosecond."""

from __future__ import annotations

import json
from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

FOLDER = Path(__file__).with_name("measured")
_MARGIN = 1.1
"""Wires are longer inside a design than in the small circuits that operations are measured in."""


@dataclass(frozen=True, eq=False)
class Delays:
    """Each part's figure counts the wire that leads to it, as long as that is inside a design."""

    register: int
    """From the clock to a register's output, and the next one's setup."""
    lut: int
    carry: int
    """Into a carry chain and out again."""
    carry_per_byte: int
    dsp: int
    far: int
    """What a wire across the largest chip takes beyond one between neighbours."""
    block_ram: int
    """From the clock to its data."""
    fastest_clock: int
    """In MHz. Beyond about this, a DSP block or a block RAM does not fit a stage even alone."""
    lut_inputs: int
    operations: Mapping[str, Mapping[str, float]]
    """Nanoseconds by kind and width, as gen/scripts/delays.py measures them."""

    @staticmethod
    def load(table: str, lut_inputs: int) -> Delays:
        content = json.loads((FOLDER / f"{table}.json").read_text(encoding="utf-8"))
        return Delays(**content["parts"], lut_inputs=lut_inputs, operations=content["nanoseconds"])

    def chain(self, bits: int) -> int:
        """An addition or a comparison inside an operator."""
        return self.carry + self.carry_per_byte * bits // 8

    def select(self, bits: int) -> int:
        """A choice between two values, by a signal that has to reach each of their bits."""
        return self.lut + max(bits.bit_length() - 1, 0)

    def tree(self, inputs: int) -> int:
        """An AND or an OR of so many bits."""
        levels = 0
        while self.lut_inputs**levels < inputs:
            levels += 1
        return self.lut * levels

    def operation(self, kind: str, bits: int) -> int:
        """On the line through the two nearest widths of the table, with the margin."""
        points = [(int(width), delay) for width, delay in self.operations[kind].items()]
        bits = max(bits, points[0][0])
        upper = bisect_left(points, (bits, 0), 1, len(points) - 1)
        (narrow, quick), (wide, slow) = points[upper - 1], points[upper]
        return round(10 * _MARGIN * (quick + (slow - quick) * (bits - narrow) / (wide - narrow)))
