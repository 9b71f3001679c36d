"""Whether gather's cycles per work-item rise with the number of work-items."""

from __future__ import annotations

import numpy as np
from cases import CASES
from results import Record

import ndpipe

NAMES = ("memory/gather-small-ddr", "memory/gather-large")
SIZES = (1024, 4096, 16384, 65536)
ROW = "{:25}" + " {:>7}" * len(SIZES) + "  {}"


def measure(name: str, seed: int) -> list[float | None]:
    """The cycles per work-item at each size, or None for a wrong result."""
    cases = [CASES[name](np.random.default_rng(seed), size) for size in SIZES]
    with ndpipe.build(cases[0].source, cases[0].options).open(memory=cases[0].memory) as device:
        counts = [device.run(*case.launches).cycles for case in cases]
    runs = zip(cases, counts, SIZES, strict=True)
    return [count / size if count and case.is_correct() else None for case, count, size in runs]


def verdict(costs: list[float | None]) -> str:
    if None in costs:
        return "WRONG RESULT"
    return "ok" if max(filter(None, costs)) == costs[0] else "RISES"


def table(seed: int, record: Record) -> list[str]:
    """Prints it, and returns each row's verdict."""
    print(ROW.format("work-items", *SIZES, "verdict"), flush=True)
    verdicts: list[str] = []
    for name in NAMES:
        costs = measure(name, seed)
        verdicts.append(verdict(costs))
        cells = [f"{cost:.2f}" if cost else "-" for cost in costs]
        if all(costs):
            record("scaling", [name], dict(zip((f"{n:,}" for n in SIZES), cells, strict=True)))
        print(ROW.format(name, *cells, verdicts[-1]), flush=True)
    return verdicts
