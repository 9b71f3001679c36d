"""How the library is linked, and what is refused."""

import numpy as np
import pytest
from builtin_rig import Table
from kernel_rig import build, lowered, write

import ndpipe
from ndpipe import library
from ndpipe.ir import FloatDiv, Loop, walk


def test_a_kernel_without_library_calls_compiles_none_of_it(tmp_path, monkeypatch):
    monkeypatch.setattr("ndpipe.passes.llvm.link.statements", lambda *_: pytest.fail("searched"))
    body = "p[get_global_id(0)] = min(vload2(0, p).y, convert_int_rte(sqrt((float)*p)));"
    assert lowered(write(tmp_path, f"__kernel void k(__global int *p) {{ {body} }}"))


def test_the_file_that_defines_a_function_is_tried_first():
    for name, file in {
        "smoothstep": "common.cl",
        "clamp": "common.cl",
        "dot": "geometric.cl",
    }.items():
        assert library.mentioning(name)[0].path.name == file


def test_operations_have_the_line_of_the_call_and_no_name_of_the_librarys(tmp_path):
    source = write(tmp_path, "__kernel void k(__global float4 *p) {\n\n*p = normalize(p[1]);\n}")
    ops = [op for op in walk(lowered(source)["k"].body) if op.location]
    assert {(op.location.file, op.location.line) for op in ops} == {(str(source), 3)}
    assert {op.name for op in ops} <= {"", None, "p"}
    kinds = [type(op) for op in ops]
    assert Loop not in kinds and kinds.count(FloatDiv) == 1
    assert not ndpipe.build(source).warnings


def test_llvm_does_not_fold_the_librarys_arithmetic(tmp_path):
    """It would take `x * 1` for `x`, though that flushes a subnormal and replaces a NaN."""
    a = np.array([1e-40, -np.nan], "f4")
    got = Table(tmp_path, {"dot(a, 1.0f)": "float"}, a=a).compiled()
    assert got["dot(a, 1.0f)"].view("u4").tolist() == [0, 0x7FC00000]


def test_a_users_function_replaces_a_built_in_only_in_the_users_code(tmp_path):
    source = """
    float builtin(float x) { return smoothstep(0.0f, 1.0f, x); }
    __attribute__((overloadable)) float clamp(float x, float low, float high) { return 5; }
    __kernel void k(__global float *p) { p[1] = builtin(*p); p[2] = clamp(*p, 0.0f, 1.0f); }
    """
    p = np.array([2, 0, 0], "f4")
    build(write(tmp_path, source)).run(ndpipe.Launch("k", [p], global_size=(1,)), engine="icarus")
    assert p.tolist() == [2, 1, 5]


def test_a_scalar_overload_serves_vectors_pointers_and_intrinsics(tmp_path):
    a = np.random.default_rng(1).uniform(-99, 99, (8, 3)).astype("f4")
    cases = {
        "({ int3 e; frexp(a, &e); })": ("float3", np.frexp(a)[0]),
        "({ int3 e; frexp(a, &e); e; })": ("int3", np.frexp(a)[1]),
        "({ __global float *p = (__global float *)(out + i * 128 + 124); fract(a.x, p); *p; })": (
            "float",
            np.floor(a[:, 0]),
        ),
        "ldexp(a, 3)": ("float3", a * 8),
        "__builtin_ceilf(a.y)": ("float", np.ceil(a[:, 1])),
        "__builtin_elementwise_floor(a)": ("float3", np.floor(a)),
    }
    kernel = Table(tmp_path, {text: type for text, (type, _) in cases.items()}, a=a)
    kernel.assert_same(kernel.compiled(), {text: wanted for text, (_, wanted) in cases.items()})
