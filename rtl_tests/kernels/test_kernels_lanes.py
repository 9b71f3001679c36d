"""What num_simd_work_items builds: one pipeline, however wide."""

import numpy as np
import pytest
from kernel_rig import EXAMPLES, build, write

import ndpipe

BLOCK = 32
ROOMY = "--device=XC7K325T"
"""The default device has too few DSPs, and the kernel would share its multipliers to fit."""
MATMUL = (EXAMPLES / "matmul.cl", f"-DBLOCK={BLOCK}", "-DSIMD=2", "--bus-bits=512", ROOMY)


def test_matmul_is_one_pipeline_of_two_lanes():
    kernel = build(*MATMUL).report["kernels"]["matmul"]
    assert (kernel["simd"], kernel["compute_units"], kernel["issues_per_group"]) == (2, 1, 512)


@pytest.mark.slow
def test_matmul_issues_512_times_a_group():
    """Each group passes through the loop once for each tile of a row."""
    tiles, rng = 8, np.random.default_rng(1)
    n = BLOCK * tiles
    a, b = rng.random((2, n, n), np.float32)
    cycles = {}
    for rows in (4, 8):
        c = np.zeros((n, n), np.float32)
        launch = ndpipe.Launch("matmul", [a, b, c, n], (n, BLOCK * rows), (BLOCK, BLOCK))
        cycles[rows] = build(*MATMUL).run(launch).cycles
        assert np.allclose(c[: BLOCK * rows], a[: BLOCK * rows] @ b, rtol=1e-4)
    assert (cycles[8] - cycles[4]) / (4 * tiles * tiles) == pytest.approx(512, rel=0.02)


@pytest.mark.slow
def test_512_lanes(tmp_path):
    text = (EXAMPLES / "brighten.cl").read_text().replace("work_items(64)", "work_items(512)")
    design = build(write(tmp_path, text), "--bus-bits=512")
    assert design.report["kernels"]["brighten"]["simd"] == 512
    pixels = np.random.default_rng(1).integers(0, 256, 1 << 17, np.uint8)
    for settings in ({"memory": "hostile", "buffer_offset": 4093}, {}):
        out = np.zeros_like(pixels)
        result = design.run(ndpipe.Launch("brighten", [pixels, out, 40], pixels.shape), **settings)
        assert (out == np.minimum(pixels.astype(int) + 40, 255)).all()
    assert result.cycles < 1.15 * len(pixels) / 64  # the bus is the limit
