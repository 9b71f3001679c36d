"""Kernels that wait for each other never deadlock where running them in order would not."""

import numpy as np
import pytest
from kernel_rig import build, line_of

from ndpipe import Launch, RunError

SOURCE = "talks.cl"


@pytest.fixture(
    scope="module",
    params=["", pytest.param("mem_fence(CLK_CHANNEL_MEM_FENCE)", marks=pytest.mark.slow)],
    ids=["plain", "fenced"],
)
def design(source, request):
    return build(source, f"-DFENCE={request.param}")


def test_a_request_and_then_its_reply(device):
    device.feed("ask_in", np.arange(50, dtype=np.int32))
    device.run(Launch("ask", [50]))
    assert device.drain("ask_out").tolist() == [3 * (3 * v + 1 & 255) + 1 for v in range(50)]


def test_feedback_through_two_kernels(device):
    device.run(Launch("ring", [30]), Launch("mirror", [30]))
    expected = [1 ^ 5]
    for i in range(29):
        expected.append((expected[-1] + i) ^ 5)
    assert device.drain("ring_out").tolist() == expected


def test_a_slow_write_is_not_shut_out_by_a_later_quick_one(device):
    device.run(Launch("lead", [30]), Launch("follow", [30]))
    assert device.drain("order_out").tolist() == [1000 // i + 10 for i in range(1, 31)]


@pytest.mark.parametrize("memory", ["ideal", "hostile"])
def test_a_blocked_read_lets_earlier_stores_and_writes_complete(design, memory):
    """Unchecked, since later iterations may run ahead in the hardware."""
    before, after, written = np.zeros(6, np.int32), np.zeros(6, np.int32), []
    with design.open(memory=memory) as device:
        device.start(Launch("gated", [before, after, 6], background=True))
        for i in range(6):
            written += device.drain("gate_out").tolist()
            assert (written[i], before[i]) == (i * i, 1000 // (i + 1))
            assert after.tolist() == [*range(1, i + 1), *[0] * (6 - i)]
            assert device.drain("late_out").size == 0
            device.feed("gate_in", np.int32([i + 1]))
        assert device.drain("late_out").tolist() == [6]


@pytest.mark.parametrize("name", ["ending", "starting"])
def test_a_fence_orders_one_iteration_against_the_next(device, name):
    assert device.drain(f"{name}_out").tolist() == [0]
    device.feed(f"{name}_in", np.int32([7, 7]))
    assert device.drain(f"{name}_out").tolist() == [1, 2]


@pytest.mark.parametrize("engine", ["model", "verilator"])
def test_a_deadlock_of_two_kernels_names_both(design, source, engine):
    with pytest.raises(RunError, match="deadlock") as caught:
        design.run(Launch("mirror", [1]), Launch("follow", [1]), engine=engine)
    lines = str(caught.value).splitlines()
    for kernel, call in [("follow", "GET(slow)"), ("mirror", "GET(forth)")]:
        place = f"talks.cl:{line_of(source, call)}:"
        assert any(place in line and f"'{kernel}'" in line and "channel" in line for line in lines)
