"""Tells caches which addresses a kernel's own stores may have changed."""

from __future__ import annotations

from typing import Any

from amaranth import Module, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ndpipe.hw.memory.bus import Bus
from ndpipe.hw.memory.logic import register

_PAGE_BITS = 12
"""No AXI burst leaves its page."""


def page_of(bus: Bus, beat: Value) -> Value:
    return beat[_PAGE_BITS - bus.offset_bits :]


def pages(bus: Bus) -> data.StructLayout:
    """A range of pages, which is empty while `lowest` is above `highest`."""
    return data.StructLayout(dict.fromkeys(("lowest", "highest"), bus.address_bits - _PAGE_BITS))


class Extent(wiring.Component):
    """The smallest range of pages that holds every burst offered since `flush`.

    It only grows, so a cache that never trusts a line inside it needs to drop none. It follows a
    burst by two cycles, which is sooner than any load can follow that burst's response.
    """

    offered: Signal
    beat: Signal
    flush: Signal
    pages: Any

    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        super().__init__(
            {
                "offered": In(1),
                "beat": In(bus.beat_bits),
                "flush": In(1),
                "pages": Out(pages(bus), init={"lowest": (1 << bus.address_bits - _PAGE_BITS) - 1}),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        lowest, highest = self.pages.lowest, self.pages.highest
        offered, page = Signal(), register(len(lowest), "page")
        m.d.sync += [offered.eq(self.offered & ~self.flush), page.eq(page_of(self._bus, self.beat))]
        with m.If(offered & (page < lowest)):
            m.d.sync += lowest.eq(page)
        with m.If(offered & (page > highest)):
            m.d.sync += highest.eq(page)
        with m.If(self.flush):
            m.d.sync += [lowest.eq(-1), highest.eq(0)]
        return m
