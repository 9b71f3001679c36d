"""Carries each element of a vector of sums or products by itself, as an accumulator of its own."""

from __future__ import annotations

from collections import defaultdict

from ndpipe.ir import Carried, Concat, Kernel, Loop, Op, Result, Select, results_of_loops, walk
from ndpipe.ir.rewrite import Rewriter, give_name
from ndpipe.passes.analyses.reductions import may_reorder


def carry_elements(kernel: Kernel) -> Kernel:
    counts = _element_counts(kernel)
    return _Elements(kernel, counts).run() if counts else kernel


def _handed_on(op: Op) -> tuple[Op, ...]:
    """The operands that may become its value unchanged."""
    match op:
        case Carried():
            return (op.initial,)
        case Select():
            return op.arms
        case Result():
            return (op.value,)
        case _:
            return ()


def _element_counts(kernel: Kernel) -> dict[Op, int]:
    """For everything that such a vector passes through."""
    takers: dict[Op, list[Op]] = defaultdict(list)
    for op in walk(kernel.body):
        for arg in _handed_on(op):
            takers[arg].append(op)
        for carried, value in op.next.items() if isinstance(op, Loop) else ():
            takers[value].append(carried)
    pending: list[tuple[Op, int]] = [
        (op, len(op.args))
        for op in takers
        if isinstance(op, Concat)
        and all(may_reorder(part) and part.width == op.parts[0].width for part in op.args)
    ]
    counts: dict[Op, int] = {}
    while pending:
        op, count = pending.pop()
        for taker in (taker for taker in takers[op] if taker not in counts):
            counts[taker] = count
            pending.append((taker, count))
    return counts


class _Elements(Rewriter):
    def __init__(self, kernel: Kernel, counts: dict[Op, int]) -> None:
        super().__init__(kernel)
        self._counts = counts
        self._results = results_of_loops(kernel)
        self._leaving: dict[Op, list[Op]] = {}
        """The elements of each result, which must be cut inside its loop."""

    def _split(self, op: Op, like: Op) -> list[Op]:
        return self.b.split(self.value(op), self._counts[like])

    def loop(self, loop: Loop) -> Loop:
        for carried in (carried for carried in loop.next if carried in self._counts):
            self._split(carried.initial, carried)  # so that the first values are cut outside
        return super().loop(loop)

    def op(self, op: Op) -> Op:
        if op not in self._counts:
            return super().op(op)
        if isinstance(op, Result):
            elements = [self.copy(op, value=element) for element in self._leaving[op]]
        else:
            cut = {arg: self._split(arg, op) for arg in _handed_on(op)}
            elements = [
                self.b.make(
                    op.with_operands(lambda a, k=k: cut[a][k] if a in cut else self.value(a))
                )
                for k in range(self._counts[op])
            ]
        for element in elements:
            give_name(element, op.name)
        return self.b.concat(elements)

    def still_carried(self, carried: Op) -> bool:
        return carried not in self._counts

    def turn(self, loop: Loop) -> tuple[Op, dict[Carried, Op]]:
        again, following = super().turn(loop)
        for carried, value in loop.next.items():
            if carried in self._counts:
                carriers = (c for c in self._split(carried, carried) if isinstance(c, Carried))
                following.update(zip(carriers, self._split(value, carried), strict=True))
        for result in (result for result in self._results[loop] if result in self._counts):
            self._leaving[result] = self._split(result.value, result)
        return again, following
