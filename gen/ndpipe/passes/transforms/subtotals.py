"""Starts an inner loop's sum afresh, and adds what came before once the loop has ended.

The loop around it then no longer waits for one run of the inner loop before it starts the next.
"""

from __future__ import annotations

from ndpipe.ir import Carried, Kernel, Loop, Op, Result, every
from ndpipe.ir.rewrite import Rewriter
from ndpipe.passes.analyses.recurrences import is_slow, recurrences
from ndpipe.passes.analyses.reductions import Operation, find_total


def split_subtotals(kernel: Kernel) -> Kernel:
    """Each round frees one more level of a nest."""
    while kernel.single and (split := _Subtotals(kernel)).fresh:
        kernel = split.run()
    return kernel


class _Subtotals(Rewriter):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self.fresh: dict[Op, Operation] = {}
        self._owed: dict[Op, Carried] = {}
        """For each running value, the carried value whose start it now lacks."""
        for outer in every(Loop, kernel.body):
            for loop in (op for op in outer.body if isinstance(op, Loop)):
                self._examine(loop, outer)

    def _examine(self, loop: Loop, outer: Loop) -> None:
        for carried in (c for c in loop.next if c.initial.constant is None):
            total = find_total(loop, carried)
            # One more slow operator pays only if the start does wait for the last run.
            costly = total and any(map(is_slow, total.running))
            if total and (not costly or any(carried.initial in c for c in recurrences(outer))):
                self.fresh[carried] = total.operation
                self._owed |= dict.fromkeys(total.running, carried)

    def op(self, op: Op) -> Op:
        b = self.b
        if op in self.fresh:
            return b.append(Carried(self.fresh[op].neutral(b, op.width)))
        new = super().op(op)
        if isinstance(op, Result) and (carried := self._owed.get(op.value)):
            return self.fresh[carried].apply(b, self.value(carried.initial), new)
        return new
