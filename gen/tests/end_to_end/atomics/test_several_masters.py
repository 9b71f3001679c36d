"""Arguments on different AXI masters."""

from pathlib import Path

import numpy as np
import pytest
from kernel_rig import build, write

import ndpipe
from ndpipe import Launch

BANKS = Path(__file__).parent / "banks.cl"
APART = ("--bank=copy.out=2", "--bank=spread.b=2", "--bank=tally.b=2")
"""Nothing uses master 1."""


def test_each_unit_uses_the_master_of_its_argument():
    at = np.random.default_rng(1).integers(0, 8, 60, np.int32)
    a, b, count, total = (np.zeros(size, np.int32) for size in (8, 8, 1, 1))
    design = build(BANKS, "--kernel=spread", "--kernel=tally", *APART[1:])
    launches = Launch("spread", [at, a, b, 60]), Launch("tally", [count, total], (32,), (4,))
    design.run(*launches, engine="icarus", memory="hostile", check=True)
    assert design.manifest["masters"] == ["m_axi_gmem", "m_axi_gmem1", "m_axi_gmem2"]
    assert (count[0], total[0]) == (32, sum(range(32)))
    assert list(a) == [np.flatnonzero(at == k)[-1] for k in range(8)]
    assert list(b) == [-a[k ^ 1] for k in range(8)]


@pytest.mark.slow
def test_a_copy_between_two_memories_moves_a_beat_a_cycle():
    """One `ddr` has a single data bus, on which each beat of a copy takes two cycles."""
    source, target = np.arange(1 << 16, dtype=np.int32), np.zeros(1 << 16, np.int32)
    launch, beats = Launch("copy", [source, target], (1 << 16,)), len(source) / 4
    assert build(BANKS, "--kernel=copy", APART[0]).run(launch, memory="ddr").cycles < 1.1 * beats
    assert np.array_equal(source, target)
    assert build(BANKS, "--kernel=copy").run(launch, memory="ddr").cycles > 2 * beats


@pytest.mark.parametrize(
    "access",
    ["*out = (n ? a : b)[n];", "atomic_inc(n ? a : b);", "*out = **(global int *global *)a;"],
)
def test_an_access_that_may_reach_two_masters_is_refused(tmp_path, access):
    head = "kernel void k(global int *a, global int *b, global int *out, int n)"
    source = write(tmp_path, f"{head} {{\n{access}\n}}")
    with pytest.raises(ndpipe.Error, match=r":2:\d+: error: .* 'a' in bank 0 or 'b' in bank 1"):
        build(source, "--bank=k.b=1")
