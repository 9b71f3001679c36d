"""Puts the driver over the transport that a device's settings name."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from ndpipe.host.settings import Settings

if TYPE_CHECKING:
    from ndpipe.host.built import Built
    from ndpipe.runtime.board_transport import BoardTransport
    from ndpipe.runtime.driver import Driver


def simulated(built: Built, settings: Settings, connect: Mapping[str, str]) -> Driver:
    from ndpipe import sim
    from ndpipe.sim.latency import check_latencies

    check_latencies(built.rtl)
    hardware = built.hardware(profile=settings.profile)
    return sim.open_engine(
        settings.engine,
        verilog=hardware.verilog,
        manifest=built.manifest,
        probes=hardware.probes,
        memory=settings.memory,
        seed=int(settings.seed),
        waves=None if settings.waves is None else Path(settings.waves),
        max_cycles=settings.max_cycles and int(settings.max_cycles),
        connect=connect,
    )


def reach_board(built: Built, settings: Settings) -> BoardTransport:
    from ndpipe.runtime.board_transport import BoardTransport
    from ndpipe.runtime.link import open_wire

    verilog, top = built.hardware().verilog, built.manifest.top
    if settings.link is not None:
        return BoardTransport(open_wire(settings.link), verilog, top)
    from ndpipe.board import simulation

    wire = simulation.open_wire(built.manifest, verilog)
    return BoardTransport(wire, verilog, top, simulation.WAIT_SECONDS)


def on_board(built: Built, settings: Settings, transport: BoardTransport) -> Driver:
    from ndpipe.runtime.driver import Driver

    return Driver(transport, built.manifest, (), settings.max_cycles and int(settings.max_cycles))
