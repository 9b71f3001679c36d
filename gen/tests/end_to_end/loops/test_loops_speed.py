"""Measured cycles an iteration, against the II that the report gives."""

from pathlib import Path

import numpy as np
import pytest
from kernel_rig import build, line_of

import ndpipe

SOURCE = Path(__file__).with_name("speed.cl")
SHORT, LONG = 1024, 3072


@pytest.fixture(scope="module")
def device():
    with build(SOURCE).open(check=True) as opened:
        yield opened


def reported(name):
    line = line_of(SOURCE, f"// {name}")
    (loop,) = (e for e in build(SOURCE).report["kernels"][name]["loops"] if e["line"] == line)
    return loop["ii"]


def words(count):
    return np.random.default_rng(0).integers(1, 8 * LONG, 8 * LONG, np.int32)[:count]


def cycles_an_iteration(device, name, inputs, counts=(SHORT, LONG), dtype=np.int32):
    """The difference between two runs leaves out the pipeline's fill."""
    launches = (ndpipe.Launch(name, [inputs(n), np.zeros(n + 1, dtype), n]) for n in counts)
    short, long = (device.run(launch).cycles for launch in launches)
    rate = (long - short) / (counts[1] - counts[0])
    print(f"{name}: {rate:.2f} cycles an iteration")
    return rate


@pytest.mark.parametrize(("name", "ii"), [("twice", 1), ("bump", 1), ("prefix", 1), ("asked", 3)])
def test_a_streaming_loop_runs_at_its_reported_ii(device, name, ii):
    assert reported(name) == ii
    assert cycles_an_iteration(device, name, words) == pytest.approx(ii, rel=0.05)


def test_an_exit_that_depends_on_a_load_does_not_wait_for_it(device):
    assert reported("length") == 1
    rate = cycles_an_iteration(device, "length", lambda n: np.append(words(n), np.int32(0)))
    assert rate < 1.1


@pytest.mark.parametrize("name", ["ragged", "total"])
def test_short_inner_loops_of_varying_length_overlap(device, name):
    trips = np.maximum(words(LONG)[SHORT:] & 7, 1).mean()
    assert reported(name) == 1
    assert cycles_an_iteration(device, name, words) / trips < 1.25


def test_outer_iterations_fill_an_inner_float_sum(device):
    assert reported("rows") == 1
    assert cycles_an_iteration(device, "rows", lambda n: words(8 * n), (128, 384)) / 8 < 1.1


def test_a_loop_that_waits_for_each_load_runs_near_its_reported_ii(device):
    hits = cycles_an_iteration(device, "chase", lambda n: words(8 * LONG) % 32, (32, 96))
    assert hits == pytest.approx(reported("chase"), rel=0.1)
    misses = cycles_an_iteration(device, "chase", lambda n: words(8 * LONG), (32, 96))
    assert 32 < misses < reported("chase") + 50


@pytest.mark.parametrize("name", ["four_at_once", "one_at_once"])
def test_an_ii_that_holds_a_memory_latency_is_an_upper_estimate(device, name):
    rate = cycles_an_iteration(device, name, lambda n: words(8 * LONG), (32, 96))
    assert rate <= reported(name) <= 2.5 * rate


@pytest.mark.parametrize("memory", ["ideal", "hostile"])
def test_a_speculative_load_may_pass_the_end_of_its_buffer(memory):
    with build(SOURCE).open(memory=memory) as device:
        for n in (0, 1, 15, 63, 200, 1023):
            found = np.zeros(1, np.int32)
            device.run(ndpipe.Launch("length", [np.append(words(n), np.int32(0)), found, 0]))
            assert found[0] == n


def test_a_load_that_is_needed_may_not_pass_the_end_of_its_buffer():
    launch = ndpipe.Launch("length", [words(64), np.zeros(1, np.int32), 0])
    with pytest.raises(ndpipe.RunError, match="read outside every buffer"):
        build(SOURCE).run(launch, max_cycles=20_000)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["int", "float"])
@pytest.mark.parametrize("space", ["global", "local", "private"])
def test_indirect_updates_at_distinct_indices_do_not_wait(space, dtype):
    def indices(n):
        return np.arange(n, dtype=np.int32) * 37 % (1024 if space == "global" else 256)

    design, name = build(SOURCE, "-DTABLES"), f"{space}_{dtype}"
    assert {loop["ii"] for loop in design.report["kernels"][name]["loops"]} == {1}
    with design.open(check=True) as device:
        rate = cycles_an_iteration(device, name, indices, dtype=f"{dtype}32")
    assert rate < 1.1
