"""Operators that are seldom busy are shared: the same bits, as fast, from less hardware."""

from pathlib import Path

import numpy as np
import pytest
from kernel_rig import build, slow_unless

import ndpipe
from ndpipe.compiler import compile_source
from ndpipe.ir import FloatDiv, Mul
from ndpipe.options import parse_options

SOURCE = Path(__file__).with_name("seldom.cl")
ITEMS, N = 256, 64
SELDOM_BUSY = {
    "beside_a_long_loop": ITEMS,
    "beside_a_loop_within_bounds": ITEMS,
    "in_an_outer_loop": 1,
    "beside_a_recurrence": 1,
    "run_once": 1,
    "in_the_setup": 1,
    "integer_products": ITEMS,
}
BUSY = [
    "beside_a_loop_to_an_argument",
    "beside_a_loop_that_one_item_runs",
    "beside_a_loop_that_the_data_ends",
    "always_busy",
]


def operators(kernel, kind, *options):
    """How many there are for one kind of operation."""
    (schedule,) = compile_source(SOURCE, parse_options([f"--kernel={kernel}", *options])).schedules
    pipelines = (schedule.setup, *schedule.pipelines())
    ops = ((p, op) for p in pipelines for op in p.timing if isinstance(op, kind))
    return len({p.shared[op].ops if op in p.shared else op for p, op in ops})


def cycles(kernel, items, *options, memory="ideal"):
    """The results are checked against the model's, bit for bit."""
    rows = np.random.default_rng(1).uniform(1, 2, (ITEMS, 4)).astype(np.float32)
    arguments = [rows, np.zeros(64 * ITEMS, np.float32), np.int32(N)]
    launch = ndpipe.Launch(kernel, arguments, global_size=(items,))
    design = build(SOURCE, f"--kernel={kernel}", *options)
    result = design.run(launch, check=True, memory=memory)
    assert arguments[1].any()
    return result.cycles


@pytest.mark.parametrize("kernel", SELDOM_BUSY)
def test_seldom_busy_operators_are_shared(kernel):
    kind = Mul if kernel == "integer_products" else FloatDiv
    assert 2 * operators(kernel, kind) <= operators(kernel, kind, "--share-operators=0")


@pytest.mark.parametrize("kernel", BUSY)
def test_operators_that_may_be_busy_are_not(kernel):
    assert operators(kernel, FloatDiv) == 5


@pytest.mark.parametrize("kernel", slow_unless(SELDOM_BUSY, ["in_the_setup"]))
def test_sharing_costs_next_to_no_cycles(kernel):
    items = SELDOM_BUSY[kernel]
    assert cycles(kernel, items) <= 1.03 * cycles(kernel, items, "--share-operators=0")
    cycles(kernel, items, memory="hostile")


@pytest.mark.parametrize("times", slow_unless([2, 5, 20], [5]))
def test_speed_can_be_given_up_for_fewer_operators(times):
    option = f"--share-operators={times}"
    assert operators("always_busy", FloatDiv, option) == -(-5 // times)
    assert times * ITEMS < cycles("always_busy", ITEMS, option) < times * ITEMS + 400
    cycles("always_busy", ITEMS, option, memory="hostile")


def test_a_loop_to_an_argument_counts_as_long_once_speed_may_be_given_up():
    assert operators("beside_a_loop_to_an_argument", FloatDiv, "--share-operators=2") == 1


@pytest.mark.slow
def test_the_profile_blames_shared_operators():
    arguments = [np.ones((2048, 4), np.float32), np.zeros(2048, np.float32), np.int32(N)]
    design = build(SOURCE, "--kernel=always_busy", "--share-operators=5")
    result = design.run(ndpipe.Launch("always_busy", arguments, (2048,)), profile=True)
    assert "bound by shared operators" in result.profile["bottleneck"]["sentence"]
