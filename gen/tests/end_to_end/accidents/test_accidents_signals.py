"""A signal ends a command and all that it has started, whichever program is at work."""

import os
import shlex
import signal
import subprocess
import sys

import psutil
import pytest
from watching import until

from ndpipe import tools
from ndpipe.tools import catalog, processes

RUN = ["run", "k.cl", "a=0,"]
COMMANDS = {
    "clang": ["build", "k.cl"],
    "opt": ["build", "k.cl"],
    "yosys": ["build", "k.cl"],
    "verilator": RUN,
    "c++": RUN,
    "iverilog": [*RUN, "--engine", "icarus"],
    "vvp": [*RUN, "--engine", "icarus"],
    "nextpnr-ecp5": ["synth", "k.cl", "--place"],
}
SLOW = pytest.mark.slow


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def stand_ins(folder, stuck, flag):
    """Scripts for every program. Once at work, `stuck` makes the file `flag` and never ends."""
    folder.mkdir(exist_ok=True)
    for name, program in catalog.PROGRAMS.items():
        real = f'exec {shlex.quote(str(tools.path(name)))} "$@"'
        asked = f'case "$1" in {program.version_flag}|--getenv) {real};; esac'
        # The simulator is the real one, on a kernel that spins. The others have a grandchild.
        wait = "" if name == "vvp" else "; sleep 300"
        hang = f"sh -c 'touch \"$0\"{wait}; :' {shlex.quote(str(flag))}" if name == stuck else ""
        script = folder / program.commands[0]
        script.write_text(f"#!/bin/sh\n{asked}\n{hang}\n{real}\n")
        script.chmod(0o755)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """The cases share a cache, so each also shows that the last one has left it fit for use."""
    return tmp_path_factory.mktemp("home")


@pytest.mark.parametrize(
    ("program", "number"),
    [
        ("yosys", signal.SIGTERM),
        pytest.param("yosys", signal.SIGHUP, marks=SLOW),
        pytest.param("yosys", signal.SIGINT, marks=SLOW),
        *(
            pytest.param(program, number, marks=SLOW)
            for program in COMMANDS
            for number in (signal.SIGINT, signal.SIGTERM)
            if program != "yosys"
        ),
    ],
)
def test_a_signal_to_the_command_alone_leaves_nothing(home, tmp_path, program, number):
    flag, temporary = tmp_path / "at work", tmp_path / "tmp"
    temporary.mkdir()
    stand_ins(home / "bin", program, flag)
    (tmp_path / "k.cl").write_text("kernel void k(global volatile int *a) { while (!*a) {} }")
    settings = {
        "PATH": f"{home / 'bin'}{os.pathsep}{tools.environment('c++')['PATH']}",
        "NDPIPE_TOOLS": "path",
        "NDPIPE_CACHE": str(home / "cache"),
        "TMPDIR": str(temporary),
    }
    with processes.started(
        [sys.executable, "-m", "ndpipe", *COMMANDS[program]],
        cwd=tmp_path,
        env=os.environ | settings,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as command:
        until(lambda: flag.exists() or command.poll() is not None)
        assert flag.exists(), command.stderr.read()
        family = psutil.Process(command.pid).children(recursive=True)
        assert family
        command.send_signal(number)
        assert command.wait(60) == 128 + number
        assert not psutil.wait_procs([p for p in family if not has_ended(p)], 10)[1]
        assert command.stderr.read().endswith("ndpipe: interrupted\n")
    assert not (tmp_path / "out").exists()
    assert not [*temporary.iterdir(), *home.glob("cache/*/*.draft")]


def test_a_step_that_fails_ends_the_programs_of_the_others():
    sleepers, statuses = [], []

    def fail():
        until(lambda: sleepers)
        raise KeyboardInterrupt

    def hang():
        script = "sleep 300 & echo $!; wait"
        with processes.started(["sh", "-c", script], stdout=subprocess.PIPE) as shell:
            sleepers.append(psutil.Process(int(shell.stdout.readline())))
            statuses.append(shell.wait(60))

    with pytest.raises(KeyboardInterrupt):
        processes.in_parallel([fail, hang], workers=2)
    assert statuses == [-signal.SIGKILL]
    until(lambda: has_ended(sleepers[0]))
