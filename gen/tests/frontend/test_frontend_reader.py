"""The reader of LLVM IR, on text that LLVM itself has printed, and the demangler."""

import re

import numpy as np
import pytest
from frontend_rig import all_instructions, optimise

from ndpipe.errors import Location, ToolError
from ndpipe.frontend import parse
from ndpipe.frontend.builtins import demangle
from ndpipe.frontend.calls import instructions
from ndpipe.frontend.llvm import (
    VOID,
    Aggregate,
    ArrayType,
    FloatType,
    Global,
    IntType,
    Local,
    PointerType,
    Scalar,
    Space,
    StructType,
    Undefined,
    VectorType,
    Zero,
)

I1, I8, I32, F32 = IntType(1), IntType(8), IntType(32), FloatType(32)
PAIR = StructType((I32, F32))
GLOBAL = PointerType(Space.GLOBAL)
FLATTEN = "always-inline,cgscc(inline),function(sroa,instcombine<no-verify-fixpoint>,simplifycfg)"

MODULE = r"""
target datalayout = "e-p:32:32-i64:64"
%outer = type <{ i8, [2 x %pair] }>
%pair = type { i32, float }
@text = addrspace(2) constant [4 x i8] c"a\22;\\", align 1
@"odd name" = addrspace(2) constant %outer <{ i8 -1, [2 x %pair] zeroinitializer }>
@shared = internal addrspace(3) global [4 x i32] undef, align 16
@floats = addrspace(2) constant [5 x float] [float 0x3FB99999A0000000, float -0.0,
    float 0x7FF0000020000000, float 0x36A0000000000000, float 1.5e+00]
@others = addrspace(2) constant { half, double } { half 0xH3C01, double 1.0e-01 }
declare range(i32 0, 9) i32 @print(ptr addrspace(2), ...)
declare void @llvm.memset.p1.i32(ptr addrspace(1), i8, i32, i1)

define spir_kernel void @k(i32 %a, float %f, <2 x i32> %v, ptr addrspace(1) noalias align 8 %p,
    ptr byval(%pair) align 4 %s) {
entry:
  %slot = alloca %outer, i32 2, align 8
  %add = add nuw nsw i32 %a, -1
  %or = or disjoint <2 x i32> %v, splat (i32 7)
  %wide = zext nneg i32 %a to i33
  %less = icmp samesign ult <2 x i32> %v, zeroinitializer
  %same = fcmp nnan ninf oeq float %f, 0.0
  %minus = fneg fast float %f
  %pick = select i1 %same, float %f, float poison
  %mix = shufflevector <2 x i32> %v, <2 x i32> undef, <3 x i32> <i32 1, i32 poison, i32 0>
  %lane = extractelement <2 x i32> %v, i64 1
  %each = getelementptr inbounds nuw %pair, ptr addrspace(1) %p, <2 x i32> %v, i32 1
  %whole = load volatile %outer, ptr %slot, align 2
  %field = extractvalue %outer %whole, 1, 0, 1
  %put = insertvalue %outer %whole, i8 3, 0
  %old = atomicrmw volatile umax ptr addrspace(1) %p, i32 1 syncscope("x") seq_cst, align 4
  %swap = cmpxchg weak ptr addrspace(1) %p, i32 1, i32 2 acq_rel monotonic, align 4
  %n = tail call i32 (ptr addrspace(2), ...) @print(ptr addrspace(2) nonnull @text, i32 %a)
  call void @llvm.memset.p1.i32(ptr addrspace(1) align 8 %p, i8 0, i32 %a, i1 false)
  store i32 %a, ptr addrspace(3) getelementptr inbounds (i8, ptr addrspace(3) @shared, i32 4)
  fence acquire
  switch i32 %a, label %"the end" [ i32 1, label %one  i32 -2, label %never ]
one:
  br i1 %same, label %"the end", label %never
never:
  unreachable
"the end":
  %merged = phi i32 [ 5, %entry ], [ %a, %one ]
  ret void
}
"""


@pytest.fixture(scope="module")
def module():
    """As LLVM itself prints it, which also proves the sample valid."""
    return optimise(MODULE, "verify")


@pytest.fixture(scope="module")
def code(module):
    return {each.name or each.opcode: each for each in instructions(module.functions["k"])}


def test_result_types(code):
    expected = {
        "slot": PointerType(Space.PRIVATE),
        "wide": IntType(33),
        "less": VectorType(I1, 2),
        "same": I1,
        "minus": F32,
        "pick": F32,
        "mix": VectorType(I32, 3),
        "lane": I32,
        "each": VectorType(GLOBAL, 2),
        "whole": StructType((I8, ArrayType(PAIR, 2)), packed=True),
        "field": F32,
        "put": code["whole"].type,
        "old": I32,
        "swap": StructType((I32, I1)),
        "n": I32,
        "store": VOID,
    }
    assert {name: code[name].type for name in expected} == expected


def test_flags_predicates_and_alignments(code):
    assert {name: set(each.flags) for name, each in code.items() if each.flags} == {
        "add": {"nuw", "nsw"},
        "or": {"disjoint"},
        "wide": {"nneg"},
        "less": {"samesign"},
        "same": {"nnan", "ninf"},
        "minus": {"fast"},
        "each": {"inbounds", "nuw"},
        "whole": {"volatile"},
        "old": {"volatile"},
        "swap": {"weak"},
    }
    assert [code[name].predicate for name in ("less", "same", "old")] == ["ult", "oeq", "umax"]
    assert [code[name].align for name in ("slot", "whole", "old")] == [8, 2, 4]
    assert code["call"].alignments == (8, 0, 0, 0)


def test_operands(code):
    assert code["add"].operands == (Local(I32, "a"), Scalar(I32, 2**32 - 1))
    assert code["or"].operands[1] == Aggregate(VectorType(I32, 2), (Scalar(I32, 7),) * 2)
    assert code["less"].operands[1] == Zero(VectorType(I32, 2))
    assert code["mix"].operands[2].elements == (Scalar(I32, 1), Undefined(I32), Scalar(I32, 0))
    assert code["slot"].operands == (Scalar(I32, 2),)
    assert code["each"].element_type == PAIR
    assert (code["field"].indices, code["put"].indices) == ((1, 0, 1), (0,))
    assert (code["n"].callee, len(code["n"].operands)) == ("print", 2)
    address = code["store"].operands[1].instruction
    assert (address.opcode, address.element_type) == ("getelementptr", I8)
    assert address.operands == (Global(PointerType(Space.LOCAL), "shared"), Scalar(I32, 4))


def test_control_flow(module, code):
    labels = [block.label for block in module.functions["k"].blocks]
    assert labels == ["entry", "one", "never", "the end"]
    assert code["switch"].labels == ("the end", "one", "never")
    assert code["switch"].operands[1:] == (Scalar(I32, 1), Scalar(I32, 2**32 - 2))
    assert code["br"].labels == ("the end", "never")
    assert code["merged"].labels == ("entry", "one")
    assert code["merged"].operands == (Scalar(I32, 5), Local(I32, "a"))


def test_variables_and_parameters(module):
    def bits(name):
        return [element.bits for element in module.variables[name].initializer.elements]

    assert module.pointer_bits == 32
    assert bytes(bits("text")) == b'a";\\'
    # 0.1, minus zero, a signalling NaN, the least subnormal, 1.5
    assert bits("floats") == [0x3DCCCCCD, 0x80000000, 0x7F800001, 1, 0x3FC00000]
    assert bits("others") == [0x3C01, np.float64(0.1).view(np.uint64)]
    assert module.variables["odd name"].initializer.elements[0] == Scalar(I8, 255)
    assert (module.variables["shared"].space, module.variables["shared"].align) == (Space.LOCAL, 16)
    *_, pointer, struct = module.functions["k"].parameters
    assert (pointer.type, pointer.align, pointer.flags) == (GLOBAL, 8, {"noalias"})
    assert struct.byval == PAIR
    assert module.functions["k"].is_kernel
    assert not module.functions["print"].blocks


def test_an_unlabelled_entry_block_has_its_number():
    text = "define void @f(i32 %0) {\n  br label %2\n2:\n  ret void\n}"
    assert [block.label for block in parse(text).functions["f"].blocks] == ["1", "2"]


@pytest.mark.parametrize("body", ["  %x = va_arg ptr %p, i32\n}", "  %x = add i32 1\n}", ""])
def test_what_cannot_be_read_is_an_error(body):
    with pytest.raises(ToolError, match="cannot read LLVM IR"):
        parse(f"define void @f(ptr %p) {{\nentry:\n{body}")


def test_names_and_innermost_lines_survive_optimisation(load_text, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/cube.h").write_text("inline int cube(int x)\n{\n    return x * x * x;\n}\n")
    program = load_text(
        """
        #include "cube.h"
        kernel void k(global int *p, int n) {
            int total = 0;
            for (int i = 0; i < n; i++)
                total += cube(p[i]);
            *p = total;
        }
        """,
        "-Ilib",
    )
    kernel = optimise(program.text, FLATTEN).functions["k"]
    code = list(instructions(kernel))
    assert {each.location for each in code if each.opcode == "mul"} == {
        Location("lib/cube.h", 3, 14),
        Location("lib/cube.h", 3, 18),
    }
    phis = [each for each in code if each.opcode == "phi"]
    assert {kernel.variables[phi.name].name for phi in phis} == {"total", "i"}
    assert all(each.location is None or each.location.line > 0 for each in code)
    assert [each.loop.location for each in code if each.loop] == [Location("k.cl", 4, 5)]


@pytest.mark.parametrize("bits", [32, 64])
def test_every_operand_has_the_type_of_its_definition(load_text, bits):
    """Checks the inferred result types against the types that LLVM prints at each use."""
    program = load_text(
        """
        typedef struct { float3 v; char c[3]; } S;
        typedef union { long l; uchar8 b; } U;
        constant short table[2][2] = {{1, -2}, {3}};
        S bump(S s) { s.v.xz += (float2)(0.1f, 2); s.c[1]++; return s; }
        kernel void k(global S *p, S s, global U *u, local half *h, volatile global int *n) {
            int4 sums = 0;
            #pragma unroll 3
            for (int i = 0; i < *n; i++) {
                switch (u[i].b.s3) { case 1: continue; case 7: goto out; default: sums.y++; }
                sums += (sums > 3 ? sums.wzyx : -sums) / table[i & 1][1];
                p[i] = bump(i % 3 ? s : p[0]);
            }
        out:
            vstore_half(sqrt(0.3 * sums.x), 0, h);
            u->l = (long)(size_t)p + atomic_inc(n) + rotate(sums.y, 3);
            printf("%d\\n", sums.z);
        }
        """,
        f"--address-bits={bits}",
    )
    lowered = f"{FLATTEN},function(loop-unroll,scalarizer<load-store>,lower-switch,gvn,lcssa)"
    modules = [program.module, *(optimise(program.text, p) for p in (lowered, "default<O3>"))]
    checked = 0
    for module in modules:
        assert module.pointer_bits == bits
        for function in module.functions.values():
            types = {
                each.name: each.type for each in (*function.parameters, *instructions(function))
            }
            labels = {block.label for block in function.blocks}
            for instruction in instructions(function):
                assert set(instruction.labels) <= labels
                for operand in instruction.operands:
                    if isinstance(operand, Local):
                        assert operand.type == types[operand.name]
                        checked += 1
    assert checked > 500
    printed = len(re.findall(r"^  [%a-z]", program.text, re.MULTILINE))
    assert printed == len(all_instructions(program.module))


def test_demangles_what_clang_calls(load_text):
    program = load_text("""
        kernel void k(global float4 *f, global uint *u, local float4 *l, constant char *c) {
            *u = min(u[0], u[1]) + get_work_dim() + abs(*c) + atomic_inc(u);
            f[0] = select(f[0], f[1], (int4)1) + fract(f[2], f) + vload_half4(0, (global half *)u);
            f[1] = shuffle2(f[0], f[1], (uint4)1);
            event_t e = async_work_group_copy(l, f, 1, 0);
            wait_group_events(1, &e);
            printf("%ld", mul_hi((long)*u, 3L));
        }
    """)
    found = dict(map(demangle, program.module.functions))
    expected = {
        "min": ("uint32", "uint32"),
        "get_work_dim": (),
        "abs": ("int8",),
        "atomic_inc": ("uint32",),
        "select": ("float32", "float32", "int32"),
        "fract": ("float32", "float32"),
        "vload_half4": ("uint32", "float16"),
        "shuffle2": ("float32", "float32", "uint32"),
        "async_work_group_copy": ("float32", "float32", "uint32", "ocl_event"),
        "wait_group_events": ("int32", "ocl_event"),
        "mul_hi": ("int64", "int64"),
        "printf": (),
    }
    assert {name: found[name] for name in expected} == expected


def test_demangles_later_substitutions():
    assert demangle("_Z1fDv2_iPU3AS1KDv2_fS0_S2_S_").args == ("int32", *["float32"] * 3, "int32")
    assert demangle("_Z1fS_") == ("_Z1fS_", ())
