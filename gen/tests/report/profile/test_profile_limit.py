"""The limit of a launch, on kernels whose work is known exactly."""

from pathlib import Path

import numpy as np
import pytest
from kernel_rig import build, line_of

from ndpipe import Launch
from ndpipe.hw.operators import SINGLE, FloatAdd
from ndpipe.report.profile.table import table
from ndpipe.verilog.library import allow_unused

SOURCE = Path(__file__).with_name("limits.cl")


def opened(*kernels, options=(), **settings):
    design = build(SOURCE, *(f"--kernel={name}" for name in kernels), *options)
    return design.open(engine="icarus", profile=True, **settings)


def limit_of(*launches, **settings):
    with opened(*(launch.kernel for launch in launches), **settings) as device:
        result = device.run(*launches)
    found = result.profile["limit"]
    assert result.limit == found["cycles"] <= result.cycles
    assert (
        sum(entry["cycles"] for entry in found["rest"]) == result.profile["cycles"] - result.limit
    )
    return found["kind"], result.limit


def zeros(size):
    return np.zeros(size, np.int32)


def test_simd_lanes_wait_for_their_slowest_and_units_share_the_work():
    trips = np.tile(np.int32([10, 30, 0, 20]), 4)
    assert limit_of(Launch("lanes", [trips, zeros(16)], 16, 4)) == ("iterations", 4 * 50 // 2)


def test_unrolling_divides_the_iterations():
    assert limit_of(Launch("in_part", [zeros(1), np.int32(41)])) == ("iterations", 5 * 11)
    assert limit_of(Launch("in_copies", [zeros(3), np.int32(50)])) == ("iterations", 50)


def test_an_iteration_counts_if_it_meets_a_barrier_before_its_break():
    launch = Launch("left_early", [zeros(32), np.int32(3)], 32, 16)
    assert limit_of(launch) == ("iterations", 3 * 32)


@pytest.mark.parametrize(("memory", "beats"), [("ideal", 4 * 64), ("ddr", 5 * 64)])
def test_the_bus_moves_only_what_is_used(memory, beats):
    launch = Launch("one_field", [zeros(16 * 64), zeros(16 * 64)], 64)
    assert limit_of(launch, memory=memory) == ("bus", beats)


def test_a_chain_through_memory_counts_only_the_additions_that_happen():
    a = np.tile(np.float32([0, 1]), 101)
    allow_unused(adder := FloatAdd(SINGLE, subnormals=False))
    launch = Launch("some_sums", [a, np.int32(200)])
    assert limit_of(launch) == ("dependences", 100 * adder.latency)
    assert limit_of(launch, options=("-fp-relaxed",)) == ("iterations", 200)


def test_each_far_step_of_a_list_waits_for_the_memory():
    links = np.arange(1024 * 11, dtype=np.int32) + 1024
    assert limit_of(Launch("chase", [links, np.int32(10)])) == ("dependences", 10 * 32)


def test_a_channel_moves_a_value_a_cycle():
    n = np.int32(100)
    assert limit_of(Launch("give", [n]), Launch("take", [zeros(1), n])) == ("channel", 200)


def test_launches_in_turn_add_up_and_see_what_stays_on_the_device():
    with opened("items", "lanes") as device:
        trips = device.buffer(zeros(64))
        raised = [device.run(Launch("items", [trips], 64)).limit for _ in range(3)]
        last = device.run(Launch("lanes", [trips, zeros(64)], 64, 4))
    assert (raised, last.limit) == ([64] * 3, 3 * 64 // 4)
    assert device.profile["limit"]["cycles"] == 3 * 64 + last.limit
    line = line_of(SOURCE, "k < trips")
    assert f"allows 48 cycles, set by the iterations of the loop at line {line}" in table(
        last.profile
    )


def test_a_launch_that_the_model_gives_up_on_still_runs():
    with opened("in_part", max_steps=100) as device:
        result = device.run(Launch("in_part", [out := zeros(1), np.int32(400)]))
    assert out.any()
    assert result.limit is None
    assert "allows" not in table(result.profile)
