"""What a signature says of a kernel: its arguments, how it uses each, and its group size."""

import pytest

from ndpipe.errors import Location


@pytest.mark.parametrize("bits", [32, 64])
def test_arguments(load_text, bits):
    program = load_text(
        """
        typedef unsigned int word;
        typedef struct { char c; double d; } Pair;
        struct __attribute__((packed)) Tight { char c; int i; };
        enum Mode { DOWN = -1, UP };
        kernel void k(word w, float3 v, Pair s, enum Mode m, signed char c,
                      global const word *restrict a, global struct Tight *t, global void *z,
                      constant short8 *table, global float (*rows)[3], global struct Unknown *u,
                      local long *scratch) {}
        """,
        f"--address-bits={bits}",
    )
    args = program.kernels["k"].args
    pointer = bits // 8
    assert [
        (a.name, a.kind, a.type, a.size, a.scalar, a.element_size, a.alignment) for a in args
    ] == [
        ("w", "value", "uint", 4, "uint32", 4, 4),
        ("v", "value", "float3", 16, "float32", 16, 16),
        ("s", "value", "Pair", 16, None, 16, 8),
        ("m", "value", "enum Mode", 4, "int32", 4, 4),
        ("c", "value", "char", 1, "int8", 1, 1),
        ("a", "global", "uint*", pointer, "uint32", 4, 4),
        ("t", "global", "struct Tight*", pointer, None, 5, 1),
        ("z", "global", "void*", pointer, None, 1, 1),
        ("table", "constant", "short8*", pointer, "int16", 16, 16),
        ("rows", "global", "float[3]*", pointer, "float32", 12, 4),
        ("u", "global", "struct Unknown*", pointer, None, 1, 1),
        ("scratch", "local", "long*", pointer, "int64", 8, 8),
    ]
    assert [a.name for a in args if a.restrict] == ["a"]
    assert {a.name: a.local_bytes for a in args if a.local_bytes} == {"scratch": 16384}
    assert (args[0].location, args[-1].location) == (Location("k.cl", 5), Location("k.cl", 8))


ACCESSES = {
    "b[a[0]] = 1;": ("read", "write"),
    "b[0] += 1;": ("none", "read_write"),
    "*(global int *)a = 1;": ("write", "none"),
    "*(n ? (global int *)a : b) = 1;": ("write", "write"),
    "put(next(b), *a);": ("read", "write"),
    "Box x = {b, n}, y; y = x; *y.p = *a;": ("read", "write"),
    "global int *p = 0, *q = 0; while (n--) { if (q) *q = 1; q = p; p = b; }": ("none", "write"),
    "global int *p; aim(&p, b); *p = 1;": ("none", "write"),
    "union { size_t i; global int *p; } u; u.i = (size_t)b + 4; *u.p = 1;": ("none", "write"),
    "*(global int *)(size_t)n = 1;": ("write", "write"),
    "**(global int *global *)b = 1;": ("write", "read_write"),
    "vstore4(vload4(0, a), 0, b);": ("read", "write"),
    "atomic_add(b, a == b);": ("none", "read_write"),
    "*(global Box *)b = *(global const Box *)a;": ("read", "write"),
    "local int t[4]; async_work_group_copy(t, a, 4, 0);": ("read", "none"),
    "local int t[4]; async_work_group_strided_copy(b, t, 2, 2, 0);": ("none", "write"),
    "vstore_half_rtz(vloada_half2(0, (global const half *)a).x, 0, (global half *)b);": (
        "read",
        "write",
    ),
    "atom_cmpxchg((global long *)a, 1, 2);": ("read_write", "none"),
    "fract(1.0f, (global float *)a); remquo(1.0f, 2.0f, b);": ("write", "write"),
    "sincos(1.0f, (global float *)a); lgamma_r(1.0f, b);": ("write", "write"),
    "modf(1.0f, (global float *)b);": ("none", "write"),
    "__builtin_memmove(b, a, n);": ("read", "write"),
    "__builtin_memset(b, 0, n);": ("none", "write"),
    "frexp(1.0f, b); prefetch(a, 1);": ("none", "write"),
}


def test_access_follows_the_pointers(load_text):
    helpers = """
        typedef struct { global int *p; int n; } Box;
        global int *next(global int *p) { return p + 1; }
        void put(global int *p, int x) { *p = x; }
        void aim(global int **p, global int *q) { *p = q; }
    """
    kernels = [
        f"kernel void k{n}(global const int *a, global int *b, int n) {{ {body} }}"
        for n, body in enumerate(ACCESSES)
    ]
    signatures = load_text("\n".join([helpers, *kernels])).kernels.values()
    found = [(each.args[0].access, each.args[1].access) for each in signatures]
    assert dict(zip(ACCESSES, found, strict=True)) == ACCESSES


def test_kinds_and_group_sizes(load_text):
    program = load_text("""
        #define A(...) __attribute__((__VA_ARGS__))
        int id(void) { return get_local_size(0); }
        void meet(void) { barrier(CLK_LOCAL_MEM_FENCE); }
        kernel void plain() {}
        kernel void asks() { id(); }
        kernel void copies(global int *p, local int *t) { async_work_group_copy(t, p, 1, 0); }
        kernel void meets() { meet(); }
        A(max_work_group_size(100)) kernel void bounded() { meet(); }
        A(max_workgroup_size(4, 3, 2)) kernel void boxed() { id(); }
        A(reqd_work_group_size(6, 5, 1)) kernel void sized() {}
        A(reqd_work_group_size(1, 1, 1)) kernel void single() {}
        A(num_compute_units(2)) kernel void copied() {}
        A(task) kernel void declared() {}
        A(max_global_work_dim(0)) kernel void flat() {}
    """)
    found = {
        k.name: (k.kind, k.max_work_group_size, k.declared_task) for k in program.kernels.values()
    }
    assert found == {
        "plain": ("task", None, False),
        "asks": ("ndrange", None, False),
        "copies": ("ndrange", 256, False),
        "meets": ("ndrange", 256, False),
        "bounded": ("ndrange", 100, False),
        "boxed": ("ndrange", 24, False),
        "sized": ("ndrange", 30, False),
        "single": ("task", 1, False),
        "copied": ("ndrange", None, False),
        "declared": ("task", None, True),
        "flat": ("task", None, True),
    }
    assert program.kernels["sized"].reqd_work_group_size == (6, 5, 1)
    assert program.warnings == ()
