"""What the passes make of small kernels, as printed IR."""

import textwrap

import pytest
from kernel_rig import lowered, write

from ndpipe.ir.text import to_text
from ndpipe.passes.pipeline import improve

CASES = {
    "branches become enables": (
        "kernel void k(global int *p, int a, global int *q) { if (a < 0) *p = 1; else *q = a; }",
        """
        %p.0:32 = input [arg_p]
        %a.1:32 = input [arg_a]
        %q.2:32 = input [arg_q]
        %3:1 = slice [31] %a.1
        %4:1 = xor %3, 1:1
        store [p 1x4] %p.0, %3, 1:32
        store [q 1x4] %q.2, %4, %a.1
        """,
    ),
    "a counter and a sum keep only the bits that they need": (
        """kernel void k(global uchar *p) {
            uint sum = 0;
            for (uint k = 0; k < 10; k++) sum += k;
            *p = sum;
        }""",
        """
        %p.0:32 = input [arg_p]
        %9:0 = loop 8:33, 1:1
          %sum.1:8 = carried 0:8
          %k.2:4 = carried 0:4
          %3:8 = concat %k.2, 0:4
          %sum.4:8 = add %sum.1, %3
          %5:5 = concat %k.2, 0:1
          %k.6:5 = add %5, 1:5
          %7:1 = ult %k.6, 10:5
          %8:4 = slice [0] %k.6
          next %sum.1 = %sum.4
          next %k.2 = %8
          again %7
        %sum.10:8 = result %9, %sum.4
        store [p 1x1] %p.0, 1:1, %sum.10
        """,
    ),
    "neighbouring stores merge": (
        "kernel void k(global uchar *p) { p[1] = 1; p[0] = 2; p[2] = 3; }",
        f"""
        %p.0:32 = input [arg_p]
        store [p 3x1] %p.0, 7:3, {0x030102}:24
        """,
    ),
    "no store moves past a load that may read it": (
        "kernel void k(global uchar *p, global uchar *q) { p[0] = 1; p[1] = *q; }",
        """
        %p.0:32 = input [arg_p]
        %q.1:32 = input [arg_q]
        store [p 1x1] %p.0, 1:1, 1:8
        %3:8 = load [q 1x1] %q.1, 1:1
        %4:32 = add %p.0, 1:32
        store [p 1x1] %4, 1:1, %3
        """,
    ),
    "lanes share a uniform load and merge the others": (
        """__attribute__((reqd_work_group_size(2, 1, 1), num_simd_work_items(2)))
        kernel void k(global uchar *restrict p, global uchar *q) { p[get_local_id(0)] += *q; }""",
        """
        %p.0:32 = input [arg_p]
        %q.1:32 = input [arg_q]
        %2:8 = load [q 1x1] %q.1, 1:1
        %3:16 = load [p 2x1] %p.0, 3:2
        %4:8 = slice [0] %3
        %5:8 = slice [8] %3
        %6:8 = add %4, %2
        %7:8 = add %5, %2
        %8:16 = concat %6, %7
        store [p 2x1] %p.0, 3:2, %8
        """,
    ),
    "an ID is recomputed past a barrier, and a second barrier goes": (
        """__attribute__((reqd_work_group_size(4, 1, 1)))
        kernel void k(global uchar *p) {
            local uchar s[4];
            uchar l = get_local_id(0) ^ 1;
            s[l] = 7;
            barrier(CLK_LOCAL_MEM_FENCE);
            barrier(CLK_LOCAL_MEM_FENCE);
            p[l] = s[0];
        }""",
        """
        %p.0:32 = input [arg_p]
        %1:2 = position [x]
        %l.2:2 = xor %1, 1:2
        store [s 1x1] %l.2, 1:1, 7:8
        barrier
        %5:8 = load [s 1x1] 0:2, 1:1
        %6:2 = position [x]
        %l.7:2 = xor %6, 1:2
        %l.8:32 = concat %l.7, 0:30
        %9:32 = add %p.0, %l.8
        store [p 1x1] %9, 1:1, %5
        """,
    ),
    "an array that nothing reads goes, with what feeds it": (
        "kernel void k(global uchar *p, uchar a) { uchar t[4]; t[a] = *p; *p = a; }",
        """
        %p.0:32 = input [arg_p]
        %a.1:8 = input [arg_a]
        store [p 1x1] %p.0, 1:1, %a.1
        """,
    ),
    "the guard against a zero divisor leaves nothing behind": (
        "kernel void k(global int *p, int a, int b) { *p = a / b; }",
        """
        %p.0:32 = input [arg_p]
        %a.1:32 = input [arg_a]
        %b.2:32 = input [arg_b]
        %3:64 = divide [True] %a.1, %b.2
        %4:32 = slice [0] %3
        store [p 1x4] %p.0, 1:1, %4
        """,
    ),
    "a trip count may come from a division by an unrolled counter": (
        """kernel void k(global uchar *p) {
            uchar trips = 0;
            #pragma unroll
            for (int step = 1; step < 8; step *= 2)
                #pragma unroll
                for (int k = 0; k < 8 / step; k++) trips++;
            *p = trips;
        }""",
        """
        %p.0:32 = input [arg_p]
        store [p 1x1] %p.0, 1:1, 14:8
        """,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_printed_ir(name, tmp_path):
    source, wanted = CASES[name]
    heading, body = to_text(improve(lowered(write(tmp_path, source))["k"])).split("\n", 1)
    assert heading == "kernel k"
    assert textwrap.dedent(body).strip() == textwrap.dedent(wanted).strip()
