"""Kernels that each use one part of the language: their Verilog against the golden model."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from kernel_rig import build, line_of

import ndpipe

HERE = Path(__file__).parent
WORDS = 4096
HOSTILE = {"memory": "hostile", "check": True, "buffer_offset": 4096 - 64, "max_cycles": 500_000}

# By file. The tests of the operators and of the workloads cover the wider buses.
OPTIONS = {
    "control": ("--bus-bits=32",),
    "rules": ("--bus-bits=64",),
    "data": ("--bus-bits=128", "--address-bits=64"),
    "groups": ("--bus-bits=32",),
    "corners": ("--bus-bits=32", "--address-bits=64"),
}
PLAIN = [((1,), (1,)), ((150,), (50,))]
SIZES = {
    "control/cases": PLAIN,
    "control/irreducible": PLAIN,
    "control/nest": PLAIN,
    "control/ids": [
        ((15,), (5,), (1000,)),
        ((6, 4), (3, 4), (0, 7)),
        ((4, 6, 10), (2, 3, 5), (9, 8, 2**31)),
    ],
    "control/helpers": PLAIN,
    "control/unrolled_in_part": PLAIN,
    "rules/masked_loop": PLAIN,
    "rules/recurrences": PLAIN,
    "rules/barrier_in_loop": [((9,), (1,)), ((70,), (7,)), ((768,), (256,))],
    "rules/held_across_barriers": [((9,), (1,)), ((70,), (7,)), ((1280,), (256,))],
    "data/tables": PLAIN,
    "data/vectors": PLAIN,
    "data/structs": [((150,), (50,))],
    "data/large_copy": [((30,), (10,))],
    "data/histogram": PLAIN,
    "groups/swapped": [((3, 1), (1, 1)), ((30, 6), (5, 3)), ((24, 8), (6, 4))],
    "groups/nested_barriers": [((200,), (5,))],
    "groups/global_fences": [((12,), (12,)), ((240,), (12,))],
    "groups/divergent_lanes": [((240,), (12,))],
    "groups/lanes_and_units": [((6, 2), (6, 2)), ((30, 8), (6, 2))],
    "groups/alone": [((40,), (1,))],
    "groups/banked": [((160,), (8,))],
    "corners/pointers_in_memory": PLAIN,
    "corners/pointers_as_numbers": PLAIN,
    "corners/small_things": PLAIN,
    "corners/calls_a_kernel": PLAIN,
    "corners/in_ram_by_request": PLAIN,
}


def design_of(file, *extra):
    return build(HERE / f"{file}.cl", *OPTIONS[file], *extra)


def words(seed):
    return np.random.default_rng(seed).integers(0, 1 << 32, WORDS, np.uint32)


def run_all_sizes(name, *options, **settings):
    """One device takes every launch, so each starts in the state that the last one left."""
    file, kernel = name.split("/")
    local = [ndpipe.Local(20)] if kernel == "nested_barriers" else []
    with design_of(file, *options).open(**HOSTILE | settings) as device:
        for sizes, trips in itertools.product(SIZES[name], (0, 3)):
            out = words(1)
            device.run(
                ndpipe.Launch(
                    kernel, [out.view(np.uint8), words(2).view(np.uint8), trips, *local], *sizes
                )
            )
    assert (out != words(1)).any()


@pytest.mark.parametrize("name", SIZES)
def test_the_hardware_agrees_with_the_model(name):
    run_all_sizes(name)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in SIZES if name.startswith(("groups", "rules"))])
def test_with_one_group_in_flight(name):
    run_all_sizes(name, "--groups-in-flight=1")


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        *("control/nest", "rules/barrier_in_loop", "rules/held_across_barriers", "data/tables"),
        *("data/histogram", "groups/divergent_lanes", "groups/lanes_and_units", "groups/banked"),
    ],
)
def test_no_unknown_bit_reaches_a_result(name):
    """Icarus has X, which a RAM gives for a word that was never written."""
    file, kernel = name.split("/")
    out, sizes = words(1), SIZES[name][:2][-1]  # the second, or the only one
    launch = ndpipe.Launch(kernel, [out, words(2), 2], *sizes)
    design_of(file, f"--kernel={kernel}").run(launch, engine="cocotb-icarus", **HOSTILE)
    assert (out != words(1)).any()


def test_two_arguments_may_be_one_buffer():
    both = words(3)
    design_of("control").run(ndpipe.Launch("aliased", [both, both, 5], (100,)), **HOSTILE)
    assert (both != words(3)).any()


def test_kernels_that_do_nothing_end():
    grouped = ndpipe.Launch("nothing_in_groups", [None, ndpipe.Local(4)], (40,), (4,))
    result = design_of("corners").run(ndpipe.Launch("nothing", []), grouped, **HOSTILE)
    assert 0 < result.launches[0].cycles < 40 < result.launches[1].cycles


def test_arguments_by_value():
    layout = np.dtype([("tag", "u1"), ("level", "i2"), ("words", "u4", 3)], align=True)
    record, out = np.array([(9, -20, (100, 200, 4000))], layout), np.zeros(4, np.uint32)
    launch = ndpipe.Launch("by_value", [out, record, [-7, 50], -3], (4,))
    design_of("data").run(launch, **HOSTILE)
    assert list(out - (4000 - 20 - 7 - 3)) == [50, 100, 200, 50]


def test_a_spinning_loop_holds_one_work_item():
    design, baton = design_of("rules"), np.zeros(21, np.uint32)
    baton[0] = 1
    design.run(ndpipe.Launch("spinning", [baton], (20,)), memory="hostile")
    assert list(baton) == [1, *(1 + np.cumsum(range(20)))]
    assert [loop["slots"] for loop in design.report["kernels"]["spinning"]["loops"]] == [1]


def test_a_run_that_never_ends_names_the_loop():
    line = line_of(HERE / "rules.cl", "while (x != 1)")
    with pytest.raises(ndpipe.RunError, match=rf"rules.cl:{line}:\d+: note: the loop is still"):
        design_of("rules").run(ndpipe.Launch("endless", [words(1)], (4,)), max_cycles=20_000)


def test_a_group_beyond_the_bound_is_refused():
    launch = ndpipe.Launch("barrier_in_loop", [words(1), words(2), 0], (257,), (257,))
    with pytest.raises(ndpipe.LaunchError, match=r"max_work_group_size\(257\)"):
        design_of("rules").run(launch)
