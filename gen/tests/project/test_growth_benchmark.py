"""The benchmark of growth tells a linear cost from a steeper one, and its kernels build."""

import runpy

import pytest
from kernel_rig import ROOT, lowered, write

from ndpipe.ir import Wiring, walk
from ndpipe.passes.pipeline import improve

GROWTH = runpy.run_path(ROOT / "benchmark" / "growth.py")


@pytest.mark.parametrize("sizes", [GROWTH["OPERATIONS"], GROWTH["WORK_ITEMS"]])
def test_a_fixed_cost_hides_no_quadratic_one(sizes):
    def growth(cost):
        return GROWTH["growth"](sizes, [cost(size / sizes[0]) for size in sizes])

    assert growth(lambda n: 20 + n) == pytest.approx(1)
    assert growth(lambda n: 20) == 0
    assert growth(lambda n: 20 + n * n) == pytest.approx(2.8)
    assert growth(lambda n: 20 + n + n * n / 5) > GROWTH["STEEPEST"]


@pytest.mark.parametrize("shape", GROWTH["SHAPES"])
def test_each_shape_has_about_the_operations_that_it_claims(shape, tmp_path):
    (kernel,) = lowered(write(tmp_path, GROWTH["SHAPES"][shape](200))).values()
    assert 140 <= sum(not isinstance(op, Wiring) for op in walk(improve(kernel).body)) <= 320
