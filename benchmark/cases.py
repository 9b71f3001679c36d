"""The benchmark's cases: inputs, NumPy's answers and the cycle limit of each.

A case's `limit` is the larger of two counts: the executions of its busiest loop body divided by
the lanes and compute units asked for, and the bus beats that its data needs. Pipeline fill is not
in it. `target` is the most that cycles / limit may be, at the default size.

`CASES[name](rng, size)` makes a smaller one. `size` counts work-groups, or for decay work-items.
The matrices of transpose and matmul are square: a number of groups that is not a square covers
only their first rows, and the rest of the output must stay zero.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from ndpipe import Launch, Local

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
TILE = 16
f32, i32, u32, u8 = np.float32, np.int32, np.uint32, np.uint8
Rng = np.random.Generator


@dataclass
class Case:
    source: Path
    launch: Launch
    output: np.ndarray
    """One of the arguments, written in place."""
    expected: np.ndarray
    limit: float
    target: float
    options: list[str] = field(default_factory=list)
    memory: str = "ideal"
    tolerance: float = 0.0
    """A share of the largest expected value; 0 demands equal values."""

    def is_correct(self) -> bool:
        """Whether the output now holds the expected answer."""
        error = np.abs(self.output.astype(float) - self.expected)
        return bool(np.all(error <= self.tolerance * np.abs(self.expected).max()))


def saxpy(rng: Rng, size: int | None = None, *, simd: int, bus: int, target: float) -> Case:
    n = 256 * (size or 128 * simd)
    x, y = rng.random(n, f32), rng.random(n, f32)
    return Case(
        EXAMPLES / "saxpy.cl",
        Launch("saxpy", [f32(2.5), x, y], (n,), (256,)),
        output=y,
        expected=f32(2.5) * x + y,
        limit=max(n / simd, 2 * n * 32 / bus),
        target=target,
        options=[f"-DSIMD={simd}", f"--bus-bits={bus}"],
        tolerance=1e-6,
    )


def collatz(rng: Rng, size: int | None = None, *, units: int, simd: int, target: float) -> Case:
    n = 64 * (size or 16 * units * simd)
    start, steps = rng.integers(1, 20000, n, u32), np.zeros(n, u32)
    value, expected = start.copy(), np.zeros(n, u32)
    while (active := value != 1).any():
        value = np.where(active, np.where(value & 1, 3 * value + 1, value >> 1), value)
        expected += active
    passes = expected.reshape(-1, simd).max(axis=1).sum()  # lanes wait for their slowest
    return Case(
        EXAMPLES / "collatz.cl",
        Launch("collatz", [start, steps], (n,), (64,)),
        output=steps,
        expected=expected,
        limit=int(passes) / units,
        target=target,
        options=[f"-DUNITS={units}", f"-DSIMD={simd}"],
    )


def decay(rng: Rng, size: int | None = None) -> Case:
    n, steps = size or 2048, 32
    rate, level, expected = rng.random(n, f32), np.zeros(n, f32), np.zeros(n, f32)
    for _ in range(steps):
        expected = expected * rate + f32(1)
    return Case(
        EXAMPLES / "decay.cl",
        Launch("decay", [rate, level, i32(steps)], (n,)),
        output=level,
        expected=expected,
        limit=n * steps,
        target=1.10,
        tolerance=1e-5,
    )


def _tiles(groups: int) -> tuple[int, int]:
    """The height and width, in work-items, of the squarest range of so many groups."""
    rows = max(d for d in range(1, math.isqrt(groups) + 1) if groups % d == 0)
    return TILE * rows, TILE * (groups // rows)


def transpose(rng: Rng, size: int | None = None) -> Case:
    height, n = _tiles(size or 256)
    a, out = rng.integers(0, 1 << 30, (n, n), i32), np.zeros((n, n), i32)
    expected = np.zeros_like(out)
    expected[:, :height] = a[:height].T
    return Case(
        EXAMPLES / "transpose.cl",
        Launch("transpose", [a, out, i32(n)], (n, height), (TILE, TILE)),
        output=out,
        expected=expected,
        limit=n * height,
        target=1.05,
    )


def reduce(rng: Rng, size: int | None = None) -> Case:
    groups, group = size or 256, 64
    n = groups * group
    values, sums = rng.integers(-1000, 1000, n, i32), np.zeros(groups, i32)
    return Case(
        EXAMPLES / "reduce.cl",
        Launch("reduce", [values, sums, Local(4 * group)], (n,), (group,)),
        output=sums,
        expected=values.reshape(-1, group).sum(axis=1),
        limit=n * math.log2(group),
        target=1.15,
    )


def matmul(rng: Rng, size: int | None = None) -> Case:
    height, n = _tiles(size or 64)
    a, b, c = rng.random((n, n), f32), rng.random((n, n), f32), np.zeros((n, n), f32)
    expected = np.zeros((n, n))
    expected[:height] = a[:height].astype(float) @ b
    return Case(
        EXAMPLES / "matmul.cl",
        Launch("matmul", [a, b, c, i32(n)], (n, height), (TILE, TILE)),
        output=c,
        expected=expected,
        limit=n * height * (n / TILE) / 2,  # a pass for each tile of a row, in two lanes
        target=1.15,
        options=["--bus-bits=512"],
        tolerance=1e-5,
    )


def brighten(rng: Rng, size: int | None = None) -> Case:
    n = 1024 * (size or 1024)
    pixels, out = rng.integers(0, 256, n, u8), np.zeros(n, u8)
    return Case(
        EXAMPLES / "brighten.cl",
        Launch("brighten", [pixels, out, u8(40)], (n,), (1024,)),
        output=out,
        expected=np.minimum(pixels.astype(int) + 40, 255),
        limit=n / 64,
        target=1.05,
        options=["--bus-bits=512"],
    )


def scratch(rng: Rng, size: int | None = None) -> Case:
    n, words = 64 * (size or 3), 1024
    seeds, digests = rng.integers(0, 1 << 31, n, u32), np.zeros(n, u32)
    table, state, expected = np.zeros((n, words), u32), seeds, np.zeros(n, u32)
    for i in range(words):
        table[:, i] = state = state * u32(33) + u32(i)
    for i in range(words):
        word = table[np.arange(n), (i * 37 + seeds) % words]
        expected = (expected << 1) ^ (expected >> 31) ^ word
    return Case(
        EXAMPLES / "scratch.cl",
        Launch("scratch", [seeds, digests], (n,), (64,)),
        output=digests,
        expected=expected,
        limit=n * words,
        target=1.25,
    )


CASES: dict[str, Callable[..., Case]] = {
    "core/saxpy": partial(saxpy, simd=1, bus=128, target=1.02),
    "core/collatz": partial(collatz, units=1, simd=1, target=1.15),
    "core/decay": decay,
    "groups/transpose": transpose,
    "groups/reduce": reduce,
    "groups/matmul": matmul,
    "groups/saxpy-simd8": partial(saxpy, simd=8, bus=512, target=1.05),
    "groups/brighten-simd64": brighten,
    "groups/collatz-simd4": partial(collatz, units=1, simd=4, target=1.15),
    "groups/collatz-units4": partial(collatz, units=4, simd=1, target=1.20),
    "groups/scratch": scratch,
}
