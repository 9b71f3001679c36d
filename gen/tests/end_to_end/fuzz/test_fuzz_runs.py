"""The fuzzer as a command: its jobs, its log and its verdict."""

import json
import subprocess
import sys

import fuzz
from fuzz_log import Log, Record, summary
from random_kernels import Case


def run(*words):
    """With no stage beyond the build and the model."""
    command = [sys.executable, fuzz.__file__, *map(str, words), "--stages"]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def logged(path):
    return sorted(json.loads(line)["name"] for line in path.read_text().splitlines())


def test_a_run_resumes_from_its_log(tmp_path):
    log = tmp_path / "log"
    assert run("--seed", 20, "--count", 2, "--jobs", 2, "--log", log).returncode == 0
    assert logged(log) == [20, 21]
    resumed = run("--count", 3, "--log", log)
    assert logged(log) == [20, 21, 22]
    assert "3 passed and 0 failed.\nseeds that passed: 20 to 22\n" in resumed.stdout
    assert "stage: model 3\n" in resumed.stdout


def test_a_refused_kernel_fails_and_the_run_goes_on(tmp_path):
    grains = dict.fromkeys(["xs", "ys", "zs", "in", "flat"], 4)
    paths = [tmp_path / name for name in ("refused.cl", "fine.cl")]
    for path, value in zip(paths, ("undeclared", "1"), strict=True):
        text = f"__kernel void k(__global uint *xs) {{ *xs = {value}; }}"
        path.write_text(Case(1, [], None, None, grains, text).saved())
    done = run(*paths)
    assert done.returncode == 1
    assert f"1 passed and 1 failed.\nfailed: {paths[0]} in build: SourceError" in done.stdout


def test_the_counts_take_the_last_record_of_each_seed_and_show_gaps(tmp_path):
    log = Log(tmp_path / "log")
    for seed, failure in [(1, "build"), (2, None), (1, None), (3, "hardware"), (4, None)]:
        log.append(Record(seed, "v1", ["hardware"], failure, {"unit": ["Load"]}))
    text = summary(log.read())
    assert "3 passed and 1 failed.\nfailed: 3 in hardware\nseeds that passed: 1 to 2, 4\n" in text
    assert "unit: Load 3\n" in text
    assert [r.name for r in log.read().values() if r.passed(["hardware"])] == [1, 2, 4]
    assert not log.read()[1].passed(["hardware", "pocl"])
