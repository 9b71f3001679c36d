"""Compares random kernels on the model, the IR interpreter, PoCL and the hardware.

A kernel that fails is shrunk and saved. Exits with 1 if any did.
"""

import argparse
import itertools
import math
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import nullcontext
from pathlib import Path

from fuzz_checks import STAGES, Failure, check
from pocl_rig import Pocl
from random_kernels import Case, random_draft


def shrink(draft, fails, deadline=math.inf):
    """Leaves out parts for as long as `fails` holds, in runs that grow while that succeeds."""
    needed, run = set(), 1
    while time.monotonic() < deadline:
        parts = [part for part in draft.parts() if part not in needed][:run]
        if not parts:
            break
        smaller = draft.without(parts)
        if smaller.case() == draft.case() or fails(smaller.case()):
            draft, run = smaller, 2 * run
        else:
            needed.update(parts if len(parts) == 1 else ())
            run = 1
    return draft


class Fuzzer:
    def __init__(self, args, folder, pocl):
        self.args, self.folder, self.pocl = args, folder, pocl
        self.covered, self.passed, self.failed = Counter(), 0, 0

    def failure(self, case, stages):
        try:
            check(case, self.folder, stages, self.pocl)
        except Failure as failure:
            return failure
        return None

    def run(self, name, case, draft=None):
        try:
            self.covered.update(check(case, self.folder, self.args.stages, self.pocl))
        except Failure as failure:
            self.failed += 1
            print(f"{name} fails in {failure}", flush=True)
            if draft:
                self.save(draft, failure)
        else:
            self.passed += 1
            print(f"{name} ok", flush=True)

    def save(self, draft, failure):
        def fails(case):
            found = self.failure(case, [failure.stage])
            return found is not None and found.kind == failure.kind

        case = shrink(draft, fails, time.monotonic() + self.args.shrink).case()
        path = self.args.output / f"seed_{case.seed}.cl"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(case.saved())
        print(f"saved as {path}", flush=True)

    def summary(self):
        print(
            f"\n{self.passed} passed and {self.failed} failed. Of those that passed, so many had:"
        )
        for group, names in itertools.groupby(sorted(self.covered), key=lambda name: name[0]):
            print(f"{group}: " + ", ".join(f"{name[1]} {self.covered[name]}" for name in names))


def parse():
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    add = parser.add_argument
    add("files", nargs="*", type=Path, help="saved kernels, to run instead of new ones")
    add("--minutes", type=float, help="start no seed after this long (5 if there is no --count)")
    add("--count", type=int, help="run at most this many seeds")
    add("--seed", type=int, default=random.randrange(10**9), help="the first; random by default")
    add("--stages", nargs="*", choices=STAGES, default=STAGES, help="beyond build and model")
    add("--shrink", type=float, default=300, metavar="SECONDS", help="for each failure")
    add("-o", "--output", type=Path, default=Path("out/fuzz"), help="where failures are saved")
    return parser.parse_args()


def main():
    args = parse()
    minutes = (math.inf if args.count is not None else 5) if args.minutes is None else args.minutes
    with (
        tempfile.TemporaryDirectory(prefix="ndpipe-fuzz-") as folder,
        Pocl() if "pocl" in args.stages else nullcontext() as pocl,
    ):
        fuzzer, deadline = Fuzzer(args, Path(folder), pocl), time.monotonic() + 60 * minutes
        for path in args.files:
            fuzzer.run(path, Case.load(path))
        for seed in itertools.islice(itertools.count(args.seed), 0 if args.files else args.count):
            if time.monotonic() >= deadline:
                break
            draft = random_draft(seed)
            fuzzer.run(f"seed {seed}", draft.case(), draft)
    fuzzer.summary()
    return int(fuzzer.failed > 0)


if __name__ == "__main__":
    sys.exit(main())
