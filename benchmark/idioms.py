"""Cases in the shapes that real kernels have: loops and dependences, and narrow accesses on `ddr`.

Limits are counted as in cases.py. That of `swaps` is a beat for each of its stores.
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import numpy as np
from cases import Case, Rng, f32, i32, u32

from ndpipe import Launch

KERNELS = Path(__file__).with_name("kernels")
N = 8192


def ints(rng: Rng, size: int | tuple[int, ...], high: int = 100) -> np.ndarray:
    return rng.integers(0, high, size, i32)


def one(
    file: str,
    launch: Launch,
    output: np.ndarray,
    expected: np.ndarray,
    limit: float,
    target: float,
    *options: str,
    memory: str = "ideal",
) -> Case:
    """Builds only the kernel that is launched."""
    flags = [f"--kernel={launch.kernel}", *options]
    return Case(KERNELS / "idioms" / file, [launch], output, expected, limit, target, flags, memory)


def volatile_loads(rng: Rng) -> Case:
    a, out = ints(rng, (N, 4)), np.zeros(N, i32)
    return one("volatile_stream.cl", Launch("sum4", [a, out, i32(N)]), out, a.sum(1), N, 1.1)


def volatile_stores(rng: Rng) -> Case:
    a, out = ints(rng, N), np.zeros((N, 4), i32)
    launch = Launch("spread4", [a, out, i32(N)])
    return one("volatile_stream.cl", launch, out, a[:, None] + np.arange(4), N, 1.1)


def flattened(rng: Rng) -> Case:
    a, out = ints(rng, 3 * 5 * 256), np.zeros(N, i32)
    launch = Launch("walk", [a, out, i32(N), i32(5), i32(2)])
    return one("flattened.cl", launch, out, np.resize(a, N), N, 1.05)


def unset(rng: Rng) -> Case:
    a, out, expected, size = (
        ints(rng, 4 * N),
        np.zeros(4 * N, i32),
        np.zeros(4 * N, i32),
        4 * N - 99,
    )
    expected[8 : size - 1] = a[12 : size + 3] + 3 * a[8 : size - 1]
    return one(
        "unset.cl",
        Launch("blend", [a, out, i32(size), i32(N)]),
        out,
        expected,
        N,
        1.1,
        "--bus-bits=256",
    )


def running_max(rng: Rng) -> Case:
    a, b, out, expected, score = ints(rng, N), ints(rng, N), np.zeros(N, i32), np.zeros(N, i32), 0
    for i in range(N):
        expected[i] = score = max(score - 3, a[i], b[i])
    return one("running_max.cl", Launch("best", [a, b, out, i32(3), i32(N)]), out, expected, N, 1.1)


def unrolled_rows(rng: Rng) -> Case:
    w, h = 130, 128
    a, out = ints(rng, (h, w)), np.zeros((h, w), i32)
    return one("rows.cl", Launch("unrolled", [a, out, i32(w), i32(h)]), out, a + 1, 33 * h, 1.25)


def from_above(rng: Rng, *options: str) -> Case:
    w, h = 128, 129
    m = ints(rng, (h, w))
    expected = m[0] + np.arange(h)[:, None] * np.arange(w)
    return one(
        "rows.cl",
        Launch("from_above", [m, i32(w), i32(h)]),
        m,
        expected,
        w * (h - 1),
        1.15,
        *options,
    )


def mostly_empty(rng: Rng) -> Case:
    count, key = 4 * (ints(rng, N, 32) == 0).astype(i32), ints(rng, N)
    out, expected = np.zeros(64, i32), np.zeros(64, i32)
    for i in np.flatnonzero(count):
        expected[(key[i] + np.arange(4)) & 63] = i
    return one("mostly_empty.cl", Launch("mark", [count, key, out, i32(N)]), out, expected, N, 1.3)


def history(rng: Rng) -> Case:
    n = 128
    a, out, w = ints(rng, (n, 8), 1 << 30), np.zeros(n, i32), np.zeros((n, 72), i32)
    w[:, :8] = a
    for i in range(8, 72):
        w[:, i] = w[:, i - 2] ^ w[:, i - 5] ^ w[:, i - 8]
    expected = w[np.arange(n), 71 - np.arange(n) % 8]
    return one("history.cl", Launch("expand", [a, out, i32(n)]), out, expected, 64 * n, 1.3)


def substitution(rng: Rng) -> Case:
    n = 64
    lower, x = rng.integers(0, 9, (16, 16), u32), rng.integers(0, 99, (16, n), u32)
    expected = x.copy()
    for r in range(16):
        expected[r] -= lower[r, :r] @ expected[:r]
    return one("substitution.cl", Launch("solve", [lower, x, i32(n)]), x, expected, 120 * n, 3.0)


def table(rng: Rng) -> Case:
    a, out = ints(rng, N), np.zeros(N, i32)
    return one(
        "table.cl", Launch("weigh", [a, out, i32(N)]), out, np.bitwise_count(a & 31), N, 1.05
    )


def partial_sums(rng: Rng) -> Case:
    a, out = ints(rng, 2 * N).astype(f32), np.zeros(1, f32)
    return one(
        "partial_sums.cl", Launch("total", [a, out, i32(2 * N)]), out, a.sum(keepdims=True), N, 1.1
    )


def compact(rng: Rng) -> Case:
    data = ints(rng, N + 1)
    kept, expected = data[:N][data[:N] >= 40], data.copy()
    expected[: len(kept)], expected[N] = kept, len(kept)
    return one("in_place.cl", Launch("compact", [data, i32(N), i32(40)]), data, expected, N, 1.25)


def swaps(rng: Rng) -> Case:
    pairs, deck = rng.integers(0, 300, (N, 2), np.uint16), np.arange(300, dtype=i32)
    expected = deck.copy()
    for x, y in pairs:
        expected[x], expected[y] = expected[y], expected[x]
    return one("in_place.cl", Launch("swaps", [pairs, deck, i32(N)]), deck, expected, 2 * N, 1.5)


def difference(rng: Rng) -> Case:
    w = 256
    a, b, out = ints(rng, (w + 1, w)), ints(rng, (w, w)), np.zeros((w, w), i32)
    launch = Launch("difference", [a, b, out, i32(w)], (w, w), (32, 8))
    return one("narrow.cl", launch, out, a[1:] - a[:-1] + b, w * w, 1.25, memory="ddr")


def grid_stride(rng: Rng) -> Case:
    a, out = ints(rng, (32, 4096)), np.zeros(4096, i32)
    launch = Launch("grid_stride", [a, out, i32(a.size)], (4096,), (256,))
    return one("narrow.cl", launch, out, a.sum(0), a.size / 2, 1.15, memory="ddr")


def row_products(rng: Rng) -> Case:
    first = np.r_[0, rng.integers(32, 96, 512).cumsum()].astype(i32)
    a, b, out = (
        ints(rng, first[-1]).astype(f32),
        ints(rng, first[-1]).astype(f32),
        np.zeros(512, f32),
    )
    launch = Launch("row_products", [first, a, b, out], (512,), (128,))
    return one(
        "narrow.cl", launch, out, np.add.reduceat(a * b, first[:-1]), first[-1], 1.5, memory="ddr"
    )


def visit(rng: Rng) -> Case:
    to, level, seen = ints(rng, 6 * 4096, 4096), np.zeros(4096, i32), np.zeros(4096, np.int8)
    launch = Launch("visit", [to, level, seen, i32(6)], (4096,), (256,))
    return one("narrow.cl", launch, level, np.isin(np.arange(4096), to), to.size, 3.0, memory="ddr")


def bicg(rng: Rng) -> Case:
    a, out, r = ints(rng, (30, 30)), np.zeros(30, i32), ints(rng, 30)
    launch = Launch("bicg", [a, out, ints(rng, 30), ints(rng, 30), r])
    return one("classics.cl", launch, out, r @ a, a.size, 1.3)


def eliminate(rng: Rng) -> Case:
    c, a = ints(rng, 20), ints(rng, (20, 20), 3)
    expected = a.copy()
    for j in range(1, 19):
        expected[j + 1 : 19, 1:] -= c[j] * expected[j, 1:]
    return one("classics.cl", Launch("eliminate", [c, a]), a, expected, 153 * 19, 1.3)


def rare_sum(rng: Rng) -> Case:
    values, out = np.full(1000, -1, f32), np.zeros(1, f32)
    values[::91] = d = np.arange(11) % 4
    expected = (((((d + 0.5) * d + 0.75) * d + 0.25) * d + 0.125) * d).sum(keepdims=True)
    return one("classics.cl", Launch("rare_sum", [values, out]), out, expected, 1000, 1.3)


CASES: dict[str, Callable[[Rng], Case]] = {
    "idioms/volatile-loads": volatile_loads,
    "idioms/volatile-stores": volatile_stores,
    "idioms/flattened": flattened,
    "idioms/unset": unset,
    "idioms/running-max": running_max,
    "idioms/unrolled-rows": unrolled_rows,
    "idioms/from-above": from_above,
    "idioms/from-above-ivdep": lambda rng: from_above(rng, "-DIVDEP"),
    "idioms/mostly-empty": mostly_empty,
    "idioms/history": history,
    "idioms/substitution": substitution,
    "idioms/table": table,
    "idioms/partial-sums": partial_sums,
    "idioms/compact": compact,
    "idioms/swaps": swaps,
    "idioms/bicg": bicg,
    "idioms/eliminate": eliminate,
    "idioms/rare-sum": rare_sum,
    "dram/difference": difference,
    "dram/grid-stride": grid_stride,
    "dram/row-products": row_products,
    "dram/visit": visit,
}
