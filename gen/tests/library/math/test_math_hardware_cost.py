"""What the math functions compile to."""

import numpy as np
import pytest
from ir_interpreter import interpret
from kernel_rig import lowered, write

from ndpipe import Launch
from ndpipe.ir import (
    Divide,
    FloatAdd,
    FloatCompare,
    FloatDiv,
    FloatMul,
    FloatSqrt,
    FloatToInt,
    IntToFloat,
    Loop,
    Mul,
    Operator,
    walk,
)
from ndpipe.passes.pipeline import improve

COMMON = ["exp(x)", "log(x)", "sin(x)", "cos(x)", "rsqrt(x)"]
POWERS = {
    "pow(x, 1.0f)": 1,
    "pow(x, 2.0f)": 2,
    "pown(x, 3)": 3,
    "pown(x, 4)": 4,
    "pow(x, .5f)": 0.5,
}
FOLDED = {"exp(0.0f) + x": 1, "log2(8.0f) + x": 3, "pow(10.0f, 5.0f) + x": 1e5, "cos(0.0f) + x": 1}
EXPRESSIONS = [*COMMON, *POWERS, *FOLDED]
ON_FLOATS = {FloatAdd, FloatMul, FloatDiv, FloatSqrt, FloatCompare, FloatToInt, IntToFloat}


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    text = "".join(
        f"__kernel void k{k}(__global float *a) {{\n"
        f"float x = a[get_global_id(0)]; a[get_global_id(0)] = {expression}; }}\n"
        for k, expression in enumerate(EXPRESSIONS)
    )
    found = lowered(write(tmp_path_factory.mktemp("cost"), text))
    return {expression: improve(found[f"k{k}"]) for k, expression in enumerate(EXPRESSIONS)}


def kinds(kernel):
    return {type(op) for op in walk(kernel.body)}


def results(kernel, inputs):
    x = np.float32(inputs)
    with np.errstate(all="ignore"):
        interpret(kernel, Launch(kernel.signature.name, [x], (len(x),), (1,)))
    return x


@pytest.mark.parametrize("expression", COMMON)
def test_a_common_function_is_fixed_point_with_no_loop(kernels, expression):
    assert Operator in kinds(kernels[expression])
    assert not kinds(kernels[expression]) & {*ON_FLOATS, Loop, Divide}


@pytest.mark.parametrize("expression", POWERS)
def test_a_small_constant_power_needs_no_curve(kernels, expression):
    assert Operator not in kinds(kernels[expression])
    x = [0.0, -0.0, 2.25, -3.0, 1e30, np.inf, -np.inf, np.nan]
    with np.errstate(all="ignore"):
        wanted = np.float32(np.float_power(x, POWERS[expression]))
    wanted[np.isnan(wanted)] = np.nan
    assert results(kernels[expression], x).tobytes() == wanted.tobytes()


@pytest.mark.parametrize("expression", FOLDED)
def test_a_function_of_constants_is_a_constant(kernels, expression):
    assert not kinds(kernels[expression]) & {Operator, Mul}
    assert results(kernels[expression], [0]) == FOLDED[expression]
