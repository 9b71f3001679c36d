"""A design's Verilog as a LiteX module, joined to a system's bus, LiteDRAM and interrupts."""

# Migen and LiteX have no types.
# pyright: basic

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from litedram.frontend.axi import LiteDRAMAXI2Native
from litex.soc.integration.soc import SoCRegion
from litex.soc.interconnect.axi import AXIInterface, AXILiteInterface
from litex.soc.interconnect.stream import Endpoint
from migen import ClockSignal, Instance, Module, ResetSignal, Signal

from ndpipe.errors import OptionError
from ndpipe.host.design import Design
from ndpipe.options import BUS_WIDTHS

_PORT = re.compile(r"^ *(input|output) (?:\[(\d+):0\] )?(\w+);", re.MULTILINE)
_AXI_SIGNAL = re.compile(r"(aw|ar|w|b|r)(\w+)")
_CONTROL = "s_axi_control"
_CONTROLLER_STAGES = 4
"""Commands that a bank of LiteDRAM may hold beyond its queue and the PHY's latency."""


def attach(
    soc: Any, design: Design, directory: str | os.PathLike[str], origin: int, name: str
) -> Core:
    manifest = design.manifest
    _check(soc, manifest["bus_bits"], name)
    verilog = next(path for path in design.write(directory) if path.suffix == ".v")
    core = Core(manifest, verilog.read_text(encoding="utf-8"), soc.bus.address_width)
    if origin % core.control_bytes:
        raise OptionError(
            f"the origin {origin:#x} is not a multiple of {core.control_bytes:#x}, "
            "the size of the design's registers"
        )
    soc.add_module(name=name, module=core)
    soc.platform.add_source(str(verilog))
    soc.bus.add_slave(name, core.control, SoCRegion(origin, core.control_bytes, cached=False))
    for master in core.masters:
        soc.submodules += _bridge(soc, master)
    if soc.irq.enabled:
        soc.irq.add(name, use_loc_if_exists=True)
    return core


def _check(soc: Any, bus_bits: int, name: str) -> None:
    if not hasattr(soc, "sdram") or "main_ram" not in soc.bus.regions:
        raise OptionError("the system has no LiteDRAM\nCall soc.add_sdram('sdram', ...) first.")
    if hasattr(soc, name) or name in soc.bus.regions:
        raise OptionError(f"the system already has a '{name}'\nGive the design another `name`.")
    # To widen a port, LiteDRAM gathers beats, and takes a write's data before it has sent its
    # command. The response, and so a kernel's done, could then come before the write.
    native = soc.sdram.crossbar.controller.data_width
    if bus_bits % native:
        fitting = [bits for bits in BUS_WIDTHS if bits % native == 0]
        raise OptionError(
            f"the design's bus has {bus_bits} bits, which is no multiple of LiteDRAM's {native}"
            + (f"\nBuild it with --bus-bits={fitting[0]}." if fitting else "")
        )


def _bridge(soc: Any, master: AXIInterface) -> LiteDRAMAXI2Native:
    """Straight to the controller, as a way through the system's bus would split every burst."""
    crossbar = soc.sdram.crossbar
    # With less room than the controller has commands, reads would idle, and the bridge's queue of
    # write IDs, which nothing guards, could overflow.
    latency = max(crossbar.read_latency, crossbar.write_latency)
    depth = 1 << (crossbar.cmd_buffer_depth + latency + _CONTROLLER_STAGES).bit_length()
    return LiteDRAMAXI2Native(
        master,
        crossbar.get_port(data_width=master.data_width),
        w_buffer_depth=depth,
        r_buffer_depth=depth,
        base_address=soc.bus.regions["main_ram"].origin,
    )


class Core(Module):
    """The Verilog's ports as LiteX interfaces, in the clock domain `sys`."""

    specials: Any

    def __init__(self, manifest: Mapping[str, Any], verilog: str, system_address_bits: int) -> None:
        ports = _ports(verilog, manifest["top"])
        self.control = AXILiteInterface(address_width=system_address_bits)
        self.control_bytes = 1 << ports[f"{_CONTROL}_araddr"][1]
        self.masters = [
            AXIInterface(
                manifest["bus_bits"], manifest["address_bits"], id_width=ports[f"{name}_arid"][1]
            )
            for name in manifest["masters"]
        ]
        # LiteX takes a module's interrupt from here. An EventManager would only add an enable.
        self.ev = SimpleNamespace(irq=Signal())
        self.sinks: dict[str, Endpoint] = {}
        self.sources: dict[str, Endpoint] = {}

        wires = {"ap_clk": ClockSignal(), "ap_rst_n": ~ResetSignal(), "interrupt": self.ev.irq}
        for stream in manifest["streams"]:
            end = Endpoint([("data", 8 * stream["bytes"])])
            (self.sinks if stream["direction"] == "in" else self.sources)[stream["id"]] = end
            for signal in ("data", "valid", "ready"):
                wires[f"{stream['port']}_t{signal}"] = getattr(end, signal)
        buses = {_CONTROL: self.control} | dict(zip(manifest["masters"], self.masters, strict=True))
        for port in ports.keys() - wires.keys():
            wires[port] = _axi_wire(buses, port, ports[port][1])
        connections = {f"{flow}_{port}": wires[port] for port, (flow, _) in ports.items()}
        self.specials += Instance(manifest["top"], **connections)


def _ports(verilog: str, top: str) -> dict[str, tuple[str, int]]:
    """The direction, `i` or `o`, and the width of each port of the top module."""
    start = verilog.index(f"\nmodule {top}(")
    found = _PORT.findall(verilog, start, verilog.index("\nendmodule", start))
    return {name: (flow[0], int(high or 0) + 1) for flow, high, name in found}


def _axi_wire(buses: Mapping[str, Any], port: str, bits: int) -> Any:
    bus, _, signal = port.rpartition("_")
    _, channel, field, _ = _AXI_SIGNAL.split(signal)
    wire = getattr(getattr(buses[bus], channel), field)
    # The system's addresses are wider than the control port's.
    return wire if len(wire) == bits else wire[:bits]
