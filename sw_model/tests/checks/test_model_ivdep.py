"""The check on `#pragma ivdep`."""

import re
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from model_rig import Local, line_of, load, make_job, run

from ndpipe_model import Model
from ndpipe_model.checks import dependences

SOURCE = """
#define MOVE(a) for (int i = 0; i < 8; i++) a[i + distance] = a[i] + 1;
kernel void chain(global int *a, int distance) {
    #pragma ivdep
    for (int i = 4; i < 8; i++) { // the chain
        int x = a[i]; // chain read
        a[i + distance] = x + 1; // chain write
    }
}
kernel void spaces(global int *g, local int *given, int which, int distance) {
    local int shared[16];
    int mine[16];
    struct { int n, a[16]; } record;
    struct { global int *p; } hidden = {g};
    switch (which) {
    case 0:
        #pragma ivdep
        MOVE(given) break;
    case 1:
        #pragma ivdep
        MOVE(shared) break;
    case 2:
        #pragma ivdep
        MOVE(mine) break;
    case 3:
        #pragma ivdep
        MOVE(record.a) break;
    case 4:
        #pragma ivdep
        MOVE(hidden.p) break;
    case 5:
        #pragma ivdep
        MOVE((get_global_id(0) & 1 ? given : shared))
    }
}
kernel void named(global int *a, global int *b, int distance) {
    int c[1];
    #pragma ivdep array(a) safelen(3)
    #pragma ivdep array(c)
    for (int i = 0; i < 8; i++) {
        a[i + distance] = a[i]; // through a
        b[0] += c[0];
        if (distance == 9) c[0] = i; // through c
    }
}
void add(int *sum, int x) { int few[2] = {x, x}; few[x & 1]++; *sum += few[0]; }
typedef struct { int a[2]; } Pair;
int first(Pair p) { p.a[0]++; return p.a[0]; }
kernel void honest(global int *out, global int *in) {
    int sum = 0;
    Pair pair = {{1, 2}};
    for (int pass = 0; pass < 3; pass++) {
        #pragma ivdep
        for (int i = 0; i < 4; i++) {
            int inside[2];
            for (int k = 0; k < 2; k++) { inside[k] = in[0]; out[(i + pass) % 4] += inside[k]; }
            add(&sum, i + first(pair));
            if (sum < 0) goto late;
            int bypassed[2];
            bypassed[i & 1] = i;
            late:;
        }
    }
    out[4] = sum;
}
kernel void widths(global int *words, global char *bytes, global Pair *pairs, int at) {
    int i = 0;
    #pragma ivdep
    do {
        if (i == 0) pairs[1] = pairs[0]; // the copy
        if (i == 2) words[9] = bytes[at]; // the byte
    } while (++i < 3);
}
kernel void twice(global int *a) {
    for (int pass = 0; pass < 2; pass++) {
        int i = 0;
        #pragma ivdep
        while (i < 9) { if (++i & 1) continue; a[0] += i; } // one line
    }
}
kernel void endless(global int *a) {
    #pragma ivdep
    while (1) a[0]++;
}
kernel void random(global short *a, global const int *plans) {
    int sum = 0;
    #pragma ivdep safelen(4)
    for (int i = 0; i < 12; i++) {
        global const int *at = plans + 4 * (12 * get_global_id(0) + i);
        if (at[0] >= 0) sum += a[at[0]]; // site 0
        if (at[1] >= 0) a[at[1]] = sum; // site 1
        if (at[2] >= 0) sum += ((global int *)a)[at[2] / 2]; // site 2
        if (at[3] >= 0) ((global int *)a)[at[3] / 2] = sum; // site 3
    }
}
"""


def line(marker):
    return line_of(SOURCE, marker)


def findings(kernel, *args, **sizes):
    """Those about promises. Some of the kernels also race, or read what they have not set."""
    args = [np.int32(arg) if isinstance(arg, int) else arg for arg in args]
    found = run(load(SOURCE), kernel, *args, **sizes).findings
    return tuple(finding for finding in found if finding.kind == "ivdep")


def ints(count):
    return np.zeros(count, np.int32)


def test_a_false_promise_is_reported_and_the_run_stays_sequential():
    a, read, write = ints(12), line("// chain read"), line("// chain write")
    (finding,) = findings("chain", a, 2)
    assert (finding.kind, finding.severity, finding.lines) == ("ivdep", "error", (write, read))
    assert finding.message == (
        f"#pragma ivdep on the loop at k.cl:{line('// the chain')} is false: read after write at "
        f"byte offset 24 of 'a'; iteration 0 writes it at k.cl:{write}, and iteration 2 reads it "
        f"at k.cl:{read}"
    )
    assert a[4:].tolist() == [0, 0, 1, 1, 2, 2, 0, 0]
    (finding,) = findings("chain", a, -1)
    assert finding.lines == (read, write)
    assert "write after read at byte offset 16" in finding.message
    assert findings("chain", a, 0) == findings("chain", a, 4) == ()


@pytest.mark.parametrize("size", [1, 4])
@pytest.mark.parametrize(
    ("which", "name"), list(enumerate(["given", "shared", "mine", "record", "g", "shared"]))
)
def test_every_address_space_is_checked_within_each_work_item(which, name, size):
    args = ints(16), Local(64), which
    assert findings("spaces", *args, 8, size=size, local=size) == ()
    (finding,) = findings("spaces", *args, 7, size=size, local=size)
    assert f"offset {32 if name == 'record' else 28} of '{name}'; iteration 0" in finding.message
    assert ("in work-item 0 " in finding.message) == (size > 1)


@pytest.mark.parametrize(
    ("distance", "marker"), [(2, "// through a"), (3, None), (9, "// through c")]
)
def test_safelen_and_array_narrow_the_promise(distance, marker):
    found = findings("named", ints(20), ints(1), distance)
    assert {each.lines[0] for each in found} == ({line(marker)} if marker else set())


@pytest.mark.parametrize("size", [1, 3])
def test_scalars_inner_variables_shared_reads_and_other_loops_do_not_count(size):
    assert findings("honest", ints(5), ints(1), size=size) == ()


@pytest.mark.parametrize(("at", "found"), [(7, False), (8, True), (15, True), (16, False)])
def test_accesses_of_different_widths_through_one_buffer(at, found):
    data = ints(10)
    pairs = [each.lines for each in findings("widths", data, data, data, at)]
    assert pairs == [(line("// the copy"), line("// the byte"))] * found


def test_a_pair_of_lines_is_reported_once():
    (finding,) = findings("twice", ints(1), size=2)
    assert re.search(r"iteration 1 writes .* iteration 3 reads", finding.message)


def test_a_background_jobs_findings_come_with_the_next_wait():
    program = load(SOURCE)
    model = Model(program, subnormals=False)
    model.start([replace(make_job(program, "endless", [ints(1)]), background=True)])
    counts = []
    for _ in range(2):
        model.start([job := make_job(program, "chain", [ints(12), np.int32(0)])])
        counts.append(len(model.wait(job).findings))
    assert counts == [1, 0]


def dependent_sites(plan):
    """By brute force: the sites of two accesses 1 to 3 iterations apart, with no write between."""
    history, pairs = {}, set()
    for i, site in product(range(12), range(4)):
        if (at := plan[i, site]) >= 0:
            for short in [at] if site < 2 else [at & ~1, at | 1]:
                for j, other in history.get(short, []):
                    if 0 < i - j < 4 and (site | other) & 1:
                        pairs.add(frozenset(line(f"// site {each}") for each in (site, other)))
                history[short] = [*([] if site & 1 else history.get(short, [])), (i, site)]
    return pairs


@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize("fewest_rows", [1, 1 << 16])
def test_random_accesses_agree_with_brute_force(monkeypatch, size, fewest_rows):
    monkeypatch.setattr(dependences, "_FEWEST_ROWS", fewest_rows)
    rng, counts = np.random.default_rng(size), set()
    for _ in range(25):
        plans = rng.integers(0, rng.choice([2, 8, 40]), (size, 12, 4), np.int32)
        plans[rng.random(plans.shape) < rng.random(4) ** 0.3] = -1
        found = [frozenset(each.lines) for each in findings("random", ints(20), plans, size=size)]
        assert len(set(found)) == len(found)
        assert set(found) == set().union(*map(dependent_sites, plans))
        counts.add(len(found))
    assert {0, 1, 2} <= counts
