"""Global sizes, local sizes and offsets."""

import numpy as np
import pytest

from ndpipe import LaunchError, Local


@pytest.mark.parametrize(
    ("global_size", "picked"),
    [
        (1, [1, 1, 1]),
        ((1024,), [256, 1, 1]),
        ((1025,), [205, 1, 1]),
        ((257,), [1, 1, 1]),
        ((48, 30), [48, 5, 1]),
        (np.array([4, 6, 22]), [4, 6, 2]),
    ],
)
def test_the_local_size_is_the_largest_divisor_that_fits(on_model, global_size, picked):
    out = np.zeros(7, np.uint32)
    on_model("sizes", [out], global_size)
    assert out.tolist() == [*picked, 0, 0, 0, np.size(global_size)]


def test_given_sizes_and_offsets_arrive(on_model):
    out = np.zeros(7, np.uint32)
    on_model("sizes", [out], (600, 4), (300, 2), (7, 9))
    assert out.tolist() == [300, 2, 1, 7, 9, 0, 2]


def test_a_required_size_is_picked(on_model):
    out = np.zeros(8, np.uint32)
    on_model("fixed", [out], (8, 2))
    assert out.tolist() == [4] * 8


def test_the_largest_group_and_local_memory_are_allowed(on_model):
    out = np.zeros(512, np.uint32)
    on_model("staged", [out, Local(16384)], 512, 256)
    assert out.tolist() == [256] * 512


@pytest.mark.parametrize("kernel", ["from_zero", "step_once", "declared", "fixed"])
@pytest.mark.parametrize("size", [(0,), (4, 0)])
def test_a_size_of_zero_runs_nothing(on_model, kernel, size):
    out = np.zeros(4, np.uint32)
    result = on_model(kernel, [out], size)
    assert not out.any()
    assert [launch.kernel for launch in result.launches] == [kernel]


def test_a_kernel_that_asks_for_no_id_runs_once_for_each_work_item(on_model):
    state = np.zeros(1, np.uint32)
    on_model("step_once", [state], (2, 2))
    assert state[0] == 40


@pytest.mark.parametrize(
    ("kernel", "sizes", "message"),
    [
        ("bump", (100, 16), "local size 16 does not divide the global size 100"),
        ("bump", ((8, 9), (4, 2)), "Round the global size up to 8 x 10"),
        ("bump", ((8, 8), 4), "local size has 1 dimension, but the global size has 2"),
        ("bump", (8, None, (0, 0)), "global offset has 2 dimensions"),
        ("bump", (8, 0), "local size must be at least 1"),
        ("bump", (-8,), "global size must be at least 0"),
        ("bump", ((),), "one to three whole numbers, not ()"),
        ("bump", ((1, 1, 1, 1),), "one to three whole numbers"),
        ("bump", ((8.0,),), "one to three whole numbers, not (8.0,)"),
        ("bump", (None,), "one to three whole numbers, not None"),
        ("bump", (2**32,), "global size 4294967296 does not fit in 32 bits"),
        ("bump", (8, None, 2**32), "global offset 4294967296 does not fit in 32 bits"),
        ("bump", (8, None, 2**32 - 7), "plus the global size 8 does not fit in 32 bits"),
        ("fixed", ((8, 2), (8, 1)), "differs from the kernel's reqd_work_group_size(4, 2, 1)"),
        ("fixed", ((6, 2),), "4 x 2 does not divide the global size 6 x 2"),
        ("fixed", (8,), "4 x 2 does not divide the global size 8 x 1"),
        ("staged", ((32, 16), (32, 16)), "__attribute__((max_work_group_size(512)))"),
        ("declared", (2,), "declared as a single work-item, but the global size is 2"),
        ("from_zero", (4, None, 1), "uses_global_work_offset(0)"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_sizes_that_do_not_fit_are_refused_with_the_kernels_name(on_model, kernel, sizes, message):
    with pytest.raises(LaunchError) as refusal:
        on_model(kernel, [None, Local(4)] if kernel == "staged" else [None], *sizes)
    assert str(refusal.value).startswith(f"{kernel}: ")
    assert message in str(refusal.value)
