"""Work-items use a channel by group and then by local ID, against the same kernels in Python."""

from itertools import product

import numpy as np
import pytest

from ndpipe import Launch

SOURCE = "items.cl"
VALUES = np.random.default_rng(2).integers(0, 100, 600, np.int32)
GROUP, ROUNDS = 8, 3


def twice(get, ids):
    for item in ids:
        if (v := get()) & 1:
            yield item
        yield v * get() if item & 2 else v


def looped(get, ids):
    return [get() + 1000 * item for item in ids for _ in range(item & 3)]


def around(get, ids):
    for item in ids:
        yield item
        for j in range(get() & 3):
            yield from [-j, *(get() for _ in range(j + 1))]


def backwards(get, ids):
    return [get() for _ in ids][::-1]


def sides(get, ids):
    first = [get() for _ in ids]
    return [v + k for k, v in enumerate(first)] + [v - get() for v in first]


def rounds(get, ids):
    return [v + r for r in range(ROUNDS) for v in backwards(get, ids)]


def early(get, ids):
    return (np.sum([[get() for _ in ids] for _ in range(ROUNDS)], axis=0) + range(GROUP)).tolist()


@pytest.mark.parametrize("kernel", [twice, looped, around, backwards, sides, rounds, early])
def test_groups_take_their_turns_in_order(device, kernel):
    name, get = kernel.__name__, iter(VALUES.tolist()).__next__
    device.feed(f"{name}_in", VALUES)
    expected = []
    for size in (5 * GROUP, GROUP):
        device.run(Launch(name, [ROUNDS] if kernel in (rounds, early) else [], (size,), (GROUP,)))
        for first in range(0, size, GROUP):
            expected += kernel(get, range(first, first + GROUP))
    assert device.drain(f"{name}_out").tolist() == expected


def test_dimension_0_goes_fastest_and_an_uneven_loop_reorders_nothing(device):
    device.feed("grid_in", VALUES)
    device.run(Launch("grid", [], (6, 4), (3, 2)))
    ids = [(gx + x, gy + y) for gy, gx, y, x in product((0, 2), (0, 3), range(2), range(3))]
    reduced = np.where(VALUES > 9, (VALUES - 3) % 7 + 3, VALUES)
    expected = [v + 100 * x + 10000 * y for v, (x, y) in zip(reduced, ids, strict=False)]
    assert device.drain("grid_out").tolist() == expected


def test_each_work_item_gets_the_replies_to_its_own_requests(device):
    device.run(Launch("client", [], (24,), (GROUP,)))
    assert device.drain("client_out").tolist() == [4 * item + 2 for item in range(24)]
