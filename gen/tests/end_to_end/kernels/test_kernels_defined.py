"""What C leaves undefined and LLVM would act on, each with the value that ndpipe defines."""

import numpy as np
import pytest
from ir_interpreter import interpret
from kernel_rig import build, write
from passes_rig import improved, loop_count

import ndpipe

LOW, HIGH = -(2**31), 2**31 - 1
HEAD = """
constant int TABLE[4] = {1, 2, 3, 4};
typedef struct { bool flag; int v; } Flagged;
int sometimes(int x) { if (x) return x; }
int first(int x, int y) { return x; }
int at(const int *p) { return *p; }
"""
# `a` holds INT_MAX, INT_MIN, 0, 1, -1 and 7.
CASES = {
    "lowest over minus one": ("int m = INT_MIN; o[0] = m / -1; o[1] = (m / -1 & 1) + 10;", LOW, 10),
    "the same, literal": ("o[0] = INT_MIN / -1 + 3; o[1] = INT_MIN % -1 + 4;", LOW + 3, 4),
    "the same, long": ("long m = LONG_MIN; o[0] = (m / -1 >> 32) + 1 + m % -1;", LOW + 1),
    "the same, at run time": ("o[0] = a[1] / a[4]; o[1] = a[1] / -1; o[2] = 5 / -1;", LOW, LOW, -5),
    "the same, in a vector": (
        "int2 m = (int2)(INT_MIN, 6), q = m / -1 + 1; o[0] = q.x; o[1] = q.y;",
        *(LOW + 1, -5),
    ),
    "literal over zero": ("o[0] = 7 / 0 + 3; o[1] = 7 % 0 + 3; o[2] = 7u / 0u >> 31;", 2, 10, 1),
    "constant over zero": ("const int z = 0, n = 8 / 2; int t[n]; t[3] = n / z; o[0] = t[3];", -1),
    "vector over zero": (
        "uchar2 q = (uchar2)(8) / (uchar2)(2, 0); o[0] = q.x; o[1] = q.y;",
        *(4, 255),
    ),
    "zero over zero": (
        "o[0] = 0 / a[2]; o[1] = 0u / a[2] + 3; o[2] = 0 / a[5] + 0 % a[2]; int v = a[2];"
        "o[3] = v / v; o[4] = ((int2)0 / (int2)(v, 1)).x; o[5] = (v & 0) / (a[3] ? 0 : a[5]);",
        *(-1, 2, 0, -1, -1, -1),
    ),
    "branch on a quotient": ("o[0] = 1; if (1 / 0 == -1) o[0] = 2;", 2),
    "zero on one path": ("int d = 0; if (a[2]) { d = a[5]; o[1] = 9; } o[0] = 8 / d;", -1, 0),
    "floats out of range": (
        "o[0] = (int)1e20f - 1; o[1] = (int)NAN + 2; o[2] = (uint)-3.0f + 4; o[3] = (int)2.5f;",
        *(HIGH - 1, 2, 4, 2),
    ),
    "sum": ("o[0] = a[0] + 1 > a[0]; o[1] = a[1] - 1 < a[1]; o[2] = INT_MAX + 1 < 0;", 0, 0, 1),
    "product": ("o[0] = a[0] * 4 / 4; o[1] = a[0] * 2 % 2 + (a[0] * a[0] >= 2);", -1, 0),
    "negation": ("o[0] = -a[1] < 0; o[1] = __builtin_abs(a[1]) < 0;", 1, 1),
    "counter": ("int n = 0; for (int i = a[0] - 2; i > 0; i++) n++; o[0] = n;", 3),
    "doubling": ("int n = 0;\n#pragma unroll\nfor (int i = 1; i > 0; i += i) n++; o[0] = n;", 31),
    "span that wraps": ("\n#pragma unroll\nfor (int i = a[0] - 1; i <= a[0] + 1; i++) o[0]++;", 0),
    "shifts": ("int s = 33; o[0] = 1 << s; o[1] = 8 >> 35; o[2] = 3 << 31;", 2, 1, LOW),
    "zeros of zero": ("int z = 0; o[0] = __builtin_clz(z) + __builtin_ctz(z);", 64),
    "unset argument": ("int v; if (a[2]) { v = a[5]; o[1] = 9; } o[0] = first(4, v);", 4, 0),
    "unset bool": ("Flagged f; f.v = 3; bool b = f.flag; o[0] = first(f.v, b);", 3),
    "unset divisor": ("int d; if (a[2]) { d = a[5]; o[1] = 9; } o[0] = first(4, 8 / d);", 4, 0),
    "no return": ("int v = sometimes(a[2]); o[0] = 5; if (a[2]) o[0] = v;", 5),
    "false assumption": ("__builtin_assume(a[5] == 3); o[0] = a[5] == 3;", 0),
    "past a vector": (
        "int4 v = a[5]; int k = 5; v[k] = 1; v[a[5]] = 2; o[0] = v.y + v[k] + v[a[5]];",
        7,
    ),
    "padding of three": ("int3 v = (int3)(1, 2, 3); o[0] = (int)as_long2(v).y + 1;", 4),
    "past an array": (
        "int t[2] = {a[5], 1}, k = 2; o[0] = 3 + (t[k] & a[2]) + at(t - 1) * a[2];",
        3,
    ),
    "past a table": ("int k = 4; o[0] = 3 + (TABLE[k] & a[2]);", 3),
    "back from the middle": ("uint k = -1; global const int *p = a + 1; o[0] = p + k < p;", 1),
}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    kernels = (
        f"kernel void k{k}(global const int *a, global int *o) {{ {body} }}"
        for k, (body, *_) in enumerate(CASES.values())
    )
    return write(tmp_path_factory.mktemp("defined"), HEAD + "\n".join(kernels))


def launch_of(name):
    a = np.array([HIGH, LOW, 0, 1, -1, 7], np.int32)
    return ndpipe.Launch(f"k{list(CASES).index(name)}", [a, np.zeros(len(CASES[name]) - 1, "i4")])


@pytest.mark.filterwarnings("ignore:.*stray read")
@pytest.mark.parametrize("name", CASES)
def test_the_model_and_the_ir_give_the_defined_value(name, source):
    on_model, on_ir = launch_of(name), launch_of(name)
    build(source).run(on_model, engine="model")
    interpret(improved(source).kernels[on_ir.kernel], on_ir)
    assert on_model.args[1].tolist() == on_ir.args[1].tolist() == list(CASES[name][1:])


@pytest.mark.slow
def test_the_hardware_gives_the_defined_values(source):
    launches = {name: launch_of(name) for name in CASES}
    build(source).run(*launches.values(), engine="icarus")
    got = {name: tuple(launch.args[1].tolist()) for name, launch in launches.items()}
    assert got == {name: case[1:] for name, case in CASES.items()}


def test_an_unset_argument_leaves_its_guard_in_place(tmp_path):
    text = """kernel void k(global const int *in, global int *out, global int *count, int n) {
        int i = get_global_id(0), v;
        if (i < n) { v = in[i]; atomic_inc(count); }
        int r = max(v, 3);
        if (i < n) out[i] = r;
    }"""
    values, out, count = np.arange(8, dtype="i4"), np.zeros(8, "i4"), np.zeros(1, "i4")
    launch = ndpipe.Launch("k", [values, out, count, 5], 8)
    build(write(tmp_path, text)).run(launch, engine="icarus")
    assert (count[0], out.tolist()) == (5, [3, 3, 3, 3, 4, 0, 0, 0])


@pytest.mark.parametrize(
    "header",
    [
        "int i = x - 1; i <= x + 1; i++",
        "int i = x; i < x + 4; i++",
        "int i = x; i < x + 8; i += 2",
        "int i = x + 2; i >= x - 2; i--",
        "int i = 4 * x; i < 4 * (x + 1); i++",
        "int i = x; i < x + 9; i += 3",
        "int i = x; i <= x + 6; i += 2",
    ],
)
def test_a_span_of_constant_length_is_unrolled_though_it_might_wrap(header, tmp_path):
    loop = f"\n#pragma unroll\nfor ({header}) atomic_add(o, i);"
    result = improved(write(tmp_path, f"kernel void k(global int *o, int x) {{ {loop} }}"))
    assert (loop_count(result.kernels["k"]), result.warnings) == (0, [])
