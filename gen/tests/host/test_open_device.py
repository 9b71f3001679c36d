"""When arrays are copied, and what a failure leaves behind."""

import numpy as np
import pytest

from ndpipe import Launch, LaunchError, OptionError, RunError


@pytest.fixture
def device(kernels):
    with kernels.open(engine="model") as device:
        yield device


def bump(data, items=None):
    return Launch("bump", [data], items or data.size)


def test_each_run_sees_the_hosts_changes(device):
    data = np.zeros((2, 2), np.int32)
    launch = bump(data)
    device.run(launch)
    data[0, 1] = 10
    result = device.run(launch)
    assert data.tolist() == [[2, 11], [2, 2]]
    assert (result.cycles, result.launches[0].cycles, result.findings) == (None, None, ())


def test_arrays_are_copied_in_at_start_and_back_at_wait(device):
    x, y = np.ones(2, np.float32), np.zeros(2, np.float32)
    handle = device.start(Launch("scale", [3, x, y], 2))
    x[:] = 7
    assert not y.any()
    result = handle.wait()
    assert (x.tolist(), y.tolist()) == ([7, 7], [3, 3])
    y[:] = 0
    assert handle.wait() is result
    assert not y.any()


@pytest.mark.parametrize("order", [1, -1], ids=["in order", "last first"])
def test_queued_launches_share_the_array_that_they_hold(device, order):
    data = np.zeros(4, np.int32)
    handles = [device.start(bump(data))]
    data[:] = 100  # held, so not copied in again
    handles.append(device.start(bump(data[1:3])))
    for handle in handles[::order]:
        handle.wait()
    assert data.tolist() == [1, 2, 2, 1]


def test_the_part_of_an_array_that_is_no_longer_held_is_copied_in(device):
    data = np.zeros(4, np.int32)
    whole, half = device.start(bump(data)), device.start(bump(data[:2]))
    whole.wait()
    data[2:] = 50
    device.run(bump(data[2:]))
    half.wait()
    assert data.tolist() == [2, 2, 51, 51]


def test_a_view_cannot_outgrow_a_held_one_unless_they_start_together(device):
    data = np.zeros(3, np.int32)
    handle = device.start(bump(data[:2]))
    with pytest.raises(LaunchError, match="Wait for that launch first"):
        device.start(bump(data[1:]))
    handle.wait()
    device.run(bump(data[:2]), bump(data[1:]))
    assert data.tolist() == [2, 3, 1]


def test_a_refused_launch_starts_nothing_and_holds_nothing(device):
    data = np.zeros(2, np.int32)
    with pytest.raises(LaunchError):
        device.start(bump(data), Launch("bump", []))
    data[:] = 5
    device.run(bump(data))
    assert data.tolist() == [6, 6]


def test_a_failed_run_changes_no_array_and_closes_the_device(device):
    good, short = np.zeros(4, np.int32), np.zeros(4, np.int32)
    with pytest.raises(RunError, match=r"kernels\.cl:9"):
        device.run(bump(good), bump(short, 5))
    assert not good.any() and not short.any()
    with pytest.raises(RunError, match="closed by an earlier failure"):
        device.run(bump(good))


def test_closing_abandons_what_was_not_waited_for(device):
    data = np.zeros(2, np.int32)
    handle = device.start(bump(data))
    device.close()
    with pytest.raises(RunError, match="the device is closed"):
        handle.wait()
    assert not data.any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"engine": "verilater"}, "unknown engine 'verilater'; did you mean 'verilator'?"),
        ({"engine": "modle"}, "did you mean 'model'?"),
        ({"memory": "quick"}, "unknown memory 'quick'; choose from ideal"),
        ({"profile": True, "engine": "model"}, "the model has no clock to profile"),
        ({"connect": {"out": "in"}}, "the design has no output stream 'out'; there are none"),
        ({"engine": "model", "waves": "w.fst"}, "the model has no signals"),
        ({"waves": True}, "waves must be the name of a file"),
        ({"max_cycles": 0}, "cycle limit must be a whole number from 1"),
        ({"seed": -1}, "seed must be a whole number from 0"),
        ({"buffer_offset": 1.5}, "buffer_offset must be a whole number"),
        ({"rtol": -1}, "rtol must be a number from 0 up"),
        ({"atol": float("nan")}, "atol must be a number from 0 up"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_options_are_refused_at_open(kernels, options, message):
    with pytest.raises(OptionError) as refusal:
        kernels.open(**options)
    assert message in str(refusal.value)
