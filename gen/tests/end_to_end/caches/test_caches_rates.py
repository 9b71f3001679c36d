"""Measured cycles an iteration of loops that would otherwise wait for memory in each."""

from pathlib import Path

import numpy as np
import pytest
from kernel_rig import build

import ndpipe

SOURCE = Path(__file__).with_name("rates.cl")
SHORT, LONG = 8192, 16384


def pace(name, memory, distinct):
    """The difference between two runs leaves out the pipeline's fill."""
    cycles = []
    with build(SOURCE).open(memory=memory, check=True) as device:
        for n in (SHORT, LONG):
            index, table = np.random.default_rng(0).integers(0, distinct, (2, 1 << 16), np.int32)
            launch = ndpipe.Launch(name, [np.zeros(1 << 16, np.int32), index, table, n])
            cycles.append(device.run(launch).cycles)
    return (cycles[1] - cycles[0]) / (LONG - SHORT)


@pytest.mark.parametrize(
    ("name", "memory", "distinct", "most"),
    [
        ("total", "ddr", 1024, 1.05),
        ("count", "ideal", 1024, 1.15),
        ("count", "ideal", 1 << 16, 1.5),
        ("count", "ideal", 1, 12),
        ("look_up", "ddr", 1024, 1.3),
        ("rows", "ddr", 1024, 1.1),
    ],
)
def test_no_iteration_pays_for_a_trip_to_memory(name, memory, distinct, most):
    measured = pace(name, memory, distinct)
    print(f"{name} on {memory}, {distinct} distinct: {measured:.2f} cycles an iteration")
    assert measured <= most
