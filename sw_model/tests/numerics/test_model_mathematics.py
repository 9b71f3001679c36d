"""The model's math functions give the results that OpenCL 1.2 and C99's annex F prescribe."""

from math import inf, nan, pi

import numpy as np
import pytest

from ndpipe_model.numerics.floats import Float
from ndpipe_model.numerics.mathematics import FUNCTIONS, WITH_POINTER

# Each row is the arguments and then the results. An `int` stands for an `int`.
PRESCRIBED = {
    "acospi": [(1.0, 0.0), (-1.0, 1.0), (1.5, nan)],
    "atan2": [(-0.0, -0.0, -pi), (-0.0, 0.0, -0.0)],
    "atan2pi": [(-inf, -inf, -0.75), (inf, inf, 0.25), (-2.0, 0.0, -0.5)],
    "ceil": [(-0.5, -0.0)],
    "cospi": [(0.5, 0.0), (-1.5, 0.0), (3.0, -1.0), (inf, nan)],
    "exp10": [(-inf, 0.0), (3.0, 1000.0)],
    "fdim": [(nan, 1.0, nan), (inf, inf, 0.0)],
    "fma": [(inf, 0.0, 1.0, nan), (-0.0, 1.0, -0.0, -0.0), (2.0, 3.0, -6.0, 0.0)],
    "fmax": [(nan, -1.0, -1.0), (-0.0, 0.0, 0.0)],
    "fmin": [(2.0, nan, 2.0), (0.0, -0.0, -0.0)],
    "fmod": [(-0.0, nan, nan), (3.0, inf, 3.0), (-4.0, 2.0, -0.0)],
    "fract": [(-0.0, -0.0, -0.0), (-inf, -0.0, -inf), (-1.25, 0.75, -2.0), (-2.0, 0.0, -2.0)],
    "frexp": [(-inf, -inf, 0), (nan, nan, 0), (0.125, 0.5, -2)],
    "hypot": [(nan, -inf, inf), (-3.0, 0.0, 3.0)],
    "ilogb": [(0.0, -(2**31)), (nan, 2**31 - 1), (0.3, -2)],
    "ldexp": [(1.0, 2**31 - 1, inf), (-1.0, -(2**31), -0.0)],
    "lgamma_r": [(0.0, inf, 0), (-3.0, inf, 0), (2.0, 0.0, 1)],
    "logb": [(-0.0, -inf), (-inf, inf)],
    "maxmag": [(-3.0, 2.0, -3.0), (-2.0, 2.0, 2.0)],
    "minmag": [(-3.0, 2.0, 2.0), (2.0, -2.0, -2.0)],
    "modf": [(-inf, -0.0, -inf), (-3.0, -0.0, -3.0)],
    "pow": [(-0.0, -inf, inf), (-1.0, inf, 1.0), (1.0, nan, 1.0), (-2.0, 0.5, nan)],
    "pown": [(nan, 0, 1.0), (-0.0, -3, -inf), (-1.0, 2**31 - 1, -1.0)],
    "powr": [
        (-0.0, -3.0, inf),
        (0.0, 0.0, nan),
        (inf, 0.0, nan),
        (1.0, inf, nan),
        (-1.0, 2.0, nan),
    ],
    "remquo": [(inf, 1.0, nan, 0), (-7.0, 2.0, 1.0, -4), (5.0, 2.0, 1.0, 2), (300.0, 1.0, 0.0, 44)],
    "rint": [(-0.5, -0.0), (2.5, 2.0)],
    "rootn": [(-0.0, -3, -inf), (-0.0, 2, 0.0), (-4.0, 2, nan), (2.0, 0, nan), (-1.0, 3, -1.0)],
    "round": [(-0.25, -0.0), (2.5, 3.0)],
    "sinpi": [(1.0, 0.0), (-1.0, -0.0), (-0.0, -0.0), (1.5, -1.0)],
    "tanpi": [(2.0, 0.0), (1.0, -0.0), (-1.0, 0.0), (0.5, inf), (1.5, -inf), (-0.5, -inf)],
    "tgamma": [(-0.0, -inf), (-2.0, nan), (-inf, nan), (5.0, 24.0)],
}


def call(name, kind, args):
    with np.errstate(all="ignore"):
        return (
            WITH_POINTER[name](kind, *args)
            if name in WITH_POINTER
            else (FUNCTIONS[name](kind, *args),)
        )


@pytest.mark.parametrize("bits", [32, 64])
@pytest.mark.parametrize("name", PRESCRIBED)
def test_prescribed_results_for_one_work_item_and_for_many(name, bits):
    kind, results = Float(bits, subnormals=False), 1 + (name in WITH_POINTER)
    for row in PRESCRIBED[name]:
        words = [x % 2**32 if isinstance(x, int) else kind.encode(x) for x in row]
        args, wanted = words[:-results], words[-results:]
        assert list(call(name, kind, args)) == wanted, row
        many = call(name, kind, [np.full(2, word, np.uint64) for word in args])
        assert [each.tolist() for each in many] == [[word] * 2 for word in wanted], row


def test_fma_rounds_once():
    """The product lies on a tie between two floats, which the addend breaks."""
    kind = Float(32, subnormals=False)
    x = kind.encode(1 + 2.0**-12)
    for addend, wanted in [(2.0**-100, 1 + 2.0**-11 + 2.0**-23), (-(2.0**-100), 1 + 2.0**-11)]:
        assert call("fma", kind, [x, x, kind.encode(addend)]) == (kind.encode(wanted),)


@pytest.mark.parametrize(("subnormals", "least"), [(False, 1 << 23), (True, 1)])
def test_nextafter_steps_over_flushed_numbers(subnormals, least):
    kind = Float(32, subnormals=subnormals)
    assert call("nextafter", kind, [0, kind.encode(1.0)]) == (least,)
    assert call("nextafter", kind, [least, 0]) == (0,)
