"""The vendor attributes of kernels and memories, and unrolling: honoured, refused or warned of."""

import pytest
from frontend_rig import all_instructions, optimise, warning_heads

from ndpipe.errors import Location
from ndpipe.frontend.calls import instructions


def loops(program):
    code = all_instructions(program.module)
    return {each.loop.location: each.loop.properties for each in code if each.loop}


def test_kernel_attributes_behind_macros(load_text):
    program = load_text("""
        enum { LANES = 2 };
        #define WIDE(n) __attribute((num_simd_work_items(n * sizeof(short)), \\
                                     reqd_work_group_size(16, 1, 1)))
        #define UNITS __num_compute_units__(1 + 2)
        #define BYTES(n) __attribute__((local_mem_size(n)))
        WIDE(LANES) __attribute__((UNITS, uses_global_work_offset(0), ndpipe_groups_in_flight(5)))
        kernel void k(local BYTES(64) int *a, local int *b BYTES(1 << 10), local int *c) {}
    """)
    k = program.kernels["k"]
    assert (k.simd, k.compute_units, k.groups_in_flight, k.uses_global_offset) == (4, 3, 5, False)
    assert [arg.local_bytes for arg in k.args] == [64, 1024, 16384]
    assert k.location == Location("k.cl", 7)
    assert program.warnings == ()


def test_attribute_names_stay_free_for_other_uses(load_text):
    program = load_text("""
        int numbanks(int depth) { return depth; }
        kernel void k(global int *memory, int task, int channel, int autorun) {
            int singlepump __attribute__((aligned(64), unused)) __attribute__(()) = task;
            *memory = numbanks(channel + autorun);
        }
    """)
    assert [arg.name for arg in program.kernels["k"].args] == [
        "memory",
        "task",
        "channel",
        "autorun",
    ]
    assert "alloca i32, align 64" in program.text
    assert program.warnings == ()


def test_memory_attributes_survive_opt_and_do_not_block_it(load_text):
    program = load_text("""
        kernel void k(global int *p, int n) {
            local int __attribute__((numbanks(4), bankwidth(8), bank_bits(3, 0))) tile[64];
            int a[9] __attribute__((memory, doublepump)), b[9], c[9] __attribute__((register));
            int small[2] __attribute__((register)) = {n, 2};
            for (int i = 0; i < 9; i++) tile[i] = a[i] = b[i] = c[i] = p[i];
            *p = tile[n] + a[n] + b[n] + c[n] + small[0];
        }
    """)
    assert ".annotation" not in program.text
    assert list(program.module.variables) == ["k.tile"]
    passes = "always-inline,function(sroa,instcombine<no-verify-fixpoint>)"
    module = optimise(program.text, passes)
    kernel = module.functions["k"]
    kept = [kernel.variables[each.name] for each in instructions(kernel) if each.opcode == "alloca"]
    kept.append(module.variables["k.tile"].source)
    assert {variable.name: variable.attributes for variable in kept} == {
        "tile": {"numbanks": (4,), "bankwidth": (8,), "bank_bits": (3, 0)},
        "a": {"memory": (), "doublepump": ()},
        "b": {},
        "c": {"register": ()},
    }
    for variable in kept:
        assert program.memory_attributes.get(variable.location, {}) == variable.attributes
    assert not program.warnings


def test_attributes_of_ports_and_copies(load_text):
    stated = {"numreadports": 2, "numwriteports": 1, "max_replicates": 3, "private_copies": 4}
    attributes = ", ".join(f"{name}({number})" for name, number in stated.items())
    program = load_text(
        f"kernel void k() {{ int __attribute__((singlepump, {attributes})) a[8]; }}"
    )
    (found,) = program.memory_attributes.values()
    assert found == {"singlepump": (), **{name: (number,) for name, number in stated.items()}}


@pytest.mark.parametrize(
    ("attributes", "what", "hint"),
    [
        ("num_simd_work_items(4)", "needs reqd_work_group_size", "such as 4, 8 or 16."),
        ("num_simd_work_items(8), reqd_work_group_size(12, 8, 1)", "does not divide", ": 1, 2, 4."),
        ("num_simd_work_items(3), reqd_work_group_size(6, 1, 1)", "not a power of two", ": 1, 2."),
        ("num_compute_units(0)", "whole numbers from 1, not 0", ""),
        ("num_compute_units(-2)", "whole numbers from 1, not -2", ""),
        ("num_compute_units(1.5f)", "whole numbers from 1", ""),
        ("num_simd_work_items()", "takes one number, but has 0", ""),
        ("num_compute_units", "needs a number in brackets", ""),
        ("num_compute_units(2, 2, 1)", "only on an autorun", "num_compute_units(4)."),
        ("num_compute_units(2), num_compute_units(3)", "given twice", ""),
        ("num_compute_units(get_work_dim())", "must be constant expressions", ""),
        ("num_compute_units(1, 2, 3, 4), autorun", "one to three numbers", ""),
        ("autorun, reqd_work_group_size(8, 1, 1)", "runs as one work-item", ""),
        ("max_work_group_size(4), reqd_work_group_size(8, 1, 1)", "allows 4 work-items", ""),
        ("task, reqd_work_group_size(8, 1, 1)", "runs as one work-item", ""),
    ],
)
def test_bad_kernel_attributes(refusal, attributes, what, hint):
    message = refusal(f"//\n__attribute__(({attributes}))\nkernel void k() {{}}")
    assert message.startswith("k.cl:2:")
    assert what in message.splitlines()[0]
    assert message.endswith(hint)


@pytest.mark.parametrize(
    ("attributes", "ending"),
    [("numbanks(6)", "Use 4 or 8."), ("register, memory", "Remove one of them.")],
)
def test_bad_memory_attributes(refusal, attributes, ending):
    message = refusal(f"kernel void k() {{\nint a[4] __attribute__(({attributes})); }}")
    assert message.startswith("k.cl:2:10: error:")
    assert message.endswith(ending)


def test_nothing_is_ignored_in_silence(load_text):
    program = load_text("""
        typedef int __attribute__((register)) word;
        struct S { int m[2] __attribute__((numbanks(2))); };
        __attribute__((num_compute_units(2))) int f(int x) { return x; }
        __attribute__((noinline)) int g(int x) { return x; }
        __attribute__((vec_type_hint(int)))
        __attribute__((max_global_work_dim(2)))
        kernel void k(global struct S *s __attribute__((local_mem_size(4))),
                      global int *p __attribute__((buffer_location("DDR")))) {
            int a[4] __attribute__((memory("MLAB")));
            int b __attribute__((annotate("mine")));
            int c __attribute__((depth(4)));
            int d __attribute__((io("in")));
            __attribute__((xcl_pipeline_loop(2)))
            for (int i = 0; i < 4; i++) p[i] = f(g(s->m[1]));
            _Pragma("HLS pipeline")
            _Pragma("ii 1") _Pragma("clang loop vectorize(enable)")
            for (int i = 0; i < 4; i++) p[i]++;
        }
    """)
    named = {int(line.split(":")[1]): line.split("'")[1] for line in warning_heads(program)}
    assert named == {
        1: "register",
        2: "numbanks",
        3: "num_compute_units",
        4: "noinline",
        5: "vec_type_hint",
        6: "max_global_work_dim",
        7: "local_mem_size",
        8: "buffer_location",
        9: "memory",
        10: "annotate",
        11: "depth",
        12: "io",
        13: "xcl_pipeline_loop",
        15: "HLS",
        17: "clang loop",
    }
    assert len(program.warnings) == len(named)
    assert all("is ignored: " in line for line in warning_heads(program))
    assert "noinline" not in program.text
    assert "k" in optimise(program.text, "verify").functions


def test_unrolling_reaches_the_loop(load_text):
    program = load_text("""
        #define TIMES (1 + 2)
        kernel void k(global int *p) {
            #pragma unroll
            for (int i = 0; i < 8; i++) p[i]++;
            #pragma unroll TIMES
            #pragma ivdep
            for (int i = 0; i < 8; i++) p[i]++;
            __attribute__((opencl_unroll_hint(4)))
            for (int i = 0; i < 8; i++) p[i]++;
            #pragma unroll 1
            while (*p) p++;
        }
    """)
    assert loops(program) == {
        Location("k.cl", 4, 5): {"llvm.loop.unroll.enable": None},
        Location("k.cl", 7, 5): {"llvm.loop.unroll.count": 3, "ndpipe.ivdep": None},
        Location("k.cl", 9, 5): {"llvm.loop.unroll.count": 4},
        Location("k.cl", 11, 5): {"llvm.loop.unroll.disable": None},
    }


def test_misplaced_unroll_pragmas(load_text):
    program = load_text("""
        #define TIMES 2
        kernel void k(global int *p) {
            #pragma unroll
            p[0] = 1;
            #pragma unroll TIMES // a comment
            #pragma ii 1
            /* another */
            rows: for (int i = 0; i < 8; i++) p[i]++;
            if (*p) goto rows;
            #pragma unroll 4
            int x = 3;
            p[1] = x;
        }
    """)
    assert loops(program) == {
        Location("k.cl", 8, 11): {"llvm.loop.unroll.count": 2, "ndpipe.ii": 1}
    }
    assert warning_heads(program) == [
        f"k.cl:{line}:13: warning: pragma 'unroll' is ignored: no loop follows it"
        for line in (3, 10)
    ]
