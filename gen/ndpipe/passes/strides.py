"""Finds how each access's address moves from one iteration to the next."""

from __future__ import annotations

from dataclasses import replace

from ndpipe.ir.bits import signed, trailing_ones
from ndpipe.ir.linear import Linearizer
from ndpipe.ir.ops import ACCESSES, Kernel, Kind, Loop, Op, walk
from ndpipe.ir.rewrite import Rewriter
from ndpipe.passes.hoist import changing_values


def find_strides(kernel: Kernel) -> Kernel:
    return _Strides(kernel).run()


class _Motion:
    """How values change through one loop."""

    def __init__(self, loop: Loop, linear: Linearizer) -> None:
        self.loop = loop
        self._linear = linear
        self._changing = changing_values(loop)
        self.trends: dict[Op, int] = {}
        """1 or -1 for what seems to move one way; missing for what jumps about or stays."""
        for op in walk(loop.body):
            moving = [arg for arg in op.args if arg in self._changing]
            if op in self._changing and (trend := self._trend(op, moving)):
                self.trends[op] = trend

    def stride(self, address: Op) -> int | None:
        total = 0
        for value, factor in self._linear.of(address).terms:
            if value in self._changing:
                step = self._step(value)
                # A counter narrower than the address would wrap where the address does not.
                if step is None or value.width + trailing_ones(~factor) < address.width:
                    return None
                total += factor * step
        return signed(total & address.mask, address.width)

    def _step(self, value: Op) -> int | None:
        if value not in self.loop.next:
            return None
        following = self._linear.of(self.loop.next[value])
        return following.offset if following.terms == frozenset({(value, 1)}) else None

    def _trend(self, op: Op, moving: list[Op]) -> int:
        if op in self.loop.next:
            return _counts(op, self.loop.next[op])
        if op.kind is Kind.SLICE and op.detail + op.width < min(op.args[0].width, 16):
            return 0  # Low bits alone go round and round.
        if op.kind not in (Kind.ADD, Kind.SUB, Kind.MUL, Kind.CONCAT, Kind.SEXT, Kind.SLICE):
            return 0
        trends = {self.trends.get(arg, 0) * _weight(op, arg) for arg in moving}
        return trends.pop() if len(trends) == 1 else 0


def _weight(op: Op, arg: Op) -> int:
    if op.kind is Kind.SUB and arg is op.args[1]:
        return -1
    return -1 if op.kind is Kind.MUL and any(map(_negative, op.args)) else 1


def _negative(op: Op) -> bool:
    return op.constant is not None and signed(op.constant, op.width) < 0


def _counts(carried: Op, following: Op) -> int:
    """The direction of a counter, also of one that steps only on some condition."""
    trends: set[int] = set()
    pending, seen = [following], {carried}
    while pending:
        if (op := pending.pop()) not in seen:
            seen.add(op)
            if op.kind is Kind.SELECT:
                pending += op.args[1:]
            else:
                trends.add(_step_sign(carried, op))
    return trends.pop() if len(trends) == 1 else 0


def _step_sign(carried: Op, following: Op) -> int:
    if following.kind in (Kind.ADD, Kind.SUB) and following.args[0] is carried:
        return -1 if _negative(following.args[1]) != (following.kind is Kind.SUB) else 1
    return 0


class _Strides(Rewriter):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self._linear = Linearizer()
        self._around: list[_Motion] = []

    def loop(self, op: Op) -> Op:
        self._around.append(_Motion(op.detail, self._linear))
        new = super().loop(op)
        self._around.pop()
        return new

    def op(self, op: Op) -> Op:
        if op.kind not in ACCESSES or not self._around:
            return super().op(op)
        strides = ((motion.loop.number, motion.stride(op.args[0])) for motion in self._around)
        access = replace(
            op.detail,
            strides=tuple((number, stride) for number, stride in strides if stride is not None),
            direction=self._around[-1].trends.get(op.args[0], 0),
        )
        return self.b.make(op.kind, op.width, [self.value(arg) for arg in op.args], access)
