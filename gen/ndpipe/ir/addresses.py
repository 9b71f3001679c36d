"""What the address analysis proves or guesses about an access."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import NamedTuple

from ndpipe.ir.polynomials import Fact, Polynomial, Symbol


class Place(NamedTuple):
    """The `size` bytes from `(base + offset) % modulus` on. Equal bases are equal values."""

    base: Hashable
    offset: int
    modulus: int
    size: int

    def is_apart_from(self, other: Place) -> bool:
        """Whether the two are at a constant distance in one iteration, and do not overlap."""
        distance = (other.offset - self.offset) % self.modulus
        return self.base == other.base and self.size <= distance <= self.modulus - other.size


class Swapped(NamedTuple):
    """One of two pointers that hold two arguments between them, as those of a double buffer do."""

    pair: Hashable
    side: Hashable
    depth: int
    """How many loops lie around the place where they change over."""


class Pattern(StrEnum):
    """How a global access's address moves from one request to the next."""

    UNIFORM = auto()  # not at all, throughout a launch
    STREAMING = auto()  # on to the neighbouring element, or not at all for a while
    STRIDED = auto()
    REPEATED = auto()  # each work-item, or each run of a loop, goes over the same addresses
    INTERLEAVED = auto()  # several streams take turns
    IRREGULAR = auto()


@dataclass(frozen=True)
class Address:
    """The first fields are proofs. From `direction` on they are guesses, which decide speed."""

    byte: Polynomial
    """Any one of the bytes that it touches. On the chip, only up to `place.modulus`."""
    facts: tuple[Fact, ...]
    """What holds whenever the access takes place."""
    iterations: Mapping[int, Symbol]
    """By the number of each loop around it, outermost first: its iteration, counted from 0."""
    remaining: tuple[Polynomial, int] | None
    """If its own loop counts: a number that falls by so much each iteration, until negative."""
    place: Place
    strides: Mapping[int, int]
    """By loop number: the bytes that the address moves each iteration, if that is constant."""
    direction: int
    """1 or -1 if the address seems to rise or fall through its own loop."""
    advances: bool
    """Each request seems to lie just past the last, or just before."""
    pattern: Pattern
    pattern_in_order: Pattern
    """If its loop runs one context after another."""
    crowded: bool
    """So many accesses share its array or buffer that only quick questions are asked of it."""
    reach: int
    """About how many bytes lie between its lowest and highest value, at most."""
    swapped: Swapped | None = None
    """The pointer that it is based on, if that is such a one."""
    visits: int | None = None
    """The loop into whose first or last iteration a pass has since moved the access."""
