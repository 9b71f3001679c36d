"""Gives a global load the value of an earlier load or store, which is sure to be of the same bytes.

Coalescing cannot join two loads if the second depends on the first, as the hoisted bound of
`for (e = first[i]; e < first[i + 1]; e++)` does on the test before the loop.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from ndpipe.ir import Access, Effect, Kernel, Load, Op, Store, implies
from ndpipe.ir.rewrite import Rewriter
from ndpipe.passes.analyses.alias import Aliases
from ndpipe.passes.analyses.linear import Linearizer


def reuse_loaded(kernel: Kernel) -> Kernel:
    return _Repeats(kernel).run()


class _Repeats(Rewriter):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self._aliases, self._linear = Aliases(kernel), Linearizer()
        self._values: dict[Op, Op] = {}

    def region(self, ops: Sequence[Op]) -> None:
        known: dict[Hashable, Access] = {}
        for op in (op for op in ops if isinstance(op, Effect)):
            if not isinstance(op, Access) or op.volatile:
                known.clear()
                continue
            if not isinstance(op, Load):
                known = {at: each for at, each in known.items() if not self._aliases.ever(op, each)}
            if op.memory or op.lanes > 1 or (isinstance(op, Load) and op.opening is not None):
                continue
            place = self._linear.of(op.address), op.size, op.buffers
            earlier = known.get(place) if isinstance(op, Load) else None
            if earlier and implies(op.enable, earlier.enable):
                self._values[op] = earlier.data if isinstance(earlier, Store) else earlier
            elif not isinstance(earlier, Load):
                known[place] = op
        super().region(ops)

    def op(self, op: Op) -> Op:
        return self.value(self._values[op]) if op in self._values else super().op(op)
