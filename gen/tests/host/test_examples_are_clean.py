"""The model finds no race and no uninitialised value in the examples."""

import numpy as np
import pytest
from kernel_rig import ROOT, benchmark_cases

import ndpipe

CASES = benchmark_cases()
ONE_FOR_EACH_FILE = {
    case.source.name: case
    for case in (make(np.random.default_rng(1), 4) for make in CASES.values())
}


@pytest.mark.parametrize("name", ONE_FOR_EACH_FILE)
def test_an_example_gives_no_finding(name):
    case = ONE_FOR_EACH_FILE[name]
    design = ndpipe.build(case.source, options=case.options)
    assert design.run(*case.launches, engine="model").findings == ()


def test_the_race_on_the_flag_of_bfs_is_only_a_warning():
    starts, sources = np.int32([0, 0, 1, 2]), np.int32([0, 0])
    levels = np.int32([0, -1, -1]), np.zeros(3, np.int32)
    launch = ndpipe.Launch("expand", [starts, sources, *levels, np.zeros(1, np.int32), 0], (3,))
    (finding,) = ndpipe.build(ROOT / "examples" / "bfs.cl").run(launch, engine="model").findings
    assert (finding.kind, finding.severity) == ("race", "warning")
    assert "'changed[0]'" in finding.message
