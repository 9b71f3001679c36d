"""The benchmark's cases with channels: their targets, a hostile memory, and both simulators."""

import runpy

import numpy as np
import pytest
from kernel_rig import ROOT, build

from ndpipe import sim

CASES = runpy.run_path(ROOT / "benchmark" / "cases.py", run_name="channel_cases")["CASES"]
pytestmark = pytest.mark.parametrize(
    "name",
    [
        "scatter",
        "scatter-overlapping",
        pytest.param("scatter-ivdep", marks=pytest.mark.slow),
        pytest.param("systolic", marks=pytest.mark.slow),
    ],
)


def run(name, size, **options):
    case = CASES[f"loops/{name}"](np.random.default_rng(1), size)
    result = build(case.source, *case.options).run(*case.launches, **options)
    assert case.is_correct()
    return case, result


def test_it_meets_its_target(name):
    case, result = run(name, None)
    assert result.cycles <= case.target * case.limit


def test_it_is_right_under_a_hostile_memory(name):
    run(name, 4, memory="hostile", check=True)


@pytest.mark.slow
@pytest.mark.parametrize("engine", [engine for engine in sim.ENGINES if engine != "verilator"])
def test_it_is_right_under_cocotb(name, engine):
    run(name, 1, engine=engine)
