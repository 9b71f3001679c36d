"""A loop that retries a compare-and-swap is no lock, so many work-items may be in it."""

import numpy as np
import pytest
from kernel_rig import build, write

import ndpipe

RETRIES = [
    "int seen; do seen = *p; while (atomic_cmpxchg(p, seen, seen + 3) != seen);",
    """int seen, now = *p;
    do { seen = now; now = atomic_cmpxchg(p, seen, seen + 3); } while (now != seen);""",
]
LOCKS = [
    "while (atomic_cmpxchg(p, 0, 1) != 0) {} atomic_xchg(p, 0);",
    "int v; do v = *p & ~1; while (atomic_cmpxchg(p, v, v | 1) != v); atomic_dec(p);",
    "int seen; do seen = x[1]; while (atomic_cmpxchg(p, seen, 1) != seen); atomic_xchg(p, 0);",
]


def built(folder, body):
    text = f"""kernel void k(global volatile int *x, int words) {{
        global volatile int *p = x + (get_global_id(0) & (words - 1));
        {body}
    }}"""
    return build(write(folder, text))


@pytest.mark.parametrize("body", LOCKS)
def test_a_lock_holds_one_work_item(body, tmp_path):
    assert [loop["slots"] for loop in built(tmp_path, body).report["kernels"]["k"]["loops"]] == [1]


@pytest.mark.parametrize("body", RETRIES)
def test_work_items_retry_side_by_side(body, tmp_path):
    items, cycles = 64, {}
    with built(tmp_path, body).open(engine="icarus") as device:
        for words in (items, 4):
            x = np.zeros(words, np.int32)
            cycles[words] = device.run(ndpipe.Launch("k", [x, np.int32(words)], items)).cycles
            assert (x == 3 * items // words).all()
    assert cycles[items] < 8 * items
    assert cycles[4] < 50 * items
