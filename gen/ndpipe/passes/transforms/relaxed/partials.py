"""Keeps an accumulator as several partial results, so that an iteration can start every cycle.

They go round as in a shift register that a user would write, and a short loop then combines them.
Each run of the loop has its own, so this works at any depth of a nest.
"""

from __future__ import annotations

from collections import defaultdict
from itertools import pairwise

from ndpipe.hw import operators
from ndpipe.hw.operators.format import FORMATS, keeps_subnormals
from ndpipe.ir import (
    Carried,
    FloatAdd,
    Kernel,
    Loop,
    Op,
    Reorderable,
    Result,
    ShiftRight,
    every,
    results_of_loops,
    walk,
)
from ndpipe.ir.rewrite import give_name
from ndpipe.options import BuildOptions
from ndpipe.passes.analyses.reductions import Operation, Total, find_total, may_reorder
from ndpipe.passes.transforms.rings import StatefulRewriter
from ndpipe.verilog.library import allow_unused

_SELECTS = 2
"""Cycles for the selects before and after an operator."""


def split_accumulators(kernel: Kernel, options: BuildOptions) -> Kernel:
    if not any(map(may_reorder, walk(kernel.body))):
        return kernel
    totals: dict[Loop, dict[Carried, Total]] = defaultdict(dict)
    lengths: dict[Loop, int] = {}
    # Other work-items, or an inner loop's iterations, fill the latency of the others.
    for loop in (loop for loop in every(Loop, kernel.body) if kernel.streams(loop)):
        for carried in () if any(every(Loop, loop.body)) else loop.next:
            total = find_total(loop, carried)
            if total and issubclass(total.operation.kind, Reorderable):
                step = _latency(total.operation, carried.width, options) + _SELECTS
                length = total.running[loop.next[carried]] * step + 1
                if length > 1:
                    totals[loop][carried] = total
                    lengths[loop] = max(lengths.get(loop, 0), length)
    return _Partials(kernel, totals, lengths).run() if totals else kernel


def _latency(operation: Operation, width: int, options: BuildOptions) -> int:
    operator = operators.FloatAdd if operation.kind is FloatAdd else operators.FloatMultiply
    subnormals = keeps_subnormals(width, options.subnormals)
    sample = operator(FORMATS[width], subnormals=subnormals, fabric=options.target.fabric)
    allow_unused(sample)
    return sample.latency


class _Partials(StatefulRewriter):
    def __init__(
        self, kernel: Kernel, totals: dict[Loop, dict[Carried, Total]], lengths: dict[Loop, int]
    ) -> None:
        super().__init__(kernel)
        self._totals, self._lengths = totals, lengths
        self._results = results_of_loops(kernel)
        self._others: dict[Carried, list[Carried]] = {}
        """The partial results that an iteration does not work on, the oldest first."""
        self._used: dict[Loop, Carried] = {}
        """A bit for each of those that an iteration has made."""
        self._combined: dict[Op, Op] = {}

    def enter(self, loop: Loop) -> None:
        b = self.b
        for carried, total in self._totals.get(loop, {}).items():
            neutral = total.operation.neutral(b, carried.width)
            self._others[carried] = self._carry([neutral] * (self._lengths[loop] - 1), carried.name)
        if loop in self._lengths:
            self._used[loop] = b.append(Carried(b.const(0, self._lengths[loop] - 1)))

    def _carry(self, starts: list[Op], name: str) -> list[Carried]:
        made = [self.b.append(Carried(start)) for start in starts]
        for carried in made:
            give_name(carried, name)
        return made

    def turn(self, loop: Loop) -> tuple[Op, dict[Carried, Op]]:
        again, following = super().turn(loop)
        for carried in self._totals.get(loop, ()):
            chain = [own := self.copied(carried), *self._others[carried]]
            following |= {chain[-1]: following[own], **dict(pairwise(chain))}
        if used := self._used.get(loop):
            following[used] = self.b.zext(self.b.concat([self.b.const(1, 1), used]), used.width)
        return again, following

    def loop(self, loop: Loop) -> Loop:
        new = super().loop(loop)
        if loop in self._lengths:
            self._combine(loop, new)
        return new

    def _combine(self, old: Loop, new: Loop) -> None:
        """The newest first, and only as many as there are, since the loop may have been short."""
        b = self.b

        def left(op: Op) -> Op:
            return b.make(Result(new, op))

        starts = {
            result: (
                total,
                [left(self.value(result.value)), *map(left, self._others[carried][::-1])],
            )
            for carried, total in self._totals[old].items()
            for result in self._results[old]
            if result.value in total.running
        }
        if not starts:
            return
        used = left(self._used[old])
        b.open_region()
        remaining = b.append(Carried(used))
        following: dict[Carried, Op] = {remaining: b.binary(ShiftRight, remaining, 1)}
        sums: dict[Op, Op] = {}
        for result, (total, values) in starts.items():
            running, *queue = self._carry(values, result.name)
            following[running] = sums[result] = b.binary(total.operation.kind, running, queue[0])
            following |= {queue[-1]: queue[-1].initial, **dict(pairwise(queue))}
        again = b.slice(remaining, 1, 1)
        loop = b.append(Loop(next(self.loop_numbers), b.close_region(), again, following))
        self._combined |= {result: b.make(Result(loop, value)) for result, value in sums.items()}

    def op(self, op: Op) -> Op:
        return self._combined.get(op) or super().op(op)
