"""Joins the terms of an associative recurrence first, and the carried value last.

In `best = max(max(best - gap, a), b)`, only one maximum then has to wait for the last iteration. A
condition moves from the running value to its term, which it swaps for the neutral one.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

from ndpipe.ir import Kernel, Loop, Op, Select, every
from ndpipe.ir.rewrite import Rewriter
from ndpipe.passes.analyses.recurrences import Cycle, is_slow, recurrences
from ndpipe.passes.analyses.reductions import Operation, may_reorder, step_of


def rebalance_recurrences(kernel: Kernel) -> Kernel:
    """For integers. It may hide how an address moves, so it follows their analysis."""
    return rebalance(kernel, lambda op: not may_reorder(op))


def rebalance(kernel: Kernel, wanted: Callable[[Op], bool]) -> Kernel:
    loops = (loop for loop in every(Loop, kernel.body) if kernel.streams(loop))
    cycles = (cycle for loop in loops for cycle in recurrences(loop))
    among = {op: cycle for cycle in cycles for op in cycle if wanted(op) or isinstance(op, Select)}
    return _Rebalance(kernel, among).run() if among else kernel


class _Form(NamedTuple):
    """A value as `base` and some terms."""

    operation: Operation
    base: Op
    trees: tuple[tuple[int, Op], ...] = ()
    """The terms in balanced trees of falling size, which longer forms can share."""
    last: tuple[Op, Op] | None = None
    """The value before the last term, and that term."""
    operators: int = 0
    """On the longest way from `base` to the value, as it was written."""
    selects: int = 0


class _Rebalance(Rewriter):
    def __init__(self, kernel: Kernel, cycles: dict[Op, Cycle]) -> None:
        super().__init__(kernel)
        self._cycles = cycles
        self._forms: dict[Op, _Form] = {}
        self._slow: set[Operation] = set()

    def op(self, op: Op) -> Op:
        form = self._form(op, self._cycles[op]) if op in self._cycles else None
        if form is None:
            return super().op(op)
        self._forms[op] = form
        # A slow operator keeps its condition, and so costs nothing while that fails.
        if form.operators < 2 and (form.selects < 2 or form.operation in self._slow):
            return super().op(op)
        return form.operation.apply(self.b, self.value(form.base), self._total(form))

    def _form(self, op: Op, cycle: Cycle) -> _Form | None:
        if step := step_of(op, cycle):
            self._slow.update([step.operation] * is_slow(op))
            form = self._extended(step.operation, step.running, step.joined(self.b, self.value))
            return form._replace(operators=form.operators + 1)
        if isinstance(op, Select) and op.condition not in cycle:
            known = [self._forms[arm] for arm in op.arms if arm in self._forms]
            for operation in dict.fromkeys(form.operation for form in known):
                if form := self._chosen(op, operation):
                    operators = max(self._as(operation, arm).operators for arm in op.arms)
                    selects = max(self._as(operation, arm).selects for arm in op.arms)
                    return form._replace(operators=operators, selects=selects + 1)
        return None

    def _as(self, operation: Operation, op: Op) -> _Form:
        form = self._forms.get(op)
        return form if form and form.operation == operation else _Form(operation, op)

    def _extended(self, operation: Operation, running: Op, term: Op) -> _Form:
        form = self._as(operation, running)
        trees, size, tree = list(form.trees), 1, term
        while trees and trees[-1][0] == size:
            size, tree = 2 * size, operation.apply(self.b, trees.pop()[1], tree)
        return form._replace(trees=(*trees, (size, tree)), last=(running, term))

    def _chosen(self, op: Select, operation: Operation) -> _Form | None:
        forms = [self._as(operation, arm) for arm in op.arms]
        neutral = operation.neutral(self.b, op.width)
        choose = partial(self.b.select, self.value(op.condition))
        # Most often the arms differ only in their last terms.
        for running in (*op.arms, *(form.last[0] for form in forms if form.last)):
            terms: list[Op] = []
            for arm, form in zip(op.arms, forms, strict=True):
                if arm is running:
                    terms.append(neutral)
                elif form.last and form.last[0] is running:
                    terms.append(form.last[1])
            if len(terms) == 2:
                return self._extended(operation, running, choose(*terms))
        if forms[0].base is not forms[1].base:
            return None
        return self._extended(operation, forms[0].base, choose(*map(self._total, forms)))

    def _total(self, form: _Form) -> Op:
        trees = [tree for _, tree in form.trees]
        if not trees:
            return form.operation.neutral(self.b, form.base.width)
        return reduce(partial(form.operation.apply, self.b), trees)
