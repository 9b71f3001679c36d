"""Where multipliers lie in a pipeline, and the registers that many of them get for long wires."""

import numpy as np
import pytest
from kernel_rig import build, write

import ndpipe
from ndpipe.compiler import compile_source
from ndpipe.ir import FloatMul
from ndpipe.options import parse_options

PRODUCTS = """
kernel void k(global float *restrict y, global int *restrict z, float a) {
    int i = get_global_id(0);
    float v = i + 1, s = 0;
    #pragma unroll
    for (int k = 0; k < COUNT; k++) s += (v + k) * a;
    y[i] = MORE(s);
    z[i] = (long)(i - 7) * (int)a >> 3;
}
"""
ROW_SUM = """
__attribute__((reqd_work_group_size(8, 1, 1)))
kernel void k(global float *restrict y) {
    local float a[8], b[8];
    int i = get_local_id(0);
    a[i] = y[i], b[i] = y[i + 8];
    barrier(CLK_LOCAL_MEM_FENCE);
    float s = i;
    #pragma unroll
    for (int k = 0; k < 8; k++) s += a[k] * b[k];
    y[i] = s;
}
"""
PLAIN = "-DMORE(s)=s"


def latencies(source, *options):
    (schedule,) = compile_source(source, parse_options([PLAIN, *options])).schedules
    return {
        timing.latency for op, timing in schedule.top.timing.items() if isinstance(op, FloatMul)
    }


def test_only_many_multipliers_at_a_fast_clock_take_two_more_cycles(tmp_path):
    source = write(tmp_path, PRODUCTS)
    assert (latencies(source, "-DCOUNT=7"), latencies(source, "-DCOUNT=8")) == ({3}, {5})
    slowly = [latencies(source, f"-DCOUNT={count}", "--clock=50") for count in (7, 8)]
    assert slowly[0] == slowly[1]


def test_a_product_waits_for_its_sum_in_place_of_both_its_factors(tmp_path):
    # The stores keep the loads from being staggered.
    text = ROW_SUM.replace("y[i] = s;", "y[i] = a[i] = b[i] = s;")
    (schedule,) = compile_source(write(tmp_path, text), parse_options([])).schedules
    stages = [stage for op, stage in schedule.top.stage.items() if isinstance(op, FloatMul)]
    assert stages == [min(stages)] * 8


@pytest.mark.parametrize(
    "more", [PLAIN, pytest.param("-DMORE(s)=fma(s, v, exp2(v / 8))", marks=pytest.mark.slow)]
)
def test_every_multiplier_sees_a_new_argument_from_the_first_work_item(tmp_path, more):
    design = build(write(tmp_path, PRODUCTS), "-DCOUNT=12", more)
    y, z, ids = np.zeros(16, np.float32), np.zeros(16, np.int32), np.arange(16)
    with design.open(engine="icarus", check=True) as device:
        for a in (3, -100_001):
            device.run(ndpipe.Launch("k", [y, z, np.float32(a)], (16,)))
            assert list(z) == list((ids - 7) * a >> 3)
