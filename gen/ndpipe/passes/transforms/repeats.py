"""Gives a global load the value of an earlier one, where that is sure to have read the same bytes.

Coalescing cannot join the two if the second depends on the first, as the hoisted bound of
`for (e = first[i]; e < first[i + 1]; e++)` does on the test before the loop.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from ndpipe.ir import Access, Effect, Kernel, Load, Op, implies
from ndpipe.ir.rewrite import Rewriter
from ndpipe.passes.analyses.alias import Aliases
from ndpipe.passes.analyses.linear import Linearizer


def reuse_loaded(kernel: Kernel) -> Kernel:
    return _Repeats(kernel).run()


class _Repeats(Rewriter):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self._aliases, self._linear = Aliases(kernel), Linearizer()
        self._earlier: dict[Op, Load] = {}

    def region(self, ops: Sequence[Op]) -> None:
        known: dict[Hashable, Load] = {}
        for op in (op for op in ops if isinstance(op, Effect)):
            if not isinstance(op, Access) or op.volatile:
                known.clear()
            elif not isinstance(op, Load):
                known = {at: load for at, load in known.items() if not self._aliases.ever(op, load)}
            elif not op.memory and op.opening is None and op.lanes == 1:
                place = self._linear.of(op.address), op.size, op.buffers
                earlier = known.setdefault(place, op)
                if earlier is not op and implies(op.enable, earlier.enable):
                    self._earlier[op] = earlier
        super().region(ops)

    def op(self, op: Op) -> Op:
        return self.value(self._earlier[op]) if op in self._earlier else super().op(op)
