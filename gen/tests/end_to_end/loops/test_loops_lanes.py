"""Lanes share a loaded value although the word that each updates may be the one that is loaded."""

import numpy as np
import pytest
from kernel_rig import build, write

import ndpipe
from ndpipe.ir import FloatMul

PRODUCT = """kernel void k(global float *a, global float *b, global float *c, int low, int high) {
    int x = get_global_id(0), y = get_global_id(1);
    if (TEST(x) && TEST(y))
        for (int k = 0; k < high + 3; k++)
            c[y * high + x + 1] += 0.3f * a[y * high + k] * b[k * high + x];
}"""


def product(tmp_path, test):
    return build(write(tmp_path, f"#define TEST(id) ({test})\n{PRODUCT}"), "--simd=2x2")


def test_a_product_of_a_shared_value_is_made_once_for_its_row(tmp_path):
    (schedule,) = product(tmp_path, "id < high").built.compiled.schedules
    assert sum(isinstance(op, FloatMul) for op in schedule.ops) == 4 + 2


@pytest.mark.parametrize(
    ("test", "low"),
    [("id < high", 0), ("id >= low && id < high", 1), ("(uint)(id - 1) < high - 1", 1)],
)
def test_a_lane_that_works_alone_reads_what_it_has_stored(test, low, tmp_path):
    a, b, c = (np.random.default_rng(k).random(64, np.float32) for k in range(3))
    alone, together = [np.int32(low), np.int32(low + 1)], [np.int32(low), np.int32(4)]
    with product(tmp_path, test).open(engine="icarus", memory="hostile", check=True) as device:
        for args in ([c, b, c, *alone], [a, c, c, *alone], [a, b, c, *together]):
            device.run(ndpipe.Launch("k", args, (4, 4), (4, 2)))
