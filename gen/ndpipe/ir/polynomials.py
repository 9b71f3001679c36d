"""Whole numbers as polynomials of loop counters, launch values and other unknowns."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import count

_serial = count()


@dataclass(eq=False)
class Symbol:
    """An unknown whole number."""

    depth: int
    """How many loops lie around the innermost one in which it changes, that one included."""
    register: str = ""
    """If it is a launch value: its register, which is `bits` wide."""
    bits: int = 0
    regular: bool = False
    """It follows from the loops' iterations alone."""
    facts: list[Fact] = field(default_factory=list["Fact"])
    steps: tuple[int, int] | None = None
    """If it changes by a bounded amount in each iteration of its loop: the least and the most."""
    serial: int = field(default_factory=lambda: next(_serial))


Monomial = tuple[Symbol, ...]


@dataclass(frozen=True)
class Polynomial:
    terms: tuple[tuple[Monomial, int], ...] = ()
    """Each product of symbols, with its factor. The constant is that of the empty product."""

    @staticmethod
    def of(value: Polynomial | Symbol | int) -> Polynomial:
        if isinstance(value, Polynomial):
            return value
        return Polynomial.total([((value,), 1) if isinstance(value, Symbol) else ((), value)])

    @staticmethod
    def total(terms: Iterable[tuple[Monomial, int]]) -> Polynomial:
        sums: dict[Monomial, int] = {}
        for monomial, factor in terms:
            monomial = tuple(sorted(monomial, key=lambda symbol: symbol.serial))
            sums[monomial] = sums.get(monomial, 0) + factor
        ordered = sorted(sums.items(), key=lambda term: [symbol.serial for symbol in term[0]])
        return Polynomial(tuple(term for term in ordered if term[1]))

    def __add__(self, other: Polynomial | Symbol | int) -> Polynomial:
        return Polynomial.total([*self.terms, *Polynomial.of(other).terms])

    def __sub__(self, other: Polynomial | Symbol | int) -> Polynomial:
        return self + Polynomial.of(other) * -1

    def __mul__(self, other: Polynomial | Symbol | int) -> Polynomial:
        theirs = Polynomial.of(other).terms
        return Polynomial.total((a + b, x * y) for a, x in self.terms for b, y in theirs)

    @property
    def symbols(self) -> list[Symbol]:
        return list(dict.fromkeys(symbol for monomial, _ in self.terms for symbol in monomial))

    @property
    def depth(self) -> int:
        return max((symbol.depth for symbol in self.symbols), default=0)

    @property
    def constant(self) -> int | None:
        return None if self.symbols else sum(factor for _, factor in self.terms)


Fact = tuple[tuple[Polynomial, ...], ...]
"""In at least one of these cases, every polynomial is zero or more."""


def between(least: Polynomial | int, value: Polynomial, most: Polynomial | int) -> Fact:
    return ((value - least, Polynomial.of(most) - value),)
