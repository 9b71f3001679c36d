"""Races, and the results that depend on the order of work-items without one."""

import re

import numpy as np
import pytest
from model_rig import Local, load, make_job, place_of, run

from ndpipe_model import Model
from ndpipe_model.running import launch

PRELUDE = """#pragma OPENCL EXTENSION cl_intel_channels : enable
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define FENCE mem_fence(CLK_GLOBAL_MEM_FENCE)
typedef struct { int x, y; } Pair;
"""
# Each is the body of a kernel of 4 groups of 8, with the severities of its findings.
CASES = {
    "strided_stores": (
        "for (int a = 0; a < 4; a++) for (int i = 0; i < 5; i++) p[i * id + a] = id;",
        "error",
    ),
    "one_store": ("p[id / 2] = id;", "error"),
    "one_value": ("p[0] = 7;", "warning"),
    "one_value_then_read": ("t[0] = 7;\n p[id] = t[0];", "warning"),
    "one_value_a_group": ("p[0] = group;", "error"),
    "missing_barrier": ("t[l] = id;\n p[id] = t[7 - l];", "error"),
    "missing_second_barrier": ("t[l] = id; BARRIER;\n int x = t[7 - l];\n t[l] = x + 9;", "error"),
    "writer_is_the_last_reader": ("int x = p[group];\n if (l == 7) p[group] = x + 1;", "error"),
    "writer_is_the_first_reader": ("int x = p[group];\n if (l == 0) p[group] = x + 1;", "error"),
    "read_by_an_earlier_group": ("int x = p[0]; BARRIER;\n if (id == 31) p[0] = x + 1;", "error"),
    "read_by_a_later_group": ("int x = p[0]; BARRIER;\n if (id == 0) p[0] = x + 1;", "error"),
    "barrier_between_groups": ("p[id] = id + 1; BARRIER;\n q[id] = p[31 - id];", "error"),
    "byte_of_a_word": ("p[id] = 0;\n ((global char *)p)[(4 * id + 5) % 128] = 1;", "error"),
    "struct_copy": ("Pair s = {1, id}; ((global Pair *)p)[id / 2] = s;", "error"),
    "chosen_buffer": ("(id & 1 ? p : q)[id / 4] = id;", "error"),
    "volatile_counter": ("volatile global int *v = p;\n *v += id;", "error"),
    "warp_sum": (
        "volatile local int *v = t; v[l] = id; BARRIER;\n if (l < 4) v[l] += v[l + 1];",
        "error",
    ),
    "counter_reset_late": ("if (id == 9) *p = 0;\n atomic_inc(p);", "error"),
    "counter_read_early": ("atomic_inc(p);\n q[id] = *p;", "error"),
    "test_before_atomic": ("if (*p < id)\n atomic_max(p, id);", "warning"),
    "after_the_lock": ("while (atomic_xchg(p, 1)); atomic_xchg(p, 0);\n *q = id;", "error"),
    "group_copy_too_soon": (
        "t[7 - l] = id;\n event_t e = async_work_group_copy(p + 8 * group, t, 8, 0);"
        " wait_group_events(1, &e);",
        "error",
    ),
    "barriers": ("t[l] = id; BARRIER; int x = t[7 - l]; BARRIER; t[l] = x; p[id] = t[l];", ""),
    "global_barrier": ("p[id] = id; BARRIER; q[id] = p[id ^ 1];", ""),
    "own_bytes": ("((global char *)p)[id] = id; ((global char *)p)[id]++;", ""),
    "own_fields": (
        "global Pair *s = (global Pair *)p + id / 2; *(id & 1 ? &s->x : &s->y) = id;",
        "",
    ),
    "atomics": ("atomic_add(p, id); atomic_max(p + 1, id); q[atomic_inc(p + 2)] = id;", ""),
    "volatile_unlock": (
        "volatile global int *v = p; while (atomic_cmpxchg(v, 0, 1)); *q += id; FENCE; *v = 0;",
        "",
    ),
    "last_group_sums": (
        "q[id] = id; FENCE; BARRIER; if (l == 0) t[0] = atomic_inc(p) == 3; BARRIER;"
        "if (t[0]) p[1 + l] = q[l] + q[8 + l] + q[16 + l];",
        "",
    ),
}
# Likewise, with the buffers whose results depend on the order of work-items.
ORDERS = {
    "counted": ("atomic_add(p + l, id); q[id] = id;", ""),
    "own_counter": ("q[id] = atomic_add(p + id, 3);", ""),
    "by_barriers": (
        "for (int k = 0; k < 8; k++) { if (k == l) q[id] = atomic_inc(p + group); BARRIER; }",
        "",
    ),
    "ticket_as_value": ("q[id] = atomic_inc(p);", "q"),
    "ticket_as_address": ("q[atomic_inc(p)] = id;", "q"),
    "ticket_in_a_branch": ("if (atomic_inc(p) == 0) q[id] = 1; r[id] = 2;", "q"),
    "ticket_through_memory": ("t[l] = atomic_inc(p); BARRIER; r[id] = t[7 - l];", "r"),
    "exchanged": ("atomic_xchg(p, id);", "p"),
    "mixed": ("atomic_add(p, 3); atomic_xor(p, id);", "p"),
    "list_under_a_lock": ("while (atomic_xchg(p, 1)); r[(*q)++] = id; atomic_xchg(p, 0);", "pqr"),
}
SOURCE = PRELUDE + "".join(
    f"""kernel void {name}(global int *p, global int *q, global int *r, local int *t) {{
    int id = get_global_id(0), l = get_local_id(0), group = get_group_id(0); {body}
    /* {name} */
}}
"""
    for name, (body, _) in (CASES | ORDERS).items()
)
# A kernel that uses a channel runs its work-items one by one.
ONE_BY_ONE = re.sub(
    r"/\* (\w+) \*/", r"if (id < 0) write_channel_intel(to_\1, 0);", SOURCE
).replace(
    PRELUDE,
    PRELUDE
    + "".join(f'channel int to_{name} __attribute__((io("{name}")));' for name in CASES | ORDERS),
)
WORDED = """#pragma OPENCL EXTENSION cl_intel_channels : enable
channel int ask, reply, out __attribute__((io("out"))), log_ __attribute__((io("log")));
kernel void tiles(global int *p) {
    local int tile[4][4];
    int x = get_local_id(0), y = get_local_id(1);
    tile[y][x] = x; // write
    p[4 * y + x] = tile[x][y]; // read
}
kernel void scratch(global int *area, global int *sums) {
    global int *mine = area + get_global_id(0) % 16 * 100;
    for (int i = 0; i < 100; i++) mine[i] = get_global_id(0) + i;
    for (int i = 0; i < 100; i++) sums[get_global_id(0)] += mine[i];
}
kernel void tickets(global int *p) {
    write_channel_intel(out, atomic_inc(p));
    write_channel_intel(log_, (int)sqrt((float)get_global_id(0)));
}
kernel void client(global int *p, global int *q) {
    *p += read_channel_intel(reply);
    write_channel_intel(ask, 1);
    q[0] = get_global_id(0); // late
}
kernel void server(int n) {
    for (int i = 0; i < n; i++) { write_channel_intel(reply, i); read_channel_intel(ask); }
}
"""


def run_together(source, *calls):
    """Each call is a kernel, its arguments and its sizes. Gives the model, jobs and findings."""
    program = load(source)
    model = Model(program, subnormals=False)
    jobs = [make_job(program, kernel, args, **sizes) for kernel, args, sizes in calls]
    model.start(jobs)
    return model, jobs, [finding for job in jobs for finding in model.wait(job).findings]


def run_case(name, source=SOURCE):
    args = [np.zeros(256, np.int32) for _ in range(3)] + [Local(32)]
    return run_together(source, (name, args, {"size": 32, "local": 8}))


@pytest.mark.parametrize("batch", [1, 8, 8192])
@pytest.mark.parametrize("name", CASES)
def test_races_are_found_and_nothing_else(name, batch, monkeypatch):
    monkeypatch.setattr(launch, "BATCH_ITEMS", batch)
    *_, findings = run_case(name, ONE_BY_ONE if batch == 1 else SOURCE)
    if batch == 1 and CASES[name][1]:  # A reader that comes first finds nothing there yet.
        findings = [finding for finding in findings if finding.kind != "uninitialised"]
    assert {finding.kind for finding in findings} <= {"race"}
    assert min((finding.severity for finding in findings), default="") == CASES[name][1]
    assert len({frozenset(finding.lines) for finding in findings}) == len(findings)


@pytest.mark.parametrize("name", ORDERS)
def test_buffers_that_depend_on_the_order_of_atomics(name):
    model, (job,), findings = run_case(name)
    open_ = [each.name for each in job.buffers if model.order_dependence(each.address)]
    assert ("".join(open_), findings) == (ORDERS[name][1], [])


def test_a_race_names_both_work_items_both_lines_and_the_element():
    outcome = run(load(WORDED), "tiles", np.zeros(16, np.int32), size=(4, 4), local=(4, 4))
    write, read = (place_of(WORDED, marker)[:-1] for marker in ("// write", "// read"))
    (finding,) = outcome.findings
    assert finding.lines == (6, 7)
    assert finding.message == (
        "race on 'tile[1][0]' in local memory: "
        f"work-item (0, 1) (group (0, 0), local ID (0, 1)) writes it at {write}, and "
        f"work-item (1, 0) (group (0, 0), local ID (1, 0)) reads it at {read}. "
        "Put a barrier between them, or give each work-item its own address."
    )


def test_a_shared_scratch_area_is_to_become_a_private_array():
    area, sums = np.zeros(2000, np.int32), np.zeros(64, np.int32)
    findings = run(load(WORDED), "scratch", area, sums, size=64, local=8).findings
    assert [finding.lines for finding in findings] == [(11, 11), (11, 12)]
    for finding in findings:
        assert "'area' (6,400 bytes in all)" in finding.message
        assert "private array of 400 bytes" in finding.message


def test_channels_order_only_what_lies_between_them():
    arrays = [np.zeros(1, np.int32), np.zeros(1, np.int32)]
    calls = ("client", arrays, {"size": 4, "local": 2}), ("server", [np.int32(4)], {})
    *_, (finding,) = run_together(WORDED, *calls)
    assert "'q[0]'" in finding.message
    assert place_of(WORDED, "// late")[:-1] in finding.message


def test_a_stream_knows_the_atomics_and_calls_that_reach_it():
    model, *_ = run_together(WORDED, ("tickets", [np.zeros(1, np.int32)], {"size": 4, "local": 4}))
    assert model.order_dependence("out") == "the atomic at k.cl:15"
    assert model.order_dependence("log") is None
    reaching = [model.calls_reaching(id, lambda call: call.name == "sqrt") for id in ("out", "log")]
    assert reaching == [set(), {("sqrt", ("float32",))}]
