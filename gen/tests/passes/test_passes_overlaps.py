"""Accesses that may be to the same bytes keep their meaning when passes move or merge them."""

from itertools import product

import numpy as np
import pytest
from ir_interpreter import interpret
from kernel_rig import write
from passes_rig import improved, of_kind

import ndpipe
from ndpipe.ir import Load, Loop, Store
from ndpipe.schedule.conflicts import Conflicts


def kernels_of(folder, arguments, bodies):
    text = "".join(f"kernel void k{k}({arguments}) {{ {body} }}\n" for k, body in enumerate(bodies))
    return list(improved(write(folder, text)).kernels.values())


def run(kernel, *args):
    interpret(kernel, ndpipe.Launch(kernel.signature.name, list(args), (1,), (1,)))


def test_every_order_of_three_accesses_to_two_neighbours(tmp_path):
    """The stores have a condition, or LLVM would pass their values to the loads itself."""

    def statement(k, stores, place):
        return f"if (on) a[{place}] = {k};" if stores else f"out[{k}] = a[{place}];"

    orders = list(product(product((False, True), (0, 1)), repeat=3))
    bodies = [" ".join(statement(k, *each) for k, each in enumerate(order)) for order in orders]
    arguments = "global int *restrict a, global int *restrict out, int on"
    kernels = kernels_of(tmp_path, arguments, bodies)
    for order, body, kernel in zip(orders, bodies, kernels, strict=True):
        a, out = [10, 11], [20, 21, 22]
        got = [np.array(words, np.int32) for words in (a, out)]
        run(kernel, *got, np.int32(1))
        for k, (stores, place) in enumerate(order):
            if stores:
                a[place] = k
            else:
                out[k] = a[place]
        assert [words.tolist() for words in got] == [a, out], body


def test_a_word_in_a_register_ignores_a_store_that_is_skipped(tmp_path):
    body = "for (int i = 0; i < n; i++) { a[1] += 100; if (i & 1) a[i & 2 ? 0 : 1] = i; "
    body += "if (i & 4) a[i & 1] = 7; }"
    (kernel,) = kernels_of(tmp_path, "global int *a, int n", [body])
    (loop,) = of_kind(kernel, Loop)
    assert sum(isinstance(op, Store) for op in loop.body) == 2, "a[1] is stored after it"
    wanted = [0, 0]
    for i in range(8):
        wanted[1] += 100
        if i & 1:
            wanted[0 if i & 2 else 1] = i
        if i & 4:
            wanted[i & 1] = 7
        run(kernel, a := np.zeros(2, np.int32), np.int32(i + 1))
        assert a.tolist() == wanted


@pytest.mark.parametrize(("stored", "loaded", "stride"), [(1, 4, 4), (4, 1, 4), (2, 4, -4)])
def test_the_distance_at_which_accesses_of_unlike_sizes_meet(stored, loaded, stride, tmp_path):
    def element(size, offset):
        name = {1: "uchar", 2: "ushort", 4: "uint"}[size]
        return f"*(global {name} *)(a + {stride} * i + {offset})"

    places = list(product(range(0, 12, stored), range(0, 12, loaded)))
    bodies = [
        f"for (int i = 0; i < n; i++) {element(stored, to)} = {element(loaded, start)} + 1;"
        for to, start in places
    ]
    kernels = kernels_of(tmp_path, "global uchar *a, int n", bodies)
    for (to, start), kernel in zip(places, kernels, strict=True):
        (loop,), (store,), (load,) = (of_kind(kernel, k) for k in (Loop, Store, Load))
        meetings = (d for d in range(1, 9) if -loaded < start + d * stride - to < stored)
        found = Conflicts(kernel).carried(store, load, loop, trusting=True)
        assert (found and found.distance) == next(meetings, None), (to, start)
