"""The load-store units and channel ends of a kernel, and the operations that each serves."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ndpipe.hw import atomics, memory
from ndpipe.hw.channel import ChannelReader, ChannelWriter
from ndpipe.hw.fifo import Fifo
from ndpipe.hw.memory.blocking import BlockingLoad
from ndpipe.hw.memory.cached import CachedLoad
from ndpipe.hw.memory.uniform import UniformLoad
from ndpipe.hw.memory.update import UpdateCache
from ndpipe.ir import Access, Kernel, Load, Op, Receive, Store, Transfer, is_global, walk
from ndpipe.options import BuildOptions
from ndpipe.passes.channels import ends
from ndpipe.schedule.blocks import Block, block, block_timing, bus_for
from ndpipe.schedule.caches import Cache, Caches, Refusal
from ndpipe.schedule.constraints import Constraints, Update
from ndpipe.schedule.demand import Demand
from ndpipe.schedule.memories import atomic_of
from ndpipe.schedule.model import Timing
from ndpipe.target import Delays


@dataclass(frozen=True, eq=False)
class Unit:
    block: Block
    sites: Sequence[Access | Transfer]
    cache_bytes: int = 0
    watched: tuple[Store, ...] = ()
    """Other units' stores, which may change what its cache holds."""
    uncached: str = ""
    """Why it has no cache, if its pattern or the user asks for one."""
    buffer_beats: int = 0
    """Its share of its master's buffer for read data."""
    atomic_slots: int = 0
    """What it wants of its master's engine for atomics."""
    offsets: tuple[Op, ...] = ()
    """For sites in lockstep: what its block needs to find all their addresses from the first."""
    emptied_by: Op | None = None
    """The loop whose every start empties its cache."""

    @property
    def kind(self) -> type[Access | Transfer]:
        return type(self.sites[0])

    @property
    def reads(self) -> bool:
        return self.kind is Load

    @property
    def writes(self) -> bool:
        return isinstance(self.sites[-1], Store) and not self.atomic

    @property
    def atomic(self) -> atomics.Atomic | None:
        """An atomic's unit reaches memory through its master's engine, and has no bus port."""
        return atomic_of(self.sites[0])

    def timing(self, op: Op, delays: Delays) -> Timing:
        if self.block.kind is UpdateCache and isinstance(op, Store):
            shape = dict.fromkeys(("size", "alignment"), op.bytes)
            return block_timing(
                block(memory.Store, *self.block.args, **shape, acknowledged=True, width=op.bytes),
                delays,
            )
        timing = block_timing(self.block, delays)
        if self.block.kind is BlockingLoad:  # Its requests have no FIFO to pass.
            return replace(timing, latency=timing.latency - Fifo.LATENCY)
        return timing


def plan_units(kernel: Kernel, options: BuildOptions, c: Constraints, caches: Caches) -> list[Unit]:
    accesses, bus = [op for op in walk(kernel.body) if is_global(op)], bus_for(options)
    kept = caches.for_loads([op for op in accesses if isinstance(op, Load) and op not in c.updates])
    units: list[Unit] = []
    for op in accesses:
        choice = kept.get(op, Refusal("")) if isinstance(op, Load) else Refusal("")
        if op in c.updates:
            units += [_update_unit(c.updates[op], bus, caches)] * isinstance(op, Load)
        elif isinstance(choice, Cache):
            units.append(_keeping_unit(kernel, op, choice, bus))
        elif op is (port_group := c.port_groups.get(op, [op]))[0]:
            unit = _memory_unit(list(filter(is_global, port_group)), bus, c, caches.demand)
            units.append(replace(unit, uncached=choice.reason))
    return units + [_channel_end(sites, c) for sites in ends(kernel.body).values()]


def _update_unit(update: Update, bus: memory.Bus, caches: Caches) -> Unit:
    load, store, words = update
    lines = caches.update_lines(load)
    made = block(UpdateCache, bus, size=load.bytes, words=words, lines=lines)
    watched, beats = tuple(caches.rivals(store)), 0 if lines else bus.in_flight
    return Unit(made, [load, store], words * load.bytes, watched, buffer_beats=beats)


def _keeping_unit(kernel: Kernel, op: Access, cache: Cache, bus: memory.Bus) -> Unit:
    shape: dict[str, Any] = {"size": op.size, "alignment": op.alignment, "lanes": op.lanes}
    if not cache.lines:
        return Unit(block(UniformLoad, bus, **shape), [op])
    size = cache.lines * cache.line_beats * bus.beat_bytes
    shape |= {"lines": cache.lines, "line_beats": cache.line_beats, "steps": cache.steps}
    shape |= {"watches": len(cache.watched), "ample": kernel.address(op).reach <= size}
    return Unit(
        block(CachedLoad, bus, **shape, staggered=cache.staggered), [op], size, cache.watched
    )


def _memory_unit(sites: list[Access], bus: memory.Bus, c: Constraints, demand: Demand) -> Unit:
    op, acknowledged = sites[0], sites[0] in c.acknowledged
    if atomic := atomic_of(op):
        made = block(atomics.AtomicSite, bus, atomic, acknowledged=acknowledged)
        return Unit(made, sites, atomic_slots=demand.atomic_slots)
    alignment = min(site.alignment for site in sites)
    shape: dict[str, Any] = {"size": op.size, "alignment": alignment, "lanes": op.lanes}
    shape["streaming"] = any(map(demand.streams, sites))
    # A volatile access joins a burst only if no two of its requests can fall together.
    alone = op.volatile and not demand.kernel.address(op).advances
    if isinstance(op, Load):
        shape |= demand.of_load(op) | {"slide": op.slide, "speculative": op.speculative}
        made = block(memory.Load, bus, **shape, volatile=alone)
        return Unit(made, sites, buffer_beats=shape["beats"])
    shape |= demand.of_store(sites, awaited=acknowledged) | {"acknowledged": acknowledged}
    if len(sites) > 1:
        return Unit(block(memory.SharedStore, bus, len(sites), **shape), sites)
    assert isinstance(op, Store)
    made = block(memory.Store, bus, **shape, volatile=alone, constant=op.data.constant)
    return Unit(made, sites)


def _channel_end(sites: list[Transfer], c: Constraints) -> Unit:
    kind = ChannelReader if isinstance(sites[0], Receive) else ChannelWriter
    leaders = list(dict.fromkeys(c.port_groups[site][0] for site in sites))
    port_groups = tuple(leaders.index(c.port_groups[site][0]) for site in sites)
    blocking = tuple(site.blocking for site in sites)
    return Unit(block(kind, 8 * sites[0].size, blocking, port_groups), sites)
