"""How often each global access runs, and so how much its unit must hold. It decides speed alone."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from ndpipe.hw.atomics import AtomicEngine
from ndpipe.hw.fifo import BLOCK_RAM_ROWS, LUT_RAM_ROWS
from ndpipe.hw.memory import LONG_BURST_BEATS, Bus
from ndpipe.hw.memory.bursts import GATHERED
from ndpipe.hw.memory.footprint import Footprint
from ndpipe.hw.memory.load import FEWEST_BEATS
from ndpipe.ir import (
    Access,
    Atomic,
    Equal,
    Kernel,
    Load,
    Loop,
    Op,
    Pattern,
    Position,
    Store,
    Transfer,
    conjuncts,
    gathers_group,
    is_global,
    walk,
)
from ndpipe.ir.bits import sources

_USUAL_TRIPS = 8
"""What is assumed of every loop. With fewer, the accesses around it may hold it up a little."""
_MANY = 1 << 16
"""Stands for a number of items or trips that only the launch decides."""
_SCATTERED = (Pattern.UNIFORM, Pattern.STRIDED, Pattern.IRREGULAR)
"""These seldom make long bursts."""
_CROWD = 8
"""Stores whose short queues together still make a batch for a DRAM."""
_NARROWEST_PART = 4
"""In bytes. A RAM block is no cheaper for narrower words."""
_MOST_SERIAL_LANES = 5
"""A stencil's load with more would lose too many cycles at each new row."""


def power_of_two(least: float) -> int:
    return 1 << max(math.ceil(least) - 1, 0).bit_length()


class Demand:
    """An access in an innermost loop, or in a kernel with none, may run in every cycle."""

    def __init__(self, kernel: Kernel, bus: Bus) -> None:
        self.kernel, self._bus = kernel, bus
        self._rates: dict[Access, float] = {}
        self._beside: dict[Access, list[Access]] = {}
        self._depths: dict[Access, int] = {}
        ops = list(walk(kernel.body))
        self._in_groups = any(map(gathers_group, ops))
        self._requests: dict[Access, int] = {}
        """In a whole launch."""
        self._visit(kernel.body, 0, 1 if kernel.single else _MANY)
        self._copies = kernel.signature.compute_units
        # A kernel with a channel runs at the same time as another, which may store too.
        rivals = self._copies * (2 if any(isinstance(op, Transfer) for op in ops) else 1)
        stores = (rate for op, rate in self._rates.items() if not isinstance(op, Load))
        self._stores_a_cycle = power_of_two(rivals * sum(stores) - 2 / _USUAL_TRIPS)

    def _visit(self, region: Sequence[Op], depth: int, visits: int) -> float:
        """Returns the most items that pass through the region in a cycle."""
        loops = (op for op in region if isinstance(op, Loop))
        inner = (self._visit(op.body, depth + 1, visits * self._trips(op)) for op in loops)
        rate = min((rate / _USUAL_TRIPS for rate in inner), default=1.0)
        accesses = [op for op in region if is_global(op)]
        for op in accesses:
            self._rates[op] = 0 if self.kernel.single and not depth else rate
            self._rates[op] /= 2 * _USUAL_TRIPS if self._is_rare(op) else 1
            self._beside[op], self._depths[op], self._requests[op] = accesses, depth, visits
        return rate

    def _trips(self, loop: Loop) -> int:
        known = self.kernel.demands.get(loop.number)
        return known.trips if known and known.trips == known.fewest_trips > 1 else _MANY

    def _is_rare(self, op: Access) -> bool:
        """Whether a store is for one work-item of many, as under `if (get_local_id(0) == 0)`."""
        tests = (flag for flag in conjuncts(op.enable) if isinstance(flag, Equal))
        ids = (any(isinstance(value, Position) for value in sources(test.args)) for test in tests)
        return type(op) is Store and not self.kernel.single and any(ids)

    def is_busy(self, op: Access) -> bool:
        return self._rates[op] == 1

    def streams(self, op: Access) -> bool:
        return self.kernel.address(op).pattern not in _SCATTERED

    def is_crowded(self, op: Access) -> bool:
        """Whether a store is one of so many scattered ones that each gets few turns on the bus."""
        stores = (each for each in self._beside[op] if type(each) is Store)
        scattered = [each for each in stores if not self.streams(each) and self.is_busy(each)]
        return op in scattered and len(scattered) >= _CROWD

    def holds_up_a_group(self, op: Load) -> bool:
        """Whether a group waits for several streams, which need bursts to share the bus."""
        loads = (each for each in self._beside[op] if isinstance(each, Load) and self.streams(each))
        return self._in_groups and sum(each.lanes for each in loads) > 1

    def loads_beside(self, op: Access) -> int:
        """The global loads of its region, itself among them."""
        return sum(isinstance(each, Load) for each in self._beside[op])

    def makes_bursts(self, op: Access) -> bool:
        """Whether a stream's requests come close enough together to share bursts."""
        return self.streams(op) and self._rates[op] * _USUAL_TRIPS >= 1

    def footprint(self, op: Access) -> Footprint:
        slide = op.slide if isinstance(op, Load) else 0
        return Footprint(self._bus, op.size, op.alignment, op.lanes, self.streams(op), slide)

    def _beats(self, op: Access) -> float:
        """For each request."""
        footprint = self.footprint(op)
        return footprint.stride / self._bus.beat_bytes if footprint.streaming else footprint.span

    def of_load(self, op: Load) -> dict[str, Any]:
        """The sizes of its unit."""
        # The runs of a single work-item's inner loop take turns, so its addresses often jump.
        steady = not self.kernel.single or self._depths[op] < 2
        serial = not self.is_busy(op) or (steady and op.lanes <= _MOST_SERIAL_LANES)
        return self._queues(op) | {"serial": serial}

    def _queues(self, op: Load) -> dict[str, Any]:
        bus, footprint = self._bus, self.footprint(op)
        if not self.is_busy(op):
            # Behind a barrier, a whole group may wait for these few requests.
            often = self._rates[op] and (self._in_groups or not footprint.streaming)
            beats = max(power_of_two(bus.latency if often else bus.latency / 2), FEWEST_BEATS)
            if footprint.streaming:
                return {"beats": beats, "tags": LUT_RAM_ROWS, "bursts": 1}
            return {"beats": beats, "tags": beats}
        loads = [each for each in self._beside[op] if isinstance(each, Load)]
        # It has its share of the bus, if the loads beside it would need more than all.
        needed = self._copies * sum(self._beats(each) for each in loads if self.streams(each))
        if not footprint.streaming:
            depth = bus.in_flight // (2 if len(loads) * self._copies > 3 else 1)
            # Requests that fall through memory share beats, but make no runs of tags.
            sharing = footprint.per_beat if self.kernel.address(op).advances else 1
            return {"beats": depth, "tags": min(depth * sharing, max(depth, BLOCK_RAM_ROWS))}
        # A DRAM wants batches: one gathers while one is on its way and a third is used.
        beats = power_of_two(4 * bus.in_flight * self._beats(op) / max(needed, 1))
        beats = min(max(beats, bus.in_flight // 2), 2 * bus.in_flight)
        if bus.outstanding:
            beats = max(beats, 4 * min(self.burst_beats, LONG_BURST_BEATS))
        if footprint.stride > bus.beat_bytes:  # each step of a request is a tag of its own
            return {"beats": beats, "tags": beats}
        regular = footprint.span == 1 or footprint.slide or footprint.stride == bus.beat_bytes
        tags = bus.in_flight // (1 if not regular else 4 if needed > 1 else 2)
        # Work-items that go round a loop are too few to gather batches, so each burst must be long.
        circling = self._depths[op] and not self.kernel.single
        gathered = GATHERED * (2 if circling else 1)
        # A burst is first gathered and then used, which shows where there are only one or two.
        gathered = min(gathered, max(power_of_two(self._requests[op] / 4), GATHERED // 4))
        return {"beats": beats, "tags": tags, "gathered": gathered}

    @property
    def burst_beats(self) -> int:
        """The length at which the few bursts that the memory takes at a time keep it busy."""
        bus = self._bus
        return power_of_two(2 * bus.latency / bus.outstanding) if bus.outstanding else 1

    @property
    def atomic_slots(self) -> int:
        """The words that the kernel's atomics work on at a time."""
        atomics = [op for op in self._rates if isinstance(op, Atomic)]
        uniform = all(self.kernel.address(op).pattern is Pattern.UNIFORM for op in atomics)
        if uniform and len({op.address for op in atomics}) == 1:
            return 1
        rate = self._copies * sum(self._rates[op] for op in atomics)
        return AtomicEngine.CAPACITY if rate > 2 / _USUAL_TRIPS else LUT_RAM_ROWS

    def of_store(self, sites: Sequence[Access], *, awaited: bool) -> dict[str, Any]:
        """The `width`, `depth` and `bursts` of the unit of these stores.

        All stores share the bus's one entry a cycle, so their entries are as narrow as that allows.
        """
        op, bus = sites[0], self._bus
        footprint = self.footprint(op)
        scattered = len(sites) > 1 or not footprint.streaming
        width = max(footprint.pitch, _NARROWEST_PART)
        if not self.is_busy(op):
            # Work-items leave an innermost loop in waves, which a DRAM wants in long bursts.
            waves = (
                self._rates[op] * _USUAL_TRIPS == 1 and not scattered and width <= _NARROWEST_PART
            )
            return {"width": width, "depth": BLOCK_RAM_ROWS if waves else LUT_RAM_ROWS} | (
                {} if scattered or waves else {"bursts": 1}
            )
        if scattered:
            # A DRAM changes row and direction for each batch, however short its bursts.
            return {"width": width, "depth": 2 * bus.in_flight, "bursts": 2 * bus.in_flight}
        if isinstance(op, Store) and op.data.constant is not None:
            return {"depth": bus.in_flight}
        # Entries that come as fast as they leave never catch up, which delays every response.
        hurried = 2 if awaited and self.kernel.single else 1
        if any(isinstance(each, Atomic) for each in self._beside[op]):
            hurried = 4  # An atomic holds its slot while its write waits behind this burst.
        width = max(width, footprint.pitch * max(self._stores_a_cycle, hurried))
        return {"width": width, "depth": max(BLOCK_RAM_ROWS, 2 * bus.in_flight)}
