"""Computes a counter's comparisons an iteration ahead, and carries their outcomes.

Where counters wrap, `if (++x == w) x = 0;` puts a sum, a comparison and a choice in a row, and each
counter that waits for another adds to the row. A comparison passes through the choices instead, to
the few values that the counter may take next. Each iteration then starts with the outcome in hand.

A sum that is compared with data, as in `best = max(best - gap, x)`, is carried in the same way. The
next one is then worked out beside the comparison, and not before it.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple, TypeGuard

from ndpipe.ir import (
    Add,
    Bitwise,
    Carried,
    Comparison,
    Equal,
    Kernel,
    Loop,
    Op,
    Select,
    Sub,
    Wiring,
)
from ndpipe.ir.rewrite import Rewriter
from ndpipe.options import BuildOptions
from ndpipe.passes.analyses.loops import changing_values
from ndpipe.passes.analyses.recurrences import Cycle, long_logic

_NARROWEST = 5
"""A comparison of fewer bits is one LUT."""
_MOST_COMPARATORS = 6
"""In place of one, each way."""

Test = tuple[tuple[Op, Op], ...]
"""A function of one value: operations from the first to the last, each with its operand that
changes."""


def look_ahead(kernel: Kernel, options: BuildOptions) -> Kernel:
    places: dict[Op, _Place] = {}
    changing = cache(changing_values)
    for loop, cycle, _ in long_logic(kernel, options.target.fabric):
        place = _Place(loop, cycle, changing(loop))
        places |= {op: place for op in place.candidates() if place.gains(op)}
    return _LookAhead(kernel, places).run() if places else kernel


class _Place(NamedTuple):
    loop: Loop
    cycle: Cycle
    changing: set[Op]

    def descend(self, test: Test, value: Op) -> tuple[Test, Op]:
        """The same, as a test of the earliest value that alone decides it."""
        while value in self.cycle and isinstance(value, Comparison | Add | Sub | Bitwise | Wiring):
            operands = self.changing.intersection(value.args)
            if len(operands) > 1 or (test and (value.width == 1 or value is test[-1][0])):
                break
            test = ((value, operand := operands.pop()), *test)
            value = operand
        return test, value

    def chooses(self, value: Op) -> TypeGuard[Select]:
        return isinstance(value, Select) and value in self.cycle

    def leaves(self, test: Test, value: Op) -> set[tuple[Test, Op]] | None:
        """The changing values that it comes down to. None if they are too many."""
        seen: set[tuple[Test, Op]] = set()
        pending = [(test, value)]
        while pending and len(seen) < _MOST_COMPARATORS**2:
            if (found := self.descend(*pending.pop())) not in seen:
                seen.add(found)
                test, value = found
                pending += [(test, arm) for arm in value.arms] if self.chooses(value) else []
        ends = {(t, op) for t, op in seen if op in self.changing and not self.chooses(op)}
        return None if pending or len(ends) > _MOST_COMPARATORS else ends

    def candidates(self) -> Iterator[Op]:
        for op in self.cycle:
            if not isinstance(op, Comparison) or op.a.width < _NARROWEST:
                continue
            if self.changing.issuperset(op.args):
                yield from (arg for arg in op.args if isinstance(arg, Add | Sub))
            else:
                yield op

    def gains(self, op: Op) -> bool:
        test, value = self.descend((), op)
        return bool(test and self.leaves(test, value))

    def can_carry(self, value: Op, test: Test) -> TypeGuard[Carried]:
        if not isinstance(value, Carried) or value not in self.cycle:
            return False
        return self.leaves(test, self.loop.next[value]) is not None


class _LookAhead(Rewriter):
    def __init__(self, kernel: Kernel, places: dict[Op, _Place]) -> None:
        super().__init__(kernel)
        self._places = places
        self._flags: dict[Op, Carried] = {}
        """By the operation that each stands for."""
        self._owed: list[tuple[Carried, _Place, Test, Op]] = []
        self._outcomes: dict[tuple[Test, Op, bool], Op] = {}

    def op(self, op: Op) -> Op:
        if op not in self._places:
            return super().op(op)
        return self._outcome(self._places[op], (), op, carry=True)

    def turn(self, loop: Loop) -> tuple[Op, dict[Carried, Op]]:
        again, following = super().turn(loop)
        for flag, place, test, value in self._owed:
            if place.loop is loop:
                self.b.location = flag.location
                following[flag] = self._outcome(place, test, value, carry=False)
        return again, following

    def _outcome(self, place: _Place, test: Test, value: Op, *, carry: bool) -> Op:
        test, value = place.descend(test, value)
        if (key := (test, value, carry)) in self._outcomes:
            return self._outcomes[key]
        if place.chooses(value):
            arms = (self._outcome(place, test, arm, carry=carry) for arm in value.arms)
            found = self.b.select(self.value(value.condition), *arms)
        else:
            found = self._apply(test, self.value(value))
            if carry and found not in self._flags and place.can_carry(value, test):
                afresh = value.afresh and self.value(value.afresh)
                flag = self.b.append(Carried(self._apply(test, self.value(value.initial)), afresh))
                flag.name, self._flags[found] = value.name, flag
                self._owed.append((flag, place, test, place.loop.next[value]))
        self._outcomes[key] = self._flags.get(found, found)
        return self._outcomes[key]

    def _apply(self, test: Test, value: Op) -> Op:
        for op, operand in test:
            others = [arg for arg in op.args if arg is not operand]
            if isinstance(op, Equal) and isinstance(value, Add) and value.b.constant is not None:
                # The sum moves to the side that holds still.
                bound = self.b.binary(Sub, self.value(others[0]), value.b)
                return self.b.binary(Equal, value.a, bound)
            given = {arg: self.value(arg) for arg in others} | {operand: value}
            value = self.b.make(op.with_operands(given.__getitem__))
        return value
