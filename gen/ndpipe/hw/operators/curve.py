"""Smooth functions in fixed point, as tables of polynomials. gen/scripts/curves.py derives them."""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from amaranth import Cat, Signal

from ndpipe.target import DEFAULT_FABRIC, Fabric

from .multiply import multiply
from .pipeline import Operator, Pipeline

FOLDER = Path(__file__).with_name("curves")
_FACTOR_BITS = 18
"""Of the narrowest DSP of any family. A curve must give the same bits on them all."""
_MOST_CUT = 3
"""A factor gives up as many as this of its low bits to save a row of DSP blocks."""


class Step(NamedTuple):
    """One multiplication of Horner's rule: the sum so far, by the offset."""

    sum_bits: int
    cut: int
    """The low bits of the sum that take no part."""
    offset_bits: int
    """The high bits of the offset that do."""


class Curve:
    """A function from one unsigned number to another.

    The top bits of the input choose a row, which holds a polynomial's coefficients from the
    constant up. The other bits give its variable, the offset, from -1/2 up to 1/2.
    """

    def __init__(self, input_bits: int, rows: Sequence[Sequence[int]]) -> None:
        self.input_bits = input_bits
        self.rows = rows
        self.offset_bits = input_bits - (len(rows) - 1).bit_length()
        self.steps: dict[int, Step] = {}
        """By the power whose coefficient the sum ends in, from the highest."""
        carried = [0] * len(rows)
        for power in range(len(rows[0]) - 1, 0, -1):
            bounds = [abs(row[power]) + most for row, most in zip(rows, carried, strict=True)]
            bits = max(bounds).bit_length() + 1
            excess = (bits - _FACTOR_BITS) % (_FACTOR_BITS - 1)
            cut = excess if bits > _FACTOR_BITS and excess <= _MOST_CUT else 0
            self.steps[power] = Step(bits, cut, min(self.offset_bits, bits - cut))
            carried = [bound // 2 + (1 << cut) + 1 for bound in bounds]
        highest = max(row[0] + most for row, most in zip(rows, carried, strict=True))
        self.output_bits = highest.bit_length()

    def __call__(self, x: int) -> int:
        """Exactly what the hardware gives."""
        index, offset = divmod(x, 1 << self.offset_bits)
        row = self.rows[index]
        total = row[-1]
        for power, step in self.steps.items():
            factor = (offset >> self.offset_bits - step.offset_bits) - (1 << step.offset_bits - 1)
            total = row[power - 1] + ((total >> step.cut) * factor >> step.offset_bits - step.cut)
        return total % (1 << self.output_bits)


@cache
def named_curve(name: str) -> Curve | None:
    path = FOLDER / f"{name}.json"
    return Curve(**json.loads(path.read_text(encoding="utf-8"))) if path.is_file() else None


class Polynomial(Operator):
    """y is the named curve's value at a. After the table, each power multiplies and then adds."""

    a: Signal
    y: Signal

    def __init__(self, name: str, *, fabric: Fabric = DEFAULT_FABRIC, far: bool = False) -> None:
        curve = named_curve(name)
        if curve is None:
            raise ValueError(f"there is no curve named {name!r}")
        self._curve, self._far = curve, far
        super().__init__({"a": curve.input_bits}, {"y": curve.output_bits}, fabric)

    def build(self, p: Pipeline) -> None:
        curve = self._curve
        self._read(p)
        p["y"] = p[f"coefficient{len(curve.steps)}"]
        for power, step in curve.steps.items():
            p["sum"], p["factor"] = (
                p["y"][step.cut : step.sum_bits],
                p["offset"][-step.offset_bits :],
            )
            bits = len(p["sum"]) + step.offset_bits
            product = multiply(
                p, "sum", "factor", bits, a_signed=True, b_signed=True, far=self._far
            )
            p["term"] = product.shift_right(step.offset_bits - step.cut)
            # The carry ripples on from the product's, through the bits that the coefficient adds.
            coefficient = f"coefficient{power - 1}"
            width = len(p[coefficient])
            p.spend(
                max(p.delays.chain(width - len(p["term"])), p.delays.carry),
                alone=p.delays.chain(width),
            )
            p["y"] = p[coefficient] + p["term"]

    def _read(self, p: Pipeline) -> None:
        curve = self._curve
        widths = [curve.output_bits, *(step.sum_bits for step in reversed(curve.steps.values()))]
        starts = [sum(widths[:power]) for power in range(len(widths))]
        fields = list(zip(starts, widths, strict=True))
        words = [
            sum(c % (1 << width) << start for c, (start, width) in zip(row, fields, strict=True))
            for row in curve.rows
        ]
        if curve.steps:
            offset = self.a[: curve.offset_bits]
            p["offset"] = Cat(offset[:-1], ~offset[-1])
        p["index"] = self.a[curve.offset_bits :]
        word = p.look_up(words, sum(widths), "index")
        for power, (start, width) in enumerate(fields):
            field = word[start : start + width]
            p[f"coefficient{power}"] = field.as_signed() if power else field
