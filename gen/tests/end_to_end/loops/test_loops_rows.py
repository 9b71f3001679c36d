"""NDRange kernels that go through memory by rows: one for each work-item, or all along X."""

import numpy as np
import pytest
from kernel_rig import build, slow_unless, write

import ndpipe

ITEMS, LENGTH = 48, 40
BODIES = {
    "scan": "uint s = 0; for (int j = 0; j < n; j++) x[i * n + j] = s += c[i * n + j];",
    "scale": "for (int j = 0; j < n; j++) x[i * n + j] = x[i * n + j] * c[i] + 1;",
    "ragged": "for (int j = c[i] % n; j < n; j++) x[i * n + j] = c[i * n + j] + j;",
    "twice": "for (int t = 0; t < 2 + n % 2; t++) for (int j = 0; j < n; j++) x[i * n + j] += t;",
}


def design_for(folder, body):
    text = f"""kernel void k(global uint *x, global const uint *c, int n) {{
        int i = get_global_id(0), y = get_global_id(1), z = get_global_id(2);
        {body}
    }}"""
    return build(write(folder, text))


def run(design, *sizes, in_place=False, n=LENGTH, **how):
    c = np.random.default_rng(1).integers(0, 1000, ITEMS * LENGTH, np.uint32)
    x = c if in_place else np.zeros_like(c)
    result = design.run(ndpipe.Launch("k", [x, c, np.int32(n)], *sizes), check=True, **how)
    assert x.any()
    return result


@pytest.mark.parametrize("name", slow_unless(BODIES, ["scan"]))
def test_rows_make_bursts_with_no_cache(name, tmp_path):
    design = design_for(tmp_path, BODIES[name])
    run(design, ITEMS, engine="icarus", memory="hostile")
    result = run(design, ITEMS, engine="icarus", memory="ddr", profile=True)
    assert result.cycles < 1.5 * result.limit + 600
    assert not any("cache" in each["owner"] for each in design.area["parts"])


def test_one_buffer_for_both_pointers_is_as_fast(tmp_path):
    design = design_for(tmp_path, BODIES["scan"])
    assert run(design, ITEMS, in_place=True, engine="icarus").cycles < 1.3 * ITEMS * LENGTH


def test_work_items_still_take_turns_at_a_slow_recurrence(tmp_path):
    body = "float s = 0; for (int j = 0; j < n; j++) s += c[i * n + j]; x[i] = s;"
    assert run(design_for(tmp_path, body), ITEMS, engine="icarus").cycles < 3 * ITEMS * LENGTH


@pytest.mark.parametrize("profile", [False, True])
def test_the_shape_of_groups_does_not_cut_a_stream(profile, tmp_path):
    design = design_for(tmp_path, "x[(z * 6 + y) * n + i] = c[(z * 6 + y) * n + i] + y + 8 * z;")
    shapes = (2, 3, 4), (LENGTH, 1, 1), (1, 6, 8)
    how = {"engine": "icarus", "memory": "ddr", "profile": profile}
    (cycles,) = {run(design, (LENGTH, 6, 8), shape, **how).cycles for shape in shapes}
    assert cycles < 1.25 * ITEMS * LENGTH


def test_a_falling_stream_keeps_a_dram_busy(tmp_path):
    text = """kernel void k(global uint *restrict x, global const uint *restrict c, int n) {
        for (int j = n - 1; j >= 0; j--) x[j] = c[j] + 1;
    }"""
    n = ITEMS * LENGTH
    assert run(build(write(tmp_path, text)), n=n, engine="icarus", memory="ddr").cycles < 2 * n
