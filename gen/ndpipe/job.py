"""A launch as every engine sees it: checked, with its buffers placed and its arguments packed."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from ndpipe.errors import Location

Triple = tuple[int, int, int]

ENDLESS_HINT = "If a kernel is meant never to rest, endless=True (--endless) takes what there is."

Printf = Callable[[bytes, Sequence[bytes]], int]
"""One work-item's call of `printf`: takes the format and the other arguments, and gives the
call's value, 0 or -1. The format and the argument of a `%s` are their text, without the final
NUL. Any other argument is its little-endian bytes, as the call passes it."""


def discard_printed(format: bytes, values: Sequence[bytes]) -> int:
    """A `Printf` for a run whose text nobody wants."""
    return 0


@dataclass(frozen=True)
class Member:
    """One member of a struct: `count` things of `size` bytes each."""

    name: str
    offset: int
    size: int
    count: int = 1
    scalar: str | None = None
    """The NumPy type of a number, or of a vector's `lanes`."""
    lanes: int = 1
    members: tuple[Member, ...] = ()
    """Of a struct. A union or a pointer has neither these nor a `scalar`."""


@dataclass(frozen=True)
class NDRange:
    """The work-items of a launch. Dimensions beyond `work_dim` have size 1 and offset 0."""

    work_dim: int
    global_size: Triple
    local_size: Triple
    global_offset: Triple

    @property
    def num_groups(self) -> Triple:
        (x, y, z), (lx, ly, lz) = self.global_size, self.local_size
        return x // lx, y // ly, z // lz

    @property
    def work_items(self) -> int:
        return math.prod(self.global_size)


@dataclass(eq=False)
class Buffer:
    """A stretch of global memory. An engine updates `data` in place."""

    name: str
    """The argument that points into it, for messages."""
    address: int
    data: NDArray[np.uint8]
    resident: bool = False
    """It stays in the design's memory between jobs, and is copied only when the host asks."""
    counted: bool = False
    """Its first 64 bits count the bytes after them that are in use, and only those are fetched."""


@dataclass(frozen=True, eq=False)
class Job:
    kernel: str
    ndrange: NDRange
    args: tuple[bytes, ...]
    """Little-endian: a value's bytes, a pointer's address (0 is null), or a `__local` size."""
    buffers: tuple[Buffer, ...]
    background: bool = False
    """Nobody waits for it, and it may never finish. Its buffers stay mapped until the close."""
    areas: Mapping[str, bytes] = field(default_factory=dict[str, bytes])
    """For the hardware: the address of each of `scratch` and `printf` that the manifest asks for,
    packed like an argument. Both are among the `buffers`."""
    printf: Printf | None = None
    """For the model: where its calls of `printf` go."""
    read_only: frozenset[Buffer] = frozenset()
    """Those of the `buffers` that the kernel has no way to write."""


@dataclass(frozen=True)
class Finding:
    """Something wrong with a kernel that did not stop the model."""

    kind: str
    severity: str
    lines: tuple[int, ...]
    message: str


STRAY = "stray"
"""The kind of finding for a read outside its buffer whose value is not used."""

Cause = Literal["empty channel", "full channel", "loop", "other"]


@dataclass(frozen=True)
class Probe:
    """What one bit of the top module's `probe_waiting` wire means while it is set."""

    kernel: str
    location: Location
    what: str
    """Completes "<location>: ...", as in "the loop is still running". That of a blocked channel
    operation follows the kernel's name, as in "is waiting to read channel 'c'"."""
    on: Cause = "other"

    @property
    def on_channel(self) -> bool:
        return self.on in ("empty channel", "full channel")


@dataclass(frozen=True)
class Hardware:
    verilog: str
    probes: tuple[Probe, ...]


@dataclass(frozen=True)
class Outcome:
    """How a job went. The times count clock cycles since reset; the model has none."""

    started: int | None = None
    finished: int | None = None
    findings: tuple[Finding, ...] = ()


@dataclass(frozen=True)
class Forecast:
    """What the model has given by the time that all its kernels are blocked or poll in vain."""

    stream_bytes: int
    """All that the drained stream has given since reset."""
    buffers: Mapping[Buffer, NDArray[np.uint8]]
    """The content of those that background jobs write."""
    cycles: int
    """Hardware that is silent for this long has done the same work, whatever its results."""


class Engine(Protocol):
    """What runs jobs: the driver over a transport, or the model. `runtime.driver` explains each."""

    @property
    def complete(self) -> bool: ...
    @property
    def waited(self) -> int: ...
    def start(self, jobs: Sequence[Job], /) -> None: ...
    def done(self, job: Job, /) -> bool: ...
    def run_until(self, jobs: Sequence[Job], deadline: float, /) -> None: ...
    def wait(self, job: Job, /) -> Outcome: ...
    def copy_in(self, buffer: Buffer, start: int, end: int, /) -> None: ...
    def copy_out(self, buffer: Buffer, start: int, end: int, /) -> None: ...
    def free(self, buffer: Buffer, /) -> None: ...
    def feed(self, id: str, data: bytes, /) -> None: ...
    def unread(self, id: str, /) -> int: ...
    def drain(self, id: str, /) -> bytes: ...
    def settle(self) -> None: ...
    def close(self) -> None: ...
