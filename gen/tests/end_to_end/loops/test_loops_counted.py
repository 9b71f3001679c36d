"""A loop that counts its trips in advance makes as many as the source does, with no gaps."""

import operator
from itertools import count, takewhile

import numpy as np
import pytest
from kernel_rig import build, write

import ndpipe

TESTS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
TESTS["!="] = operator.ne
FORMS = [
    *[("int", test, step) for test in ("<", "<=") for step in (1, 4)],
    *[("int", test, step) for test in (">", ">=") for step in (-1, -2)],
    ("int", "!=", 1),
    ("uint", "<", 2),
    ("uint", ">", -1),
    ("long", "<=", 8),
]
SPANS = [(0, 0), (0, 1), (3, 5), (2, 19), (9, 9), (7, 40)]


def test_the_counter_takes_each_value_once(tmp_path):
    """All the loops run in a loop over pairs of bounds, so their contexts follow one another."""
    loops = "".join(
        f"""{{ {kind} low = ends[2 * r], high = ends[2 * r + 1]; uint sum = 1;
            for ({kind} i = {"low" if step > 0 else "high"};
                 i {test} {"high" if step > 0 else "low"}; i += {step}) sum = (sum << 1) + i;
            out[{len(FORMS)} * r + {k}] = sum; }}\n"""
        for k, (kind, test, step) in enumerate(FORMS)
    )
    text = f"""kernel void k(global const int *restrict ends, global uint *restrict out, int n) {{
        for (int r = 0; r < n; r++) {{ {loops} }} }}"""

    def wanted(low, high, test, step):
        start, bound = (low, high)[:: 1 if step > 0 else -1]
        total = 1
        for i in takewhile(lambda i: TESTS[test](i, bound), count(start, step)):
            total = (2 * total + i) % 2**32
        return total

    out = np.zeros((len(SPANS), len(FORMS)), np.uint32)
    with build(write(tmp_path, text)).open() as device:
        device.run(ndpipe.Launch("k", [np.array(SPANS, np.int32).ravel(), out, len(SPANS)]))
    assert out.tolist() == [[wanted(*span, *form[1:]) for form in FORMS] for span in SPANS]


RATES = """
kernel void rows(global int *a, global int *b, int w, int h) {
    for (int y = 0; y < h; y++) {
        int sum = 0;
        for (int x = 0; x < w; x++) sum += a[y * w + x];
        b[y] = sum;
    }
}
kernel void squeeze(global int *a, global int *b, int w, int h) {
    for (int i = 0, kept = 0; i < w * h; i++) if (a[i] & 1) a[kept++] = a[i];
}
kernel void marked(volatile global int *a, volatile global int *restrict b, int w, int h) {
    for (int i = 0; i < w * h; i++) b[i] = a[i] + 1;
}
"""


@pytest.fixture(scope="module")
def device(tmp_path_factory):
    with build(write(tmp_path_factory.mktemp("rates"), RATES)).open(check=True) as opened:
        yield opened


@pytest.mark.parametrize("name", ["rows", "squeeze", "marked"])
def test_an_iteration_a_cycle_without_hints(device, name):
    def cycles(height):
        a = np.random.default_rng(height).integers(0, 1000, 4 * height, np.int32)
        return device.run(ndpipe.Launch(name, [a, np.zeros_like(a), 4, height])).cycles

    assert (cycles(768) - cycles(256)) / (4 * 512) < 1.1
