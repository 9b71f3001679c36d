"""What the report says of a loop's dependences, and what each pragma changes."""

import re
from itertools import product

import numpy as np
import pytest
from kernel_rig import build, line_of, write

import ndpipe
from ndpipe.compiler import compile_source
from ndpipe.options import parse_options

KERNELS = """
#define KERNEL(name) kernel void name(global int *a, global int *b, global int *restrict r, \\
                                      global float *restrict f, int n, int m)
#define EACH(i, count) for (int i = 0; i < (count); i++)
KERNEL(copy) {
    EACH(i, n) {
        int v = a[i];  // the load
        b[i] = v;  // the store
    }
}
KERNEL(restricted) { EACH(i, n) r[i] = a[i] + b[i + m]; }
KERNEL(spaces) { local int t[64]; EACH(i, n) t[i & 63] = a[i] + a[i + 1]; *r = t[m]; }
KERNEL(in_place) { EACH(i, n) a[i] += 1; }
KERNEL(odd_and_even) { EACH(i, n) a[2 * i] = a[2 * i + 3]; }
KERNEL(ahead) { EACH(i, n) a[i + 40] = a[i]; }
KERNEL(vectors_ahead) { EACH(i, n) vstore2(vload2(i, a), i + 40, a); }
KERNEL(behind) { EACH(i, n) a[i] = a[i + 5]; }
KERNEL(falling) { for (int i = n; i >= 0; i--) a[i] = a[i + 40]; }
KERNEL(near) { EACH(i, n) a[i + 3] = a[i] + 1; }
KERNEL(total) { EACH(i, n) *r += a[i]; }
KERNEL(near_sometimes) { EACH(i, n) if (r[i]) a[i + 3] = a[i] + 1; }
KERNEL(two_stores) { EACH(i, n) { a[i] = i; a[i + m] = 1; } }
KERNEL(indirect) { EACH(i, n) a[b[i]] += 1; }
KERNEL(twice_indirect) { EACH(i, n) a[b[b[i]]] += 1; }
KERNEL(chained) { EACH(i, n) a[a[a[i]]] += 1; }
KERNEL(promised) {
#pragma ivdep
    EACH(i, n) b[i] = a[i];
}
KERNEL(promised_unrolled) {
#pragma ivdep
#pragma unroll 2
    EACH(i, n) b[i] = a[i];
}
KERNEL(one_array) {
#pragma ivdep array(r)
    EACH(i, n) { r[i + m] = r[i]; a[i + m] = a[i]; }
}
KERNEL(far) {
#pragma ivdep safelen(1000)
    EACH(i, n) a[i + m] = a[i];
}
KERNEL(far_unrolled) {
#pragma ivdep safelen(1002)
#pragma unroll 4
    EACH(i, n) a[i + m] = a[i];
}
KERNEL(not_far) {
#pragma ivdep safelen(8)
    EACH(i, n) a[i + m] = a[i];
}
KERNEL(on_chip) {
    float t[64];
    EACH(i, 64) t[i] = f[i];
#pragma ivdep safelen(16)
    EACH(i, n) t[r[i]] += 1;
    *f = t[m];
}
KERNEL(outer_only) {
#pragma ivdep
    EACH(i, n)
        EACH(j, m) a[i * n + j + n] = a[i * n + j];
}
KERNEL(own_array) {
#pragma ivdep
    EACH(i, n) {
        int t[8];
        EACH(j, m) t[j & 7] = i + j;
        a[i] = t[a[i] & 7];
    }
}
KERNEL(met) {
#pragma ii 1
    EACH(i, n) r[i] = a[i];
}
KERNEL(slower) {
#pragma ii 20
    EACH(i, n) *f += i;
}
KERNEL(rows) {
    EACH(i, n) {
        float s = 0;
        EACH(j, m) s += j;
        f[i] = s;
    }
}
KERNEL(two_rows) {
    EACH(i, n) {
        float s = 0;
#pragma max_interleaving 2
        EACH(j, m) s += j;
        f[i] = s;
    }
}
KERNEL(search) { int i = 0; while (a[i]) i++; *r = i; }
KERNEL(short_search) {
    int i = 0;
#pragma speculated_iterations 9
    while (a[i]) i++;
    *r = i;
}
KERNEL(plain_search) {
    int i = 0;
#pragma speculated_iterations 0
    while (((global volatile int *)a)[i]) i++;  // so that no cache shortens the wait
    *r = i;
}
KERNEL(apart) {
#pragma loop_coalesce
    EACH(i, n) EACH(j, m) r[i * m + j] = j;
#pragma nofusion
    EACH(i, n) f[i] = 0;
}
"""
RAW, WAR, WAW = "read after write", "write after read", "write after write"


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return write(tmp_path_factory.mktemp("pragmas"), KERNELS)


@pytest.fixture(scope="module")
def loops(source):
    return {name: kernel["loops"] for name, kernel in build(source).report["kernels"].items()}


def summary(loop):
    return {(d["kind"], d["distance"], d["kept_by"]) for d in loop["dependences"]}


def checked(loop):
    return {d["through"] for d in loop["dependences"] if d["kept_by"] == "address check"}


def test_a_dependence_has_its_kind_both_lines_and_its_cost(source, loops):
    load, store = line_of(source, "the load"), line_of(source, "the store")
    found = {d["kind"]: d for d in loops["copy"][0]["dependences"]}
    assert {kind: (d["from_line"], d["to_line"], d["cost"]) for kind, d in found.items()} == {
        RAW: (store, load, 1),
        WAR: (load, store, 1),
    }
    assert found[RAW]["cost_on_conflict"] > 64  # a load, then a store


@pytest.mark.parametrize(
    "name",
    ["restricted", "spaces", "in_place", "odd_and_even", "near", "promised", "promised_unrolled"],
)
def test_a_loop_with_no_dependence_through_memory(loops, name):
    assert [(loop["ii"], loop["dependences"]) for loop in loops[name]] == [(1, [])]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ahead", (RAW, 40, "forwarding")),
        ("falling", (RAW, 40, "forwarding")),
        ("behind", (WAR, 5, "pipeline order")),
        ("near_sometimes", (RAW, 3, "forwarding")),
        ("vectors_ahead", (RAW, 40, "window")),
        ("two_stores", (WAW, None, "shared store unit")),
    ],
)
def test_the_only_dependence_and_its_distance(loops, name, expected):
    assert summary(loops[name][0]) == {expected}


def test_the_costliest_dependence_sets_the_ii(loops):
    for name in ("vectors_ahead", "chained"):
        (loop,) = loops[name]
        assert loop["ii"] == max(d["cost"] for d in loop["dependences"]) > 1


def test_a_wait_that_restrict_would_end_is_left_to_the_launch(loops):
    (loop,) = loops["twice_indirect"]
    assert loop["ii"] == 1 and (RAW, None, "test at launch") in summary(loop)


def test_updates_in_place_wait_for_no_memory(loops):
    (total,), (indirect,) = loops["total"], loops["indirect"]
    assert (total["ii"], total["dependences"]) == (1, [])
    assert indirect["ii"] == 1 and (RAW, None, "update cache") in summary(indirect)


def test_ivdep_for_one_array_leaves_the_others_checked(loops):
    assert checked(loops["one_array"][0]) == {"a"}


def test_safelen_counts_the_iterations_of_the_source(loops):
    assert (RAW, 1000, "window") in summary(loops["far"][0])
    assert (RAW, 250, "window") in summary(loops["far_unrolled"][0])


def test_a_safelen_shorter_than_a_trip_to_memory_does_not_slow_the_loop(loops):
    (loop,) = loops["not_far"]
    assert (loop["ii"], checked(loop)) == (1, {"a"})


def test_safelen_on_chip_needs_no_check(loops):
    loop = loops["on_chip"][1]
    assert loop["ii"] == 1 and (RAW, 16, "interlock") in summary(loop)


def test_ivdep_says_nothing_of_an_inner_loop(loops):
    outer, inner = loops["outer_only"]
    assert not outer["dependences"] and checked(inner) == {"a"}


def test_ivdep_says_nothing_of_an_array_declared_inside_its_loop(loops):
    assert {d["through"] for d in loops["own_array"][0]["dependences"]} == {"t"}


def test_ii_is_met_or_relaxed(loops):
    assert [loops[name][0]["ii"] for name in ("met", "slower")] == [1, 20]


def test_max_interleaving_leaves_some_of_a_recurrence_unfilled(loops):
    free, held = loops["rows"][1], loops["two_rows"][1]
    assert free["ii"] == 1 and free["interleaving"] >= free["recurrence"] > 2
    assert (held["interleaving"], held["ii"]) == (2, -(-held["recurrence"] // 2))


def test_speculated_iterations_divide_the_wait_for_the_exit_test(loops):
    free, short, plain = (loops[name][0] for name in ("search", "short_search", "plain_search"))
    assert (short["speculated_iterations"], plain["speculated_iterations"]) == (9, 0)
    assert free["ii"] == 1 and short["ii"] == pytest.approx(plain["ii"] / 10, abs=1)


def test_loops_are_neither_coalesced_nor_fused(source, loops):
    assert len(loops["apart"]) == 3
    (warning,) = build(source, "--kernel=apart").warnings
    assert "`#pragma loop_coalesce` is ignored" in warning


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("x += i;\nx = a[x];", r"value of 'x' is computed \(line 6\)"),
        ("int2 v = vload2(i, a);\nvstore2(v, i + 20, a);", r"read after write \(lines 5 and 6\)"),
        ("int v = a[a[i]];\na[v] = i;", r"read after write \(lines 5 and 6\)"),
        ("x += i;\nif (a[x]) break;", r"exit test .* \(line 6\)"),
    ],
)
def test_an_unmet_ii_is_a_warning_that_names_the_cause(tmp_path, body, cause):
    text = f"""kernel void k(global int *a, global float *restrict f, int n) {{
        float s = 0; int x = 0;
        #pragma ii 1
        for (int i = 0; i < n; i++) {{
        {body} }}
        *f = s + x; }}"""
    (warning,) = build(write(tmp_path, text)).warnings
    assert re.search(rf":4:.*`#pragma ii 1` cannot be met.*{cause}", warning)


@pytest.mark.parametrize(
    ("step", "clocks"),
    [
        ("s += f[i];", range(15, 45)),
        ("x = (x + a[i] ^ x >> 3) + (x < a[i]) + (x >> a[i]);", range(50, 125)),
    ],
)
def test_a_recurrence_that_misses_its_ii_lowers_the_clock(tmp_path, step, clocks):
    text = f"""kernel void k(global int *restrict a, global float *restrict f, int n) {{
        float s = 0; int x = 0;
        #pragma ii 1
        for (int i = 0; i < n; i++) {step}
        *f = s + x; }}"""
    design = build(write(tmp_path, text))
    (warning,) = design.warnings
    assert (clock := design.manifest["clock_mhz"]) in clocks
    assert f":4:9: warning: `#pragma ii 1` lowers the design's clock to {clock} MHz" in warning
    args = [np.arange(200, dtype=np.int32), np.arange(200, dtype=np.float32) / 3, np.int32(200)]
    assert design.run(ndpipe.Launch("k", args), engine="icarus", check=True).cycles < 400


def test_ivdep_takes_the_check_out_of_the_verilog(tmp_path):
    def verilog(pragma):
        loop = "for (int i = 0; i < n; i++) b[i] = a[i];"
        text = f"kernel void k(global int *a, global int *b, int n) {{\n{pragma}\n{loop} }}"
        return compile_source(write(tmp_path, text), parse_options([])).hardware().verilog

    assert "_dependence_checker_" in verilog("")
    assert "_dependence_checker_" not in verilog("#pragma ivdep")


PROMISES = """
kernel void in_global(global float *a, int n, int distance) {
#pragma ivdep safelen(SAFE)
#pragma unroll 2
    for (int i = 0; i < n; i++) a[i + distance] = a[i] + 1;
}
kernel void on_chip(global float *a, int n, int distance) {
    float t[2048];
    for (int i = 0; i < distance; i++) t[i] = a[i];
#pragma ivdep safelen(SAFE)
    for (int i = 0; i < n; i++) t[i + distance] = t[i] + 1;
    for (int i = 0; i < n + distance; i++) a[i] = t[i];
}
"""


@pytest.mark.slow
@pytest.mark.parametrize("safe", [5, 401])
def test_a_dependence_at_exactly_the_promised_distance_is_kept(tmp_path, safe):
    with build(write(tmp_path, PROMISES), f"-DSAFE={safe}").open(memory="hostile") as device:
        for name, distance in product(("in_global", "on_chip"), (safe, safe + 1)):
            n = 3 * distance + 1
            a, places = np.arange(n + distance, dtype=np.float32), np.arange(n + distance)
            device.run(ndpipe.Launch(name, [a, n, distance]))
            assert a.tolist() == (places % distance + places // distance).tolist()
