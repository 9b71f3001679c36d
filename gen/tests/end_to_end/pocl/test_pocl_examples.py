"""The hardware of every example agrees with PoCL, wherever PoCL can run it. `./dev pocl`."""

import runpy
from types import SimpleNamespace

import numpy as np
import pytest
from kernel_rig import EXAMPLES, benchmark_cases, build
from pocl_rig import Pocl, PoclError

import ndpipe

pytestmark = pytest.mark.slow

SMALL = {
    "brighten": ("groups/brighten-simd64", 2),
    "collatz": ("core/collatz", 1),
    "decay": ("core/decay", 32),
    "dot": ("loops/dot", 4),
    "edges": ("loops/edges", 8),
    "gather": ("memory/gather-small-ddr", 16),
    "histogram": ("loops/histogram", 8),
    "matmul": ("groups/matmul", 4),
    "matvec": ("memory/matvec-ddr", 8),
    "options": ("language/options", 256),
    "reduce": ("groups/reduce", 3),
    "saxpy": ("core/saxpy", 2),
    "scratch": ("groups/scratch", 1),
    "spmv": ("loops/spmv", 2),
    "transpose": ("groups/transpose", 4),
    "weighted_histogram": ("loops/weighted-histogram", 8),
}
"""Each example's case in the benchmark, and a small size for it."""
INEXACT = {"options"}
"""It calls exp, log and erfc, whose last bits OpenCL leaves open."""
BEYOND_POCL = {
    "scatter": "two kernels joined by a channel",
    "systolic": "autorun kernels joined by an array of channels",
}
MOST_CYCLES_FOR_ICARUS = 5000


@pytest.fixture(scope="module")
def pocl():
    with Pocl() as running:
        yield running


def test_no_example_is_left_out():
    assert {path.stem for path in EXAMPLES.glob("*.cl")} == {*SMALL, *BEYOND_POCL, "bfs"}


@pytest.mark.parametrize("example", SMALL)
def test_an_example_agrees(example, pocl):
    name, size = SMALL[example]
    ours, theirs = (benchmark_cases()[name](np.random.default_rng(1), size) for _ in range(2))
    assert ours.source.stem == example
    # Sums keep the source's order on both sides, so that every bit can count.
    options = [option for option in ours.options if option != "-fp-relaxed"]
    engine = "icarus" if ours.limit <= MOST_CYCLES_FOR_ICARUS else "verilator"
    build(ours.source, *options).run(ours.launch, engine=engine)
    pocl.run(ours.source.read_text(), theirs.launch, [o for o in options if o.startswith("-D")])
    assert theirs.is_correct()
    if example in INEXACT:
        allowed = ours.tolerance * np.abs(theirs.output).max()
        np.testing.assert_allclose(ours.output, theirs.output, rtol=0, atol=allowed)
        return
    for got, wanted in zip(ours.launch.args, theirs.launch.args, strict=True):
        if isinstance(got, np.ndarray):
            np.testing.assert_array_equal(got.view(np.uint8), wanted.view(np.uint8))


def test_bfs_agrees(pocl):
    source, nodes = EXAMPLES / "bfs.cl", 48
    search = runpy.run_path(str(source.with_suffix(".py")))["search"]
    edges = np.random.default_rng(1).integers(0, nodes, (3 * nodes, 2))

    def on_pocl(launch):
        args = [*launch.args[:-1], np.int32(launch.args[-1])]
        pocl.run(source.read_text(), ndpipe.Launch(launch.kernel, args, launch.global_size))
        return SimpleNamespace(cycles=None)

    with build(source).open(engine="icarus") as device:
        levels, _ = search(device, edges, nodes)
    assert max(levels) > 2
    assert levels == search(SimpleNamespace(run=on_pocl), edges, nodes)[0]


@pytest.mark.parametrize("example", BEYOND_POCL)
def test_pocl_has_no_channels(example, pocl):
    """It ends as a skip, so that the summary lists the example as not compared."""
    with pytest.raises(PoclError, match="unknown type name 'channel'"):
        pocl.run((EXAMPLES / f"{example}.cl").read_text(), ndpipe.Launch("any", []))
    pytest.skip(f"PoCL cannot run {BEYOND_POCL[example]}")
