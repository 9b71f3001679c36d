"""Everything that decides how a simulation goes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ndpipe.runtime.manifest import Manifest

PROBE_WIRES = (
    "probe_moves",
    "probe_retired",
    "probe_transfers",
    "probe_waiting",
    "probe_profile_*",
    "probe_read_*",
)


@dataclass(frozen=True)
class Rtl:
    """All that the build of a simulator depends on."""

    verilog: str
    top: str
    trace: str | None = None


@dataclass(frozen=True)
class Setup:
    verilog: str
    manifest: Manifest
    memory: str
    seed: int
    waves: Path | None
    connect: Mapping[str, str]
    """From the ID of an output stream to that of the input stream which it feeds."""

    @property
    def links(self) -> dict[str, str]:
        """`connect`, by the names of the ports."""
        stream = self.manifest.stream
        return {stream(a, "out").port: stream(b, "in").port for a, b in self.connect.items()}

    @property
    def top(self) -> str:
        return self.manifest.top

    @property
    def rtl(self) -> Rtl:
        return Rtl(self.verilog, self.top, self.trace)

    @property
    def trace(self) -> str | None:
        """The format of the waves, `vcd` or `fst`, if any are wanted."""
        return self.waves.suffix[1:].lower() if self.waves else None
