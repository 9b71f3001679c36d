"""No fault of a kernel, a host program or the server leaves anything hanging."""

import os
import signal
import subprocess
from pathlib import Path

import psutil
import pytest
from opencl_rig import EXEC, compiled, execute

MODEL = ("--engine", "model", "--patience=1000", "--")
HARMLESS = 'kernel void k(global int *a) { if (get_global_id(0)) printf("ran\\n"); }'
SPINNING = "kernel void k(volatile global int *a) { while (a[0] == 0) a[1 + get_global_id(0)]++; }"


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    return compiled(Path(__file__).with_name("stuck.c"), tmp_path_factory.mktemp("stuck"))


@pytest.mark.parametrize(
    ("body", "then", "message"),
    [
        ("*a = read_channel_intel(c);", "", "program.cl:3:6: error: deadlock: kernel 'k'"),
        ("a[16] = 1;", "", "program.cl:3"),
        ("for (;;) *a = read_channel_intel(c);", "", "'k', which never returns"),
        ("", "user event", "waits for a user event that is not set"),
    ],
)
def test_a_wait_that_cannot_end_fails_at_once_with_a_message(host, body, then, message):
    source = f"channel int c;\nkernel void k(global int *a) {{\n{body} }}\n"
    source += "kernel void writer() { write_channel_intel(c, 1); }"
    ran = execute(*MODEL, host, source, then, status=1)
    assert ran.stdout == "launched 0\nwaited -14\n" and message in ran.stderr


def test_a_race_is_told_at_its_line_and_the_status_is_the_program_s(host):
    ran = execute(*MODEL, host, "kernel void k(global int *a) {\n*a = get_global_id(0); }")
    assert "program.cl:2" in ran.stderr and "[race]" in ran.stderr


def test_limits_on_files_and_address_space_only_shrink_the_heap(host):
    limited = 'ulimit -f 200000 && ulimit -v 12000000 && exec "$@"'
    assert "ran" in execute(*MODEL, "sh", "-c", limited, "sh", host, HARMLESS).stdout


def test_a_forked_child_gets_a_server_of_its_own(host):
    assert execute(*MODEL, host, HARMLESS, "fork").stdout == "launched 0\nran\n" + 2 * (
        "launched 0\nran\nwaited 0\n"
    )


@pytest.mark.parametrize(
    ("victim", "then"),
    [("host", ""), ("server", ""), pytest.param("server", "sleep", marks=pytest.mark.slow)],
)
def test_when_one_process_is_killed_the_other_ends(host, victim, then):
    command = [*EXEC, "--max-steps=1000000000000", *MODEL, host, SPINNING, then]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"launched 0\n"
            (server,) = psutil.Process(process.pid).children()
            sockets = server.net_connections("all")
            assert sockets and not any(each.laddr for each in sockets)
            os.kill(process.pid if victim == "host" else server.pid, signal.SIGKILL)
            # The server shares the host's stderr, so this returns only when both have ended.
            _, errors = process.communicate(timeout=60)
        finally:
            process.kill()
    assert process.returncode == (-signal.SIGKILL if victim == "host" else 1)
    assert (b"server has died" in errors) if victim == "server" else not errors
