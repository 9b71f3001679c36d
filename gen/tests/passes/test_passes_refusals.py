"""What has no hardware gets an error at its line."""

import pytest
from kernel_rig import build, write

import ndpipe

KERNEL = """#pragma OPENCL EXTENSION cl_khr_fp16 : enable
kernel void k(global int *p, global float *f, int n) {
    int i = get_global_id(0);
    %s
}
"""


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("long double x = f[i]; f[i] = x * x;", "more than 64 bits"),
        ("long long x = 1; x <<= 100; f[i] = x;", "more than 64 bits"),
        ("int huge[300000000]; huge[n] = 1; p[i] = huge[i];", "'huge' needs 1200000000 bytes"),
        ("local int big[2000000]; big[n] = 1; p[i] = big[i];", "'big' needs 8000000 bytes"),
        ("if (n) __builtin_trap();", "the built-in 'trap'"),
        ("__sync_fetch_and_add(p, 1);", "the operation 'atomicrmw'"),
        ("local int __attribute__((numbanks(16))) a[8]; a[i] = n; p[i] = a[n];", r"numbanks\(8\)"),
    ],
)
def test_refused_at_its_line(statement, message, tmp_path):
    with pytest.raises(ndpipe.SourceError, match=rf"k0.cl:4:\d+: error: .*{message}"):
        build(write(tmp_path, KERNEL % statement))


@pytest.mark.parametrize(
    ("attributes", "advice"),
    [
        ("reqd_work_group_size(12, 1, 1), num_simd_work_items(8)", "X size of 12: 1, 2, 4."),
        ("reqd_work_group_size(12, 1, 1), num_simd_work_items(3)", "X size of 12: 1, 2, 4."),
        ("num_simd_work_items(8)", r"reqd_work_group_size\(X, 1, 1\).* such as 8, 16 or 32"),
    ],
)
def test_a_bad_simd_width_is_told_what_would_work(attributes, advice, tmp_path):
    text = f"\n__attribute__(({attributes}))\nkernel void k(global int *p) {{ *p = 1; }}"
    with pytest.raises(ndpipe.SourceError, match=rf"(?s)k0.cl:2:\d+: error: .*{advice}"):
        build(write(tmp_path, text))
