"""Accesses that run seldom take turns at one unit, and the units follow the memory's parameters."""

import numpy as np
import pytest
from kernel_rig import build, write

import ndpipe
from ndpipe.compiler import compile_source
from ndpipe.options import parse_options

BESIDE_A_LOOP = """
kernel void k(global const int *restrict a, global const int *restrict b, global int *restrict c,
              global int *restrict d, global int *restrict e, int n) {
    int id = get_global_id(0), x = a[id], y = b[x & 255], z = a[3 * id];
    for (int i = 0; i < n; i++) x = (x ^ y) + z + i;
    c[id] = x; d[id] = x + b[id]; if (x & 1) e[255 - id] = y;
}"""
LOOK_UPS = """
kernel void k(global const int *restrict a, global const int *restrict b, global int *restrict c) {
    int id = get_global_id(0), x = a[id];
    c[id] = b[x & 255] + b[(x >> 8) & 255] + b[(x >> 16) & 255];
}"""
COPY = """
kernel void k(global const int *restrict a, global const int *restrict b, global int *restrict c) {
    int id = get_global_id(0);
    c[id] = a[id] + b[id];
}"""

STREAMS = """
kernel void k(global const int *restrict a, global const int *restrict b, global int *restrict c,
              int n) {
    int id = get_global_id(0);
    if (id < n) c[id] = a[id] + 2 * a[id + n] + 3 * a[id + 1008] + 4 * b[id] + 5 * b[id + 4 * n];
}"""

STRIDED = """
kernel void k(global int *out, int n, int stride) {
    for (int x = 0; x < n; x++) {
        int i = x + 1200;
        out[i] = x; out[i + stride] = 2 * x; out[i + 2 * stride] = 3 * x;
    }
}"""

PLANES = """
kernel void k(global const int *restrict a, global int *restrict c, int n) {
    int id = get_global_id(0), x = a[id];
    #pragma unroll
    for (int p = 0; p < 8; p++) if (id < n) c[1001 * p + id] = x >> p;
}"""
SUMS = """
kernel void k(global const int *a, global int *c, int n) {
    int id = get_global_id(0);
    c[id] *= 3;
    for (int i = 0; i < n; i++) c[id] += a[64 * i + id];
}"""


def sites_of_units(folder, text, *options):
    (schedule,) = compile_source(write(folder, text), parse_options(options)).schedules
    return [len(unit.sites) for unit in schedule.units]


def words(count):
    return np.random.default_rng(count).integers(0, 1 << 24, count, np.int32)


def test_only_accesses_that_run_seldom_share_a_unit(tmp_path):
    assert sites_of_units(tmp_path, BESIDE_A_LOOP) == [4, 3]
    assert sites_of_units(tmp_path, BESIDE_A_LOOP.replace("i < n", "i < y")) == [1] * 7
    assert sites_of_units(tmp_path, LOOK_UPS) == [1] * 5
    assert sites_of_units(tmp_path, LOOK_UPS, "--share-operators=4") == [1, 3, 1]


def test_streams_share_a_unit_if_they_keep_their_distance(tmp_path):
    assert sites_of_units(tmp_path, STREAMS) == [4, 1, 1]  # a fifth would take a second cycle
    assert sites_of_units(tmp_path, STREAMS.replace("a[id + n]", "a[id * n]")) == [4, 1, 1]
    assert sites_of_units(tmp_path, STREAMS.replace("id < n", "id & 1")) == [1] * 6
    assert sites_of_units(tmp_path, STREAMS.replace("b[id", "b[2 * id")) == [1] * 6


def test_streams_in_lockstep_get_their_own_data(tmp_path):
    n, a, b, c = 301, words(1309), words(1505), np.zeros(320, np.int32)
    launch = ndpipe.Launch("k", [a, b, c, n], global_size=(320,))
    build(write(tmp_path, STREAMS)).run(launch, memory="hostile")
    total = a[:n] + 2 * a[n : 2 * n] + 3 * a[1008:] + 4 * b[:n] + 5 * b[4 * n :]
    assert (c[:n] == total).all() and not c[n:].any()


def test_streams_of_stores_in_lockstep_write_their_own_data(tmp_path):
    assert sites_of_units(tmp_path, PLANES) == [1, 8]
    n, a, c = 301, words(320), np.zeros((8, 1001), np.int32)
    launch = ndpipe.Launch("k", [a, c, n], global_size=(320,))
    build(write(tmp_path, PLANES)).run(launch, memory="hostile")
    assert (c[:, :n] == a[:n] >> np.arange(8)[:, None]).all() and not c[:, n:].any()


def test_a_sum_in_memory_starts_from_what_was_stored(tmp_path):
    assert sites_of_units(tmp_path, SUMS) == [1] * 4  # none loads `c` again
    a, c = words(4 * 64), words(64)
    expected = 3 * c + a.reshape(4, 64).sum(0)
    build(write(tmp_path, SUMS)).run(ndpipe.Launch("k", [a, c, 4], global_size=(64,)))
    assert (c == expected).all()


def test_strided_stores_are_combined_unless_they_are_close(tmp_path):
    design, n, cycles = build(write(tmp_path, STRIDED)), 256, {}
    for stride in (3, 16384):
        out, expected = np.zeros((2, 3 * stride + n + 1200), np.int32)
        cycles[stride] = design.run(ndpipe.Launch("k", [out, n, stride]), memory="ddr").cycles
        for i in range(n):
            expected[1200 + i : 1200 + i + 3 * stride : stride] = [i, 2 * i, 3 * i]
        assert (out == expected).all()
    assert cycles[16384] < 2 * 3 * n  # each would open a row of the same bank


@pytest.mark.parametrize("memory", ["hostile", "ideal"])
def test_shared_units_give_each_access_its_own_data(tmp_path, memory):
    a, b, (c, d, e) = words(768), words(256), np.zeros((3, 256), np.int32)
    launch = ndpipe.Launch("k", [a, b, c, d, e, 16], global_size=(256,))
    cycles = build(write(tmp_path, BESIDE_A_LOOP)).run(launch, memory=memory).cycles
    x, y = a[:256], b[a[:256] & 255]
    for i in range(16):
        x = (x ^ y) + a[::3] + i
    assert (c == x).all() and (d == x + b).all() and (e[::-1] == np.where(x & 1, y, 0)).all()
    assert memory == "hostile" or cycles < 256 * 16 + 500


@pytest.mark.slow
def test_loads_of_one_buffer_share_a_cache(tmp_path):
    a, b, c = words(1024), words(256), np.zeros(1024, np.int32)
    design = ndpipe.build(write(tmp_path, LOOK_UPS), options=["--share-operators=4"])
    assert design.run(ndpipe.Launch("k", [a, b, c], global_size=(1024,))).cycles < 4.3 * 1024
    assert (c == b[a & 255] + b[a >> 8 & 255] + b[a >> 16 & 255]).all()


@pytest.mark.slow
def test_a_memory_of_few_bursts_gets_long_ones(tmp_path):
    a, b, c = words(16384), words(16385)[1:].copy(), np.zeros(16384, np.int32)
    launch = ndpipe.Launch("k", [a, b, c], global_size=(16384,))
    short, built_for_it = (
        ndpipe.build(write(tmp_path, COPY), options=[option]).run(launch, memory="ddr:2").cycles
        for option in ("--longest-burst=4", "--memory-bursts=2")
    )
    print(short, built_for_it)
    assert (c == a + b).all()
    # Two bursts of four beats in 48 cycles or more bring 16 pairs of words.
    assert short > 3 * 16384 and built_for_it < 1.25 * 16384
