"""The syntax of channels and autorun kernels: what it is rewritten to, and its errors."""

from pathlib import Path

import pytest
from frontend_rig import all_instructions, optimise

from ndpipe.errors import Location
from ndpipe.frontend import load
from ndpipe.frontend.builtins import CHANNEL_READ, CHANNEL_WRITE, COMPUTE_ID
from ndpipe.frontend.calls import instructions
from ndpipe.frontend.llvm import ArrayType, IntType, Space
from ndpipe.options import BuildOptions

FOLD = "always-inline,cgscc(inline),function(sroa,instcombine<no-verify-fixpoint>)"


def code(program, kernel="k"):
    return list(instructions(optimise(program.text, FOLD).functions[kernel]))


def operations(code):
    return [each for each in code if each.callee in (CHANNEL_READ, CHANNEL_WRITE)]


def test_a_declaration_gives_its_shape_type_depth_and_io_id(load_text, tmp_path):
    (tmp_path / "links.h").write_text("#define LINK(T, name) KEYWORD T name\nLINK(bool, done);\n")
    program = load_text(
        """
        #pragma OPENCL EXTENSION cl_intel_channels : enable
        #pragma OPENCL EXTENSION cl_altera_channels : enable
        #include "links.h"
        #define ID(n) "port" #n
        enum { ROWS = 2 };
        typedef struct { char tag; long sum; } Term;
        channel Term grid[ROWS][ROWS + 1] __attribute__((depth(ROWS * sizeof(int)))), one;
        __attribute((depth(3))) static channel unsigned short a, b[4];
        channel float3 __attribute__((io(ID(0)), depth(0))) in;
        channel struct __attribute__((packed)) P { char c; int i; } out __attribute__((io("O")));
        kernel void k() {}
        """,
        "-DKEYWORD=channel",
    )
    assert {
        name: (c.shape, c.size, c.type, c.scalar, c.depth, c.io)
        for name, c in program.channels.items()
    } == {
        "done": ((), 1, "bool", "uint8", 0, None),
        "grid": ((2, 3), 16, "Term", None, 8, None),
        "one": ((), 16, "Term", None, 0, None),
        "a": ((), 2, "ushort", "uint16", 3, None),
        "b": ((4,), 2, "ushort", "uint16", 3, None),
        "in": ((), 16, "float3", "float32", 0, "port0"),
        "out": ((), 5, "struct P", None, 0, "O"),
    }
    assert program.channels["done"].location == Location("links.h", 2, 12)
    assert program.channels["one"].location == Location("k.cl", 7, 79)
    assert program.module.variables.keys() == program.channels.keys()
    grid = program.module.variables["grid"]
    assert (grid.type, grid.space) == (ArrayType(ArrayType(IntType(8), 3), 2), Space.CONSTANT)
    assert program.warnings == ()


def test_operations_keep_their_places(load_text):
    program = load_text("""
        typedef struct { int x, sum; } Term;
        channel Term terms[2][3];
        channel float4 v;
        #define AT(c, i) ((c)[(i)])
        int next(int i) { return read_channel_altera(AT(terms, 1)[i]).sum; }
        kernel void k(global int *p, global char *flags) {
            bool ok;
            p[0] = next(p[1]); write_channel_intel(v, read_channel_nb_intel(v, &ok).wzyx);
            p[2] = read_channel_nb_altera(terms[0][2], flags + 1).x + ok;
            Term terms = {1, 2};
            p[3] = write_channel_nb_altera(v, terms.sum);
            mem_fence(CLK_CHANNEL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
        }
    """)
    body = code(program)
    assert [
        (c.callee, c.location.line, c.location.column, c.operands[2].bits, c.operands[3].bits)
        for c in operations(body)
    ] == [
        (CHANNEL_READ, 5, 26, 8, 1),
        (CHANNEL_READ, 8, 47, 16, 0),
        (CHANNEL_WRITE, 8, 24, 16, 1),
        (CHANNEL_READ, 9, 12, 8, 0),
        (CHANNEL_WRITE, 11, 12, 16, 0),
    ]
    (fence,) = [each for each in body if "mem_fence" in each.callee]
    assert fence.operands[0].bits == 6
    assert [arg.access for arg in program.kernels["k"].args] == ["read_write", "write"]
    assert program.warnings == ()


def test_arguments_are_evaluated_once_and_converted(load_text):
    program = load_text("""
        channel float c[4][5];
        kernel void k(global int *p) {
            int i = 1, j = 2, value = 3, flags[2], *flag = flags;
            write_channel_intel(c[i++][j++], value++);
            read_channel_nb_intel(c[i++][j++], flag++);
            *p = 1000 * i + 100 * j + 10 * value + (flag - flags);
        }
    """)
    body = code(program)
    stored = [each.operands[0].bits for each in body if each.opcode == "store"]
    assert (stored[0], stored[-1]) == (0x40400000, 3441)
    offsets = [call.operands[0].instruction.operands[1].bits for call in operations(body)]
    assert offsets == [1 * 5 + 2, 2 * 5 + 3]


def test_channel_is_still_an_ordinary_name(load_text):
    program = load_text("""
        channel int c;
        struct channel { int channel; };
        struct channel make(int channel) { return (struct channel){channel * channel * channel}; }
        typedef short channel;
        channel const twice(channel x) { channel y = x; return y + x; }
        channel channel d;
        kernel void k(int channel) { write_channel_intel(c, make(twice(channel)).channel); }
    """)
    assert {name: c.type for name, c in program.channels.items()} == {"c": "int", "d": "short"}
    assert program.kernels["k"].args[0].name == "channel"


def test_a_pointer_that_comes_through_a_channel_may_be_any_buffer(load_text):
    program = load_text("""
        typedef struct { global int *to; } Letter;
        channel Letter c;
        kernel void k(global int *p) { *read_channel_intel(c).to = 1; }
    """)
    assert program.kernels["k"].args[0].access == "write"


def test_an_autorun_kernel_has_a_shape_of_copies_and_may_ask_for_its_id(load_text):
    program = load_text("""
        int column(void) { return get_compute_id(1); }
        __attribute__((max_global_work_dim(0), autorun, num_compute_units(2, 3, 4)))
        kernel void grid() { column(); }
        __attribute__((autorun, num_compute_units(5))) kernel void row() {}
        __attribute__((autorun)) kernel void single(void) {}
        __attribute__((num_compute_units(2))) kernel void launched() {}
    """)
    assert [(k.kind, k.compute_shape, k.compute_units) for k in program.kernels.values()] == [
        ("autorun", (2, 3, 4), 24),
        ("autorun", (5, 1, 1), 5),
        ("autorun", (1, 1, 1), 1),
        ("ndrange", (1, 1, 1), 2),
    ]
    (call,) = [each for each in instructions(program.module.functions["column"]) if each.callee]
    assert (call.callee, call.operands[0].bits) == (COMPUTE_ID, 1)
    assert call.location == Location("k.cl", 1, 27)


@pytest.mark.parametrize(
    ("source", "what"),
    [
        ('channel int d __attribute__((^io("x")));', 'the io ID "x" is used twice'),
        ('channel int d[2] __attribute__((^io("y")));', "cannot have an io ID"),
        ('channel int d __attribute__((^io("a-b")));', "cannot be part of a port name"),
        ("channel int d __attribute__((^io(1)));", "'io' takes a string"),
        ("channel int d ^__attribute__((depth(-1)));", "whole numbers from 0, not -1"),
        ("channel int ^c;", "declared twice"),
        ("channel global int ^*d;", "cannot carry a pointer"),
        ("typedef int Row[2]; channel Row ^d;", "cannot carry an array"),
        ("channel struct U ^d;", "incomplete type"),
        ("channel int ^d[0];", "needs an array size from 1"),
        ("void f() { ^channel int d; }", "only be declared at file scope"),
        ("int f() { return ^c + 1; }", "'c' is a channel, and cannot be used as a value"),
        ("int f(int d) { return read_channel_intel(^d); }", "must be a channel"),
        ("int f() { return read_channel_intel(^c[0]); }", "takes no index, but has 1"),
        ("int f() { return ^read_channel_nb_intel(c); }", "a channel and a pointer to a flag"),
        ("void f(int2 v) { ^write_channel_intel(c, v); }", "int' from incompatible type"),
    ],
)
def test_bad_channels(refusal, source, what):
    """`^` marks where the error should point."""
    first = 'channel int c __attribute__((io("x")));'
    message = refusal(f"{first}\n{source.replace('^', '')}\nkernel void k() {{}}")
    assert message.startswith(f"k.cl:2:{source.index('^') + 1}: error: ")
    assert what in message.splitlines()[0]
    assert "__ndpipe" not in message


@pytest.mark.parametrize(
    ("source", "what"),
    [
        ("AUTORUN kernel void k(\nint n) {}", "cannot have arguments"),
        ("//\nvoid f() { get_local_id(0); } AUTORUN kernel void k() { f(); }", "call get_local_id"),
        ("AUTORUN kernel void k() {\nget_compute_id(3); }", "the dimension 0, 1 or 2"),
        ("kernel void k() {\nget_compute_id(0); }", "needs an autorun kernel, and 'k' is not one"),
    ],
)
def test_bad_autorun_kernels(refusal, source, what):
    message = refusal(source, "-DAUTORUN=__attribute__((autorun))")
    assert message.startswith("k.cl:2:")
    assert what in message.splitlines()[0]


def test_rewriting_changes_no_other_code(tmp_path, monkeypatch):
    """Every instruction and warning is the same, and in the same place, with a channel or not."""
    monkeypatch.chdir(tmp_path)
    name = 'é "k\\:1.cl'
    source = b"""\xef\xbb\xbf#pragma OPENCL EXTENSION cl_khr_fp16 : enable
        #warning careful
        #define ALIGN 2
        #define IS(a) (a == 1)
        #define MINUS -
        #pragma pack(ALIGN)
        #pragma odd
        struct S { char c; int i; };
        kernel void k(global struct S *s, global char *p) {
        \thalf h = s->i; /* \xe9 */ *p = 1000 + -MINUS 1; printf("\xe9 \xc3\xa9'\t\\"");
            if (IS(s->i)) p[1] = h; s-\\
        #line 70 "other.cl"
            p[2] = __LINE__;
        }
    """.replace(b"s-\\\n", b"s->\\\ni++;\n").replace(b"\n", b"\r\n")

    def loaded(ending):
        Path(name).write_bytes(source + ending)
        program = load(name, BuildOptions())
        body = [
            (each.opcode, each.operands, each.location) for each in all_instructions(program.module)
        ]
        warnings = [each for each in program.warnings if "character encoding" not in each]
        return body, program.module.variables[".str"].initializer, warnings

    plain = loaded(b"")
    assert len(plain[2]) == 3
    assert loaded(b"channel int c;") == plain
