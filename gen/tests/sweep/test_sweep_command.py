"""`ndpipe sweep`, on real workers. Everything listens on loopback."""

import csv
import json
import os
import shlex
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, nullcontext, suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from kernel_rig import EXAMPLES
from watching import until

import ndpipe
from ndpipe.cli import main
from ndpipe.sweep.results import Point
from ndpipe.synth import RESOURCES

MATMUL = EXAMPLES / "matmul.cl"
OUTPUTS = ["sweep.csv", "sweep.json", "sweep.svg"]
MARK = "NDPIPE_TEST_MARK"
SOURCES = {
    "k.cl": """#include <step.h>
#if N == 3
#error three is too odd
#endif
__kernel void add(__global int *x) { x[get_global_id(0)] += STEP; }
""",
    "my headers/step.h": '#include "../one.h"\n#define STEP ONE\n',
    "one.h": "#define ONE 1\n",
    # It tells the test when it has begun, and holds the point N=8 for as long as `hold` exists.
    "host.py": """import os, pathlib, time
import numpy as np, ndpipe
from helper import SIZE

def run(device, point):
    assert point["N"] != 5, "five"
    x = np.load("x.npy")[: SIZE * point["N"]]
    cycles = device.run(ndpipe.Launch("add", [x], global_size=len(x))).cycles
    hold = pathlib.Path(os.environ["NDPIPE_TEST_MARK"], "hold")
    while point["N"] == 8 and hold.exists():
        hold.with_name("held").touch()
        time.sleep(0.05)
    return cycles
""",
    "helper.py": "SIZE = 4\n",
}
BASE = "k.cl -I 'my headers' --estimate --engine icarus"
LAUNCH = "--global 4*N --local N x=x.npy"
SCRIPT = "--host host.py --send helper.py --send x.npy"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NDPIPE_TRACEBACK", "1")
    for name, text in SOURCES.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    np.save("x.npy", np.arange(32, dtype=np.int32))


@pytest.fixture
def sweep(capsys, monkeypatch, tmp_path):
    def run(line):
        monkeypatch.setenv(MARK, str(tmp_path))
        status = main(["sweep", *shlex.split(line)])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run


@pytest.fixture
def start(tmp_path):
    """Starts `python -m` as a shell would, with a mark that all its descendants inherit."""
    (tmp_path / "tmp").mkdir()
    with ExitStack() as stack:

        def run(line, cwd=None):
            process = subprocess.Popen(
                [sys.executable, "-m", *shlex.split(line)],
                env={**os.environ, MARK: str(tmp_path), "TMPDIR": str(tmp_path / "tmp")},
                cwd=cwd,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
                process_group=0,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield run


@pytest.fixture
def cluster(start, tmp_path):
    """Starts a scheduler, and workers in a folder that has none of the project's files."""

    def run(workers):
        elsewhere, file = tmp_path / "elsewhere", tmp_path / "scheduler.json"
        elsewhere.mkdir()
        local = "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0"
        scheduler = start(f"dask scheduler {local} --port 0 --scheduler-file {file}", elsewhere)
        until(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]
        worker = f"dask worker {address} {local} --nthreads 1 --no-nanny"
        return address, scheduler, [start(worker, elsewhere) for _ in range(workers)]

    return run


def marked(folder):
    """The living processes that `start` began, and all that those began."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.pid != os.getpid() and process.environ().get(MARK) == str(folder):
                found.append(process)
    return found


def points():
    return json.loads(Path("out/sweep.json").read_text())["points"]


def test_a_sweep_measures_fails_and_resumes(sweep, monkeypatch):
    line = f"{BASE} {LAUNCH} --check --jobs 1"
    done = sweep(f"{line} --vary N=2,3,8")
    assert done.status == 1 and "1 of 3 points failed" in done.err
    assert "N=3 failed:\n    k.cl:3:2: error: three is too odd" in done.out
    assert "run time in cycles" in done.out and "an estimate" in done.out
    assert sorted(os.listdir("out")) == OUTPUTS
    two, _, eight = points()
    design = ndpipe.build("k.cl", ["-Imy headers", "-DN=8"])
    launch = ndpipe.Launch("add", [np.load("x.npy")], 32, 8)
    assert two["cycles"] < eight["cycles"] == design.run(launch, engine="icarus").cycles
    assert {name: eight[name] for name in RESOURCES} == design.area["total"]
    with open("out/sweep.csv") as file:
        assert [row["pareto"] for row in csv.DictReader(file)] == ["1", "0", "0"]

    class Measured(BaseException):
        pass

    def connect(*args, **options):
        raise Measured

    monkeypatch.setattr("ndpipe.sweep.cluster.connect", connect)
    assert sweep(f"{line} --vary N=8").status == 0
    assert "reusing 2 of 2" in sweep(f"{line} --vary N=2,8 --area dsps").err
    assert points() == [two, eight]
    for option in ("--bus-bits=64", "-DM", "--memory hostile", "--seed 2", "--then x=zeros:1"):
        with pytest.raises(Measured):
            sweep(f"{line} --vary N=2 {option}")
    with pytest.raises(Measured):
        sweep(f"{line.replace('--estimate', '')} --vary N=2")
    for file in map(Path, ("k.cl", "my headers/step.h", "one.h", "x.npy")):
        before = file.read_bytes()
        file.write_bytes(before[:-1] + b" ")
        with pytest.raises(Measured):
            sweep(f"{line} --vary N=2")
        file.write_bytes(before)
    assert sweep(f"{line} --vary N=2").status == 0


def test_stored_points_keep_their_values_when_the_files_keys_are_sorted(sweep, monkeypatch):
    def measure(client, module, orders, contents):
        figures = dict.fromkeys(RESOURCES, 1) | {"target": "ecp5", "estimated": True}
        for cycles, order in enumerate(orders, 1):
            yield order, (Point(values=order.values, cycles=cycles, **figures), "")

    monkeypatch.setattr("ndpipe.sweep.cluster.connect", lambda *args, **options: nullcontext())
    monkeypatch.setattr("ndpipe.sweep.cluster.measure", measure)
    line, stored = f"{BASE} --vary N=2,4 --vary M=2,4 {LAUNCH}", Path("out/sweep.json")
    first = sweep(line)
    stored.write_text(json.dumps(json.loads(stored.read_text()), sort_keys=True))
    second = sweep(line)
    assert "reusing 4 of 4" in second.err and (second.status, second.out) == (0, first.out)


def test_ctrl_c_keeps_finished_points_and_leaves_nothing_behind(start, tmp_path):
    Path("hold").touch()
    process = start(f"ndpipe sweep {BASE} {SCRIPT} --vary N=2,5,8 --jobs 2")
    until(lambda: Path("held").exists() and Path("out/sweep.svg").exists() and len(points()) == 2)
    listening = {
        link.laddr.ip
        for each in marked(tmp_path)
        for link in each.net_connections()
        if link.status == psutil.CONN_LISTEN
    }
    assert listening == {"127.0.0.1"}
    os.killpg(process.pid, signal.SIGINT)
    err = process.communicate(timeout=100)[1]
    assert process.returncode == 130
    assert [line for line in err.splitlines() if line[0] != "["] == ["ndpipe: interrupted"]
    until(lambda: not marked(tmp_path))
    assert os.listdir("tmp") == [] and sorted(os.listdir("out")) == OUTPUTS
    two, five = points()
    assert two["cycles"] and five["error"] == "host.py:6: AssertionError: five"


@pytest.mark.parametrize(
    ("status", "line", "message"),
    [
        (2, "", "required: --vary"),
        (2, "--vary N", "needs NAME=V1,V2"),
        (2, "--vary N=1,,2", "needs NAME=V1,V2"),
        (2, "--vary N=1 --vary N=2", "varied twice"),
        (2, "--vary N=1,1", "the same build options"),
        (2, "--vary subnormals=off,on --subnormals", "the same build options"),
        (2, "--vary bus-bits=64,100", "must be one of"),
        (2, "--vary bus-width=64", "unknown build option"),
        (2, "--vary high-effort=off,on", "cannot vary"),
        (2, "--vary BLOCK=1 --local BLOK", "did you mean 'BLOCK'?"),
        (2, "--vary N=1 --engine model", "counts no cycles"),
        (2, "--vary N=1 --memory fast", "unknown memory"),
        (2, "--vary N=1 --target xilinx", "only for ecp5"),
        (2, "--vary N=1 --place --estimate", "--place needs its netlist"),
        (2, "--vary N=1 --place --target intel", "--place is only for ecp5"),
        (2, "--vary N=1 --speed-grade 7", "--speed-grade needs --place"),
        (2, "--vary N=1 --host host.py x=x.npy", "the script makes the launches"),
        (2, "--vary N=1 --send x.npy", "--send is for"),
        (2, "--vary N=1 --jobs 0", "from 1 up"),
        (1, "--vary N=1 --host absent.py", "cannot read absent.py"),
    ],
)
def test_refused_before_any_point(sweep, status, line, message):
    done = sweep(f"{BASE} {line}")
    assert done.status == status and message in done.err
    assert not Path("out").exists()


def test_sizes_that_do_not_come_out_fail_their_points(sweep):
    done = sweep(f"{BASE} --vary N=5,7 --vary TYPO=1 --global 8/N x=x.npy")
    assert done.status == 1 and "8/N is not a whole number with N=7" in done.out
    assert "macro TYPO" in done.err and "macro N" not in done.err


def test_the_missing_extra_is_named(sweep, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    done = sweep(f"{BASE} --vary N=2 {LAUNCH}")
    assert done.status == 1 and "needs distributed, from the optional extra 'sweep'" in done.err


def test_a_scheduler_that_does_not_answer_is_reported(sweep, monkeypatch):
    monkeypatch.setattr("ndpipe.sweep.cluster._CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        done = sweep(f"{BASE} --vary N=2 {LAUNCH} --scheduler 127.0.0.1:{deaf.getsockname()[1]}")
    assert done.status == 1 and "cannot reach a dask scheduler" in done.err


@pytest.mark.slow
def test_a_cluster_works_from_what_was_sent_and_stops_with_the_sweep(start, cluster, tmp_path):
    address, scheduler, (worker,) = cluster(workers=1)
    absolute = f"{tmp_path}/k.cl '-I{tmp_path}/my headers' --estimate --engine icarus"
    line = f"ndpipe sweep {absolute} --scheduler {address}"
    worker.send_signal(signal.SIGSTOP)
    launches = start(f"{line} --vary N=2,3 --global N x={tmp_path}/x.npy")
    until(lambda: any(link.raddr for link in psutil.Process(launches.pid).net_connections()))
    for name in ("k.cl", "one.h", "x.npy"):
        Path(name).rename(f"{name}.away")
    worker.send_signal(signal.SIGCONT)
    out = launches.communicate(timeout=300)[0]
    assert points()[0]["cycles"] and f"    {tmp_path}/k.cl:3:2: error: three" in out
    for name in ("k.cl", "one.h", "x.npy"):
        Path(f"{name}.away").rename(name)

    Path("hold").touch()
    for victim, message in ((None, "interrupted"), (scheduler, "lost the scheduler")):
        process = start(f"{line} {SCRIPT} --vary N=8")
        until(Path("held").exists)
        victim.kill() if victim else process.send_signal(signal.SIGINT)
        assert message in process.communicate(timeout=100)[1]
        until(lambda: set(each.pid for each in marked(tmp_path)) <= {scheduler.pid, worker.pid})
        Path("held").unlink()


@pytest.mark.slow
def test_matmul_on_two_workers_of_which_one_is_killed(start, cluster, tmp_path):
    address, scheduler, (victim, survivor) = cluster(workers=2)
    launch = "--global 8,8 --local BLOCK,BLOCK n=8 a=random:64 b=random:64 c=zeros:64"
    process = start(
        f"ndpipe sweep {MATMUL} --vary BLOCK=2,4 --vary SIMD=1,2 {launch} --check --estimate "
        f"--engine icarus --scheduler {address}"
    )
    until(lambda: Path("out/sweep.json").exists() and psutil.Process(victim.pid).children())
    victim.kill()
    assert len(points()) < 4
    out, err = process.communicate(timeout=900)
    assert process.returncode == 0, out + err
    cycles = {tuple(point["values"].values()): point["cycles"] for point in points()}
    assert list(cycles) == [("2", "1"), ("2", "2"), ("4", "1"), ("4", "2")]
    assert cycles["4", "2"] < cycles["2", "1"]
    until(lambda: {each.pid for each in marked(tmp_path)} == {scheduler.pid, survivor.pid})
    assert not list(Path("tmp").glob("ndpipe*"))


@pytest.mark.slow
def test_without_estimate_the_area_is_from_yosys(sweep):
    Path("tiny.cl").write_text("__kernel void tiny(__global int *x) { *x = N; }")
    done = sweep("tiny.cl --vary N=1 --bus-bits=32 x=zeros:1 --engine icarus")
    assert done.status == 0 and "from Yosys" in done.out and "~" not in done.out
    used = ndpipe.build("tiny.cl", ["-DN=1", "--bus-bits=32"]).synthesize()
    (point,) = points()
    assert used["luts"] and all(point[name] == used[name] for name in RESOURCES)


@pytest.mark.slow
def test_with_place_run_time_is_in_microseconds(sweep):
    Path("tiny.cl").write_text("__kernel void tiny(__global int *x) { *x = 1; }")
    line = "tiny.cl --vary clock-mhz=150 --bus-bits=32 x=zeros:1 --engine icarus"
    done = sweep(f"{line} --place --device LFE5U-25F --seed 2")
    assert done.status == 0 and "run time in microseconds" in done.out
    design = ndpipe.build("tiny.cl", ["--clock=150", "--bus-bits=32"])
    fmax = design.synthesize(place=True, device="LFE5U-25F", seed=2)["fmax_mhz"]
    (point,) = points()
    assert point["fmax_mhz"] == fmax and f"{point['cycles'] / fmax:.2f}" in done.out
    unplaced = sweep(f"{line} --seed 2")
    assert "reusing" not in unplaced.err and "run time in cycles" in unplaced.out
