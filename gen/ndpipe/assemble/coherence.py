"""Empties each cache in time, and shows it the stores that may change what it holds."""

from __future__ import annotations

from functools import cache
from typing import Any

from amaranth import Cat, Module, Value

from ndpipe.assemble.context import Context, attach, label
from ndpipe.hw.memory.extent import Extent
from ndpipe.ir import Op
from ndpipe.schedule.blocks import bus_for


def keep_coherent(context: Context, m: Module, flush: Value) -> None:
    for planned in context.schedule.units:
        if "flush" in (unit := context.units[planned.sites[0]]).signature.members:
            enter = planned.emptied_by and context.controls[planned.emptied_by].enter
            m.d.comb += unit.flush.eq(flush | (enter.valid & enter.ready) if enter else flush)
    _watch_stores(context, m, flush)


def _watch_stores(context: Context, m: Module, flush: Value) -> None:
    @cache
    def pages_of(store: Op) -> Any:
        extent = context.library.make(Extent, bus_for(context.schedule.options))
        bursts = context.units[store].port.bursts
        m.d.comb += [
            extent.offered.eq(bursts.valid),
            extent.beat.eq(bursts.payload.beat),
            extent.flush.eq(flush),
        ]
        return attach(m, f"{label(store)}_extent", extent).pages

    for planned in (planned for planned in context.schedule.units if planned.watched):
        unit = context.units[planned.sites[0]]
        if planned.writes:
            responses = Cat(context.units[store].port.written for store in planned.watched)
            m.d.comb += unit.stale.eq(responses.any())
        else:
            for pages, store in zip(unit.written, planned.watched, strict=True):
                m.d.comb += pages.eq(pages_of(store))
