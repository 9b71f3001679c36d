"""Block RAMs, as an ECP5 has them."""

from __future__ import annotations

import math

_SHAPES = {512: 36, 1024: 18, 2048: 9, 4096: 4, 8192: 2, 16384: 1}
"""The bits in a word of one block, at each depth."""


def block_rams(width: int, depth: int) -> int:
    """The fewest that hold a RAM with one write port and one read port."""
    return min(math.ceil(depth / rows) * math.ceil(width / bits) for rows, bits in _SHAPES.items())
