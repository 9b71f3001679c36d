"""Control flow, work-item IDs and barriers."""

import random

import numpy as np
import pytest
from model_rig import Local, load, place_of, run

from ndpipe.errors import RunError
from ndpipe_model.running import launch

SOURCE = """
int steps_to_one(uint x) {
    for (int n = 0;; n++) {
        if (x == 1) return n;
        if (x & 1) { x = 3 * x + 1; continue; }
        x /= 2;
    }
}
kernel void structured(global int *out) {
    int id = get_global_id(0), sum = 0;
    if (id % 7 == 6) return;
    for (int i = 0; i < id; i++) {
        int n = steps_to_one(i + 1);
        switch (n % 5) {
            case 0: sum += 1;
            case 1: sum += 10; break;
            case 3: continue;
            default: sum ^= n;
        }
        if (sum > 100 && (id & 1 || n > 15)) break;
    }
    out[id] = sum;
}
kernel void ids(global ulong *out, uint unknown) {
    size_t at = 0;
    for (int d = 2; d >= 0; d--)
        at = at * get_global_size(d) + get_global_id(d) - get_global_offset(d);
    uint dimensions[6] = {0, 1, 2, 3, unknown, at % 5};
    for (int k = 0; k < 6; k++) {
        uint d = dimensions[k];
        global ulong *o = out + (at * 6 + k) * 8;
        o[0] = get_global_id(d); o[1] = get_local_id(d); o[2] = get_group_id(d);
        o[3] = get_global_offset(d); o[4] = get_global_size(d); o[5] = get_local_size(d);
        o[6] = get_num_groups(d); o[7] = get_work_dim();
    }
}
int from_neighbour(local int *shared, int value) {
    shared[get_local_id(0)] = value;
    barrier(CLK_LOCAL_MEM_FENCE);
    value = shared[(get_local_id(0) + 1) % get_local_size(0)];
    mem_fence(CLK_LOCAL_MEM_FENCE); read_mem_fence(CLK_LOCAL_MEM_FENCE);
    write_mem_fence(CLK_GLOBAL_MEM_FENCE);
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    return value;
}
kernel void pass_round(global int *data, local int *shared) {
    int value = data[get_global_id(0)];
    if (get_group_id(0) == 2) return;
    for (int round = 0; round < get_group_id(0); round++) {
        for (int i = 0; i < get_local_id(0); i++) value++;
        if (round != 1) value = from_neighbour(shared, value);
    }
    data[get_global_id(0)] = value;
}
kernel void tiles(global float *a, global float *b, global float *c, int n) {
    local float left[4][4], right[4][4];
    int x = get_local_id(0), y = get_local_id(1), column = get_global_id(0), row = get_global_id(1);
    float sum = 0;
    for (int base = 0; base < n; base += 4) {
        left[y][x] = a[row * n + base + x];
        right[y][x] = b[(base + y) * n + column];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < 4; k++) sum += left[y][k] * right[k][x];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    c[row * n + column] = sum;
}
void meet(void) { barrier(CLK_LOCAL_MEM_FENCE); } // two calls
kernel void diverge(int how) {
    int odd = get_global_id(0) == 6;
    if (how == 0) {
        if (odd) return;
        barrier(CLK_LOCAL_MEM_FENCE); // returned
    } else if (how == 1) {
        if (odd == 0) barrier(CLK_LOCAL_MEM_FENCE); // two barriers
        else barrier(CLK_LOCAL_MEM_FENCE);
    } else if (how == 2) {
        for (int i = odd; i < 3; i++) barrier(CLK_LOCAL_MEM_FENCE); // fewer trips
    } else {
        if (odd == 0) meet(); else meet();
    }
}
kernel void endless(global uint *out, uint outer, uint inner) {
    if (get_global_id(0) + 1 < get_global_size(0)) return;
    for (uint i = 0; i != outer; i += 2) // outer loop
        for (uint j = 0; j != inner; j += 2) // inner loop
            out[0]++;
}
kernel void spin(void) {
    again: goto again; // spins
}
"""


def structured(id):
    total = 0
    for i in range(id):
        x, n = i + 1, 0
        while x != 1:
            x, n = 3 * x + 1 if x & 1 else x // 2, n + 1
        if n % 5 == 3:
            continue
        total = total + 11 - n % 5 if n % 5 < 2 else total ^ n
        if total > 100 and (id & 1 or n > 15):
            break
    return -1 if id % 7 == 6 else total


@pytest.mark.parametrize(("first", "count"), [(0, 40), (38, 1)])
def test_loops_switches_and_returns(first, count):
    out = np.full(first + count, -1, np.int32)
    run(load(SOURCE), "structured", out, size=count, offset=first)
    assert out[first:].tolist() == [structured(id) for id in range(first, first + count)]


def random_graph(seed):
    """For each label: a factor, a bit to test, and the two labels to go to. Label 8 is the end."""
    rng = random.Random(seed)
    return [(rng.randrange(3, 99, 2), rng.randrange(8), *rng.sample(range(9), 2)) for _ in range(8)]


def goto_source():
    text = ""
    for seed in range(12):
        labels = "".join(
            f"L{at}: y += x; x = x * {factor} + (y >> 3) + {at}; if (!--fuel) goto L8;"
            f"if (x >> {bit} & 1) goto L{taken}; goto L{otherwise};\n"
            for at, (factor, bit, taken, otherwise) in enumerate(random_graph(seed))
        )
        text += f"""kernel void graph{seed}(global uint *out) {{
            uint x = get_global_id(0), y = 5, fuel = 30;
            if (x & 1) goto L3;
            {labels} L8: out[get_global_id(0)] = x ^ y ^ fuel;
        }}\n"""
    return text


@pytest.mark.parametrize("seed", range(12))
def test_irreducible_graphs(seed):
    graph, expected = random_graph(seed), []
    for x in range(50):
        y, fuel, at = 5, 30, 3 if x & 1 else 0
        while at != 8 and fuel:
            factor, bit, taken, otherwise = graph[at]
            y = (y + x) % 2**32
            x, fuel = (x * factor + (y >> 3) + at) % 2**32, fuel - 1
            at = taken if x >> bit & 1 else otherwise
        expected.append(x ^ y ^ fuel)
    out = np.zeros(50, np.uint32)
    run(load(goto_source()), f"graph{seed}", out, size=46)
    for lone in range(46, 50):
        run(load(goto_source()), f"graph{seed}", out, offset=lone)
    assert out.tolist() == expected


def test_loops_nested_deeper_than_python_allows():
    loops = "".join(f"for (int i{d} = 0; i{d} < {1 + (d % 4 == 0)}; i{d}++)\n" for d in range(24))
    out = np.zeros(1, np.int32)
    run(load(f"kernel void deep(global int *out) {{ {loops} ++*out; }}"), "deep", out)
    assert out[0] == 2**6


@pytest.mark.parametrize("options", [(), ("--address-bits=64",)])
@pytest.mark.parametrize(
    ("size", "local", "offset"),
    [((1,), (1,), (9,)), ((6, 4), (3, 1), (0, 7)), ((4, 6, 9), (2, 3, 3), (100, 20, 3))],
)
def test_work_item_functions(size, local, offset, options, monkeypatch):
    monkeypatch.setattr(launch, "BATCH_ITEMS", 90)
    out = np.zeros((np.prod(size), 6, 8), np.uint64)
    program = load(SOURCE, *options)
    run(program, "ids", out, np.uint32(2**32 - 1), size=size, local=local, offset=offset)
    for at, backwards in enumerate(np.ndindex(size[::-1])):
        for row, d in zip(out[at].tolist(), [0, 1, 2, 3, 99, at % 5], strict=True):
            expected = [0, 0, 0, 0, 1, 1, 1]
            if d < len(size):
                i, n, group = backwards[-1 - d], size[d], local[d]
                expected = [i + offset[d], i % group, i // group, offset[d], n, group, n // group]
            assert row == [*expected, len(size)]


@pytest.mark.parametrize("batch", [1, 12, 1000])
def test_barriers_in_helpers_loops_and_branches(batch, monkeypatch):
    monkeypatch.setattr(launch, "BATCH_ITEMS", batch)
    data = np.random.default_rng(0).integers(0, 1000, (7, 5), np.int32)
    expected = data.copy()
    for group in (1, 3, 4, 5, 6):
        for round in range(group):
            expected[group] = np.roll(expected[group] + np.arange(5), 0 if round == 1 else -1)
    run(load(SOURCE), "pass_round", data, Local(20), size=35, local=5)
    assert np.array_equal(data, expected)


def test_tiled_matrix_product():
    a, b = np.random.default_rng(0).integers(-9, 9, (2, 12, 12)).astype(np.float32)
    c = np.zeros_like(a)
    run(load(SOURCE), "tiles", a, b, c, np.int32(12), size=(12, 12), local=(4, 4))
    assert np.array_equal(c, a @ b)


@pytest.mark.parametrize(
    ("how", "marker"), list(enumerate(["returned", "two barriers", "fewer trips", "two calls"]))
)
def test_barrier_divergence_names_the_line_and_two_work_items(how, marker):
    with pytest.raises(RunError) as caught:
        run(load(SOURCE), "diverge", np.int32(how), size=12, local=4)
    assert place_of(SOURCE, f"// {marker}") in str(caught.value)
    assert (
        "barrier divergence: 3 of the 4 work-items of a group reach this barrier; work-item 4 "
        "(group 1, local ID 0) does, but work-item 6 (group 1, local ID 2) does not"
    ) in str(caught.value)


@pytest.mark.parametrize("items", [1, 5])
@pytest.mark.parametrize(("outer", "inner", "marker"), [(1, 40, "outer"), (40, 1, "inner")])
def test_the_endless_loop_is_named(outer, inner, marker, items):
    args = np.zeros(1, np.uint32), np.uint32(outer), np.uint32(inner)
    with pytest.raises(RunError) as caught:
        run(load(SOURCE), "endless", *args, size=items, max_steps=100_000)
    assert place_of(SOURCE, f"// {marker} loop") in str(caught.value)
    assert f"still running after 100,000 steps, in work-item {items - 1} " in str(caught.value)


@pytest.mark.parametrize("items", [1, 5])
def test_an_endless_goto_is_named(items):
    with pytest.raises(RunError, match=place_of(SOURCE, "// spins")):
        run(load(SOURCE), "spin", size=items, max_steps=1000)
