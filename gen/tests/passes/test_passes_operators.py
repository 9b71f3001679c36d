"""The passes that save multipliers and dividers keep the results, and save what they should."""

from pathlib import Path

import numpy as np
import pytest
from kernel_rig import build
from passes_rig import assert_ir_matches_model, improved

import ndpipe
from ndpipe.ir import Divide, Loop, Mul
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
        ("on_a_recurrence", 1, Divide, [0, 2, 0]),
    ],
)
def test_operators_saved(name, items, kind, counts):
    kernel = improved(SOURCE).kernels[name]
    values = np.random.default_rng(1).integers(1, 1000, 2048, np.int32)
    launch = ndpipe.Launch(name, [values, np.zeros(1024, np.int32), np.int32(11)], (items,))
    assert_ir_matches_model(kernel, build(SOURCE), launch)
    assert by_depth(kernel, kind) == counts
