"""The wide sum against exact arithmetic: within its stated error, and exact where that fits."""

import math
import os
from fractions import Fraction

import bench
import numpy as np
import operator_operands
import pytest

from ndpipe.hw.operators import FloatSum
from ndpipe.hw.operators.float_sum import GUARD_BITS
from ndpipe.hw.operators.format import FORMATS
from ndpipe.target import FAMILIES, Fabric

SEED = int(os.environ.get("SEED", "1"))
ROWS = 60


def numbers(bits, patterns, subnormals):
    values = np.array(patterns, f"u{bits // 8}").view(f"f{bits // 8}")
    tiny = np.abs(values) < np.finfo(values.dtype).tiny
    return (values if subnormals else np.where(tiny, np.copysign(0, values), values)).tolist()


def terms_of(values, products):
    factors = [values[2 * k : 2 * k + 2] for k in range(products)]
    return factors + [[value] for value in values[2 * products :]]


def check_sum(got, terms, limits, subnormals):
    """`got` and the factors of each term are Python floats."""
    signs = [math.prod(math.copysign(1, x) for x in term) for term in terms]
    special = [term for term in terms if not all(map(math.isfinite, term))]
    if special:
        wanted = sum(map(math.prod, special))
        assert got == wanted or (math.isnan(got) and math.isnan(wanted))
        return
    exact = [math.prod(map(Fraction, term)) for term in terms]
    total, largest = sum(exact), max(map(abs, exact))
    if not largest:
        assert got == 0 and math.copysign(1, got) == max(signs)
        return
    eps, tiny, most = (Fraction(float(x)) for x in (limits.eps, limits.tiny, limits.max))
    # A product is cut off in three parts, and once more as it is aligned.
    cut = 4 * len(terms) * max(largest, tiny) * eps / 2**GUARD_BITS
    error = cut + abs(total) * eps / 2 + (tiny * eps if subnormals else tiny)
    if math.isinf(got):
        assert abs(total) + error > most and (got > 0) == (total > 0)
    elif all(term.denominator == 1 for term in exact) and sum(map(abs, exact)) <= 1 / eps:
        assert got == total and math.copysign(1, got) == (-1 if total < 0 else 1)
    else:
        assert abs(Fraction(got) - total) <= error


@bench.test(cycles=1_000)
async def sums_are_close(tb):
    given = tb.parameters
    limits = np.finfo(f"f{given.bits // 8}")
    for cycle in range(len(given.rows) + given.latency):
        for k, pattern in enumerate(given.rows[cycle % len(given.rows)]):
            tb[f"x{k}"] = pattern
        await tb.tick()
        if cycle >= given.latency:
            values = numbers(given.bits, given.rows[cycle - given.latency], given.subnormals)
            (got,) = numbers(given.bits, [tb["y"]], subnormals=True)
            check_sum(got, terms_of(values, given.products), limits, given.subnormals)


def rows_for(bits, count):
    rng, format, real = np.random.default_rng(SEED), FORMATS[bits], f"f{bits // 8}"
    shape = (ROWS, count)
    near = rng.normal(size=shape) * 2.0 ** rng.integers(-3, 3, shape)
    cancelling = rng.choice([-1, 1], shape) * (1 + rng.integers(0, 4, shape) * np.finfo(real).eps)
    whole = rng.integers(-6, 7, shape) * rng.choice([-1.0, 1.0], shape)
    small = near * np.sqrt(np.finfo(real).tiny) ** rng.integers(1, 3, (ROWS, 1))
    plain = np.concatenate([near, cancelling, whole, small, whole * 0]).astype(real)
    edges = rng.choice(operator_operands.float_edges(format), shape)
    wild = operator_operands.random_floats(rng, format, ROWS * count).reshape(shape)
    ordinary = plain.view(f"u{bits // 8}")
    sprinkled = np.where(rng.random(shape) < 1.5 / count, edges, ordinary[:ROWS])
    return [row for rows in (ordinary, edges, wild, sprinkled) for row in rows.tolist()]


@pytest.mark.parametrize(
    ("bits", "products", "addends", "subnormals", "far", "family", "clock"),
    [
        (32, 1, 1, False, False, "ecp5", 125),
        (32, 4, 1, False, True, "ecp5", 125),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [
                (32, 0, 3, False, False, "ecp5", 1),
                (32, 16, 0, False, False, "intel", 125),
                (32, 2, 2, True, False, "ecp5", 1000),
                (16, 3, 1, True, False, "xilinx", 125),
                (64, 2, 1, True, True, "ecp5", 125),
            ]
        ),
    ],
)
def test_wide_sums(simulate, bits, products, addends, subnormals, far, family, clock):
    fabric = Fabric(FAMILIES[family], clock)
    block = FloatSum(
        FORMATS[bits], products, addends, subnormals=subnormals, far=far, fabric=fabric
    )
    rows = rows_for(bits, 2 * products + addends)
    shape = {"bits": bits, "products": products, "subnormals": subnormals}
    simulate(block, rows=rows, latency=block.latency, **shape)
