"""What the scheduler must respect besides the flow of data."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from ndpipe.hw.guard import Span
from ndpipe.ir.ops import Kind, Op


class Remedy(StrEnum):
    """How a dependence between iterations is kept."""

    PIPELINE = "pipeline order"
    WAIT = "wait"
    GUARD = "address check"
    WINDOW = "window"
    FORWARD = "forwarding"
    INTERLOCK = "interlock"
    SHARED_UNIT = "shared store unit"
    CACHE = "update cache"
    INNER_ORDER = "inner loop in order"


@dataclass(eq=False)
class Dependence:
    older: Op
    newer: Op
    distance: int
    """In iterations; 0 if it is not known."""
    remedy: Remedy = Remedy.WAIT
    guard: Op | None = None

    @property
    def kind(self) -> str:
        names = {Kind.LOAD: "read", Kind.RECEIVE: "read", Kind.STORE: "write", Kind.SEND: "write"}
        return f"{names[self.newer.kind]} after {names[self.older.kind]}"


@dataclass(frozen=True)
class Recurrence:
    """`reader` must come `gap` cycles or more after the `writer` of `distance` iterations before.

    Both go into one cluster, which then spaces its items out.
    """

    writer: Op
    reader: Op
    distance: int
    gap: int

    @property
    def in_one_slot(self) -> bool:
        """State is a context's own, so other contexts may come in between."""
        return self.writer.kind is Kind.KEEP


@dataclass(eq=False)
class Watch:
    """What a GUARD compares, and how many iterations it lets past before one has retired."""

    held: tuple[Span, ...] = ()
    probes: tuple[Span, ...] = ()
    pairs: tuple[tuple[int, int], ...] = ()
    depth: int | None = None
    """None until the latency is known, unless there is a reason for less."""


class Update(NamedTuple):
    """A load and a store of one word, which a cache of `words` keeps in order."""

    load: Op
    store: Op
    words: int


@dataclass(eq=False)
class Constraints:
    after: dict[Op, list[Op]] = field(default_factory=lambda: defaultdict(list))
    """What must be complete before an operation starts."""
    behind: dict[Op, list[Op]] = field(default_factory=lambda: defaultdict(list))
    """What must have started before anything waits for an operation that can block."""
    acknowledged: set[Op] = field(default_factory=set[Op])
    """The global stores whose write response something waits for."""
    gangs: dict[Op, list[Op]] = field(default_factory=dict[Op, list[Op]])
    """For an operation that takes turns with others at one unit: all of them, in program order."""
    updates: dict[Op, Update] = field(default_factory=dict[Op, Update])
    """By load, and by store."""
    recurrences: dict[int, list[Recurrence]] = field(default_factory=lambda: defaultdict(list))
    dependences: dict[int, list[Dependence]] = field(default_factory=lambda: defaultdict(list))
    in_order: set[int] = field(default_factory=set[int])
    """The loops in which a context starts only after the last issue of the one before."""

    def before(self, op: Op) -> Iterator[Op]:
        yield from op.args
        yield from self.after.get(op, ())
        yield from self.behind.get(op, ())

    def acknowledge(self, op: Op) -> None:
        if op.kind is Kind.STORE and op.detail.memory is None:
            self.acknowledged.update(self.gangs.get(op, [op]))
