"""Profiling changes nothing but what is reported, on every engine and from the command line."""

import json

import numpy as np
import pytest

import ndpipe
from ndpipe.cli import main

SOURCE = """kernel void twice(global int *a) {
    a[get_global_id(0)] *= 2;
}
"""


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("profile") / "twice.cl"
    path.write_text(SOURCE)
    return path


@pytest.mark.parametrize(
    "engine",
    [
        "icarus",
        "cocotb-icarus",
        pytest.param("verilator", marks=pytest.mark.slow),
        pytest.param("cocotb-verilator", marks=pytest.mark.slow),
    ],
)
def test_profiling_changes_no_cycle_count(source, engine):
    """The memory's random stalls go by the clock, so one more cycle anywhere would show later."""
    design, runs = ndpipe.build(source), {}
    for profile in (False, True):
        a = np.arange(64, dtype=np.int32)
        with design.open(engine=engine, memory="hostile", profile=profile) as device:
            runs[profile] = [device.run(ndpipe.Launch("twice", [a], 64)) for _ in range(3)]
        assert (a == 8 * np.arange(64)).all()
    for plain, profiled in zip(runs[False], runs[True], strict=True):
        assert plain.profile is None
        assert plain.cycles == profiled.cycles == profiled.profile["cycles"]
        lines = profiled.profile["kernels"]["twice"]["lines"]
        assert [(entry["requests"], entry["bytes_used"]) for entry in lines] == [(64, 256)] * 2
    assert device.profile["cycles"] == sum(result.cycles for result in runs[True])


def test_the_command_writes_the_ordinary_design_beside_the_profile(source, tmp_path, capsys):
    plain, profiled = tmp_path / "plain", tmp_path / "profiled"
    ndpipe.build(source).write(plain)
    words = ["run", str(source), "--global", "64", "a=zeros:64", "--engine", "icarus", "--profile"]
    assert main([*words, "-o", str(profiled)]) == 0
    verilog = (profiled / "twice.v").read_text()
    assert verilog == (plain / "twice.v").read_text()
    assert not any(word in verilog for word in ("probe_profile", "_counters_", "events0"))
    profile = json.loads((profiled / "profile.json").read_text())
    assert profile["format"] == 1
    printed = capsys.readouterr().out
    assert "256 bytes used" in printed
    assert printed.splitlines()[-1] == profile["bottleneck"]["sentence"]
    page = "report.html"
    assert "too little work" in (profiled / page).read_text()
    assert "too little work" not in (plain / page).read_text()
