"""`Device.buffer`, and launches that are waited for one by one."""

import tracemalloc

import numpy as np
import pytest

from ndpipe import Launch, LaunchError, RunError
from ndpipe.sim.cosim import CocotbSimulator

SETTINGS = pytest.mark.parametrize(
    "settings", [{"engine": "model"}, {"engine": "icarus", "check": True}], ids=["model", "checked"]
)


def test_ten_launches_copy_nothing_between_them(design, monkeypatch):
    """Under cocotb the design's memory is in another process, so every copy is a request."""
    asked, ask = [], CocotbSimulator._ask
    monkeypatch.setattr(CocotbSimulator, "_ask", lambda s, *r: asked.append(r[0]) or ask(s, *r))
    with design.open(engine="cocotb-icarus") as device:
        x = device.buffer(np.arange(4, dtype=np.int32))
        for _ in range(10):
            device.run(Launch("bump", [x, 3], 4))
        assert [name for name in asked if name in ("map", "store", "fetch")] == ["map"]
        x.write(np.int32(-1), 4)
        device.run(Launch("bump", [x, 1], 4))
        assert x.read(4, 8).tolist() == [0, 33]
        assert x.read().tolist() == [31, 0, 33, 34]


@SETTINGS
def test_parts_of_a_buffer(design, settings):
    given = np.zeros((2, 4), np.int32)
    with design.open(**settings) as device:
        x = device.buffer(given)
        row = x.sub(16)
        row.write(np.array([1, 2], np.int32), 8)
        device.run(Launch("bump", [row.sub(4, 8), 10], 2))
        assert x.read().tolist() == [[0, 0, 0, 0], [0, 10, 11, 2]]
        assert x.read(20, 2).tolist() == [10, 0]
    assert not given.any()


@SETTINGS
def test_a_buffer_may_be_the_callers_own_memory(design, settings):
    own = np.zeros(4, np.int32)
    with design.open(**settings) as device:
        x = device.buffer(own, copy=False)
        for step in (1, 2):
            own[0] = 100 * step
            x.push(0, 4)
            device.run(Launch("bump", [x, step], 4))
        x.pull()
    assert own.tolist() == [202, 3, 3, 3]


def test_a_misused_buffer_is_refused(design):
    with design.open(engine="model") as device, design.open(engine="model") as other:
        x, freed = device.buffer(np.zeros(4, np.int32)), device.buffer(16)
        freed.free()
        for misuse, message in [
            (lambda: x.read(8, 12), "bytes 8 to 20 are not all inside a buffer of 16"),
            (lambda: x.sub(-4), "not all inside"),
            (lambda: x.write(bytes(20)), "not all inside"),
            (lambda: x.write(np.zeros(2)), "int32 cannot take an array of float64"),
            (lambda: device.buffer(-1), "cannot have -1 bytes"),
            (lambda: device.buffer([1]), "not a list"),
            (lambda: device.buffer(np.zeros(8)[::2], copy=False), "contiguous"),
            (lambda: device.run(Launch("bump", [x.sub(2), 1])), "aligned to 4 bytes"),
            (lambda: device.run(Launch("bump", [freed, 1])), "has been freed"),
            (lambda: other.run(Launch("bump", [x, 1])), "of another device"),
        ]:
            with pytest.raises(LaunchError, match=message):
                misuse()
    with pytest.raises(RunError, match="closed"):
        x.read()


def test_freeing_gives_the_addresses_back_after_the_last_launch(design):
    with design.open(engine="model") as device:
        huge = device.buffer(3 << 30)  # of the 4 GiB that there are; its pages are never touched
        handle = device.start(Launch("send", [0]), Launch("receive", [huge, 0]))
        huge.free()
        with pytest.raises(LaunchError, match="does not fit"):
            device.buffer(3 << 30)
        handle.wait()
        assert device.buffer(3 << 30).nbytes == 3 << 30


@SETTINGS
def test_a_launch_waits_patiently_for_its_partner(design, settings):
    out = np.zeros(4, np.int32)
    with design.open(**settings) as device:
        receiver = device.start(Launch("receive", [out, 4]))
        assert device.wait_any([receiver], patient=True) == []
        assert "channel 'values'" in device.stalled
        first = device.start(Launch("send", [3]))
        assert device.wait_any([receiver, first]) == [first]
        early, second = first.wait().launches[0], device.start(Launch("send", [1]))
        while not device.wait_any([receiver], timeout=0):
            assert not device.stalled
        whole = receiver.wait().launches[0]
        second.wait()
    assert out.tolist() == [0, 1, 2, 0]
    if settings["engine"] != "model":
        assert whole.started < early.started < early.finished < whole.finished


@pytest.mark.parametrize("engine", ["model", "icarus"])
def test_short_waits_still_add_up_to_a_deadlock(design, engine):
    with design.open(engine=engine) as device, pytest.raises(RunError, match="deadlock"):
        receiver = device.start(Launch("receive", [np.zeros(1, np.int32), 1]))
        for _ in range(100):
            device.wait_any([receiver], timeout=0)


@SETTINGS
def test_queued_launches_are_waited_for_in_any_order(design, settings):
    with design.open(**settings) as device:
        x = device.buffer(np.zeros(2, np.int32))
        handles = [device.start(Launch("bump", [x, 1 << k], 2)) for k in range(4)]
        assert not any(handle.done for handle in handles)
        handles[-1].wait()
        assert all(handle.done for handle in handles)
        for handle in handles:
            handle.wait()
        assert x.read().tolist() == [15, 15]


def test_a_launch_does_not_copy_a_large_buffer(design):
    with design.open(engine="icarus") as device:
        x = device.buffer(256 << 20)
        device.run(Launch("bump", [x, 1], 1))
        tracemalloc.start()
        device.run(Launch("bump", [x, 1], 1))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert x.read(0, 4).tolist() == [2, 0, 0, 0] and peak < 1 << 20
