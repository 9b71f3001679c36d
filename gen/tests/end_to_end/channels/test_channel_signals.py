"""What a channel announces is in global memory by the time the reader looks."""

import numpy as np
import pytest

from ndpipe import Launch

SOURCE = "signals.cl"
COUNT = 64


@pytest.mark.parametrize("name", ["fenced", "rising", "plain", "lagging"])
def test_a_single_work_item_signals_each_store(device, name):
    box = np.full(COUNT + 1, -1, np.int32)
    device.run(Launch(f"{name}_reader", [box, COUNT]), Launch(f"{name}_writer", [box, COUNT]))
    assert device.drain(f"{name}_out").tolist() == [20 * i + 2 for i in range(COUNT)]


def test_a_work_item_signals_its_neighbours_store_after_a_barrier(device):
    box = np.full(COUNT, -1, np.int32)
    device.run(*(Launch(f"items_{end}", [box], (COUNT,), (8,)) for end in ("reader", "writer")))
    assert device.drain("items_out").tolist() == [20 * i + 2 for i in range(COUNT)]
