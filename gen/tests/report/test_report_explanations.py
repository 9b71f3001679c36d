"""The report and the profile name the true cause, in the user's own words."""

import numpy as np
import pytest
from kernel_rig import build, write

from ndpipe import Launch

SCATTER = """kernel void k(global uchar2 *restrict at, global int *restrict out, int n) {{
    local int t[256];
    for (int i = 0; i < n; i++) {{
        {}t[at[i].x] = i;
        {}t[at[i].y] = -i;
    }}
    *out = t[n & 255];
}}"""


def loops(folder, text):
    return build(write(folder, text)).report["kernels"]["k"]["loops"]


def test_turns_at_a_ram_port_count_in_the_ii(tmp_path):
    (loop,) = loops(tmp_path, SCATTER.format("", ""))
    assert loop["ii"] == 2
    assert loop["reason"] == "2 stores take turns at one port of 't' (line 4, line 5)."
    assert [link["cycles"] for link in loop["chain"]] == [1, 1]


def test_turns_that_the_data_decides_are_named_beside_the_ii(tmp_path):
    (loop,) = loops(tmp_path, SCATTER.format("if (at[i].y & 1) ", "if (at[i].x & 1) "))
    assert loop["ii"] == 1
    assert "takes 2 cycles or more if 2 stores meet at one port of 't'" in loop["reason"]


def test_a_wait_for_a_volatile_access_says_so(tmp_path):
    text = """kernel void k(global volatile int *flag, global int *restrict out, int n) {
        for (int i = 0; i < n; i++) flag[9] = out[i] = *flag;
    }"""
    (loop,) = loops(tmp_path, text)
    assert "waits for the last one's `volatile`" in loop["reason"]
    assert all(dependence["volatile"] for dependence in loop["dependences"])


def test_a_sliding_load_takes_the_bus_only_for_what_is_new(tmp_path):
    text = """kernel void k(global int *restrict a, global int *restrict out, int n) {
        for (int i = 0; i < n; i++) out[i] = a[i] ^ a[i + 1] ^ a[i + 2] ^ a[i + 3] ^ a[i + 4];
    }"""
    assert [loop["ii"] for loop in loops(tmp_path, text)] == [1]


@pytest.mark.parametrize(
    ("inner", "line", "words"), [(4, 3, "line 5 drain"), (2000, 5, "full rate")]
)
def test_an_outer_loop_that_waits_for_its_inner_one_takes_the_blame(inner, line, words, tmp_path):
    text = """kernel void k(global int *restrict a, int outer, int inner) {
        int key = 1;
        for (int i = 0; i < outer; i++) {
            int sum = 0;
            for (int j = 0; j < inner; j++) sum += (key ^ j) >> 1;
            key = sum / (i + 1);
        }
        *a = key;
    }"""
    launch = Launch("k", [np.zeros(1, np.int32), np.int32(1 + 200 // inner), np.int32(inner)])
    result = build(write(tmp_path, text)).run(launch, engine="icarus", profile=True)
    found = result.profile["bottleneck"]
    assert found["line"] == line
    assert words in found["sentence"]


def test_an_inner_loops_promise_does_not_reach_the_loop_around_it(tmp_path):
    """Both loops end at one branch, as the last outer iteration is known to skip the inner loop."""
    text = """kernel void k(global int *restrict m) {
        for (int i = 0; i < 40; i++) {
            m[i] += m[99];
            #pragma ivdep
            for (int j = i + 1; j < 40; j++) m[j] += m[i];
        }
    }"""
    (outer,) = (loop for loop in loops(tmp_path, text) if loop["inside"] is None)
    assert outer["dependences"]
