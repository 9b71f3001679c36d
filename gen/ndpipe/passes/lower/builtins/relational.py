"""Tests, which give one bit, and the functions that only choose among bits or elements."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from ndpipe.ir import And, Equal, Op, Or
from ndpipe.ir.build import Builder
from ndpipe.passes.lower import arithmetic
from ndpipe.passes.lower.builtins.floats import Fields, nonzero, top_bit

_PREDICATES = {
    "isequal": "oeq",
    "isnotequal": "une",
    "isgreater": "ogt",
    "isgreaterequal": "oge",
    "isless": "olt",
    "islessequal": "ole",
    "islessgreater": "one",
}


def _compare(predicate: str, b: Builder, x: Op, y: Op) -> Op:
    holds = arithmetic.instruction(b, "fcmp", predicate, [x, y], 1)
    assert holds
    return holds


def _isnan(b: Builder, x: Op) -> Op:
    return Fields.of(b, x).nan


def _isinf(b: Builder, x: Op) -> Op:
    fields = Fields.of(b, x)
    return b.all(fields.special, b.binary(Equal, fields.fraction, 0))


def _isfinite(b: Builder, x: Op) -> Op:
    return b.invert(Fields.of(b, x).special)


def _isnormal(b: Builder, x: Op) -> Op:
    return b.all(Fields.of(b, x).leading, _isfinite(b, x))


def _isunordered(b: Builder, x: Op, y: Op) -> Op:
    return b.any(_isnan(b, x), _isnan(b, y))


def _isordered(b: Builder, x: Op, y: Op) -> Op:
    return b.invert(_isunordered(b, x, y))


def fpclass(b: Builder, accepted: int, x: Op) -> Op:
    """LLVM's test. From bit 0: signalling NaN, quiet NaN, and then from -infinity upwards."""
    fields = Fields.of(b, x)
    quiet, tiny = top_bit(b, fields.fraction), b.invert(fields.leading)
    filled = nonzero(b, fields.fraction)
    sizes = [b.all(tiny, b.invert(filled)), b.all(tiny, filled), _isnormal(b, x), _isinf(b, x)]
    classes = [b.all(fields.nan, b.invert(quiet)), b.all(fields.nan, quiet)]
    classes += [b.all(fields.sign, size) for size in reversed(sizes)]
    classes += [b.all(b.invert(fields.sign), size) for size in sizes]
    return b.any(*(flag for k, flag in enumerate(classes) if accepted >> k & 1))


TESTS: dict[str, Callable[..., Op]] = {
    **{name: partial(_compare, predicate) for name, predicate in _PREDICATES.items()},
    "isfinite": _isfinite,
    "isinf": _isinf,
    "isnan": _isnan,
    "isnormal": _isnormal,
    "isordered": _isordered,
    "isunordered": _isunordered,
    "signbit": top_bit,
}


def bitselect(b: Builder, if_clear: Op, if_set: Op, mask: Op) -> Op:
    kept = b.binary(And, if_clear, b.invert(mask))
    return b.binary(Or, kept, b.binary(And, if_set, mask))


def pick(b: Builder, elements: Sequence[Op], index: Op) -> Op:
    """Of a power of two of elements. The index's other bits are ignored."""
    for bit in b.split(index, index.width)[: len(elements).bit_length() - 1]:
        pairs = zip(elements[::2], elements[1::2], strict=True)
        elements = [b.select(bit, odd, even) for even, odd in pairs]
    return elements[0]
