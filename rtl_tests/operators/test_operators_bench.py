"""Every operator under cocotb: right results at the stated latency, with gaps in the input."""

import itertools
import os
import random
from functools import partial

import bench
import numpy as np
import operator_cases
import pytest
from amaranth import Module
from amaranth.lib import wiring
from amaranth.lib.wiring import Out
from operator_operands import integer_edges

from ndpipe.hw.operators import (
    DOUBLE,
    SINGLE,
    Divide,
    FloatDivide,
    FloatFused,
    FloatMultiply,
    FloatSqrt,
    Multiply,
    Polynomial,
    named_curve,
)
from ndpipe.hw.operators.curve import FOLDER
from ndpipe.target import FAMILIES, Fabric

SEED = int(os.environ.get("SEED", "1"))
SIGNS = (False, True)


class SideBySide(wiring.Component):
    """Operators in one design, so that they share a start of the simulator."""

    def __init__(self, operators):
        self._operators = {f"op{index}": operator for index, operator in enumerate(operators)}
        super().__init__({name: Out(op.signature) for name, op in self._operators.items()})

    def elaborate(self, platform):
        m = Module()
        for name, operator in self._operators.items():
            m.submodules[name] = operator
            wiring.connect(m, wiring.flipped(getattr(self, name)), operator)
        return m


@bench.test(cycles=5_000)
async def results_come_at_the_stated_latency(tb):
    plans = [timetable(tb, f"op{index}", *job) for index, job in enumerate(tb.parameters.jobs)]
    for cycle in itertools.zip_longest(*plans):
        steps = [step for step in cycle if step]
        for _, inputs, _ in steps:
            for port, value in inputs.items():
                tb[port] = value
        await tb.tick()
        for label, _, outputs in steps:
            assert {port: tb[port] for port in outputs} == outputs, label


def timetable(tb, prefix, title, latency, interval, vectors):
    """For each cycle: a label, the inputs to drive and the outputs due. Gaps carry noise."""

    def ports(values):
        return {f"{prefix}__{name}": value for name, value in values.items()}

    def start(value):
        return ports({"start": value} if interval > 1 else {})

    driven, due = [], [(title, {})] * latency
    for operands, results in vectors:
        gap = interval - 1
        while tb.random.random() < 0.2:
            gap += 1
        driven += [
            {port: tb.noise(port) for port in ports(operands)} | start(0) for _ in range(gap)
        ]
        driven.append(ports(operands) | start(1))
        due += [(title, {})] * gap + [(f"{title} of {operands}", ports(results))]
    driven += [start(0)] * latency
    return [(label, inputs, outputs) for inputs, (label, outputs) in zip(driven, due, strict=True)]


@pytest.fixture
def check(simulate):
    def check(trials):
        """Each trial is a title, an operator, and a list of (operands, results) by port name."""
        jobs = [(title, op.latency, op.interval, vectors) for title, op, vectors in trials]
        simulate(SideBySide([operator for _, operator, _ in trials]), jobs=jobs)

    return check


def float_trial(case, count=40, **flags):
    rng = np.random.default_rng(SEED)
    edges = rng.permutation(np.column_stack(case.edges()))[:count]
    rows = np.concatenate([edges, np.column_stack(case.random(SEED, count))])
    vectors = [
        (dict(zip("abc", row, strict=False)), {"y": y})
        for row, y in zip(rows.tolist(), case.expect(*rows.T).tolist(), strict=True)
    ]
    return case.name, case.build(**flags), vectors


def integer_pairs(a_bits, b_bits, count):
    """All pairs if they are few. Otherwise the extremes crossed, then pairs of every magnitude."""
    if 1 << (a_bits + b_bits) <= 2 * count:
        return list(itertools.product(range(1 << a_bits), range(1 << b_bits)))
    rng = random.Random(f"{SEED} {a_bits} {b_bits}")

    def extremes(bits):
        return {0, 1, (1 << (bits - 1)) - 1, 1 << (bits - 1), (1 << bits) - 1}

    def draws(bits):
        edges = integer_edges(bits)
        for _ in range(count):
            short = rng.getrandbits(rng.randint(1, bits))
            yield rng.choice([rng.getrandbits(bits), short, -short % 2**bits, rng.choice(edges)])

    crossed = itertools.product(extremes(a_bits), extremes(b_bits))
    return [*crossed, *zip(draws(a_bits), draws(b_bits), strict=True)]


def number(pattern, bits, signed):
    return pattern - (1 << bits) if signed and pattern >> (bits - 1) else pattern


def multiply_trial(a_bits, b_bits, y_bits, a_signed, b_signed, **flags):
    build = partial(Multiply, a_bits, b_bits, y_bits, a_signed=a_signed, b_signed=b_signed)
    vectors = []
    for a, b in integer_pairs(a_bits, b_bits, 40):
        product = number(a, a_bits, a_signed) * number(b, b_bits, b_signed)
        vectors.append(({"a": a, "b": b}, {"y": product % 2**y_bits}))
    return f"Multiply{build.args} {build.keywords}", build(**flags), vectors


def divide_trial(bits, signed, **flags):
    vectors = []
    for a, b in integer_pairs(bits, bits, 128 if bits <= 32 else 40):
        x, y = number(a, bits, signed), number(b, bits, signed)
        quotient = abs(x) // abs(y) * (-1 if x * y < 0 else 1) if y else -1
        results = {"quotient": quotient % 2**bits, "remainder": (x - quotient * y) % 2**bits}
        vectors.append(({"a": a, "b": b}, results))
    return f"Divide({bits}, {signed=})", Divide(bits, signed=signed, **flags), vectors


@pytest.mark.parametrize(
    ("format", "subnormals"),
    [
        (SINGLE, False),
        (SINGLE, True),
        (DOUBLE, True),
        pytest.param(DOUBLE, False, marks=pytest.mark.slow),
    ],
    ids=["single-flushed", "single", "double", "double-flushed"],
)
def test_float_arithmetic(check, format, subnormals):
    check([float_trial(case) for case in operator_cases.arithmetic(format, subnormals)])


def test_float_conversions(check):
    cases = operator_cases.resizes(SINGLE, DOUBLE)
    # Each side of the widths at which a stage is added.
    for format, widths in [(SINGLE, [1, 2, 24, 25, 32, 33]), (DOUBLE, [53, 54, 64])]:
        cases += [case for bits in widths for case in operator_cases.conversions(format, bits)]
    check([float_trial(case) for case in cases])


def test_multiply(check):
    widths = [(1, 1, 1), (1, 1, 5), (3, 2, 4), (18, 18, 36), (19, 18, 64), (32, 32, 32)]
    widths += [(32, 32, 64), (35, 36, 19), (1, 128, 128), (64, 7, 70), (64, 64, 128)]
    trials = [multiply_trial(*w, a, b) for w in widths for a in SIGNS for b in SIGNS]
    check([*trials, multiply_trial(128, 128, 128, True, False)])


def test_far_multipliers(check):
    """The smallest products, alone or as a corner of a wider one, are built from LUTs."""
    widths = [(1, 1, 2), (5, 1, 6), (1, 11, 12), (6, 6, 12), (3, 19, 22), (19, 19, 38)]
    widths += [(24, 24, 48), (24, 24, 40), (41, 23, 64)]
    trials = [multiply_trial(*w, a, b, far=True) for w in widths for a in SIGNS for b in SIGNS]
    cases = [*operator_cases.arithmetic(SINGLE, False), *operator_cases.arithmetic(SINGLE, True)]
    multiplying = (case for case in cases if case.build.func in (FloatMultiply, FloatFused))
    trials += [float_trial(case, far=True) for case in multiplying]
    check([*trials, curve_trial("exp2", far=True), curve_trial("log2_double", far=True)])


def test_divide(check):
    check([divide_trial(bits, signed) for bits in (1, 2, 3, 4, 17, 32, 64) for signed in SIGNS])


def test_iterative_dividers_and_roots(check):
    """Each interval leaves another remainder of the digits, and the last makes a single loop."""
    cases = [case for case in operator_cases.CASES if case.build.func in (FloatDivide, FloatSqrt)]
    trials = [float_trial(case, count=3, interval=k) for case in cases for k in (7, 53)]
    half = operator_cases.arithmetic(operator_cases.HALF, True)
    looping = [case for case in half if case.build.func in (FloatDivide, FloatSqrt)]
    trials += [float_trial(case, interval=k) for case in looping for k in (2, 4, 11)]
    for (bits, interval), signed in itertools.product(((4, 4), (5, 2), (32, 7), (32, 32)), SIGNS):
        title, operator, vectors = divide_trial(bits, signed, interval=interval)
        trials.append((title, operator, vectors[:: 1 + len(vectors) // 24]))
    for clock in (1, 1000):
        cut = {"interval": 4, "fabric": Fabric(FAMILIES["ecp5"], clock)}
        title, operator, vectors = divide_trial(7, True, **cut)
        trials += [(title, operator, vectors[::8]), *(float_trial(c, 12, **cut) for c in looping)]
    check(trials)


def curve_trial(name, **flags):
    curve, rng = named_curve(name), random.Random(f"{SEED} {name}")
    inputs = [0, 2**curve.input_bits - 1, *(rng.getrandbits(curve.input_bits) for _ in range(60))]
    return name, Polynomial(name, **flags), [({"a": x}, {"y": curve(x)}) for x in inputs]


def test_curves_give_what_the_compiler_folds_them_to(check):
    check([curve_trial(name) for name in ("exp2", "erfc", "log2_double", "turns_0")])


@pytest.mark.parametrize(
    "clock", [1000, *(pytest.param(clock, marks=pytest.mark.slow) for clock in (1, 60, 100, 160))]
)
def test_stages_cut_for_other_clocks(check, clock):
    """At 1,000 MHz every step has a stage of its own, and at 1 MHz all share one."""
    cut = {"fabric": Fabric(FAMILIES["ecp5"], clock)}
    half = operator_cases.HALF
    cases = [*operator_cases.arithmetic(half, False), *operator_cases.arithmetic(half, True)]
    cases += [*operator_cases.conversions(half, 32), *operator_cases.resizes(SINGLE, DOUBLE)]
    trials = [float_trial(case, **cut) for case in cases]
    trials += [divide_trial(9, True, **cut), multiply_trial(40, 40, 80, True, False, **cut)]
    check([*trials, curve_trial("exp2", **cut), curve_trial("erfc", **cut)])


@pytest.mark.slow
def test_every_curve(check):
    check([curve_trial(path.stem) for path in sorted(FOLDER.glob("*.json"))])


@pytest.mark.slow
@pytest.mark.parametrize("first", range(1, 65, 8))
def test_every_width_of_division_and_conversion(check, first):
    widths = range(first, first + 8)
    cases = [c for f in (SINGLE, DOUBLE) for w in widths for c in operator_cases.conversions(f, w)]
    trials = [float_trial(case, count=100) for case in cases]
    check(trials + [divide_trial(bits, signed) for bits in widths for signed in SIGNS])


@pytest.mark.slow
@pytest.mark.parametrize("first", range(1, 129, 32))
def test_every_width_of_multiplication(check, first):
    rng = random.Random(f"{SEED} {first}")
    check(
        [
            multiply_trial(bits, rng.randint(1, 128), rng.randint(1, 128), a_signed, b_signed)
            for bits in range(first, first + 32)
            for a_signed, b_signed in itertools.product(SIGNS, SIGNS)
        ]
    )
