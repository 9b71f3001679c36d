"""Values on their way take no more storage than their lives need, and still arrive."""

import numpy as np
import pytest
from kernel_rig import build, write

import ndpipe
from ndpipe.compiler import schedule_source
from ndpipe.options import parse_options
from ndpipe.schedule.cells import cell_rams

TILES = """
kernel void k(global const float *restrict x, global float *restrict y, int rounds) {
    local float a[4][8];
    int me = get_local_id(0);
    float sum = 0;
    for (int r = 0; r < rounds; r++) {
        for (int at = me; at < 32; at += get_local_size(0)) a[at / 8][at % 8] = x[32 * r + at];
        barrier(CLK_LOCAL_MEM_FENCE);
        #pragma unroll
        for (int j = 0; j < 8; j++) sum = sum + a[me & 3][j] * (me + 1);
        AFTER;
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    y[get_global_id(0)] = sum;
}
"""
TALLIES = """
kernel void k(global const int *restrict x, global int *restrict y, int rounds) {
    local int row[16];
    int me = get_local_id(0), sums[8] = {0}, last = 0;
    for (int r = 0; r < rounds; r++) {
        row[me] = x[16 * r + me];
        barrier(CLK_LOCAL_MEM_FENCE);
        last = row[me ^ 1];
        for (int j = 0; j < 8; j++) sums[j] += last >> j;
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    for (int j = 0; j < 8; j++) y[8 * get_global_id(0) + j] = sums[j] - last;
}
"""
ROWS = """
kernel void k(global const int *restrict x, global int *restrict y, int rows, int columns) {
    for (int i = 0; i < rows; i++)
        for (int j = 0; j < columns; j++) y[i * columns + j] = x[3 * i + j];
}
"""
RUNS = """
kernel void k(global const int *restrict x, global int *restrict y) {
    int i = get_global_id(0), sum = 0, at = 5 * i, left = x[i] & 3;
    do sum += x[at], at += 2; while (left--);
    y[i] = sum;
}
"""


def scheduled(source, *options):
    (schedule,) = schedule_source(source, parse_options(options)).schedules
    return schedule


def run(source, launches, *options):
    """Each is compared with the model."""
    with build(source, *options).open(engine="icarus", memory="hostile", check=True) as device:
        for launch in launches:
            device.run(launch)


def ints(count):
    return np.random.default_rng(count).integers(0, 1 << 20, count, np.int32)


def test_a_wide_load_reads_each_part_as_its_adder_needs_it(tmp_path):
    source, x = write(tmp_path, TILES), ints(96).astype(np.float32)
    (lags,) = (each for p in scheduled(source, "-DAFTER=").pipelines() for each in p.lags.values())
    assert list(lags) == sorted(set(lags)) and len(lags) == 8
    # A group of one is the soonest to overwrite what it has read.
    launches = [ndpipe.Launch("k", [x, np.zeros(4, np.float32), 3], 4, size) for size in (1, 4)]
    run(source, launches, "-DAFTER=")


def test_a_load_beside_a_store_reads_all_at_once(tmp_path):
    schedule = scheduled(write(tmp_path, TILES), "-DAFTER=a[me & 3][7] = 0")
    assert not any(p.lags for p in schedule.pipelines())


def test_wide_results_leave_from_the_ram_of_their_carried_values(tmp_path):
    source = write(tmp_path, TALLIES)
    schedule = scheduled(source)
    (loop,) = schedule.loops
    assert sum(cell.doubles for cell in loop.results) >= 8
    launches = [ndpipe.Launch("k", [ints(64), ints(8 * 48), n], 48, 16) for n in (0, 1, 4)]
    run(source, launches)


@pytest.mark.parametrize(
    ("text", "launches"),
    [
        (ROWS, [([ints(200), ints(120), 40, columns], 1) for columns in (1, 3)]),
        (RUNS, [([ints(400), ints(64)], 64)]),
    ],
    ids=["serial", "initial"],
)
def test_what_only_the_first_cluster_reads_needs_no_word_for_each_slot(tmp_path, text, launches):
    schedule = scheduled(source := write(tmp_path, text))
    loop, inner = next(iter(schedule.loops.items()))
    assert inner.slots > 16 and 16 in {ram.depth for ram in cell_rams(schedule, loop)}
    run(source, [ndpipe.Launch("k", args, size) for args, size in launches])


def test_a_flag_rides_in_the_links_beside_it(tmp_path):
    text = """kernel void k(global const int *restrict x, global int *restrict y, int n) {
        int i = get_global_id(0), a = x[i], b = x[a] + a, c = x[b] + b;
        if (i < n) y[0] = c;
    }"""
    links = scheduled(write(tmp_path, text)).top.links
    assert [link.target - link.source for link in links if link.width] == [1, 1, 1]


def test_rows_of_one_buffer_fill_the_bus_and_so_share_adders(tmp_path):
    text = """kernel void k(global const float *restrict x, global float *restrict y, int n) {
        int i = get_global_id(0);
        float sum = x[i];
        #pragma unroll
        for (int row = 1; row < 12; row++) sum += x[row * n + i];
        y[i] = sum;
    }"""
    source = write(tmp_path, text)
    assert scheduled(source).top.period == 3
    assert scheduled(source, "--cache=k.x=8192").top.period == 1


def test_a_load_through_a_cache_is_not_counted_on_to_fill_the_bus(tmp_path):
    text = """kernel void k(global const int8 *restrict x, global int8 *restrict y, int n) {
        int8 sum = 0;
        for (int row = 0; row < n; row++) sum += x[row * n + get_global_id(0)];
        y[get_global_id(0)] = sum;
    }"""
    source = write(tmp_path, text)
    for options, streamed in (((), 32), (("--cache=k.x=8192",), 0)):
        assert scheduled(source, *options).kernel.demands[0].streamed == streamed
