"""Adding a design to a LiteX system. LiteX is an optional extra, so it is loaded only on a call."""

from __future__ import annotations

import os
from importlib.util import find_spec
from typing import Any

from ndpipe.errors import ToolError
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
    if not all(find_spec(package) for package in ("migen", "litex", "litedram")):
        raise ToolError("LiteX and LiteDRAM are not installed\nInstall the extra ndpipe[litex].")
    from ndpipe.host.litex_core import attach

    return attach(soc, design, directory, origin, name or design.interface.top, own_flush)
