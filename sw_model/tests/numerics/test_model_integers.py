"""Integer operators and built-ins, against Python's unbounded integers."""

import itertools
import random

import numpy as np
import pytest
from model_rig import load, run

from ndpipe_model.numerics import builtins
from ndpipe_model.numerics.integers import Integer

TYPES = {
    "char": np.int8,
    "uchar": np.uint8,
    "short": np.int16,
    "ushort": np.uint16,
    "int": np.int32,
    "uint": np.uint32,
    "long": np.int64,
    "ulong": np.uint64,
}


def quotient(a, b):
    return -1 if b == 0 else abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1)


def rotate(a, count, bits):
    digits = format(a % 2**bits, f"0{bits}b")
    return int(digits[count % bits :] + digits[: count % bits], 2)


def answers(dtype):
    """OpenCL expressions, each with its value before that wraps to the type."""
    info = np.iinfo(dtype)
    promoted = max(info.bits, 32)

    def saturate(value):
        return min(max(value, info.min), info.max)

    return {
        "a + b": lambda a, b, c: a + b,
        "a - b": lambda a, b, c: a - b,
        "a * b + c": lambda a, b, c: a * b + c,
        "a / b": lambda a, b, c: quotient(a, b),
        "a % b": lambda a, b, c: a - quotient(a, b) * b,
        "(a & b) | (~a ^ c)": lambda a, b, c: (a & b) | (~a ^ c),
        "-a": lambda a, b, c: -a,
        "a << b": lambda a, b, c: a << b % promoted,
        "a >> b": lambda a, b, c: a >> b % promoted,
        "(a < b) + 2 * (a <= b)": lambda a, b, c: (a < b) + 2 * (a <= b),
        "(a > b) + 2 * (a >= b)": lambda a, b, c: (a > b) + 2 * (a >= b),
        "(a == b) + 2 * (a != c)": lambda a, b, c: (a == b) + 2 * (a != c),
        "(a && !b) || c < 0": lambda a, b, c: (a != 0 and b == 0) or c < 0,
        "(bool)a ^ (bool)b": lambda a, b, c: bool(a) ^ bool(b),
        "a < b ? 7 : 9": lambda a, b, c: 7 if a < b else 9,
        "(long)a >> 40": lambda a, b, c: ((a + 2**63) % 2**64 - 2**63) >> 40,
        "(char)a": lambda a, b, c: (a + 128) % 256 - 128,
        "min(a, b)": lambda a, b, c: min(a, b),
        "max(a, b)": lambda a, b, c: max(a, b),
        "clamp(a, min(b, c), max(b, c))": lambda a, b, c: sorted([a, b, c])[1],
        "abs(a)": lambda a, b, c: abs(a),
        "abs_diff(a, b)": lambda a, b, c: abs(a - b),
        "add_sat(a, b)": lambda a, b, c: saturate(a + b),
        "sub_sat(a, b)": lambda a, b, c: saturate(a - b),
        "mul_hi(a, b)": lambda a, b, c: a * b >> info.bits,
        "rotate(a, b)": lambda a, b, c: rotate(a, b, info.bits),
    }


def operands(dtype):
    info, rng = np.iinfo(dtype), random.Random(1)
    edges = {info.min, info.min + 1, info.max - 1, info.max, info.max // 2 + 1, 0, 1, 2, 7, 33}
    edges |= {-1, -3} if info.min else set()
    rows = [(a, b, rng.choice(sorted(edges))) for a, b in itertools.product(edges, repeat=2)]
    return rows + [tuple(rng.randint(info.min, info.max) for _ in "abc") for _ in range(100)]


def source():
    text = ""
    for name, dtype in TYPES.items():
        lines = "".join(f"*out++ = {expression};\n" for expression in answers(dtype))
        text += f"""
            kernel void all_{name}(global {name} *in, global {name} *all, int n) {{
                for (int i = get_global_id(0); i < n; i += get_global_size(0)) {{
                    {name} a = in[3 * i], b = in[3 * i + 1], c = in[3 * i + 2];
                    global {name} *out = all + i * {len(answers(dtype))};
                    {lines}
                }}
            }}"""
    return text


@pytest.mark.parametrize("items", [1, 61])
@pytest.mark.parametrize("name", TYPES)
def test_every_operator(name, items):
    dtype = TYPES[name]
    rows, table = operands(dtype), answers(dtype)
    out = np.zeros((len(rows), len(table)), dtype)
    run(load(source()), f"all_{name}", np.array(rows, dtype), out, np.int32(len(rows)), size=items)
    modulus = 2 ** np.iinfo(dtype).bits
    for column, (expression, answer) in zip(out.T.tolist(), table.items(), strict=True):
        assert [x % modulus for x in column] == [answer(*r) % modulus for r in rows], expression


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("bits", [32, 64])
def test_uniform_and_varying_operands_mix(bits, signed):
    """NumPy refuses a Python int that is out of range, so each mix is a path of its own."""
    integer, top = Integer(bits, signed), 2**bits
    for function in (*builtins.INTEGER.values(), Integer.divide, Integer.remainder):
        count = function.__code__.co_argcount - 1
        for row in itertools.product([0, 5, top // 2, top - 1], repeat=count):
            expected = function(integer, *row)
            for varying in list(itertools.product([False, True], repeat=count))[1:]:
                pairs = zip(row, varying, strict=True)
                result = function(
                    integer, *(np.full(2, x, np.uint64) if v else x for x, v in pairs)
                )
                if not isinstance(result, int):
                    assert result.dtype == np.uint64
                assert np.all(result == expected), (function, row, varying)


VECTORS = """
kernel void narrow(global int *a, global int *b, global int *s, global uint *u) {
    int i = get_global_id(0);
    s[i] = mad24(a[i], b[i], i) - mul24(a[i], 3);
    u[i] = mad24(abs(a[i]), abs(b[i]), 5u);
}
kernel void vectors(global short4 *a, global short4 *b, global short4 *out) {
    int i = get_global_id(0);
    short4 x = a[i], y = b[i];
    out += 7 * i;
    out[0] = x * y - (short)3;
    out[1] = x < y;
    out[2] = x > y ? x.wzyx : (short4)(y.xy, 1, x.x);
    out[3] = clamp(x, (short)-100, (short)2000);
    out[4] = add_sat(x, y);
    out[5] = x >> y;
    x[i & 3] = y[(i + 1) & 3];
    out[6] = x;
}
kernel void recast(global ulong *in, global uchar8 *bytes, global ulong *out) {
    int i = get_global_id(0);
    bytes[i] = as_uchar8(in[i]).s76543210;
    out[i] = as_ulong(as_uint2(bytes[i]).yx);
}
"""


def test_24_bit_products():
    a, b = np.random.default_rng(0).integers(-(2**24), 2**24, (2, 50), np.int32)
    signed, unsigned = np.zeros(50, np.int32), np.zeros(50, np.uint32)
    run(load(VECTORS), "narrow", a, b, signed, unsigned, size=50)
    assert np.array_equal(signed, a * b + np.arange(50, dtype=np.int32) - a * 3)
    assert np.array_equal(unsigned, (abs(a) * abs(b) + 5).view(np.uint32))


@pytest.mark.parametrize("n", [1, 40])
def test_vectors(n):
    x, y = np.random.default_rng(0).integers(-(2**15), 2**15, (2, n, 4), np.int16)
    out, i = np.zeros((n, 7, 4), np.int16), np.arange(n)
    run(load(VECTORS), "vectors", x, y, out, size=n)
    mixed = np.stack([y[:, 0], y[:, 1], np.ones(n), x[:, 0]], axis=1)
    inserted = x.copy()
    inserted[i, i & 3] = y[i, (i + 1) & 3]
    expected = [
        x * y - 3,
        -(x < y).astype(int),
        np.where(x > y, x[:, ::-1], mixed),
        x.clip(-100, 2000),
        (x.astype(int) + y).clip(-32768, 32767),
        x >> (y & 15),
        inserted,
    ]
    assert np.array_equal(out, np.stack(expected, axis=1))


def test_reinterpreting_vectors():
    words = np.random.default_rng(0).integers(0, 2**64, 9, np.uint64)
    swapped, out = np.zeros_like(words), np.zeros_like(words)
    run(load(VECTORS), "recast", words, swapped, out, size=9)
    assert np.array_equal(swapped, words.byteswap())
    assert np.array_equal(out, swapped << 32 | swapped >> 32)
