"""A read outside every buffer stops a simulation only if its value is used."""

import numpy as np
import pytest
from kernel_rig import build, write

import ndpipe
from ndpipe import Launch

TEXT = """kernel void k(global const int *restrict in, global int *restrict sums, int first) {
    int i = get_global_id(0);
    int left = ((volatile global const int *)in)[i - 1];
    sums[i] += in[i] + (sums[i] || i < first ? 0 : left);
}"""


@pytest.fixture(scope="module")
def design(tmp_path_factory):
    return build(write(tmp_path_factory.mktemp("strays"), TEXT))


def run(design, first, **settings):
    sums = np.zeros(4, "i4")
    launch = Launch("k", [np.arange(1, 5, dtype="i4"), sums, first], global_size=4)
    return design.run(launch, engine="icarus", **settings).findings, sums.tolist()


@pytest.mark.parametrize("check", [False, True])
def test_an_unused_one_is_a_warning(design, check):
    (finding,), sums = run(design, 1, check=check)
    assert (finding.kind, finding.severity, finding.lines[0]) == ("stray", "warning", 3)
    assert sums == [1, 3, 5, 7]


def test_a_used_one_is_judged_on_the_buffers_as_they_were(design):
    with pytest.raises(ndpipe.RunError, match=r"\.cl:3(.|\n)*reaches .* at .*\.cl:4"):
        run(design, 0)
