"""Memories: which kind of RAM each gets, and the logic that Yosys puts around it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ndpipe.report.area.gates import ONE, Bits, Gates, Hard
from ndpipe.target import FAMILIES
from ndpipe.target.rams import BlockRam, Tiling

_MAPPED = FAMILIES["ecp5"].block_ram
"""Logic is mapped as for an ECP5, whatever family the blocks are then counted for."""
_LUT_RAM_ROWS, _LUT_RAM_BITS = 16, 4
LUT_RAM_LUTS = 6
_LUT_RAM_COST, _RAM_BIT_COST, _ROM_BIT_COST = 4, 1, 1 / 16
"""On the scale of `Tiling.cost`."""
_STYLES = {"block": "block", "distributed": "lut", "registers": "logic", "logic": "logic"}


class Write(NamedTuple):
    address: Bits
    enables: Bits
    """One for each bit."""
    data: Bits


def layout(
    kind: str, width: int, depth: int, lanes: int, block: BlockRam = _MAPPED, readers: int = 1
) -> Tiling:
    if kind == "block":
        return block.tiling(width, depth, lanes, readers=readers)
    lane = _LUT_RAM_BITS * math.ceil(width / lanes / _LUT_RAM_BITS)
    return Tiling(math.ceil(depth / _LUT_RAM_ROWS), lane * lanes, lane, _LUT_RAM_BITS)


def rams_needed(
    block: BlockRam, kind: str, read: Sequence[bool], depth: int, lanes: int, port: int
) -> int:
    """Given whether each column is read. A RAM goes only if none of its columns is."""
    if not any(read):
        return 0
    way = layout(kind, len(read), depth, lanes, block, 2 if port else 1)
    per_lane = math.ceil(len(read) / max(lanes, 1))
    places = [k // per_lane * way.lane + k % per_lane for k, used in enumerate(read) if used]
    rams = len({(slab * way.word + at) // way.block for slab in range(way.slabs) for at in places})
    return (rams + port % 2) // 2 if port else rams


@dataclass(frozen=True)
class Storage:
    width: int
    depth: int
    contents: Sequence[int]
    """Empty if it is all zeros."""
    attributes: dict[str, str]
    writes: Sequence[Write]
    port: int = 0
    """1 or 2 for the two reads of a ROM, which pay for half of its blocks each."""

    @property
    def _lanes(self) -> int:
        return max((len(set(write.enables)) for write in self.writes), default=0)

    def _kind(self, *, clocked: bool) -> str:
        if style := _STYLES.get(self.attributes.get("ram_style", "")):
            return style
        bits = self.width * self.depth
        costs = {"logic": bits * (_RAM_BIT_COST if self.writes else _ROM_BIT_COST)}
        if len(self.writes) == 1:
            way = layout("lut", self.width, self.depth, self._lanes)
            costs["lut"] = _LUT_RAM_COST * way.blocks + way.mux_cost(self.width)
        if clocked:
            costs["block"] = _MAPPED.tiling(self.width, self.depth, self._lanes).cost(self.width)
        return min(costs, key=costs.__getitem__)

    def read(self, g: Gates, address: Bits, enable: int | None, *, transparent: bool) -> list[int]:
        """The data of a read port, which is clocked if it has an enable."""
        if not self.width:
            return []
        kind = self._kind(clocked=enable is not None)
        if kind == "block" and enable is not None:
            word = self._ram(g, kind, address, enable)
            # A block's own answer is undefined while the word is being written.
            if transparent or "no_rw_check" not in self.attributes:
                for write in self.writes:
                    word = self._bypass(g, word, address, enable, write, old=not transparent)
            return word
        word = self._logic(g, address) if kind == "logic" else self._ram(g, kind, address, None)
        for write in self.writes if transparent else ():
            hits = [g.both(g.equal(address, write.address), lane) for lane in write.enables]
            word = list(map(g.mux, hits, write.data, word))
        return word if enable is None else [g.register(bit, enable) for bit in word]

    def _column(self, place: int) -> list[int]:
        return [word >> place & 1 for word in self.contents] or [0] * self.depth

    def _logic(self, g: Gates, address: Bits) -> list[int]:
        columns = [self._column(place) for place in range(self.width)]
        for write in self.writes:
            rows = [g.spells(write.address, row) for row in range(self.depth)]
            columns = [
                [g.register(bit, g.both(lane, row)) for row in rows]
                for bit, lane in zip(write.data, write.enables, strict=True)
            ]
        return [g.choose(address, column) for column in columns]

    def _ram(self, g: Gates, kind: str, address: Bits, enable: int | None) -> list[int]:
        way = layout(kind, self.width, self.depth, self._lanes)
        low = len(address) - (way.slabs - 1).bit_length()
        controls = [*address[:low], ONE if enable is None else enable]
        for write in self.writes:
            slabs = [g.spells(write.address[low:], slab) for slab in range(way.slabs)]
            controls += write.address[:low]
            controls += [g.both(on, slab) for on in dict.fromkeys(write.enables) for slab in slabs]
        control = g.needing(controls)
        columns = [self._ram_column(g, place, control) for place in range(self.width)]
        g.hard.append(
            Hard(
                kind,
                [columns],
                [self.depth, self._lanes, self.port if kind == "block" else 0],
                g.tag,
            )
        )
        slab = [bit if enable is None else g.register(bit, enable) for bit in address[low:]]
        return [
            g.choose(slab, [bit, *(g.veiled(bit) for _ in range(way.slabs - 1))]) for bit in columns
        ]

    def _ram_column(self, g: Gates, place: int, control: int) -> int:
        """Yosys drops a ROM's constant columns, but keeps one that is written with a constant."""
        if not self.writes and len(values := set(self._column(place))) == 1:
            return values.pop()
        written = g.needing([write.data[place] for write in self.writes])
        return g.veiled(written, control)

    def _bypass(
        self, g: Gates, word: Bits, address: Bits, enable: int, write: Write, *, old: bool
    ) -> list[int]:
        """To give the old word, the write is put off by a cycle, and then passed round the RAM."""
        if old:
            write = Write(*([g.register(bit) for bit in bits] for bits in write))
        same = g.equal(address, write.address)
        return [
            g.mux(g.register(g.both(same, lane), enable), g.register(new, enable), bit)
            for lane, new, bit in zip(write.enables, write.data, word, strict=True)
        ]
