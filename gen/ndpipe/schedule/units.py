"""The load-store units and channel ends of a kernel, and the operations that each serves."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ndpipe.hw import atomics, memory
from ndpipe.hw.channel import ChannelReader, ChannelWriter
from ndpipe.hw.memory.cached import CachedLoad
from ndpipe.hw.memory.uniform import UniformLoad
from ndpipe.hw.memory.update import UpdateCache
from ndpipe.ir import Access, Kernel, Load, Op, Pattern, Receive, Store, Transfer, is_global, walk
from ndpipe.options import BuildOptions
from ndpipe.passes.channels import ends
from ndpipe.schedule.blocks import Block, block, block_timing, bus_for
from ndpipe.schedule.caches import Cache, Caches, Refusal
from ndpipe.schedule.constraints import Constraints, Update
from ndpipe.schedule.memories import atomic_of
from ndpipe.schedule.model import Timing
from ndpipe.target import Delays

_SCATTERED = (Pattern.UNIFORM, Pattern.STRIDED, Pattern.IRREGULAR)
"""These make no long bursts, so longer queues would gain them nothing."""


@dataclass(frozen=True, eq=False)
class Unit:
    block: Block
    sites: Sequence[Access | Transfer]
    cache_bytes: int = 0
    watched: tuple[Store, ...] = ()
    """Other units' stores, which may change what its cache holds."""
    uncached: str = ""
    """Why it has no cache, if its pattern or the user asks for one."""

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
                block(memory.Store, *self.block.args, **shape, acknowledged=True), delays
            )
        return block_timing(self.block, delays)


def plan_units(kernel: Kernel, options: BuildOptions, c: Constraints, caches: Caches) -> list[Unit]:
    accesses = [op for op in walk(kernel.body) if is_global(op)]
    kept = caches.for_loads([op for op in accesses if isinstance(op, Load) and op not in c.updates])
    units: list[Unit] = []
    for op in accesses:
        choice = kept.get(op, Refusal("")) if isinstance(op, Load) else Refusal("")
        if op in c.updates:
            units += [_update_unit(c.updates[op], options, caches)] * (isinstance(op, Load))
        elif isinstance(choice, Cache):
            units.append(_keeping_unit(kernel, op, choice, options))
        elif op is (port_group := c.port_groups.get(op, [op]))[0]:
            units.append(
                replace(
                    _memory_unit(kernel, list(filter(is_global, port_group)), options, c),
                    uncached=choice.reason,
                )
            )
    return units + [_channel_end(sites, c) for sites in ends(kernel.body).values()]


def _update_unit(update: Update, options: BuildOptions, caches: Caches) -> Unit:
    load, store, words = update
    made = block(UpdateCache, bus_for(options), size=load.bytes, words=words)
    return Unit(made, [load, store], words * load.bytes, tuple(caches.rivals(store)))


def _keeping_unit(kernel: Kernel, op: Access, cache: Cache, options: BuildOptions) -> Unit:
    access, bus = op, bus_for(options)
    shape: dict[str, Any] = {name: getattr(access, name) for name in ("size", "alignment", "lanes")}
    if not cache.lines:
        return Unit(block(UniformLoad, bus, **shape), [op])
    size = cache.lines * bus.beat_bytes
    shape |= {
        "lines": cache.lines,
        "watches": len(cache.watched),
        "ample": kernel.address(op).reach <= size,
    }
    return Unit(block(CachedLoad, bus, **shape), [op], size, cache.watched)


def _memory_unit(
    kernel: Kernel, sites: list[Access], options: BuildOptions, c: Constraints
) -> Unit:
    op, bus = sites[0], bus_for(options)
    access = op
    alignment = min(site.alignment for site in sites)
    shape: dict[str, Any] = {"size": access.size, "alignment": alignment, "lanes": access.lanes}
    shape["streaming"] = any(kernel.address(site).pattern not in _SCATTERED for site in sites)
    if atomic := atomic_of(op):
        made = block(atomics.AtomicSite, bus, atomic, acknowledged=op in c.acknowledged)
    elif isinstance(op, Load):
        shape["slide"] = op.slide
        made = block(
            memory.Load, bus, **shape, volatile=access.volatile, speculative=op.speculative
        )
    elif len(sites) > 1:
        made = block(
            memory.SharedStore, bus, len(sites), **shape, acknowledged=op in c.acknowledged
        )
    else:
        assert isinstance(op, Store)
        shape["constant"] = op.data.constant
        made = block(
            memory.Store, bus, **shape, volatile=access.volatile, acknowledged=op in c.acknowledged
        )
    return Unit(made, sites)


def _channel_end(sites: list[Transfer], c: Constraints) -> Unit:
    kind = ChannelReader if isinstance(sites[0], Receive) else ChannelWriter
    leaders = list(dict.fromkeys(c.port_groups[site][0] for site in sites))
    port_groups = tuple(leaders.index(c.port_groups[site][0]) for site in sites)
    blocking = tuple(site.blocking for site in sites)
    return Unit(block(kind, 8 * sites[0].size, blocking, port_groups), sites)
