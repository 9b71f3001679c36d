"""Atomics, locks, group copies and printf."""

import operator
from dataclasses import replace

import numpy as np
import pytest
from model_rig import load, make_job, place_of, run

from ndpipe.errors import RunError
from ndpipe_model import Model

OPERATIONS = {
    "add": operator.add,
    "sub": operator.sub,
    "xchg": lambda old, x: x,
    "min": min,
    "max": max,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "inc": lambda old, x: old + 1,
    "dec": lambda old, x: old - 1,
    "cmpxchg": lambda old, x: x + 1 if old == x else old,
}
TYPES = {"int": np.int32, "uint": np.uint32, "long": np.int64, "ulong": np.uint64}
ATOMICS = "".join(
    f"""
kernel void {name}_{type}(global {type} *a, global {type} *b, global const int *at,
                          global {type} *x) {{
    int i = get_global_id(0);
    x[i] = {"atom" if "long" in type else "atomic"}_{name}((at[i] & 8 ? b : a) + (at[i] & 7)
        {dict(inc="", dec="", cmpxchg=", x[i], x[i] + 1").get(name, ", x[i]")});
}}"""
    for name in OPERATIONS
    for type in TYPES
)
SOURCE = """
void lock(volatile global int *p) { while (atomic_cmpxchg(p, 0, 1) != 0); }
kernel void locked(global int *mutex, global int *count, global int *out, int rounds) {
    local int total;
    if (get_local_id(0) == 0) total = 0;
    for (int k = 0; k < rounds; k++) {
        barrier(CLK_LOCAL_MEM_FENCE);
        lock(mutex);
        *count += 1;
        total += 1;
        mem_fence(CLK_GLOBAL_MEM_FENCE | CLK_LOCAL_MEM_FENCE);
        atomic_xchg(mutex, 0);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    out[get_global_id(0)] = total;
}
kernel void relay(volatile global int *turn, global int *sum) {
    int me = get_global_size(0) - 1 - get_global_id(0);
    while (*turn != me);
    *sum = *sum * 3 + me;
    mem_fence(CLK_GLOBAL_MEM_FENCE);
    *turn = me + 1;
}
kernel void never_unlocked(global int *mutex) {
    while (atomic_xchg(mutex, 1)); // stuck
}
kernel void parted(global int *mutex) {
    lock(mutex);
    atomic_xchg(mutex, 0);
    if (get_local_id(0) != 2) barrier(CLK_LOCAL_MEM_FENCE); // parted
}
kernel void float_sum(global float *sum, global float *last) {
    union { uint u; float f; } old, new;
    do {
        old.f = *sum;
        new.f = old.f + get_global_id(0);
    } while (atomic_cmpxchg((global uint *)sum, old.u, new.u) != old.u);
    atomic_xchg(last, 2.5f);
}
kernel void copies(global const short3 *in, global short3 *out, int n) {
    local short3 tile[16];
    size_t group = get_group_id(0);
    prefetch(in, n);
    event_t events[2];
    events[0] = async_work_group_strided_copy(tile, in + group, n, 2, 0);
    wait_group_events(1, events);
    events[1] = async_work_group_copy(out + group * n, tile, n, 0);
    events[1] = async_work_group_strided_copy(out + 2 * n + group, tile, n, 2, events[1]);
    wait_group_events(1, events + 1);
}
constant int low[2] = {1, 2}, high[2] = {3, 4};
constant int *constant tables[2] = {high + 1, low};
kernel void pointer_tables(global int *out) {
    local int a[4], b[4];
    local int *both[2] = {a, b + 1};
    int i = get_local_id(0);
    both[i][i] = *tables[i];
    barrier(CLK_LOCAL_MEM_FENCE);
    out[i] = i ? a[0] : b[2];
}
kernel void talk(global int *out) {
    int i = get_global_id(0);
    out[i] = printf("%d%% %s %v2hd", i, i ? "yes" : "no", (short2)(i, 7));
}
"""


@pytest.mark.parametrize("type", TYPES)
@pytest.mark.parametrize("name", OPERATIONS)
def test_atomics_act_as_if_work_items_took_turns(name, type):
    rng, dtype = np.random.default_rng(1), TYPES[type]
    for n in (1, 200):
        span = 2 if name == "cmpxchg" else 2**62
        cells, x = (rng.integers(-span, span, count).astype(dtype) for count in (16, n))
        at = rng.integers(0, 16, n, np.int32)
        expected, olds = cells.copy(), x.copy()
        for i in range(n):
            olds[i] = expected[at[i]]
            new = OPERATIONS[name](int(olds[i]), int(x[i]))
            expected[at[i]] = np.array(new % 2**64, np.uint64).astype(dtype)
        run(load(ATOMICS), f"{name}_{type}", cells[:8], cells[8:], at, x, size=n)
        assert (cells == expected).all()
        assert (x == olds).all()


def test_a_lock_is_handed_round_between_barriers():
    mutex, count, out = (np.zeros(n, np.int32) for n in (1, 1, 24))
    outcome = run(load(SOURCE), "locked", mutex, count, out, np.int32(3), size=24, local=8)
    assert (mutex[0], count[0], set(out), outcome.findings) == (0, 72, {24}, ())


def test_a_work_item_may_wait_for_a_later_one():
    turn, total = np.zeros(1, np.int32), np.zeros(1, np.int32)
    assert not run(load(SOURCE), "relay", turn, total, size=12, local=4).findings
    assert total[0] == sum(me * 3 ** (11 - me) for me in range(12))


def test_a_lock_that_is_never_released_is_a_deadlock():
    with pytest.raises(RunError, match=place_of(SOURCE, "// stuck") + ".*spinning on an atomic"):
        run(load(SOURCE), "never_unlocked", np.zeros(1, np.int32), size=4, local=4)


def test_divergence_is_found_after_a_lock():
    with pytest.raises(RunError, match=place_of(SOURCE, "// parted") + ".*3 of the 4"):
        run(load(SOURCE), "parted", np.zeros(1, np.int32), size=8, local=4)


def test_a_float_is_summed_by_compare_and_exchange():
    total, last = np.zeros(1, np.float32), np.zeros(1, np.float32)
    assert not run(load(SOURCE), "float_sum", total, last, size=100, local=10).findings
    assert (total[0], last[0]) == (4950, 2.5)


@pytest.mark.parametrize("local", [(1, 1), (2, 3), (16, 1)])
def test_group_copies(local):
    data, out = np.arange(88, dtype=np.int16).reshape(22, 4), np.zeros((44, 4), np.int16)
    size = (2 * local[0], local[1])
    outcome = run(load(SOURCE), "copies", data, out, np.int32(11), size=size, local=local)
    assert (out == np.concatenate([data[::2], data[1::2], data])).all()
    assert not outcome.findings


def test_tables_of_pointers():
    out = np.zeros(2, np.int32)
    run(load(SOURCE), "pointer_tables", out, size=2, local=2)
    assert out.tolist() == [1, 4]


def test_printf_hands_over_text_and_bytes():
    calls, out = [], np.ones(2, np.int32)

    def printf(format, arguments):
        calls.append((format, *arguments))
        return 1 - len(calls)

    job = replace(make_job(load(SOURCE), "talk", [out], size=2), printf=printf)
    model = Model(load(SOURCE), subnormals=False)
    model.start([job])
    model.wait(job)
    assert calls == [
        (b"%d%% %s %v2hd", bytes([0, 0, 0, 0]), b"no", bytes([0, 0, 7, 0])),
        (b"%d%% %s %v2hd", bytes([1, 0, 0, 0]), b"yes", bytes([1, 0, 7, 0])),
    ]
    assert out.tolist() == [0, -1]
