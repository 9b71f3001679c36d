"""`check=True`, against hardware that is wrong on purpose.

Right hardware never fails the check, so a model that spoils its output stands in for it.
"""

import numpy as np
import pytest

from ndpipe import CheckError, Launch, RunError
from ndpipe.job import Finding, Outcome
from ndpipe_model import Model

PAIR = np.dtype([("count", np.int32), ("weight", np.float32)])


class Spoiler(Model):
    """Takes 100 cycles a job, one job after another, and then flips bits of its last buffer."""

    def __init__(self, program):
        super().__init__(program, subnormals=False)
        self.flips = {}
        self.clock = 1000

    def wait(self, job):
        Model.wait(self, job)
        for word, bits in self.flips.items():
            job.buffers[-1].data.view(np.uint32)[word] ^= bits
        self.clock += 110
        return Outcome(self.clock - 100, self.clock)


@pytest.fixture
def hardware(kernels, as_hardware):
    return as_hardware(Spoiler(kernels._compiled.program))


def scale(x):
    x = np.float32(x)
    return Launch("scale", [1, x, np.zeros_like(x)], x.size)


def test_cycles_span_the_first_start_to_the_last_done(kernels, hardware):
    state = np.zeros(1, np.uint32)
    launches = [scale([1]), Launch("step_once", [state], 2), Launch("step_once", [state], 0)]
    result = kernels.run(*launches, check=True)
    assert [launch.cycles for launch in result.launches] == [100, 210, 0]
    assert (result.cycles, state[0]) == (320, 4)


def test_a_difference_names_the_argument_and_changes_no_array(kernels, hardware):
    hardware.flips = dict.fromkeys(range(1, 8), 1 << 31)
    launch = scale(np.arange(8).reshape(2, 4))
    with pytest.raises(CheckError) as failure:
        kernels.run(launch, check=True)
    lines = str(failure.value).splitlines()
    assert lines[0] == "argument 'y' of scale differs from the model in 7 of 8 elements"
    assert lines[1] == "    y[0, 1]: hardware -1.0 (0xbf800000), model 1.0 (0x3f800000)"
    assert len(lines) == 6
    assert not launch.args[2].any()


def test_without_a_check_the_hardwares_answer_stands(kernels, hardware):
    hardware.flips = {0: 1 << 31}
    launch = scale([2])
    kernels.run(launch)
    assert launch.args[2][0] == -2


@pytest.mark.parametrize(
    ("value", "bits", "tolerance", "passes"),
    [
        (1.0, 1, {}, False),
        (0.0, 1 << 31, {}, False),
        (np.nan, 1, {}, False),
        (1.0, 1, {"rtol": 1e-6}, True),
        (1.0, 1, {"atol": 1e-6}, True),
        (1.0, 1 << 8, {"rtol": 1e-6}, False),
        (1024.0, 1, {"atol": 1e-6}, False),
        (np.nan, 1, {"rtol": 1e-6}, True),
        (np.inf, 1, {"rtol": 1e-6}, False),
    ],
)
def test_floats_are_compared_bit_for_bit_unless_asked(
    kernels, hardware, value, bits, tolerance, passes
):
    hardware.flips = {0: bits}
    launch = scale([value])
    if passes:
        kernels.run(launch, check=True, **tolerance)
        assert launch.args[2].view(np.uint32) == np.float32(value).view(np.uint32) ^ bits
    else:
        with pytest.raises(CheckError, match="1 of 1 elements"):
            kernels.run(launch, check=True, **tolerance)


def test_integers_get_no_tolerance(kernels, hardware):
    hardware.flips = {0: 2}
    with pytest.raises(CheckError, match=r"data\[0\]: hardware 3, model 1"):
        kernels.run(Launch("bump", [np.zeros(1, np.int32)]), check=True, atol=10)


@pytest.mark.parametrize(("word", "wrong"), [(2, "pairs[1]"), (0, "pairs[0]")])
def test_a_structs_floats_get_the_tolerance_and_its_integers_none(kernels, hardware, word, wrong):
    hardware.flips = {1: 1, 3: 1, word: 1}
    with pytest.raises(CheckError, match="in 1 of 2 elements") as failure:
        kernels.run(Launch("weigh", [np.ones(2, PAIR)], 2), check=True, rtol=1e-6)
    assert wrong in str(failure.value)


def test_a_shared_buffer_is_compared_once_its_last_writer_is_done(kernels, hardware):
    data = np.zeros(2, np.int32)
    with kernels.open(check=True) as device:
        whole = device.start(Launch("bump", [data], 2))
        part = device.start(Launch("bump", [data[:1]], 1))
        hardware.flips = {1: 8}
        whole.wait()
        hardware.flips = {}
        with pytest.raises(CheckError, match=r"data\[1\]: hardware 9, model 1"):
            part.wait()


def test_the_model_reports_a_stray_access_before_the_hardware_runs(kernels, hardware):
    with pytest.raises(RunError, match=r"kernels\.cl:9(.|\n)*work-item"):
        kernels.run(Launch("bump", [np.zeros(4, np.int32)], 5), check=True)
    assert hardware.clock == 1000


def test_the_models_findings_come_back_once_each(kernels, hardware, monkeypatch):
    finding = Finding("race", "error", (9,), "two work-items write data[0]")
    wait = Model.wait
    monkeypatch.setattr(Model, "wait", lambda *args: wait(*args) and Outcome(findings=(finding,)))
    assert kernels.run(scale([1]), scale([2]), check=True).findings == (finding,)
