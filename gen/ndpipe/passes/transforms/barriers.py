"""Makes barriers cheap: drops those that a loop provides, and stores nothing that IDs give back."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from ndpipe.errors import Location
from ndpipe.ir import (
    Access,
    Add,
    Barrier,
    Bitwise,
    Comparison,
    Kernel,
    Loop,
    Mul,
    Op,
    Position,
    Result,
    Select,
    Shift,
    Sub,
    Transfer,
    Wiring,
    gathers_group,
    uses,
    walk,
)
from ndpipe.ir.rewrite import Rewriter, give_name
from ndpipe.passes.analyses.variance import varying_in_group

_COSTS = ((Wiring | Position, 0), (Add | Sub | Bitwise | Comparison | Select, 1), (Shift | Mul, 3))
_BUDGET = 12
"""The most adders, or their like, to spend on not storing one value."""


def merge_barriers(kernel: Kernel) -> Kernel:
    """A loop that holds a barrier gathers its group at entry, at each turn and at exit anyway."""
    merge = _Merge(kernel)
    return replace(merge.run(), merged_barriers=tuple(merge.merged))


class _Merge(Rewriter):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self.merged: list[Location] = []

    def region(self, ops: Sequence[Op]) -> None:
        in_loop = ops is not self.kernel.body
        for k, op in enumerate(ops):
            earlier = (ops[n] for n in range(k - 1, -1, -1))
            later = (ops[n] for n in range(k + 1, len(ops)) if not isinstance(ops[n], Barrier))
            if isinstance(op, Barrier) and (
                _gathers_first(earlier, in_loop) or _gathers_first(later, in_loop)
            ):
                self.merged.append(op.location or self.kernel.signature.location)
            else:
                self.visit(op)


def _gathers_first(ops: Iterable[Op], at_the_end: bool) -> bool:
    """Whether the group is gathered before any of `ops` touches memory."""
    for op in ops:
        if gathers_group(op) or isinstance(op, Access | Transfer | Loop):
            return gathers_group(op)
    return at_the_end


def recompute_ids(kernel: Kernel) -> Kernel:
    """Groups stay in order, so a counter past a barrier knows each work-item's local ID."""
    return _Recompute(kernel).run() if any(map(gathers_group, kernel.body)) else kernel


class _Recompute(Rewriter):
    """A stretch runs from one gathering of the group to the next."""

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self._stretch = 0
        self._made_in: dict[Op, int] = {}
        self._again: dict[tuple[Op, int], Op] = {}
        self._cost: dict[Op, int] = {}
        varying = varying_in_group(kernel)
        for op in walk(kernel.body):
            inputs = {arg for arg in op.args if arg in varying}
            own = next((cost for kinds, cost in _COSTS if isinstance(op, kinds)), None)
            if op in varying and own is not None and inputs <= self._cost.keys():
                cost = own + sum(self._cost[arg] for arg in inputs)
                if cost <= _BUDGET:
                    self._cost[op] = cost

    def value(self, op: Op) -> Op:
        if op not in self._cost or self._made_in[op] == self._stretch:
            return self.new[op]
        if (op, self._stretch) not in self._again:
            here, self.b.location = self.b.location, op.location
            self._again[op, self._stretch] = self.op(op)
            give_name(self._again[op, self._stretch], op.name)
            self.b.location = here
        return self._again[op, self._stretch]

    def visit(self, op: Op) -> None:
        super().visit(op)
        self._made_in[op] = self._stretch
        self._stretch += gathers_group(op)

    def op(self, op: Op) -> Op:
        if isinstance(op, Position):
            return self.copy(op, stretch=self._stretch)
        if isinstance(op, Result):
            return self.b.make(op.with_operands(self.new.__getitem__))
        return super().op(op)

    def loop(self, loop: Loop) -> Loop:
        if loop.grouped:
            self._stretch += 1
        else:
            # Items overtake each other in any other loop, so it takes its IDs from outside.
            for used in uses(loop):
                if used in self._made_in:
                    self.value(used)
        return super().loop(loop)
