"""A function that a user's Verilog module computes, as aoc's object manifest describes it."""

from __future__ import annotations

from dataclasses import dataclass, field

from ndpipe.errors import Location

SIGNALS = {
    **{"clock": "input", "resetn": "input", "ivalid": "input", "iready": "input"},
    **{"ovalid": "output", "oready": "output"},
}
"""The control ports. `iready` says that the result can be taken, and `oready` the arguments."""


@dataclass(frozen=True)
class Port:
    name: str
    width: int = 1
    role: str = ""
    """One of `SIGNALS`; empty for data."""


@dataclass(frozen=True)
class RtlFunction:
    name: str
    module: str
    location: Location
    """In the manifest."""
    controls: tuple[Port, ...]
    inputs: tuple[Port, ...]
    output: Port
    parameters: tuple[tuple[str, int], ...]
    latency: int
    """Exact if it is stall-free, and otherwise typical."""
    capacity: int
    stall_free: bool
    side_effects: bool

    def __str__(self) -> str:
        return self.name

    @property
    def is_operator(self) -> bool:
        """Whether it may compute in every cycle, wanted or not."""
        return self.stall_free and not self.side_effects


@dataclass(frozen=True)
class RtlLibrary:
    """What a program uses of its libraries."""

    functions: dict[str, RtlFunction] = field(default_factory=dict[str, RtlFunction])
    verilog: str = ""
    modules: tuple[str, ...] = ()
    """All that the Verilog defines."""
