"""The benchmark's NDRange kernels: their speed, and their answers under every kind of stall."""

import numpy as np
import pytest
from kernel_rig import benchmark_cases, build, slow_unless

CASES = benchmark_cases()
CORE = [name for name in CASES if name.startswith("core/")]
GROUPS = [name for name in CASES if name.startswith("groups/")]
WITH_BARRIERS = ["groups/transpose", "groups/reduce", "groups/matmul"]

BEFORE_A_PAGE_ENDS = 4096 - 20
"""Every buffer of more than five words straddles 4 KiB, and starts in the middle of a beat."""


def small_sizes(name):
    return (1, 63, 1025) if name == "core/decay" else (1, 3, 17)


def check(name, sizes, *options, **settings):
    cases = [CASES[name](np.random.default_rng(size), size) for size in sizes]
    design = build(cases[0].source, *cases[0].options, *options)
    with design.open(memory="hostile", buffer_offset=BEFORE_A_PAGE_ENDS, **settings) as device:
        for size, case in zip(sizes, cases, strict=True):
            assert not case.is_correct()
            device.run(*case.launches)
            assert case.is_correct(), f"at size {size}"
    return design


@pytest.mark.parametrize("name", CORE + GROUPS)
def test_the_cycle_target_is_met(name):
    case = CASES[name](np.random.default_rng(1))
    result = build(case.source, *case.options).run(*case.launches, memory=case.memory)
    assert case.is_correct()
    assert case.limit <= result.cycles <= case.target * case.limit


@pytest.mark.parametrize("name", CORE + GROUPS)
def test_hostile_memory(name):
    check(name, (1, 3) if name == "groups/scratch" else small_sizes(name), check=True)


@pytest.mark.parametrize("name", slow_unless(GROUPS, WITH_BARRIERS[:2]))
def test_one_group_in_flight(name):
    design = check(name, (1, 3), "--groups-in-flight=1", check=True)
    (kernel,) = design.report["kernels"].values()
    assert kernel["groups_in_flight"] == 1 or name not in WITH_BARRIERS


@pytest.mark.parametrize("engine", ["cocotb-icarus", "cocotb-verilator"])
@pytest.mark.parametrize("name", CORE)
def test_core_kernels_under_cocotb(name, engine):
    check(name, small_sizes(name), engine=engine)


@pytest.mark.parametrize("name", slow_unless(GROUPS, ["groups/transpose", "groups/reduce"]))
def test_group_kernels_on_icarus(name):
    check(name, (1,) if name == "groups/scratch" else (1, 3), engine="cocotb-icarus")


@pytest.mark.parametrize("name", slow_unless(GROUPS, ["groups/reduce"]))
def test_group_kernels_on_verilator_under_cocotb(name):
    check(name, (1,) if name == "groups/scratch" else (1, 3), engine="cocotb-verilator")
