"""A schedule as data.

A region becomes a chain of segments, which every item passes in order. A segment is a cluster of
fixed-latency operations with no handshake inside, then a variable-latency stage: the operations
that the cluster starts. Their answers arrive at the next cluster, as a rule. Any other value
reaches a later cluster through a link, a FIFO in which its place was reserved when it started.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from ndpipe.hw.fifo import Fifo, ReservedFifo
from ndpipe.hw.interlock import Interlock
from ndpipe.ir import DependenceCheck, Finish, Head, Loop, Op, Position, Retire
from ndpipe.schedule.conditions import Choice
from ndpipe.schedule.constraints import Recurrence

_Op = TypeVar("_Op", bound=Op)


@dataclass(frozen=True)
class Timing:
    """Delays are in tenths of a nanosecond; latencies are in cycles."""

    delay: int = 0
    """Through the logic that its arguments meet before any register."""
    latency: int = 0
    """Exact, or typical for a variable-latency operation."""
    settling: int = 0
    """From the clock to its value, if the latency is not zero."""
    capacity: int | None = None
    """The items that a variable-latency operation holds; None for any other operation."""
    lead: int = 0
    """The stages by which it takes its arguments early."""
    slack: int = 0
    """The part of a variable-latency stage's latency that a request saves if it comes alone."""
    own_stage: bool = False
    """An operator takes its arguments straight from registers, whatever the clock."""
    parts: int = 1
    """Of a wide load, the equal parts that it may read in different cycles."""
    trail: int = 0
    """The stages by which a variable-latency operation's value follows its answer."""

    @property
    def varies(self) -> bool:
        return self.capacity is not None


class Block(NamedTuple):
    """A component that is yet to be made."""

    kind: Callable[..., Any]
    args: tuple[Any, ...]
    keywords: tuple[tuple[str, Any], ...]


class SharedOperator(NamedTuple):
    """An operator that serves several operations of a cluster, or takes several cycles for one."""

    block: Block
    ops: tuple[Op, ...]
    """In the order of their stages."""
    interval: int
    """The cycles for which each of them has it."""
    multiplexed: bool
    """It takes its operands through multiplexers and a register."""


def is_slot(op: Op) -> bool:
    return isinstance(op, Head) and op.field == "slot"


@dataclass(eq=False)
class Segment:
    ops: list[Op] = field(default_factory=list[Op])
    """In program order, with the variable-latency stage's among them."""
    variable_latency: list[Op] = field(default_factory=list[Op])
    depth: int = 0
    """The cluster's last stage."""
    recurrences: list[Recurrence] = field(default_factory=list[Recurrence])
    spacing: int = 1
    """The fewest cycles between any two items."""
    slot_spacing: int | None = None
    """The same for two of one context, where that is more. An `Interlock` then sees to it."""
    changes: list[Choice] = field(default_factory=list[Choice])
    """If there are any: an item holds back the next only if one of these holds for it."""
    period: int = 1
    """If operators are shared: items start a multiple of this apart, or else more than `span`."""
    span: int = 0
    recounted: list[Position] = field(default_factory=list[Position])
    """Those of earlier segments that it takes from its own counter, and not from a link."""


@dataclass(eq=False)
class Link:
    source: int
    target: int
    per_group: bool = False
    """It has one entry for each work-group, not for each item."""
    values: dict[Op, int] = field(default_factory=dict[Op, int])
    """With the bits that it carries of each."""
    stage: int = 0
    """Where the source cluster writes it."""
    depth: int = 0
    barrier: Op | None = None

    @property
    def width(self) -> int:
        return sum(mask.bit_count() for mask in self.values.values())


class Queues(NamedTuple):
    """The depths of the FIFOs before and behind an operation of varying latency."""

    requests: int
    answers: int
    """0 if the next cluster takes them straight from the operation's unit."""


@dataclass(eq=False)
class Pipeline:
    timing: dict[Op, Timing]
    """For each operation that is not wiring, in program order."""
    after: dict[Op, list[Op]]
    """What an operation must wait for, other than its arguments."""
    segments: list[Segment] = field(default_factory=list[Segment])
    segment: dict[Op, int] = field(default_factory=dict[Op, int])
    stage: dict[Op, int] = field(default_factory=dict[Op, int])
    """Where an operation takes its arguments."""
    answer: dict[Op, int] = field(default_factory=dict[Op, int])
    """For a variable-latency operation, the segment that waits for it."""
    late: set[Op] = field(default_factory=set[Op])
    """The values that are ready too late in their stage to enter a link there."""
    shared: dict[Op, SharedOperator] = field(default_factory=dict[Op, SharedOperator])
    lags: dict[Op, tuple[int, ...]] = field(default_factory=dict[Op, tuple[int, ...]])
    """For a staggered load: the cycles by which each of its parts is read and arrives late."""
    period: int = 1
    """The cycles that can be counted on to pass from one item to the next, on average."""
    links: list[Link] = field(default_factory=list[Link])
    queues: dict[Op, Queues] = field(default_factory=dict[Op, Queues])
    """For each variable-latency operation, but a barrier."""
    long_recurrences: list[Recurrence] = field(default_factory=list[Recurrence])
    """Those that pass through a variable-latency stage, so that the loop waits for them."""

    def arrival(self, op: Op) -> tuple[int, int]:
        """The segment and stage in which an operation's value appears."""
        if self.timing[op].varies:
            return self.answer[op], self.timing[op].trail
        return self.segment[op], self.stage[op] + self.timing[op].latency

    def departure(self, op: Op) -> tuple[int, int]:
        """The segment and stage in which an operation's value can enter a link."""
        segment, stage = self.arrival(op)
        return segment, stage + (op in self.late)

    def latency_of(self, op: Op, *, lone: bool) -> int:
        """A `lone` request is spared its unit's slack."""
        return self.timing[op].latency - lone * self.timing[op].slack

    def latency(
        self,
        start: int = 0,
        until: Op | None = None,
        loops: Callable[[Loop], int] | None = None,
        *,
        lone: bool = False,
    ) -> int:
        """Typical cycles from the start of a segment to an operation, or to the region's end."""

        def of(op: Op) -> int:
            if loops and isinstance(op, Loop):
                return loops(op)
            return self.latency_of(op, lone=lone)

        until = until or self.only(Finish)
        cycles = self.stage[until]
        # An interlock stands before its cluster, so only the region's first counts from `start`.
        entered = self.segments[start + 1 if start else 0 : self.segment[until] + 1]
        cycles += Interlock.LATENCY * sum(bool(segment.slot_spacing) for segment in entered)
        for segment in self.segments[start : self.segment[until]]:
            waits = (self.stage[op] + of(op) for op in segment.variable_latency)
            cycles += max([segment.depth, *waits]) + Fifo.LATENCY
        return cycles

    def capacity(self, start: int, end: int) -> int:
        """The items that these segments hold at full rate."""
        return sum(
            math.ceil(segment.depth / segment.spacing)
            + ReservedFifo.SLACK
            + max((self.timing[op].capacity or 0 for op in segment.variable_latency), default=0)
            for segment in self.segments[start:end]
        )

    def recurrences(self) -> list[Recurrence]:
        return [r for segment in self.segments for r in segment.recurrences]

    def spacing(self, r: Recurrence) -> int:
        """The fewest cycles between two iterations that a cluster's recurrence allows."""
        if self.segment[r.reader] != self.segment[r.writer]:
            return 1
        return max(math.ceil((self.stage[r.writer] + r.gap - self.stage[r.reader]) / r.distance), 1)

    def is_conditional(self, r: Recurrence) -> bool:
        """Whether that spacing follows only the iterations that change the value."""
        return bool(self.segments[self.segment[r.writer]].changes)

    def held_for(self, check: DependenceCheck) -> int:
        """Typical cycles until a dependence check lets pass what has waited for an iteration."""
        retire = next(op for op in self.timing if isinstance(op, Retire) and op.check is check)
        return self.latency(self.segment[check], retire) + 2

    def only(self, kind: type[_Op]) -> _Op:
        return next(op for op in reversed(self.timing) if isinstance(op, kind))
