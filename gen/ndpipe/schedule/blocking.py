"""Gives a cache of low latency to the loads of a loop that has one iteration under way.

Such a loop learns where to read next from what it has just read, as a merge, a decoder or a table
of states does. Bursts and misses in flight cannot help it.
"""

from __future__ import annotations

from collections.abc import Sequence

from ndpipe.hw import memory
from ndpipe.hw.fifo import BLOCK_RAM_ROWS, LUT_RAM_ROWS
from ndpipe.hw.memory.blocking import BlockingLoad
from ndpipe.hw.memory.cached import CachedLoad
from ndpipe.ir import (
    IsolatedLoop,
    Keep,
    Kernel,
    Load,
    Loop,
    Op,
    Pattern,
    Recall,
    Resume,
    Store,
    every,
    is_global,
    walk,
)
from ndpipe.ir.graph import cycles, postorder
from ndpipe.ir.sizes import Sizes
from ndpipe.options import BuildOptions
from ndpipe.passes.analyses.demand import USUAL_TRIPS
from ndpipe.schedule.blocks import block, bus_for
from ndpipe.schedule.caches import Caches
from ndpipe.schedule.constraints import Constraints
from ndpipe.schedule.demand import power_of_two
from ndpipe.schedule.initiation import one_at_a_time
from ndpipe.schedule.units import Unit

_LINE_BEATS = 8


def shorten_waits(
    kernel: Kernel,
    options: BuildOptions,
    sizes: Sizes,
    c: Constraints,
    caches: Caches,
    units: Sequence[Unit],
) -> list[Unit]:
    bus, quicker = bus_for(options), dict[Op, Unit]()
    for loop in every(IsolatedLoop, kernel.body):
        if kernel.single and _goes_singly(kernel, loop, sizes, c):
            awaited = _awaited(loop, c)
            waits = any(is_global(op) or isinstance(op, Loop) for op in awaited)
            for op in (op for op in loop.body if waits and isinstance(op, Load) and not op.memory):
                if unit := _unit(kernel, bus, c, caches, loop, op, awaited=op in awaited):
                    quicker[op] = unit
    plain = (memory.Load, CachedLoad)
    return [quicker.get(u.sites[0], u) if u.block.kind in plain else u for u in units]


def _goes_singly(kernel: Kernel, loop: Loop, sizes: Sizes, c: Constraints) -> bool:
    """Whether an iteration starts only once the last has reported, and has no long loop."""
    overlaps = loop.number in sizes.speculative | sizes.counted
    inner = (kernel.demands.get(op.number) for op in every(Loop, loop.body))
    long = any(demand and demand.trips >= USUAL_TRIPS for demand in inner)
    return not (overlaps or long) and one_at_a_time(loop, sizes.slots[loop.number], c)


def _awaited(loop: Loop, c: Constraints) -> set[Op]:
    """What the next iteration cannot start without."""
    keeps = {op.cell: op for op in loop.body if isinstance(op, Keep)}

    def before(op: Op) -> list[Op]:
        kept = [keeps[op.cell]] if isinstance(op, Recall) and op.cell in keeps else []
        return [*c.before(op), *kept]

    circular = (op for cycle in cycles(loop.body, before) if len(cycle) > 1 for op in cycle)
    slow = [op for op in circular if is_global(op) or isinstance(op, Loop)]
    reports = [op for op in loop.body if isinstance(op, Resume)]
    return set(postorder([*slow, *reports], before, set(loop.body)))


def _unit(
    kernel: Kernel,
    bus: memory.Bus,
    c: Constraints,
    caches: Caches,
    loop: IsolatedLoop,
    op: Load,
    *,
    awaited: bool,
) -> Unit | None:
    address, line_beats = kernel.address(op), min(_LINE_BEATS, bus.longest_burst)
    line, pattern = line_beats * bus.beat_bytes, address.pattern_in_order
    moves_on = pattern is Pattern.STREAMING or 0 < abs(address.strides.get(loop.number, 0)) < line
    returns = pattern in (Pattern.REPEATED, Pattern.IRREGULAR, Pattern.INTERLEAVED)
    if not (moves_on or (returns and awaited)) or not caches.is_left_to_us(op):
        return None
    if caches.demand.footprint(op).span > 1 or op.slide:
        return None
    watched, names = caches.earlier(op), op.buffers or frozenset[str]()
    # An earlier store to the same buffer is over when the loop starts, unless it is in the loop.
    afresh = any(names & (store.buffers or names) for store in watched)
    if afresh:
        watched = tuple(store for store in watched if _in_a_run(store, op, loop, c, caches))
        if not moves_on or any(names & (store.buffers or names) for store in watched):
            return None
    beats = BLOCK_RAM_ROWS if returns and not afresh else LUT_RAM_ROWS
    most = beats // _LINE_BEATS
    lines = max(min(most, power_of_two(address.reach // line + 1)), 2)
    shape = {"size": op.size, "alignment": op.alignment, "lanes": op.lanes}
    made = block(
        BlockingLoad, bus, **shape, lines=lines, line_beats=line_beats, watches=len(watched)
    )
    return Unit(made, [op], lines * line, watched, emptied_by=loop if afresh else None)


def _in_a_run(store: Store, load: Load, loop: Loop, c: Constraints, caches: Caches) -> bool:
    """Whether a store may change what a load reads, in one run of their loop."""
    inherited = any((d.older, d.newer) == (store, load) for d in c.dependences[loop.number])
    return store in walk(loop.body) and (inherited or caches.may_precede(store, load, loop))
