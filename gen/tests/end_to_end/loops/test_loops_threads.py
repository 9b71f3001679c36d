"""A value that a whole nest carries does not drain the inner loop between its runs.

`passes/transforms/handovers.py` threads such a value through the nest.
"""

from pathlib import Path

import numpy as np
import pytest
from kernel_rig import build

import ndpipe

SOURCE = Path(__file__).with_name("threads.cl")
ROWS = 200


def launch_of(kernel, seed):
    """A launch, and how many inner iterations its rows hold."""
    rng = np.random.default_rng(seed)
    starts = np.concatenate([[0], np.cumsum(rng.integers(0, 24, ROWS))]).astype(np.int32)
    count = int(starts[-1])
    data = rng.integers(-99, 99, count + 1, np.int32)
    return ndpipe.Launch(kernel, [starts, data, np.zeros(count, np.int32), ROWS]), count


@pytest.mark.parametrize("kernel", ["total", "odd_rows", "discarded", "passes"])
def test_results_are_the_models(kernel):
    with build(SOURCE).open(memory="hostile", check=True) as device:
        for seed in range(3):
            launch, _ = launch_of(kernel, seed)
            device.run(launch)
            assert launch.args[2].any()


@pytest.mark.parametrize("kernel", ["total", "odd_rows"])
def test_the_outer_loop_does_not_wait(kernel):
    assert build(SOURCE).report["kernels"][kernel]["loops"][0]["ii"] == 1


def test_rows_follow_each_other_closely():
    launch, iterations = launch_of("total", 1)
    design = build(SOURCE)
    inner = design.report["kernels"]["total"]["loops"][-1]
    assert design.run(launch).cycles < inner["ii"] * (iterations + 4 * ROWS) + 300
