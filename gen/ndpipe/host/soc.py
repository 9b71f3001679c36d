"""Adding a design to a LiteX system. LiteX is an optional extra, so it is loaded only on a call."""

from __future__ import annotations

import os
from typing import Any

from ndpipe.board import require_litex
from ndpipe.host.design import Design


def add_to_litex(
    soc: Any,
    design: Design,
    directory: str | os.PathLike[str],
    *,
    origin: int,
    name: str | None = None,
    own_flush: bool = False,
) -> Any:
    """Writes the design's files to `directory`, and attaches it to a `SoCCore` that has its SDRAM.

    The registers go at `origin` on the CPU's bus, and each AXI master gets a port of LiteDRAM, in
    which buffers have the CPU's addresses. `name` is that of the module, its region and its
    interrupt; by default the top module's. A CPU whose data cache LiteX cannot flush is refused,
    unless `own_flush` says that the firmware sees to that.

    Returns the module. Its `sinks` and `sources` are the `io` channels, as LiteX streams by ID.
    """
    require_litex()
    from ndpipe.board.core import attach

    manifest = design.interface
    return attach(
        soc, manifest, lambda: design.write(directory)[0], origin, name or manifest.top, own_flush
    )
