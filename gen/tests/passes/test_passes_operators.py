"""The passes that save multipliers and dividers keep the results, and save what they should."""

from pathlib import Path

import numpy as np
import pytest
from kernel_rig import build, write
from passes_rig import assert_ir_matches_model, improved, of_kind

import ndpipe
from ndpipe.ir import Divide, FloatDiv, FloatMul, Loop, Mul
from ndpipe.passes.analyses.magnitudes import is_never_subnormal
from ndpipe.passes.analyses.variance import varying_in_launch

SOURCE = Path(__file__).with_name("operators.cl")


def by_depth(kernel, kind):
    """How many lie outside all loops, in one, and in two. The setup's do not count."""
    varying, counts = varying_in_launch(kernel), [0, 0, 0]

    def region(ops, depth):
        for op in ops:
            counts[depth] += isinstance(op, kind) and op in varying
            if isinstance(op, Loop):
                region(op.body, depth + 1)

    region(kernel.body, 0)
    return counts


@pytest.mark.parametrize(
    ("name", "items", "kind", "counts"),
    [
        ("column", 8, Mul, [0, 0, 0]),
        ("nest", 1, Mul, [0, 0, 0]),
        ("stencil", 8, Mul, [2, 0, 0]),
        ("short_counter", 2, Mul, [0, 1, 0]),
        ("repeated_division", 4, Divide, [1, 1, 0]),
        ("three_ways", 32, Divide, [1, 0, 0]),
        ("two_stores", 32, Divide, [1, 0, 0]),
        ("not_exclusive", 32, Divide, [3, 0, 0]),
        ("short_dividends", 256, Divide, [2, 0, 0]),
        ("on_a_recurrence", 1, Divide, [0, 2, 0]),
    ],
)
def test_operators_saved(name, items, kind, counts):
    kernel = improved(SOURCE).kernels[name]
    values = np.random.default_rng(1).integers(1, 1000, 2048, np.int32)
    launch = ndpipe.Launch(name, [values, np.zeros(1024, np.int32), np.int32(11)], (items,))
    assert_ir_matches_model(kernel, build(SOURCE, f"--kernel={name}"), launch)
    assert by_depth(kernel, kind) == counts


def test_a_divider_is_as_wide_as_its_dividend():
    dividers = of_kind(improved(SOURCE).kernels["short_dividends"], Divide)
    assert [op.a.width for op in dividers] == [9, 10]


@pytest.mark.parametrize(
    ("product", "never"),
    [
        ("0.1 * x", True),
        ("(x - 0.3) * (1.0 + y * 0.7)", True),
        ("(x < y ? 0.1 : -(double)x) / (y + 0.1)", True),
        ("1e-270 * x", False),
        ("1e-270 / x", False),
        ("(1e-300 + x) * 0.1", False),
        ("wide[1] * x", False),
        ("1e-320 * 1e10f / (1.0 * x)", False),
    ],
)
def test_doubles_made_from_floats_are_never_subnormal(product, never, tmp_path):
    text = f"""kernel void k(global float *p, global double *wide) {{
        float x = p[0], y = p[1];
        *wide = {product};
    }}"""
    *_, last = of_kind(improved(write(tmp_path, text)).kernels["k"], FloatMul | FloatDiv)
    assert is_never_subnormal(last) == never
