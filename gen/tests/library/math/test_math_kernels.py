"""Whole kernels that divide, or that use a math function's second result."""

import numpy as np
from kernel_rig import build, write

from ndpipe import Launch

DIVISIONS = """
__kernel void k(__global const int *restrict x, __global int4 *restrict out, int n, int m) {
    int i = get_global_id(0);
    out[i] = (int4)(x[i] / -7, x[i] % 10, n / m + n % m / 3, as_int(x[i] * ((float)n / m)));
}
"""
UNCAST = """
__kernel void k(__global float *x, __global int *powers) {
    __global int2 *pair = powers;
    vstore2(frexp(vload2(0, x), pair), 0, x);
}
"""


def test_division_by_constants_and_of_arguments_over_several_launches(tmp_path):
    x = np.int32([0, 6, -7, 69, -(2**31), 2**31 - 1])
    with build(write(tmp_path, DIVISIONS)).open(engine="icarus", check=True) as device:
        for n, m, wanted in [
            (0, 0, -1),
            (1000, -7, -140),
            (1000, -7, -140),  # again, with no argument changed
            (-(2**31), 3, -715827882),
        ]:
            out = np.zeros((len(x), 4), np.int32)
            device.run(Launch("k", [x, out, n, m], len(x)))
            assert out[:, 0].tolist() == [0, 0, 1, -9, 306783378, -306783378]
            assert out[:, 1].tolist() == [0, 6, -7, 9, -8, 7]
            assert set(out[:, 2]) == {wanted}


def test_a_pointer_of_another_type_is_only_a_warning(tmp_path):
    design = build(write(tmp_path, UNCAST))
    assert any("incompatible pointer types" in warning for warning in design.warnings)
    x, powers = np.float32([12, -0.25]), np.zeros(2, np.int32)
    design.run(Launch("k", [x, powers]), engine="model")
    assert (x.tolist(), powers.tolist()) == ([0.75, -0.5], [4, -1])
