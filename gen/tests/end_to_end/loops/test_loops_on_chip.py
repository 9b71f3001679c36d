"""Forwarding covers each latency that a load from on-chip memory can have."""

from pathlib import Path

import numpy as np
import pytest
from kernel_rig import build, slow_unless

import ndpipe

SOURCE = Path(__file__).with_name("on_chip.cl")
USED = 48
SHAPES = {
    "lut_ram": (64, "numbanks(1)"),
    "block_ram": (256, "numbanks(1)"),
    "slices": (1100, "numbanks(1)"),
    "wide_words": (1024, "bankwidth(64)"),
}


def count(a, p, i, distance):
    a[p[i]] += i


def sometimes(a, p, i, distance):
    if (v := a[p[i] & 7]) & 2:
        a[p[i] >> 1] = v + 1


def known(a, p, i, distance):
    a[i + distance] = a[i] + i


def run(device, twin, p, distance=0):
    out, wanted = np.zeros(USED, np.uint32), list(range(USED))
    for i in range(len(p)):
        twin(wanted, p, i, distance)
    result = device.run(ndpipe.Launch(twin.__name__, [out, np.array(p, np.int32), len(p)]))
    assert out.tolist() == wanted
    return result.cycles


def design_of(shape, *kernels, distance=1):
    words, attribute = SHAPES[shape]
    options = [f"-DWORDS={words}", f"-DSHAPE={attribute}", f"-DDISTANCE={distance}"]
    return build(SOURCE, *options, *(f"--kernel={twin.__name__}" for twin in kernels))


@pytest.mark.parametrize("shape", slow_unless(SHAPES, ["block_ram"]))
def test_a_word_may_come_again_at_any_distance_at_no_cost(shape):
    with design_of(shape, count, sometimes).open() as device:
        apart = [
            run(device, count, [20 + i % period for i in range(200)]) for period in range(1, 9)
        ]
        longer = run(device, count, [24] * 456)
        for seed in range(3):
            run(device, sometimes, np.random.default_rng(seed).integers(0, 16, 200).tolist())
    assert set(apart) == {longer - 256}


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
def test_a_known_distance_costs_nothing(shape):
    for distance in range(1, 8):
        design = design_of(shape, known, distance=distance)
        assert {loop["ii"] for loop in design.report["kernels"]["known"]["loops"]} == {1}
        with design.open(engine="icarus") as device:
            run(device, known, [0] * 32, distance)
