"""Commits a kernel to its sizes, memories and load-store units, before any cycle is chosen."""

from __future__ import annotations

from typing import NamedTuple

from ndpipe.ir import Kernel, Memory, Op
from ndpipe.ir.sizes import Sizes
from ndpipe.options import BuildOptions
from ndpipe.passes.pipeline import checked, fit
from ndpipe.schedule.blocking import shorten_waits
from ndpipe.schedule.caches import Caches
from ndpipe.schedule.constraints import Constraints
from ndpipe.schedule.memories import OnChip, access_timings, plan_memories
from ndpipe.schedule.model import Timing
from ndpipe.schedule.multiplexing import multiplex
from ndpipe.schedule.occasional import lighten
from ndpipe.schedule.order import find_order
from ndpipe.schedule.units import Unit, plan_units


class Binding(NamedTuple):
    kernel: Kernel
    """In its last form: the scheduler only reads it."""
    sizes: Sizes
    memories: dict[Memory, OnChip]
    on_chip: dict[Op, Timing]
    constraints: Constraints
    units: list[Unit]


def bind(kernel: Kernel, options: BuildOptions, sizes: Sizes) -> Binding:
    kernel = fit(kernel, sizes, options)
    memories = plan_memories(kernel, sizes, options)
    on_chip = access_timings(kernel, memories, sizes, options.target.fabric.family)
    stall_free = {op: timing for op, timing in on_chip.items() if not timing.varies}
    caches = Caches(kernel, options, sizes)
    constraints = find_order(kernel, stall_free, caches)
    checked("order-accesses", kernel, options)
    units = multiplex(kernel, options, plan_units(kernel, options, constraints, caches))
    units = shorten_waits(kernel, options, sizes, constraints, caches, units)
    units = lighten(kernel, options, caches.demand, units)
    return Binding(kernel, sizes, memories, on_chip, constraints, units)
