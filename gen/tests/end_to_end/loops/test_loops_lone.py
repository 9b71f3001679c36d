"""Loops of an NDRange kernel that only one work-item of each group enters."""

import numpy as np
import pytest
from kernel_rig import build, slow_unless, write

import ndpipe

TRIPS = 200
BODIES = {
    "sum": "uint s = 0; for (int i = 0; i < n; i++) s += c[g * n + i]; x[g] = s;",
    "copy": "for (int i = 0; i < n; i++) x[g * n + i] = c[i] + g;",
    "prefix": """for (int i = 1; i < n; i++) t[i] = t[i - 1] + c[i]; x[g] = t[n - 1];""",
    "chase": "for (int i = 0; i < n / 8; i++) x[g * n + (c[i] & 3)] += i;",
}


def design_for(folder, name, guard):
    text = f"""kernel void k(global uint *x, global const uint *c, int n) {{
        local uint t[{TRIPS}];
        int g = get_group_id(0);
        if (get_local_id(0) == 3) t[0] = g;
        barrier(CLK_LOCAL_MEM_FENCE);
        if ({guard}) {{ {BODIES[name]} }}
    }}"""
    return build(write(folder, text))


def run(design, groups, **how):
    c = np.random.default_rng(1).integers(0, 1000, groups * TRIPS, np.uint32)
    x = np.zeros(groups * TRIPS, np.uint32)
    result = design.run(ndpipe.Launch("k", [x, c, np.int32(TRIPS)], 16 * groups, 16), **how)
    assert x.any()
    return result


@pytest.mark.parametrize("guard", ["get_local_id(0) == 0", "get_global_id(0) + 1 == n - 197"])
@pytest.mark.parametrize("name", slow_unless(["sum", "copy", "prefix"], ["sum"]))
def test_its_iterations_overlap(name, guard, tmp_path):
    assert run(design_for(tmp_path, name, guard), 1, engine="icarus", check=True).cycles < 5 * TRIPS


@pytest.mark.parametrize("name", slow_unless(BODIES, ["prefix"]))
def test_it_is_right_with_several_groups_inside(name, tmp_path):
    design = design_for(tmp_path, name, "get_local_id(0) == 1")
    run(design, 3, engine="icarus", memory="hostile", check=True)


@pytest.mark.slow
def test_other_groups_fill_the_waits_of_its_float_sum(tmp_path):
    text = """kernel void k(global float *x, local float *t) {
        t[get_local_id(0)] = x[get_global_id(0)];
        barrier(CLK_LOCAL_MEM_FENCE);
        if (get_local_id(0) == 0) {
            float sum = 0;
            for (int i = 0; i < get_local_size(0); i++) sum += t[i];
            x[get_global_id(0)] = sum;
        }
    }"""
    items = 4096
    launch = ndpipe.Launch("k", [np.ones(items, np.float32), ndpipe.Local(256)], items, 64)
    assert build(write(tmp_path, text)).run(launch, check=True).cycles < 2.5 * items
