"""Lets the operations of a cluster share operators, where its items come cycles apart.

Items start a multiple of a period apart, so operations whose stages differ modulo that period
never meet. A reservation table gives each its operator and its phase. A divider or a square root
with cycles to spare becomes a few small loops.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from ndpipe.ir import Op
from ndpipe.options import BuildOptions
from ndpipe.schedule import blocks
from ndpipe.schedule.model import Block, Pipeline, SharedOperator, Timing
from ndpipe.schedule.place import Placer

_SHORTEST_INTERVAL = 4
"""A loop of fewer turns is no smaller than the stages that it replaces."""


@dataclass(frozen=True)
class Slack:
    """What a region can give up at no noticeable cost in speed."""

    period: int
    """The cycles that may pass from one item to the next."""
    latency: float
    """The cycles that may be added to an item's way through."""
    keeps_up: Callable[[], bool] = lambda: True
    """Whether its recurrences are still quick enough, as it is placed now."""


class _Table:
    """The operators of one kind in a cluster, and the phases in which each is taken."""

    def __init__(self, ops: Sequence[Op], period: int) -> None:
        self.ops, self._period = ops, period
        self.count = math.ceil(len(ops) / period)
        interval = min(period // math.ceil(len(ops) / self.count), blocks.digits_of(ops[0]))
        self.interval = interval if interval >= _SHORTEST_INTERVAL else 1
        self.taken: dict[Op, tuple[int, int]] = {}
        self._free: dict[int, list[int]] = {}
        """By phase: the operators that have a turn left which starts there."""

    def stage_for(self, op: Op, earliest: int) -> int:
        """An operation takes the first free turn, and keeps its phase if it is put off."""
        period = self._period
        if not self.taken:
            starts = range(earliest, earliest + period - self.interval + 1, self.interval)
            self._free = {start % period: [*range(self.count)] for start in starts}
        if op not in self.taken:
            phases = (stage % period for stage in range(earliest, earliest + period))
            phase = next(phase for phase in phases if self._free.get(phase))
            self.taken[op] = self._free[phase].pop(0), phase
        return earliest + (self.taken[op][1] - earliest) % period


def share_operators(
    placer: Placer,
    slack: Slack,
    space_out: Callable[[], None],
    options: BuildOptions,
    spread: bool,
) -> None:
    """Places a region again, with as much sharing as its slack allows."""
    if slack.period < 2:
        return
    pipeline = placer.p
    kinds = [_kinds(segment.ops, options) for segment in pipeline.segments]
    sharer = _Sharer(placer, kinds, options, spread)
    longest = _way_through(pipeline) + slack.latency
    for period, alone in _attempts(slack.period, kinds, placer.in_recurrences()):
        sharer.place(period, alone, slack.period)
        space_out()
        if _way_through(pipeline) <= longest and slack.keeps_up():
            return
    sharer.place(1, (), 1)
    space_out()


def _way_through(pipeline: Pipeline) -> int:
    return sum(segment.depth for segment in pipeline.segments)


def _kinds(ops: Sequence[Op], options: BuildOptions) -> list[list[Op]]:
    """The operations in sets that one operator could serve."""
    found: dict[Hashable, list[Op]] = defaultdict(list)
    for op in ops:
        if kind := blocks.kind_of(op, options):
            found[kind].append(op)
    return [*found.values()]


def _cycles_wanted(ops: Sequence[Op]) -> int:
    """The period at which the smallest operator serves them all."""
    return len(ops) * blocks.digits_of(ops[0])


def _attempts(
    period: int, kinds: Sequence[list[list[Op]]], recurring: Collection[Op]
) -> Iterator[tuple[int, Collection[Op]]]:
    """From the smallest hardware up: a period, and the operations that keep an operator each.

    Waiting for a turn lengthens a recurrence, and a shorter period has shorter waits.
    """
    sets = [ops for each in kinds for ops in each]
    ops = [op for each in sets for op in each]
    alone = {op for op in ops if op in recurring}
    if any(len(ops) > 1 and not alone.isdisjoint(ops) for ops in sets):
        yield period, ()
    shorter = min(period, max(map(_cycles_wanted, sets), default=1))
    while shorter >= _SHORTEST_INTERVAL:
        yield shorter, alone
        shorter //= 2
    if period >= _SHORTEST_INTERVAL and any(blocks.digits_of(op) > 1 for op in ops):
        yield period, set(ops)
    if shorter > 1:
        yield shorter, alone


class _Sharer:
    def __init__(
        self,
        placer: Placer,
        kinds: Sequence[list[list[Op]]],
        options: BuildOptions,
        spread: bool,
    ) -> None:
        pipeline = placer.p
        self._p, self._placer, self._kinds = pipeline, placer, kinds
        self._options, self._spread = options, spread
        self._unshared = dict(pipeline.timing)
        self._paces = [max(s.spacing, s.slot_spacing or 1) for s in pipeline.segments]

    def place(self, most: int, alone: Collection[Op], allowed: int) -> None:
        """Each cluster takes the shortest period that serves, up to `most`."""
        p = self._p
        p.timing.update(self._unshared)
        p.shared.clear()
        for k, (segment, kinds) in enumerate(zip(p.segments, self._kinds, strict=True)):
            sets = [[op] for ops in kinds for op in ops if op in alone]
            sets += filter(None, ([op for op in ops if op not in alone] for ops in kinds))
            sets = [ops for ops in sets if most > 1 and _cycles_wanted(ops) > 1]
            period = min(max(map(_cycles_wanted, sets), default=1), most)
            # Items that a recurrence spaces out anyway must not wait for the period as well.
            period = max(period, min(self._paces[k], allowed))
            tables = [_Table(ops, period) for ops in sets]
            tables = [table for table in tables if len(table.ops) > 1 or table.interval > 1]
            if tables or segment.period > 1:
                segment.period = period if tables else 1
                self._place_cluster(k, tables)

    def _place_cluster(self, index: int, tables: Sequence[_Table]) -> None:
        p, made = self._p, dict[_Table, Block]()
        for table in tables:
            made[table] = blocks.operator_for_all(
                table.ops, self._options, self._spread, table.interval
            )
            p.timing |= dict.fromkeys(table.ops, self._timing(table, made[table]))
        turns = {op: partial(table.stage_for, op) for table in tables for op in table.ops}
        self._placer.place_cluster(index, turns)
        p.segments[index].span = 0
        for table in tables:
            for number in range(table.count):
                ops = [op for op in table.ops if table.taken[op][0] == number]
                ops.sort(key=p.stage.__getitem__)
                unit = SharedOperator(made[table], tuple(ops), table.interval, len(table.ops) > 1)
                p.shared |= dict.fromkeys(ops, unit)
                span = p.stage[ops[-1]] - p.stage[ops[0]] + table.interval - 1
                p.segments[index].span = max(p.segments[index].span, span)

    def _timing(self, table: _Table, made: Block) -> Timing:
        """A multiplexer, and the register that an operator needs before it, cost a stage."""
        delays = self._options.target.fabric.delays
        own = blocks.block_timing(made, delays)
        if len(table.ops) == 1:
            return own
        inputs, bits = math.ceil(len(table.ops) / table.count), table.ops[0].args[0].width
        choosing = delays.select(bits) + delays.tree(math.ceil(inputs / 2))
        return replace(own, delay=choosing, latency=own.latency + 1, own_stage=False)
