"""A loop of fixed latency starts its iterations exactly as often as the report says."""

from pathlib import Path

import numpy as np
import pytest
from kernel_rig import EXAMPLES, build

import ndpipe

SOURCE = Path(__file__).with_name("fixed.cl")


def extra_cycles(design, launches_for, counts):
    """The difference between two runs leaves out all but the added iterations.

    A run before them lets both start on a design that has been used.
    """
    with design.open() as device:
        _, short, long = (device.run(*launches_for(n)).cycles for n in (counts[0], *counts))
    return (long - short) / (counts[1] - counts[0])


@pytest.mark.parametrize(
    "name", ["added", "multiplied", "mixed", "divided", "summed", "decayed", "swapped", "chased"]
)
def test_the_reported_ii_is_the_measured_one(name):
    design = build(SOURCE)
    dtype = (
        np.float32 if "float" in design.manifest["kernels"][name]["args"][0]["type"] else np.uint32
    )
    (loop,) = design.report["kernels"][name]["loops"]
    measured = extra_cycles(
        design, lambda n: [ndpipe.Launch(name, [np.ones(3, dtype), n])], (60, 120)
    )
    assert measured == loop["ii"]


def test_the_chain_is_what_takes_the_cycles():
    (loop,) = build(SOURCE).report["kernels"]["decayed"]["loops"]
    slow = [link for link in loop["chain"] if link["cycles"]]
    assert [link["operation"] for link in slow] == ["float multiply", "float add"]
    assert 0 <= loop["ii"] - sum(link["cycles"] for link in slow) <= 2


def floats(count):
    return np.ones(count, np.float32)


def uchars(count):
    return np.ones(count, np.uint8)


EXAMPLE_LOOPS = {
    "dot": lambda n: [ndpipe.Launch("dot_product", [floats(n), floats(n), floats(1), n])],
    "edges": lambda n: [ndpipe.Launch("edges", [uchars(n), uchars(n), n])],
    "histogram": lambda n: [ndpipe.Launch("count_bytes", [uchars(n), np.zeros(256, "u4"), n])],
    "decay": lambda n: [ndpipe.Launch("decay", [floats(64), floats(64), n // 64], (64,))],
    "scatter": lambda n: [
        ndpipe.Launch("reader", [floats(5 * n), n]),
        ndpipe.Launch("writer", [floats(5 * n), n, n]),
    ],
    "systolic": lambda n: [ndpipe.Launch(k, [np.ones(n, np.uint32), n]) for k in ("feed", "drain")],
}


@pytest.mark.slow
@pytest.mark.parametrize("name", EXAMPLE_LOOPS)
def test_an_examples_loop_runs_at_its_reported_ii(name):
    design = build(EXAMPLES / f"{name}.cl")
    ii = max(loop["ii"] for kernel in design.report["kernels"].values() for loop in kernel["loops"])
    # The last few work-items of an NDRange kernel are too few to fill its loop.
    tail = 0.02 * (name == "decay")
    assert ii <= extra_cycles(design, EXAMPLE_LOOPS[name], (4096, 8192)) <= ii + tail
