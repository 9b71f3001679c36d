# amaranth: UnusedElaboratable=no
# Most components here are made only to read their latency, or to see them refused.
"""What the operators cost, and which parameters they refuse."""

import re
from pathlib import Path

import pytest

from ndpipe import synth, verilog
from ndpipe.hw import operators as ops
from ndpipe.hw.operators import DOUBLE, SINGLE, FloatFormat
from ndpipe.hw.operators.format import HALF

MANUAL = Path(__file__).parents[2] / "docs" / "arithmetic.md"


def test_the_manual_gives_the_real_latencies():
    modes = [(HALF, True), (SINGLE, False), (SINGLE, True), (DOUBLE, True)]
    widths = [8, 16, 32, 64]
    rows = {
        "Add, subtract": [ops.FloatAdd(f, subnormals=s) for f, s in modes],
        "Multiply": [ops.FloatMultiply(f, subnormals=s) for f, s in modes],
        "`fma`": [ops.FloatFused(f, subnormals=s) for f, s in modes],
        "Divide": [ops.FloatDivide(f, subnormals=s) for f, s in modes],
        "Square root": [ops.FloatSqrt(f, subnormals=s) for f, s in modes],
        "Compare": [ops.FloatCompare(f, subnormals=s) for f, s in modes],
        "To `int`": [ops.FloatToInt(f, 32, signed=True) for f, _ in modes],
        "From `int`": [ops.IntToFloat(f, 32, signed=True) for f, _ in modes],
        "Integer multiply": [ops.Multiply(bits, bits, bits) for bits in widths],
        "Unsigned divide, remainder": [ops.Divide(bits, signed=False) for bits in widths],
        "Signed divide, remainder": [ops.Divide(bits, signed=True) for bits in widths],
    }
    section = MANUAL.read_text().split("\n## Latency\n")[1].split("\n## ")[0]
    found = re.findall(r"^\| ([^|]+) \|((?: \d+ \|)+)$", section, re.MULTILINE)
    documented = {title: [int(n) for n in re.findall(r"\d+", cells)] for title, cells in found}
    assert documented == {title: [op.latency for op in row] for title, row in rows.items()}


@pytest.mark.parametrize(
    ("y_bits", "a_signed", "blocks"), [(18, False, 1), (32, False, 3), (64, True, 4)]
)
def test_multiply_takes_a_dsp_block_for_each_product_that_counts(y_bits, a_signed, blocks):
    text = verilog.emit(ops.Multiply(32, 32, y_bits, a_signed=a_signed), "multiply")
    assert synth.synthesize(text, "multiply", "ecp5")["dsps"] == blocks


@pytest.mark.parametrize(("far", "blocks"), [(False, 4), (True, 3)])
def test_a_far_multiplier_spares_the_dsp_of_its_smallest_product(far, blocks):
    text = verilog.emit(ops.Multiply(24, 24, 48, far=far), "multiply")
    assert synth.synthesize(text, "multiply", "ecp5")["dsps"] == blocks


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ops.Multiply(8, 0, 8), "1 or more"),
        (lambda: ops.Divide(0, signed=False), "1 or more"),
        (lambda: ops.FloatToInt(SINGLE, 0, signed=True), "1 or more"),
        (lambda: ops.IntToFloat(SINGLE, 0, signed=True), "1 or more"),
        (lambda: ops.FloatResize(SINGLE, SINGLE, subnormals=True), "must be a normal number"),
        (lambda: FloatFormat(4, 23), "shorter than the exponent's bias"),
    ],
)
def test_impossible_parameters_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()
