"""Structs that loops copy, update by field and pass to helpers, against sequential execution."""

from pathlib import Path

import numpy as np
import pytest
from kernel_rig import build

import ndpipe

SOURCE = Path(__file__).with_name("structs.cl")
ITEM = np.dtype([("key", np.int32), ("weight", np.int16), ("tag", np.uint8)], align=True)


def fold(items, p):
    for i, k in enumerate(p):
        a, b = items[k], items[i]
        items[k] = (a[0] + b[0], a[1] ^ b[1], b[2])


def exchange(items, p):
    kept = [(0, 0, 0)] * 4
    for i, k in enumerate(p):
        (key, weight, tag), kept[k & 3] = kept[k & 3], items[i]
        items[i] = (key, weight, tag + 1)


@pytest.mark.slow
@pytest.mark.parametrize("memory", ["ideal", "hostile"])
@pytest.mark.parametrize("twin", [fold, exchange])
def test_structs_in_loops(twin, memory):
    rng = np.random.default_rng(1)
    with build(SOURCE).open(memory=memory) as device:
        for spread in (1, 2, 5, 20):
            wanted = [tuple(rng.integers(0, 200, 3).tolist()) for _ in range(20)]
            items, p = np.array(wanted, ITEM), rng.integers(0, spread, 20, np.int32)
            twin(wanted, p.tolist())
            device.run(ndpipe.Launch(twin.__name__, [items, p, len(p)]))
            assert items.tolist() == wanted
