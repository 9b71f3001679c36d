"""Starts an inner loop's integer sum afresh, and adds what came before once the loop has ended.

The loop around it then no longer waits for one run of the inner loop before it starts the next.
"""

from __future__ import annotations

from ndpipe.ir import (
    Add,
    And,
    Binary,
    Carried,
    Kernel,
    Loop,
    Op,
    Or,
    Result,
    Select,
    Sub,
    Xor,
    uses,
    walk,
)
from ndpipe.ir.rewrite import Rewriter

_COMBINED_BY: dict[type[Op], type[Binary]] = {
    Add: Add,
    Sub: Add,
    Xor: Xor,
    Or: Or,
    And: And,
}


def split_subtotals(kernel: Kernel) -> Kernel:
    """Each round frees one more level of a nest."""
    while kernel.single and (split := _Subtotals(kernel)).fresh:
        kernel = split.run()
    return kernel


def _running_values(loop: Loop, carried: Op) -> tuple[type[Binary], set[Op]] | None:
    """All that is `carried` combined with other terms. None if any of it has another use."""
    running, kinds = {carried}, set[type[Binary]]()
    for op in loop.body:
        args = uses(op) if isinstance(op, Loop) else op.args
        places = [k for k, arg in enumerate(args) if arg in running]
        if not places:
            continue
        if type(op) in _COMBINED_BY and places in ([0], [0] if isinstance(op, Sub) else [1]):
            kinds.add(_COMBINED_BY[type(op)])
        elif not isinstance(op, Select) or places != [1, 2]:
            return None
        running.add(op)
    fed = [other for other, value in loop.next.items() if value in running]
    if fed != [carried] or loop.again in running or len(kinds) != 1:
        return None
    return kinds.pop(), running


class _Subtotals(Rewriter):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self.fresh: dict[Op, type[Binary]] = {}
        self._owed: dict[Op, Carried] = {}
        """For each running value, the carried value whose start it now lacks."""
        outermost = (op for op in kernel.body if isinstance(op, Loop))
        inner = (op for loop in outermost for op in walk(loop.body) if isinstance(op, Loop))
        for loop in inner:
            self._examine(loop)

    def _examine(self, loop: Loop) -> None:
        for carried in (c for c in loop.next if c.initial.constant is None):
            if found := _running_values(loop, carried):
                self.fresh[carried], running = found
                self._owed |= dict.fromkeys(running, carried)

    def op(self, op: Op) -> Op:
        b = self.b
        if op in self.fresh:
            neutral = b.const(op.mask if self.fresh[op] is And else 0, op.width)
            return b.append(Carried(neutral))
        new = super().op(op)
        if isinstance(op, Result) and (carried := self._owed.get(op.value)):
            return b.binary(self.fresh[carried], self.value(carried.initial), new)
        return new
