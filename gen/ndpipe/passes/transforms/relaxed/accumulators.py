"""Finds the float sums and products that a single work-item could keep as partial results."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ndpipe.ir import (
    Binary,
    Carried,
    Effect,
    Kernel,
    Loop,
    Op,
    Result,
    Select,
    results_of_loops,
    walk,
)
from ndpipe.passes.analyses.reductions import may_reorder


class Choice(NamedTuple):
    """A condition made of selects."""

    flag: Op
    if_set: Choice | bool
    if_clear: Choice | bool


@dataclass(frozen=True)
class Site:
    """An innermost loop that adds to an accumulator."""

    loop: Loop
    carried: Carried
    operators: int
    """The most that the running value passes in one iteration."""
    kept: tuple[Choice | bool, ...]
    """Unless all these hold, the loops around it go on without what it added."""


@dataclass(frozen=True)
class Accumulator:
    """Nothing looks at its running value until `loop` has ended."""

    kind: type[Binary]
    loop: Loop
    sites: list[Site]
    results: list[Result]


def find_accumulators(kernel: Kernel) -> list[Accumulator]:
    return list(_Search(kernel).region(kernel.body, []))


class _Search:
    def __init__(self, kernel: Kernel) -> None:
        self._results = results_of_loops(kernel)
        self._rank = {op: k for k, op in enumerate(walk(kernel.body))}
        self._taken: set[Op] = set()

    def region(self, ops: Sequence[Op], around: list[Loop]) -> Iterator[Accumulator]:
        """Outermost first, so that partial results are combined as seldom as can be."""
        for op in (op for op in ops if isinstance(op, Loop)):
            for carried in (c for c in op.next if c not in self._taken):
                running = _running_values(op, carried)
                if running and _carried_around(carried, around):
                    yield from self._accumulator(op, running)
            yield from self.region(op.body, [*around, op])

    def _accumulator(self, loop: Loop, running: dict[Op, int]) -> Iterator[Accumulator]:
        kinds = {type(op) for op in running if may_reorder(op)}
        sites = list(self._sites(loop, running, ()))
        if len(kinds) == 1 and sites:
            self._taken.update(running)
            yield Accumulator(kinds.pop(), loop, sites, self._leaving(loop, running))

    def _leaving(self, loop: Loop, running: dict[Op, int]) -> list[Result]:
        return [result for result in self._results[loop] if result.value in running]

    def _sites(
        self, loop: Loop, running: dict[Op, int], kept: tuple[Choice | bool, ...]
    ) -> Iterator[Site]:

        for carried in (carried for carried in loop.next if carried in running):
            inner_loops = [inner for inner in loop.body if isinstance(inner, Loop)]
            if not inner_loops and (operators := running[loop.next[carried]]):
                yield Site(loop, carried, operators, kept)
            ends = [loop.next[carried], *(r.value for r in self._leaving(loop, running))]
            for inner in inner_loops:
                choice, *others = {_includes(end, inner, running) for end in ends}
                if choice is not False and not others and self._known_before(choice, inner):
                    yield from self._sites(inner, running, (*kept, choice))

    def _known_before(self, choice: Choice | bool, loop: Loop) -> bool:
        if isinstance(choice, bool):
            return True
        start = self._rank[next(walk([loop]))]
        later = (op for op in _cone(choice.flag) if self._rank[op] >= start)
        waits = any(isinstance(op, (Effect, Carried)) for op in later)
        return not waits and all(self._known_before(arm, loop) for arm in choice[1:])


def _running_values(loop: Loop, carried: Op) -> dict[Op, int] | None:
    """Each with the operators that it has passed in its own loop. None if any has another use."""
    running: dict[Op, int] = {carried: 0}
    return running if carried.width in (32, 64) and _follow(loop, running) else None


def _follow(loop: Loop, running: dict[Op, int]) -> bool:
    own = set(loop.body)
    for op in loop.body:
        used = [arg for arg in op.args if arg in running]
        if isinstance(op, Loop):
            starts = (carried.initial for carried in op.next)
            if not own.issuperset(running.keys() & starts) or not _follow(op, running):
                return False
        elif used and isinstance(op, Carried | Result):
            running[op] = 0
        elif used:
            adds = may_reorder(op) and len(used) == 1
            chooses = isinstance(op, Select) and len(used) == 2
            if not ((adds or chooses) and own.issuperset(used)):
                return False
            running[op] = max(running[arg] for arg in used) + adds
    carriers = [carried for carried in loop.next if carried in running]
    fed = [carried for carried, value in loop.next.items() if value in running]
    return len(carriers) < 2 and carriers == fed and all(loop.next[c] in own for c in fed)


def _includes(value: Op, loop: Loop, running: dict[Op, int]) -> Choice | bool:
    """When a running value holds what an inner loop of its own region has added."""
    known: dict[Op, Choice | bool] = {}
    for op in running:  # in program order
        arms = [known[arg] for arg in op.args if arg in running]
        if isinstance(op, Result) and op.loop is loop:
            known[op] = True
        elif isinstance(op, Select) and len(set(arms)) == 2:
            known[op] = Choice(op.condition, *arms)
        else:
            known[op] = arms[0] if arms else False
    return known[value]


def _carried_around(carried: Carried, around: list[Loop]) -> bool:
    """Whether each loop around it waits for its value, so that its own has only one context."""
    if not around:
        return True
    outer = around[-1]
    return any(
        carried in _cone(outer.next[op]) and _carried_around(op, around[:-1])
        for op in _cone(carried.initial).intersection(outer.next)
        if isinstance(op, Carried)
    )


def _cone(op: Op) -> set[Op]:
    found: set[Op] = set()
    pending = [op]
    while pending:
        if (op := pending.pop()) not in found:
            found.add(op)
            pending += op.args
    return found
