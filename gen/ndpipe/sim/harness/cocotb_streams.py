"""The far ends of a design's AXI4-Stream ports under cocotb, for cocotb_board.py."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import cocotb
from cocotb.triggers import RisingEdge
from cocotbext.axi import AxiStreamBus, AxiStreamSink, AxiStreamSource

RULE = "the design broke an AXI4 rule: "


class Streams:
    """cocotbext-axi's sources and sinks by port, and the handshake checks that they lack."""

    def __init__(
        self, dut: Any, streams: Sequence[Mapping[str, Any]], links: Mapping[str, str]
    ) -> None:
        self.models: dict[str, Any] = {}
        self.fed = 0
        """Beats that the design has taken from the host."""
        self.fault: str | None = None
        self._dut = dut
        self._links = links
        self._widths = {stream["port"]: stream["bytes"] for stream in streams}
        self._inputs = [stream["port"] for stream in streams if stream["direction"] == "in"]
        self._outputs = [port for port in self._widths if port not in self._inputs]
        for port, width in self._widths.items():
            dut[f"{port}_tvalid" if port in self._inputs else f"{port}_tready"].value = 0
            if len(dut[f"{port}_tdata"]) != 8 * width:
                self.fault = f"{port}_tdata is not {8 * width} bits wide"

    def attach(self) -> None:
        """Starts the models. The design is in reset, and has had a clock edge."""
        dut = self._dut
        for port in self._widths:
            model = AxiStreamSource if port in self._inputs else AxiStreamSink
            # As one lane, a beat is one number, which is far quicker than a byte at a time.
            self.models[port] = model(AxiStreamBus.from_prefix(dut, port), dut.ap_clk, byte_lanes=1)
        for port in self._outputs:
            if dut[f"{port}_tvalid"].value != 0:
                self._object(f"{port}_tvalid is high during reset")
            cocotb.start_soon(self._check(port))
        for port in self._inputs:
            if port not in self._links.values():
                cocotb.start_soon(self._count(self.models[port].bus))
        for output, input_ in self._links.items():
            cocotb.start_soon(self._forward(self.models[output], self.models[input_]))

    def feed(self, port: str, data: bytes) -> None:
        width = self._widths[port]
        starts = range(0, len(data), width)
        if beats := [int.from_bytes(data[at : at + width], "little") for at in starts]:
            self.models[port].send_nowait(beats)

    def take(self, port: str) -> bytes:
        beats = self.models[port].read_nowait()
        return b"".join(beat.to_bytes(self._widths[port], "little") for beat in beats)

    async def _forward(self, sink: Any, source: Any) -> None:
        while True:
            await source.send(await sink.read())

    async def _count(self, bus: Any) -> None:
        edge = RisingEdge(self._dut.ap_clk)
        while True:
            if bus.tvalid.value != 1:
                await RisingEdge(bus.tvalid)
            await edge
            self.fed += bool(bus.tvalid.value and bus.tready.value)

    async def _check(self, port: str) -> None:
        """An offer must stand, unchanged, until it is taken."""
        bus, edge = self.models[port].bus, RisingEdge(self._dut.ap_clk)
        held = None
        while True:
            if held is None and bus.tvalid.value != 1:
                await RisingEdge(bus.tvalid)
            await edge
            valid, data = bus.tvalid.value, bus.tdata.value
            if held is not None and not valid:
                self._object(f"{port}_tvalid fell before {port}_tready came")
            elif held is not None and data != held:
                self._object(f"{port}_tdata changed while waiting for {port}_tready")
            held = data if valid and not bus.tready.value else None

    def _object(self, what: str) -> None:
        self.fault = self.fault or RULE + what
