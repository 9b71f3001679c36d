"""Fits the cost model's weights for area to area.json, over designs of the benchmark.

    python gen/scripts/area_weights.py

It generates each design, which takes a few minutes, and rewrites report/cost/weights.json.
"""

from __future__ import annotations

import importlib
import json
import sys
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import ndpipe
from ndpipe.report.cost.area import WEIGHTS, features
from ndpipe.target import RESOURCES

_DESIGNS = {
    "core/saxpy": ([], ["--simd=4"], ["--compute-units=3"]),
    "core/collatz": ([], ["--simd=8"]),
    "core/decay": (["--simd=4"],),
    "groups/transpose": ([], ["--simd=4"]),
    "groups/reduce": ([], ["--simd=4"]),
    "groups/matmul": ([],),
    "memory/matvec-ddr": ([], ["--simd=4"]),
    "memory/gather-small-ddr": ([],),
    "loops/histogram": ([],),
    "loops/weighted-histogram": ([],),
    "loops/spmv": ([],),
    "loops/edges": ([],),
    "loops/systolic": ([],),
    "language/options": ([],),
    "idioms/bicg": ([],),
    "idioms/eliminate": ([],),
    "idioms/rare-sum": ([],),
    "idioms/table": ([],),
    "dram/difference": (["--simd=2x2"],),
    "dram/visit": ([],),
    "fit/setup-math": ([],),
    "tuned/gemm-64": ([], ["--simd=4x4"], ["--simd=2x2", "--unroll=5:4"]),
    "tuned/matvec": ([], ["--unroll=14:4"]),
    "tuned/matrix": ([], ["--unroll=20:6"], ["--unroll=21:8", "--hold=matrix.b"]),
}
_PARTS = {
    **dict.fromkeys(("cache", "bus", "channel"), "access"),
    **dict.fromkeys(("pipeline", "loop", "barrier", "memory"), "storage"),
}
"""The kinds of area.json that a feature of another name accounts for."""
_IN_BLOCKS = {
    "block_rams": (
        *("storage blocks", "operator function dsps"),
        *(f"access {what}" for what in ("loads", "stores", "caches", "buffer bits", "store bits")),
    ),
    "dsps": ("operator product dsps", "operator function dsps"),
}
_ROUNDS = 3000

_Design = tuple[str, Counter[str], dict[str, Any]]


def _designs() -> Iterator[_Design]:
    sys.path.insert(0, str(Path(__file__).parents[2] / "benchmark"))
    cases: Any = importlib.import_module("catalog").CASES
    for name, variants in _DESIGNS.items():
        case = cases[name](np.random.default_rng(1))
        for options in variants:
            design, found = ndpipe.build(case.source, [*case.options, *options]), Counter[str]()
            for schedule in design.built.compiled.schedules:
                found.update(features(schedule))
            yield " ".join([name, *options]), found, design.area


def _least_squares(rows: Any, wanted: Any) -> Any:
    """With no weight below zero, by coordinate descent."""
    weights, norms = np.zeros(rows.shape[1]), (rows * rows).sum(axis=0)
    for _ in range(_ROUNDS):
        for k in np.flatnonzero(norms):
            weights[k] = max(weights[k] + rows[:, k] @ (wanted - rows @ weights) / norms[k], 0)
    return weights


def _fit(designs: list[_Design], resource: str) -> Iterator[tuple[str, float]]:
    """Errors count in proportion to each design's total."""
    names = sorted({name for _, found, _ in designs for name in found})
    groups = defaultdict[str, list[str]](list)
    for name in _IN_BLOCKS.get(resource, names):
        groups["" if resource in _IN_BLOCKS else name.split()[0]].append(name)
    scale = np.array([1 / (area["total"][resource] + 4) for _, _, area in designs])
    for part, own in groups.items():
        rows = np.array([[found[name] for name in own] for _, found, _ in designs], float)
        wanted = [
            sum(
                p[resource] for p in area["parts"] if part in ("", _PARTS.get(p["kind"], p["kind"]))
            )
            for _, _, area in designs
        ]
        yield from zip(own, _least_squares(rows * scale[:, None], wanted * scale), strict=True)


def main() -> None:
    warnings.simplefilter("ignore", ndpipe.NdpipeWarning)
    designs, weights = list(_designs()), defaultdict[str, dict[str, float]](dict)
    for resource in RESOURCES:
        for name, weight in _fit(designs, resource):
            weights[name] |= {resource: float(f"{weight:.3g}")} if weight else {}
    lines = (f"  {json.dumps(name)}: {json.dumps(own)}" for name, own in sorted(weights.items()))
    WEIGHTS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    for name, found, area in designs:
        sums = {r: sum(n * weights[k].get(r, 0) for k, n in found.items()) for r in RESOURCES}
        print(f"{name:40}", *(f"{sums[r]:7.0f} /{area['total'][r]:6}" for r in RESOURCES))


if __name__ == "__main__":
    main()
