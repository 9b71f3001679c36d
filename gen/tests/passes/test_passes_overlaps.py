"""Accesses that may be to the same bytes keep their meaning when passes move or merge them."""

import random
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


ACCESSES = list(product((False, True), range(3)))
"""Whether it stores, and to which word."""
_random = random.Random(1)


@pytest.mark.parametrize(
    "orders",
    [
        list(product(ACCESSES[:2] + ACCESSES[3:5], repeat=3)),
        [_random.choices(ACCESSES, k=6) for _ in range(100)],
    ],
    ids=["every order of three", "random orders of six"],
)
def test_accesses_to_neighbours_keep_their_order(orders, tmp_path):
    """The stores have a condition, or LLVM would pass their values to the loads itself."""

    def statement(k, stores, place):
        return f"if (on & {1 << k}) a[{place}] = {k};" if stores else f"out[{k}] = a[{place}];"

    bodies = [" ".join(statement(k, *each) for k, each in enumerate(order)) for order in orders]
    arguments = "global int *restrict a, global int *restrict out, int on"
    kernels = kernels_of(tmp_path, arguments, bodies)
    for (order, body, kernel), on in product(
        zip(orders, bodies, kernels, strict=True), (63, 21, 42)
    ):
        a, out = [10, 11, 12], list(range(20, 26))
        got = [np.array(words, np.int32) for words in (a, out)]
        run(kernel, *got, np.int32(on))
        for k, (stores, place) in enumerate(order):
            if not stores:
                out[k] = a[place]
            elif on >> k & 1:
                a[place] = k
        assert [words.tolist() for words in got] == [a, out], body


def test_the_copies_of_an_unrolled_update_merge(tmp_path):
    body = '_Pragma("unroll 8") for (int i = 0; i < n; i++) if (a[i]) a[i] = 0, *any = 1;'
    (kernel,) = kernels_of(tmp_path, "global char *restrict a, global int *any, int n", [body])
    assert [len(of_kind(kernel, kind)) for kind in (Load, Store)] == [1, 2]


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


def test_only_an_array_with_many_accesses_counts_as_crowded(tmp_path):
    steps = "".join(f"t[(i * n + {k} * j) & 31] += t[(j * n + {k}) & 31];" for k in range(1, 9))
    loops = f"for (int i = 0; i < n; i++) for (int j = i; j < n; j++) {{ {steps} }}"
    body = f"int t[32]; for (int i = 0; i < 32; i++) t[i] = a[i]; {loops} *a = t[n & 31];"
    (kernel,) = kernels_of(tmp_path, "global int *a, int n", [body])
    stores = of_kind(kernel, Store)
    assert {(bool(op.memory), kernel.address(op).crowded) for op in stores} == {
        (True, True),
        (False, False),
    }
