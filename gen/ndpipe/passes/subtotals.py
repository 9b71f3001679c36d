"""Starts an inner loop's integer sum afresh, and adds what came before once the loop has ended.

The loop around it then no longer waits for one run of the inner loop before it starts the next.
"""

from __future__ import annotations

from ndpipe.ir.ops import Kernel, Kind, Loop, Op, uses, walk
from ndpipe.ir.rewrite import Rewriter

_COMBINED_BY = {
    Kind.ADD: Kind.ADD,
    Kind.SUB: Kind.ADD,
    Kind.XOR: Kind.XOR,
    Kind.OR: Kind.OR,
    Kind.AND: Kind.AND,
}


def split_subtotals(kernel: Kernel) -> Kernel:
    """Each round frees one more level of a nest."""
    while kernel.single and (split := _Subtotals(kernel)).fresh:
        kernel = split.run()
    return kernel


def _running_values(loop: Loop, carried: Op) -> tuple[Kind, set[Op]] | None:
    """All that is `carried` combined with other terms. None if any of it has another use."""
    running, kinds = {carried}, set[Kind]()
    for op in loop.body:
        args = uses(op.detail) if op.kind is Kind.LOOP else op.args
        places = [k for k, arg in enumerate(args) if arg in running]
        if not places:
            continue
        if op.kind in _COMBINED_BY and places in ([0], [0] if op.kind is Kind.SUB else [1]):
            kinds.add(_COMBINED_BY[op.kind])
        elif op.kind is not Kind.SELECT or places != [1, 2]:
            return None
        running.add(op)
    fed = [other for other, value in loop.next.items() if value in running]
    if fed != [carried] or loop.again in running or len(kinds) != 1:
        return None
    return kinds.pop(), running


class _Subtotals(Rewriter):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self.fresh: dict[Op, Kind] = {}
        self._owed: dict[Op, Op] = {}
        """For each running value, the carried value whose start it now lacks."""
        outermost = (op.detail for op in kernel.body if op.kind is Kind.LOOP)
        inner = (op.detail for loop in outermost for op in walk(loop.body) if op.kind is Kind.LOOP)
        for loop in inner:
            self._examine(loop)

    def _examine(self, loop: Loop) -> None:
        for carried in (c for c in loop.next if c.args[0].constant is None):
            if found := _running_values(loop, carried):
                self.fresh[carried], running = found
                self._owed |= dict.fromkeys(running, carried)

    def op(self, op: Op) -> Op:
        b = self.b
        if op in self.fresh:
            neutral = b.const(op.mask if self.fresh[op] is Kind.AND else 0, op.width)
            return b.make(Kind.CARRIED, op.width, (neutral,))
        new = super().op(op)
        if op.kind is Kind.RESULT and (carried := self._owed.get(op.args[1])):
            return b.binary(self.fresh[carried], self.value(carried.args[0]), new)
        return new
