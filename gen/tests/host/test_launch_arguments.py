"""Arguments reach the kernel as given, or are refused by name."""

import numpy as np
import pytest

import ndpipe
from ndpipe import LaunchError, Local

pytestmark = pytest.mark.filterwarnings("error::ndpipe.NdpipeWarning")

PAIR = np.dtype([("count", np.int32), ("weight", np.float32)])
X, OUT = np.ones(8, np.float32), np.zeros(8, np.int64)
RECORD = np.zeros((), PAIR)


def frozen(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "values",
    [
        [-128, 65535, -(2**31), 2**63 + 5],
        [np.int8(-128), np.uint16(65535), np.array(-(2**31), np.int32), np.uint64(2**63 + 5)],
    ],
    ids=["python", "numpy"],
)
def test_scalars_arrive_at_the_ends_of_their_ranges(on_model, values):
    out = np.zeros(4, np.int64)
    on_model("scalars", [out, *values])
    assert out.tolist() == [-128, 65535, -(2**31), -(2**63) + 5]


@pytest.mark.parametrize("a", [3, 3.0, np.float32(3), np.array([3], np.float32)])
def test_a_float_takes_any_spelling_of_a_number(on_model, a):
    y = np.zeros(8, np.float32)
    on_model("scale", [a, X, y], 8)
    assert y.tolist() == [3] * 8


@pytest.mark.parametrize(
    "vector", [(1, 2.0, np.float64(3)), np.float32([1, 2, 3]), np.float32([1, 2, 3, 9])]
)
def test_vectors_and_structs_by_value(on_model, vector):
    out = np.zeros(5, np.float32)
    on_model("wholes", [out, vector, np.array([(4, 0.5)], PAIR)[0]])
    assert out.tolist() == [1, 2, 3, 4, 0.5]


def test_a_structured_array_is_updated_in_place(on_model):
    pairs = np.array([(1, 1.5), (2, 4.0)], PAIR)
    on_model("weigh", [pairs], 2)
    assert pairs.tolist() == [(1, 3.0), (2, 8.0)]


def test_a_read_only_array_may_be_read(on_model):
    y = np.zeros(8, np.float32)
    on_model("scale", [2, frozen(X.copy()), y], 8)
    assert y.tolist() == [2] * 8


@pytest.mark.parametrize("dtype", [np.uint8, np.complex64, "f4,f4", "V8"])
def test_bytes_and_any_grouping_of_the_right_numbers_pass(on_model, dtype):
    y = np.zeros(8, np.float32)
    on_model("scale", [2, X.view(dtype), y.view(dtype)], 8)
    assert y.tolist() == [2] * 8


@pytest.mark.parametrize("dtype", ["float64", "int32", "uint32", ">f4"])
def test_an_array_of_other_numbers_is_refused(on_model, dtype):
    expected = rf"'x' \(__global float\*\) needs float32, but is given {dtype}\n.*astype"
    with pytest.raises(ndpipe.LaunchError, match=expected):
        on_model("scale", [2, np.zeros(8, dtype), X.copy()], 8)


@pytest.mark.parametrize(
    ("kernel", "args", "message"),
    [
        ("scael", [], "no kernel named 'scael'; did you mean 'scale'?"),
        ("qqq", [], "choose from scale, bump, "),
        ("scale", [2, X], "scale(float a, float* x, float* y) takes 3 arguments, but is given 2"),
        ("bump", X, "must be in a list"),
        ("scale", [2, 3, X], "a device's buffer or None, not the number 3"),
        ("scale", [2, [1.0], X], "a device's buffer or None, not a list"),
        ("scale", [2, np.array([None]), X], "array of Python objects"),
        ("scale", [2, X[::2], X], "'x' (__global float*) needs an array that is contiguous"),
        ("scale", [2, X.reshape(2, 4).T, X], "contiguous in C order"),
        ("scale", [2, X, frozen(X.copy())], "'y' (__global float*) may be written by the kernel"),
        ("scale", [X, X, X], "'a' (float) takes 4 bytes, but is given 32"),
        ("scale", [None, X, X], "needs a number, not None"),
        ("scale", ["2", X, X], "needs a number, not a str"),
        ("scale", [1e39, X, X], "too large for float32"),
        ("scale", [10**400, X, X], "too large for float32"),
        ("scale", [np.float64(2), X, X], "needs np.float32 or a Python number, not np.float64"),
        ("scale", [np.int32(2), X, X], "not np.int32"),
        ("scale", [Local(4), X, X], "is not a __local pointer"),
        ("scale", [2, Local(4), X], "is not a __local pointer"),
        ("scalars", [OUT, 0, 0, 2.0, 0], "'i' (int) needs a whole number, not 2.0"),
        ("scalars", [OUT, 0, 0, np.float32(2), 0], "needs np.int32 or a Python number"),
        ("scalars", [OUT, 0, 0, np.int64(2), 0], "not np.int64"),
        ("scalars", [OUT, 128, 0, 0, 0], "cannot hold 128: its range is -128 to 127"),
        ("scalars", [OUT, 0, -1, 0, 0], "its range is 0 to 65535"),
        ("wholes", [X, 1.0, RECORD], "needs 3 numbers, not the number 1.0"),
        ("wholes", [X, (1, 2), RECORD], "needs 3 numbers, not 2"),
        ("wholes", [X, X[:2], RECORD], "takes 16 bytes, but is given 8"),
        ("wholes", [X, X[:3], (1, 2.0)], "needs a record of 8 bytes, not a tuple"),
        ("staged", [None, X], "needs ndpipe.Local(bytes), not an array"),
        ("staged", [None, Local(0)], "bytes from 1 up, not 0"),
        ("staged", [None, Local(4.0)], "bytes from 1 up, not 4.0"),
        ("staged", [None, Local(16385)], "local_mem_size(16385)"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_argument_that_does_not_fit_is_refused(on_model, kernel, args, message):
    with pytest.raises(LaunchError) as refusal:
        on_model(kernel, args)
    assert message in str(refusal.value)


def test_only_launches_can_be_run(kernels):
    with pytest.raises(LaunchError, match=r"expected an ndpipe\.Launch, not a list"):
        kernels.run([ndpipe.Launch("bump", [None])], engine="model")
    with pytest.raises(LaunchError, match="nothing to run"):
        kernels.run(engine="model")
