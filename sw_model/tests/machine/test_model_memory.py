"""Address spaces, structs and pointers, and the faults that accesses can have."""

import numpy as np
import pytest
from model_rig import Local, load, place_of, run

from ndpipe.errors import RunError
from ndpipe_model.running import launch

SOURCE = """
typedef struct { char tag; long big; short parts[3]; } Record;
typedef struct __attribute__((packed)) { char tag; int value; } Packed;
typedef struct { global int *data; int *mine; } Cursor;
constant short SQUARES[5] = {0, 1, 4, 9, 16};
constant Record FIRST = {3, -5, {7, 8, 9}};
constant short *constant THIRD = &SQUARES[2];

Record bump(Record r, int by) { r.big += by; r.parts[by % 3] = by; return r; }
kernel void records(global Record *out, Record seed, global Packed *packed) {
    int i = get_global_id(0);
    Record mine = bump(seed, i);
    seed.tag += i;
    out[2 * i] = mine;
    out[2 * i + 1] = i & 1 ? FIRST : seed;
    packed[i].value += packed[i].tag;
}
kernel void tables(global int *out, constant int *weights, int3 scale) {
    int i = get_global_id(0);
    int primes[4] = {2, 3, 5, 7}, zeros[40] = {0};
    zeros[i] = 1;
    union { uint word; uchar bytes[4]; } both = {0x04030201};
    int3 v = scale * i;
    out[i] = SQUARES[i % 5] + weights[i] + primes[i & 3] + zeros[2] + *THIRD + both.bytes[i & 3]
        + v.x + v.z + "text"[i & 3];
}
void swap(int *a, int *b) { int t = *a; *a = *b; *b = t; }
kernel void pointers(global int *a, global int *b, global int *nothing) {
    int i = get_global_id(0), x = 1, y = 2, pair[2] = {10, 20};
    swap(&x, i & 2 ? &y : pair + 1);
    Cursor cursor = {i & 1 ? a : b, pair}, copy = cursor;
    int sum = 0;
    for (int *p = copy.mine; p < pair + 2; p++) sum += *p;
    global int *mine = (global int *)((size_t)copy.data + 4 * i);
    *mine = 1000 * (mine - copy.data) + 10 * sum + x + (nothing ? *nothing : 0) + (a == b);
    ((global char *)(i & 1 ? b : a))[4 * i + 1] = 1;
}
kernel void blank(global int *out, local int *given) {
    local int shared[4], flag;
    int mine[4], i = get_local_id(0), sum = shared[i] + flag + given[i] + mine[i];
    barrier(CLK_LOCAL_MEM_FENCE);
    shared[i] = given[i] = mine[i] = 100;
    if (i == 0) flag = get_group_id(0);
    for (int k = 0; k < 2; k++) { int fresh, few[2]; sum += fresh + few[0]; fresh = few[0] = 50; }
    barrier(CLK_LOCAL_MEM_FENCE);
    out[get_global_id(0)] = sum + flag;
}
kernel void collide(global int *out, global Record *record) {
    int i = get_global_id(0);
    if (i < 17) out[0] = i;
    out[1 + i % 2] = i;
    Record mine = {i, i};
    *record = mine;
}
kernel void ragged(global char *out, global char *in) {
    int i = get_global_id(0);
    __builtin_memset(out + 8 * i, i, 8 - i);
    __builtin_memcpy(out + 8 * i, in, i / 2);
}
kernel void shift(global short *data, int from, int to, int step, int count) {
    int k;
    for (k = 0; k < count; k++)
        data[to + k * step] = data[from + k * step]; // the shift
    data[0] = k;
}
kernel void delay(global uchar *data, int n) {
    uchar line[3000];
    for (int i = 0; i < n; i++) {
        for (int tap = 2999; tap > 0; tap--) line[tap] = line[tap - 1];
        line[0] = data[i];
        data[i] = line[2999];
    }
}
kernel void stray(global int *g, constant int *c, local int *l, global int *null, int how, int at) {
    local int near[4], far[4];
    int one[4], other[4];
    if (get_global_id(0) != 5) at = 0;
    far[0] = other[0] = 0;
    switch (how) {
    case 0: g[at] = 1; break; // case 0.
    case 1: g[0] = c[at]; break; // case 1.
    case 2: l[at] = 1; break; // case 2.
    case 3: near[at] = 1; break; // case 3.
    case 4: g[0] = one[at]; break; // case 4.
    case 5: g[0] = SQUARES[at]; break; // case 5.
    case 6: if (at) g[0] = null[at]; break; // case 6.
    case 7: *(at ? 0 : g) = 1; break; // case 7.
    case 8: if (at) *(global int *)(size_t)c = 1; break; // case 8.
    case 9: *(global int *)((global char *)g + at) = 1; break; // case 9.
    case 10: *(global int4 *)(g + at) = 1; break; // case 10.
    case 11: ((global Record *)g)[at] = FIRST; break; // case 11.
    case 12: one[at ? other - one : 0] = 1; break; // case 12.
    case 13: { Cursor k = {g, one}; k.mine[at] = 1; break; } // case 13.
    case 14: *(global Record *)(g + at) = FIRST; break; // case 14.
    }
}
"""
RECORD = np.dtype([("tag", "i1"), ("big", "i8"), ("parts", "i2", 3)], align=True)


@pytest.fixture(params=[(), ("--address-bits=64",)], ids=["32-bit", "64-bit"])
def program(request):
    return load(SOURCE, *request.param)


@pytest.mark.parametrize("n", [1, 6])
def test_structs_are_passed_and_copied_by_value(program, n):
    seed, out = np.array([(1, 2**40, (4, 5, 6))], RECORD), np.zeros((n, 2), RECORD)
    packed = np.array([(-i, 1000) for i in range(n)], [("tag", "i1"), ("value", "i4")])
    run(program, "records", out, seed.tobytes(), packed, size=n)
    for i in range(n):
        bumped = (1, 2**40 + i, [i if k == i % 3 else 4 + k for k in range(3)])
        other = (3, -5, (7, 8, 9)) if i & 1 else (1 + i, 2**40, (4, 5, 6))
        assert np.array_equal(out[i], np.array([bumped, other], RECORD))
    assert packed["value"].tolist() == [1000 - i for i in range(n)]


@pytest.mark.parametrize("n", [1, 12])
def test_tables_and_initialised_arrays(program, n):
    out, weights = np.zeros(n, np.int32), np.arange(n, dtype=np.int32) * 100
    run(program, "tables", out, weights, np.array([1, 2, 3, 0], np.int32).tobytes(), size=n)
    by_quarter = [2 + 1 + ord("t"), 3 + 2 + ord("e"), 5 + 3 + ord("x"), 7 + 4 + ord("t")]
    expected = [(i % 5) ** 2 + 104 * i + (i == 2) + 4 + by_quarter[i % 4] for i in range(n)]
    assert out.tolist() == expected


@pytest.mark.parametrize("n", [1, 32])
def test_pointers_are_chosen_stored_cast_and_compared(program, n):
    a, b = np.zeros(n, np.int32), np.zeros(n, np.int32)
    run(program, "pointers", a, b, None, size=n)
    values = [1000 * i + (302 if i & 2 else 130) for i in range(n)]
    assert a.tolist() == [values[i] if i & 1 else 256 for i in range(n)]
    assert b.tolist() == [256 if i & 1 else values[i] for i in range(n)]


def test_two_arguments_may_be_one_buffer(program):
    both = np.zeros(1, np.int32)
    run(program, "pointers", both, both, both)
    assert both[0] == 256 + 131


def test_memory_starts_as_zeros_in_every_group(program, monkeypatch):
    monkeypatch.setattr(launch, "BATCH_ITEMS", 8)
    out = np.zeros(20, np.int32)
    run(program, "blank", out, Local(16), size=20, local=4)
    assert np.array_equal(out, np.arange(20) // 4)


def test_the_highest_work_item_wins_a_store(program):
    out, record = np.zeros(3, np.int32), np.zeros(1, RECORD)
    run(program, "collide", out, record, size=100, local=10)
    assert (*out, record["tag"][0], record["big"][0]) == (16, 98, 99, 99, 99)


def test_copies_and_fills_of_differing_sizes(program):
    out, text = np.full((8, 8), -1, np.int8), np.array([11, 12, 13], np.int8)
    expected = out.copy()
    for i in range(8):
        expected[i, : 8 - i] = i
        expected[i, : i // 2] = text[: i // 2]
    run(program, "ragged", out, text, size=8)
    assert np.array_equal(out, expected)


@pytest.mark.parametrize("count", [0, 1, 6])
@pytest.mark.parametrize("step", [1, -1, 2, 0])
@pytest.mark.parametrize("distance", [-6, -5, -1, 0, 1, 5, 6])
def test_copy_loops_keep_their_order(distance, step, count):
    data = np.arange(50, dtype=np.int16)
    expected = data.tolist()
    for k in range(count):
        expected[20 + distance + k * step] = expected[20 + k * step]
    run(load(SOURCE), "shift", data, *np.int32([20, 20 + distance, step, count]))
    assert data.tolist() == [count, *expected[1:]]


def test_a_delay_line_is_shifted_as_a_slice():
    data = np.random.default_rng(0).integers(1, 256, 4000, np.uint8)
    expected = np.concatenate([np.zeros(2999), data[:-2999]])
    # Element by element, it would take 12 million iterations.
    run(load(SOURCE), "delay", data, np.int32(len(data)), max_steps=3_000_000)
    assert np.array_equal(data, expected)


def test_a_copy_loop_names_the_element_that_is_out_of_bounds():
    with pytest.raises(RunError, match="out-of-bounds read of 2 bytes at offset 20 of 'data'"):
        run(load(SOURCE), "shift", np.zeros(10, np.int16), *np.int32([5, 1, 1, 8]))


@pytest.mark.parametrize("sizes", [{"size": 8, "local": 4}, {"offset": 5}], ids=["many", "one"])
@pytest.mark.parametrize(
    ("how", "at", "message"),
    [
        (0, 10, "out-of-bounds write of 4 bytes at offset 40 of 'g' (__global, 40 bytes)"),
        (0, -1, "out-of-bounds write of 4 bytes at offset -4 of 'g' (__global, 40 bytes)"),
        (0, 32, "out-of-bounds write of 4 bytes at offset 128 of 'g' (__global, 40 bytes)"),
        (1, 3, "out-of-bounds read of 4 bytes at offset 12 of 'c' (__constant, 12 bytes)"),
        (2, 2, "out-of-bounds write of 4 bytes at offset 8 of 'l' (__local, 10 bytes)"),
        (3, 4, "out-of-bounds write of 4 bytes at offset 16 of 'near' (__local, 16 bytes)"),
        (4, 4, "out-of-bounds read of 4 bytes at offset 16 of 'one' (__private, 16 bytes)"),
        (5, 5, "out-of-bounds read of 2 bytes at offset 10 of 'SQUARES' (__constant, 10 bytes)"),
        (6, 2, "read of 4 bytes at offset 8 from 'null', which is a null pointer"),
        (7, 1, "write of 4 bytes at offset 0 from a null pointer"),
        (8, 1, "write to __constant memory: write of 4 bytes at offset 0 of 'c'"),
        (9, 6, "misaligned write of 4 bytes at offset 6 of 'g'"),
        (10, 2, "misaligned write of 16 bytes at offset 8 of 'g'"),
        (10, 8, "out-of-bounds write of 16 bytes at offset 32 of 'g'"),
        (11, 1, "out-of-bounds write of 24 bytes at offset 24 of 'g'"),
        (12, 1, "of 'one' (__private, 16 bytes)"),
        (13, -1, "out-of-bounds write of 4 bytes at offset -4 of 'one'"),
        (14, 1, "misaligned write of 24 bytes at offset 4 of 'g'"),
    ],
)
def test_faults_name_line_memory_and_work_item(program, how, at, message, sizes):
    g = np.full(10, 7, np.int32)
    args = g, np.zeros(3, np.int32), Local(10), None, np.int32(how), np.int32(at)
    with pytest.raises(RunError) as caught:
        run(program, "stray", *args, **sizes)
    heading = str(caught.value).splitlines()[0]
    assert place_of(SOURCE, f"// case {how}.") in heading
    assert message in heading
    group, local = (1, 1) if "size" in sizes else (0, 0)
    assert heading.endswith(f"in work-item 5 (group {group}, local ID {local})")
    assert np.all(g == 7)


@pytest.mark.parametrize("n", [1, 4])
def test_a_move_may_overlap_its_source(n):
    source = """kernel void k(global int *p) {
        int id = get_global_id(0), a[6] = {0, 1, 2, 3, 4, 5};
        __builtin_memmove(a + 1, a, 4 * (5 - id));
        for (int i = 0; i < 6; i++) p[6 * id + i] = a[i];
    }"""
    out = np.zeros((n, 6), np.int32)
    run(load(source), "k", out, size=n, local=n)
    assert out.tolist() == [[0, *range(5 - id), *range(6 - id, 6)] for id in range(n)]
