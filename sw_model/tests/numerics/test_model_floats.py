"""Floating point, bit for bit against NumPy's arithmetic in the type itself."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from model_rig import load, run

from ndpipe_model.numerics.floats import Float

SOURCE = """
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define EACH for (int i = get_global_id(0); i < n; i += get_global_size(0))
#define KERNELS(T) \\
kernel void arithmetic_##T(global T *x, global T *y, global T *out, global int *order, int n) { \\
    EACH { \\
        T a = x[i], b = y[i]; \\
        global T *o = out + 9 * i; \\
        o[0] = a + b; o[1] = a - b; o[2] = a * b; o[3] = a / b; o[4] = sqrt(a); \\
        o[5] = mad(a, b, a); o[6] = a * b + a; o[7] = -a; o[8] = fabs(a); \\
        order[i] = (a < b) | (a <= b) << 1 | (a > b) << 2 | (a >= b) << 3 | (a == b) << 4 \\
            | (a != b) << 5; \\
    } \\
} \\
kernel void to_integers_##T(global T *x, global long *out, int n) { \\
    EACH { \\
        global long *o = out + 6 * i; \\
        o[0] = (char)x[i]; o[1] = (ushort)x[i]; o[2] = (int)x[i]; o[3] = (uint)x[i]; \\
        o[4] = (long)x[i]; o[5] = (ulong)x[i]; \\
    } \\
} \\
kernel void from_integers_##T(global long *x, global T *out, int n) { \\
    EACH { \\
        global T *o = out + 4 * i; \\
        o[0] = x[i]; o[1] = (ulong)x[i]; o[2] = (int)x[i]; o[3] = (uint)x[i]; \\
    } \\
}
KERNELS(float)
KERNELS(double)
kernel void resize(global float *f, global double *d, int n) {
    EACH { double wide = f[i]; f[i] = d[i]; d[i] = wide; }
}
"""
TYPES = {"float": np.float32, "double": np.float64}

pytestmark = pytest.mark.filterwarnings("error")


def bits(values):
    return values.view(f"u{values.itemsize}")


def edges(dtype):
    info = np.finfo(dtype)
    tiny = info.smallest_normal
    sizes = [0, info.smallest_subnormal, np.nextafter(tiny, dtype(0)), tiny, 1.5 * tiny, 0.5]
    sizes += [1 - info.epsneg, 1, 1 + info.eps, 3, info.max, np.inf]
    values = np.array([*sizes, np.nan, np.inf], dtype)
    bits(values)[-1] += 1  # a signalling NaN
    return np.concatenate([values, -values])


def flushed(values, flush):
    tiny = np.finfo(values.dtype).smallest_normal
    return np.where(flush & (abs(values) < tiny), np.copysign(0, values), values)


def result(values, flush):
    return np.where(np.isnan(values), values.dtype.type("nan"), flushed(values, flush))


@pytest.mark.parametrize("items", [1, 64])
@pytest.mark.parametrize(("name", "subnormals"), [("float", 0), ("float", 1), ("double", 0)])
def test_arithmetic(name, subnormals, items):
    dtype, rng = TYPES[name], np.random.default_rng(2)
    flush = name == "float" and not subnormals
    anything = np.frombuffer(rng.bytes(1000 * dtype().itemsize), dtype).reshape(-1, 2)
    pairs = np.array(list(itertools.product(edges(dtype), repeat=2)), dtype)
    x, y = np.concatenate([pairs, anything, rng.normal(size=(500, 2)).astype(dtype)]).T.copy()
    out, order = np.zeros((len(x), 9), dtype), np.zeros(len(x), np.int32)
    args = x, y, out, order, np.int32(len(x))
    run(load(SOURCE), f"arithmetic_{name}", *args, size=items, subnormals=bool(subnormals))
    with np.errstate(all="ignore"):
        a, b = flushed(x, flush), flushed(y, flush)
        unfused = flushed(a * b, flush) + a
        rounded = [a + b, a - b, a * b, a / b, np.sqrt(a), unfused, unfused]
        expected = np.stack([*(result(each, flush) for each in rounded), -x, abs(x)], axis=1)
        tests = [a < b, a <= b, a > b, a >= b, a == b, a != b]
    assert np.array_equal(bits(out), bits(expected))
    assert np.array_equal(order, sum(test << at for at, test in enumerate(tests)))


def test_every_comparison_predicate():
    """LLVM numbers a predicate by the outcomes that it accepts, one bit each."""
    names = "false oeq ogt oge olt ole one ord uno ueq ugt uge ult ule une true"
    one, two, nan = 0x3F800000, 0x40000000, 0x7FC00000
    equal_greater_less_unordered = [(one, one), (two, one), (one, two), (nan, one)]
    for number, name in enumerate(names.split()):
        got = [Float(32, subnormals=True).compare(name, *p) for p in equal_greater_less_unordered]
        assert got == [bool(number >> bit & 1) for bit in range(4)], name


@pytest.mark.parametrize("items", [1, 16])
@pytest.mark.parametrize("name", TYPES)
def test_conversion_to_integers_truncates_and_saturates(name, items):
    dtype = TYPES[name]
    limits = np.array([2.0**k for k in (7, 8, 16, 31, 32, 63, 64)], dtype)
    near = np.concatenate([limits, np.nextafter(limits, dtype(0)), limits + 1, limits - 1.5])
    x = np.concatenate([edges(dtype), near, -near])
    out = np.zeros((len(x), 6), np.uint64)
    run(load(SOURCE), f"to_integers_{name}", x, out, np.int32(len(x)), size=items)
    for column, target in zip(out.T, ["i1", "u2", "i4", "u4", "i8", "u8"], strict=True):
        info = np.iinfo(target)
        clipped = (0 if math.isnan(v) else min(max(v, info.min), info.max) for v in x.tolist())
        assert column.tolist() == [int(v) % 2**64 for v in clipped], target


def nearest(integer, digits):
    unit = 2 ** max(abs(integer).bit_length() - digits, 0)
    return round(Fraction(integer, unit)) * unit


@pytest.mark.parametrize("items", [1, 16])
@pytest.mark.parametrize("name", TYPES)
def test_conversion_from_integers_rounds_once(name, items):
    digits = np.finfo(TYPES[name]).nmant + 1
    ties = [2**k + m * 2 ** (k - digits) for k in range(digits, 64) for m in (1, 3)]
    values = [0, 1, 2**63] + [tie + nudge for tie in ties for nudge in (-1, 0, 1)]
    x = np.array(values + [-v % 2**64 for v in values], np.uint64)
    out = np.zeros((len(x), 4), TYPES[name])
    run(load(SOURCE), f"from_integers_{name}", x, out, np.int32(len(x)), size=items)
    for column, source in zip(out.T, ["i8", "u8", "i4", "u4"], strict=True):
        assert column.tolist() == [nearest(v, digits) for v in x.astype(source).tolist()], source


@pytest.mark.parametrize("items", [1, 8])
@pytest.mark.parametrize("subnormals", [False, True])
def test_conversion_between_float_and_double(subnormals, items):
    largest, tiny = float(np.finfo("f4").max), 2.0**-126
    hard = [1 + 2**-24, 1 + 3 * 2**-24, 1e-40, tiny - 2**-151, largest + 2**102, largest + 2**103]
    d = np.concatenate([edges(np.float64), hard, np.negative(hard)])
    f = np.resize(edges(np.float32), len(d))
    with np.errstate(all="ignore"):
        narrow = result(d.astype("f4"), not subnormals)
        wide = result(flushed(f, not subnormals).astype("f8"), False)
    run(load(SOURCE), "resize", f, d, np.int32(len(d)), size=items, subnormals=subnormals)
    assert np.array_equal(bits(f), bits(narrow))
    assert np.array_equal(bits(d), bits(wide))
