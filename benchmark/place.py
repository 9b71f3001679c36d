"""A Markdown table of each case's cycles, Fmax and area after place and route, and build time.

Placements are kept in ndpipe's cache, so a run that is stopped or repeated goes on from there.
"""

from __future__ import annotations

import multiprocessing
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import cases
import catalog
import cycles
import growth
import numpy as np
from cases import Case
from results import Record, markdown_row

import ndpipe
from ndpipe import cache
from ndpipe.cli.synthesis import describe
from ndpipe.synth import RESOURCES, DoesNotFit


def small_matmul(rng: np.random.Generator) -> Case:
    """With tiles half as wide, and so twice as many passes."""
    case, block = cases.matmul(rng), cases.TILE // 2
    return replace(
        case,
        launches=[replace(case.launch, local_size=(block, block))],
        limit=2 * case.limit,
        options=[*case.options, f"-DBLOCK={block}", "-DSIMD=2"],
    )


@dataclass(frozen=True)
class Goal:
    mhz: float = 100
    """The least Fmax of a design that fits."""
    luts: int | None = None
    flip_flops: int | None = None
    block_rams: int | None = None
    must_fit: bool = False


CASES = catalog.CASES | {"groups/matmul-block8": small_matmul}
GOALS = {
    "core/saxpy": Goal(mhz=125, luts=2_200, flip_flops=2_200, block_rams=7, must_fit=True),
    "groups/reduce": Goal(luts=2_400, flip_flops=2_400, block_rams=24),
    "groups/matmul": Goal(luts=28_000, flip_flops=24_000, block_rams=60),
    "memory/gather-small-ddr": Goal(luts=6_000, flip_flops=6_000, block_rams=30),
    "loops/scatter": Goal(luts=4_000, flip_flops=4_000, block_rams=12),
    "idioms/swaps": Goal(luts=5_000, flip_flops=5_000, block_rams=14),
    "fit/five-reads": Goal(luts=2_500, flip_flops=2_500, block_rams=48),
    "fit/planes": Goal(luts=5_000, flip_flops=5_000, block_rams=16),
    "fit/counter": Goal(luts=1_800, flip_flops=1_800, block_rams=6),
    "fit/row-sums": Goal(luts=3_500, flip_flops=3_500, block_rams=20),
    "fit/ping-pong": Goal(luts=3_500, flip_flops=3_500, block_rams=16),
    "fit/small-array": Goal(luts=4_000, flip_flops=4_500, block_rams=30),
    "fit/setup-math": Goal(luts=5_000, flip_flops=5_000, block_rams=20),
    "groups/matmul-block8": Goal(must_fit=True),
}
PLACER_SEEDS = (1, 2, 3)
"""One stray DSP can cost a fifth of the clock, so a miss is placed again. The best counts."""
PLACED = (
    *("Fmax, MHz", "Packed LUTs", "LUTs", "Flip-flops", "RAM blocks", "DSPs"),
    *("Estimated LUTs", "Estimated flip-flops", "Build, s"),
)
HEADINGS = ("Case", "Cycles", "Limit", "Ratio", "Target", *PLACED)


class Build(NamedTuple):
    """Cases that differ only in their data share one."""

    source: Path
    options: tuple[str, ...]

    def design(self) -> ndpipe.Design:
        return ndpipe.build(self.source, self.options)


def build_of(case: Case) -> Build:
    if not case.tuned:
        return Build(case.source, tuple(case.options))
    text = case.build().built.compiled.choices_file.text()
    folder = cache.cached("choices", [text], lambda made: (made / "choices.json").write_text(text))
    return Build(case.source, (f"--choices={folder / 'choices.json'}",))


def estimated_luts(build: Build) -> int:
    return build.design().area["total"]["luts"]


def place(build: Build) -> tuple[dict[str, Any], str]:
    """The content of synth.json, which has no Fmax if the design does not fit, and a report."""
    design = build.design()
    try:
        used = design.synthesize(place=True, seed=PLACER_SEEDS[0])
        for seed in PLACER_SEEDS[1:]:
            if used["fmax_mhz"] < Goal.mhz:
                again = design.synthesize(place=True, seed=seed)
                used = max(used, again, key=lambda result: result["fmax_mhz"])
    except DoesNotFit as error:
        used = design.synthesize()
        return used, f"{describe(build.source.stem, used)}\n{error}"
    return used, describe(build.source.stem, used)


def place_all(chosen: dict[str, Case], jobs: int) -> dict[Build, dict[str, Any]]:
    """Reports each build as it ends. One whose tools fail is left out, and the others go on."""
    names: dict[Build, list[str]] = {}
    for name, case in chosen.items():
        names.setdefault(build_of(case), []).append(name)
    placed: dict[Build, dict[str, Any]] = {}
    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"))
    try:
        luts = dict(zip(names, pool.map(estimated_luts, names), strict=True))
        # The largest go first, so that no long one is left to run alone at the end.
        futures = {pool.submit(place, b): b for b in sorted(names, key=luts.get, reverse=True)}
        for number, future in enumerate(as_completed(futures), 1):
            build = futures[future]
            try:
                placed[build], report = future.result()
            except ndpipe.Error as error:
                report = str(error)
            heading = f"[{number}/{len(names)}] {', '.join(names[build])}"
            print(f"{heading}\n{report}\n", file=sys.stderr, flush=True)
    finally:
        pool.shutdown(cancel_futures=True)
    return placed


def verdict(used: dict[str, Any] | None, goal: Goal) -> str:
    if used is None:
        return "ERROR"
    if "fmax_mhz" not in used:
        return "DOES NOT FIT" if goal.must_fit else "ok"
    if used["fmax_mhz"] < goal.mhz:
        return f"UNDER {goal.mhz:g} MHZ"
    for resource in ("luts", "flip_flops", "block_rams"):
        if (most := getattr(goal, resource)) and used[resource] > most:
            return f"OVER {most:,} {resource.upper().replace('_', ' ')}"
    return "ok"


def build_seconds(build: Build) -> float | None:
    """Of the processor, for `ndpipe build` in a new process with an empty cache."""
    with tempfile.TemporaryDirectory(prefix="ndpipe-benchmark-") as folder:
        command = ["-m", "ndpipe", "build", str(build.source), *build.options, "-o", folder]
        cost = growth.measure(command, Path(folder, "cache"))
    return cost and cost.seconds


def cells(used: dict[str, Any], estimate: dict[str, int], seconds: float) -> dict[str, str]:
    fmax, packed = "does not fit", ""
    if placement := used.get("placement"):
        fmax, packed = f"{used['fmax_mhz']:.1f}", f"{placement['used']['luts']:,}"
        if placement["seed"] != PLACER_SEEDS[0]:
            fmax += f" (seed {placement['seed']})"
    area = (f"{used[resource]:,}" for resource in RESOURCES)
    errors = (f"{estimate[each] / used[each] - 1:+z.1%}" for each in ("luts", "flip_flops"))
    return dict(zip(PLACED, [fmax, packed, *area, *errors, f"{seconds:.1f}"], strict=True))


def make_cases(names: list[str], seed: int) -> dict[str, Case]:
    return {name: CASES[name](np.random.default_rng(seed)) for name in names}


def list_misses(verdicts: dict[str, str]) -> list[str]:
    """Prints those that are not `ok`, and returns them all."""
    print("".join(f"\n{name}: {word}" for name, word in verdicts.items() if word != "ok"))
    return list(verdicts.values())


def place_only(names: list[str], seed: int, jobs: int) -> list[str]:
    """Fills the cache, and returns each case's verdict on its clock and area."""
    chosen = make_cases(names, seed)
    placed = place_all(chosen, jobs)
    return list_misses(
        {n: verdict(placed.get(build_of(c)), GOALS.get(n, Goal())) for n, c in chosen.items()}
    )


def table(names: list[str], seed: int, jobs: int, record: Record) -> list[str]:
    """Prints it, and returns each case's verdict. Builds are timed when nothing else is running."""
    chosen = make_cases(names, seed)
    placed = place_all(chosen, jobs)
    seconds = {build: build_seconds(build) for build in placed}
    print(markdown_row(HEADINGS), f"|---|{'--:|' * (len(HEADINGS) - 1)}", sep="\n", flush=True)
    verdicts = dict.fromkeys(chosen, "ERROR")
    for name, case in chosen.items():
        build = build_of(case)
        if seconds.get(build) is None:
            continue
        try:
            design = build.design()
            count = design.run(*case.launches, memory=case.memory).cycles
        except ndpipe.Error as error:
            print(f"{name}: {error}", file=sys.stderr)
            continue
        speed = cycles.cells(case, count)
        size = cells(placed[build], design.area["total"], seconds[build])
        print(markdown_row([name, *speed.values(), *size.values()]), flush=True)
        if case.is_correct():
            record("cycles", [name], speed)
            record("placed", [name], size)
        words = cycles.verdict(case, count), verdict(placed[build], GOALS.get(name, Goal()))
        verdicts[name] = ", ".join(word for word in words if word != "ok") or "ok"
    return list_misses(verdicts)
