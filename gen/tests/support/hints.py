"""Checks that a true `restrict`, `ivdep` or `#pragma unroll N` costs at most 5% in cycles.

Each kernel is built as it is, and then with one hint added at a time. Exits with 1 if a hint costs
more, changes a result or is refused, and saves each such source.
"""

import argparse
import random
import re
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from kernel_rig import ROOT
from random_kernels import GENERATORS
from random_kernels.case import arrays

import ndpipe

MOST = 1.05
_SIGNATURE = re.compile(r"kernel\s+void\s+\w+\s*\([^{]*")
_POINTER = re.compile(r"(global\b[^,()*]*\*)(?!\s*restrict\b)\s*")
_LOOP = re.compile(r"\s*(for|while) \(")


class Subject(NamedTuple):
    name: str
    text: str
    options: list[str]
    rounds: Callable[[], list[list[ndpipe.Launch]]]
    """Fresh launches, of which no two arguments overlap. Those of one round start together."""
    engine: str
    memory: str = "ideal"


def restricted(text):
    return _SIGNATURE.sub(lambda found: _POINTER.sub(r"\1restrict ", found[0]), text)


def variants(text, r, most_loops):
    """The name of each hint, its place, and the source with it."""
    if restricted(text) != text:
        yield "restrict", "", restricted(text)
    lines = text.splitlines()
    loops = [k for k, line in enumerate(lines) if _LOOP.match(line) and "#" not in lines[k - 1]]
    for hint in ("ivdep", "unroll"):
        for k in sorted(r.sample(loops, min(most_loops, len(loops)))):
            factor = f" {r.choice([2, 3, 4])}" * (hint == "unroll")
            hinted = [*lines[:k], f"#pragma {hint}{factor}", *lines[k:], ""]
            yield hint, f"{factor} at line {k + 1}", "\n".join(hinted)


def _build(subject, text, folder):
    (source := folder / "hinted.cl").write_text(text)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ndpipe.NdpipeWarning)
        return ndpipe.build(source, subject.options)


def _is_true(design, subject):
    """A promise that takes the model too many steps to check is not tried."""
    with design.open(engine="model") as device:
        try:
            return not any(device.run(*launches).findings for launches in subject.rounds())
        except ndpipe.Error as error:
            if "is still running after" in str(error):
                return False
            raise


def _measure(design, subject):
    """The cycles, and the bytes of every buffer afterwards."""
    rounds = subject.rounds()
    with design.open(engine=subject.engine, memory=subject.memory) as device:
        cycles = sum(device.run(*launches).cycles for launches in rounds)
    reordered = "-fp-relaxed" in subject.options
    buffers = (array for launches in rounds for launch in launches for array in arrays(launch))
    return cycles, None if reordered else [array.tobytes() for array in buffers]


def judge(subject, folder, most_loops=1):
    """For each hint that is true: its name, its source, a verdict and a line to print."""
    plain, wanted = _measure(_build(subject, subject.text, folder), subject)
    for hint, place, text in variants(subject.text, random.Random(subject.name), most_loops):
        try:
            design = _build(subject, text, folder)
            if hint == "ivdep" and not _is_true(design, subject):
                continue
            cycles, got = _measure(design, subject)
        except ndpipe.Error as error:
            verdict, detail = "REFUSED", str(error).splitlines()[0]
        else:
            verdict = "WRONG" if got != wanted else "ok" if cycles <= MOST * plain else "SLOWER"
            detail = f"{plain:,} to {cycles:,} cycles, {cycles / plain - 1:+.1%}"
            detail += ", a loop kept rolled" * any("unroll` is ign" in w for w in design.warnings)
        yield hint, text, verdict, f"{verdict:8}{subject.name}, {hint}{place}: {detail}"


def random_subject(generator, seed):
    case = GENERATORS[generator](seed).case()
    apart = replace(case, text=restricted(case.text))

    def rounds():
        return [[apart.launch(number)] for number in range(2)]

    return Subject(f"{generator}-{seed}", case.text, case.build_options, rounds, "icarus")


def benchmark_subjects(prefixes):
    sys.path.insert(0, str(ROOT / "benchmark"))
    from catalog import CASES

    for name, make in CASES.items():
        if name.startswith(tuple(prefixes or [""])):
            case = make(np.random.default_rng(1))

            def rounds(make=make):
                return [make(np.random.default_rng(1)).launches]

            text = case.source.read_text()
            yield Subject(name, text, case.options, rounds, "verilator", case.memory)


def _parse(words):
    parser = argparse.ArgumentParser(prog="./dev hints", description=__doc__)
    add = parser.add_argument
    add("prefixes", nargs="*", help="of the benchmark's cases; by default all")
    add("--kernels", choices=GENERATORS, help="try random kernels instead")
    add("--seed", type=int, default=1, help="the first")
    add("--count", type=int, default=200, help="so many consecutive seeds")
    add("--loops", type=int, default=1, help="of each kernel, that each pragma is tried on")
    add("-o", "--output", type=Path, default=Path("out/hints"), help="where misses are saved")
    return parser.parse_args(words)


def main(words=None):
    args, verdicts = _parse(words), Counter()
    subjects = benchmark_subjects(args.prefixes)
    if args.kernels:
        seeds = range(args.seed, args.seed + args.count)
        # Nothing here would feed a channel.
        alone = (seed for seed in seeds if not GENERATORS[args.kernels](seed).case().has_channels)
        subjects = (random_subject(args.kernels, seed) for seed in alone)
    with tempfile.TemporaryDirectory(prefix="ndpipe-hints-") as folder:
        for subject in subjects:
            for hint, text, verdict, line in judge(subject, Path(folder), args.loops):
                print(line, flush=True)
                verdicts[hint, verdict] += 1
                if verdict != "ok":
                    args.output.mkdir(parents=True, exist_ok=True)
                    stem = re.sub(r"\W+", "-", line[8:].partition(":")[0])
                    (args.output / f"{stem}.cl").write_text(text)
    print(", ".join(f"{hint} {verdict} {n}" for (hint, verdict), n in sorted(verdicts.items())))
    return int(not verdicts or any(verdict != "ok" for _, verdict in verdicts))


if __name__ == "__main__":
    sys.exit(main())
