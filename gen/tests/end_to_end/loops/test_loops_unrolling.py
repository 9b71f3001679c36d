"""`#pragma unroll N` is followed where it helps, and ignored where it would slow a loop down."""

import numpy as np
import pytest
from kernel_rig import EXAMPLES, build, write

import ndpipe

ROWS = "for (int i = 0; i < n; i++)"
IGNORED = {
    f"{ROWS} x[c[i] & 7] += 1;": "may touch the same memory",
    "for (int i = 0; i < 64; i++) x[c[i] & 7] += 1;": "may touch the same memory",
    f"{ROWS} for (int k = 0; k < 9; k++) x[c[9 * i + k]] = i;": "may touch the same memory",
    f"{ROWS} for (int k = 0; k < (c[i] & 3); k++) x[4 * i + k] = i;": "end at different times",
    f"{ROWS} x[i] = best = max(max(best - n, c[i]), c[i + 300]);": "2 copies would take",
}
FOLLOWED = [
    f"{ROWS} x[i] = c[i] + 1;",
    f"{ROWS} x[i + 1] = x[i] + c[i];",
    f"{ROWS} for (int k = 0; k < 40; k++) x[40 * i + k] = i;",
]


def built(folder, loop, pragma="#pragma unroll 2"):
    text = f"""kernel void k(global uint *restrict x, global const uint *restrict c, int n) {{
        uint best = 0;
        {pragma}
        {loop}
    }}"""
    return build(write(folder, text))


def cycles(design):
    c = np.random.default_rng(1).integers(0, 256, 256, np.uint32)
    launch = ndpipe.Launch("k", [np.zeros(1024, np.uint32), c, np.int32(256)])
    return design.run(launch, engine="icarus", check=True).cycles


@pytest.mark.parametrize("loop", IGNORED)
def test_a_loop_stays_rolled_and_the_warning_says_why(loop, tmp_path):
    design, plain = built(tmp_path, loop), built(tmp_path, loop, "")
    (warning,) = design.warnings
    assert ":4:9: warning: `#pragma unroll` is ignored" in warning
    assert IGNORED[loop] in warning
    assert design.report["kernels"]["k"]["loops"] == plain.report["kernels"]["k"]["loops"]


@pytest.mark.parametrize("loop", FOLLOWED)
def test_independent_iterations_are_unrolled(loop, tmp_path):
    design, plain = built(tmp_path, loop), built(tmp_path, loop, "")
    assert not design.warnings
    assert design.report["kernels"]["k"]["loops"] != plain.report["kernels"]["k"]["loops"]


def test_two_copies_save_a_cycle_for_every_two_iterations(tmp_path):
    plain, unrolled = (cycles(built(tmp_path, FOLLOWED[0], p)) for p in ("", "#pragma unroll 2"))
    assert plain - unrolled > 0.8 * 256 / 2


def test_a_line_buffer_keeps_its_rate(tmp_path):
    text = (EXAMPLES / "edges.cl").read_text().replace("for (int i", "#pragma unroll 2\nfor (int i")
    design = build(write(tmp_path, text))
    assert "would wait for the last" in design.warnings[0]
    assert [loop["ii"] for loop in design.report["kernels"]["edges"]["loops"]] == [1]
