"""What a launch has to do, however it is built. The model counts it, and a limit follows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from ndpipe.errors import Location


@dataclass(frozen=True)
class Costs:
    """What the model must know of a kernel's hardware to count its work."""

    loops: Mapping[Location, int]
    """Each loop that is not fully unrolled, and how many iterations it does at once."""
    latencies: Mapping[str, int]
    """By LLVM's opcode, the fewest cycles of an operator. Any other takes none."""
    beat_bytes: int
    memory_latency: int


@dataclass(frozen=True)
class Work:
    passes: int
    """Through the busiest body, for each copy of it that lanes, units and unrolling make."""
    loop: Location | None
    """None if that body is the kernel's own."""
    transfers: int
    """At the busiest end of a channel."""
    transfer: Location | None
    read_beats: Counter[int]
    """By AXI master: the beats that it reads before it has written them, each counted once."""
    write_beats: Counter[int]
    chain: int
    """The cycles along the longest chain of values that are each computed from the last."""
