"""What the front end delivers: the unoptimised IR, and each kernel's signature."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ndpipe.errors import Location
from ndpipe.frontend.llvm import Attributes, Module
from ndpipe.job import Member, Triple
from ndpipe.options import Limits
from ndpipe.rtl import RtlLibrary

PIPE = "pipe"
"""The type of a pipe argument. It is a `__global` pointer that the kernel never uses."""


@dataclass(frozen=True)
class Argument:
    name: str
    kind: Literal["global", "constant", "local", "value"]
    type: str
    """As OpenCL C spells it, typedefs resolved: `uint`, `float4*`, `struct Route*`."""
    size: int
    """Bytes of the value, or of a pointer."""
    location: Location
    scalar: str | None
    """The NumPy type of the value or pointee, or of its vector's elements: `float32`, `uint8`.
    None for a struct, a union or `void`."""
    element_size: int
    """Bytes of the value or pointee; 1 for `void`."""
    alignment: int
    """Of the value or pointee."""
    restrict: bool = False
    access: Literal["none", "read", "write", "read_write"] = "none"
    """What the kernel may do through a pointer."""
    local_bytes: int | None = None
    """The most that a launch may give a `__local` pointer."""
    cache_bytes: int | None = None
    """From the attribute `ndpipe_cache`."""
    master: int = 0
    """The AXI master that a buffer is reached through, from `--bank`."""
    members: tuple[Member, ...] = ()
    """Of a value or pointee that is a struct."""


@dataclass(frozen=True)
class SpilledArray:
    """A private array that is kept in the scratch area."""

    number: int
    """Of the on-chip memory that it would have been."""
    name: str
    location: Location
    size: int
    """Rounded up to whole words of its widest access."""
    start: int
    """Its place among the bytes of one work-item."""
    word: int | None
    """The size of all its accesses, if they have but one. Work-items then interleave by it."""
    reason: str
    """Completes "it is spilled because"."""


@dataclass(frozen=True)
class Scratch:
    """What each slot of a kernel's scratch area holds."""

    arrays: tuple[SpilledArray, ...]
    bytes_per_item: int
    alignment: int
    address_bits: int
    tile: int
    """The copies, each for all SIMD lanes, that lie interleaved. A power of two."""


@dataclass(frozen=True)
class Printed:
    """One argument in a record of the printf buffer."""

    offset: int
    size: int
    text: bytes | None = None
    """For `%s`: the strings that it may be, each ending in NUL. The record holds an index."""


@dataclass(frozen=True)
class Record:
    """What a call of `printf` writes, after the number of its kind, which counts from 1."""

    format: bytes
    size: int
    args: tuple[Printed, ...]


@dataclass(frozen=True)
class Printing:
    records: tuple[Record, ...]
    address_bits: int


@dataclass(frozen=True)
class Signature:
    name: str
    location: Location
    args: tuple[Argument, ...]
    kind: Literal["ndrange", "task", "autorun"]
    reqd_work_group_size: Triple | None = None
    max_work_group_size: int | None = None
    """The most work-items that a group may have, where the hardware sets a bound."""
    default_group_bound: bool = False
    """No attribute gives that bound, so hardware for larger groups would be just as right."""
    declared_task: bool = False
    """An attribute says that the kernel is only ever launched as one work-item."""
    uses_global_offset: bool = True
    simd: int = 1
    simd_rows: int = 1
    compute_units: int = 1
    groups_in_flight: int | None = None
    """From the kernel's attribute; the build option is not folded in."""
    compute_shape: Triple = (1, 1, 1)
    """Of an autorun kernel: its `num_compute_units`, whose product is `compute_units`."""
    scratch: Scratch | None = None
    """This and `printing` are filled in on the way to a schedule, and not in the `Program`."""
    printing: Printing | None = None
    tables_from: int | None = None
    """Also filled in later. If a pointer may lead into a `__constant` argument or a `__constant`
    variable: the address from which on it means the variable."""
    rolled: tuple[tuple[Location, str], ...] = ()
    """Also filled in later: the loops whose `#pragma unroll N` is ignored, each with why."""
    asks_disjoint: bool = False
    """It runs faster when told that no two of its arguments overlap. The scheduler sets this."""

    @property
    def lane_shape(self) -> tuple[int, int]:
        """The SIMD lanes along X and along Y."""
        rows = min(self.simd_rows, self.simd)
        return self.simd // rows, rows

    @property
    def working_units(self) -> int:
        """The compute units among which one launch is shared."""
        return self.compute_units if self.kind == "ndrange" else 1

    @property
    def areas(self) -> dict[str, int]:
        """The buffers that the host adds to the arguments: the name and width of each register."""
        both = {"scratch": self.scratch, "printf": self.printing}
        return {name: area.address_bits for name, area in both.items() if area}


@dataclass(frozen=True)
class Channel:
    """A channel, or an array of them.

    In the IR it is a `__constant` byte, or an array of bytes of this shape. So a handle is a
    pointer into that variable, and its offset is the flat index.
    """

    name: str
    location: Location
    shape: tuple[int, ...]
    """Empty for a single channel."""
    size: int
    """Bytes of an element: C's `sizeof`."""
    type: str
    scalar: str | None
    """As for an `Argument`."""
    depth: int = 0
    """As declared; 0 if it was not."""
    io: str | None = None
    members: tuple[Member, ...] = ()


@dataclass(frozen=True)
class Program:
    source: Path
    text: str
    """The unoptimised IR, as text that `opt` takes. It has no annotations."""
    module: Module
    kernels: dict[str, Signature]
    """The kernels chosen for this build, in source order."""
    warnings: tuple[str, ...]
    limits: Limits
    memory_attributes: dict[Location, Attributes] = field(
        default_factory=dict[Location, Attributes]
    )
    """By `SourceVariable.location`, for each variable that has any."""
    channels: dict[str, Channel] = field(default_factory=dict[str, Channel])
    """Every channel of the file, by the name of its variable in the IR, in source order."""
    rtl: RtlLibrary = field(default_factory=RtlLibrary)
