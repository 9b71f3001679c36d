"""Finding, fetching and running the external programs."""

import os
import subprocess
import sys
import time

import pytest

from ndpipe import tools
from ndpipe.errors import ToolError
from ndpipe.tools import catalog, managed, system

fetched_tools = pytest.mark.skipif(
    os.environ.get("NDPIPE_TOOLS") == "path", reason="NDPIPE_TOOLS=path forbids fetching"
)


@pytest.fixture
def on_path(tmp_path, monkeypatch):
    """Selects the programs on PATH, and gives a way to put a shell script there."""
    monkeypatch.setenv("NDPIPE_TOOLS", "path")
    monkeypatch.setenv("PATH", str(tmp_path))

    def add(name, script):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
        return tmp_path / name

    return add


@fetched_tools
@pytest.mark.parametrize("program", sorted(catalog.PROGRAMS.keys() - {"nextpnr-ecp5"}))
def test_fetched_programs_are_the_pinned_ones_and_would_do_on_path(program, monkeypatch):
    where, pinned = tools.path(program), tools.version(program)
    monkeypatch.setenv("PATH", tools.environment(program)["PATH"])
    assert system.find(program) == (where, pinned)


def test_moving_the_build_cache_does_not_move_the_programs(tmp_path, monkeypatch):
    before = tools.path("yosys")
    monkeypatch.setenv("NDPIPE_CACHE", str(tmp_path))
    assert tools.path("yosys") == before


@fetched_tools
def test_settings_for_another_verilator_are_dropped(monkeypatch):
    monkeypatch.setenv("VERILATOR_ROOT", "elsewhere")
    assert "VERILATOR_ROOT" not in tools.environment("verilator")


@fetched_tools
def test_describing_fetches_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("NDPIPE_TOOLS_DIR", str(tmp_path))
    assert ("yosys", tools.version("yosys"), "not fetched yet") in tools.describe()
    assert list(tmp_path.iterdir()) == []


def test_a_program_on_path_is_chosen_by_version(on_path):
    on_path("clang-22", "exit 1")
    clang = on_path("clang", "echo 'Debian clang version 22.1.0 (1~exp1)'")
    assert (tools.path("clang"), tools.version("clang")) == (clang, "22.1.0")


@pytest.mark.parametrize(
    ("program", "banner", "message"),
    [
        ("clang", "clang version 23.0.1", "clang version 22, but .*/clang is version 23.0.1"),
        ("verilator", "Verilator 5.006 2023-01-22", "or newer, but .* is version 5.006"),
        ("yosys", "Yosys 0.9 (git sha1 1979e0b)", "0.69 or newer, but .* is version 0.9"),
        ("opt", "hello", "opt gives no version"),
    ],
)
def test_a_wrong_version_on_path_is_refused(on_path, program, banner, message):
    on_path(program, f"echo '{banner}'")
    with pytest.raises(ToolError, match=message):
        tools.path(program)


def test_a_program_missing_from_path_is_named(on_path):
    with pytest.raises(ToolError, match=r"(?s)needs clang.*PATH has none.*unset NDPIPE_TOOLS"):
        tools.install()
    assert all(row.location.endswith("PATH has none") for row in tools.describe())


def test_an_unknown_setting_is_refused(monkeypatch):
    monkeypatch.setenv("NDPIPE_TOOLS", "system")
    with pytest.raises(ToolError, match="must be conda or path, not 'system'"):
        tools.path("clang")


def test_a_failure_carries_what_the_program_said(on_path):
    on_path(
        "make", '[ "$1" = --version ] && echo GNU Make 4.3 && exit; read x; echo $x >&2; exit 3'
    )
    with pytest.raises(ToolError, match="make failed with status 3\nno rule"):
        tools.run("make", input="no rule\n")
    assert tools.run("make", check=False).returncode == 3


@fetched_tools
def test_a_folder_that_cannot_be_made_is_reported(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("NDPIPE_TOOLS_DIR", str(tmp_path / "file" / "tools"))
    with pytest.raises(ToolError, match=r"(?s)cannot fetch Icarus.*Not a directory.*NDPIPE_TOOLS"):
        tools.path("iverilog")


@fetched_tools
def test_two_processes_finish_a_fetch_that_was_killed(tmp_path, monkeypatch):
    monkeypatch.setenv("NDPIPE_TOOLS_DIR", str(tmp_path))
    script = "from ndpipe import tools; print(tools.run('iverilog', '-V').stdout)"
    command = [sys.executable, "-c", script]
    prefix = managed.prefix(catalog.ICARUS)

    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as victim:
        while victim.poll() is None and not any(tmp_path.glob("*.downloads")):
            time.sleep(0.01)
        victim.kill()
    assert not managed.installed(catalog.ICARUS)
    prefix.mkdir(exist_ok=True)
    (prefix / "half-written").touch()

    racers = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    for output in [racer.communicate()[0] for racer in racers]:
        assert f"Icarus Verilog version {tools.version('iverilog')}" in output
    assert not (prefix / "half-written").exists()
    assert not any(tmp_path.glob("*.downloads"))
