"""Loops of a few statements in any order keep their meaning when two pointers overlap."""

import random
from itertools import product

import numpy as np
import pytest
from kernel_rig import slow_unless, unfitted, write
from passes_rig import improved, interpret

from ndpipe import Launch

STATEMENTS = [
    "a[1] += i * 3 + 1;",
    "a[1] = s + i;",
    "b[2] += 1 + s;",
    "s = s * 3 + a[1];",
    "if (n & 1) a[1] += s;",
    "if (c[i] & 1) a[1] ^= 77;",
    "if (c[i] & 2) b[c[i] & 3] = i;",
    "b[i] = b[i] * 5 + i;",
    "s += b[i];",
    "((global uchar *)b)[i + 2] = s + 9;",
    "a[i + 1] = a[i] + s;",
    "s ^= a[i] + 2 * a[i + 1] + 4 * a[i + 2];",
    "b[2 * i] = s; b[2 * i + 1] = i;",
    "if (a[i] > a[i + 1]) { uint t = a[i]; a[i] = a[i + 1]; a[i + 1] = t; }",
    "if (b[i] % 7 == 0) break;",
    "for (int j = 0; j < (n & 3); j++) a[1] += b[j] + 1;",
    "for (int j = 0; j < i; j++) a[i] += b[j];",
]
ARGUMENTS = "global uint *a, global uint *b, constant uint *c, global uint *restrict sum, int n"
OFFSETS = [(0, 0), (1, 0), (0, 1), (3, 0), (0, 20)]


def random_kernel(rng, name):
    own = rng.choice(["", "a += 64 * get_global_id(0); b += 64 * get_global_id(0);"])
    pragma = rng.choice(["", "", "#pragma unroll 2"])
    body = " ".join(rng.sample(STATEMENTS, rng.randint(2, 4)))
    loop = f"\n{pragma}\nfor (int i = 0; i < n; i++) {{ {body} }}"
    return f"kernel void {name}({ARGUMENTS}) {{ {own} uint s = 1; {loop} *sum = s; }}"


def launch_of(name, offsets, n):
    rng = np.random.default_rng(n)
    pool = rng.integers(0, 1 << 32, 64, np.uint32)
    rest = [rng.integers(0, 99, 16, np.uint32), np.zeros(1, np.uint32), np.int32(n)]
    return Launch(name, [*(pool[start:] for start in offsets), *rest], (1,), (1,))


@pytest.mark.filterwarnings("ignore::ndpipe.NdpipeWarning")
@pytest.mark.parametrize("seed", slow_unless(range(20), [0]))
def test_the_passes_keep_the_order_of_overlapping_accesses(seed, tmp_path):
    rng = random.Random(seed)
    texts = {name: random_kernel(rng, name) for name in (f"k{k}" for k in range(12))}
    source = write(tmp_path, "\n".join(texts.values()))
    design, kernels = unfitted(source), improved(source).kernels
    for name, offsets, n in product(texts, OFFSETS, (1, 6, 7)):
        design.run(wanted := launch_of(name, offsets, n), engine="model")
        interpret(kernels[name], got := launch_of(name, offsets, n))
        assert all(map(np.array_equal, got.args, wanted.args)), (texts[name], offsets, n)
