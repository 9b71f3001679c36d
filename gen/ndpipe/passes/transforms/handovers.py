"""Keeps in an inner loop a value that the loop around it only hands from one run to the next.

Otherwise each outer iteration would wait for the last one's inner loop to drain. The inner loop's
runs then follow one another in order, and the value starts afresh only in the first of them.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from ndpipe.ir import (
    Bitwise,
    Carried,
    Kernel,
    Loop,
    Op,
    Or,
    Result,
    Select,
    Xor,
    conjuncts,
    every,
    inverse_of,
    walk,
)
from ndpipe.ir.rewrite import Rewriter
from ndpipe.passes.analyses.dependences import Dependences
from ndpipe.passes.analyses.recurrences import is_slow, recurrences


class _Handover(NamedTuple):
    outer: Carried
    """The outer loop's carried value."""
    choice: Op
    """Its next value: selects between itself and the inner loop's result."""


def carry_across_runs(kernel: Kernel) -> Kernel:
    if kernel.single and (handovers := _Handovers(kernel)).found:
        return handovers.run()
    return kernel


def _handovers(outer: Loop, inner: Loop) -> Iterator[tuple[Carried, _Handover]]:
    """The outer loop may keep its own value only when the inner one runs no second iteration."""
    later = set(outer.body[outer.body.index(inner) :])
    running = {test: 1 for test in conjuncts(inner.again)}
    running |= dict.fromkeys(filter(None, map(inverse_of, running)), 0)

    # Flags and choices share their parts, so there may be far more paths than operations.
    @cache
    def truth(flag: Op) -> int | None:
        if flag in running or not isinstance(flag, Bitwise):
            return running.get(flag, flag.constant)
        a, b = map(truth, flag.args)
        if isinstance(flag, Xor):
            return None if a is None or b is None else a ^ b
        decisive = int(isinstance(flag, Or))
        return decisive if decisive in (a, b) else a if a == b else None

    @cache
    def known_before(flag: Op) -> bool:
        return flag not in later or (
            isinstance(flag, Bitwise) and all(map(known_before, flag.args))
        )

    @cache
    def chooses(value: Op, result: tuple[Op, Op], kept: Op | None) -> bool:
        """`kept` is None on the path that is taken while the inner loop runs."""
        if not isinstance(value, Select) or not known_before(value.condition):
            return value is kept or (isinstance(value, Result) and value.args == result)
        taken = truth(value.condition)
        arms = zip(value.arms, (0, 1), strict=True)
        return all(chooses(arm, result, handed if taken == other else kept) for arm, other in arms)

    for carried, following in inner.next.items():
        handed = carried.initial
        if (
            isinstance(handed, Carried)
            and handed in outer.next
            and chooses(outer.next[handed], (inner, following), None)
        ):
            yield carried, _Handover(handed, outer.next[handed])


class _Handovers(Rewriter):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self.found: dict[Op, _Handover] = {}
        self._outer: set[Loop] = set()
        self._inner: set[Loop] = set()
        self._first: list[Carried] = []
        self._dependences = Dependences(kernel)
        for op in every(Loop, kernel.body):
            for inner in (o for o in op.body if isinstance(o, Loop) and o not in self._outer):
                found = dict(_handovers(op, inner))
                slow = {o for ops in recurrences(inner) if any(map(is_slow, ops)) for o in ops}
                lone = any(self._is_lone(each.outer, c in slow) for c, each in found.items())
                # A restart is rare, and the loop inside it must be free to run ahead of its exit.
                if lone and not op.hints.restarts:
                    self.found |= found
                    self._outer.add(op)
                    self._inner.add(inner)

    def _is_lone(self, carried: Carried, slow: bool) -> bool:
        """A loop that starts a value afresh can interleave its runs instead, if they overlap.

        From further out than the next loop, that is worth the slots only for a `slow` recurrence.
        """
        if isinstance(carried.initial, Carried):
            return not slow or self._is_lone(carried.initial, slow)
        loops = every(Loop, self.kernel.body)
        around = (op for op in loops if carried not in op.next and carried in walk(op.body))
        return not any(map(self._overlaps, around))

    def _overlaps(self, loop: Loop) -> bool:
        waits = any(isinstance(op, Loop) for ops in recurrences(loop) for op in ops)
        return not waits and self._dependences.is_free(loop)

    def loop(self, loop: Loop) -> Loop:
        new = super().loop(loop)
        if loop in self._outer or loop in self._inner:
            new.hints = replace(loop.hints, max_interleaving=1)
        return new

    def enter(self, loop: Loop) -> None:
        if loop in self._outer:
            self._first.append(self.carried_flag())

    def turn(self, loop: Loop) -> tuple[Op, dict[Carried, Op]]:
        again, following = super().turn(loop)
        first = {self._first.pop(): self.b.const(0, 1)} if loop in self._outer else {}
        for carried in (carried for carried in loop.next if carried in self.found):
            new = self.copied(carried)
            following[new] = self._choose(self.found[carried].choice, following[new], new)
        return again, first | following

    def _choose(self, choice: Op, result: Op, kept: Op) -> Op:
        """The outer loop's choice, made in each iteration of the inner one instead."""

        @cache
        def flag(op: Op) -> Op:
            return self.new.get(op) or self.b.make(op.with_operands(flag))

        @cache
        def chosen(op: Op) -> Op:
            if not isinstance(op, Select):
                return result if isinstance(op, Result) else kept
            return self.b.select(flag(op.condition), *map(chosen, op.arms))

        return chosen(choice)

    def op(self, op: Op) -> Op:
        if op not in self.found:
            return super().op(op)
        start = self.value(self.found[op].outer.initial)
        return self.b.append(Carried(start, self._first[-1]))
