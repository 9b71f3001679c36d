"""Kernels whose counts are known exactly, and whose bottleneck is known by construction."""

from pathlib import Path

import numpy as np
import pytest

import ndpipe
from ndpipe import Launch

HERE = Path(__file__).parent
N = 2048


def ints(size):
    return np.zeros(size, np.int32)


def entries(profile, kernel, what):
    return [entry for entry in profile["kernels"][kernel]["lines"] if entry["what"] == what]


def entry(profile, kernel, what):
    (found,) = entries(profile, kernel, what)
    return found


def figures(found, *names):
    return [found[name] for name in names]


def verdict(profile):
    found = profile["bottleneck"]
    assert f"line {found['line']}" in found["sentence"]
    return found["kind"], found["line"]


@pytest.fixture(scope="module")
def bounds():
    return ndpipe.build(HERE / "bounds.cl", ["--groups-in-flight=1"])


@pytest.fixture(scope="module")
def device(bounds):
    """All tests share it, so each also shows that earlier launches leave no trace."""
    with bounds.open(profile=True) as opened:
        yield opened


def test_a_stream_runs_at_full_rate_and_wastes_nothing(device):
    result = device.run(Launch("stream", [ints(N), ints(N)], N))
    profile = result.profile
    assert list(profile["kernels"]) == ["stream"]
    assert profile["cycles"] == profile["kernels"]["stream"]["cycles"] == result.cycles
    for what in ("load 'in'", "store 'out'"):
        found = entry(profile, "stream", what)
        assert figures(found, "line", "requests", "hits") == [2, N, None]
        assert figures(found, "bytes_used", "bytes_moved") == [4 * N, 4 * N]
    (master,) = profile["masters"]
    assert figures(master, "read_beats", "write_beats", "efficiency") == [N // 4, N // 4, 1]
    assert master["write_burst"] == 16
    assert verdict(profile) == ("none", 1)


def test_a_short_launch_is_not_blamed_on_memory(device):
    assert verdict(device.run(Launch("stream", [ints(32), ints(32)], 32)).profile) == ("startup", 1)


@pytest.mark.parametrize("memory", ["ideal", "ddr"])
def test_strided_loads_move_a_beat_each_and_fill_the_bus(bounds, memory):
    launch = Launch("strided", [ints(64 * N), ints(N)], N)
    profile = bounds.run(launch, profile=True, memory=memory).profile
    loads = entries(profile, "strided", "load 'in'")
    assert [figures(load, "bytes_used", "bytes_moved") for load in loads] == [[4 * N, 16 * N]] * 2
    assert figures(profile["masters"][0], "read_beats", "read_burst") == [2 * N, 1]
    assert verdict(profile) == ("bus", 7)
    assert "uses 25% of the bytes" in profile["bottleneck"]["sentence"]
    # Two beats an item: the pipeline waits for one load or the other in every second cycle.
    # A DRAM's rounds let new items enter during part of that wait, which is then no stall.
    assert sum(load["stall_cycles"] for load in loads) >= (0.9 if memory == "ideal" else 0.6) * N


def test_a_table_misses_once_for_each_beat(device):
    keys = np.arange(N, dtype=np.int32) * 7 % 64
    profile = device.run(Launch("table", [keys, ints(64), ints(N)], N)).profile
    found = entry(profile, "table", "load 'values'")
    assert figures(found, "hits", "misses", "bytes_used", "bytes_moved") == [N - 16, 16, 4 * N, 256]


def test_a_recurrence_has_the_reported_ii(bounds, device):
    floats = np.zeros(N, np.float32)
    profile = device.run(Launch("sum", [floats, floats[:1].copy(), N])).profile
    loop = entry(profile, "sum", "loop")
    assert figures(loop, "iterations", "entries") == [N, 1]
    assert loop["ii"] == pytest.approx(bounds.report["kernels"]["sum"]["loops"][0]["ii"], abs=0.02)
    assert verdict(profile) == ("recurrence", 17)
    assert "'total'" in profile["bottleneck"]["sentence"]


def test_a_chase_waits_for_memory(device):
    profile = device.run(Launch("chase", [ints(4), ints(1), 50])).profile
    load = entry(profile, "chase", "load 'next'")
    assert load["requests"] == 50
    assert 32 < load["latency"] < entry(profile, "chase", "loop")["ii"]
    assert verdict(profile) == ("latency", 24)


@pytest.mark.parametrize(("groups", "run"), [(3, 1), (32, 1), (33, 2), (70, 4), (257, 16)])
def test_groups_that_run_one_at_a_time(device, groups, run):
    size = 16 * groups
    result = device.run(Launch("mirror", [ints(size), ints(size)], size))
    profile = result.profile
    assert verdict(profile) == ("groups", 32)
    assert entry(profile, "mirror", "barrier")["requests"] == size
    timeline = profile["timeline"]
    assert timeline["launches"] == [{"kernel": "mirror", "start": 0, "end": result.cycles}]
    bars = timeline["groups"]
    assert [(bar["first"], bar["count"]) for bar in bars] == [
        (first, min(run, groups - first)) for first in range(0, groups, run)
    ]
    assert [bar["end"] for bar in bars[:-1]] == [bar["start"] for bar in bars[1:]]
    each = (bars[-1]["end"] - bars[0]["start"]) / groups
    assert all(abs(bar["end"] - bar["start"] - each * bar["count"]) <= 2 for bar in bars)


def test_lanes_and_compute_units_are_summed(device):
    profile = device.run(Launch("evens", [ints(N)], N)).profile
    kernel = profile["kernels"]["evens"]
    assert figures(kernel, "copies", "work_items", "groups") == [2, N, N // 8]
    assert entry(profile, "evens", "store 'out'")["bytes_used"] == 2 * N
    bars = profile["timeline"]["groups"]
    assert {bar["unit"] for bar in bars} == {0, 1}
    assert sum(bar["count"] for bar in bars) == N // 8
    assert verdict(device.run(Launch("evens", [ints(8)], 8)).profile) == ("groups", 37)


def test_a_handle_covers_only_its_own_time(device):
    short = device.start(Launch("stream", [ints(32), ints(32)], 32))
    long = device.start(Launch("chase", [ints(4), ints(1), 50]))
    assert long.wait().profile["kernels"]["chase"]["cycles"] == long.wait().cycles
    assert short.wait().profile["cycles"] < short.wait().cycles + 8 < long.wait().cycles / 4


def test_the_timeline_is_bounded(bounds):
    launches = [Launch("stream", [ints(4), ints(4)], 4)] * 300
    profile = bounds.run(*launches, profile=True).profile
    assert profile["kernels"]["stream"]["launches"] == 300
    assert (len(profile["timeline"]["launches"]), profile["timeline"]["truncated"]) == (256, True)


def test_a_launch_of_no_work_items_has_an_empty_profile(device):
    profile = device.run(Launch("stream", [ints(1), ints(1)], 0)).profile
    assert figures(profile, "cycles", "bottleneck", "kernels") == [0, None, {}]


@pytest.fixture(scope="module")
def partners():
    with ndpipe.build(HERE / "partners.cl").open(profile=True, engine="icarus") as opened:
        yield opened


def channel(profile, name):
    return next(found for found in profile["channels"] if found["name"] == name)


def test_a_slow_reader_keeps_its_channel_full(partners):
    launches = Launch("quick_source", [150]), Launch("slow_sink", [ints(1), 150])
    profile = partners.run(*launches).profile
    values = channel(profile, "values")
    assert figures(values, "transfers", "most_fill", "capacity") == [150, 9, 9]
    assert values["full"] > 0.7 and values["empty"] < 0.1 and values["mean_fill"] > 7
    assert entry(profile, "slow_sink", "loop")["ii"] == pytest.approx(8, abs=0.05)
    assert verdict(profile) == ("loop", 12)
    source = profile["kernels"]["quick_source"]["bottleneck"]
    assert figures(source, "kind", "line") == ["channel", 6]
    assert "waiting for 'slow_sink'" in source["sentence"]


def test_a_slow_writer_is_found_behind_autorun_copies(partners):
    launches = Launch("slow_source", [100]), Launch("quick_sink", [ints(1), 100])
    profile = partners.run(*launches).profile
    last = channel(profile, "relayed[2]")
    assert figures(last, "transfers", "most_fill", "full") == [100, 1, 0]
    assert last["empty"] == pytest.approx(1 - 100 / profile["cycles"], abs=1e-4)
    assert figures(channel(profile, "values"), "most_fill", "empty") == [0, 1]
    assert figures(entry(profile, "relay", "read 'relayed'"), "instances", "transfers") == [2, 200]
    assert verdict(profile) == ("channel", 32)
    assert "'slow_source', which is bound by a recurrence" in profile["bottleneck"]["sentence"]


def test_a_background_launch_is_seen_from_a_later_one():
    with ndpipe.build(HERE / "partners.cl").open(profile=True, engine="icarus") as device:
        device.run(Launch("quick_source", [1000], background=True))
        profile = device.run(Launch("slow_sink", [ints(1), 30])).profile
    assert profile["bottleneck"]["kernel"] == "slow_sink"
    assert channel(profile, "values")["transfers"] == 30
    source = profile["timeline"]["launches"][0]
    assert source == {"kernel": "quick_source", "start": 0, "end": profile["cycles"]}


def test_the_wait_for_a_design_to_settle_is_left_out():
    design = ndpipe.build(HERE / "piped.cl")
    with design.open(profile=True, engine="icarus") as device:
        for _ in range(2):
            device.feed("in", np.arange(200, dtype=np.int32))
            device.drain("out")
    assert entry(device.profile, "negate", "write 'output'")["transfers"] == 400
    assert 400 < device.profile["cycles"] < 440
    assert verdict(device.profile) == ("none", 7)


@pytest.mark.slow
def test_the_rarer_bottlenecks_are_named_at_their_lines():
    floats = np.zeros(4, np.float32)
    cases = [
        (Launch("ports", [ints(N)], N), ("arbitration", 5)),
        (Launch("tally", [ints(4), ints(4)], N), ("unit", 9)),
        (Launch("collide", [np.arange(200, dtype=np.int32) % 2, ints(2), 200]), ("dependence", 15)),
        (Launch("nest", [ints(64), 64, 256]), ("none", 21)),
        (Launch("update", [ints(N), floats, N]), ("dependence", 27)),
        (Launch("twice", [ints(4096), ints(4096), 4096]), ("loop", 31)),
    ]
    with ndpipe.build(HERE / "others.cl").open(profile=True) as device:
        found = [verdict(device.run(launch).profile) for launch, _ in cases]
    assert found == [expected for _, expected in cases]
