"""Loading a file with clang: diagnostics, odd file names, the choice of kernels, and refusals."""

from pathlib import Path

import pytest
from frontend_rig import all_instructions, optimise

from ndpipe.errors import Location, OptionError, SourceError
from ndpipe.frontend import load
from ndpipe.frontend.calls import instructions
from ndpipe.frontend.llvm import PointerType, Space, Zero
from ndpipe.options import BuildOptions

TWO_KERNELS = """
    void missing(void);
    kernel void sound(global int *p) { *p = 1; }
    kernel void broken(void) { missing(); }
"""
WARNS = "kernel void k(global char *p) { *p = 1000; }"


def test_a_syntax_error_shows_its_line(refusal):
    message = refusal("kernel void k(global int *p) {\n    *p = 1\n}")
    assert (
        message
        == "k.cl:2:11: error: expected ';' after expression\n        *p = 1\n" + " " * 14 + "^"
    )


def test_an_error_in_a_header_names_the_header(refusal, tmp_path):
    (tmp_path / "bad.h").write_text("\nconstant int x = y;\n")
    assert refusal('#include "bad.h"').startswith("bad.h:2:18: error: use of undeclared")


def test_the_column_counts_characters(refusal):
    assert refusal("\ufeff/* é */ oops x;").startswith("k.cl:1:9: error: unknown type name")


def test_a_flood_of_errors_is_cut_short(refusal):
    message = refusal("\n".join(f"constant int a{n} = b{n};" for n in range(40)))
    assert message.count("error:") == 5
    assert message.endswith("More errors follow these.")


def test_warnings_follow_w_and_werror(load_text, refusal):
    (warning,) = load_text(WARNS).warnings
    assert warning.startswith("k.cl:1:38: warning: implicit conversion")
    assert "[-W" not in warning
    assert load_text(WARNS, "-w").warnings == ()
    assert refusal(WARNS, "-Werror").startswith("k.cl:1:38: error: implicit conversion")


def test_files_that_cannot_be_read(tmp_path):
    with pytest.raises(SourceError, match=r"none\.cl: error: no such file"):
        load(tmp_path / "none.cl", BuildOptions())
    with pytest.raises(SourceError, match="is a folder"):
        load(tmp_path, BuildOptions())
    (tmp_path / "wide.cl").write_text(WARNS, encoding="utf-16")
    with pytest.raises(SourceError, match="Save the file as UTF-8"):
        load(tmp_path / "wide.cl", BuildOptions())


@pytest.mark.parametrize("name", ["a b.cl", "-k.cl", "@k.cl", 'é"\\:1.txt', "../up.cl", None])
def test_odd_names_with_crlf_and_a_bom(tmp_path, monkeypatch, name):
    (tmp_path / "in").mkdir()
    monkeypatch.chdir(tmp_path / "in")
    name = name or str(tmp_path / "absolute.cl")
    Path(name).write_bytes(
        b"\xef\xbb\xbf#define N \\\r\n 2\r\n#pragma odd\r\n"
        b"__attribute__((num_compute_units(N)))\r\nkernel void k(global int *p) { *p = 1; }\r\n"
    )
    program = load(name, BuildOptions())
    assert program.kernels["k"].location == Location(name, 5)
    assert program.kernels["k"].compute_units == 2
    assert program.warnings[0].startswith(f"{name}:3:9: warning: pragma 'odd' is ignored")


def test_no_kernel(refusal):
    assert "defines no kernel" in refusal("kernel void k(void);\nint f(void) { return 1; }")


def test_only_chosen_kernels_must_be_buildable(load_text, refusal):
    assert list(load_text(TWO_KERNELS, "--kernel=sound").kernels) == ["sound"]
    assert refusal(TWO_KERNELS).startswith("k.cl:3:28: error: 'missing' is declared but never")


def test_an_unknown_kernel(load_text):
    with pytest.raises(OptionError, match="it has sound, broken\nDid you mean 'broken'"):
        load_text(TWO_KERNELS, "--kernel=brokn")


def test_an_unknown_cl_option(load_text):
    with pytest.raises(OptionError, match="-cl-nonsense"):
        load_text(WARNS, "-cl-nonsense")


def test_kernels_come_in_source_order_without_twins(load_text):
    program = load_text("""
        kernel void last(global int *p);
        kernel void z(global int *p) { last(p); }
        kernel void a(global int *p) { z(p); }
        kernel void last(global int *p) { *p = 1; }
    """)
    assert list(program.kernels) == ["z", "a", "last"]
    assert program.kernels["a"].args[0].access == "write"


@pytest.mark.parametrize(
    ("declarations", "statement", "what"),
    [
        ("__attribute__((overloadable)) int f(int);", "*p = f(1)", "'f' is declared but never"),
        ("extern constant int t[4];", "*p = t[1]", "'t' is declared but never"),
        (
            "int g(int); int f(int x) { return g(x); } int g(int x) { return f(x); }",
            "f(1)",
            "f -> g -> f",
        ),
        ("", "*(int *)__builtin_alloca(16) = 1", "allocated at run time"),
        ("", '__asm__("nop")', "inline assembly"),
        ("kernel void i(read_only image2d_t m) {}", "", "images and samplers are not supported"),
    ],
)
def test_what_has_no_hardware(refusal, declarations, statement, what):
    message = refusal(f"//\n{declarations} kernel void k(global int *p) {{ {statement}; }}")
    assert message.startswith("k.cl:2:")
    assert what in message.splitlines()[0]
    assert message.count("error:") == 1


def test_macros_and_inline_helpers(load_text):
    program = load_text(
        """
        #if !defined(ALTERA_CL) || INTELFPGA_CL != 191 || !defined(NDPIPE) || MINE != 3
        #error
        #endif
        inline int a(int x) { return x; }
        static inline int b(int x) { return x; }
        extern inline int c(int x) { return x; }
        kernel void k(global int *p) { *p = __fpga_reg(a(b(c(*p)))); }
        """,
        "-DMINE=3",
    )
    assert all(program.module.functions[name].blocks for name in "abc")


@pytest.mark.parametrize("option", ["-cl-mad-enable", "-cl-fast-relaxed-math", "-cl-opt-disable"])
def test_options_neither_fuse_nor_forbid_optimisation(load_text, option):
    program = load_text("kernel void k(global float *p) { *p = p[1] * p[2] + p[3]; }", option)
    opcodes = {each.opcode for each in all_instructions(program.module)}
    assert {"fmul", "fadd"} <= opcodes
    assert "optnone" not in program.text


def test_pragmas_neither_fuse_nor_forbid_optimisation(load_text):
    program = load_text("""
        #pragma OPENCL FP_CONTRACT ON
        #pragma clang optimize off
        kernel void k(global float *p, global float2 *v) {
            p[0] = p[1] * 3.0f + 4.0f;
            v[0] = v[1] * (float2)(1, 2) + (float2)(5);
        }
    """)
    kernel = optimise(program.text, "function(sroa),cgscc(inline),function(sroa)").functions["k"]
    code = [each for each in instructions(kernel) if each.opcode in ("fmul", "fadd", "alloca")]
    assert [each.opcode for each in code] == ["fmul", "fadd"] * 2
    assert [each.location.line for each in code] == [4, 4, 5, 5]
    assert code[0].operands[1].bits == 0x40400000
    assert (code[1].operands[0].name, code[1].operands[1].bits) == (code[0].name, 0x40800000)
    assert "'clang optimize' is ignored" in program.warnings[0]


def test_a_null_pointer_is_zero(load_text):
    program = load_text("kernel void k(global int *p) { if (p) *p = 1; }")
    code = all_instructions(program.module)
    (test,) = [each for each in code if each.opcode == "icmp"]
    assert test.operands[1] == Zero(PointerType(Space.GLOBAL))
