"""Finds how each access's address moves from one iteration to the next."""

from __future__ import annotations

from ndpipe.ir import Add, Carried, Concat, Loop, Mul, Op, Select, SignExtend, Slice, Sub, walk
from ndpipe.ir.bits import signed, trailing_ones
from ndpipe.passes.analyses.linear import FARTHEST, INDEX_BITS, Linearizer
from ndpipe.passes.analyses.loops import changing_values


class Motion:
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
        whole = self._linear.of(address)
        for value, factor in whole.terms:
            if value in self._changing:
                if (step := self._step(value)) is None:
                    return None
                move = signed(factor, address.width) * signed(step, value.width)
                if value in whole.indices:
                    steady = value.width >= INDEX_BITS and abs(move) < FARTHEST
                else:
                    # A counter narrower than the address would wrap where the address does not.
                    steady = value.width + trailing_ones(~factor) >= address.width
                if not steady:
                    return None
                total += move
        return signed(total & address.mask, address.width)

    def _step(self, value: Op) -> int | None:
        if not isinstance(value, Carried) or value not in self.loop.next:
            return None
        following = Linearizer().of(self.loop.next[value])
        return following.offset if following.terms == frozenset({(value, 1)}) else None

    def _trend(self, op: Op, moving: list[Op]) -> int:
        if isinstance(op, Carried) and op in self.loop.next:
            return _counts(op, self.loop.next[op])
        if isinstance(op, Slice) and op.start + op.width < min(op.x.width, 16):
            return 0  # Low bits alone go round and round.
        if not isinstance(op, Add | Sub | Mul | Concat | SignExtend | Slice):
            return 0
        trends = {self.trends.get(arg, 0) * _weight(op, arg) for arg in moving}
        return trends.pop() if len(trends) == 1 else 0


def _weight(op: Op, arg: Op) -> int:
    if isinstance(op, Sub) and arg is op.b:
        return -1
    return -1 if isinstance(op, Mul) and any(map(_negative, op.args)) else 1


def _negative(op: Op) -> bool:
    return op.constant is not None and signed(op.constant, op.width) < 0


def _counts(carried: Op, following: Op) -> int:
    """The direction of a counter, also of one that steps only on some condition."""
    trends: set[int] = set()
    pending, seen = [following], {carried}
    while pending:
        if (op := pending.pop()) not in seen:
            seen.add(op)
            if isinstance(op, Select):
                pending += op.arms
            else:
                trends.add(_step_sign(carried, op))
    return trends.pop() if len(trends) == 1 else 0


def _step_sign(carried: Op, following: Op) -> int:
    if isinstance(following, Add | Sub) and following.a is carried:
        return -1 if _negative(following.b) != (isinstance(following, Sub)) else 1
    return 0
