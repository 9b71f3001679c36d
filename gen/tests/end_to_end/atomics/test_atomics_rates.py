"""The cycles that an atomic takes, and what is built or refused."""

from pathlib import Path

import numpy as np
import pytest
from kernel_rig import build, write

import ndpipe
from ndpipe import Launch

RATES = Path(__file__).parent / "rates.cl"
COUNT = 16384


def keys_below(limit, dtype):
    return np.random.default_rng(limit).integers(0, limit, COUNT).astype(dtype)


def cycles_each(launch, memory="ideal"):
    return build(RATES).run(launch, memory=memory).cycles / COUNT


@pytest.mark.slow
@pytest.mark.parametrize("bins", [1, 256])
def test_a_loop_does_a_local_atomic_a_cycle(bins):
    keys, ranks = keys_below(bins, np.uint8), np.zeros(COUNT, np.uint32)
    assert cycles_each(Launch("loop_histogram", [keys, ranks, COUNT])) < 1.03
    assert all(list(ranks[keys == key]) == list(range(sum(keys == key))) for key in (0, bins - 1))


@pytest.mark.slow
@pytest.mark.parametrize("bins", [1, 16])
def test_work_items_do_a_local_atomic_a_cycle(bins):
    """Clearing the bins takes the write port for 16 more cycles in a group of 256."""
    keys, counts = keys_below(bins, np.uint8), np.zeros(COUNT // 16, np.uint32)
    assert cycles_each(Launch("local_histogram", [keys, counts], global_size=(COUNT,))) < 1.1
    assert list(counts[-16:]) == list(np.bincount(keys[-256:], minlength=16))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("bins", "memory", "most"),
    [
        (1, "ideal", 1.05),
        (1, "ddr", 1.5),
        (256, "ideal", 1.5),
        (256, "ddr", 3.5),
        (65_536, "ideal", 1.6),
    ],
)
def test_a_global_histogram_pays_no_round_trip_each(bins, memory, most):
    keys, counts = keys_below(bins, np.uint16), np.zeros(bins, np.uint32)
    launch = Launch("global_histogram", [keys, counts], global_size=(COUNT,))
    assert cycles_each(launch, memory) < most
    assert list(counts) == list(np.bincount(keys, minlength=bins))


@pytest.mark.slow
def test_a_shared_counter_hands_out_a_place_a_cycle():
    count, places = np.zeros(1, np.uint32), np.zeros(COUNT, np.uint32)
    assert cycles_each(Launch("append", [count, places], global_size=(COUNT,))) < 1.2
    assert sorted(places) == list(range(COUNT))


def report_of(folder, body):
    head = "kernel void k(global int *restrict a, global int *restrict b, int n)"
    return build(write(folder, f"{head} {{\n{body}\n}}")).report["kernels"]["k"]


def test_an_atomic_is_dropped_only_if_nothing_can_see_it(tmp_path):
    body = """local int unread, read;
        unread = read = 0; atomic_add(&unread, n);
        atomic_add(&read, n);
        *a = atomic_add(&read, n);
        atomic_add(b, n); atomic_add(b, n);"""
    accesses = report_of(tmp_path, body)["accesses"]
    assert [each["line"] for each in accesses if each["kind"] == "atomic"] == [4, 5, 6, 6]


@pytest.mark.parametrize(
    ("body", "waits"),
    [
        ("atomic_inc(a + i); atomic_dec(a + n - i);", False),
        ("atomic_inc(a + i); atomic_max(b, i);", False),
        ("atomic_inc(a + i); atomic_max(a + n - i, i);", True),
        ("atomic_inc(a + i); b[i] = atomic_inc(a + n - i);", True),
        ("atomic_inc(a); atomic_inc(b); mem_fence(CLK_GLOBAL_MEM_FENCE);", True),
    ],
)
def test_iterations_wait_only_for_atomics_whose_order_shows(tmp_path, body, waits):
    (loop,) = report_of(tmp_path, f"for (int i = 0; i < n; i++) {{ {body} }}")["loops"]
    assert loop["ii"] > 30 if waits else loop["ii"] <= 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "float __attribute__((overloadable)) atomic_add(volatile global float *, float);\n"
            "kernel void k(global float *p) { atomic_add(p, 1.0f); }",
            r":2:\d+: error: .*'atomic_add'",
        ),
        (
            "kernel void k(global long *p) { local long w[8] __attribute__((bankwidth(4)));\n"
            "*p = atom_inc(w + *p); }",
            r":2:\d+: error: an atomic operation on 8 bytes needs",
        ),
    ],
)
def test_an_atomic_that_has_no_hardware_is_refused_at_its_line(tmp_path, text, message):
    with pytest.raises(ndpipe.Error, match=message):
        build(write(tmp_path, text))
