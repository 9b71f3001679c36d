"""Copies and pointers, against values that are worked out here."""

from pathlib import Path

import numpy as np
import pytest
from ir_interpreter import interpret
from kernel_rig import build, lowered, write

import ndpipe
from ndpipe.passes.pipeline import improve

SOURCE = Path(__file__).with_name("copies.cl")
DATA = np.random.default_rng(5).integers(0, 1 << 32, 1024, np.uint32)
ON_HARDWARE = [pytest.param(f"--address-bits={bits}", marks=pytest.mark.slow) for bits in (32, 64)]


@pytest.fixture(scope="module", params=["ir", "model", *ON_HARDWARE])
def engine(request):
    if request.param == "ir":
        kernels = lowered(SOURCE)
        yield lambda launch: interpret(improve(kernels[launch.kernel]), launch)
        return
    if request.param == "model":
        yield lambda launch: build(SOURCE).run(launch, engine="model")
        return
    design = build(SOURCE, "--bus-bits=32", request.param)
    with design.open(memory="hostile", check=True, max_cycles=200_000) as device:
        yield device.run


@pytest.fixture
def run(engine):
    def run(kernel, third, size, group=(2,)):
        out, third = np.zeros(1024, np.uint32), np.int32(third) if np.isscalar(third) else third
        buffers = [out.view(np.uint8), DATA.view(np.uint8).copy()]
        engine(ndpipe.Launch(kernel, [*buffers, third], size, group))
        return out

    return run


def test_copies_and_fills_of_any_length(run):
    wanted = np.zeros((64, 64), np.uint8)
    for i, length in enumerate(DATA[:64] % 24):
        wanted[i, :length] = DATA.view(np.uint8)[i:][:length]
        wanted[i, 24:][:length] = 7
        wanted[i, 48:][: 4 * (length % 5)] = DATA[i:][: length % 5].view(np.uint8)
    assert 0 in DATA[:64] % 24
    assert run("any_length", 7, (64,)).tobytes() == wanted.tobytes()


def test_moves_that_overlap_in_either_direction(run):
    wanted = np.array([DATA[i:][:32] for i in range(32)])
    for i, row in enumerate(wanted):
        for target, source, count in ((i % 5, 2, i % 27), (1, 0, 3), (2 * (i & 1), 1, 30)):
            row[target:][:count] = row[source:][:count].copy()
    assert list(run("overlapping", 0, (32,))) == list(wanted.flat)


@pytest.mark.parametrize(("count", "group"), [(0, (4,)), (5, (16,)), (64, (1,)), (61, (3, 2, 2))])
def test_a_group_shares_out_a_strided_copy(run, count, group):
    wanted = np.zeros(1024, np.uint32)
    wanted[1::2][:count] = DATA[::3][:count]
    assert list(run("staged", count, group, group)) == list(wanted)


def test_vectors_of_three_are_copied_as_four(run):
    wanted = np.zeros(512, np.uint64)
    for first in range(0, 13 * 6, 13):
        wanted[first:][:12] = DATA.view(np.uint64)[first + 1 :][:12]
    assert run("tiles", 2, (12, 2), (4, 2)).tobytes() == wanted.tobytes()


def test_constant_tables_of_pointers(run):
    wanted = [1000 * ord("en"[i & 1]) + (63, 26, 50)[i % 3] for i in range(6)]
    assert list(run("tables_of_pointers", 0, (6,))[:6]) == wanted


def test_a_constant_pointer_into_an_argument_or_a_table(run):
    out = run("argument_or_table", 0, (6,))
    assert list(out[0:12:2]) == [DATA[2], 6, DATA[4], 6, DATA[6], 6]
    assert list(out[1:12:2]) == [3, DATA[1] + 1, 4] * 2


def test_variables_that_only_an_initial_value_names(run):
    wanted = [DATA[7 - k] if k & 1 else 7 - k for k in range(8)]
    assert list(run("named_only_in_a_table", 1, (8,), (8,))[:8]) == wanted


def test_packed_structs_and_unions_by_value(run):
    given = np.arange(100, 113, dtype=np.uint8)
    wanted = DATA.view(np.uint8)[: 13 * 24].reshape(24, 13).copy()
    for i, record in enumerate(wanted):
        if i % 3 == 0:
            record[:] = [100 + i, *given[1:]]
        record[1 + (i & 3)] = record[0]
        record[5 + 4 * (i >> 2 & 1) + 2 * (i & 1) :][:2] = record[3:5]
    assert run("nested", given, (24,)).tobytes()[: wanted.size] == wanted.tobytes()


def test_a_pointer_from_memory_reaches_only_what_was_put_there(tmp_path):
    text = """constant int a[2] = {1, 2}, b[2] = {3, 4}, c[2] = {5, 6};
    constant int *constant table[2] = {a, b};
    kernel void k(global int *p, constant int *q, int n) { *p = table[n][n + 1] + c[n] + *q; }"""
    report = build(write(tmp_path, text)).report["kernels"]["k"]
    assert sorted(memory["name"] for memory in report["memories"]) == ["a, b", "c", "table"]
    external = [each["targets"] for each in report["accesses"] if each["space"] == "global"]
    assert external == [["q"], ["p"]]
