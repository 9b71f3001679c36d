"""Counts a design's cells and hard blocks, and charges them to their owners."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from ndpipe import cache
from ndpipe.report.area.arithmetic import multiplier_cost
from ndpipe.report.area.design import Design
from ndpipe.report.area.gates import Bits, Cost
from ndpipe.report.area.mapping import SOURCE, mapped
from ndpipe.report.area.storage import LUT_RAM_LUTS, rams_needed
from ndpipe.target import RESOURCES, Family
from ndpipe.verilog.tags import Tag

_CELLS = {Cost.LUT: "luts", Cost.CARRY: "luts", Cost.FLIP_FLOP: "flip_flops"}


def estimate(outlines: Path, top: str, files: Mapping[str, str], family: Family) -> dict[str, Any]:
    """The content of area.json, from the outlines that `emit` wrote.

    `files` has the name of each kernel's own source file, which its parts do not repeat.
    """

    def make(folder: Path) -> None:
        (folder / "area.json").write_text(json.dumps(_estimate(outlines, top, files, family)))

    key = [cache.code_digest(*SOURCE), outlines.read_bytes(), top, repr(files), family.name]
    return json.loads((cache.cached("area", key, make) / "area.json").read_bytes())


def _estimate(outlines: Path, top: str, files: Mapping[str, str], family: Family) -> dict[str, Any]:
    with ZipFile(outlines) as archive:
        design = Design(top, {name: mapped(archive.read(name)) for name in archive.namelist()})
    tags, uses = list(design.tags), defaultdict[Tag, Counter[str]](Counter)
    for tag, resource, count in (*_cells(design), *_hard_blocks(design, family)):
        if count:
            uses[tags[tag]][resource] += count
    parts = [
        {"kernel": tag.kernel, "line": tag.line, **_file(tag, files)}
        | {"kind": tag.kind, "owner": tag.owner}
        | {resource: uses[tag][resource] for resource in RESOURCES}
        for tag in sorted(uses, key=lambda t: (t.kernel or "", t.file or "", t.line or 0, *t[:2]))
    ]
    total = {resource: sum(use[resource] for use in uses.values()) for resource in RESOURCES}
    return {"format": 1, "target": family.name, "total": total, "parts": parts}


def _file(tag: Tag, files: Mapping[str, str]) -> dict[str, str]:
    own = [files[tag.kernel]] if tag.kernel else files.values()
    return {"file": tag.file} if tag.file and tag.file not in own else {}


def _cells(design: Design) -> Iterator[tuple[int, str, int]]:
    for cost, resource in _CELLS.items():
        counts = np.bincount(design.tag[design.paid & (design.cost == cost)])
        yield from ((tag, resource, int(count)) for tag, count in enumerate(counts))


def _hard_blocks(design: Design, family: Family) -> Iterator[tuple[int, str, int]]:
    def bits(cells: Bits) -> tuple[int, ...]:
        sources = design.source[cells]
        return tuple(
            np.where(design.constant[sources], design.table[sources] & 1, 2 * sources).tolist()
        )

    products: set[frozenset[Bits]] = set()
    for block in design.hard:
        outputs = np.array(block.words[-1])
        if block.kind != "multiplier":
            read = design.read[outputs[~design.constant[outputs]]].tolist()
            count = rams_needed(family.block_ram, block.kind, read, *block.shape)
            if block.kind == "lut":
                yield block.tag, "luts", count * LUT_RAM_LUTS
            else:
                yield block.tag, "block_rams", count
        elif len(used := np.flatnonzero(design.read[outputs] & ~design.constant[outputs])):
            a, b = map(bits, block.words[:2])
            # Synthesis merges multipliers that have the same factors.
            if (factors := frozenset([a, b])) not in products:
                products.add(factors)
                dsps, luts = multiplier_cost(
                    a, b, int(used[-1]) + 1, family.dsp, signed=bool(block.shape[0])
                )
                yield from ((block.tag, "dsps", dsps), (block.tag, "luts", luts))
