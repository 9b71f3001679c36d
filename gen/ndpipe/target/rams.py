"""Which memories go into block RAM, and how many blocks each then takes."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

Storage = Literal["none", "registers", "lut_ram", "block_ram"]

BLOCK_RAM_DEPTH = 64
"""A memory deeper than this costs fewer LUTs as a block RAM, unless it is very narrow."""
BLOCK_RAM_BITS = 2048
_SHALLOWEST_LUT_RAM, _NARROWEST_LUT_RAM, _MOST_BITS_IN_LUTS = 16, 4, 16384
_BLOCK_COST, _MUX_COST = 128, 0.5
"""How Yosys weighs a block against one input of a read multiplexer."""
_LUTS_FOR_A_BLOCK = 400
"""A device has about this many LUTs for each of its RAM blocks."""
_LUT_RAM_LUTS = 6


def storage_for(width: int, depth: int, *, array: bool = False) -> Storage:
    """Where a memory of this shape belongs, on every family.

    A kernel's `array` computes its addresses, where a queue's come straight from a counter. So a
    wide and shallow one goes into blocks too: as LUT RAM, it would send its address to a thousand
    LUTs, which takes longer than a cycle.
    """
    if width == 0 or depth == 0:
        return "none"
    if depth <= 2:
        return "registers"
    deep = depth > BLOCK_RAM_DEPTH and max(width, _NARROWEST_LUT_RAM) * depth >= BLOCK_RAM_BITS
    sprawls = array and depth > _SHALLOWEST_LUT_RAM and width * depth >= _MOST_BITS_IN_LUTS
    return "block_ram" if deep or sprawls else "lut_ram"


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


@dataclass(frozen=True)
class BlockRam:
    """One RAM block of a family."""

    shapes: tuple[tuple[int, int], ...]
    """Each depth that it can have, deepest first, with the bits of a word at that depth."""
    byte: int
    """The bits that one write enable covers."""
    dual_port_bits: int
    """The widest word at which both of its ports can read."""

    @property
    def bits(self) -> int:
        """What it holds in words of a power of two bits, which is also its greatest depth."""
        return self.shapes[0][0]

    def tiling(self, width: int, depth: int, lanes: int = 1, *, readers: int = 1) -> Tiling:
        """The cheapest, for a write port with `lanes` enables; 0 for a ROM."""

        def using(rows: int, bits: int) -> Tiling:
            grain = min(bits, self.byte) if lanes else 1
            lane = grain * math.ceil(width / max(lanes, 1) / grain)
            return Tiling(math.ceil(depth / rows), lane * max(lanes, 1), lane, bits)

        shapes = (s for s in self.shapes if readers == 1 or s[1] <= self.dual_port_bits)
        return min((using(*shape) for shape in shapes), key=lambda way: way.cost(width))

    def blocks(self, width: int, depth: int, *, array: bool = False) -> int:
        """For a memory with one write port and one read port; none if it belongs elsewhere."""
        in_blocks = storage_for(width, depth, array=array) == "block_ram"
        return self.tiling(width, depth).blocks if in_blocks else 0

    def price(self, width: int, depth: int) -> float:
        """In LUTs, of such a memory wherever it belongs, so that two shapes can be compared."""
        if blocks := self.blocks(width, depth):
            return _LUTS_FOR_A_BLOCK * blocks
        rows = math.ceil(depth / _SHALLOWEST_LUT_RAM)
        cells = rows * math.ceil(width / _NARROWEST_LUT_RAM)
        return _LUT_RAM_LUTS * cells + width * max(rows - 1, 0) * 2 / 3
