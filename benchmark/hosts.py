"""What a C host pays for OpenCL's calls, and for launches beside the Python API."""

from __future__ import annotations

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
from results import Record

import ndpipe

SOURCE = """kernel void touch(global uint *data, uint stride) {
    data[get_global_id(0) * stride] += 1;
}
"""
EXEC = (sys.executable, "-m", "ndpipe", "exec", "--")
SLOWEST_CALL, LARGEST_RATIO = 100e-6, 1.1
ROW = "{:40} {:>12} {:>12} {:>6}  {}"


class Work(NamedTuple):
    bytes: int
    items: int
    launches: int
    waits: bool = False
    rounds: int = 1
    """Only the last is measured."""


WORK = {
    "2²⁰ work-items on 4 MiB": Work(4 << 20, 1 << 20, 1),
    "10,000 launches, then a wait": Work(256, 64, 10_000),
    "10,000 launches, a wait after each": Work(256, 64, 10_000, waits=True),
    "4,096 work-items on 256 MiB": Work(256 << 20, 4096, 1),
    "4,096 work-items on 256 MiB, again": Work(256 << 20, 4096, 1, rounds=2),
}
CALLS = ("`clSetKernelArg`", "`clEnqueueReadBuffer` of 4 bytes")


def in_python(device: ndpipe.Device, work: Work, data: np.ndarray) -> float:
    start = time.process_time()
    buffer = device.buffer(data)
    launch = ndpipe.Launch("touch", [buffer, len(data) // work.items], work.items)
    for _ in range(work.launches):
        device.run(launch)
    buffer.read()
    buffer.free()
    return time.process_time() - start


def measure(host: Path, device: ndpipe.Device, work: Work) -> list[float]:
    """Seconds: of the Python API, of the C host with its server, and of each of `CALLS`."""
    data = np.ones(work.bytes // 4, np.uint32)
    command = [*EXEC, host, SOURCE, *(str(int(each)) for each in work[:4])]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as run:
        assert run.stdin and run.stdout
        used: list[float] = []
        python = 0.0
        while run.stdout.readline():
            own = psutil.Process(run.pid)
            used.append(sum(sum(each.cpu_times()[:2]) for each in (own, *own.children())))
            if len(used) > work.rounds:
                break
            python = in_python(device, work, data)
            run.stdin.write(b"\n")
        calls, _ = run.communicate()
    if run.returncode:
        raise ndpipe.RunError("the C host has failed, or found a wrong result")
    return [python, used[-1] - used[-2], *map(float, calls.split())]


def table(seed: int, record: Record) -> list[str]:
    """Prints it, and returns each row's verdict."""
    print(ROW.format("work", "Python API", "C host", "ratio", "verdict"), flush=True)
    verdicts: list[str] = []

    def row(name: str, cells: list[str], met: bool) -> None:
        verdicts.append("ok" if met else "SLOW")
        record("hosts", [name], dict(zip(("Python API", "C host", "Ratio"), cells, strict=True)))
        print(ROW.format(name, *cells, verdicts[-1]), flush=True)

    with tempfile.TemporaryDirectory() as folder:
        host, source = Path(folder, "host"), Path(folder, "touch.cl")
        source.write_text(SOURCE)
        own = Path(__file__).with_name("hosts.c")
        subprocess.run([*EXEC, "cc", "-O2", own, "-o", host, "-lOpenCL"], check=True)
        calls: list[list[float]] = []
        with ndpipe.build(source).open() as device:
            in_python(device, Work(4, 1, 1), np.ones(1, np.uint32))  # builds the simulator
            for name, work in WORK.items():
                python, c, *small = measure(host, device, work)
                calls.append(small)
                cells = [f"{python:.2f} s", f"{c:.2f} s", f"{c / python:.2f}"]
                row(name, cells, c <= LARGEST_RATIO * python)
    for name, seconds in zip(CALLS, np.median(calls, axis=0), strict=True):
        row(name, ["", f"{seconds * 1e6:.0f} µs", ""], seconds <= SLOWEST_CALL)
    return verdicts
