"""Under 64-bit addresses, an `int` counter gives a stride, as accesses stay in their buffers."""

import pytest
from kernel_rig import build, write


def ii(folder, loop, bits):
    head = "kernel void k(global int *a, global int *restrict out, int n)"
    source = write(folder, f"{head} {{ {loop} }}")
    return build(source, f"--address-bits={bits}").report["kernels"]["k"]["loops"][0]["ii"]


@pytest.mark.parametrize(
    "loop",
    [
        "for (int i = 0; a[i]; i++) out[i] = 1;",
        "for (uint i = n; a[i]; i++) out[i] = 1;",
        "for (int i = n; a[2 * i + 1]; i -= 3) out[i] = 1;",
        "for (int i = 0; i < n; i++) a[i + 1] += a[i];",
    ],
)
def test_a_loop_is_as_fast_as_with_32_bits(loop, tmp_path):
    assert ii(tmp_path, loop, 64) == ii(tmp_path, loop, 32) == 1


def test_a_counter_that_may_wrap_inside_a_buffer_has_no_stride(tmp_path):
    assert ii(tmp_path, "for (uchar i = n; a[i]; i++) out[i] = 1;", 64) > 1
