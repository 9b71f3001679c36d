"""How often each part of a design runs, and what it moves over the bus."""

from __future__ import annotations

import math
from typing import NamedTuple

from ndpipe.hw.memory.element import ElementLoad, ElementStore
from ndpipe.ir import (
    Access,
    IsolatedLoop,
    Load,
    Loop,
    Op,
    Pattern,
    RegionDemand,
    Store,
    Transfer,
    every,
    is_global,
    walk,
)
from ndpipe.ir.bits import signed
from ndpipe.schedule.result import Schedule
from ndpipe.schedule.units import Unit
from ndpipe.work import Reuse, Survey

Region = IsolatedLoop | None
"""A loop's body, or the kernel's own."""

_PARTIAL_SUMS = 8
"""The trips of the loop that adds up those of a relaxed sum, which has the place of that sum's."""
_OPEN_BEATS = 1024
"""What a DRAM's open rows hold."""


class Traffic(NamedTuple):
    """For each pass through the access's region."""

    requests: float
    beats: float
    jumps: float = 0
    """The beats that are likely to need another row of a DRAM."""


class Counts:
    """Without a survey, loops make their usual trips, and patterns stand for the addresses."""

    def __init__(self, schedule: Schedule, survey: Survey | None) -> None:
        self._schedule, self._survey, self._kernel = schedule, survey, schedule.kernel
        self._beat = schedule.options.bus_bits // 8
        signature = schedule.kernel.signature
        self.group_items = self.groups = 1
        """The pipeline items of a group, and the groups of the busiest compute unit."""
        self.units: float = signature.working_units
        """How many times that unit's work is the whole."""
        if survey and not schedule.kernel.single:
            (x, y, z), (across, down) = survey.ndrange.local_size, signature.lane_shape
            groups = math.prod(survey.ndrange.num_groups)
            self.group_items = math.ceil(x / across) * math.ceil(y / down) * z
            self.groups = math.ceil(groups / self.units)
            self.units = groups / self.groups
        self.trips: dict[Op, float] = {}
        self.passes: dict[Region, float] = {}
        """Through each region of the busiest compute unit."""
        self.traffic: dict[Op, Traffic] = {}
        self._visit(None, self.groups * self.group_items)

    def ops(self, region: Region) -> list[Op]:
        return region.body if region else self._kernel.body

    def _visit(self, region: Region, passes: float) -> None:
        self.passes[region] = passes
        for op in self.ops(region):
            if isinstance(op, IsolatedLoop):
                self.trips[op] = self._trips(op)
                self._visit(op, passes * self.trips[op])
            elif is_global(op):
                self.traffic[op] = self._traffic(op, region)

    def _trips(self, loop: IsolatedLoop) -> float:
        if loop.hints.restarts:
            return 1
        namesakes = (other for other in self._schedule.loops if other.location == loop.location)
        if not _touches_data(loop) and any(map(_touches_data, namesakes)):
            return _PARTIAL_SUMS
        demand = self._kernel.demands.get(loop.number, RegionDemand())
        found = self._survey and loop.location and self._survey.loops.get(loop.location)
        if not (found or self._is_unseen(loop)):
            return 1
        if loop.surplus and loop.surplus.constant is not None:
            return max(signed(loop.surplus.constant, loop.surplus.width) + 2, 1)
        if not found:
            return demand.trips
        width = loop.hints.width
        lanes = min(self._kernel.signature.simd, max(found.in_sets))
        trips = max(found.mean(width), found.in_sets.get(lanes, 0) / width)
        # A loop that a pass has added may have the place of another, but has its own count.
        return demand.trips if 1 < demand.trips == demand.fewest_trips < trips / 2 else trips

    def _traffic(self, op: Access, region: Region) -> Traffic:
        unit, passes = self._schedule.unit_of[op], self.passes[region]
        if isinstance(op, Load) and region and self._is_seldom(op, region):
            once = bool(self._survey) / self.trips[region]
            return Traffic(once, once * self._guessed(op))
        if not self._survey or op.spilled or self._is_unseen(op):
            return Traffic(1, self._guessed(op))
        if not (reuse := op.location and self._survey.accesses.get((op.location, _writes(op)))):
            return Traffic(0, 0)
        requests = min(reuse.chance * op.lanes, 1)
        cache = 0 if isinstance(op, Store) else unit.cache_bytes // self._beat
        # Each compute unit's cache fetches the same data again.
        missed = reuse.missed(cache) / passes / (1 if cache else self.units)
        beats = min(self._most(op, reuse, cache) * requests, missed)
        if cache and unit.writes and unit.buffer_beats:  # it fetches each word by itself
            beats = min(requests, missed * self._beat / op.bytes)
        # The runs of a single work-item's loop may take turns, which the survey's did not.
        turns = self._kernel.single and region and self._schedule.loops[region].contexts > 1
        if not cache and (turns or self._kernel.address(op).pattern is Pattern.UNIFORM):
            beats = self._guessed(op) * requests
        if lacks_bursts(unit):
            beats = requests * slices(unit)
        far = max(1 - _OPEN_BEATS / reuse.misses[-1], 0)
        return Traffic(requests, beats, beats * reuse.scattered * far)

    def _most(self, op: Access, reuse: Reuse, cache: int) -> float:
        """The beats of one request, if it shares no byte with another."""
        fresh, whole = self._fresh(op), math.ceil(op.bytes / self._beat)
        if not cache and self._kernel.address(op).pattern is not Pattern.STREAMING:
            return whole
        # Rows that are short or start within a beat move more than they use.
        wasted = max(reuse.missed(cache) * self._beat / reuse.bytes, 1)
        return min(fresh * wasted, whole + (op.lanes > 1))

    def _fresh(self, op: Access) -> float:
        slide = isinstance(op, Load) and op.slide
        return (slide or op.lanes) * op.size / self._beat

    def _guessed(self, op: Access) -> float:
        """Irregular addresses are taken to be spread evenly over all their reach."""
        unit, address = self._schedule.unit_of[op], self._kernel.address(op)
        whole = math.ceil(op.bytes / self._beat)
        if address.pattern is Pattern.STREAMING:
            return self._fresh(op)
        if address.pattern is Pattern.UNIFORM and not unit.uncached and not unit.writes:
            return 0
        if not unit.cache_bytes or isinstance(op, Store):
            return whole
        if address.pattern is Pattern.INTERLEAVED:
            return self._fresh(op)
        missed = max(1 - unit.cache_bytes / address.reach, 0)
        return whole * missed if address.pattern is Pattern.IRREGULAR else 0

    def _is_unseen(self, op: Op) -> bool:
        """Whether the survey cannot know it. What fills a copy of a buffer has that one's place."""
        own = (argument.location for argument in self._kernel.signature.args)
        return not self._survey or not op.location or op.location in own

    def _is_seldom(self, op: Load, loop: Loop) -> bool:
        """Whether registers replace the load after the first iterations."""
        stays = self._kernel.address(op).strides.get(loop.number) == 0
        if stays and self._survey:  # A store beside it keeps it from being replaced.
            stays = not any(is_global(each) for each in every(Store, loop.body))
        return stays or (op.opening is not None and not loop.hints.restarted)


def lacks_bursts(unit: Unit) -> bool:
    """Whether it spends a beat on each request or slice, even where the last one had the data."""
    return not {ElementLoad, ElementStore}.isdisjoint([unit.block.kind, *unit.block.args[:1]])


def slices(unit: Unit) -> int:
    op, piece = unit.sites[0], dict(unit.block.keywords).get("piece")
    return op.bytes // piece if piece and is_global(op) else 1


def _touches_data(loop: Loop) -> bool:
    return any(isinstance(op, Access | Transfer) for op in walk(loop.body))


def _writes(op: Access) -> bool:
    return isinstance(op, Store)
