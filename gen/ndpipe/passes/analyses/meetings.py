"""Whether two accesses can touch one byte, how many iterations apart, and for which launches.

Each question is a set of whole numbers under linear constraints, which isl decides exactly. A
product such as `y * w` becomes an unknown that is zero or at least `w` in size.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from functools import lru_cache
from importlib import import_module
from typing import Any, NamedTuple

from ndpipe.ir import Address
from ndpipe.ir.polynomials import Fact, Polynomial, Symbol

_EFFORT = 500_000
"""Steps after which isl gives a question up. The accesses are then taken to meet."""
_MOST_UNKNOWNS = 40
"""With more, each step is so slow that a question takes seconds. Only plain bounds are kept."""
_ORDINARY = 64, 1 << 20
"""A dependence is left to a test at launch if some launch with such values is free of it."""
_MOST_TESTS = 6


class Inequality(NamedTuple):
    """`constant + sum(factor * value) >= 0`, for launch values by register and width."""

    terms: tuple[tuple[str, int, int], ...]
    constant: int


Condition = frozenset[tuple[Inequality, ...]]
"""It holds for a launch that meets all the inequalities of any one case."""


class Meeting(NamedTuple):
    distance: int
    """The fewest iterations between the two."""
    regular: bool = False
    """They meet at that distance as a rule, not just for some data or launch values."""
    when: Condition | None = None
    """The only launches in which they can meet, if ordinary ones are not among them."""


def meet_in_one_iteration(first: Address, second: Address) -> bool:
    """Of the innermost loop around both, if there is one."""
    depth = len(first.iterations.keys() & second.iterations.keys())
    if first.place.base == second.place.base and len(first.iterations) == depth:
        return not first.place.is_apart_from(second.place)
    return _Question(first, second, depth + 1).answer("0") is not None


def meet_across_iterations(older: Address, newer: Address, loop: int) -> Meeting | None:
    if loop not in older.iterations or loop not in newer.iterations:
        return Meeting(1)
    question = _Question.across(older, newer, older.iterations[loop])
    return question.answer(question.growth(older.iterations[loop]))


def meet_side_by_side(
    older: Address, newer: Address, loop: int, copies: int, ahead: tuple[int, bool] | None = None
) -> Meeting | None:
    """Whether two accesses meet in iterations of `loop` that are less than `copies` apart.

    With `ahead`, only where `newer` comes first: by the iterations of that many inner loops around
    both, or with those all equal if the flag is set.
    """
    question = _Question.across(older, newer, outer := older.iterations[loop])
    question.require(f"{question.growth(outer)} < {copies}")
    if ahead:
        inner = [each for each in older.iterations.values() if each.depth > outer.depth]
        first = "0 = 0" if ahead[1] else "0 = 1"
        for growth in map(question.growth, reversed(inner[: ahead[0]])):
            first = f"{growth} < 0 or ({growth} = 0 and ({first}))"
        question.require(first)
    return question.answer("0")


def meet_across_runs(older: Address, newer: Address, loop: int) -> Meeting:
    """For two accesses of one inner loop that meet across the iterations of `loop`.

    The distance counts the inner loop's iterations, if its runs follow one another.
    """
    # What is known of an access that has moved into the inner loop says nothing of that loop.
    own_loop = older.visits is None and older.iterations == newer.iterations
    if not older.remaining or loop not in older.iterations or not own_loop:
        return Meeting(1)
    question, (left, step) = _Question.across(older, newer, older.iterations[loop]), older.remaining
    *_, own = older.iterations.values()
    further = question.unknown()
    question.require(f"{further} >= 0 and {step}{further} > {question.linear(left, 0)}")
    return question.answer(f"{further} + 1 + {question.name(own, 1)}") or Meeting(1)


def highest(value: Polynomial, facts: Sequence[Fact]) -> int | None:
    """None if the facts set no bound, or cannot all hold."""
    return _Constraints(0).highest(value, facts)


_Sum = dict[tuple[str, ...], int]


class _Constraints:
    """Symbols from depth `apart` on have a value for each of two accesses, sides 0 and 1."""

    def __init__(self, apart: int, *, brief: bool = False) -> None:
        self._apart, self._brief = apart, brief
        self._names: dict[Hashable, str] = {}
        self._symbols: dict[str, Symbol] = {}
        self._clauses: dict[str, None] = {}

    def require(self, clause: str) -> None:
        self._clauses[f"({clause})"] = None

    def unknown(self, key: Hashable = None) -> str:
        return self._names.setdefault(key or object(), f"x{len(self._names)}")

    def name(self, symbol: Symbol, side: int) -> str:
        name = self.unknown((symbol, side if symbol.depth >= self._apart else 0))
        if name not in self._symbols:
            self._symbols[name] = symbol
            for fact in symbol.facts:
                self._know(fact, side)
        return name

    def growth(self, symbol: Symbol) -> str:
        return f"{self.name(symbol, 1)} - {self.name(symbol, 0)}"

    def linear(self, value: Polynomial, side: int) -> str:
        return self._text(self._sum(value, side))

    def _know(self, fact: Fact, side: int) -> None:
        symbols = {symbol for case in fact for value in case for symbol in value.symbols}
        if all(fact) and not (self._brief and len(symbols) > 1):
            cases = (" and ".join(f"{self.linear(p, side)} >= 0" for p in case) for case in fact)
            self.require(" or ".join(f"({case})" for case in cases))

    def _sum(self, value: Polynomial, side: int) -> _Sum:
        return {tuple(self.name(s, side) for s in each): factor for each, factor in value.terms}

    def _text(self, terms: _Sum) -> str:
        """Any product is an unknown of its own."""
        names = {m: self.unknown(m) if m[1:] else "".join(m) for m in terms}
        return " + ".join(f"{factor}{names[m]}" for m, factor in terms.items()) or "0"

    def highest(self, value: Polynomial, facts: Sequence[Fact]) -> int | None:
        for fact in facts:
            self._know(fact, 0)
        known = " and ".join([f"d = {self.linear(value * -1, 0)}", *self._clauses])
        isl: Any = import_module("islpy")
        found = isl.Set(f"{{ [{', '.join(['d', *self._names.values()])}] : {known} }}").dim_min_val(
            0
        )
        return -found.to_python() if found.is_int() else None


class _Question(_Constraints):
    def __init__(self, first: Address, second: Address, apart: int) -> None:
        self._pose(first, second, apart, brief=first.crowded or second.crowded)
        if len(self._names) > _MOST_UNKNOWNS:
            self._pose(first, second, apart, brief=True)

    def _pose(self, first: Address, second: Address, apart: int, *, brief: bool) -> None:
        super().__init__(apart, brief=brief)
        gap = Counter(self._sum(second.byte, 1))
        gap.subtract(self._sum(first.byte, 0))
        gap = {monomial: factor for monomial, factor in gap.items() if factor}
        moving = [self._symbols[name] for monomial in gap for name in monomial]
        self._by_launch = not self._brief and any(symbol.register for symbol in moving)
        in_step = first.place.base == second.place.base
        self._regular = in_step and all(symbol.regular for symbol in moving)
        self._same_byte = f"{self._without_products(gap)} = 0"
        if (modulus := first.place.modulus) < 1 << 32:
            self._same_byte += f" + {modulus}{self.unknown()}"
        for side, address in enumerate((first, second)):
            for fact in () if self._brief else address.facts:
                self._know(fact, side)

    @staticmethod
    def across(older: Address, newer: Address, iteration: Symbol) -> _Question:
        question = _Question(older, newer, iteration.depth)
        distance = question.growth(iteration)
        question.require(f"{distance} >= 1")
        for symbol in dict.fromkeys(list(question._symbols.values())):
            if symbol.steps and symbol.depth == iteration.depth and symbol is not iteration:
                (least, most), growth = symbol.steps, question.growth(symbol)
                question.require(f"{least} * ({distance}) <= {growth} <= {most} * ({distance})")
        return question

    def _without_products(self, terms: _Sum) -> str:
        """Takes out the commonest factor that both sides share, as the length of a row."""
        in_products = (name for monomial in terms if monomial[1:] for name in set(monomial))
        shared = Counter(sorted(n for n in in_products if self._symbols[n].depth < self._apart))
        if not shared:
            return self._text(terms)
        length = shared.most_common(1)[0][0]
        multiples = {m: factor for m, factor in terms.items() if length in m}
        unit = math.gcd(*multiples.values())
        rows = self._without_products(
            {
                m[: m.index(length)] + m[m.index(length) + 1 :]: f // unit
                for m, f in multiples.items()
            }
        )
        whole = self.unknown()
        self.require(
            f"({rows} = 0 and {whole} = 0) or ({length} <= 0 and {rows} != 0)"
            f" or ({length} >= 1 and {rows} >= 1 and {whole} >= {length} + {rows} - 1)"
            f" or ({length} >= 1 and {rows} <= -1 and {whole} <= {rows} + 1 - {length})"
        )
        rest = {m: factor for m, factor in terms.items() if length not in m}
        return f"{unit}{whole} + {self._without_products(rest)}"

    def answer(self, distance: str) -> Meeting | None:
        launch = {name: s for name, s in self._symbols.items() if s.register and self._by_launch}
        unknowns = (*launch, *(name for name in self._names.values() if name not in launch))
        # isl multiplies the cases out from the left, and drops those that are impossible so far.
        clauses = sorted(self._clauses, key=lambda clause: clause.count(" or "))
        known = " and ".join([f"d = {distance}", *clauses])
        found = _solve(unknowns, len(launch), known, self._same_byte)
        if found is None:
            return None
        least, cases = found
        values = [(symbol.register, symbol.bits) for symbol in launch.values()]
        when = frozenset(
            tuple(
                Inequality(tuple((*v, f) for v, f in zip(values, row, strict=False) if f), row[-1])
                for row in case
            )
            for case in cases
        )
        return Meeting(least, self._regular, when or None)


_Cases = tuple[tuple[tuple[int, ...], ...], ...]


@lru_cache(maxsize=1 << 14)
def _solve(
    unknowns: tuple[str, ...], launch_values: int, known: str, same_byte: str
) -> tuple[int, _Cases] | None:
    """The least `d`, and for the first unknowns the factors and constant of each inequality."""
    isl: Any = import_module("islpy")
    context = isl.Context()
    context.set_max_operations(_EFFORT)
    space = ", ".join([*unknowns, "d"])
    least = 1
    try:
        meeting = isl.Set.read_from_str(context, f"{{ [{space}] : {same_byte} and {known} }}")
        if meeting.is_empty():
            return None
        least = meeting.dim_min_val(len(unknowns)).to_python()
        if not launch_values:
            return least, ()
        possible = isl.Set.read_from_str(context, f"{{ [{space}] : {known} }}")
        others = len(unknowns) + 1 - launch_values
        meeting, possible = (
            each.project_out(isl.dim_type.set, launch_values, others).remove_divs().coalesce()
            for each in (meeting, possible)
        )
        return least, _cases(isl, meeting, possible, launch_values)
    except isl.Error:
        return least, ()


def _cases(isl: Any, meeting: Any, possible: Any, count: int) -> _Cases:
    ordinary = possible.subtract(meeting)
    for place in range(count):
        least, most = (isl.Val(bound, ordinary.get_ctx()) for bound in _ORDINARY)
        ordinary = ordinary.lower_bound_val(isl.dim_type.set, place, least)
        ordinary = ordinary.upper_bound_val(isl.dim_type.set, place, most)
    cases: list[tuple[tuple[int, ...], ...]] = []
    for case in () if ordinary.is_empty() else meeting.gist(possible).coalesce().get_basic_sets():
        rows: list[tuple[int, ...]] = []
        for test in case.remove_divs().get_constraints():
            factors = (test.get_coefficient_val(isl.dim_type.set, k) for k in range(count))
            row = tuple(number.to_python() for number in (*factors, test.get_constant_val()))
            rows += [row, tuple(-number for number in row)] if test.is_equality() else [row]
        cases.append(tuple(rows))
    if sum(map(len, cases)) > _MOST_TESTS:
        # A case stays true of all its launches if it keeps only a test that no ordinary one meets.
        wider = (next(((row,) for row in case if _is_unusual(row)), case) for case in cases)
        cases = list(dict.fromkeys(wider))
    return tuple(cases) if all(cases) and sum(map(len, cases)) <= _MOST_TESTS else ()


def _is_unusual(row: tuple[int, ...]) -> bool:
    *factors, constant = row
    return constant + sum(max(factor * value for value in _ORDINARY) for factor in factors) < 0
