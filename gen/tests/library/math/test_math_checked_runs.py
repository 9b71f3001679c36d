"""`check=True` allows for inexact built-ins, only where they reach, and can still fail."""

from types import SimpleNamespace

import numpy as np
import pytest
from kernel_rig import build, write

from ndpipe import CheckError, Launch, sim
from ndpipe.compiler import Compiled
from ndpipe.frontend.builtins import Builtin
from ndpipe.host.tolerance import Tolerance
from ndpipe_model import Model

SOURCE = """
__kernel void k(__global const float *restrict x, __global float *restrict grown,
                __global float *restrict whole, __global int *restrict steps) {
    size_t i = get_global_id(0);
    grown[i] = exp(x[i]) - 1;
    whole[i] = floor(x[i]) + 3;
    steps[i] = 100 * exp(x[i]);
}
"""
GROWN, WHOLE, STEPS = 1, 2, 3


@pytest.fixture
def run(tmp_path_factory, monkeypatch):
    """Right hardware never fails, so a model that adds to the bits of its output stands in."""
    design = build(write(tmp_path_factory.mktemp("checked"), SOURCE))

    def run(buffer, places, step, **tolerance):
        class Spoiler(Model):
            def wait(self, job):
                outcome = Model.wait(self, job)
                job.buffers[buffer].data.view(np.int32)[places] += step
                return outcome

        spoiler = Spoiler(design._compiled.program, subnormals=False)
        monkeypatch.setattr(
            Compiled, "hardware", lambda _, profile: SimpleNamespace(verilog="", probes=())
        )
        monkeypatch.setattr(sim, "open_engine", lambda *args, **settings: spoiler)
        x = np.linspace(-1, 1, 200, dtype=np.float32)
        args = [x, np.zeros_like(x), np.zeros_like(x), np.zeros(len(x), np.int32)]
        design.run(Launch("k", args, len(x)), check=True, **tolerance)

    return run


def test_a_checked_run_allows_for_exp_and_no_more(run):
    run(GROWN, slice(None), 6)
    run(GROWN, 100, 200)  # It has cancelled, so its ulp is far below that of the terms.
    run(STEPS, [3, 7], 1)
    with pytest.raises(CheckError, match=r"1 of 200 elements(?s:.*)allowed for exp\. "):
        run(GROWN, 199, 200)
    for buffer, places, step in [(WHOLE, 5, 1), (STEPS, 3, 2), (STEPS, [3, 7, 9], 1)]:
        with pytest.raises(CheckError):
            run(buffer, places, step)


def test_a_given_tolerance_replaces_the_allowance(run):
    run(GROWN, 199, 200, rtol=1e-4)
    with pytest.raises(CheckError):
        run(GROWN, 199, 6, rtol=1e-7)
    with pytest.raises(CheckError):
        run(STEPS, 3, 1, rtol=1e-4)


MOST, TINY = np.finfo(np.float32).max, np.finfo(np.float32).tiny


@pytest.mark.parametrize(
    ("dtype", "call", "hardware", "model", "accepted"),
    [
        ("f4", "float32", np.inf, MOST, True),
        ("f4", "float32", np.inf, 1e38, False),
        ("f4", "float32", -np.inf, np.inf, False),
        ("f4", "float32", np.nan, 1, False),
        ("f4", "float32", 1, np.nan, False),
        ("f4", "float32", np.nan, np.nan, True),
        ("f4", "float32", TINY, 0, True),
        ("f4", "float64", 1 + 2**-23, 1, True),
        ("f4", "float64", 1 + 2**-21, 1, False),
        ("f8", "float32", 1 + 1e-7, 1, True),
        ("f8", "float64", 1 + 1e-12, 1, False),
        ("f8", "float64", 1e308, -1e308, False),
        ("u1", "float32", 255, 0, False),
        ("i1", "float32", 127, -128, False),
    ],
)
def test_the_limits_of_the_allowance(dtype, call, hardware, model, accepted):
    tolerance = Tolerance(calls=[Builtin("exp", (call,))])
    assert tolerance.accepts(np.array([hardware], dtype), np.array([model], dtype)) == accepted
