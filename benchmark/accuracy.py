"""Measures each math function's worst error on the hardware, in ulps.

    python benchmark/accuracy.py [NAME...] [--mode MODE] [--count N] [--seed N] [--engine E]
    python benchmark/accuracy.py [NAME...] [--mode MODE] --record

--record also updates those rows of docs/performance.md.

Exits with 1 if a function is beyond its bound.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from accuracy_inputs import WITH_INTEGER, arity, inputs
from results import record

import ndpipe
from ndpipe.host.tolerance import ulp_bound
from ndpipe_model.numerics.floats import Float
from ndpipe_model.numerics.mathematics import FUNCTIONS, WITH_POINTER, true_value

NAMES = sorted(
    name for name in FUNCTIONS | WITH_POINTER if not name.startswith(("native_", "half_"))
)
NAMES += ["native_divide", "native_recip", "native_sqrt"]
_WIDTH = 16
"""The functions in one build: each has an element of every vector."""
_RESULTS = 3
_HALF = "#pragma OPENCL EXTENSION cl_khr_fp16 : enable"
_INTEGER_RESULTS = {"ilogb": 0, "frexp": 1, "remquo": 1, "lgamma_r": 1}


class Mode(NamedTuple):
    type: str
    bits: int
    subnormals: bool

    @property
    def kind(self) -> Float:
        return Float(self.bits, subnormals=self.subnormals)

    @property
    def word(self) -> str:
        return {16: "ushort", 32: "uint", 64: "ulong"}[self.bits]

    def has(self, name: str) -> bool:
        return self.bits == 32 or not name.startswith("native_")


MODES = {
    "float": Mode("float", 32, False),
    "subnormals": Mode("float", 32, True),
    "double": Mode("double", 64, True),
    "half": Mode("half", 16, True),
}


def forms(name: str, mode: Mode) -> list[str]:
    """The function, and its `native_` and `half_` forms."""
    plain = name.removeprefix("native_")
    quick = [f"{form}_{plain}" for form in ("native", "half") if mode.bits == 32]
    return list(dict.fromkeys([name, *(each for each in quick if each in FUNCTIONS)]))


def statements(name: str, mode: Mode, lane: str) -> Iterator[str]:
    """From the words a, b and c to the words r0, r1 and r2, in one element of each."""
    args = [f"as_{mode.type}({vector}{lane})" for vector in "abc"[: arity(name)]]
    if name in WITH_INTEGER:
        args[1] = f"(int)({'short' if mode.bits == 16 else 'int'})b{lane}"
    if name == "nan":
        args = [f"a{lane}"]
    values = [f"{form}({', '.join(args)})" for form in forms(name, mode)]
    if name in WITH_POINTER:
        yield f"{'int' if name in _INTEGER_RESULTS else mode.type} second_of_{name};"
        values = [f"{name}({', '.join(args)}, &second_of_{name})", f"second_of_{name}"]
    if name == "ilogb" and mode.bits == 16:
        values = [f"convert_short_sat({values[0]})"]
    for k, value in enumerate(values):
        cast = "(uint)" if _INTEGER_RESULTS.get(name) == k else f"as_{mode.word}"
        yield f"r{k}{lane} = {cast}({value});"


def source(names: Sequence[str], mode: Mode) -> str:
    vector = f"{mode.word}{_WIDTH}"
    buffers = [f"__global {vector} *restrict {name}" for name in ("A", "B", "C", "R0", "R1", "R2")]
    lines = [
        "size_t i = get_global_id(0);",
        f"{vector} a = A[i], b = B[i], c = C[i], r0 = 0, r1 = 0, r2 = 0;",
        *(line for k, name in enumerate(names) for line in statements(name, mode, f".s{k:x}")),
        "R0[i] = r0, R1[i] = r1, R2[i] = r2;",
    ]
    head = f"__kernel void measure({', '.join(buffers)}) {{"
    return "\n    ".join([f"{_HALF}\n{head}", *lines]) + "\n}\n"


def on_hardware(engine: str, names: Sequence[str], mode: Mode, words: np.ndarray) -> np.ndarray:
    """Both arrays are indexed by argument or result, then by input, then by function."""
    results = np.zeros((_RESULTS, *words.shape[1:]), words.dtype)
    options = [f"--bus-bits={min(_WIDTH * mode.bits, 512)}", *["--subnormals"] * mode.subnormals]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "accuracy.cl")
        path.write_text(source(names, mode))
        launch = ndpipe.Launch("measure", [*words, *results], global_size=(words.shape[1],))
        ndpipe.build(path, options).run(launch, engine=engine)
    return results


def ulps(name: str, mode: Mode, args: Sequence[np.ndarray], got: np.ndarray) -> np.ndarray:
    """Each result's distance from the true value. A special case that is missed is infinite."""
    kind, limits = mode.kind, np.finfo(f"f{mode.bits // 8}")
    true = true_value(name, kind, *args)
    value = got.astype(f"u{mode.bits // 8}").view(limits.dtype).astype(true.dtype)
    scale = np.maximum(abs(true), limits.tiny)
    if name == "lgamma":  # Among negative numbers its zeros are met only with an absolute error.
        scale = np.where(kind.decode(args[0]) < 0, np.maximum(scale, 1), scale)
    # Infinity counts as the number after the largest.
    beyond = np.ldexp(true.dtype.type(1), limits.maxexp)
    step = np.ldexp(true.dtype.type(limits.eps), np.frexp(np.minimum(scale, limits.max))[1] - 1)
    errors = abs(np.clip(value, -beyond, beyond) - np.clip(true, -beyond, beyond)) / step
    if not mode.subnormals:
        errors = np.where(value == 0, np.maximum(abs(true) - limits.tiny, 0) / step, errors)
        errors = np.where((value != 0) & (abs(value) < limits.tiny), np.inf, errors)
    errors = np.where(np.isnan(errors) | (np.signbit(value) != np.signbit(true)), np.inf, errors)

    # C99 and OpenCL prescribe the results that follow exactly from 0, 1, infinity and NaN.
    reals = [kind.decode(arg) for arg in args[: 1 if name in WITH_INTEGER else None]]
    unit = (abs(reals[0]) == 1) & (not name.startswith("erf"))
    special = np.any([unit, *((x == 0) | ~np.isfinite(x) for x in reals)], axis=0)
    expected = FUNCTIONS[name](kind, *args)
    prescribed = (special & (kind.decode(expected) == true)) | (true == 0) | ~np.isfinite(true)
    return np.where(prescribed, np.where(got == expected, 0, np.inf), errors)


def errors(name: str, mode: Mode, args: Sequence[np.ndarray], results: np.ndarray) -> np.ndarray:
    """For each input, the worst of a function's results and forms."""
    if name in WITH_POINTER:
        expected = WITH_POINTER[name](mode.kind, *args)
        inexact = {"sincos": ("sin", "cos"), "lgamma_r": ("lgamma", "")}.get(name, ("", ""))
    else:
        expected = [FUNCTIONS[form](mode.kind, *args) for form in forms(name, mode)]
        inexact = [name if ulp_bound(name) else ""] * len(expected)
    if name in _INTEGER_RESULTS and mode.bits == 16:
        expected, k = list(expected), _INTEGER_RESULTS[name]
        expected[k] = expected[k].astype(np.int32).clip(-(1 << 15), (1 << 15) - 1).astype(np.uint16)
    each = [
        ulps(function, mode, args, got) if function else np.where(got == wanted, 0, np.inf)
        for function, wanted, got in zip(inexact, expected, results, strict=False)
    ]
    return np.max(each, axis=0)


class Worst(NamedTuple):
    ulps: float
    at: str


Runner = Callable[[Sequence[str], Mode, np.ndarray], np.ndarray]


def measure(
    names: Sequence[str], mode: Mode, count: int, seed: int, run: Runner
) -> Iterator[tuple[str, Worst]]:
    for start in range(0, len(names), _WIDTH):
        group = names[start : start + _WIDTH]
        drawn = [inputs(name, mode.bits, count, np.random.default_rng(seed)) for name in group]
        length = max(len(args[0]) for args in drawn)
        words = np.zeros((3, length, _WIDTH), f"u{mode.bits // 8}")
        for lane, args in enumerate(drawn):
            words[: len(args), : len(args[0]), lane] = args
        results = run(group, mode, words)
        for lane, (name, args) in enumerate(zip(group, drawn, strict=True)):
            got = results[:, : len(args[0]), lane].astype(np.uint64)
            with np.errstate(all="ignore"):
                found = errors(name, mode, args, got)
            k = int(np.argmax(found))
            given, gave = (", ".join(f"{word[k]:#x}" for word in each) for each in (args, got))
            yield name, Worst(float(found[k]), f"{name}({given}) gave {gave}")


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description="Measure the math functions' errors.")
    parser.add_argument("names", nargs="*", default=NAMES, metavar="NAME")
    parser.add_argument("--mode", action="append", choices=MODES, help="default: all four")
    parser.add_argument("--count", type=int, default=100_000, help="inputs beside the edge cases")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--engine", default="verilator")
    parser.add_argument("--record", action="store_true", help="update docs/performance.md")
    args = parser.parse_args(argv)
    if args.record and any(getattr(args, n) != parser.get_default(n) for n in ("count", "seed")):
        parser.error("--record needs the default --count and --seed, which the page states")
    if unknown := set(args.names) - set(NAMES):
        parser.error(f"no function is named {', '.join(sorted(unknown))}")
    titles = args.mode or list(MODES)
    cells: dict[tuple[str, str], str] = {}
    faults: list[str] = []
    for title in titles:
        mode = MODES[title]
        names = [name for name in args.names if mode.has(name)]
        run = partial(on_hardware, args.engine)
        for name, worst in measure(names, mode, args.count, args.seed, run):
            cells[name, title] = f"{worst.ulps:.2f}" if ulp_bound(name) or worst.ulps else "0"
            if args.record and ulp_bound(name):
                row = {"Bound": str(ulp_bound(name)), title: cells[name, title]}
                record("accuracy", [f"`{name}`"], row)
            if worst.ulps > ulp_bound(name):
                faults.append(f"{title}: {worst.at}, which is {worst.ulps:.2f} ulps out")
    print(f"| Function | Bound | {' | '.join(titles)} |\n|---|{'--:|' * (1 + len(titles))}")
    for name in args.names:
        worst_errors = " | ".join(cells.get((name, title), "") for title in titles)
        print(f"| `{name}` | {ulp_bound(name)} | {worst_errors} |")
    print(*faults, sep="\n", end="\n" if faults else "", file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
