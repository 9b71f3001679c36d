"""Gives the caller's arrays their places in the device's address space."""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ndpipe.errors import LaunchError
from ndpipe.job import Buffer
from ndpipe.runtime.manifest import Argument

BOUNDARY = 64 * 1024
"""Buffers start on multiples of this, with at least this much unmapped before each."""
_WIDE_GAP = 613 * BOUNDARY
"""What lies unmapped between buffers while there is room, so that a store far past one buffer does
not land in the next. A prime number of boundaries is no likely multiple of an array's size."""
_SPREAD_BYTES = 1 << 30
"""Wide gaps are left only below this address, which keeps the rest whole for a large buffer."""
_ROM_ADDRESSES = 8 << 20
"""The top of the address space, where a `__constant` pointer means a variable on the chip."""


@dataclass(frozen=True, eq=False)
class View:
    """A contiguous array, as one pointer argument of one launch."""

    kernel: str
    argument: Argument
    array: NDArray[Any]
    resident: Region | None = None
    """Where it lies already, if it is the host's copy of a `DeviceBuffer`."""

    @cached_property
    def start(self) -> int:
        """Where the array is in the host's memory, which is how overlaps are found."""
        return self.array.__array_interface__["data"][0]

    @property
    def end(self) -> int:
        return self.start + self.array.nbytes

    @property
    def raw(self) -> NDArray[np.uint8]:
        return self.array.reshape(-1).view(np.uint8)

    @property
    def written(self) -> bool:
        return self.argument.written

    def overlaps(self, other: View) -> bool:
        same = self.resident is other.resident
        return same and max(self.start, other.start) < min(self.end, other.end)

    @property
    def likeness(self) -> Hashable:
        return self.start, self.end, self.argument.master, self.written

    def __str__(self) -> str:
        return f"argument '{self.argument.name}' of {self.kernel}"


@dataclass(eq=False)
class Region:
    """The device's copy of some arrays that overlap, or of one that stands alone."""

    host_start: int
    buffer: Buffer
    shadow: Buffer
    """The model's copy in a checked run; otherwise `buffer` again."""
    freed: bool = False
    """A resident region goes once it is freed and has no holders."""
    unchecked: dict[tuple[int, int], View] = field(default_factory=dict[tuple[int, int], View])
    """By extent: the views of launches that have been waited for, while another may still write."""
    _alike: dict[Hashable, dict[View, None]] = field(
        default_factory=dict[Hashable, dict[View, None]]
    )

    @property
    def holders(self) -> list[View]:
        """The views of launches that have not been waited for.

        Of those that are alike it has only the latest, so that a long queue costs nothing.
        """
        return [next(reversed(views)) for views in self._alike.values()]

    def hold(self, view: View) -> None:
        self._alike.setdefault(view.likeness, {})[view] = None

    def release(self, view: View) -> None:
        del self._alike[view.likeness][view]
        if not self._alike[view.likeness]:
            del self._alike[view.likeness]

    def is_changing(self, at_rest: Container[View]) -> bool:
        """Whether a launch may still write it."""
        views = (view for alike in self._alike.values() for view in alike)
        return any(view.written and view not in at_rest for view in views)

    def address_of(self, view: View) -> int:
        return self.buffer.address + self.span(view)[0]

    def bytes_of(self, view: View, *, shadow: bool = False) -> NDArray[np.uint8]:
        return (self.shadow if shadow else self.buffer).data[slice(*self.span(view))]

    def span(self, view: View) -> tuple[int, int]:
        """NumPy gives an empty array any address, so an empty view is put at the start."""
        start = view.start - self.host_start if view.array.nbytes else 0
        return start, start + view.array.nbytes


class AddressSpace:
    """The regions that running launches hold, and the resident ones."""

    def __init__(
        self,
        *,
        address_bits: int,
        buffer_offset: int,
        shadowed: bool,
        dram: Callable[[], range] | None = None,
    ) -> None:
        """`dram` gives a board's addresses. It is first called when something is placed."""
        self._dram = dram
        self._address_bits = address_bits
        self._end = (1 << address_bits) - _ROM_ADDRESSES
        self._buffer_offset = buffer_offset
        self._shadowed = shadowed
        self._regions: list[Region] = []
        self._residents: dict[Region, None] = {}
        self._reserved: list[Buffer] = []

    def hold(self, views: Sequence[View]) -> dict[View, Region]:
        """Copies the views in, except those already held. If it fails, nothing is held."""
        regions = list(self._regions)
        placed: dict[View, Region] = {}
        arrays = [view for view in views if view.resident is None]
        # In the order of the arguments, so that addresses do not depend on the host's allocator.
        for group in overlapping(arrays):
            region = self._holding(group)
            if region is None:
                region = self._copy_in(sorted(group, key=arrays.index), regions)
                regions.append(region)
            placed |= dict.fromkeys(group, region)
        placed |= {view: self._home(view, view.resident) for view in views if view.resident}
        for view, region in placed.items():
            _check_alignment(view, region, self._buffer_offset)
            _check_master(view, [*region.holders, *(v for v in placed if placed[v] is region)])
        for view, region in placed.items():
            region.hold(view)
            if view.resident:
                region.buffer.name = region.shadow.name = view.argument.name
        self._regions = regions
        return placed

    def release(self, placed: dict[View, Region]) -> None:
        for view, region in placed.items():
            region.release(view)
        self._regions = [region for region in self._regions if region.holders]

    def add_resident(self, data: NDArray[np.uint8]) -> Region:
        address = self._place("the buffer", data.size, self._regions, self._buffer_offset)
        buffer = Buffer("buffer", address, data, resident=True)
        shadow = replace(buffer, data=data.copy()) if self._shadowed else buffer
        region = Region(data.__array_interface__["data"][0], buffer, shadow)
        self._residents[region] = None
        return region

    def remove_resident(self, region: Region) -> None:
        self._residents.pop(region, None)

    def _home(self, view: View, region: Region) -> Region:
        if region.freed:
            raise LaunchError(f"{view} is given a buffer that has been freed")
        if region not in self._residents:
            raise LaunchError(f"{view} is given a buffer of another device")
        return region

    def reserve(self, name: str, size: int) -> Buffer:
        """Zeroed memory that stands for no array of the caller's."""
        address = self._place(f"the {name}", size, self._regions)
        self._reserved.append(Buffer(name, address, np.zeros(size, np.uint8)))
        return self._reserved[-1]

    def free(self, reserved: Buffer) -> None:
        self._reserved.remove(reserved)

    def _place(self, what: str, size: int, regions: list[Region], lead: int = 0) -> int:
        taken = [*self._reserved, *(region.buffer for region in (*regions, *self._residents))]
        taken.sort(key=lambda buffer: buffer.address)
        if self._dram:
            dram = self._dram()
            address = _first_gap(taken, lead + size, BOUNDARY, dram.start) + lead
            if address + size > dram.stop:
                raise LaunchError(
                    f"{what} ({size} bytes) does not fit in the board's {len(dram) >> 20} MiB of "
                    f"DRAM, beside {sum(buffer.data.size for buffer in taken)} bytes of others"
                )
            return address
        address = _first_gap(taken, lead + size, _WIDE_GAP) + lead
        if address > _SPREAD_BYTES or address + size > self._end:
            address = _first_gap(taken, lead + size, BOUNDARY) + lead
        if address + size > self._end:
            raise LaunchError(
                f"{what} ({size} bytes) does not fit in the "
                f"{self._address_bits}-bit address space\n"
                "Use smaller buffers, or build with --address-bits=64."
            )
        return address

    def _holding(self, group: list[View]) -> Region | None:
        start, end = _extent(group)
        for region in self._regions:
            for held in overlapping(region.holders):
                held_start, held_end = _extent(held)
                if max(start, held_start) >= min(end, held_end):
                    continue
                if held_start <= start and end <= held_end:
                    return region
                raise LaunchError(
                    f"{group[0]} overlaps {held[0]}, which a running launch holds, "
                    "and reaches beyond it\n"
                    "Wait for that launch first, or start the two together."
                )
        return None

    def _copy_in(self, group: list[View], regions: list[Region]) -> Region:
        start, end = _extent(group)
        # A view of bytes may begin the group anywhere, so the strictest view decides the phase.
        strictest = max(group, key=lambda view: view.argument.alignment)
        lead = self._buffer_offset + (start - strictest.start) % strictest.argument.alignment
        address = self._place(str(group[0]), end - start, regions, lead)
        data = np.empty(end - start, np.uint8)
        for view in group:
            data[view.start - start : view.end - start] = view.raw
        name = "/".join(dict.fromkeys(view.argument.name for view in group))
        buffer = Buffer(name, address, data)
        shadow = Buffer(name, address, data.copy()) if self._shadowed else buffer
        return Region(start, buffer, shadow)


def overlapping(views: Sequence[View]) -> list[list[View]]:
    """Groups views that share bytes, directly or through others. An empty view shares none.

    A group is in the order of addresses. Those differ between runs, so groups keep the given one.
    """
    groups: list[list[View]] = []
    empty: list[list[View]] = []
    end = 0
    for view in sorted(views, key=lambda view: view.start):
        if view.start == view.end:
            empty.append([view])
            continue
        if view.start >= end:
            groups.append([])
        groups[-1].append(view)
        end = max(end, view.end)
    return sorted(groups + empty, key=lambda group: min(map(views.index, group)))


def _extent(group: list[View]) -> tuple[int, int]:
    return min(view.start for view in group), max(view.end for view in group)


def _first_gap(taken: list[Buffer], size: int, gap: int, origin: int = 0) -> int:
    """The lowest boundary with `gap` bytes free on both sides. `taken` is in order."""
    boundary = origin + gap
    for buffer in taken:
        if boundary + size + gap <= buffer.address:
            break
        end = buffer.address + buffer.data.size
        boundary = end + -end % BOUNDARY + gap
    return boundary


def _check_alignment(view: View, region: Region, buffer_offset: int) -> None:
    alignment = view.argument.alignment
    if region.address_of(view) % alignment == 0:
        return
    if buffer_offset % alignment:
        cause = f"buffer_offset={buffer_offset} is not a multiple of that"
    elif view.resident:
        cause = "its offset in the device's buffer is not a multiple of that"
    else:
        cause = "it overlaps another argument at a distance that is not a multiple of that"
    raise LaunchError(f"{view} must be aligned to {alignment} bytes, but {cause}")


def _check_master(view: View, others: list[View]) -> None:
    """Masters may lead to different memories, which can only share what nobody writes."""
    for other in others:
        ours, theirs = view.argument.bank, other.argument.bank
        if view.overlaps(other) and ours != theirs and (view.written or other.written):
            raise LaunchError(
                f"{view} is in bank {ours} and {other} in bank {theirs}, "
                "but they share a buffer that is written\n"
                "Give each an array of its own, or put both in one bank with --bank."
            )
