"""Prints each case's cycles beside its limit, with build times and simulation speed.

    python benchmark/run.py [PREFIX...]

Exits with 1 if a result is wrong or a target is missed.
"""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from cases import CASES, Case

import ndpipe

ROW = "{:23} {:>8} {:>8} {:>6} {:>6} {:>7} {:>7} {:>9} {:>9}  {}"
HEADINGS = (
    *("case", "cycles", "limit", "ratio", "target"),
    *("compile", "Verilog", "simulator", "cycles/s", "verdict"),
)


class Stopwatch:
    def __init__(self) -> None:
        self._last = time.perf_counter()

    def lap(self) -> float:
        previous, self._last = self._last, time.perf_counter()
        return self._last - previous


def verdict(case: Case, cycles: int) -> str:
    if not case.is_correct():
        return "WRONG RESULT"
    return "ok" if cycles / case.limit <= case.target else "MISSED TARGET"


def measure(case: Case, folder: Path) -> list[str]:
    """The case's row of the table, from its cycles on."""
    watch = Stopwatch()
    design = ndpipe.build(case.source, options=case.options)
    seconds = [watch.lap()]
    design.write(folder)
    seconds.append(watch.lap())
    with design.open(engine="verilator", memory=case.memory) as device:
        handle = device.start(case.launch)  # the first start builds the simulator
        seconds.append(watch.lap())
        cycles = handle.wait().cycles
        simulating = watch.lap()
    assert cycles is not None
    return [
        str(cycles),
        f"{case.limit:.0f}",
        f"{cycles / case.limit:.3f}",
        f"{case.target:.2f}",
        *(f"{lap:.1f} s" for lap in seconds),
        f"{cycles / simulating:.0f}",
        verdict(case, cycles),
    ]


def run(name: str, case: Case) -> bool:
    with tempfile.TemporaryDirectory(prefix="ndpipe-benchmark-") as folder:
        # Nothing of this design is cached, in ndpipe or in ccache; the programs are kept elsewhere.
        os.environ["NDPIPE_CACHE"] = str(Path(folder, "cache"))
        try:
            row = measure(case, Path(folder, "out"))
        except ndpipe.Error as error:
            print(f"{name:23} ERROR\n{error}", flush=True)
            return False
    print(ROW.format(name, *row), flush=True)
    return row[-1] == "ok"


def main() -> int:
    parser = argparse.ArgumentParser(description="Measure the example kernels.")
    parser.add_argument("prefixes", nargs="*", default=[""], help="run only these cases")
    parser.add_argument("--seed", type=int, default=1, help="of the input data")
    args = parser.parse_args()
    for prefix in args.prefixes:
        if not any(name.startswith(prefix) for name in CASES):
            parser.error(f"no case begins with '{prefix}'; the cases are {', '.join(CASES)}")
    names = [name for name in CASES if name.startswith(tuple(args.prefixes))]
    print(ROW.format(*HEADINGS), flush=True)
    met = [run(name, CASES[name](np.random.default_rng(args.seed))) for name in names]
    print(f"{sum(met)} of {len(met)} met")
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
