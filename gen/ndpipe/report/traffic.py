"""What bounds a kernel's speed: its busiest region's II, or the beats that this needs of the bus.

The bus is taken to move a beat a cycle each way. DRAM shares that beat between the two.
"""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass

from ndpipe.ir import Access, IsolatedLoop, Kernel, Load, Loop, Op, Pattern, Store, is_global
from ndpipe.report.loops import built_ii
from ndpipe.schedule.masters import master_of
from ndpipe.schedule.result import Schedule
from ndpipe.schedule.units import Unit


@dataclass(frozen=True)
class Demand:
    """Of an innermost loop, or of a kernel that has no loop."""

    loop: IsolatedLoop | None
    ii: int
    beats: float
    """For each issue of one compute unit, in the busier direction of the busiest master."""
    lanes: int
    units: int

    @property
    def cycles(self) -> float:
        """For one iteration of one work-item."""
        return max(self.ii / self.units, self.beats) / self.lanes

    @property
    def lanes_fed(self) -> float | None:
        """How many lanes, of all compute units, the bus could keep busy; None for any number."""
        return self.lanes * self.ii / self.beats if self.beats else None


def beats_of(kernel: Kernel, op: Access, unit: Unit, beat: int) -> float:
    """For each request. Irregular addresses are taken to be spread evenly over all their reach."""
    address, slide = kernel.address(op), isinstance(op, Load) and op.slide
    whole, streamed = math.ceil(op.bytes / beat), (slide or op.lanes) * op.size
    if address.pattern is Pattern.STREAMING:
        return streamed / beat
    if address.pattern is Pattern.UNIFORM and not unit.uncached and not unit.writes:
        return 0
    if not unit.cache_bytes or isinstance(op, Store):
        return whole
    if address.pattern is Pattern.INTERLEAVED:
        return streamed / beat
    missed = max(1 - unit.cache_bytes / address.reach, 0)
    return whole * missed if address.pattern is Pattern.IRREGULAR else 0


def _seldom(kernel: Kernel, op: Access, loop: Loop) -> bool:
    """Whether it is a load that registers replace after the first iterations."""
    if not isinstance(op, Load):
        return False
    stays = kernel.address(op).strides.get(loop.number) == 0
    return stays or (op.opening is not None and not loop.hints.restarted)


def demands(schedule: Schedule) -> list[Demand]:
    signature, beat = schedule.kernel.signature, schedule.options.bus_bits // 8

    def demand(loop: IsolatedLoop | None, ops: list[Op]) -> Demand:
        beats = defaultdict[tuple[int, bool], float](float)
        for op in filter(is_global, ops):
            if loop is None or not _seldom(schedule.kernel, op, loop):
                way = master_of(signature, [op]), isinstance(op, Store)
                beats[way] += beats_of(schedule.kernel, op, schedule.unit_of[op], beat)
        ii = built_ii(schedule.loops[loop]).cycles if loop else 1
        return Demand(
            loop, ii, max(beats.values(), default=0), signature.simd, signature.working_units
        )

    leaves = (op for op in schedule.loops if all(not isinstance(o, Loop) for o in op.body))
    return [demand(op, op.body) for op in leaves] or [demand(None, schedule.kernel.body)]


def busiest(schedule: Schedule) -> Demand:
    """Trip counts are not known, so this is the one whose iteration takes longest."""
    return max(demands(schedule), key=lambda demand: (demand.cycles, demand.beats))
