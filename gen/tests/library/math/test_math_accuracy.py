"""The math functions on the hardware, by benchmark/accuracy.py, and that its measure can fail."""

import importlib
import sys
from unittest import mock

import numpy as np
import pytest
from kernel_rig import ROOT

from ndpipe_model.numerics.mathematics import FUNCTIONS

with mock.patch.object(sys, "path", [str(ROOT / "benchmark"), *sys.path]):
    accuracy = importlib.import_module("accuracy")


def test_a_sample_is_within_its_bounds():
    names = ["exp", "log", "sin", "rsqrt", "pow", "tanh", "rint", "fmax"]
    assert accuracy.main([*names, "--mode=float", "--count=2000"]) == 0


@pytest.mark.slow
@pytest.mark.parametrize("mode", accuracy.MODES)
def test_every_function_is_within_its_bound(mode):
    assert accuracy.main([f"--mode={mode}"]) == 0


@pytest.mark.parametrize(
    ("name", "x", "step", "least", "most"),
    [
        ("exp", 0.75, 0, 0, 0.5),
        ("exp", 0.75, 4, 3.5, 4.5),
        ("exp", 0.0, 1, np.inf, np.inf),  # prescribed
        ("exp", -87.0, -(1 << 23), np.inf, np.inf),  # a subnormal, where they are flushed
        ("sin", -0.0, -(1 << 31), np.inf, np.inf),
        ("log", -1.0, -1, np.inf, np.inf),
        ("floor", 2.5, 1, np.inf, np.inf),
    ],
)
def test_a_spoiled_result_is_measured(name, x, step, least, most):
    mode = accuracy.MODES["float"]
    args = [np.float32([x]).view(np.uint32).astype(np.uint64)]
    with np.errstate(all="ignore"):
        right = FUNCTIONS[name](mode.kind, *args)
        spoiled = (right.astype(np.int64) + step).astype(np.uint64)
        (error,) = accuracy.errors(name, mode, args, np.array([spoiled, right, right]))
    assert least <= error <= most
