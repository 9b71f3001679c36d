"""Streams, background jobs, and the ways in which a design with channels fails to end."""

import random
import re
from dataclasses import replace

import pytest
from puppet import (
    BASE,
    BOTH_SIMULATORS,
    EVERY_ENGINE,
    FLICKERING_PROBE,
    ONE_ITEM,
    WIDTHS,
    Script,
    opened,
    run,
    timer,
    words,
)

from ndpipe.errors import LaunchError, Location, OptionError, RunError
from ndpipe.job import Forecast, Job, Probe

# The cocotb engines share their board, and rules of patience are the same for all.
BOTH_BOARDS = pytest.mark.parametrize("engine", ["verilator", "cocotb-verilator"])
PATIENCE = 160_000


def elements(id, count, plus=0):
    dice, width = random.Random(id), WIDTHS[id]
    values = ((dice.getrandbits(8 * width) + plus) % 256**width for _ in range(count))
    return b"".join(value.to_bytes(width, "little") for value in values)


def channel(kernel, line, verb="read"):
    on = "empty channel" if verb == "read" else "full channel"
    return Probe(kernel, Location("k.cl", line), f"is waiting to {verb} channel 'c{line}'", on)


def loop(kernel, line):
    return Probe(kernel, Location("k.cl", line), "the loop is still running", "loop")


def stuck_player():
    return Script().read(BASE, at=2**31).job(words())


def failure(device, job):
    device.transport.patience = PATIENCE
    with pytest.raises(RunError) as caught:
        run(device, job)
    return str(caught.value).splitlines()


@EVERY_ENGINE
def test_streams_carry_every_byte_through_stalls_and_a_connection(engine):
    with opened(engine, memory="hostile", seed=3, connect={"b": "c"}) as device:
        device.feed("a", elements("a", 200)[:30])
        device.feed("a", b"")
        device.feed("a", elements("a", 200)[30:])
        device.feed("e", elements("e", 200))
        assert device.drain("d") == elements("a", 200, plus=2)
        assert device.drain("f") == elements("e", 200, plus=1)
        assert device.drain("f") == b""
        assert device.transport.state.fed == 400


@BOTH_BOARDS
@pytest.mark.parametrize(("memory", "full_rate"), [("ideal", True), ("hostile", False)])
def test_only_hostile_stalls_a_stream(engine, memory, full_rate):
    with opened(engine, memory=memory, seed=1) as device:
        device.feed("a", elements("a", 500))
        device.transport.run(505)
        assert (len(device.transport.take("m_axis_b")) == 1500) == full_rate


def test_a_long_stream_outlasts_the_patience_and_comes_back_whole():
    with opened() as device:
        device.transport.patience = 8192
        for _ in range(2):
            device.feed("e", elements("e", 30_000))
            assert device.drain("f") == elements("e", 30_000, plus=1)


@BOTH_BOARDS
@pytest.mark.parametrize(
    ("quirk", "message"),
    [
        ("dropping", "m_axis_b_tvalid fell before m_axis_b_tready came"),
        ("wobbling", "m_axis_b_tdata changed while waiting for m_axis_b_tready"),
    ],
)
def test_a_streams_offer_must_stand_until_it_is_taken(engine, quirk, message):
    with opened(engine, memory="hostile") as device, pytest.raises(RunError, match=message):
        device.start([timer(0, quirk=quirk, background=True)])
        device.feed("a", elements("a", 300))
        device.drain("b")


@BOTH_SIMULATORS
def test_a_streams_valid_must_be_low_in_reset(engine):
    with pytest.raises(RunError, match="m_axis_b_tvalid is high during reset"):
        opened(engine, valid_in_reset=2)


def test_what_does_not_fit_the_manifest_is_refused():
    with pytest.raises(OptionError, match="'b' and 'e' differ in width"):
        opened(connect={"b": "e"})
    with opened() as device:
        with pytest.raises(LaunchError, match="'pipes' is an autorun kernel"):
            device.start([Job("pipes", ONE_ITEM, (), ())])
        with pytest.raises(LaunchError, match="no input stream 'b'"):
            device.feed("b", bytes(3))
        with pytest.raises(LaunchError, match="no output stream 'a'"):
            device.drain("a")
        with pytest.raises(LaunchError, match="elements of 3 bytes"):
            device.feed("a", bytes(4))


@BOTH_BOARDS
def test_settling_brings_back_the_stores_of_a_background_job_that_is_blocked(engine):
    x = words()
    script = Script().write(BASE, [9], at=2000, data_at=2000).read(BASE, at=2**31)
    with opened(engine) as device:
        device.start([script.job(x, background=True)])
        run(device, timer(10))
        assert x.data[0] == 0
        device.settle()
        assert x.data[0] == 9 and device.complete


def test_settling_reports_the_stray_read_of_a_job_that_never_finishes():
    with opened() as device, pytest.raises(RunError, match="'player' read outside every buffer"):
        device.start([Script().read(8).read(BASE, at=2**31).job(words(), background=True)])
        device.settle()


@pytest.mark.parametrize("quirk", [None, "chatting"])
@pytest.mark.parametrize("endless", [False, True])
def test_a_drain_of_a_design_that_never_rests(quirk, endless):
    with opened(probes=[loop("player", 1), loop("timer", 2)]) as device:
        device.transport.patience, device.endless = PATIENCE, endless
        device.start([timer(0, quirk=quirk, background=True)])
        device.feed("a", elements("a", 5))
        if endless:
            assert device.drain("b") == elements("a", 5, plus=1)
            assert not device.complete and device.transport.state.cycle < PATIENCE / 4
        else:
            with pytest.raises(RunError, match=r"still computing(.|\n)*k.cl:2(.|\n)*--max-cycles"):
                device.drain("b")


@pytest.mark.parametrize("options", [{}, {"max_cycles": 5000}])
def test_a_stream_that_never_ends_cannot_be_drained(options):
    with opened(**options) as device, pytest.raises(RunError, match="'b' cannot be drained"):
        device.transport.patience = PATIENCE
        device.start([timer(0, quirk="gushing", background=True)])
        device.drain("b")
    assert device.transport.state.cycle < 2 * options.get("max_cycles", PATIENCE)


def test_a_deadlock_lists_channel_waits_first_and_drops_those_kernels_loops():
    probes = [channel("player", 5), loop("timer", 1), channel("timer", 2, "write")]
    with opened(probes=probes, connect={"b": "c"}) as device:
        device.feed("e", bytes(13))
        device.start([stuck_player()])
        lines = failure(device, timer(0, moving=False))
    assert re.fullmatch(r"kernel 'timer' is stuck in a deadlock: nothing has moved .*", lines[0])
    assert lines[1:] == [
        "k.cl:2:1: note: kernel 'timer' is waiting to write channel 'c2'",
        "k.cl:5:1: note: kernel 'player' is waiting to read channel 'c5'",
        "Nothing has been fed to the input stream 'a'.",
    ]


@BOTH_BOARDS
def test_a_job_that_stays_blocked_while_others_poll_ends_early(engine):
    with opened(engine, probes=[channel("player", 5), loop("timer", 1)]) as device:
        device.start([timer(0, background=True)])
        lines = failure(device, stuck_player())
    assert "deadlock" in lines[0] and "have used no channel and no memory" in lines[0]
    assert lines[1].endswith("kernel 'player' is waiting to read channel 'c5'")
    assert lines[2].endswith("the loop is still running (kernel 'timer')")
    assert device.transport.state.cycle < PATIENCE / 10


def test_a_channel_that_work_only_passes_is_neither_a_wait_nor_full():
    probes = [channel("player", 5), *[loop("timer", 1)] * (FLICKERING_PROBE - 1)]
    with opened(probes=[*probes, channel("pipes", 2, "write")]) as device:
        device.transport.patience = PATIENCE
        device.start([timer(0, background=True)])
        device._manifest.kernels["timer"] = replace(device._manifest.kernels["timer"], polls=True)
        device.forecast = lambda stream, cycles: Forecast(0, {}, 0)
        device.settle()
        assert device.complete
        lines = failure(device, stuck_player())
    assert "Kernel 'pipes' is still running." in lines and "'c2'" not in "".join(lines)


def test_a_blocked_job_may_wait_long_for_an_awaited_one_that_computes():
    script = Script().read(BASE, at=PATIENCE // 4)
    with opened(probes=[channel("player", 5), loop("timer", 1)]) as device:
        device.transport.patience = PATIENCE
        device.start([timer(PATIENCE // 4)])
        assert run(device, script.job(words())).finished > PATIENCE // 4


def test_chatter_between_others_does_not_keep_a_blocked_job_alive():
    with opened(probes=[channel("player", 5)]) as device:
        device.start([timer(0, quirk="chatting", background=True)])
        lines = failure(device, stuck_player())
    assert "makes no progress" in lines[0] and "channel 'c5'" in lines[1]
    assert PATIENCE / 2 < device.transport.state.cycle < 0.6 * PATIENCE


def test_a_job_that_streams_through_channels_gets_ten_times_the_patience():
    flickering = [loop("player", 1)] * FLICKERING_PROBE + [channel("timer", 2)]
    with opened(probes=flickering) as device:
        device.transport.patience = 16_000
        run(device, timer(150_000, quirk="chatting"))
        with pytest.raises(RunError, match="makes no progress: for 160,"):
            run(device, timer(0, quirk="chatting"))


def test_a_job_behind_an_endless_background_job_is_told_so():
    with opened() as device:
        device.start([timer(0, moving=False, background=True)])
        assert "queued behind a background launch" in failure(device, timer(5))[-1]
