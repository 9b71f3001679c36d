"""`ndpipe tune` and `ndpipe.tune`, from a sample to a design."""

import json
import shlex
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from kernel_rig import EXAMPLES, build

import ndpipe
from ndpipe import Launch, Local
from ndpipe.cli import main
from ndpipe.tuning import trials
from ndpipe.tuning.moves import Setting
from ndpipe.tuning.sampling import sample_of_launches
from ndpipe.tuning.search import with_settings

SOURCE = Path(__file__).with_name("tuned.cl")
SCALE = "--kernel=scale --global 4096 --local 64 x=random:4096:0:99 y=zeros:4096 n=4096"


def command(words, *more):
    return main([*shlex.split(words), *map(str, more)])


def test_a_tuned_design_is_faster_reproducible_and_right_at_other_sizes(tmp_path, capsys):
    out, again = tmp_path / "out", tmp_path / "again"
    assert command(f"tune {SOURCE} {SCALE} --jobs 1 -o", out) == 0
    said = capsys.readouterr().out
    assert "times as fast as untuned" in said and "scale: 4 lanes" in said
    assert "the bus is busy" in said
    page = (out / "report.html").read_text()
    assert "Time against area" in page and page.count('class="chosen"') == 1
    assert json.loads((out / "report.json").read_text())["tuning"]["speed_up"] > 3

    assert command(f"build {SOURCE} --choices", out / "choices.json", "-o", again) == 0
    assert (again / "tuned.v").read_bytes() == (out / "tuned.v").read_bytes()
    x, y = np.arange(105, dtype=np.int32), np.zeros(105, np.int32)
    ndpipe.load(out).run(Launch("scale", [x, y, 101], 105, 7), memory="hostile")
    assert y.tolist() == [*(3 * x[:101] + 1), 0, 0, 0, 0]


def test_with_no_time_it_is_the_untuned_design_and_the_arrays_stay():
    x, y = np.ones(64, np.int32), np.zeros(64, np.int32)
    launch = Launch("scale", [x, y, 64], 64)
    design = ndpipe.tune(SOURCE, launch, options=["--kernel=scale"], time_limit=0.001)
    assert "time limit" in design.report["tuning"]["sentence"] and not y.any()
    assert design.report["kernels"]["scale"]["simd"] == 1
    assert (design.report["tuning"]["budget"], design.report["tuning"]["lut_budget"]) == (50, 40)


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("--host h.py --global 4", 2, "give only one"),
        ("--memory sram", 2, "unknown memory 'sram'"),
        ("--time-limit 0", 2, "seconds above 0"),
        ("--jobs 0", 2, "from 1 up"),
        ("--jobs 2 --scheduler tcp://127.0.0.1:1", 2, "counts local workers"),
        ("--recorded missing.zip", 1, "cannot read missing.zip"),
        ("--host missing.py", 1, "missing.py"),
        ("--global 0 x=zeros:4 y=zeros:4 n=4", 1, "no work-item of the sample runs"),
        ("--global 4", 1, "no value is given"),
        ("--global 4 x=zeros:4 y=zeros:4 n=4 --background", 1, "no launch of the sample is waited"),
    ],
)
def test_a_wrong_command_is_refused(words, status, message, capsys, tmp_path):
    assert command(f"tune {SOURCE} --kernel=scale {words} -o", tmp_path / "out") == status
    assert message in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_python_needs_a_sample():
    with pytest.raises(ndpipe.LaunchError, match="needs a sample"):
        ndpipe.tune(SOURCE)


def test_a_design_over_the_budget_is_not_slowed_down_to_fit():
    """Five percent of the device is 7 DSPs, and four lanes of saxpy need 8."""
    built = build(EXAMPLES / "saxpy.cl", "--budget=5").built
    x = np.ones(256, np.float32)
    sample = sample_of_launches(built, [[Launch("saxpy", [2.0, x, x.copy()], 256)]])
    options = built.compiled.options
    wide = with_settings(options, {"saxpy": Setting().choose(simd=4)}, options.clock)
    trial = trials._try(trials._Job(built.program, wide, sample, "ideal", ".", {"dsps": 7}))
    assert trial.failure == "it is over the budget" and trial.area["dsps"] == 8


@pytest.mark.slow
def test_a_design_with_other_results_is_dropped(monkeypatch, tmp_path):
    """The hardware is that of another source, as if a choice had changed its meaning."""
    wrong = tmp_path / "tuned.cl"
    wrong.write_text(SOURCE.read_text().replace("+ 1", "+ 2"))
    built, other = (build(source, "--kernel=scale").built for source in (SOURCE, wrong))
    x = np.ones(64, np.int32)
    sample = sample_of_launches(built, [[Launch("scale", [x, x.copy(), 64], 64)]])
    job = trials._Job(built.program, built.compiled.options, sample, "ideal", ".")
    untuned, hardware = trials._try(job), other.hardware()
    assert trials._try(replace(job, untuned=untuned)) == untuned
    monkeypatch.setattr("ndpipe.host.built.Fresh.hardware", lambda self, profile=False: hardware)
    trial = trials._try(replace(job, untuned=untuned))
    assert trial.wrong and trial.cycles is None


@pytest.mark.slow
def test_a_host_with_several_kernels_resumes(monkeypatch):
    def host(device):
        m, sums = device.buffer(np.ones(64 * 64, np.int32)), np.zeros(64, np.int32)
        for _ in range(3):
            device.run(Launch("mirror", [m, Local(256)], 4096, 64))
        device.run(Launch("rows", [m, sums, 64, 64]))

    tuning = ndpipe.tune(SOURCE, host=host, jobs=1).report["tuning"]
    assert tuning["speed_up"] > 2.5
    chosen = {name for name, kernel in tuning["kernels"].items() if kernel["choices"]}
    assert chosen == {"mirror", "rows"} and tuning["kernels"]["scale"]["bound"] is None
    monkeypatch.setattr("ndpipe.sweep.child.apply", None)
    monkeypatch.setattr("ndpipe.compiler.Compiled.rescheduled", None)
    assert ndpipe.tune(SOURCE, host=host, jobs=1).report["tuning"] == tuning


@pytest.mark.slow
def test_the_launches_of_a_host_program_are_recorded_and_tuned(tmp_path, monkeypatch, capsys):
    def execute(*words):
        line = [sys.executable, "-m", "ndpipe", "exec", *map(str, words)]
        return subprocess.run(line, check=True, capture_output=True, text=True)

    monkeypatch.chdir(tmp_path)
    source = EXAMPLES / "saxpy.cl"
    execute("--", "cc", EXAMPLES / "hosts/saxpy.c", "-o", "saxpy", "-lOpenCL")
    execute("--engine", "model", "--record", "launches.zip", "--", "./saxpy", source)
    assert command(f"tune {source} --recorded launches.zip --jobs 1") == 0
    assert "saxpy: 2 lanes" in capsys.readouterr().out
    execute("--check", "--options", "--choices out/choices.json", "--", "./saxpy", source)


@pytest.mark.slow
def test_a_cluster_simulates_the_designs(own_cache, tmp_path, capsys):
    from ndpipe.sweep import cluster

    with cluster.connect(None, jobs=1, points=1) as client:
        words = f"tune {SOURCE} {SCALE} --scheduler {client.scheduler.address} -o"
        assert command(words, tmp_path / "out") == 0
    assert "scale: 4 lanes" in capsys.readouterr().out


@pytest.mark.slow
def test_a_sweep_can_take_its_figures_from_the_cost_model(tmp_path):
    def points(how):
        assert command(f"sweep {SOURCE} {SCALE} --vary simd=1,4 --jobs 1 {how} -o", tmp_path) == 0
        return json.loads((tmp_path / "sweep.json").read_text())["points"]

    for predicted, simulated in zip(points("--predict"), points("--estimate"), strict=True):
        assert predicted["predicted"] and "predicted" not in simulated
        assert predicted["cycles"] == pytest.approx(simulated["cycles"], rel=0.15)
        assert predicted["luts"] == pytest.approx(simulated["luts"], rel=0.4)


def test_a_sweeps_host_script_gives_a_sample(tmp_path, monkeypatch):
    script, samples = tmp_path / "host.py", []
    script.write_text(
        "import ndpipe, numpy as np\n"
        "def run(device, point):\n"
        "    x = np.ones(point['N'], np.int32)\n"
        "    launch = ndpipe.Launch('scale', [x, x, len(x)], len(x))\n"
        "    return sum(device.run(launch).cycles for _ in range(3))\n"
    )

    def stop(untuned, words, sample, *rest):
        samples.append(sample)
        raise ndpipe.Error("far enough")

    monkeypatch.setattr("ndpipe.tuning.driver.tune_design", stop)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "argv", [])
    assert command(f"tune {SOURCE} --kernel=scale -DN=24 --host", script) == 1
    firsts = [samples[0].contents[step.memories[0]][0] for step in samples[0].steps]
    assert firsts == [1, 4, 13]


@pytest.mark.slow
def test_kernels_that_channels_join_are_tuned_together(tmp_path):
    source = tmp_path / "pair.cl"
    source.write_text("""#pragma OPENCL EXTENSION cl_intel_channels : enable
        channel int sums;
        __kernel void add(__global const int *restrict m, int w, int h) {
            for (int r = 0; r < h; r++) {
                int sum = 0;
                for (int c = 0; c < w; c++) sum += m[r * w + c];
                write_channel_intel(sums, sum);
            }
        }
        __kernel void keep(__global int *restrict out, int h) {
            for (int r = 0; r < h; r++) out[r] = read_channel_intel(sums);
        }""")

    def launches(w, h):
        m, out = np.arange(w * h, dtype=np.int32).reshape(h, w), np.zeros(h, np.int32)
        return Launch("add", [m, w, h]), Launch("keep", [out, h])

    design = ndpipe.tune(source, *launches(64, 64), jobs=1)
    assert design.report["tuning"]["speed_up"] > 3
    add, keep = launches(13, 7)
    design.run(add, keep, memory="hostile")
    assert keep.args[0].tolist() == add.args[0].sum(1).tolist()
