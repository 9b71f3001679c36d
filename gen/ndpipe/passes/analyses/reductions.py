"""Associative operations on a recurrence: sums, products, bitwise logic, minima and maxima."""

from __future__ import annotations

from collections.abc import Callable, Container
from typing import NamedTuple, TypeGuard

from ndpipe.ir import (
    Add,
    And,
    Binary,
    Bitwise,
    Carried,
    FloatAdd,
    FloatMul,
    Loop,
    Mul,
    Op,
    Reorderable,
    Select,
    SignedLess,
    Sub,
    conjuncts,
    uses,
    without_inversion,
)
from ndpipe.ir.build import Builder
from ndpipe.ir.evaluate import bits_of, float_of
from ndpipe.passes.analyses.delays import ORDERINGS


class Operation(NamedTuple):
    kind: type[Binary | Mul]
    """An ordering stands for the minimum by it, or for the maximum."""
    greatest: bool = False

    def apply(self, b: Builder, x: Op, y: Op) -> Op:
        if self.kind in ORDERINGS:
            return b.select(b.binary(self.kind, x, y), *((y, x) if self.greatest else (x, y)))
        if issubclass(self.kind, Reorderable):
            return b.make(self.kind(x, y, relaxed=True))
        return b.binary(self.kind, x, y)

    def neutral(self, b: Builder, width: int) -> Op:
        sign = 1 << width - 1
        if self.kind in ORDERINGS:
            return b.const(sign * (self.kind is SignedLess) - (not self.greatest), width)
        if self.kind is FloatMul:
            return b.const(bits_of(float_of(0, width).dtype.type(1)), width)
        # For floats it is -0, since -0 + +0 is +0.
        values: dict[type[Op], int] = {And: -1, Mul: 1, FloatAdd: sign}
        return b.const(values.get(self.kind, 0), width)


class Step(NamedTuple):
    """A value of a recurrence, as the one before it and a term from outside the recurrence."""

    operation: Operation
    running: Op
    term: Op
    negated: bool = False
    conditions: tuple[Op, ...] = ()
    """Unless all of these hold, the running value stays as it is."""

    def joined(self, b: Builder, value: Callable[[Op], Op]) -> Op:
        """What the operation joins to the running value."""
        term = value(self.term)
        term = b.binary(Sub, b.const(0, term.width), term) if self.negated else term
        taken = b.all(*map(value, self.conditions))
        return b.select(taken, term, self.operation.neutral(b, term.width))


def may_reorder(op: Op) -> TypeGuard[Reorderable]:
    return isinstance(op, Reorderable) and op.relaxed


def step_of(op: Op, cycle: Container[Op]) -> Step | None:
    if isinstance(op, Select):
        return _extreme(op, cycle)
    if not isinstance(op, Binary | Mul) or (op.a in cycle) == (op.b in cycle):
        return None
    running, term = op.args if op.a in cycle else op.args[::-1]
    if isinstance(op, Sub):
        return Step(Operation(Add), running, term, negated=True) if running is op.a else None
    whole_product = isinstance(op, Mul) and op.a.width == op.b.width == op.width
    associative = isinstance(op, Add | Bitwise) or whole_product or may_reorder(op)
    return Step(Operation(type(op)), running, term) if associative else None


def _extreme(op: Select, cycle: Container[Op]) -> Step | None:
    flags = conjuncts(op.condition)
    early = tuple(flag for flag in flags if flag not in cycle)
    if len(early) != len(flags) - 1 or (op.if_set in cycle) == (op.if_clear in cycle):
        return None
    test, holds = without_inversion(next(flag for flag in flags if flag in cycle))
    running, term = op.arms if op.if_set in cycle else op.arms[::-1]
    compares_arms = isinstance(test, ORDERINGS) and set(test.args) == set(op.arms)
    if not isinstance(test, ORDERINGS) or not compares_arms or (early and term is op.if_clear):
        return None
    greatest = (op.if_set is test.b) == holds
    return Step(Operation(type(test), greatest), running, term, conditions=early)


def is_reduction(carried: Carried, following: Op, cycle: Container[Op]) -> bool:
    """Whether its next value is itself and some terms, all joined by one operation."""
    operations: set[Operation] = set()
    pending, seen = [following], set[Op]([carried])
    while pending:
        if (op := pending.pop()) in seen:
            continue
        seen.add(op)
        if op in cycle and (step := step_of(op, cycle)):
            operations.add(step.operation)
            pending.append(step.running)
        elif isinstance(op, Select) and op.condition not in cycle:
            pending += op.arms
        else:
            return False
    return len(operations) == 1


class Total(NamedTuple):
    """A carried value that only takes in terms, and that nothing looks at until its loop ends."""

    operation: Operation
    running: dict[Op, int]
    """It and all that is made from it, each with the most operators that it has passed."""


def find_total(loop: Loop, carried: Carried) -> Total | None:
    following = loop.next[carried]
    if isinstance(following, Carried) and following is not carried:
        # A shift register may have thousands of these, too many to search the body for each.
        return None
    running: dict[Op, int] = {carried: 0}
    operations: set[Operation] = set()
    for op in loop.body:
        used = [arg for arg in (uses(op) if isinstance(op, Loop) else op.args) if arg in running]
        if not used:
            continue
        if isinstance(op, Select) and used == list(op.arms):
            running[op] = max(running[arm] for arm in op.arms)
        elif step := step_of(op, running):
            operations.add(step.operation)
            running[op] = running[step.running] + 1
        else:
            return None
    fed = [other for other, value in loop.next.items() if value in running]
    alone = fed == [carried] and loop.again not in running
    return Total(operations.pop(), running) if alone and len(operations) == 1 else None
