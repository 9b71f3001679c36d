"""The benchmark's single work-item cases that use no channel."""

import numpy as np
import pytest
from kernel_rig import benchmark_cases, build, slow_unless

NAMES = ["histogram", "histogram-one-bin", "weighted-histogram", "dot", "spmv", "edges"]
WORKLOADS = slow_unless(NAMES, ["histogram", "histogram-one-bin"])


def run(name, size, **options):
    case = benchmark_cases()[f"loops/{name}"](np.random.default_rng(1), size)
    result = build(case.source, *case.options).run(case.launch, **options)
    assert case.is_correct()
    return case, result.cycles


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_workload_is_right_at_full_size_and_meets_its_target(name):
    case, cycles = run(name, None)
    print(f"{name}: {cycles / case.limit:.3f} times the limit")
    assert cycles <= case.target * case.limit


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("name", WORKLOADS)
def test_a_workload_is_right_under_the_hostile_memory(name, seed):
    run(name, 16, memory="hostile", seed=seed)


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["cocotb-icarus", "cocotb-verilator"])
@pytest.mark.parametrize("name", NAMES)
def test_a_workload_is_right_under_cocotb(name, engine):
    run(name, 1, engine=engine, memory="hostile")
