"""Guesses how each global access moves through memory, so that it gets a unit to suit.

Only `Pattern.UNIFORM` is a proof. The others ignore wrap-around, and so decide speed alone.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from ndpipe.ir import (
    Access,
    Add,
    Carried,
    Comparison,
    Concat,
    Effect,
    Kernel,
    Load,
    Loop,
    Mul,
    Op,
    Pattern,
    Position,
    Result,
    Select,
    SignExtend,
    Slice,
    Sub,
    every,
    walk,
)
from ndpipe.ir.bits import signed
from ndpipe.passes.analyses.linear import Linearizer
from ndpipe.passes.analyses.loops import changing_values
from ndpipe.passes.analyses.variance import varying_in_launch

_FAR = math.inf
"""A step that is fixed, but known only at run time."""
_WILD = math.nan
_NARROWEST_COUNTER = 8
"""Fewer low bits of a value go round and round."""
_WIDEST_NUMBER = 64

Slopes = dict[Op, float]
"""By how much each value moves when one thing advances. Those that stay are left out."""


def _slopes(ops: list[Op], seed: Callable[[Op, Slopes], float | None]) -> Slopes:
    slopes: Slopes = {}
    for op in ops:
        slope = seed(op, slopes)
        if slope is None:
            slope = _slope(op, [slopes.get(arg, 0) for arg in op.args])
        if slope:
            slopes[op] = slope
    return slopes


def _shifted(slope: float, bits: int) -> float:
    return slope * 2.0**bits if abs(bits) < _WIDEST_NUMBER else _WILD


def _number(constant: Op) -> float:
    return signed(constant.ones, constant.width) if constant.width <= _WIDEST_NUMBER else _WILD


def _slope(op: Op, of: list[float]) -> float:
    if not any(of) or (isinstance(op, Load) and not of[0]):
        return 0
    match op:
        case Add() | Sub():
            a, b = of[0], of[1] if isinstance(op, Add) else -of[1]
            return _FAR if abs(a) == abs(b) == _FAR and a != b else a + b
        case Mul() if not all(of):
            slope, factor = (of[0], op.b) if of[0] else (of[1], op.a)
            return slope * (_number(factor) if factor.constant else _FAR)
        case Concat():
            moving = zip(of, op.placed, strict=True)
            return sum(_shifted(slope, by) for slope, (_, by) in moving if slope)
        case Slice() if op.start + op.width >= min(op.x.width, _NARROWEST_COUNTER):
            return _shifted(of[0], -op.start)
        case Comparison() if not any(map(math.isnan, of)):  # it changes only at an edge
            return 0
        case SignExtend() | Carried():
            return of[0]
        case Result() if not of[0]:
            return of[1]
        case Select() if not all(of[1:]) or of[1] == of[2]:  # a clamp, or an edge case
            return of[1] or of[2] or _WILD
        case _:
            return _WILD


def _along_items(ops: list[Op], field: str) -> Slopes:
    def seed(op: Op, slopes: Slopes) -> float | None:
        return float(op.field == field) if isinstance(op, Position) else None

    return _slopes(ops, seed)


def _along_loop(loop: Loop) -> Slopes:
    changing = changing_values(loop)

    def step(carried: Op, following: Op) -> float:
        while isinstance(following, Select):
            arms = [arm for arm in following.arms if arm is not carried]
            if len(arms) != 1:
                return _WILD
            following = arms[0]
        if not isinstance(following, Add | Sub) or carried not in following.args:
            return _WILD
        by = following.b if following.a is carried else following.a
        if by.constant is not None:
            size = _number(by)
        else:  # A flag that is added stands for a step on some condition.
            size = 1 if by.most == 1 else _WILD if by in changing else _FAR
        return -size if isinstance(following, Sub) else size

    def seed(op: Op, slopes: Slopes) -> float | None:
        if isinstance(op, Carried) and op in loop.next:
            return step(op, loop.next[op])
        on_chip = isinstance(op, Load) and op.memory
        return _WILD if isinstance(op, Effect) and (on_chip or not isinstance(op, Load)) else None

    return _slopes(list(walk(loop.body)), seed)


class Patterns:
    def __init__(self, kernel: Kernel, linear: Linearizer) -> None:
        self.kernel = kernel
        ops = list(walk(kernel.body))
        self._varying = varying_in_launch(kernel)
        self._linear = linear
        self._x, self._y = (_along_items(ops, field) for field in "xy")
        self._along = {loop: _along_loop(loop) for loop in every(Loop, kernel.body)}

    def reach(self, op: Access) -> int:
        terms = self._linear.of(op.address).terms
        moving = (value.most * factor for value, factor in terms if value in self._varying)
        return min(sum(moving), op.address.mask) + op.bytes

    def advances(self, op: Access, around: Sequence[Loop]) -> bool:
        """Whether each request seems to lie just past the last."""
        return abs(self._steps(op.address, around, in_order=True)[0]) == op.bytes

    def direction(self, op: Access, loop: Loop) -> int:
        slope = self._along[loop].get(op.address, 0)
        return (slope > 0) - (slope < 0)

    def _steps(
        self, address: Op, around: Sequence[Loop], *, in_order: bool
    ) -> tuple[float, float | None]:
        """From one request to the next, and along whatever advances more slowly than that."""
        loops = [self._along[loop].get(address, 0) for loop in around]
        if self.kernel.single and in_order and loops[1:]:
            return loops[-1], loops[-2]
        if self.kernel.single:
            # The runs of an inner loop take turns.
            return (loops[-2], loops[-1]) if loops[1:] else (loops[0] if loops else 0, None)
        item = self._x.get(address, 0)
        if around and self.kernel.streams(around[-1]):
            return loops[-1], None
        if loops:
            return item, loops[-1]
        # Each row of work-items goes over the same addresses, unless there is only one.
        repeats = bool(self._y) and abs(item) > 0
        return item, self._y.get(address, 0) or (0 if repeats else None)

    def of(self, op: Access, around: Sequence[Loop], *, in_order: bool) -> Pattern:
        address, size = op.address, op.bytes
        if address not in self._varying:
            return Pattern.UNIFORM
        step, other = self._steps(address, around, in_order=in_order)
        near, slow = abs(step), other and abs(other)
        if slow is not None and slow <= size and not near <= size:
            return Pattern.INTERLEAVED
        if math.isnan(near) or (math.isnan(slow or 0) and not near):
            return Pattern.IRREGULAR
        again_and_again = in_order and self.kernel.single and slow == 0
        if (again_and_again or not near) and slow is not None and around:
            return Pattern.REPEATED
        # A burst's addresses can only rise.
        return Pattern.STREAMING if 0 <= step <= size else Pattern.STRIDED
