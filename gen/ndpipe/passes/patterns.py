"""Guesses how each global access moves through memory, so that it gets a unit to suit.

Only `Pattern.UNIFORM` is a proof. The others ignore wrap-around, and so decide speed alone.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

from ndpipe.ir.bits import signed
from ndpipe.ir.linear import Linearizer
from ndpipe.ir.ops import ACCESSES, EFFECTS, Kernel, Kind, Loop, Op, Pattern, walk
from ndpipe.ir.rewrite import Rewriter
from ndpipe.ir.variance import varying_in_launch

_FAR = math.inf
"""A step that is steady, but known only at run time."""
_WILD = math.nan
_NARROWEST_COUNTER = 8
"""Fewer low bits of a value go round and round."""
_WIDEST_NUMBER = 64

Slopes = dict[Op, float]
"""By how much each value moves when one thing advances. Those that stay are left out."""


def find_patterns(kernel: Kernel) -> Kernel:
    return _Patterns(kernel).run()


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
    return signed(constant.detail, constant.width) if constant.width <= _WIDEST_NUMBER else _WILD


def _slope(op: Op, of: list[float]) -> float:
    if not any(of) or (op.kind is Kind.LOAD and not of[0]):
        return 0
    match op.kind:
        case Kind.ADD | Kind.SUB:
            far = _FAR in map(abs, of) and not any(map(math.isnan, of))
            return _FAR if far else of[0] + (of[1] if op.kind is Kind.ADD else -of[1])
        case Kind.MUL if not all(of):
            slope, factor = (of[0], op.args[1]) if of[0] else (of[1], op.args[0])
            return slope * (_number(factor) if factor.constant else _FAR)
        case Kind.CONCAT:
            starts = (sum(part.width for part in op.args[:k]) for k in range(len(of)))
            return sum(_shifted(slope, by) for slope, by in zip(of, starts, strict=True) if slope)
        case Kind.SLICE if op.detail + op.width >= min(op.args[0].width, _NARROWEST_COUNTER):
            return _shifted(of[0], -op.detail)
        case Kind.SEXT | Kind.CARRIED:
            return of[0]
        case Kind.SELECT if not all(of[1:]) or of[1] == of[2]:  # a clamp, or an edge case
            return of[1] or of[2] or _WILD
        case _:
            return _WILD


def _along_items(ops: list[Op], field: str) -> Slopes:
    def seed(op: Op, slopes: Slopes) -> float | None:
        return float(op.detail.field == field) if op.kind is Kind.POSITION else None

    return _slopes(ops, seed)


def _along_loop(loop: Loop) -> Slopes:
    inside = set(walk(loop.body))

    def step(carried: Op, following: Op) -> float:
        while following.kind is Kind.SELECT:
            arms = [arm for arm in following.args[1:] if arm is not carried]
            if len(arms) != 1:
                return _WILD
            following = arms[0]
        if following.kind not in (Kind.ADD, Kind.SUB) or carried not in following.args:
            return _WILD
        by = following.args[following.args[0] is carried]
        if by.constant is None:
            return _WILD if by in inside else _FAR
        return _number(by)

    def seed(op: Op, slopes: Slopes) -> float | None:
        if op in loop.next:
            return step(op, loop.next[op])
        on_chip = op.kind is Kind.LOAD and op.detail.memory
        return _WILD if op.kind in EFFECTS and (on_chip or op.kind is not Kind.LOAD) else None

    return _slopes(list(walk(loop.body)), seed)


class _Patterns(Rewriter):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        ops = list(walk(kernel.body))
        self._varying = varying_in_launch(kernel)
        self._linear = Linearizer()
        self._x, self._y = (_along_items(ops, field) for field in "xy")
        self._around: list[tuple[Loop, Slopes]] = []

    def loop(self, op: Op) -> Op:
        self._around.append((op.detail, _along_loop(op.detail)))
        new = super().loop(op)
        self._around.pop()
        return new

    def op(self, op: Op) -> Op:
        if op.kind not in ACCESSES or op.detail.memory:
            return super().op(op)
        terms = self._linear.of(op.args[0]).terms
        moving = (value.most * factor for value, factor in terms if value in self._varying)
        reach = min(sum(moving), op.args[0].mask) + op.detail.bytes
        access = replace(op.detail, pattern=self._pattern(op), reach=reach)
        return self.b.make(op.kind, op.width, [self.value(arg) for arg in op.args], access)

    def _steps(self, address: Op) -> tuple[float, float | None]:
        """From one request to the next, and along whatever advances more slowly than that."""
        loops = [abs(slopes.get(address, 0)) for _, slopes in self._around]
        if self.kernel.single:
            # The runs of an inner loop take turns.
            return (loops[-2], loops[-1]) if loops[1:] else (loops[0] if loops else 0, None)
        item = abs(self._x.get(address, 0))
        if self._around and self.kernel.streams(self._around[-1][0]):
            return loops[-1], None
        return item, loops[-1] if loops else abs(self._y.get(address, 0)) or None

    def _pattern(self, op: Op) -> Pattern:
        address, size = op.args[0], op.detail.bytes
        if address not in self._varying:
            return Pattern.UNIFORM
        near, slow = self._steps(address)
        if slow is not None and slow <= size and not near <= size:
            return Pattern.INTERLEAVED
        if math.isnan(near) or (math.isnan(slow or 0) and not near):
            return Pattern.IRREGULAR
        if not near and slow is not None and self._around:
            return Pattern.REPEATED
        return Pattern.STREAMING if near <= size else Pattern.STRIDED
