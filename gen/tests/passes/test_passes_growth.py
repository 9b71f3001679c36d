"""The work of lowering and of the passes grows linearly. It is counted, and never timed."""

import numpy as np
from ir_interpreter import interpret
from kernel_rig import lowered, write

import ndpipe
from ndpipe.ir import Carried, Load, Store, walk
from ndpipe.passes import pipeline
from ndpipe.passes.analyses import ranges
from ndpipe.passes.transforms import promote


def calls(monkeypatch, module, name):
    """A list that from now on gets the arguments of each call."""
    made, original = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *args: made.append(args) or original(*args))
    return made


def test_known_bits_pass_down_a_shift_register_once(tmp_path, monkeypatch):
    text = """kernel void k(global uchar *p, int n) {
        int line[24] = {0};
        for (int i = 0; i < n; i++) {
            p[i] = line[23] >> 1;
            #pragma unroll
            for (int k = 23; k > 0; k--) line[k] = line[k - 1];
            line[0] = p[n + i];
        } }"""
    kernel = lowered(write(tmp_path, text))["k"]
    made = calls(monkeypatch, ranges, "known_bits")
    known = ranges.find_known(kernel)
    carried = [known[op] for op in known if isinstance(op, Carried)]
    assert carried.count((0xFFFFFF00, 0)) == 24
    assert len(made) < 5 * len(known)


def test_the_arms_of_a_long_choice_share_their_conditions(tmp_path):
    def operations(arms):
        choice = " else ".join(f"if (p[{k}] > n) p[{k}] = ++x;" for k in range(arms))
        text = f"kernel void k(global int *p, int n, int x) {{ {choice} p[n] = x; }}"
        return len(lowered(write(tmp_path, text))["k"].body)

    assert operations(80) < 2.1 * operations(40)


def test_one_round_promotes_a_word_in_every_nest(tmp_path, monkeypatch):
    loops = (f"for (int i = 4; i < n; i++) p[{k}] += p[i] * {k + 1};" for k in range(3))
    text = f"kernel void k(global int *p, int n) {{ {' '.join(loops)} }}"
    rounds = calls(monkeypatch, promote, "_Promote")
    kernel = pipeline.improve(lowered(write(tmp_path, text))["k"])
    assert len(rounds) == 1
    assert all(op in kernel.body for op in walk(kernel.body) if isinstance(op, Store))
    data = np.array([1, 2, 3, 4, 10, 20], np.int32)
    interpret(kernel, ndpipe.Launch("k", [data, np.int32(6)], (1,), (1,)))
    assert list(data) == [31, 62, 93, 4, 10, 20]


def test_a_large_table_keeps_each_element_in_its_place(tmp_path):
    values = np.random.default_rng(1).integers(1, 1 << 16, (333, 3)).astype("<u2")
    rows = ", ".join("{%d, %d, %d}" % tuple(row) for row in values)  # noqa: UP031
    text = f"constant ushort t[][3] = {{{rows}}}; kernel void k(global int *p) {{ *p = t[*p][1]; }}"
    loads = (op for op in lowered(write(tmp_path, text))["k"].body if isinstance(op, Load))
    assert [op.memory.contents for op in loads if op.memory] == [values.tobytes()]
