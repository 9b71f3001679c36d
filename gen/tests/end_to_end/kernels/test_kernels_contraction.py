"""`-fpc`: wide sums are close to exact, smaller, and pass a checked run."""

import numpy as np
import pytest
from kernel_rig import build, write

import ndpipe

BUS = "--bus-bits=256"
FILTER = """
    kernel void k(global const float8 *restrict in, global float *restrict out) {
        float8 v = in[get_global_id(0)];
        out[get_global_id(0)] = dot(v.lo, v.hi) - (v.s0 * 0.3f - v.s5) + v.s1;
    }"""
COMPENSATED = """
    kernel void k(global const float *restrict in, global float *restrict out, int n) {
        float sum = 0, lost = 0;
        for (int i = 0; i < n; i++) {
            float term = in[i] - lost, next = sum + term;
            lost = (next - sum) - term;
            sum = next;
        }
        out[get_global_id(0)] = sum;
    }"""


def test_a_wide_sum_is_smaller_and_as_accurate(tmp_path):
    source = write(tmp_path, FILTER)
    v, out = np.random.default_rng(1).normal(size=(500, 8)).astype("f4"), np.zeros(500, "f4")
    design, launch = build(source, "-fpc", BUS), ndpipe.Launch("k", [v, out], (500,))
    design.run(launch, engine="model")
    rounded_often = out.copy()
    design.run(launch, check=True)
    wide = v.astype(float)
    exact = (wide[:, :4] * wide[:, 4:]).sum(1) - wide[:, 0] * np.float32(0.3) + v[:, 5] + v[:, 1]
    assert (out != rounded_often).any()
    assert np.abs(out - exact).mean() < np.abs(rounded_often - exact).mean()

    def operator_luts(each):
        return sum(part["luts"] for part in each.area["parts"] if part["kind"] == "operator")

    assert operator_luts(design) < 0.7 * operator_luts(build(source, BUS))
    # On a narrower bus there is time to share plain operators, which is smaller still.
    assert operator_luts(build(source, "-fpc", "--bus-bits=32")) < 0.7 * operator_luts(design)


@pytest.mark.slow
def test_a_compensated_sum_still_compensates(tmp_path):
    terms, out = np.array([1, *[2.0**-30] * 512], "f4"), np.zeros(1, "f4")
    launch = ndpipe.Launch("k", [terms, out, np.int32(terms.size)], (1,))
    build(write(tmp_path, COMPENSATED), "-fpc").run(launch)
    assert out[0] == 1 + 2.0**-21
