"""The AXI4-Lite slave in front of the kernels' windows."""

from __future__ import annotations

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2, exact_log2

from ndpipe.hw.control.layout import WINDOW_BYTES, WORD_BYTES, Access
from ndpipe.hw.trees import union
from ndpipe.runtime.registers import control_bytes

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
    """Serves one read or write at a time. Every output comes from a register.

    A write has taken effect by the time its response is offered. Every response is OKAY: an address
    that holds nothing reads as 0 and ignores writes.
    """

    axi: Any
    windows: list[Any]

    def __init__(self, windows: int) -> None:
        address_bits = ceil_log2(control_bytes(windows))
        super().__init__(
            {"axi": In(lite_signature(address_bits)), "windows": Out(Access()).array(windows)}
        )

    def elaborate(self, platform: object) -> Module:
        m, axi = Module(), self.axi
        held, writes, reads = Signal(init=1), Signal(), Signal()
        # A set bit moves along `phase`. The request is taken only at the end, so it stands until
        # then and needs no copy.
        phase, writing = Signal(Access.LEAD + 1), Signal(reset_less=True)
        address = Signal(len(axi.awaddr), reset_less=True)
        # AXI lets a slave wait for both the address and the data, and then take them together.
        # Neither side starves, as the other goes while its response is on offer.
        m.d.comb += [
            writes.eq(axi.awvalid & axi.wvalid & ~axi.bvalid),
            reads.eq(axi.arvalid & ~axi.rvalid),
            axi.wready.eq(axi.awready),
        ]
        with m.If(~phase.any()):
            m.d.sync += [writing.eq(writes), address.eq(Mux(writes, axi.awaddr, axi.araddr))]
        will_write, will_read = phase[-2] & writing, phase[-2] & ~writing
        value, strobe = Signal(32), Signal(WORD_BYTES, reset_less=True)
        m.d.sync += [
            held.eq(Cat(window.hold for window in self.windows).any()),
            phase.eq(Cat(~phase.any() & ~held & (writes | reads), phase)),
            axi.awready.eq(will_write),
            axi.bvalid.eq(axi.awready | (axi.bvalid & ~axi.bready)),
            axi.arready.eq(will_read),
            axi.rvalid.eq(axi.arready | (axi.rvalid & ~axi.rready)),
            value.eq(Mux(will_write, axi.wdata, 0)),
            strobe.eq(axi.wstrb),
        ]
        with m.If(axi.arready):
            m.d.sync += axi.rdata.eq(union([window.read_data for window in self.windows]))
        for number, window in enumerate(self.windows):
            chosen = address[_WINDOW] == number
            m.d.sync += [window.write.eq(will_write & chosen), window.read.eq(will_read & chosen)]
            m.d.comb += [
                window.word.eq(address[_WORD]),
                window.write_data.eq(value),
                window.write_strobe.eq(strobe),
            ]
        return m
