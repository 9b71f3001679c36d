"""Caches, promoted words and restarted loops keep program order when arguments overlap."""

from pathlib import Path

import numpy as np
import pytest
from kernel_rig import build

import ndpipe

SOURCE = Path(__file__).with_name("aliases.cl")
APART = 2048
OFFSETS = [
    (0, APART, 2 * APART),
    (0, 0, 0),
    (0, 1, 2),
    (9, 0, APART),
    (4, APART, 0),
    (APART, 3, 3),
    (20, 0, 17),
    (0, 30, 5),
]
"""Words from the start of the buffer to each argument."""


def launch_of(design, name, offsets, n):
    pool = np.random.default_rng([n, *offsets]).integers(0, 1 << 32, 3 * APART, np.uint32)
    views = [pool[start : start + 1024] for start in offsets]
    items = (8,), (4,)
    is_task = design.manifest["kernels"][name]["kind"] == "task"
    return pool, ndpipe.Launch(name, [*views, n], *() if is_task else items)


@pytest.mark.parametrize(
    ("group", "options"),
    [
        pytest.param(group, options, marks=[pytest.mark.slow] * bool(group or options))
        for group in range(4)
        for options in ((), ("--cache=1", "--bus-bits=32"), ("--cache=0", "--bus-bits=512"))
    ],
)
def test_hardware_agrees_with_the_model(group, options):
    design = build(SOURCE, f"-DGROUP={group}", *options)
    for memory in ("ideal", "hostile"):
        with design.open(memory=memory) as device:
            for name in design.manifest["kernels"]:
                for offsets in OFFSETS:
                    for n in (1, 14, 31):
                        got, launch = launch_of(design, name, offsets, n)
                        device.run(launch)
                        wanted, launch = launch_of(design, name, offsets, n)
                        design.run(launch, engine="model")
                        assert np.array_equal(got, wanted), (memory, name, offsets, n)
