"""The programs in examples/ and benchmark/, run small."""

import runpy
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import ndpipe

ROOT = Path(__file__).parents[3]
BENCHMARK = ROOT / "benchmark"
CASES = runpy.run_path(BENCHMARK / "cases.py", run_name="benchmark_cases")["CASES"]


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
    del sys.modules["cases"]


def test_the_benchmark_judges_the_result_and_then_the_cycles(benchmark):
    case = CASES["core/saxpy"](np.random.default_rng(1), 4)
    assert benchmark["verdict"](case, 1024) == "WRONG RESULT"
    right = replace(case, output=case.expected)
    assert benchmark["verdict"](right, 1044) == "ok"
    assert benchmark["verdict"](right, 1045) == "MISSED TARGET"
    assert benchmark["verdict"](replace(right, enforced=False), 1045) == "missed, not enforced"
    assert benchmark["verdict"](replace(case, enforced=False), 1045) == "WRONG RESULT"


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
