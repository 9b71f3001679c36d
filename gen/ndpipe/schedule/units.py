"""The load-store units and channel ends of a kernel, and the operations that each serves."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from ndpipe.hw.atomics import Atomic, AtomicSite
from ndpipe.hw.channel import ChannelReader, ChannelWriter
from ndpipe.hw.memory import Load, SharedStore, Store
from ndpipe.hw.memory.cached import CachedLoad
from ndpipe.hw.memory.uniform import UniformLoad
from ndpipe.hw.memory.update import UpdateCache
from ndpipe.ir.ops import Kernel, Kind, Op, Pattern, walk
from ndpipe.options import BuildOptions
from ndpipe.passes.channels import ends
from ndpipe.schedule.blocks import Block, block, block_timing, bus_for
from ndpipe.schedule.caches import Cache, Caches, Refusal
from ndpipe.schedule.conflicts import is_global
from ndpipe.schedule.constraints import Constraints, Update
from ndpipe.schedule.memories import atomic_of
from ndpipe.schedule.model import Timing
from ndpipe.target import Delays

_SCATTERED = (Pattern.UNIFORM, Pattern.STRIDED, Pattern.IRREGULAR)
"""These make no long bursts, so longer queues would gain them nothing."""


@dataclass(frozen=True, eq=False)
class Unit:
    block: Block
    sites: list[Op]
    cache_bytes: int = 0
    watched: tuple[Op, ...] = ()
    """Other units' stores, which may change what its cache holds."""
    uncached: str = ""
    """Why it has no cache, if its pattern or the user asks for one."""

    @property
    def kind(self) -> Kind:
        return self.sites[0].kind

    @property
    def reads(self) -> bool:
        return self.kind is Kind.LOAD

    @property
    def writes(self) -> bool:
        return self.sites[-1].kind is Kind.STORE and not self.atomic

    @property
    def atomic(self) -> Atomic | None:
        """An atomic's unit reaches memory through its master's engine, and has no bus port."""
        return atomic_of(self.sites[0])

    def timing(self, op: Op, delays: Delays) -> Timing:
        if self.block.kind is UpdateCache and op.kind is Kind.STORE:
            shape = dict.fromkeys(("size", "alignment"), op.detail.bytes)
            return block_timing(block(Store, *self.block.args, **shape, acknowledged=True), delays)
        return block_timing(self.block, delays)


def plan_units(kernel: Kernel, options: BuildOptions, c: Constraints, caches: Caches) -> list[Unit]:
    accesses = [op for op in walk(kernel.body) if is_global(op)]
    kept = caches.for_loads([op for op in accesses if op.kind is Kind.LOAD and op not in c.updates])
    units: list[Unit] = []
    for op in accesses:
        choice = kept.get(op, Refusal(""))
        if op in c.updates:
            units += [_update_unit(c.updates[op], options, caches)] * (op.kind is Kind.LOAD)
        elif isinstance(choice, Cache):
            units.append(_keeping_unit(op, choice, options))
        elif op is (gang := c.gangs.get(op, [op]))[0]:
            units.append(replace(_memory_unit(gang, options, c), uncached=choice.reason))
    return units + [_channel_end(sites, c) for sites in ends(kernel.body).values()]


def _update_unit(update: Update, options: BuildOptions, caches: Caches) -> Unit:
    load, store, words = update
    made = block(UpdateCache, bus_for(options), size=load.detail.bytes, words=words)
    return Unit(made, [load, store], words * load.detail.bytes, tuple(caches.rivals(store)))


def _keeping_unit(op: Op, cache: Cache, options: BuildOptions) -> Unit:
    access, bus = op.detail, bus_for(options)
    shape: dict[str, Any] = {name: getattr(access, name) for name in ("size", "alignment", "lanes")}
    if not cache.lines:
        return Unit(block(UniformLoad, bus, **shape), [op])
    size = cache.lines * bus.beat_bytes
    shape |= {"lines": cache.lines, "watches": len(cache.watched), "ample": access.reach <= size}
    return Unit(block(CachedLoad, bus, **shape), [op], size, cache.watched)


def _memory_unit(sites: list[Op], options: BuildOptions, c: Constraints) -> Unit:
    op, bus = sites[0], bus_for(options)
    access = op.detail
    alignment = min(site.detail.alignment for site in sites)
    shape: dict[str, Any] = {"size": access.size, "alignment": alignment, "lanes": access.lanes}
    shape["streaming"] = any(site.detail.pattern not in _SCATTERED for site in sites)
    if atomic := atomic_of(op):
        made = block(AtomicSite, bus, atomic, acknowledged=op in c.acknowledged)
    elif op.kind is Kind.LOAD:
        shape["slide"] = access.slide
        made = block(Load, bus, **shape, volatile=access.volatile, speculative=access.speculative)
    elif len(sites) > 1:
        made = block(SharedStore, bus, len(sites), **shape, acknowledged=op in c.acknowledged)
    else:
        shape["constant"] = op.args[2].constant
        made = block(
            Store, bus, **shape, volatile=access.volatile, acknowledged=op in c.acknowledged
        )
    return Unit(made, sites)


def _channel_end(sites: list[Op], c: Constraints) -> Unit:
    kind = ChannelReader if sites[0].kind is Kind.RECEIVE else ChannelWriter
    leaders = list(dict.fromkeys(c.gangs[site][0] for site in sites))
    gangs = tuple(leaders.index(c.gangs[site][0]) for site in sites)
    blocking = tuple(site.detail.blocking for site in sites)
    return Unit(block(kind, 8 * sites[0].detail.size, blocking, gangs), sites)
