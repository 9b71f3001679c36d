"""Prints each case's cycles beside its limit, with build times and simulation speed.

    python benchmark/run.py [PREFIX...] [--stress | --streams | --scaling]

Each option prints another table instead. Exits with 1 if a result is wrong or a target is missed.
"""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import scaling
import streams
import stress
from cases import CASES, Case

import ndpipe

ROW = "{:25} {:>8} {:>8} {:>6} {:>6} {:>7} {:>7} {:>9} {:>9}  {}"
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
        handle = device.start(*case.launches)  # the first start builds the simulator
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


def warm_up(folder: Path) -> None:
    """Pays for what all designs share: the programs, Python's imports and Verilator's runtime."""
    source = folder / "warm_up.cl"
    source.write_text("__kernel void copy(__global int *data) { data[1] = data[0]; }\n")
    ndpipe.build(source).run(ndpipe.Launch("copy", [np.zeros(2, np.int32)]))


def run(name: str, case: Case, folder: Path) -> str:
    """Prints the case's row, and returns its verdict."""
    try:
        row = measure(case, folder)
    except ndpipe.Error as error:
        print(f"{name:25} ERROR\n{error}", flush=True)
        return "ERROR"
    print(ROW.format(name, *row), flush=True)
    return row[-1]


def run_all(names: list[str], seed: int) -> list[str]:
    """With a cache of its own, so that every design is built from nothing."""
    with tempfile.TemporaryDirectory(prefix="ndpipe-benchmark-") as temporary:
        folder = Path(temporary)
        os.environ["NDPIPE_CACHE"] = str(folder / "cache")
        warm_up(folder)
        print(ROW.format(*HEADINGS), flush=True)
        return [run(name, CASES[name](np.random.default_rng(seed)), folder) for name in names]


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Measure the example kernels.")
    parser.add_argument("prefixes", nargs="*", help="run only these cases")
    parser.add_argument("--seed", type=int, default=1, help="of the input data")
    tables = parser.add_mutually_exclusive_group()
    for module in (stress, streams, scaling):
        tables.add_argument(f"--{module.__name__}", action="store_true", help=module.__doc__)
    args = parser.parse_args()
    if args.prefixes and (args.streams or args.scaling):
        parser.error("--streams and --scaling take no cases")
    for prefix in args.prefixes:
        if not any(name.startswith(prefix) for name in CASES):
            parser.error(f"no case begins with '{prefix}'; the cases are {', '.join(CASES)}")
    return args


def main() -> int:
    args = parse()
    names = [name for name in CASES if name.startswith(tuple(args.prefixes or [""]))]
    try:
        if args.streams or args.scaling:
            verdicts = (streams if args.streams else scaling).table(args.seed)
        else:
            verdicts = (stress.table if args.stress else run_all)(names, args.seed)
    except ndpipe.Error as error:
        print(error, file=sys.stderr)
        return 1
    print(f"{verdicts.count('ok')} of {len(verdicts)} met")
    return 0 if set(verdicts) == {"ok"} else 1


if __name__ == "__main__":
    sys.exit(main())
