"""A private variable needs no RAM if it is reached only at constant addresses."""

import numpy as np
import pytest
from kernel_rig import build, write
from passes_rig import assert_ir_matches_model, improved

import ndpipe

HEAD = """typedef struct { int key; char tag; short rest[3]; int weight; } Item;
kernel void k(global const Item *a, global Item *out, int n) {"""
CHANGE = "item.key += 1; out[i] = item;"


@pytest.mark.parametrize(
    "body",
    [
        f"int i = get_global_id(0); Item item = a[i]; {CHANGE}",
        f"int i = get_global_id(0); Item item = a[i]; if (n & 1) item = a[7]; {CHANGE}",
        f"for (int i = 0; i < n; i++) {{ Item item = a[i]; {CHANGE} }}",
        f"Item item; for (int i = 0; i < n; i++) {{ if (i % 4 < 1) item = a[i]; {CHANGE} }}",
    ],
)
def test_a_copied_struct_needs_no_ram(body, tmp_path):
    source = write(tmp_path, f"{HEAD} {body} }}")
    assert not build(source).report["kernels"]["k"]["memories"]
    a = np.random.default_rng(1).integers(0, 99, 8 * 16, np.uint8)
    launch = ndpipe.Launch("k", [a, 0 * a, np.int32(7)], (1,), (1,))
    assert_ir_matches_model(improved(source).kernels["k"], build(source), launch)
    assert launch.args[1].any()
