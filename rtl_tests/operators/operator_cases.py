"""The float operators under test, each with its reference and its operands."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import operator_operands as operands
import operator_references as references

from ndpipe.hw import operators
from ndpipe.hw.operators import DOUBLE, SINGLE, FloatFormat
from ndpipe.hw.operators.format import HALF


@dataclass(frozen=True)
class Case:
    name: str
    format: FloatFormat
    build: Callable
    """Makes the component."""
    expect: Callable
    """From an array for each operand to the array of results."""
    edges: Callable
    """Gives an array for each operand."""
    random: Callable
    """From a seed and a count to an array for each operand."""


def _edge_floats(format):
    return (operands.float_edges(format),)


def _edge_pairs(format):
    edges = operands.float_edges(format)
    return np.repeat(edges, len(edges)), np.tile(edges, len(edges))


def _edge_triples(format):
    """Both signs of zero, the least subnormal and normal, 1, the greatest, infinity and NaN."""
    least, one, infinity = (e << format.fraction for e in (1, format.bias, 2 * format.bias + 1))
    sizes = [0, 1, least - 1, least, one - 1, one, one + 1, infinity - 1, infinity, infinity + 1]
    edges = np.array([*sizes, *(size | 1 << format.bits - 1 for size in sizes)], np.uint64)
    return tuple(each.ravel() for each in np.meshgrid(edges, edges, edges))


def _edge_integers(bits):
    return (np.array(operands.integer_edges(bits), np.uint64),)


@cache
def _draw(source, kind, seed, count):
    """Cases share their operands, which take as long to make as to simulate."""
    drawn = source(np.random.default_rng(seed), kind, count)
    return drawn if isinstance(drawn, tuple) else (drawn,)


def _floats(format, source=operands.random_floats):
    return partial(_edge_floats, format), partial(_draw, source, format)


def _pairs(format):
    return partial(_edge_pairs, format), partial(_draw, operands.random_float_pairs, format)


def _triples(format):
    return partial(_edge_triples, format), partial(_draw, operands.random_float_triples, format)


def _integers(bits):
    return partial(_edge_integers, bits), partial(_draw, operands.random_integers, bits)


def _case(format, component, reference, inputs, *args, **flags):
    words = [component.__name__]
    words += [f"f{arg.bits}" if isinstance(arg, FloatFormat) else str(arg) for arg in args]
    words += [flag for flag, value in flags.items() if value]
    build, expect = partial(component, *args, **flags), partial(reference, *args, **flags)
    return Case("-".join(words), format, build, expect, *inputs)


def arithmetic(format, subnormals):
    def soft(name):
        return partial(references.arithmetic, name)

    return [
        _case(format, component, reference, inputs, format, subnormals=subnormals)
        for component, reference, inputs in [
            (operators.FloatAdd, soft("add"), _pairs(format)),
            (operators.FloatMultiply, soft("mul"), _pairs(format)),
            (operators.FloatFused, soft("mul_add"), _triples(format)),
            (operators.FloatDivide, soft("div"), _pairs(format)),
            (operators.FloatSqrt, soft("sqrt"), _floats(format, operands.random_radicands)),
            (operators.FloatCompare, references.compare, _pairs(format)),
        ]
    ]


def resizes(small, large):
    resize = partial(_case, small, operators.FloatResize, references.resize)
    return [
        resize(_floats(source), source, target, subnormals=subnormals)
        for source, target in [(small, large), (large, small)]
        for subnormals in (False, True)
    ]


def conversions(format, bits):
    return [
        _case(format, component, reference, inputs, format, bits, signed=signed)
        for component, reference, inputs in [
            (operators.FloatToInt, references.to_integer, _floats(format)),
            (operators.IntToFloat, references.from_integer, _integers(bits)),
        ]
        for signed in (False, True)
    ]


CASES = [
    *(case for format in (HALF, SINGLE) for case in arithmetic(format, False)),
    *(case for format in (HALF, SINGLE, DOUBLE) for case in arithmetic(format, True)),
    *resizes(SINGLE, DOUBLE),
    *resizes(HALF, SINGLE),
    *resizes(HALF, DOUBLE),
    *(case for f in (HALF, SINGLE, DOUBLE) for bits in (32, 64) for case in conversions(f, bits)),
]
