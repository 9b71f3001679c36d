"""Each loop pragma reaches its loop as metadata, or gets an error or a warning at its line."""

import pytest
from frontend_rig import all_instructions, optimise, warning_heads

from ndpipe.errors import Location
from ndpipe.frontend.calls import instructions


def hints(module):
    """Each loop's place and ndpipe's properties of it, inner loops first."""
    return [
        (
            each.loop.location,
            {
                k.removeprefix("ndpipe."): v
                for k, v in each.loop.properties.items()
                if k.startswith("ndpipe.")
            },
        )
        for each in all_instructions(module)
        if each.loop
    ]


def by_line(module):
    return {location.line: properties for location, properties in hints(module)}


def test_every_pragma_reaches_its_loop_and_survives_opt(load_text):
    program = load_text("""
        #define N (1 + 2)
        enum { TWO = 2 };
        kernel void k(global int *p, int n) {
            const int four = 4;
            #pragma ii N * TWO // a comment
            #pragma max_concurrency four
            #pragma max_interleaving 0
            #pragma speculated_iterations sizeof(short)
            #pragma loop_coalesce
            for (int i = 0; i < n; i++)
                #pragma disable_loop_pipelining
                #pragma nofusion
                #pragma ivdep
                while (p[i] > 9) p[i] /= 3;
            #pragma loop_coalesce 2
            #pragma unroll TWO
            again:
            #pragma ivdep safelen(N + \\
                                  5)
            for (int i = 0; i < 64; i++) p[i]++;
            if (n == 1)
                #pragma II 2
                do p[0]--; while (p[0] > p[1]);
            else
                p[2] = 7;
        }
    """)
    expected = {
        Location("k.cl", 10, 5): {
            "ii": 6,
            "max_concurrency": 4,
            "max_interleaving": 0,
            "speculated_iterations": 2,
            "loop_coalesce": None,
        },
        Location("k.cl", 14, 9): {"disable_loop_pipelining": None, "nofusion": None, "ivdep": None},
        Location("k.cl", 20, 5): {"loop_coalesce": 2, "ivdep": 8},
        Location("k.cl", 23, 9): {"ii": 2},
    }
    assert dict(hints(program.module)) == expected
    assert program.warnings == ()
    assert "loop_hint(" not in program.text
    passes = "always-inline,function(sroa,simplifycfg,loop(loop-rotate),loop-unroll,simplifycfg)"
    module = optimise(program.text, passes)
    assert dict(hints(module)) == expected
    stores = [each for each in instructions(module.functions["k"]) if each.opcode == "store"]
    assert sorted(each.location.line for each in stores) == [14, 20, 20, 23, 25]


def test_pragmas_in_macros(load_text):
    program = load_text("""
        #define PRAGMA(words) _Pragma(#words)
        #define EACH(i) for (int i = 0; i < 8; i++)
        #define NEST(n) PRAGMA(ii n) EACH(a) EACH(b) PRAGMA(ivdep) EACH(c)
        kernel void k(global int *p) {
            NEST(3) p[a + b + c]++;
            switch (*p) {
                PRAGMA(ii 4) case 1: __attribute__((opencl_unroll_hint(2))) EACH(i) p[i]--;
            }
        #if 0
            #pragma ii 5
        #endif
            EACH(i) p[i]++;
        }
    """)
    assert [(location.line, found) for location, found in hints(program.module)] == [
        (5, {"ivdep": None}),
        (5, {}),
        (5, {"ii": 3}),
        (7, {"ii": 4}),
        (12, {}),
    ]
    assert '"llvm.loop.unroll.count", i32 2' in program.text
    assert program.warnings == ()


def test_arrays_are_resolved_to_what_they_are_based_on(load_text):
    program = load_text("""
        #define LOOP for (int i = 0; i < 8; i++)
        void bump(global int *to) {
            #pragma ivdep array(to)
            LOOP to[i]++;
        }
        kernel void k(global int *p, global int *q, int n) {
            local int tile[8][8];
            int own[8], *rest = own + n;
            bump(q + 1); bump(q);
            #pragma ivdep array(p) safelen(4)
            #pragma ivdep safelen(9) array(p)
            #pragma ivdep array(tile) array(rest)
            LOOP p[i] = tile[i][n] + rest[i];
        }
    """)
    assert by_line(program.module) == {
        4: {"ivdep.q": None},
        13: {"ivdep.p": 9, "ivdep.tile": None, "ivdep.own": None},
    }
    assert [arg.access for arg in program.kernels["k"].args] == ["write", "read_write", "none"]
    assert program.warnings == ()


def test_a_promise_that_might_reach_other_memory_is_dropped(load_text):
    program = load_text("""
        #define LOOP for (int i = 0; i < 8; i++)
        void bump(global int *to) {
            #pragma ivdep array(to)
            LOOP to[i]++;
        }
        void mix(global int *to) {
            int p[8] = {};
            #pragma ivdep array(p)
            LOOP to[p[i]]++;
        }
        kernel void k(global int *p, global int *q, int n) {
            struct { int a[8], b[8]; } s;
            bump(p); bump(q); mix(p);
            #pragma ivdep array(s.a)
            #pragma ivdep array(n)
            LOOP s.a[i] = s.b[n]++;
        }
    """)
    assert by_line(program.module) == {4: {}, 9: {}, 16: {}}
    assert [
        line.split(" warning: pragma 'ivdep' is ignored: ") for line in warning_heads(program)
    ] == [
        ["k.cl:3:13:", "'to' may point into 'p' or 'q'"],
        ["k.cl:8:13:", "the loop uses two different things named 'p'"],
        ["k.cl:14:13:", "the loop also writes other parts of what holds 's.a'"],
        ["k.cl:15:13:", "'n' is not an array, or a pointer into an array or a buffer"],
    ]


def test_a_promise_may_name_a_member_or_a_pointer_to_several_arrays(load_text):
    program = load_text("""
        #define LOOP for (int i = 0; i < 8; i++)
        typedef struct { int a[8], b[8]; } Two;
        kernel void k(global Two *p, global int *q, int n) {
            Two s[2];
            struct { global int *to; } box = {q};
            #pragma ivdep array(s[n].b) array(p->a) safelen(2)
            LOOP { s[n].b[i] += s[n].a[i]; p->a[i] = p->b[n]; }
            int ping[8], pong[8], *either = n ? ping : pong;
            #pragma ivdep array(either)
            #pragma ivdep array(box.to)
            LOOP box.to[i] += either[i]++;
        }
    """)
    assert by_line(program.module) == {
        7: {"ivdep.s": 2, "ivdep.p": 2},
        11: {"ivdep.ping": None, "ivdep.pong": None, "ivdep.q": None},
    }
    assert program.warnings == ()


def test_pragmas_with_no_loop(load_text):
    program = load_text("""
        #pragma ivdep
        kernel void k(global int *p) {
            #pragma ii 2
            if (*p) for (int i = 0; i < 8; i++) p[i]++;
            #pragma nofusion
        }
        #pragma unroll
    """)
    assert by_line(program.module) == {4: {}}
    assert warning_heads(program) == [
        f"k.cl:{place}: warning: pragma '{name}' is ignored: no loop follows it"
        for place, name in (
            ("1:9", "ivdep"),
            ("3:13", "ii"),
            ("5:13", "nofusion"),
            ("7:9", "unroll"),
        )
    ]


@pytest.mark.parametrize(
    ("pragma", "what"),
    [
        ("ii", "pragma 'ii' needs a number"),
        ("ii 0", "pragma 'ii' takes a whole number from 1, not 0"),
        ("ii n", "pragma 'ii' has a bad argument: expression is not an integer constant"),
        ("ii 1.5f", "must have integer type"),
        ("ii 1) + (2", "takes a constant expression"),
        ("ii 1 2", "has a bad argument"),
        ("ii 2\n#pragma ii 3", "given twice"),
        ("max_concurrency -1", "from 0, not -1"),
        ("nofusion 2", "takes no argument"),
        ("ivdep safelen(1L << 40)", "safelen takes a whole number below"),
        ("ivdep 4", "takes safelen(N) and array(A), not `4`"),
        ("ivdep array(nothing)", "undeclared identifier 'nothing'"),
    ],
)
def test_bad_pragmas(refusal, pragma, what):
    message = refusal(f"kernel void k(int n) {{\n#pragma {pragma}\nwhile (n--); }}")
    assert message.startswith(f"k.cl:{2 + pragma.count('#')}:9: error: ")
    assert what in message.splitlines()[0]
    assert message.count("error:") == 1
