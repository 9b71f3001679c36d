"""Neighbouring accesses are one access, and a stencil fetches each beat about once."""

from pathlib import Path

import numpy as np
import pytest
from kernel_rig import build, slow_unless

from ndpipe import Launch

SOURCE = Path(__file__).with_name("neighbours.cl")
STENCILS = ["inner", "edged", "edged_lanes", "hollow"]
STENCILS += ["edged_loop", "unrolled_loop", "unrestricted_loop"]
RECORDS = ["fields", "fields_lanes", "whole", "components"]
QUICK = ["edged", "edged_lanes", "hollow", "unrestricted_loop"]
BUILDS = {
    "quick": ["--bus-bits=32", *(f"--kernel={name}" for name in QUICK)],
    "narrow": ["--bus-bits=32"],
    "wide": ["--bus-bits=128"],
}


@pytest.fixture(params=slow_unless(BUILDS, ["quick"]))
def design(request):
    return build(SOURCE, *BUILDS[request.param])


def those_built(design, names):
    return [name for name in names if name in design.report["kernels"]]


def numbers(count, seed=1):
    return np.random.default_rng(seed).integers(0, 1 << 20, count, np.int32)


def stencil(name, a, out):
    sizes = () if name.endswith("loop") else ((len(a),), (64,))
    return Launch(name, [a, out, len(a)], *sizes)


@pytest.mark.parametrize("name", STENCILS + RECORDS)
def test_there_is_one_load_and_one_store(name):
    accesses = build(SOURCE, *BUILDS["narrow"]).report["kernels"][name]["accesses"]
    assert sorted(a["kind"] for a in accesses if a["space"] == "global") == ["load", "store"]


def test_a_stencil_moves_one_beat_for_each_beat_of_data(design):
    n, bus = 4096, design.manifest["bus_bits"]
    with design.open(check=True) as device:
        for name in those_built(design, STENCILS):
            lanes = {"edged_lanes": 4, "unrolled_loop": 2}.get(name, 1)
            cycles = device.run(stencil(name, numbers(n), numbers(n))).cycles
            assert cycles <= max(n / lanes, n * 32 / bus) + 250, name


@pytest.mark.parametrize("offset", [0, 4096 - 20])
def test_answers_are_right_under_the_hostile_memory(design, offset):
    """A read of the beat before or after a buffer would fail the run."""
    with design.open(memory="hostile", check=True, buffer_offset=offset) as device:
        for name in those_built(design, STENCILS + ([] if offset else RECORDS)):
            a, out = numbers(640), numbers(640, seed=2)
            before = out.copy()
            records = Launch(name, [a.view(np.uint8), out.view(np.uint8)], (128,), (64,))
            device.run(records if name in RECORDS else stencil(name, a, out))
            assert (out != before).any()


@pytest.mark.parametrize("memory", ["ideal", "hostile"])
def test_a_window_sees_the_stores_of_its_own_loop(design, memory):
    n = 100
    with design.open(memory=memory) as device:
        for lead in (-2, -1, 0, 1, 2, 3, 5, 40):
            data = numbers(n + 50)
            wanted = data.tolist()
            for i in range(3, n + 1):
                wanted[i + lead] = (wanted[i - 1] + 2 * wanted[i] + 4 * wanted[i + 1]) % (1 << 32)
            same = data.copy()
            device.run(stencil("unrestricted_loop", data[2:][:n], data[2 + lead :][:n]))
            assert data.view(np.uint32).tolist() == wanted, lead
            if lead == 0 and those_built(design, ["in_place"]):
                device.run(Launch("in_place", [same[2:][:n], n]))
                assert same.view(np.uint32).tolist() == wanted


def test_a_window_keeps_nothing_from_the_last_launch(design):
    with design.open(check=True) as device:
        for seed, start in enumerate((0, 64, 128)):
            out = np.zeros(256, np.int32)
            device.run(Launch("edged", [numbers(256, seed), out, 256], (64,), (64,), (start,)))
            assert out[start]
