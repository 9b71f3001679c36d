"""What a launch has to do, however it is built. The model counts it, and a limit follows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from ndpipe.errors import Location
from ndpipe.job import NDRange


@dataclass(frozen=True)
class Costs:
    """What the model must know of a kernel's hardware to count its work."""

    loops: Mapping[Location, int]
    """Each loop that is not fully unrolled, and how many iterations it does at once."""
    latencies: Mapping[str, int]
    """By LLVM's opcode, the fewest cycles of an operator. Any other takes none."""
    beat_bytes: int
    memory_latency: int
    survey: bool = False
    """The model is to make a `Survey`, and not to count `Work`."""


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


@dataclass(frozen=True)
class Trips:
    """How often a loop of the source went round."""

    chances: int
    """Passes through the body around it, each of which entered it or skipped it."""
    runs: Mapping[int, int]
    """By number of iterations, from 1 up: the runs that had so many."""
    in_sets: Mapping[int, float]
    """By a number of lanes: the mean iterations of a set, which waits for its slowest."""

    def mean(self, width: int = 1) -> float:
        """The passes through a body of `width` iterations. One that is skipped still takes one."""
        passes = sum(runs * -(-trips // width) for trips, runs in self.runs.items())
        return (passes + max(self.chances - sum(self.runs.values()), 0)) / max(self.chances, 1)


@dataclass(frozen=True)
class Reuse:
    """What a global load or store of the source touched."""

    chance: float
    """That it takes place, in a pass through the body that holds it."""
    bytes: int
    """Of all its requests."""
    misses: tuple[float, ...]
    """The beats that it moves through a cache of 1, 2, 4... beats. The last is its footprint."""
    scattered: float
    """The share of its changes of beat that do not lead to a neighbour."""

    def missed(self, cache_beats: int) -> float:
        return self.misses[min(max(cache_beats, 1).bit_length(), len(self.misses)) - 1]


@dataclass(frozen=True)
class Survey:
    """What one launch did, from which its cycles on any design of the kernel are predicted."""

    ndrange: NDRange
    loops: Mapping[Location, Trips]
    accesses: Mapping[tuple[Location, bool], Reuse]
    """By place, and whether it writes."""
