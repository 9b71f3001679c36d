"""Whether each case is still right under the `hostile` memory, and with extreme options."""

from __future__ import annotations

import numpy as np
from catalog import CASES

import ndpipe

VARIANTS = {
    "as it is": [],
    "32-bit bus": ["--bus-bits=32"],
    "512-bit bus": ["--bus-bits=512"],
    "least caches": ["--cache=1"],
}
"""These come after a case's own options, and so override them."""
ROW = "{:25}" + "  {:12}" * len(VARIANTS)


def verdict(name: str, variant: str, seed: int) -> str:
    case = CASES[name](np.random.default_rng(seed))
    try:
        design = ndpipe.build(case.source, [*case.options, *VARIANTS[variant]])
        design.run(*case.launches, memory="hostile", seed=seed)
    except ndpipe.Error as error:
        print(f"{name}, {variant}: {error}", flush=True)
        return "ERROR"
    return "ok" if case.is_correct() else "WRONG RESULT"


def table(names: list[str], seed: int) -> list[str]:
    """Prints it, and returns each cell's verdict."""
    print(ROW.format("case", *VARIANTS).rstrip(), flush=True)
    verdicts: list[str] = []
    for name in names:
        row = [verdict(name, variant, seed) for variant in VARIANTS]
        print(ROW.format(name, *row).rstrip(), flush=True)
        verdicts += row
    return verdicts
