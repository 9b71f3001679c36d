"""Atomics under contention, against plain accesses, and in locks, on the hostile memory."""

from pathlib import Path

import numpy as np
import pytest
from kernel_rig import build, line_of

import ndpipe
from ndpipe import Launch

HERE = Path(__file__).parent


def run(name, *launches, options=(), check=False):
    """Only the launched kernels are built, and these short runs need no compiled simulator."""
    design = build(HERE / f"{name}.cl", *options, *(f"--kernel={one.kernel}" for one in launches))
    return design.run(*launches, engine="icarus", memory="hostile", check=check)


def test_lanes_sites_units_and_kernels_draw_each_ticket_once():
    counter, drawn, others = np.array([7], np.uint32), *np.zeros((2, 192), np.uint32)
    run(
        "contention",
        Launch("tickets", [counter, drawn], global_size=(192,)),
        Launch("rival", [counter, others, 192]),
    )
    assert counter[0] == 7 + 384
    assert sorted([*drawn, *others]) == list(range(7, 7 + 384))
    assert drawn.min() < others.max() and others.min() < drawn.max()
    assert list(others) == sorted(others)


def test_lanes_rank_themselves_in_local_bins():
    keys = np.random.default_rng(1).integers(0, 16, (12, 16), np.uint32)
    keys[:3] &= np.array([[0], [1], [12]], np.uint32)
    rank, sizes = np.zeros_like(keys), np.zeros_like(keys)
    run("contention", Launch("ranks", [keys, rank, sizes], global_size=(keys.size,)))
    for group in range(len(keys)):
        assert list(sizes[group]) == list(np.bincount(keys[group], minlength=16))
        for key, size in enumerate(sizes[group]):
            assert sorted(rank[group][keys[group] == key]) == list(range(size))


@pytest.mark.slow
def test_a_fenced_store_is_seen_by_whoever_sees_the_atomic():
    arrived, parts, total = np.zeros(1, np.int32), np.zeros(40, np.int32), np.zeros(1, np.int32)
    run("contention", Launch("last_one", [arrived, parts, total], global_size=(40,)))
    assert total[0] == 40 * 41 // 2


@pytest.mark.parametrize("plain_release", [pytest.param(0, marks=pytest.mark.slow), 1])
def test_a_global_lock_excludes_other_units(plain_release):
    lock, count = np.zeros(1, np.int32), np.zeros(1, np.int32)
    run("locks", Launch("global_lock", [lock, count, plain_release], global_size=(18,)))
    assert (lock[0], count[0]) == (0, 18)


@pytest.mark.slow
def test_a_local_lock_is_released_by_a_plain_store():
    counts = np.zeros(40, np.int32)
    run("locks", Launch("local_lock", [counts], global_size=(40,)))
    assert set(counts) == {8}


@pytest.mark.slow
def test_a_compare_and_swap_loop_adds_floats():
    total = np.zeros(1, np.float32)
    run("locks", Launch("float_sum", [total.view(np.uint32)], global_size=(16,)))
    assert total[0] == sum(range(16))


def test_a_spinning_loop_holds_one_context_and_warns_under_simd():
    design = build(HERE / "locks.cl")
    assert {loop["slots"] for k in design.report["kernels"].values() for loop in k["loops"]} == {1}
    (warning,) = design.warnings
    assert f"locks.cl:{line_of(HERE / 'locks.cl', ' do {')}:" in warning
    assert "SIMD lanes leave this loop together" in warning


BUSES = [(), pytest.param(("--bus-bits=32", "--address-bits=64"), marks=pytest.mark.slow)]


@pytest.mark.parametrize("options", BUSES)
def test_a_work_item_sees_its_own_accesses_in_order(options):
    values = np.random.default_rng(2).integers(-(2**63), 2**63, 4 * 16)
    words, out, near = np.zeros(16, np.int64), np.zeros(7 * 16, np.int64), np.zeros(7 * 16, "u8")
    run(
        "order",
        Launch("global_chain", [values, words, out], global_size=(16,)),
        Launch("local_chain", [values.astype(np.uint64), near], global_size=(16,)),
        options=options,
        check=True,
    )
    assert list(out[::7]) == list(near[::7].view(np.int64)) == list(values[::4])
    assert list(out[2::7]) == list(np.minimum(values[::4] + values[1::4], values[2::4]))


@pytest.mark.slow
@pytest.mark.parametrize("options", BUSES)
def test_a_loop_keeps_its_order_and_runs_no_atomic_past_its_exit(options):
    steps = np.random.default_rng(3).integers(1, 64, 400, np.uint32)
    steps[60] = 0
    cells, out, count = np.zeros(4, np.int32), np.zeros(400, np.int32), np.zeros(2, np.int32)
    launches = Launch("collide", [steps, cells, out]), Launch("until_zero", [steps, count])
    run("order", *launches, options=options, check=True)
    assert list(count) == [60, 60]
    loops = build(HERE / "order.cl", "--kernel=until_zero").report["kernels"]["until_zero"]["loops"]
    assert loops[1]["ii"] == 1 and loops[1]["speculated_iterations"] > 0


def test_an_atomic_outside_every_buffer_fails_the_run():
    with pytest.raises(ndpipe.RunError, match=r"write of 4 bytes .* a null pointer"):
        run("contention", Launch("rival", [None, np.zeros(4, np.uint32), 4]))
