"""Concurrent kernels, background launches and streams, on the model and on checked hardware."""

import re
from pathlib import Path

import numpy as np
import pytest

import ndpipe
from ndpipe import CheckError, Launch, LaunchError, OptionError, RunError
from ndpipe.sim import native
from ndpipe_model import Model

TAG = np.dtype([("id", np.int16), ("bytes", np.uint8, 4)])
CHECKED = {"engine": "verilator", "memory": "hostile", "check": True}


@pytest.fixture(autouse=True)
def least_patience(monkeypatch):
    """`accumulate` polls for ever, so every drain would run out the whole of a long limit."""
    monkeypatch.setattr(native, "_MOST_PATIENCE", 0)


@pytest.fixture(scope="module")
def design():
    return ndpipe.build(Path(__file__).with_name("channels.cl"))


@pytest.fixture(params=[{"engine": "model"}, CHECKED], ids=["model", "checked"])
def options(request):
    return request.param


@pytest.fixture
def device(design, options):
    with design.open(**options) as device:
        yield device


@pytest.fixture
def model(design):
    with design.open(engine="model", connect={"tx": "rx"}) as device:
        yield device


@pytest.mark.parametrize("order", [1, -1], ids=["writer first", "reader first"])
def test_kernels_that_start_separately_run_together(device, order):
    data, out = np.arange(100, dtype=np.int32), np.zeros(100, np.int32)
    launches = [Launch("put", [data, 100]), Launch("get", [out, 100])][::order]
    for handle in [device.start(launch) for launch in launches]:
        handle.wait()
    assert (out == data).all()


def test_a_channel_keeps_its_contents_between_launches(device):
    out = np.zeros(8, np.int32)
    device.run(Launch("put", [np.int32([1, 2, 3, 4, 5]), 5]))
    device.run(Launch("get", [out[:2], 2]))
    device.run(Launch("put", [np.int32([6, 7, 8]), 3]))
    device.run(Launch("get", [out[2:], 6]))
    assert out.tolist() == [1, 2, 3, 4, 5, 6, 7, 8]


def test_a_background_launchs_stores_come_back_at_a_wait_a_drain_and_the_close(device):
    log = np.zeros(8, np.int32)
    result = device.run(Launch("record", [log], background=True), Launch("note", [10, 3]))
    assert log.tolist() == [10, 11, 12, 0, 0, 0, 0, 0]
    assert [launch.cycles for launch in result.launches] == [None, result.cycles]
    device.start(Launch("note", [20, 2]))
    assert device.drain("doubled").size == 0
    assert log.tolist() == [10, 11, 12, 20, 21, 0, 0, 0]
    device.start(Launch("note", [30, 1]))
    assert log[5] == 0
    device.close()
    assert log.tolist() == [10, 11, 12, 20, 21, 30, 0, 0]


def test_a_background_launch_that_fails_changes_no_array(design, options):
    log = np.zeros(4, np.int32)
    with pytest.raises(RunError, match="'log'"):
        design.run(Launch("record", [log], background=True), Launch("note", [1, 5]), **options)
    assert not log.any()


def test_an_exception_in_a_with_block_copies_nothing_back(design):
    log = np.zeros(4, np.int32)
    with pytest.raises(KeyError), design.open(engine="model") as device:
        device.start(Launch("record", [log], background=True), Launch("note", [1, 2]))
        raise KeyError
    assert not log.any()


def test_autorun_kernels_serve_streams_and_keep_their_state(device):
    device.feed("samples", np.arange(100, dtype=np.float32)[::2])
    device.feed("points", np.int32([[1, 2, 3], [10, 20, 30]]))
    doubled = device.drain("doubled")
    assert doubled.dtype == np.float32 and doubled.tolist() == list(range(0, 200, 4))
    assert doubled.flags.writeable
    device.feed("points", np.int32([100, 200, 300, 0]))
    assert device.drain("totals")[:, :3].tolist() == [[1, 2, 3], [11, 22, 33], [111, 222, 333]]
    assert device.drain("totals").shape == (0, 4)


@pytest.mark.parametrize("count", [2, 50], ids=["in the model only", "in both"])
def test_a_full_channel_may_hold_a_stream_back_without_failing_the_check(device, count):
    tee = device.start(Launch("tee", [count]))
    early = device.drain("echo").tolist()
    device.run(Launch("discard", [count]))
    tee.wait()
    assert 0 < len(early) < 50
    assert early + device.drain("echo").tolist() == list(range(count))


def test_connected_streams_and_structs(design, options):
    with design.open(connect={"tx": "rx"}, **options) as device:
        device.run(Launch("send", [41]), Launch("label", [40]))
        tags = device.drain("tags", TAG)
        assert tags["id"].tolist() == [i * i for i in range(40)]
        assert tags["bytes"][39].tolist() == [1, 2, 3, 39]
        device.start(Launch("label", [1]))
        assert device.drain("tags").tolist() == [[1600 % 256, 1600 // 256, 1, 2, 3, 0]]


@pytest.mark.parametrize("engine", ["model", "verilator"])
def test_a_deadlock_names_each_kernel_its_channel_and_its_line(design, engine):
    out = np.zeros(4, np.int32)
    launches = Launch("get", [out, 4]), Launch("put", [np.ones(3, np.int32), 3])
    with pytest.raises(RunError, match="deadlock") as failure:
        design.run(*launches, Launch("note", [0, 100]), engine=engine)
    message = str(failure.value)
    assert re.search(r"channels\.cl:22:.*'get'.* read channel 'queue'", message)
    assert re.search(r"channels\.cl:26:.*'note'.* write channel 'logged'", message)
    assert not re.search(r"still running \(kernel '(get|note)'", message)
    assert not out.any()


@pytest.mark.parametrize(
    ("call", "args", "message"),
    [
        ("run", [Launch("twice", [])], "'twice' is an autorun kernel, so it cannot be launched"),
        ("feed", ["sample", b""], "no input stream 'sample'; did you mean 'samples'?"),
        ("feed", ["doubled", b""], "stream 'doubled' (float) is an output, not an input"),
        ("feed", ["rx", b""], "cannot be fed, since 'tx' is connected to it"),
        ("feed", ["samples", np.zeros(2)], "needs float32, but is given an array of float64"),
        ("feed", ["samples", [1.0]], "needs a NumPy array or bytes, not list"),
        ("feed", ["points", np.int32([1, 2])], "has elements of 16 bytes, but is given 8 bytes"),
        ("drain", ["queue"], "no output stream 'queue'"),
        ("drain", ["samples"], "is an input, not an output"),
        ("drain", ["tx"], "cannot be drained, since it is connected to 'rx'"),
        ("drain", ["tags", np.int32], "has elements of 6 bytes, which cannot be read as int32"),
        ("drain", ["tags", "wide"], "'wide', which is no dtype"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_leaves_the_device_usable(model, call, args, message):
    with pytest.raises(LaunchError) as refusal:
        getattr(model, call)(*args)
    assert message in str(refusal.value)
    model.feed("samples", np.float32(4))
    assert model.drain("doubled").tolist() == [8]


@pytest.mark.parametrize(
    ("connect", "message"),
    [
        ({"rx": "tx"}, "stream 'rx' (int) is an input, not an output"),
        ({"tags": "rx"}, "their elements have 6 and 4 bytes"),
        ({"tx": "rx", "doubled": "rx"}, "cannot be connected to two outputs"),
        (["tx", "rx"], "connect must be a dict"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_connection_is_refused_at_open(design, connect, message):
    with pytest.raises(OptionError) as refusal:
        design.open(connect=connect)
    assert message in str(refusal.value)


class Spoiler(Model):
    """Stands in for wrong hardware."""

    complete = True
    spoil = staticmethod(lambda data: data)

    def start(self, jobs):
        self.jobs = jobs
        super().start(jobs)

    def drain(self, id):
        return self.spoil(super().drain(id))


@pytest.fixture
def hardware(design, as_hardware):
    return as_hardware(Spoiler(design._compiled.program, subnormals=False))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (
            lambda data: data[:4] + b"\1" + data[5:],
            r"1 of 2 elements\n +doubled\[3\]: hardware 4.0",
        ),
        (lambda data: data[:4], "has given 3 elements in the hardware, but 4 in the model"),
        (lambda data: data + data[:4], "has given 5 elements in the hardware, but 4 in the model"),
    ],
    ids=["value", "too few", "too many"],
)
def test_the_check_compares_what_is_drained(design, hardware, spoil, message):
    with design.open(check=True) as device, pytest.raises(CheckError, match=message):
        for _ in range(2):
            device.feed("samples", np.float32([1, 2]))
            device.drain("doubled")
            hardware.spoil = spoil


def test_a_stream_may_lag_while_the_design_has_not_settled_fully(design, hardware):
    with design.open(check=True, rtol=1e-6) as device:
        hardware.complete, hardware.spoil = False, lambda data: data[:4]
        device.feed("samples", np.float32([1, 2]))
        assert device.drain("doubled").tolist() == [2]
        hardware.complete, hardware.spoil = True, lambda _: np.float32(4.000001).tobytes()
        assert device.drain("doubled").tolist() == [np.float32(4.000001)]


def test_a_background_buffer_is_compared_once_the_design_has_settled_fully(design, hardware):
    log = np.zeros(4, np.int32)
    with design.open(check=True) as device:
        device.start(Launch("record", [log], background=True))
        hardware.jobs[0].buffers[0].data[12] = 9
        hardware.complete = False
        device.run(Launch("note", [1, 1]))
        hardware.complete = True
        with pytest.raises(CheckError, match=r"log\[3\]: hardware 9, model 0"):
            device.run(Launch("note", [2, 1]))
    assert log.tolist() == [1, 0, 0, 9]
