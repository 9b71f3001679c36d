"""`convert_` functions, against NumPy's casts."""

import numpy as np
import pytest

import ndpipe

SOURCE = """
__kernel void casts(__global const char4 *c, __global const uint *u, __global const float2 *f,
                    __global long4 *wide, __global uchar *cut, __global float *real,
                    __global int2 *whole, __global float2 *same) {
    size_t i = get_global_id(0);
    wide[i] = convert_long4(c[i]);
    cut[i] = convert_uchar(convert_uint(u[i]));
    real[i] = convert_float(u[i]);
    whole[i] = convert_int2(f[i]);
    same[i] = convert_float2(convert_float2(convert_double2(f[i])));
}
"""


@pytest.mark.parametrize("engine", ["model", "verilator"])
def test_a_plain_conversion_is_a_cast(tmp_path, engine):
    (tmp_path / "casts.cl").write_text(SOURCE)
    rng, n = np.random.default_rng(1), 64
    c, u = rng.integers(-128, 128, 4 * n, np.int8), rng.integers(0, 1 << 32, n, np.uint32)
    f = rng.uniform(-1e6, 1e6, 2 * n).astype(np.float32)
    expected = [c.astype(np.int64), u.astype(np.uint8), u.astype(np.float32), f.astype(np.int32), f]
    outputs = [np.zeros_like(array) for array in expected]
    launch = ndpipe.Launch("casts", [c, u, f, *outputs], global_size=(n,))
    ndpipe.build(tmp_path / "casts.cl").run(launch, engine=engine)
    for output, array in zip(outputs, expected, strict=True):
        np.testing.assert_array_equal(output, array)
