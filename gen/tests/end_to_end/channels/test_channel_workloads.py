"""The benchmark's cases with channels: their targets, a hostile memory, and every engine."""

import numpy as np
import pytest
from kernel_rig import benchmark_cases, build, slow_unless

from ndpipe import sim

NAMES = ["scatter", "scatter-overlapping", "scatter-ivdep", "systolic"]
pytestmark = pytest.mark.parametrize("name", slow_unless(NAMES, ["scatter", "scatter-overlapping"]))


def run(name, size, **options):
    case = benchmark_cases()[f"loops/{name}"](np.random.default_rng(1), size)
    result = build(case.source, *case.options).run(*case.launches, **options)
    assert case.is_correct()
    return case, result


def test_a_workload_meets_its_target(name):
    case, result = run(name, None)
    assert result.cycles <= case.target * case.limit


def test_a_workload_is_right_under_a_hostile_memory(name):
    run(name, 4, memory="hostile", check=True)


@pytest.mark.slow
@pytest.mark.parametrize("engine", [engine for engine in sim.ENGINES if engine != "verilator"])
def test_a_workload_is_right_on_the_other_engines(name, engine):
    run(name, 1, engine=engine)
