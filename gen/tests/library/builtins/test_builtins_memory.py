"""`vload` and `vstore` in all their forms."""

import numpy as np
import pytest
from kernel_rig import build, write

import ndpipe

SOURCE = """
__kernel void k(__global const short *in, __global short *out,
                __global const half *halves, __global half *rounded, __constant int *table) {
    size_t i = get_global_id(0);
    __local short shared[4 * 8 + 1];
    short own[5];
    vstore8(vload8(i, in + 1), i, shared + 1);
    barrier(CLK_LOCAL_MEM_FENCE);
    vstore4(vload4(1 + 2 * (3 - i), shared), 0, own + 1);
    vstore3(vload3(0, own + 1 + (i & 1)) + convert_short3(vload3(i, table)), i, out + 1);

    vstore_half3_rtz(vload_half3(i, halves + 1) * 1.1f, i, rounded + 1);
    vstorea_half3_rtp(convert_double3(vloada_half3(i, halves)) * 1.1, i, rounded + 16);
    vstore_half(vload_half(i, halves), 32 + i, rounded);
}
"""


def cut(values):
    """Positive numbers as halves, rounded toward zero, and whether that lost anything."""
    nearest = values.astype("f2")
    return np.where(nearest > values, np.nextafter(nearest, 0), nearest), nearest != values


@pytest.mark.parametrize("engine", ["model", "icarus"])
def test_each_form_moves_its_own_elements_and_no_others(engine, tmp_path):
    rng = np.random.default_rng(1)
    source, table = rng.integers(-999, 999, 33, "i2"), rng.integers(-999, 999, 12, "i4")
    halves = rng.uniform(1, 100, 15).astype("f2")
    out, rounded = np.full(14, 7, "i2"), np.full(37, 7, "f2")
    wanted_out, wanted_rounded = out.copy(), rounded.copy()
    for i in range(4):
        start = 4 + 8 * (3 - i) + i % 2
        wanted_out[1 + 3 * i :][:3] = source[start:][:3] + table[3 * i :][:3]
        below, inexact = cut(halves[4 * i :][:3].astype("f8") * 1.1)
        wanted_rounded[16 + 4 * i :][:3] = np.where(inexact, np.nextafter(below, np.inf), below)
    wanted_rounded[1:13] = cut(halves[1:13].astype("f4") * np.float32(1.1))[0]
    wanted_rounded[32:36] = halves[:4]

    args = [source, out, halves, rounded, table]
    launch = ndpipe.Launch("k", args, global_size=(4,), local_size=(4,))
    build(write(tmp_path, SOURCE)).run(launch, engine=engine)
    np.testing.assert_array_equal(out, wanted_out)
    np.testing.assert_array_equal(rounded, wanted_rounded)


def test_a_vector_in_global_memory_is_one_access(tmp_path):
    source = """__kernel void k(__global const float *restrict p, __global half *restrict q) {
        vstore_half8(vload8(get_global_id(0), p + 1), get_global_id(0), q + 1);
    }"""
    accesses = build(write(tmp_path, source)).report["kernels"]["k"]["accesses"]
    found = [(each["line"], each["kind"], each["bytes"]) for each in accesses]
    assert found == [(2, "load", 32), (2, "store", 16)]


@pytest.mark.parametrize(
    ("call", "fault"),
    [
        ("vloada_half4(0, (__global half *)p + 2).x", "misaligned"),
        ("vload3(2, p).z", "out-of-bounds read of 12 bytes"),
    ],
)
def test_the_model_checks_the_address(call, fault, tmp_path):
    design = build(write(tmp_path, f"__kernel void k(__global float *p) {{\n*p = {call};\n}}"))
    with pytest.raises(ndpipe.Error, match=rf":2:\d+: error: {fault}"):
        design.run(ndpipe.Launch("k", [np.zeros(8, "f4")], global_size=(1,)), engine="model")
