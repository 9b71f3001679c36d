"""Loops with a constant trip count, and their values that move by a constant step."""

from __future__ import annotations

from typing import NamedTuple

from ndpipe.ir import (
    Add,
    Carried,
    Comparison,
    Concat,
    Constant,
    Equal,
    Loop,
    Mul,
    Op,
    SignExtend,
    Slice,
    Sub,
    UnsignedLess,
    conjuncts,
    without_inversion,
)
from ndpipe.ir.bits import signed
from ndpipe.passes.analyses.linear import Linearizer


class Line(NamedTuple):
    """`first + step * k` in iteration `k`."""

    first: int
    step: int

    def at(self, iteration: int) -> int:
        return self.first + self.step * iteration


class _IrregularError(Exception):
    """A value is not on a line."""


def trip_count(loop: Loop) -> int | None:
    """The iterations of a loop, straight after lowering, whenever it is entered."""
    tests = [test for test in conjuncts(loop.again) if test is not loop.alive]
    if len(tests) != 1:
        return None
    test, going_on = without_inversion(tests[0])
    try:
        gap = _gap(loop, test, None)
        crossing = -gap.first // gap.step if gap.step else 0
        for last in (0, 1, crossing, crossing + 1):
            holds = gap.at(last) == 0 if isinstance(test, Equal) else gap.at(last) < 0
            if last >= 0 and holds != going_on:
                return last + 1 if _gap(loop, test, last) == gap else None
    except _IrregularError:
        pass
    return None


def line_of(op: Op, loop: Loop, trips: int) -> Line | None:
    """The unsigned value of `op` in each iteration."""
    try:
        return _Lines(loop, trips - 1).exact(op, is_signed=False)
    except _IrregularError:
        return None


def _gap(loop: Loop, test: Op, last: int | None) -> Line:
    """The left side of a comparison, less its right side."""
    lines = _Lines(loop, last)
    if isinstance(test, Slice) and test.start == test.x.width - 1:
        return lines.exact(test.x, is_signed=True)
    if not isinstance(test, Comparison):
        raise _IrregularError
    a, b = (lines.exact(arg, is_signed=not isinstance(test, UnsignedLess)) for arg in test.args)
    return Line(a.first - b.first, a.step - b.step)


class _Lines:
    """Valid from iteration 0 to `last`. With no `last`, wrapping round is not looked for."""

    def __init__(self, loop: Loop, last: int | None) -> None:
        self._loop = loop
        self._last = last or 0
        self._known: dict[Op, Line] = {}
        self._open: set[Op] = set()

    def exact(self, op: Op, *, is_signed: bool) -> Line:
        first, step = (part & op.mask for part in self._modular(op))
        line = Line(signed(first, op.width) if is_signed else first, signed(step, op.width))
        least = -(1 << op.width - 1) if is_signed else 0
        if not least <= line.at(self._last) <= least + op.mask:
            raise _IrregularError
        return line

    def _modular(self, op: Op) -> Line:
        """Right in the low `op.width` bits."""
        if op not in self._known:
            self._known[op] = self._derive(op)
        return self._known[op]

    def _derive(self, op: Op) -> Line:
        match op:
            case Constant():
                return Line(op.value, 0)
            case Carried() if op in self._loop.next and op.initial.constant is not None:
                return self._counter(op)
            case Slice() if op.start == 0:
                return self._modular(op.x)
            case SignExtend():
                return self.exact(op.x, is_signed=True)
            case Concat():
                return self._side_by_side(op)
            case Add() | Sub():
                a, b = map(self._modular, op.args)
                sign = 1 if isinstance(op, Add) else -1
                return Line(a.first + sign * b.first, a.step + sign * b.step)
            case Mul() if all(arg.width == op.width for arg in op.args):
                a, b = map(self._modular, op.args)
                if not (a.step and b.step):
                    return Line(a.first * b.first, a.first * b.step + a.step * b.first)
            case _:
                pass
        raise _IrregularError

    def _counter(self, carried: Carried) -> Line:
        first, following = carried.initial.ones, self._loop.next[carried]
        as_sum = Linearizer().of(following)
        if as_sum.terms == frozenset({(carried, 1)}):
            return Line(first, as_sum.offset)
        # Rotating a loop makes a carried value of whatever its test computed from the counter.
        if carried in self._open:
            raise _IrregularError
        self._open.add(carried)
        ahead = self._modular(following)
        if (ahead.at(-1) - first) & carried.mask:
            raise _IrregularError
        return Line(first, ahead.step)

    def _side_by_side(self, op: Op) -> Line:
        first = step = start = 0
        for part in op.args:
            on_top = start + part.width == op.width
            line = self._modular(part) if on_top else self.exact(part, is_signed=False)
            first, step = first + (line.first << start), step + (line.step << start)
            start += part.width
        return Line(first, step)
