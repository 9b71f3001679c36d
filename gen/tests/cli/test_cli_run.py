"""`ndpipe run`: every form of value, and several launches."""

import re
from pathlib import Path

import numpy as np
import pytest

from ndpipe.job import Finding, Outcome
from ndpipe_model import Model


@pytest.fixture
def written(ndpipe):
    """Runs launches of many.cl on the model, and gives one of the buffers that they wrote."""

    def run(line, name):
        done = ndpipe(f"run many.cl --engine model {line}")
        assert (done.status, done.err) == (0, "")
        return np.load(f"out/{name}.npy")

    return run


def test_only_written_buffers_are_saved_and_inputs_stay(ndpipe, snapshot):
    np.save("x.npy", np.float32([[1, 2], [3, 4]]))
    np.save("y.npy", np.ones((2, 2), np.float32))
    before = snapshot()
    done = ndpipe("run one.cl y=y.npy --global 4 a=-0.5 --engine=model x=x.npy -o a=b")
    assert done.out.splitlines() == [
        "axpy: 4 work-items in groups of 4, on the model",
        "wrote a=b/axpy/y.npy: 2 x 2 float32 [0.5, 0.0, -0.5, -1.0]",
    ]
    assert np.load("a=b/axpy/y.npy").tolist() == [[0.5, 0], [-0.5, -1]]
    after = snapshot()
    del after["a=b/axpy/y.npy"]
    assert after == before


@pytest.mark.parametrize(("text", "value"), [("7", 7), ("-0x10", -16), ("010", 10), ("+3", 3)])
def test_a_whole_number_is_decimal_or_hexadecimal(written, text, value):
    out = written(f"--launch fill out=zeros:2 value={text}", "fill/out")
    assert (out.dtype, out.tolist()) == (np.int32, [value, 0])


def test_a_list_of_floats_is_read_bit_for_bit(written):
    data = written("--launch floats data=1,-0,2.5e3,inf,0x1.8p1", "floats/data")
    assert data.tobytes() == np.float32([1, -0.0, 2500, np.inf, 3]).tobytes()
    assert written("--launch floats data=7,", "floats/data").tolist() == [7]


def test_vectors_of_three_are_padded(written):
    data = written("--launch points --global 2 data=1,2,3,4,5,6 step=10,20,30", "points/data")
    assert data.shape == (2, 4)
    assert data[:, :3].tolist() == [[11, 22, 33], [14, 25, 36]]


def test_raw_files_and_records_fill_buffers_and_structs(written):
    pair = np.array([(3, 0.5)], [("count", "i4"), ("weight", "f4")])
    pair.tofile("pair.bin")
    np.save("pairs.npy", np.ones(2, pair.dtype))
    np.float32([4, 5]).tofile("floats.bin")
    assert written("--launch floats data=floats.bin", "floats/data").tolist() == [4, 5]
    data = written("--launch pairs data=zeros:2 first=pair.bin", "pairs/data")
    assert data.tobytes() == pair.tobytes() + bytes(8)
    data = written("--launch pairs data=pairs.npy first=pair.bin", "pairs/data")
    assert data.tolist() == [(3, 0.5), (1, 1.0)]


def test_a_npy_file_may_be_in_any_order(written):
    np.save("in.npy", np.asfortranarray(np.array([[1, 2], [3, 4]], ">i4")))
    total = written("--launch add --global 4 in=in.npy sum=zeros:4", "add/sum")
    assert total.tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("kernel", "bounds", "low", "high"),
    [
        ("bytes", "", -128, 127),
        ("bytes", ":-2:3", -2, 2),
        ("bytes", ":126:128", 126, 127),
        ("floats", "", 0, 1),
        ("floats", ":-5:2.5", -5, 2.5),
    ],
)
def test_random_values_fill_their_range(written, kernel, bounds, low, high):
    data = written(f"--launch {kernel} data=random:5000{bounds}", f"{kernel}/data")
    assert data.size == 5000
    assert low <= data.min() < low + 0.1 and high - 0.1 < data.max() <= high


def test_random_floats_never_reach_high(written):
    data = written("--launch floats data=random:100:16777216:16777218", "floats/data")
    assert set(data.tolist()) == {16777216}


def test_the_seed_decides_random_values(written):
    line = "--launch floats data=random:8 --seed"
    runs = [written(f"{line} {seed}", "floats/data").tolist() for seed in (5, 5, 6)]
    assert runs[0] == runs[1] != runs[2]


def test_null_is_a_null_pointer(written):
    assert written("--launch is_null out=zeros:1 maybe=null", "is_null/out")[0] == 1
    assert written("--launch is_null out=zeros:1 maybe=@is_null.out", "is_null/out")[0] == 0


def test_the_local_size_and_local_memory_reach_the_kernel(written):
    line = "--launch mirror --global 4 --local 2 data=1,2,3,4 room=local:8"
    assert written(line, "mirror/data").tolist() == [2, 1, 4, 3]


def test_later_launches_use_earlier_buffers(written):
    line = """
        --launch fill --global 2 out=zeros:3 value=5 --launch mirror data=1,2,3 room=local:4 --then
        --launch add --global 3 in=@fill.out sum=@mirror.data --then
        --launch add --global 1 in=100, sum=@add.sum
    """
    assert written(line, "add/sum").tolist() == [106, 7, 3]
    assert np.load("out/fill/out.npy").tolist() == [5, 5, 0]


def test_a_buffer_may_be_named_before_it_is_given(written):
    line = "--launch fill out=@add.in value=5 --then --launch add --global 2 in=1,2 sum=zeros:2"
    assert written(line, "add/sum").tolist() == [5, 2]


def test_the_kernel_option_leaves_one_kernel_to_launch(written):
    line = "--kernel fill out=zeros:2 --global 2 value=4 --then out=@fill.out value=6"
    assert written(line, "fill/out").tolist() == [6, 4]


@pytest.mark.parametrize(
    ("severity", "allow", "status", "shown"),
    [
        ("error", "", 1, "error"),
        ("error", "--allow=uninitialised", 1, "error"),
        ("error", "--allow=uninitialised --allow=race", 0, "warning"),
        ("warning", "", 0, "warning"),
    ],
)
def test_only_an_error_that_is_not_allowed_fails_the_run(
    ndpipe, monkeypatch, severity, allow, status, shown
):
    finding = Finding("race", severity, (4,), "two work-items write y[0]")
    monkeypatch.setattr(Model, "wait", lambda *args: Outcome(findings=(finding,)))
    done = ndpipe(f"run one.cl --engine model a=1 x=1, y=1, {allow}")
    assert done.status == status
    assert f"ndpipe: {shown}: two work-items write y[0] [race]" in done.err
    assert Path("out").exists() == (status == 0)


def test_hardware_prints_cycles_and_the_verdict(ndpipe):
    launch = "--global 200 a=2 x=random:200"
    done = ndpipe(f"run one.cl {launch} y=zeros:200 --then {launch} y=@axpy.y --check")
    assert (done.status, done.err) == (0, "")
    first, second, total = map(int, re.findall(r"(\d+) cycles", done.out))
    assert first > 200 and first + second == total
    assert "check: passed, every buffer equals the model's bit for bit" in done.out
    assert np.load("out/axpy/y.npy").all()

    done = ndpipe(f"run one.cl {launch} y=zeros:200 --max-cycles 100 -o late")
    assert done.status == 1 and "100 cycles" in done.err
    assert not Path("late").exists()
