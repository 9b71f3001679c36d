"""A loop's wide values go into its RAMs with no FIFO, and its results trail their handshake."""

import numpy as np
import pytest
from kernel_rig import build, write

import ndpipe


@pytest.mark.parametrize("turn", ["", "barrier(CLK_LOCAL_MEM_FENCE);"])
def test_wide_values_enter_and_leave_a_loop_whole(turn, tmp_path):
    text = f"""kernel void k(global uint8 *x, global const uint *c, int n) {{
        int i = get_global_id(0);
        uint8 first = x[i], sum = first.s76543210;
        for (int j = 0; j < n; j++) {{ sum = (sum ^ first) + c[(j * 5 + i) % 64]; {turn} }}
        x[i] = sum + (uint8)(i);
    }}"""
    x, c = (np.random.default_rng(1).integers(0, 1 << 32, n, np.uint32) for n in (8 * 320, 64))
    launch = ndpipe.Launch("k", [x, c, np.int32(2)], 320, 16)
    build(write(tmp_path, text)).run(launch, engine="icarus", memory="hostile", check=True)
