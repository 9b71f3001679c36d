"""Moves the global accesses around an inner loop into its first and last iterations.

In `for (i) { for (k) sum += l[i][k] * x[k]; x[i] = sum; }`, each outer iteration would wait until
the last one's store was in memory. Once both accesses are in one loop, whose runs follow one
another, that loop checks or forwards them as it does its own.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from ndpipe.ir import (
    Access,
    And,
    Carried,
    Effect,
    Kernel,
    Load,
    Loop,
    Op,
    Result,
    Store,
    every,
    is_global,
)
from ndpipe.ir.graph import descendants, postorder
from ndpipe.ir.rewrite import Rewriter, give_name
from ndpipe.passes.analyses.alias import Aliases
from ndpipe.passes.analyses.dependences import Dependences
from ndpipe.passes.analyses.exits import find_countdown
from ndpipe.passes.analyses.loops import all_inputs, may_see_others


def perfect_nests(kernel: Kernel) -> Kernel:
    """Needs analysed addresses, which go on describing each access where the source has it."""
    moves = dict(_Search(kernel).moves(kernel.body, ())) if kernel.single else {}
    if not moves:
        return kernel
    visiting = {
        op.number: replace(kernel.address(op), visits=inner.number)
        for inner, move in moves.items()
        for op in filter(is_global, (*move.first, *move.last))
    }
    return replace(_Perfect(kernel, moves).run(), addresses={**kernel.addresses, **visiting})


class _Move(NamedTuple):
    """Operations of the outer loop's body, each list in program order."""

    first: list[Op]
    last: list[Op]
    early: list[Op]
    """Those after the inner loop that `last` needs, and that can be done before it."""


def _accesses(ops: Iterable[Op]) -> list[Access]:
    return list(filter(is_global, ops))


def _has_store(a: Op, b: Op) -> bool:
    return isinstance(a, Store) or isinstance(b, Store)


class _Search:
    def __init__(self, kernel: Kernel) -> None:
        self._aliases, self._dependences = Aliases(kernel), Dependences(kernel)
        self._binds, self._free = self._dependences.binds, self._dependences.is_free

    def moves(self, ops: Sequence[Op], around: Sequence[Loop]) -> Iterator[tuple[Loop, _Move]]:
        for outer in (op for op in ops if isinstance(op, Loop)):
            inner, *others = [*every(Loop, outer.body)] or [None]
            if others:
                yield from self.moves(outer.body, [*around, outer])
            # The iterations of a free loop further out fill the wait at no cost.
            elif inner and (move := self._move(outer, inner)) and not any(map(self._free, around)):
                yield inner, move

    def _move(self, outer: Loop, inner: Loop) -> _Move | None:
        pipelined = outer.hints.pipelined and inner.hints.pipelined
        spills = any(op.spilled for op in every(Access, outer.body))
        if not pipelined or spills or may_see_others(outer) or not find_countdown(inner):
            return None
        at = outer.body.index(inner)
        before, inside, after = outer.body[:at], _accesses(inner.body), outer.body[at + 1 :]
        first = self._first(before, inside, outer)
        last, early = list[Op](), list[Op]()
        pairs = product(_accesses(after), [*_accesses(first), *inside])
        if any(self._binds(older, newer, outer) for older, newer in pairs):
            first = self._first(before, [*inside, *_accesses(after)], outer)
            last, early = self._last(after, first, outer)
        move = _Move(first, last, early)
        only_global = all(is_global(op) for op in (*first, *last, *early) if isinstance(op, Effect))
        wanted = (first or last) and only_global
        return move if wanted and self._can_be_checked(move, outer, inner) else None

    def _first(self, before: list[Op], later: list[Access], outer: Loop) -> list[Op]:
        """What may depend on the `later` accesses of an earlier iteration, and what follows it."""
        moved: dict[Op, None] = {}

        def follows(op: Access) -> bool:
            rivals = (other for other in _accesses(moved) if _has_store(other, op))
            return any(self._dependences.within(other, op) for other in rivals) or any(
                self._binds(older, op, outer) for older in later
            )

        for op in before:
            if any(arg in moved for arg in op.args) or (is_global(op) and follows(op)):
                moved[op] = None
        return list(moved)

    def _last(self, after: list[Op], first: list[Op], outer: Loop) -> tuple[list[Op], list[Op]]:
        stores = list(every(Store, outer.body))
        rivals = [op for op in _accesses(after) if any(self._aliases.ever(op, s) for s in stores)]
        needed = set(postorder(rivals, lambda op: op.args, set(after)))
        results = (op for op in after if isinstance(op, Result))
        late = descendants(after, lambda op: op.args, [*first, *results, *rivals])
        moved = [op for op in after if op in needed]
        return [op for op in moved if op in late], [op for op in moved if op not in late]

    def _can_be_checked(self, move: _Move, outer: Loop, inner: Loop) -> bool:
        """Whether the trips and the addresses are known without a load that may have to wait."""
        accesses = _accesses((*move.first, *inner.body, *move.last))
        waiting = {
            load
            for store, load in product(accesses, repeat=2)
            if isinstance(load, Load) and self._binds(store, load, outer)
        }
        needed = all_inputs([inner.again, *(op.address for op in accesses)], inner)
        return needed.isdisjoint({*waiting, *move.first})


class _Perfect(Rewriter):
    def __init__(self, kernel: Kernel, moves: dict[Loop, _Move]) -> None:
        super().__init__(kernel)
        self._moves = moves
        self._moved = {op for move in moves.values() for part in move for op in part}
        self._inside: set[Op] = set()
        """What has moved to the start of the loop that is being built."""
        self._carried: dict[Op, Carried] = {}
        self._following: dict[Carried, Op] = {}
        self._first: Op = self.b.const(1, 1)

    def region(self, ops: Sequence[Op]) -> None:
        super().region([op for op in ops if op not in self._moved])

    def loop(self, loop: Loop) -> Loop:
        if not (move := self._moves.get(loop)):
            return super().loop(loop)
        super().region(move.early)
        new = super().loop(loop)
        self._inside = set()
        for op in (op for op in (*move.first, *move.last) if op.width):
            self.b.location = op.location
            self.new[op] = self.b.make(Result(new, self.new[op]))
            give_name(self.new[op], op.name)
        return new

    def enter(self, loop: Loop) -> None:
        if not (move := self._moves.get(loop)):
            return
        b, self._inside = self.b, set(move.first)
        self._first = first = self.carried_flag()
        self._following = {first: b.const(0, 1)}
        for op in move.first:
            self._build(op, first)
            if isinstance(op, Load):
                held = b.append(Carried(b.const(0, op.width)))
                give_name(held, op.name)
                self.new[op] = self._following[held] = b.select(first, self.new[op], held)

    def _build(self, op: Op, when: Op) -> None:
        b = self.b
        if isinstance(op, Access):
            b.location = op.location
            enable = b.binary(And, self.value(op.enable), b.sext(when, op.enable.width))
            self.new[op] = self.copy(op, enable=enable)
        elif isinstance(op, Result):
            self.new[op] = self.value(op.value)
        else:
            self.visit(op)

    def op(self, op: Op) -> Op:
        if not isinstance(op, Carried) or op.initial not in self._inside:
            return super().op(op)
        later = self._carried[op] = self.b.append(Carried(self.b.const(0, op.width)))
        give_name(later, op.name)
        return self.b.select(self._first, self.value(op.initial), later)

    def turn(self, loop: Loop) -> tuple[Op, dict[Carried, Op]]:
        if not (move := self._moves.get(loop)):
            return super().turn(loop)
        again = self.value(loop.again)
        for op in move.last:
            self._build(op, self.b.invert(again))
        for old, value in loop.next.items():
            self._following[self._carried.get(old) or self.copied(old)] = self.value(value)
        return again, self._following
