"""A board's system as Verilog for a simulator, with models in place of its PLLs and PHYs."""

# Migen and LiteX have no types.
# pyright: basic, reportOperatorIssue=false, reportAttributeAccessIssue=false
# pyright: reportArgumentType=false

from __future__ import annotations

import io
import re
from contextlib import redirect_stdout
from typing import Any

from litedram import modules
from litedram.phy.model import SDRAMPHYModel
from litex.build.generic_platform import Pins, Subsignal
from litex.build.io import CRG
from litex.build.sim import SimPlatform
from litex.soc.integration.soc_core import SoCCore
from litex.soc.interconnect import stream
from migen import Module

from ndpipe.board import system
from ndpipe.runtime.manifest import Manifest
from ndpipe.target.boards import Board

TOP = "ndpipe_system"
_DDR3_ROWS = 2048
"""The fewest that leave it the address pin A10. A whole chip would take long to clear."""
_WIRE = {"sink_valid": 1, "sink_data": 8, "source_valid": 1, "source_data": 8}
_READ_MEMORY = re.compile(r'\$readmemh\("([^"]+)", (\w+)\);')


class _BytePhy(Module):
    """Stands for a UART, and moves whole bytes."""

    def __init__(self, pads: Any) -> None:
        self.source, self.sink = stream.Endpoint([("data", 8)]), stream.Endpoint([("data", 8)])
        self.comb += [
            self.source.valid.eq(pads.sink_valid),
            self.source.data.eq(pads.sink_data),
            pads.source_valid.eq(self.sink.valid),
            pads.source_data.eq(self.sink.data),
            self.sink.ready.eq(1),
        ]


def generate(manifest: Manifest, verilog: str, board: Board, address: int | None) -> str:
    """With an IPv4 `address` its link is Ethernet, and otherwise serial."""
    pins: list[Any] = [(name, 0, Pins(1)) for name in ("sys_clk", "sys_rst", "core_clk")]
    pins += [("wire", 0, *(Subsignal(name, Pins(bits)) for name, bits in _WIRE.items()))]
    with system.quietly(), redirect_stdout(io.StringIO()):
        platform, hertz = SimPlatform("sim", pins), int(board.system_mhz * 1e6)
        soc: Any = SoCCore(platform, hertz, **system.WITHOUT_CPU)
        soc.crg = CRG(platform.request("sys_clk"), platform.request("sys_rst"))
        _add_dram(soc, board, hertz)
        clock, pads = platform.request("core_clk"), platform.request("wire")
        soc.accelerator = system.Accelerator(soc, manifest, clock, masks=board.dram.masks)
        if address is None:
            system.add_serial_link(soc, _BytePhy(pads))
        else:
            from liteeth.phy.model import LiteEthPHYModel

            system.add_udp_link(soc, LiteEthPHYModel(pads), address)
        system.finish(soc, manifest, verilog, board.name, manifest.clock_mhz or board.clock_mhz)
        generated = platform.get_verilog(soc, name=TOP)

    def inlined(found: re.Match[str]) -> str:
        words = enumerate(generated.data_files[found[1]].split())
        return " ".join(f"{found[2]}[{index}] = 'h{word};" for index, word in words)

    return _READ_MEMORY.sub(inlined, re.sub(r"//.*", "", generated.main_source))


def _add_dram(soc: Any, board: Board, hertz: int) -> None:
    kind, rate = getattr(modules, board.dram.module), "1:1"
    if kind.memtype == "DDR3":
        # The model has four phases where the ECP5's PHY has two, and as many bits a cycle.
        kind, rate = type(kind.__name__, (kind,), {"nrows": _DDR3_ROWS}), "1:4"
    module = kind(hertz, rate)
    granularity = 8 if board.dram.masks else 0
    soc.phy = SDRAMPHYModel(
        module, data_width=board.dram.bits, clk_freq=hertz, we_granularity=granularity
    )
    soc.add_sdram("sdram", soc.phy, module, origin=0x4000_0000, l2_cache_size=0)
