"""Block RAMs, as an ECP5 has them and as Yosys fills them."""

from __future__ import annotations

import math
from typing import NamedTuple

_SHAPES = {16384: 1, 8192: 2, 4096: 4, 2048: 9, 1024: 18, 512: 36}
"""The bits in a word of one block, at each depth."""
_BYTE = 9
"""The bits that one write enable covers."""
_BLOCK_COST, _MUX_COST = 128, 0.5
"""How Yosys weighs a block against one input of a read multiplexer."""


class Tiling(NamedTuple):
    """A memory cut by address into `slabs`, whose words lie side by side across the blocks."""

    slabs: int
    word: int
    """The bits that a word takes, with the padding of its lanes."""
    lane: int
    """The same for the part of a word that has a write enable of its own."""
    block: int
    """The bits of one block's word."""

    @property
    def blocks(self) -> int:
        return math.ceil(self.slabs * self.word / self.block)

    def mux_cost(self, width: int) -> float:
        return _MUX_COST * (self.slabs - 1) * width

    def cost(self, width: int) -> float:
        return _BLOCK_COST * self.blocks + self.mux_cost(width)


def tiling(width: int, depth: int, lanes: int = 1) -> Tiling:
    """The cheapest, for one read port and a write port with `lanes` enables; 0 for a ROM."""

    def using(rows: int, bits: int) -> Tiling:
        grain = min(bits, _BYTE) if lanes else 1
        lane = grain * math.ceil(width / max(lanes, 1) / grain)
        return Tiling(math.ceil(depth / rows), lane * max(lanes, 1), lane, bits)

    return min((using(*shape) for shape in _SHAPES.items()), key=lambda way: way.cost(width))


def block_rams(width: int, depth: int) -> int:
    """For a RAM with one write port and one read port."""
    return tiling(width, depth).blocks
