"""The AXI4-Lite slave in front of the kernels' windows."""

from __future__ import annotations

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2, exact_log2

from ndpipe.hw.control.layout import WINDOW_BYTES, WORD_BYTES, Access

_WORD = slice(exact_log2(WORD_BYTES), exact_log2(WINDOW_BYTES))
_WINDOW = slice(exact_log2(WINDOW_BYTES), None)


def lite_signature(address_bits: int) -> wiring.Signature:
    """An AXI4-Lite master."""
    channels = {
        "aw": (Out, {"addr": address_bits}),
        "w": (Out, {"data": 32, "strb": WORD_BYTES}),
        "b": (In, {"resp": 2}),
        "ar": (Out, {"addr": address_bits}),
        "r": (In, {"data": 32, "resp": 2}),
    }
    members = {}
    for channel, (flow, fields) in channels.items():
        members |= {channel + name: flow(bits) for name, bits in (fields | {"valid": 1}).items()}
        members[channel + "ready"] = flow(1).flip()
    return wiring.Signature(members)


class LiteSlave(wiring.Component):
    """Serves one read and one write at a time. Every output comes from a register.

    A write has taken effect by the time its response is offered. Every response is OKAY: an address
    that holds nothing reads as 0 and ignores writes.
    """

    axi: Any
    windows: list[Any]

    def __init__(self, windows: int) -> None:
        address_bits = ceil_log2(WINDOW_BYTES * max(windows, 1))
        super().__init__(
            {"axi": In(lite_signature(address_bits)), "windows": Out(Access()).array(windows)}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        self._writes(m)
        self._reads(m)
        return m

    def _writes(self, m: Module) -> None:
        axi = self.axi
        word = Signal(_WORD.stop - _WORD.start, reset_less=True)
        value, strobe = Signal(32, reset_less=True), Signal(WORD_BYTES, reset_less=True)
        # AXI lets a slave wait for both the address and the data, and then take them together.
        offered, taking = Signal(), Signal()
        m.d.comb += [
            offered.eq(axi.awvalid & axi.wvalid & ~taking & ~axi.bvalid),
            axi.awready.eq(taking),
            axi.wready.eq(taking),
        ]
        m.d.sync += [taking.eq(offered), axi.bvalid.eq(taking | (axi.bvalid & ~axi.bready))]
        with m.If(offered):
            m.d.sync += [word.eq(axi.awaddr[_WORD]), value.eq(axi.wdata), strobe.eq(axi.wstrb)]
        for number, window in enumerate(self.windows):
            m.d.sync += window.write.eq(offered & (axi.awaddr[_WINDOW] == number))
            m.d.comb += [
                window.write_word.eq(word),
                window.write_data.eq(value),
                window.write_strobe.eq(strobe),
            ]

    def _reads(self, m: Module) -> None:
        axi = self.axi
        address = Signal(len(axi.araddr), reset_less=True)
        offered, fetching, fetched = Signal(), Signal(), Signal()
        m.d.comb += offered.eq(axi.arvalid & ~(axi.arready | fetching | fetched | axi.rvalid))
        m.d.sync += [
            axi.arready.eq(offered),
            fetching.eq(axi.arready),
            fetched.eq(fetching),
            axi.rvalid.eq(fetched | (axi.rvalid & ~axi.rready)),
        ]
        with m.If(offered):
            m.d.sync += address.eq(axi.araddr)
        with m.If(fetched):
            m.d.sync += axi.rdata.eq(0)
        for number, window in enumerate(self.windows):
            chosen = address[_WINDOW] == number
            m.d.comb += [window.read.eq(fetching & chosen), window.read_word.eq(address[_WORD])]
            with m.If(fetched & chosen):
                m.d.sync += axi.rdata.eq(window.read_data)
