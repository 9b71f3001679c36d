"""What the counters showed over some stretch of a simulation, and names for what they watch."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ndpipe.ir import (
    Access,
    Atomic,
    DependenceCheck,
    Op,
    Receive,
    Recent,
    Send,
    StoreLookup,
    is_global,
)
from ndpipe.work import Work

Counts = Mapping[Hashable, Mapping[str, int]]
"""By subject and name, as `assemble.meters` lists them."""

_KINDS: dict[type[Op], str] = {
    Atomic: "atomic",
    **dict.fromkeys((DependenceCheck, StoreLookup, Recent), "guard"),
    Receive: "read",
    Send: "write",
}


class Span(NamedTuple):
    """A launch, by the counters' clock."""

    kernel: str
    start: int
    end: int
    groups: Sequence[tuple[int, int, int, int, int]]
    """Runs of groups: the compute unit, its first group, how many, the start and the end."""
    awaited: bool
    work: Work | None = None
    """As the model has counted it."""


@dataclass(frozen=True)
class Measurement:
    memory: str
    counts: Counts
    peaks: Mapping[str, int]
    """The most that each channel held."""
    spans: Sequence[Span]
    origin: int
    """The clock at the beginning."""
    asked: Sequence[Span]
    """The awaited launches whose limit is wanted."""


def verb_of(op: Op) -> str:
    return _KINDS.get(type(op), op.mnemonic)


def kind_of(op: Op) -> str:
    return "onchip" if isinstance(op, Access) and not is_global(op) else verb_of(op)


def interval(body: Mapping[str, int]) -> float | None:
    """A loop's measured II. Its first gap may have begun before the measurement did."""
    return ratio(min(body["gap_cycles"], body["active"]), body["gaps"])


def ratio(part: float, whole: float) -> float | None:
    return round(part / whole, 4) if whole else None
