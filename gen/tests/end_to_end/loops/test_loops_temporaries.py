"""Iterations that each fill and read an array of their own overlap, in copies of it."""

import numpy as np
import pytest
from kernel_rig import build, write

import ndpipe

KERNEL = """
kernel void k(global const uchar *restrict in, global int *restrict out, int rows, int n) {
    for (int y = 0; y < rows; y++)
        for (int x = 0; x < n; x++) {
            int counts[20] COPIES;
            global const uchar *piece = in + 32 * (y * n + x);
            for (int i = 0; i < 20; i++) counts[i] = x;
            for (int i = 0; i <= piece[0]; i++) counts[piece[i] % 20] += i;
            out[y * n + x] = counts[piece[1] % 20] + counts[piece[2] % 20];
        }
}
"""


def run(folder, copies, memory, rows, n):
    pieces = np.random.default_rng(n).integers(0, 32, (rows * n, 32), np.uint8)
    wanted, out = [], np.zeros(rows * n, np.int32)
    for number, piece in enumerate(pieces):
        used = piece[: piece[0] + 1] % 20
        counts = np.bincount(used, np.arange(len(used)), 20) + number % n
        wanted.append(counts[piece[1:3] % 20].sum())
    attribute = f"__attribute__((private_copies({copies})))" if copies else ""
    with build(write(folder, KERNEL.replace("COPIES", attribute))).open(memory=memory) as device:
        cycles = device.run(ndpipe.Launch("k", [pieces.ravel(), out, rows, n])).cycles
    assert out.tolist() == wanted
    return cycles


def test_copies_hide_the_trips_to_memory(tmp_path):
    assert run(tmp_path, None, "ideal", 1, 100) < 100 * 80


@pytest.mark.parametrize("copies", [1, 3])
def test_each_iteration_sees_only_its_own_copy(tmp_path, copies):
    run(tmp_path, copies, "hostile", 3, 11)
