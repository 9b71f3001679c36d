"""The emitted Verilog survives what a driver may do to its registers and its reset."""

import copy
import dataclasses
import functools
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from bare_driver import CONTROL, DONE, IDLE, START, Driver, arrays, modelled
from kernel_rig import build

from ndpipe import Launch

SOURCE = Path(__file__).with_name("mixed.cl")
KERNELS = ("groups", "items", "task")
WEIGHTS = np.arange(1000, 1064, dtype=np.int32)

SHAPES = [
    ((24, 2, 1), (8, 1, 1)),
    ((1, 1, 1), (1, 1, 1)),
    ((6, 2, 3), (3, 1, 1)),
    ((5, 1, 1), (5, 1, 1)),
    ((4, 3, 2), (2, 1, 1)),
]
"""Global and local sizes."""


def draw(kernel, seed, data=None):
    """A launch whose sizes and arguments all depend on the seed."""
    rng = np.random.default_rng(seed)
    fresh, table = (rng.integers(0, 1 << 20, 256, np.int32) for _ in range(2))
    data = fresh if data is None else data
    whole, part = SHAPES[seed % len(SHAPES)]
    if kernel == "task":
        return Launch(kernel, [data, table, sum(whole[1:]), part[0]])
    args = [data, 1 + seed % 2] if kernel == "groups" else [data, table, table[:1].copy(), seed]
    return Launch(kernel, args, whole, part, global_offset=(3 * seed, 0, 0))


@contextmanager
def powered(memory="hostile", engine="verilator"):
    driver = Driver(build(SOURCE), engine, memory)
    try:
        yield driver
    finally:
        driver.board.close()


def assert_same(driver, launches, expected):
    wanted, log = expected
    for launch, model in zip(launches, wanted, strict=True):
        for got, want in zip(arrays(launch), arrays(model), strict=True):
            np.testing.assert_array_equal(got, want, launch.kernel)
    assert driver.log() == log


@contextmanager
def running(launches, **board):
    """Gives a driver that must run just these launches, in this order."""
    expected = modelled(build(SOURCE), launches, WEIGHTS)
    with powered(**board) as driver:
        driver.feed(WEIGHTS)
        yield driver
        assert_same(driver, launches, expected)


def run(driver, launch):
    driver.load(launch)
    driver.start(launch.kernel)
    assert driver.finish(launch.kernel) == 1


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_launch_sees_nothing_of_the_last_one_at_the_same_addresses(kernel):
    launches = [draw(kernel, seed) for seed in range(6)]
    with running(launches) as driver:
        for launch in launches:
            run(driver, launch)
            driver.free()


@pytest.mark.parametrize("memory", ["ideal", "hostile"])
@pytest.mark.parametrize("kernel", KERNELS)
def test_a_start_while_busy_follows_at_once_with_its_own_arguments(kernel, memory):
    data = np.arange(256, dtype=np.int32) * 4099
    launches = [draw(kernel, seed, data) for seed in range(7)]
    with running(launches, memory=memory) as driver:
        queued = 0
        for launch in launches:
            driver.load(launch)
            driver.start(kernel)
            queued += driver.read(kernel, CONTROL) & START
            driver.poll(kernel, START, 0)
        driver.finish(kernel)
        assert queued >= 3


@pytest.mark.parametrize("kernel", KERNELS)
def test_only_one_start_is_kept_and_it_takes_the_latest_arguments(kernel):
    first, dropped, second = (draw(kernel, seed) for seed in (0, 1, 2))
    untouched = dropped.args[0].copy()
    with running([first, second]) as driver:
        driver.load(first)
        driver.start(kernel)
        driver.poll(kernel, START, 0)
        for launch in (dropped, second):
            driver.load(launch)
            driver.start(kernel)
        assert driver.read(kernel, CONTROL) & (START | DONE) == START, "the first is too short"
        assert driver.finish(kernel) == 2
    np.testing.assert_array_equal(dropped.args[0], untouched)


@pytest.mark.parametrize("kernel", KERNELS)
def test_registers_may_be_rewritten_all_through_a_launch(kernel):
    launch, rng = draw(kernel, 0), np.random.default_rng(0)
    with running([launch]) as driver:
        driver.load(launch)
        driver.start(kernel)
        driver.poll(kernel, START, 0)
        for _ in range(40):
            for offset in driver.settings(kernel):
                driver.write(kernel, offset, rng.integers(1 << 32))
        assert driver.finish(kernel) == 1


def empty_launches(kernel):
    launch = draw(kernel, 2)
    if kernel == "task":
        yield dataclasses.replace(launch, args=[*arrays(launch), 0, 5])
        return
    for axis in range(3):
        whole, part = list(launch.global_size), list(launch.local_size)
        whole[axis] = 0
        yield dataclasses.replace(launch, global_size=tuple(whole))
        part[axis] = 0
        yield dataclasses.replace(launch, global_size=tuple(whole), local_size=tuple(part))


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_size_of_zero_is_done_without_touching_memory(kernel):
    empties = list(empty_launches(kernel))
    launches = [draw(kernel, seed) for seed in range(len(empties))]
    with running(launches) as driver:
        driver.start(kernel)  # reset has left every size at zero
        assert driver.finish(kernel) == 1
        assert driver.board.state.transfers == 0
        for empty, launch in zip(empties, launches, strict=True):
            transfers = driver.board.state.transfers
            run(driver, empty)
            assert driver.board.state.transfers == transfers
            run(driver, launch)


@pytest.mark.parametrize("kernel", KERNELS)
def test_an_empty_launch_may_wait_behind_a_busy_one(kernel):
    first, last = draw(kernel, 0), draw(kernel, 4)
    with running([first, last]) as driver:
        for launch in (first, next(empty_launches(kernel)), last):
            driver.load(launch)
            driver.start(kernel)
            driver.poll(kernel, START, 0)
        driver.finish(kernel)


@functools.cache
def trio(seed):
    """A launch of each kernel, and what they give after a reset."""
    launches = [draw(kernel, seed) for kernel in KERNELS]
    return launches, modelled(build(SOURCE), launches, WEIGHTS)


def start_together(driver, seed):
    launches = copy.deepcopy(trio(seed)[0])
    driver.feed(WEIGHTS)
    for launch in launches:
        driver.load(launch)
    for kernel in KERNELS:
        driver.start(kernel)
    return launches


def finish_together(driver, launches, seed):
    assert [driver.finish(kernel) for kernel in KERNELS] == [1, 1, 1]
    assert_same(driver, launches, trio(seed)[1])


def reset_after(driver, cycles):
    """Cuts launches short with a reset of one cycle. The next ones must be right."""
    board = driver.board
    board.reset(1)
    start_together(driver, 0)
    if cycles % 2:
        driver.start("items")  # stays pending
    board.run(cycles)
    board.reset(1)
    driver.free()
    board.take(driver.ports["log"])
    transfers = board.state.transfers
    if cycles % 3 == 0:  # the others give old work no time to drain away
        board.run(100)
        for kernel in KERNELS:
            assert driver.read(kernel, CONTROL) == IDLE
            assert not any(driver.read(kernel, offset) for offset in driver.settings(kernel))
    assert board.state.transfers == transfers
    finish_together(driver, start_together(driver, 2), 2)
    driver.free()


@pytest.mark.parametrize(
    ("memory", "stride"),
    [
        ("ideal", 7),
        ("hostile", 23),
        pytest.param("ideal", 1, marks=pytest.mark.slow),
        pytest.param("hostile", 1, marks=pytest.mark.slow),
    ],
)
def test_a_reset_of_one_cycle_at_any_time_leaves_nothing_behind(memory, stride):
    with powered(memory) as driver:
        finish_together(driver, start_together(driver, 0), 0)
        driver.free()
        length = max(driver.read(k, driver.kernels[k]["registers"]["cycles"]) for k in KERNELS)
        for cycles in range(0, length + stride, stride):
            try:
                reset_after(driver, cycles)
            except Exception as error:
                error.add_note(f"The reset came {cycles} cycles after the start.")
                raise


def test_these_kernels_hold_the_units_that_they_are_meant_to():
    kernels = build(SOURCE).report["kernels"].values()
    units = {access["unit"] for kernel in kernels for access in kernel["accesses"]}
    spaces = {memory["space"] for kernel in kernels for memory in kernel["memories"]}
    assert units >= {"cache", "update_cache", "atomic"}
    assert spaces >= {"local", "private"}
