"""The programs in examples/ and benchmark/, run small."""

import runpy
import sys
from dataclasses import replace

import numpy as np
import pytest
from kernel_rig import ROOT, benchmark_cases

import ndpipe

BENCHMARK = ROOT / "benchmark"
CASES = benchmark_cases()


@pytest.mark.parametrize("name", CASES)
def test_a_cases_answer_is_the_models(name):
    case = CASES[name](np.random.default_rng(1), 6)
    assert not case.is_correct()
    ndpipe.build(case.source, options=case.options).run(*case.launches, engine="model")
    assert case.is_correct()


@pytest.mark.parametrize("engine", ["model", "verilator"])
def test_breadth_first_search(engine, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["bfs.py", "--nodes=300", f"--engine={engine}"])
    assert runpy.run_path(ROOT / "examples" / "bfs.py")["main"]() == 0
    assert int(capsys.readouterr().out.split()[1]) > 200  # nodes reached


@pytest.fixture
def benchmark(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARK)
    yield runpy.run_path(BENCHMARK / "run.py")
    for script in BENCHMARK.glob("*.py"):
        sys.modules.pop(script.stem, None)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["idioms/", "dram/", "fit/"])
def test_a_family_of_cases_meets_its_cycle_targets(benchmark, monkeypatch, family):
    monkeypatch.setattr(sys, "argv", ["run.py", family])
    monkeypatch.setenv("NDPIPE_CACHE", "")  # so that the benchmark's own setting is undone
    assert benchmark["main"]() == 0


def test_the_benchmark_judges_the_result_and_then_the_cycles(benchmark):
    case = CASES["core/saxpy"](np.random.default_rng(1), 4)
    assert benchmark["cycles"].verdict(case, 1024) == "WRONG RESULT"
    right = replace(case, output=case.expected)
    assert benchmark["cycles"].verdict(right, 1044) == "ok"
    assert benchmark["cycles"].verdict(right, 1045) == "MISSED TARGET"


def test_the_placed_table_judges_clock_area_and_fit(benchmark):
    verdict, goal = benchmark["place"].verdict, benchmark["place"].Goal
    assert verdict({"fmax_mhz": 100.0, "luts": 9}, goal(luts=9)) == "ok"
    assert verdict({"fmax_mhz": 99.99, "luts": 9}, goal()) == "UNDER 100 MHZ"
    assert verdict({"fmax_mhz": 130.0, "luts": 10}, goal(luts=9)) == "OVER 9 LUTS"
    assert verdict({"fmax_mhz": 130.0, "block_rams": 3}, goal(block_rams=2)) == "OVER 2 BLOCK RAMS"
    assert verdict({"luts": 99_000}, goal()) == "ok"
    assert verdict({"luts": 99_000}, goal(must_fit=True)) == "DOES NOT FIT"
    assert verdict(None, goal()) == "ERROR"


def test_the_memory_tables_judge_every_cell(benchmark):
    shares, costs = benchmark["streams"].verdict, benchmark["scaling"].verdict
    assert shares([0.9, 0.8]) == costs([36.0, 34.0, 34.1]) == "ok"
    assert shares([0.9, None]) == costs([36.0, None]) == "WRONG RESULT"
    assert shares([0.9, 0.79]) == "MISSED TARGET"
    assert costs([36.0, 34.0, 36.1]) == "RISES"


def test_two_reads_and_two_writes_stream_near_the_peak_at_any_offset(benchmark):
    streams, rng = benchmark["streams"], np.random.default_rng(1)
    assert streams.verdict(streams.measure(rng, 2, 2, beats=2048)) == "ok"
    with streams.build(2, 2).open(memory="ideal") as device:
        counts = [streams.cycles(device, rng, 2, 2, offset=k, beats=512) for k in range(16)]
    assert max(counts) <= 1.02 * counts[0]


@pytest.mark.slow
@pytest.mark.parametrize("table", ["--streams", "--scaling"])
def test_the_memory_tables_meet_their_targets(benchmark, monkeypatch, table):
    monkeypatch.setattr(sys, "argv", ["run.py", table])
    assert benchmark["main"]() == 0


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_a_case_is_right_under_stress(benchmark, name):
    assert set(benchmark["stress"].table([name], seed=1)) == {"ok"}


@pytest.mark.slow
def test_the_benchmark_prints_a_row_and_fails_on_a_missed_target(benchmark, monkeypatch, capsys):
    saxpy = CASES["core/saxpy"]
    monkeypatch.setitem(benchmark["CASES"], "short", lambda rng: saxpy(rng, 1))
    monkeypatch.setattr(sys, "argv", ["run.py", "short"])
    monkeypatch.setenv("NDPIPE_CACHE", "")  # so that the benchmark's own setting is undone
    assert benchmark["main"]() == 1  # in one group, filling the pipeline costs more than 2%
    _, row, summary = capsys.readouterr().out.splitlines()
    name, cycles, limit, *_ = row.split()
    assert (name, limit, summary) == ("short", "256", "0 of 1 met")
    assert int(cycles) > 256 and row.endswith("MISSED TARGET")


@pytest.mark.slow
def test_the_placed_table_places_a_shared_build_once(benchmark, monkeypatch, capsys, tmp_path):
    source = tmp_path / "tiny.cl"
    source.write_text("__kernel void tiny(__global int *x) { *x = 1; }")

    def tiny(target):
        x = np.zeros(1, np.int32)
        launches, options = [ndpipe.Launch("tiny", [x])], ["--bus-bits=32"]
        return benchmark["place"].Case(source, launches, x, np.ones(1), 1, target, options)

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["run.py", "--place", "tiny", *words])
        return benchmark["main"](), *capsys.readouterr()

    monkeypatch.setitem(benchmark["place"].CASES, "tiny/easy", lambda rng: tiny(1000))
    monkeypatch.setitem(benchmark["place"].CASES, "tiny/hard", lambda rng: tiny(1))
    status, _, err = run("--no-table", "--jobs=2")
    assert status == 0 and "[1/1] tiny/easy, tiny/hard" in err
    status, out, _ = run()
    used = ndpipe.build(source, ["--bus-bits=32"]).synthesize(place=True)
    _, _, easy, hard, _, missed, summary = out.splitlines()
    cells = f"| {used['fmax_mhz']:.1f} | {used['placement']['used']['luts']:,} | {used['luts']:,} |"
    assert cells in easy and cells in hard
    assert (status, missed, summary) == (1, "tiny/hard: MISSED TARGET", "1 of 2 met")
