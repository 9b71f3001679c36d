"""Carries each element of a vector of sums or products by itself, as an accumulator of its own."""

from __future__ import annotations

from collections import defaultdict

from ndpipe.ir.ops import Kernel, Kind, Loop, Op, results_of_loops, walk
from ndpipe.ir.rewrite import Rewriter, give_name
from ndpipe.passes.relaxed.trees import REORDERED

_PASS_ON = {Kind.CARRIED: 0, Kind.SELECT: 1, Kind.RESULT: 1}
"""These hand on a value unchanged: one of their arguments, from this one on."""


def carry_elements(kernel: Kernel) -> Kernel:
    counts = _element_counts(kernel)
    return _Elements(kernel, counts).run() if counts else kernel


def _element_counts(kernel: Kernel) -> dict[Op, int]:
    """For everything that such a vector passes through."""
    takers: dict[Op, list[Op]] = defaultdict(list)
    for op in walk(kernel.body):
        for arg in op.args[_PASS_ON[op.kind] :] if op.kind in _PASS_ON else ():
            takers[arg].append(op)
        for carried, value in op.detail.next.items() if op.kind is Kind.LOOP else ():
            takers[value].append(carried)
    pending = [
        (op, len(op.args))
        for op in takers
        if op.kind is Kind.CONCAT
        and all(part.kind in REORDERED and part.width == op.args[0].width for part in op.args)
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

    def loop(self, op: Op) -> Op:
        for carried in (carried for carried in op.detail.next if carried in self._counts):
            self._split(carried.args[0], carried)  # so that the first values are cut outside
        return super().loop(op)

    def op(self, op: Op) -> Op:
        if op not in self._counts:
            return super().op(op)
        shared = [self.value(arg) for arg in op.args[: _PASS_ON[op.kind]]]
        if op.kind is Kind.RESULT:
            columns = [self._leaving[op]]
        else:
            columns = [self._split(arg, op) for arg in op.args[len(shared) :]]
        width = op.width // self._counts[op]
        rows = zip(*columns, strict=True)
        elements = [self.b.make(op.kind, width, (*shared, *row)) for row in rows]
        for element in elements:
            give_name(element, op.name)
        return self.b.concat(elements)

    def still_carried(self, carried: Op) -> bool:
        return carried not in self._counts

    def turn(self, loop: Loop) -> tuple[Op, dict[Op, Op]]:
        again, following = super().turn(loop)
        for carried, value in loop.next.items():
            if carried in self._counts:
                pairs = zip(self._split(carried, carried), self._split(value, carried), strict=True)
                following.update(pairs)
        for result in (result for result in self._results[loop] if result in self._counts):
            self._leaving[result] = self._split(result.args[1], result)
        return again, following
