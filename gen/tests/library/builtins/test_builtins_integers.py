"""The integer functions and LLVM's intrinsics, against Python's unbounded integers."""

import numpy as np
import pytest
from builtin_rig import INTEGERS, Table, integer_edges, product
from kernel_rig import slow_unless


def meanings(type):
    """By expression: the result's type, and its value before it wraps."""
    limits = np.iinfo(INTEGERS[type])
    n, unsigned = limits.bits, f"u{type.removeprefix('u')}"

    def sat(x):
        return min(max(x, limits.min), limits.max)

    def digits(x):
        return f"{x % 2**n:0{n}b}"

    def funnel(a, b, left):
        return int((digits(a) + digits(b))[left : left + n], 2)

    def overflow(name):
        return f"({{ {type} r; int o = __builtin_{name}_overflow(a, b, &r); (long2)(r, o); }})"

    table = {
        "abs(a)": (unsigned, lambda a, b, c: abs(a)),
        "abs_diff(a, b)": (unsigned, lambda a, b, c: abs(a - b)),
        "add_sat(a, b)": (type, lambda a, b, c: sat(a + b)),
        "sub_sat(a, b)": (type, lambda a, b, c: sat(a - b)),
        "hadd(a, b)": (type, lambda a, b, c: a + b >> 1),
        "rhadd(a, b)": (type, lambda a, b, c: a + b + 1 >> 1),
        "clamp(a, min(b, c), max(b, c))": (type, lambda a, b, c: sorted([a, b, c])[1]),
        "clz(a)": (type, lambda a, b, c: (digits(a) + "1").index("1")),
        "popcount(a)": (type, lambda a, b, c: digits(a).count("1")),
        "mul_hi(a, b)": (type, lambda a, b, c: a * b >> n),
        "mad_hi(a, b, c)": (type, lambda a, b, c: (a * b >> n) + c),
        "mad_sat(a, b, c)": (type, lambda a, b, c: sat(a * b + c)),
        "rotate(a, b)": (type, lambda a, b, c: funnel(a, a, b % n)),
        "select(a, b, c)": (type, lambda a, b, c: b if c else a),
        "bitselect(a, b, c)": (type, lambda a, b, c: a & ~c | b & c),
        "__builtin_elementwise_add_sat(a, b)": (type, lambda a, b, c: sat(a + b)),
        "__builtin_elementwise_sub_sat(a, b)": (type, lambda a, b, c: sat(a - b)),
        "__builtin_elementwise_max(a, b)": (type, lambda a, b, c: max(a, b)),
        "__builtin_elementwise_bitreverse(a)": (type, lambda a, b, c: int(digits(a)[::-1], 2)),
        "__builtin_elementwise_fshl(a, b, c)": (type, lambda a, b, c: funnel(a, b, c % n)),
        "__builtin_elementwise_fshr(a, b, c)": (type, lambda a, b, c: funnel(a, b, n - c % n)),
        f"__builtin_ctzg(({unsigned})a, {n})": (
            "int",
            lambda a, b, c: (digits(a)[::-1] + "1").index("1"),
        ),
    }
    for name, exact in {"add": int.__add__, "sub": int.__sub__, "mul": int.__mul__}.items():
        table[f"{overflow(name)}.x"] = (type, lambda a, b, c, f=exact: f(a, b))
        table[f"{overflow(name)}.y"] = (type, lambda a, b, c, f=exact: sat(f(a, b)) != f(a, b))
    if n > 8:
        table[f"__builtin_bswap{n}(a)"] = (
            type,
            lambda a, b, c: int.from_bytes((a % 2**n).to_bytes(n // 8, "big"), "little"),
        )
    if n < 64:
        wider = list(INTEGERS)[list(INTEGERS).index(type) + 2]
        table[f"upsample(a, ({unsigned})b)"] = (wider, lambda a, b, c: a << n | b % 2**n)
    return table


@pytest.mark.parametrize("type", slow_unless(INTEGERS, ("char", "ulong")))
def test_scalars(type, tmp_path):
    edges, table = integer_edges(INTEGERS[type]), meanings(type)
    a, b = (np.tile(column, 3) for column in product(edges, edges))
    c = np.random.default_rng(2).choice(edges, len(a))
    kernel = Table(tmp_path, {text: result for text, (result, _) in table.items()}, a=a, b=b, c=c)
    rows = list(zip(a.tolist(), b.tolist(), c.tolist(), strict=True))
    wanted = {
        text: np.array([meaning(*row) % 2**64 for row in rows], "u8").astype(INTEGERS[result])
        for text, (result, meaning) in table.items()
    }
    kernel.assert_same(kernel.compiled(), wanted)


def test_vectors(tmp_path):
    rng = np.random.default_rng(3)
    a, b = rng.integers(-128, 128, (2, 40, 3), "i1")
    v, w = rng.integers(-(2**15), 2**15, (2, 40, 8), "i2")
    m, s = rng.integers(0, 2**16, (40, 16), "u2"), a[:, 0].copy()
    cases = {
        "max(a, s)": ("char3", np.maximum(a, s[:, None])),
        "upsample(a, as_uchar3(b))": ("short3", a.astype("i2") << 8 | b.view("u1")),
        "select(a, b, b)": ("char3", np.where(b < 0, b, a)),
        "any(a)": ("int", (a < 0).any(1)),
        "all(a)": ("int", (a < 0).all(1)),
        "any(s)": ("int", s < 0),
        "shuffle(v, m)": ("short16", np.take_along_axis(v, m % 8, 1)),
        "shuffle(v.lo.lo, m.s0123)": ("short4", np.take_along_axis(v, m[:, :4] % 2, 1)),
        "shuffle2(v, w, m.s01)": ("short2", np.take_along_axis(np.c_[v, w], m[:, :2] % 16, 1)),
        "shuffle(v, (ushort2)(9, 0))": ("short2", v[:, [1, 0]]),
    }
    results = {text: type for text, (type, _) in cases.items()}
    kernel = Table(tmp_path, results, a=a, b=b, v=v, w=w, m=m, s=s)
    kernel.assert_same(kernel.compiled(), {text: wanted for text, (_, wanted) in cases.items()})
