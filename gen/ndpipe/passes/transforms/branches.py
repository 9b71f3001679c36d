"""Gives one operator to like operations in branches that exclude each other.

Both sides of a branch are computed for every item, though only one counts. So a select on the
operands can take the place of all operators but one, with no cycle lost from item to item.
"""

from __future__ import annotations

import heapq
import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import cache
from itertools import pairwise

from ndpipe.choices import choices_for
from ndpipe.ir import (
    And,
    Barrier,
    Effect,
    FloatCompare,
    FloatSum,
    Kernel,
    Loop,
    Op,
    Or,
    Result,
    Select,
    Store,
    every,
    inverse_of,
    walk,
)
from ndpipe.ir.rewrite import Rewriter, give_name
from ndpipe.options import BuildOptions
from ndpipe.passes.analyses.recurrences import is_slow, recurrences
from ndpipe.passes.analyses.variance import varying_in_launch

_Fact = tuple[Op, bool]
"""A flag, and its value."""
_Facts = frozenset[_Fact]
_FEWEST_BITS = 12
"""A narrower operator is no larger than the selects before it."""
_MOST_FACTS = 32
"""Of a long chain of conditions, the innermost are enough to tell its branches apart."""


def merge_branches(kernel: Kernel, options: BuildOptions) -> Kernel:
    if choices_for(kernel.signature.name, options.choices).sharing == 0:
        return kernel
    merger = _Merger(kernel)
    return merger.run() if merger.rivals else kernel


def _facts(flag: Op, value: bool) -> _Facts:
    """What follows from the value of a flag."""
    found, pending = set[_Fact](), [(flag, value)]
    while pending and len(found) < _MOST_FACTS:
        flag, value = pending.pop(0)
        if plain := inverse_of(flag):
            pending.append((plain, not value))
        elif (flag, value) not in found:
            found.add((flag, value))
            pending += [(x, value) for x in flag.args if isinstance(flag, And if value else Or)]
    return frozenset(found)


def _when_needed(kernel: Kernel) -> dict[Op, _Facts]:
    """For each operation: what holds whenever its value counts."""
    needs: dict[Op, _Facts] = {}
    facts = cache(_facts)

    def use(op: Op, when: _Facts = frozenset()) -> None:
        needs[op] = needs.get(op, when) & when

    for op in reversed(list(walk(kernel.body))):
        if isinstance(op, Select):
            when = needs.get(op, frozenset())
            use(op.condition, when)
            for arm, value in zip(op.arms, (True, False), strict=True):
                use(arm, when | facts(op.condition, value) if len(when) < _MOST_FACTS else when)
        elif isinstance(op, Effect | Result):
            stored = op.data if isinstance(op, Store) and op.lanes == 1 else None
            for arg in [op.again, *op.next.values()] if isinstance(op, Loop) else op.args:
                enabled = isinstance(op, Store) and arg is stored and op.args.count(arg) == 1
                use(arg, facts(op.args[1], True) if enabled else frozenset())
        else:
            for arg in op.args:
                use(arg, needs.get(op, frozenset()))
    return needs


class _Merger(Rewriter):
    """It builds all else first, so that rivals come to be ready together. Effects keep their order,
    and nothing passes a loop or a barrier."""

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self._needs, varying = _when_needed(kernel), varying_in_launch(kernel)
        self._order = {op: k for k, op in enumerate(walk(kernel.body))}
        self._follows: dict[Op, float] = defaultdict(lambda: -1)
        self._precedes: dict[Op, float] = defaultdict(lambda: math.inf)
        for loop in (loop for loop in every(Loop, kernel.body) if kernel.streams(loop)):
            self._rank(loop)
        costly = [op for op in self._needs if op in varying and self._is_costly(op)]
        self._kinds = {op: _kind(op) for op in costly}
        seen = {(self._kinds[op], fact) for op in costly for fact in self._needs[op]}
        self.rivals = {
            op
            for op in costly
            if any((self._kinds[op], (flag, not value)) in seen for flag, value in self._needs[op])
        }

    def _is_costly(self, op: Op) -> bool:
        wide = max(each.width for each in (op, *op.args)) >= _FEWEST_BITS
        slow = is_slow(op) and not isinstance(op, FloatCompare)
        return slow and wide and self._follows[op] < self._precedes[op]

    def _rank(self, loop: Loop) -> None:
        """Numbers the recurrences, each after those that it waits for. An operation that follows
        only lower ones than it precedes is on none, and so does not set the loop's pace."""
        for number, cycle in enumerate(recurrences(loop, through_arrays=True)):
            for op in cycle:
                self._follows[op] = self._precedes[op] = number
        for op in loop.body:
            self._follows[op] = max(self._follows[each] for each in (op, *op.args))
        for op in reversed(loop.body):
            for arg in op.args:
                self._precedes[arg] = min(self._precedes[arg], self._precedes[op])

    def region(self, ops: Sequence[Op]) -> None:
        stretch: list[Op] = []
        for op in ops:
            if isinstance(op, Loop | Barrier):
                self._stretch(stretch)
                self.visit(op)
                stretch = []
            else:
                stretch.append(op)
        self._stretch(stretch)

    def _stretch(self, ops: Sequence[Op]) -> None:
        place = {op: k for k, op in enumerate(ops)}
        awaits = {op: {arg for arg in op.args if arg in place} for op in ops}
        for earlier, later in pairwise(op for op in ops if isinstance(op, Effect)):
            awaits[later].add(earlier)
        users: dict[Op, list[Op]] = defaultdict(list)
        for op, before in awaits.items():
            for arg in before:
                users[arg].append(op)
        # The rival with the most others still behind it goes first, so that those can catch up.
        behind: dict[Op, int] = {}
        for op in reversed(ops):
            behind[op] = max(
                (behind[user] + (user in self.rivals) for user in users[op]), default=0
            )

        def priority(op: Op) -> tuple[float, int]:
            return -behind[op] if op in self.rivals else -math.inf, place[op]

        ready = sorted(priority(op) for op in ops if not awaits[op])
        while ready:
            if (first := ops[heapq.heappop(ready)[1]]) in self.new:
                continue
            others = [ops[k] for _, k in sorted(ready)] if first in self.rivals else []
            for op in self._build(first, others):
                for user in users[op]:
                    awaits[user].remove(op)
                    if not awaits[user]:
                        heapq.heappush(ready, priority(user))

    def _build(self, first: Op, others: Sequence[Op]) -> list[Op]:
        """Builds one operation, for itself and for those of the `others` that it can stand for."""
        tests: dict[Op, list[_Fact]] = {first: []}
        alike = (op for op in others if self._kinds[op] == self._kinds[first])
        for op in (op for op in alike if op not in self.new):
            apart = {member: next(self._differences(member, op), None) for member in tests}
            facts = [fact for fact in apart.values() if fact]
            if len(facts) == len(tests) and self._keeps_pace({**tests, op: facts}):
                for member, fact in zip(tests, facts, strict=True):
                    tests[member].append(fact)
                tests[op] = []
        if len(tests) == 1:
            self.visit(first)
            return [first]
        b, (*chosen, last) = self.b, tests
        b.location = first.location
        operands = [*map(self.value, last.args)]
        for op in reversed(chosen):
            flags = ((self.value(flag), value) for flag, value in dict.fromkeys(tests[op]))
            counts = b.all(*(flag if value else b.invert(flag) for flag, value in flags))
            operands = [
                b.select(counts, self.value(x), y) for x, y in zip(op.args, operands, strict=True)
            ]
        following = iter(operands)
        merged = b.make(first.with_operands(lambda _: next(following)))
        give_name(merged, first.name)
        self.new |= dict.fromkeys(tests, merged)
        return [*tests]

    def _differences(self, one: Op, other: Op) -> Iterator[_Fact]:
        """What is known by now, holds if `one` counts, and does not if `other` does."""
        for flag, value in sorted(self._needs[one], key=lambda fact: self._order[fact[0]]):
            if flag in self.new and (flag, not value) in self._needs[other]:
                yield flag, value

    def _keeps_pace(self, tests: dict[Op, list[_Fact]]) -> bool:
        flags = (flag for facts in tests.values() for flag, _ in facts)
        latest = max(self._follows[op] for op in (*tests, *flags))
        return latest < min(self._precedes[op] for op in tests)


def _kind(op: Op) -> Hashable:
    shape = (*(arg.width for arg in op.args), *(getattr(op, name) for name in op.attributes))
    return type(op), op.width, shape, len(op.factors) if isinstance(op, FloatSum) else 0
