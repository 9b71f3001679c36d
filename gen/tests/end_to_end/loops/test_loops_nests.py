"""Nests whose inner loop and the code around it may touch the same words of global memory."""

from pathlib import Path

import numpy as np
import pytest
from kernel_rig import build, slow_unless
from passes_rig import assert_ir_matches_model, improved

import ndpipe

SOURCE = Path(__file__).with_name("nests.cl")
MOST_CYCLES = {"substitute": 1.15, "relax": 1.45, "spread": 1.4, "both_ends": 1.7}
"""For each pass through the inner loop. Some of the conflicts are real, and cost a wait."""
NAMES = list(MOST_CYCLES)


def launch_of(name, n, reach):
    rng = np.random.default_rng([n, reach])
    x = rng.integers(0, 1 << 30, max(n * n, reach), np.uint32)
    return ndpipe.Launch(name, [x, rng.integers(0, reach, n * n + 16, np.uint32), np.int32(n)])


@pytest.mark.parametrize("name", NAMES)
def test_the_accesses_move_into_the_inner_loop_and_keep_their_meaning(name):
    kernel = improved(SOURCE).kernels[name]
    assert any(address.visits is not None for address in kernel.addresses.values())
    for n, reach in [(0, 1), (1, 1), (6, 3), (9, 40)]:
        launch = launch_of(name, n, reach)
        assert_ir_matches_model(kernel, build(SOURCE), ndpipe.Launch(name, launch.args, (1,), (1,)))


@pytest.mark.parametrize("name", NAMES)
def test_no_outer_iteration_waits_for_the_last(name):
    loops = build(SOURCE).report["kernels"][name]["loops"]
    assert {loop["ii"] for loop in loops} == {1}


@pytest.mark.parametrize("name", slow_unless(NAMES, ["substitute"]))
def test_hardware_is_right_where_most_addresses_collide(name):
    design = build(SOURCE, f"--kernel={name}")
    with design.open(engine="icarus", memory="hostile", check=True) as device:
        for n, reach in [(1, 1), (8, 3), (10, 24)]:
            launch = launch_of(name, n, reach)
            before = launch.args[0].copy()
            device.run(launch)
        assert (launch.args[0] != before).any()


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_the_inner_loop_stays_full(name):
    with build(SOURCE).open(check=True, profile=True) as device:
        result = device.run(launch_of(name, 96, 1 << 16))
    print(f"{name}: {result.cycles / result.limit:.2f} times the limit")
    assert result.cycles <= MOST_CYCLES[name] * result.limit
