"""Launches, stalls and waves, on every engine."""

import io
import os
import re
import signal
import threading
from pathlib import Path

import numpy as np
import pytest
from puppet import (
    BASE,
    BOTH_SIMULATORS,
    EVERY_ENGINE,
    FLICKERING_PROBE,
    Script,
    opened,
    run,
    timer,
    words,
)
from vcd.reader import TokenKind, tokenize

from ndpipe.errors import Error, Location, OptionError, RunError
from ndpipe.job import Probe


def children():
    tasks = Path("/proc/self/task").glob("*/children")
    return {child for task in tasks for child in task.read_text().split()}


@EVERY_ENGINE
def test_kernels_start_together_and_one_kernels_jobs_queue(engine, capfd):
    x = words()
    long, short = timer(3000), timer(50)
    first = Script().write(BASE, [7, 8]).job(x)
    second = Script().write(BASE + 4, [9]).job(x)
    with opened(engine) as device:
        device.start([long, first, short, second])
        times = {job: device.wait(job) for job in (short, first, second, long)}
    assert times[long].finished - times[long].started == 3000
    assert times[short].finished - times[short].started == 50
    assert abs(times[first].started - times[long].started) < 10
    assert times[first].finished <= times[second].started
    assert times[second].finished < times[long].finished <= times[short].started
    assert x.data.view("<u4")[:3].tolist() == [7, 9, 2]
    assert capfd.readouterr() == ("", "")


@EVERY_ENGINE
def test_the_host_may_change_a_buffer_between_launches(engine):
    x = words()
    with opened(engine) as device:
        for value in (5, 6):
            x.data[0] = value
            assert Script().read(BASE).play(device, x).r[0].data == value


@EVERY_ENGINE
def test_devices_are_independent(engine):
    x, y = words(), words()
    jobs = Script().write(BASE, [11]).job(x), Script().write(BASE, [22]).job(y)
    with opened(engine) as one:
        one.start(jobs[:1])
        with opened(engine) as other:
            run(other, jobs[1])
        one.wait(jobs[0])
    assert (x.data[0], y.data[0]) == (11, 22)


def test_cocotb_stalls_every_channel_by_its_seed_alike_on_both_simulators():
    script = Script()
    for k in range(8):
        script.read(BASE + 4 * k, at=99 * k).write(BASE + 64, [k], at=99 * k, data_at=99 * k)

    def play(engine, seed):
        with opened(engine, memory="hostile", seed=seed) as device:
            return script.play(device, words())

    log = play("cocotb-icarus", 1)
    assert log == play("cocotb-verilator", 1) != play("cocotb-verilator", 2)
    assert [beat.data for beat in log.r] == list(range(8))
    ar, aw, w, r, b = (np.array([t.cycle for t in channel]) for channel in vars(log).values())
    offered = 99 * np.arange(8)
    for waits in (ar - offered, aw - offered, w - offered, r - ar, b - np.maximum(aw, w)):
        assert len(set(waits)) > 1


@pytest.fixture
def probes(tmp_path):
    source = tmp_path / "k.cl"
    source.write_text("load();\n  while (1)\nbarrier();\n")
    idle = Probe("player", Location(str(source), 1), "the load waits for memory")
    loop = Probe("timer", Location(str(source), 2, 3), "the loop is still running", "loop")
    flickering = Probe("timer", Location(str(source), 3), "the barrier waits for its group")
    return [idle, loop, loop, *[idle] * (FLICKERING_PROBE - 3), flickering]


def listing(probes):
    file = probes[0].location.file
    return (
        f"{file}:2:3: note: the loop is still running\n      while (1)\n      ^\n"
        f"{file}:3:1: note: the barrier waits for its group\n    barrier();"
    )


@EVERY_ENGINE
def test_a_deadlock_lists_what_is_blocked(engine, probes):
    before = children()
    with opened(engine, probes=probes) as device, pytest.raises(RunError) as caught:
        run(device, timer(0, moving=False))
    heading = "kernel 'timer' is stuck: nothing has moved for 4,096 cycles\n"
    assert str(caught.value) == heading + listing(probes)
    assert children() == before


@EVERY_ENGINE
def test_max_cycles_holds_for_each_wait(engine, probes):
    with opened(engine, probes=probes, max_cycles=1500) as device:
        run(device, timer(1490))
        run(device, timer(1490))
        with pytest.raises(RunError) as caught:
            run(device, timer(2500, retiring=True))
    assert str(caught.value).startswith(
        f"kernel 'timer' did not finish within 1,500 cycles\n{listing(probes)}\n"
    )


def test_blocked_lines_of_other_kernels_are_labelled(probes):
    with opened(probes=probes) as device, pytest.raises(RunError) as caught:
        device.start([timer(0, moving=False)])
        run(device, Script(hold=10**9).read(BASE).job(words()))
    assert "waits for memory (kernel 'player')" in str(caught.value)
    assert "still running (kernel 'timer')" in str(caught.value)


@EVERY_ENGINE
def test_motion_without_progress_ends_too(engine, probes):
    with opened(engine, probes=probes) as device, pytest.raises(RunError) as caught:
        device.transport.patience = 4096
        run(device, timer(0))
    message = str(caught.value)
    assert message.startswith("kernel 'timer' makes no progress: for 2,048 cycles")
    assert listing(probes) in message
    assert message.endswith("max_cycles (--max-cycles) raises the limit.")


def test_retiring_is_progress_and_max_cycles_replaces_the_rule():
    for job, options in ((timer(9000, retiring=True), {}), (timer(9000), {"max_cycles": 9100})):
        with opened(**options) as device:
            assert device.transport.patience >= 10_000_000
            device.transport.patience = 4096
            outcome = run(device, job)
        assert outcome.finished - outcome.started == 9000


@BOTH_SIMULATORS
def test_only_new_addresses_are_progress(engine):
    def reads(stride):
        script = Script()
        for k in range(8):
            script.read(BASE + stride * k, at=700 * k)
        return script.job(words())

    with opened(engine) as device:
        device.transport.patience = 4096
        outcome = run(device, reads(4))
        assert outcome.finished - outcome.started > 4900
        with pytest.raises(RunError, match="makes no progress"):
            run(device, reads(0))


@EVERY_ENGINE
def test_ctrl_c_ends_an_endless_run_and_leaves_no_process(engine, ctrl_c_is_heard):
    before = children()
    with pytest.raises(KeyboardInterrupt), opened(engine) as device:
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        run(device, timer(0, retiring=True))
    assert children() == before
    with pytest.raises(RunError, match="the engine is closed"):
        device.transport.read32(0)


@EVERY_ENGINE
def test_waves_show_the_run_up_to_its_fault(engine, tmp_path):
    waves = tmp_path / "new folder" / "wäves.vcd"
    with opened(engine, waves=waves) as device, pytest.raises(RunError):
        run(device, Script().write(0x12340, [1]).job())
    # Viewers accept the name of Verilator's outermost scope, but this reader does not.
    tokens = list(tokenize(io.BytesIO(waves.read_bytes().replace(b"$rootio", b"rootio"))))
    variables = [token.data for token in tokens if token.kind is TokenKind.VAR]
    codes = {var.id_code for var in variables if var.reference == "m_axi_gmem_awaddr"}
    changes = [token.data for token in tokens if token.kind is TokenKind.CHANGE_VECTOR]
    assert 0x12340 in [change.value for change in changes if change.id_code in codes]
    assert "retirements" in [var.reference for var in variables]


@BOTH_SIMULATORS
def test_fst_waves_span_the_run(engine, tmp_path):
    waves = tmp_path / "waves.fst"
    try:
        session = opened(engine, waves=waves)
    except OptionError as error:
        assert engine == "verilator" and re.search(r"lacks lz4 or zlib\n.*\.vcd", str(error))
        assert not waves.exists()
        pytest.skip("the C++ compiler lacks the libraries of FST")
    with session as device:
        run(device, timer(100))
    # The header block: its type, its length, then the first and the last time.
    header = waves.read_bytes()[:25]
    assert header[:9] == b"\0" + (329).to_bytes(8, "big")
    assert int.from_bytes(header[17:], "big") > 1000


def test_waves_that_cannot_be_written_are_refused(tmp_path):
    with pytest.raises(OptionError, match=r"must end in \.vcd or \.fst"):
        opened(waves=tmp_path / "waves.txt")
    (tmp_path / "folder.vcd").mkdir()
    with pytest.raises(Error, match=r"cannot write .*folder\.vcd: Is a directory"):
        opened(waves=tmp_path / "folder.vcd")
