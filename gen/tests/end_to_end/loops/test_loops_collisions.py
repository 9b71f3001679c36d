"""Loops with random, heavily colliding accesses, on hardware, against sequential execution.

Each kernel of collisions.cl has a twin in Python here, and `GROUPS` pairs them up by name.
"""

from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from kernel_rig import build

import ndpipe
from ndpipe.schedule.constraints import Remedy

SOURCE = Path(__file__).with_name("collisions.cl")
WORDS = 64


def compact(a, b, p, n, m):
    w = 0
    for i in range(n):
        if a[i] & 1:
            a[w] = a[i] + i
            w += 1


def swap(a, b, p, n, m):
    for i in range(n):
        t = a[p[i]]
        a[p[i]] = a[i]
        a[i] = t + 1


def count(a, b, p, n, m):
    for i in range(n):
        a[p[i]] += i


def ahead(a, b, p, n, m):
    for i in range(n):
        a[i + m] = a[i] + 1


def up(a, b, p, n, m, d):
    for i in range(n):
        a[i + d] += a[i]


def scatter(a, b, p, n, m):
    for i in range(n):
        a[p[i]] = i
        if i & 1:
            a[i + m] = ~i & 0xFFFFFFFF


def nest(a, b, p, n, m):
    for i in range(n):
        for j in range(m):
            a[p[i * m + j]] = i


def multiply(a, b, p, n, m):
    for i in range(n):
        if p[i] != 1:
            a[i + 3] = a[i] * a[i] + 1


def down(a, b, p, n, m, d=None):
    for i in range(n):
        a[i] = a[i + (d or m)] + 1


def falling(a, b, p, n, m):
    for i in reversed(range(n)):
        a[i] += a[i + m]


def bytes_and_words(a, b, p, n, m):
    for i in range(n):
        a.view(np.uint8)[p[i] + m] += i
        a[i >> 2] += 0x01010101


def halves(a, b, p, n, m):
    for i in range(n):
        a.view(np.uint16)[i + m] = a[i >> 1] >> 8 & 0xFFFF


def two_buffers(a, b, p, n, m):
    for i in range(n):
        b[i + m] = a[i] + b[p[i]]


def sometimes(a, b, p, n, m):
    for i in range(n):
        v = a[p[i]]
        if v & 2:
            a[i] = v + 1
        else:
            a[p[i + 1]] = v + 2


def chase(a, b, p, n, m):
    for i in range(n):
        a[a[i] & 7] += i


def scale(a, b, p, n, m):
    for i in range(n):
        a[p[i]] = a[p[i]] * (i | 1) + 1


def ragged(a, b, p, n, m):
    for i in range(n):
        for j in range(p[i] & 3):
            a[p[i + j]] += a[j] + i


def siblings(a, b, p, n, m):
    for i in range(n):
        for j in range(p[i] & 1):
            a[j + m] += i
        for j in range(m & 3):
            a[j] ^= a[j + 1]


def threaded(a, b, p, n, m):
    s = np.uint32(m)
    for i in range(n):
        for j in range(p[i] & 3):
            s += a[i + j]
        a[p[i]] = s


def insertion(a, b, p, n, m):
    for i in range(n):
        v, j = a[i] ^ p[i], i
        while j and a[j - 1] > v:
            a[j] = a[j - 1]
            j -= 1
        a[j] = v


def leave(a, b, p, n, m):
    for i in range(n):
        if a[i] & 15 == 7:
            break
        a[i + m] += p[i]


def totals(a, b, p, n, m):
    for i in range(n):
        for j in range(m):
            a[p[i]] += p[j] ^ i


def triple(a, b, p, n, m):
    for i in range(n & 7):
        for j in range(p[i] & 3):
            for k in range(m & 3):
                a[i + j + k] += i + 1


def rows(a, b, p, n, m):
    for y, x in product(range(3), range(n >> 1)):
        b[y * m + x] = a[(y + 1) * m + x] + y


def columns(a, b, p, n, m):
    for c, r in product(range(n & 7), range(4)):
        a[r * m + c] -= sum((a[k * m + c] for k in range(r)), np.uint32(r))


def queue(a, b, p, n, m):
    head, tail = 0, 1
    while head < tail < n:
        tail += a[head] & 1
        a[tail] = a[head] >> 1
        head += 1


def reduce(a, b, p, n, m):
    for k in range(m & 3):
        for i, j in product(range(k + 1, 4), range(5)):
            a[i * m + j] -= a[k * m + j] + j


def named(*twins, **others):
    return {twin.__name__: twin for twin in twins} | others


GROUPS = [
    named(compact, swap, count, ahead, scatter, nest, multiply, chase, rows, columns),
    named(
        falling,
        bytes_and_words,
        halves,
        two_buffers,
        sometimes,
        scale,
        behind=down,
        prefix=partial(up, d=1),
    ),
    named(ragged, siblings, threaded, insertion, leave, totals, triple, queue, reduce),
    {f"{twin.__name__}{d}": partial(twin, d=d) for twin in (up, down) for d in range(1, 9)},
]
IN_CI = {("global", 0), ("private", 0)}


def design_of(space, group):
    return build(SOURCE, f"-DGROUP={group}", *[f"-DSPACE={space}"] * (space != "global"))


def try_once(device, name, twin, space, trial):
    """Trials 0 to 8 have that run-time distance. Every second one passes one buffer twice."""
    rng = np.random.default_rng([trial, *name.encode()])
    n, m = int(rng.integers(20, 41)) if trial < 9 else trial - 9, trial % 9
    indices = rng.integers(0, rng.choice([1, 2, 4, 8, WORDS]), 9 * 41, np.int32)
    buffers = rng.integers(0, 1 << 32, (2, WORDS), np.uint32)
    wanted, second = buffers.copy(), trial % 2
    k = np.arange(WORDS, dtype=np.uint32)
    a = wanted[0] if space == "global" else k * m + (k >> 2)
    with np.errstate(over="ignore"):
        twin(a, wanted[second], indices.tolist(), n, m)
    wanted[0] = a
    device.run(ndpipe.Launch(name, [buffers[0], buffers[second], indices, n, m]))
    assert buffers.tolist() == wanted.tolist(), f"{name}, trial {trial}"


@pytest.mark.parametrize("memory", ["ideal", "hostile"])
@pytest.mark.parametrize(
    ("space", "group"),
    [
        pytest.param(space, group, marks=[] if (space, group) in IN_CI else [pytest.mark.slow])
        for space in ("global", "private", "local")
        for group in range(len(GROUPS))
    ],
)
def test_hardware_agrees_with_sequential_execution(space, group, memory):
    design = design_of(space, group)
    assert design.manifest["kernels"].keys() == GROUPS[group].keys()
    with design.open(memory=memory, seed=group + 1) as device:
        for trial in range(12):
            for name, twin in GROUPS[group].items():
                try_once(device, name, twin, space, trial)


def test_the_kernels_that_ci_runs_need_every_remedy():
    kernels = (k for key in IN_CI for k in design_of(*key).report["kernels"].values())
    loops = (loop for kernel in kernels for loop in kernel["loops"])
    assert {d["kept_by"] for loop in loops for d in loop["dependences"]} == set(Remedy)
