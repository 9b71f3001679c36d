"""The load-store units and channel ends of a kernel, and the operations that each serves."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ndpipe.hw.channel import ChannelReader, ChannelWriter
from ndpipe.hw.memory import Load, SharedStore, Store
from ndpipe.ir.ops import Kernel, Kind, Op, walk
from ndpipe.options import BuildOptions
from ndpipe.passes.channels import ends
from ndpipe.schedule.blocks import Block, block, bus_for
from ndpipe.schedule.conflicts import is_global
from ndpipe.schedule.constraints import Constraints


@dataclass(frozen=True, eq=False)
class Unit:
    block: Block
    sites: list[Op]

    @property
    def kind(self) -> Kind:
        return self.sites[0].kind


def plan_units(kernel: Kernel, options: BuildOptions, c: Constraints) -> list[Unit]:
    gangs = (c.gangs.get(op, [op]) for op in walk(kernel.body) if is_global(op))
    units = [_memory_unit(gang, options, c) for gang in {g[0]: g for g in gangs}.values()]
    return units + [_channel_end(sites, c) for sites in ends(kernel.body).values()]


def _memory_unit(sites: list[Op], options: BuildOptions, c: Constraints) -> Unit:
    op, bus = sites[0], bus_for(options)
    access = op.detail
    alignment = min(site.detail.alignment for site in sites)
    shape: dict[str, Any] = {"size": access.size, "alignment": alignment, "lanes": access.lanes}
    if op.kind is Kind.LOAD:
        made = block(Load, bus, **shape, volatile=access.volatile, speculative=access.speculative)
    elif len(sites) > 1:
        made = block(SharedStore, bus, len(sites), **shape, acknowledged=op in c.acknowledged)
    else:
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
