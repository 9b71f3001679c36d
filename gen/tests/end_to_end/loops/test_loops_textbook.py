"""Plain nests run at the rate of their true dependences, and are right where they are tiny."""

from pathlib import Path

import numpy as np
import pytest
from kernel_rig import build, slow_unless, write

import ndpipe

SOURCE = Path(__file__).with_name("textbook.cl")
CASES = {
    "convolution": (np.float32, 32, 1.1),
    "tile": (np.float32, 32, 1.15),
    "filters": (np.float32, 64, 1.4),
    "dither": (np.int32, 800, 5.5),
    "bubble": (np.int32, 800, 2.5),
    "alignment": (np.int32, 200, 1.15),
}
"""The element, `n`, and the most cycles for each pass through the innermost loop."""


def launch_of(name, n):
    x, a = np.random.default_rng(n).integers(0, 256, (2, 4096)).astype(CASES[name][0])
    return ndpipe.Launch(name, [x, a, np.int32(n)])


@pytest.mark.parametrize("name", slow_unless(CASES, ["tile", "dither"]))
def test_the_rate(name):
    _, n, most = CASES[name]
    result = build(SOURCE, f"--kernel={name}").run(launch_of(name, n), check=True, profile=True)
    assert result.profile["limit"]["kind"] == "iterations"
    assert result.cycles <= most * result.limit


@pytest.mark.parametrize("name", slow_unless(CASES, ["filters", "dither"]))
def test_short_rows_collide_and_keep_their_order(name):
    design, changed = build(SOURCE, f"--kernel={name}"), False
    with design.open(engine="icarus", memory="hostile", check=True) as device:
        for n in (1, 3, 8):
            device.run(launch := launch_of(name, n))
            changed |= (launch.args[0] != launch_of(name, n).args[0]).any()
    assert changed


def test_a_loop_keeps_its_pragmas_where_the_inner_one_starts_at_its_next_value(tmp_path):
    text = """kernel void k(global int *x, int n) {
        #pragma ii 9
        for (int i = 0; i < n; i++)
            for (int j = i + 1; j < n; j++) x[i * n + j] = i;
    }"""
    outer, _ = build(write(tmp_path, text)).report["kernels"]["k"]["loops"]
    assert outer["ii"] == 9


SWAPS = {
    "exchanged": ("global uint *from = x, *to = y;", "x = to; y = from;"),
    "chosen": ("global uint *from = t & 1 ? y : x, *to = t & 1 ? x : y;", ""),
}


@pytest.mark.parametrize("name", slow_unless(SWAPS, ["exchanged"]))
def test_the_halves_of_a_double_buffer_meet_only_if_the_arguments_do(name, tmp_path):
    text = f"""kernel void k(global uint *x, global uint *y, int n, int m) {{
        for (int t = 0; t < 3; t++) {{
            {SWAPS[name][0]}
            for (int i = 0; i < n; i++) {{
                uint sum = t;
                for (int p = 0; p < m; p++)
                    for (int q = 0; q < m; q++) sum += from[i + p + q];
                to[i] = sum;
            }}
            {SWAPS[name][1]}
        }}
    }}"""
    x, y = np.random.default_rng(1).integers(0, 99, (2, 80), np.uint32)
    with build(write(tmp_path, text)).open(engine="icarus", check=True) as device:
        apart = device.run(ndpipe.Launch("k", [x, y, np.int32(40), np.int32(3)]))
        device.run(ndpipe.Launch("k", [x, x[1:], np.int32(3), np.int32(2)]))
    assert apart.cycles < 2 * 3 * 40 * 9


def test_the_rows_of_a_stencil_do_not_keep_clashing_at_their_buffer(tmp_path):
    text = """kernel void k(global const int *a, global int *b, int n) {
        int p = get_global_id(0) + n;
        b[p] = a[p - 1] + a[p] + a[p + 1] + a[p - n] + a[p + n];
    }"""
    items, n = 8192, 64
    a = np.arange(items + 2 * n, dtype=np.int32)
    launch = ndpipe.Launch("k", [a, np.zeros_like(a), np.int32(n)], items)
    assert build(write(tmp_path, text)).run(launch, check=True).cycles < 1.05 * items
