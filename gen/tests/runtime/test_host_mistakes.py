"""Mistakes in a launch that only the host can see."""

from pathlib import Path

import numpy as np
import pytest
from kernel_rig import build

from ndpipe import CheckError, Launch, LaunchError, RunError

BOTH = "shift: arguments 'a' and 'o' share a buffer that is written, but 'a' is `restrict`"


@pytest.fixture(scope="module")
def design():
    return build(Path(__file__).with_name("mistakes.cl"), "--bus-bits=32")


@pytest.mark.parametrize("check", [False, True])
def test_sharing_a_restrict_buffer_fails_if_it_changes_the_result(design, check):
    x = np.zeros(6, np.int32)
    with pytest.raises(CheckError, match=f"{BOTH}, and that changes the result"):
        design.run(Launch("shift", [x, x, 1]), engine="icarus", check=check)
    assert not x.any()


def test_harmless_sharing_passes_also_in_a_queue_on_a_devices_buffer(design):
    with design.open(engine="icarus") as device:
        x, ones = device.buffer(np.zeros(6, np.int32)), np.ones(6, np.int32)
        first = device.start(Launch("shift", [ones, x, 0]))
        device.run(Launch("shift", [x, x, 0]), Launch("shift", [x, x, 0]))
        first.wait()
        assert x.read().tolist() == [0, 4, 4, 4, 4, 4]
        with pytest.raises(CheckError, match=BOTH):
            device.run(Launch("shift", [x.sub(0, 20), x, 1]))


def test_sharing_in_a_kernel_with_channels_needs_a_checked_run(design):
    x = np.zeros(1, np.int32)
    with pytest.raises(LaunchError, match=r"'a' and 'o' share(.|\n)*check=True"):
        design.run(Launch("give", [x, x]), engine="icarus")


@pytest.mark.parametrize("index", [1 << 15, 1 << 16, 1 << 20, 1 << 24])
def test_a_store_far_past_a_buffer_does_not_land_in_the_next(design, index):
    arrays = [np.zeros(4, np.int32) for _ in range(3)]
    with pytest.raises(RunError, match="'far' wrote outside every buffer"):
        design.run(Launch("far", [*arrays, index]), engine="icarus")


@pytest.mark.parametrize(
    "engine", ["icarus", pytest.param("cocotb-icarus", marks=pytest.mark.slow)]
)
@pytest.mark.parametrize(
    ("target", "message"),
    [(1, "into argument 'second', which is only to be read"), (3, "outside every buffer")],
)
def test_a_store_may_not_land_in_a_buffer_that_the_launch_does_not_write(
    design, engine, target, message
):
    with design.open(engine=engine) as device, pytest.raises(RunError, match=message):
        buffers = [device.buffer(16) for _ in range(4)]
        device.run(Launch("far", [buffers[3], *buffers[1:3], 0]))
        addresses = [buffer.placed()[0].buffer.address for buffer in buffers]
        device.run(Launch("far", [*buffers[:3], (addresses[target] - addresses[0]) // 4]))
