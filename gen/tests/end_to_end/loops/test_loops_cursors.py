"""A loop whose next address comes from a load waits for a cache, and not for memory."""

from pathlib import Path

import numpy as np
import pytest
from kernel_rig import build, slow_unless

import ndpipe

SOURCE = Path(__file__).with_name("cursors.cl")
MOST_CYCLES = {
    "merge": 11,
    "merge_in_any_buffer": 12,
    "states": 17,
    "bit_stream": 10,
    "insertion_sort": 30,
}
"""For each of `n` steps, misses included. A trip to memory takes over 50."""
QUICK = ["merge", "insertion_sort"]


def random_words(count):
    return np.random.default_rng(count).integers(0, 1 << 32, count, np.uint32)


@pytest.mark.parametrize("name", slow_unless(MOST_CYCLES, QUICK))
def test_a_step_takes_a_few_cycles(name):
    n = 256
    launch = ndpipe.Launch(name, [np.zeros(n, np.uint32), random_words(2 * n), np.int32(n)])
    result = build(SOURCE, f"--kernel={name}").run(launch, engine="icarus", check=True)
    assert launch.args[0].any()
    assert result.cycles < MOST_CYCLES[name] * n


@pytest.mark.parametrize("name", slow_unless(MOST_CYCLES, QUICK))
def test_a_launch_sees_what_the_host_has_changed(name):
    design, a = build(SOURCE, f"--kernel={name}"), random_words(128)
    with design.open(engine="icarus", memory="hostile", check=True) as device:
        for _ in range(2):
            device.run(ndpipe.Launch(name, [np.zeros(64, np.uint32), a, np.int32(20)]))
            a[:] = a * 3 + 1


def test_stores_through_another_pointer_reach_the_cache():
    name, a = "merge_in_any_buffer", random_words(128)
    launch = ndpipe.Launch(name, [a[2:], a, np.int32(24)])
    build(SOURCE, f"--kernel={name}").run(launch, engine="icarus", memory="hostile", check=True)
    assert (a != random_words(128)).any()
