"""Cases that must be small as well as fast. `--place` checks their area."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from cases import Case, Rng, f32, i32
from idioms import KERNELS, N, ints

from ndpipe import Launch, Local

FIT = KERNELS / "fit"


def five_reads(rng: Rng) -> Case:
    a, out, me = ints(rng, (64, 256)), np.zeros((64, 256), i32), np.arange(256)
    sums = a[:, me ^ 1] + a[:, me ^ 2] + a[:, me ^ 4]
    launch = Launch("mix", [a, out, Local(1024)], (a.size,), (256,))
    return Case(
        FIT / "five_reads.cl", [launch], out, sums[:, me ^ 8] + sums[:, me ^ 16], a.size, 2.2
    )


def planes(rng: Rng) -> Case:
    a, out = ints(rng, (16, 10_000)), np.zeros(N, i32)
    return Case(
        FIT / "planes.cl", [Launch("add_planes", [a, out], (N,))], out, a.sum(0)[:N], 4 * N, 1.1
    )


def counter(rng: Rng) -> Case:
    a, count = ints(rng, N), np.zeros(1, i32)
    launch = Launch("count_odd", [a, count], (N,))
    return Case(FIT / "counter.cl", [launch], count, (a & 1).sum(keepdims=True), N, 1.1)


def row_sums(rng: Rng) -> Case:
    first = np.r_[0, rng.integers(1, 64, 1024).cumsum()].astype(i32)
    a, out = ints(rng, first[-1]), np.zeros(1024, i32)
    launch = Launch("row_sums", [first, a, out], (1024,))
    return Case(FIT / "row_sums.cl", [launch], out, np.add.reduceat(a, first[:-1]), first[-1], 1.15)


def ping_pong(rng: Rng) -> Case:
    a, out = ints(rng, (N // 16, 16, 4)), np.zeros((N // 16, 4, 16), i32)
    return Case(
        FIT / "ping_pong.cl", [Launch("turn", [a, out, i32(N)])], out, a.transpose(0, 2, 1), N, 1.3
    )


def small_array(rng: Rng) -> Case:
    a, out = ints(rng, (16, 256), 1 << 20), np.zeros((8, 256, 8), i32)
    sums = (a[:, np.arange(256) ^ 1, None] >> np.arange(8)).sum(0)
    launch = Launch("tally", [a, out, i32(16)], (8 * 256,), (256,))
    # The limit takes the loops of eight as unrolled.
    return Case(
        FIT / "small_array.cl", [launch], out, np.broadcast_to(sums, out.shape), 8 * a.size, 1.3
    )


def setup_math(rng: Rng) -> Case:
    a, row, out = (
        rng.random((512, 64), f32),
        rng.uniform(1, 2, (512, 4)).astype(f32),
        np.zeros((512, 64), f32),
    )
    x, y, z, w = row.T
    scale = (x / y + z / w) / (x / w + y / z) + np.sqrt(x) * np.sqrt(y)
    launch = Launch("scale_rows", [a, row, out], (512,))
    return Case(FIT / "setup_math.cl", [launch], out, a * scale[:, None], a.size, 1.15)


CASES: dict[str, Callable[[Rng], Case]] = {
    "fit/five-reads": five_reads,
    "fit/planes": planes,
    "fit/counter": counter,
    "fit/row-sums": row_sums,
    "fit/ping-pong": ping_pong,
    "fit/small-array": small_array,
    "fit/setup-math": setup_math,
}
