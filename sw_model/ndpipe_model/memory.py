"""All the memory of a launch, and the checks on every access to it."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from ndpipe.frontend.llvm import Space
from ndpipe_model.flat import NULL, UNKNOWN, Region, Site
from ndpipe_model.items import Items
from ndpipe_model.words import Word, any_of, first, mask, where

_SCALARS = {
    size: struct.Struct(f"<{code}") for size, code in zip((1, 2, 4, 8), "BHIQ", strict=True)
}
_SHARED = (Space.GLOBAL, Space.CONSTANT)
_NULL_PAGE = 4096
"""An address below this that is in no buffer is taken for an offset from a null pointer."""


class Memory:
    """One array of bytes that holds every region, with its copies for one batch.

    Every access finds its bytes through `_locate`, so that is the place to watch them from.
    """

    def __init__(
        self, regions: Sequence[Region], items: Items, groups: int, pointer_bits: int
    ) -> None:
        self._regions = regions
        # __global sorts first, so a buffer that is also passed as __constant counts as writable.
        self._by_space = sorted(enumerate(regions), key=lambda each: each[1].space)
        self._items = items
        self._mask = mask(pointer_bits)
        self._rows: Any = []
        """For each region, what `_locate` needs of it. `_table` is the same, to index by arrays."""
        counts = {"one": 1, "group": groups, "item": groups * items.group_size}
        starts: dict[object, int] = {}
        end = 0
        for number, region in enumerate(regions):
            # Arguments that point into one buffer have a region each, over the same bytes.
            start = starts.setdefault(
                id(region.contents) if len(region.contents) else (number,), end
            )
            end = max(end, start + region.size * counts[region.copies])
            strides = (region.size * (region.copies == each) for each in ("item", "group"))
            writable = region.space != Space.CONSTANT
            self._rows.append((region.address, region.size, writable, start, *strides))
        self._table: Any = np.array(self._rows, np.uint64).T.copy()
        self._bytes = np.zeros(end + max(_SCALARS), np.uint8)
        self._buffer = self._bytes.data
        # A word starts at every byte, so a byte's index serves for any size and alignment.
        self._words: dict[int, NDArray[Any]] = {
            size: np.ndarray((end + 1,), f"<u{size}", self._bytes, strides=(1,))
            for size in _SCALARS
        }
        self._local = [
            self._view(number, groups) for number, r in enumerate(regions) if r.copies == "group"
        ]
        for number, region in enumerate(regions):
            if len(region.contents):
                self.contents(number)[:] = np.frombuffer(region.contents, np.uint8)

    def contents(self, region: int) -> NDArray[np.uint8]:
        return self._view(region, 1)

    def clear_local(self) -> None:
        for view in self._local:
            view[:] = 0

    def check(self, site: Site, address: Word, region: Word) -> None:
        self._locate(site, site.size, address, region)

    def load(self, site: Site, address: Word, region: Word) -> Word:
        index = self._locate(site, site.size, address, region)
        if type(index) is int:
            return _SCALARS[site.size].unpack_from(self._buffer, index)[0]
        return self._words[site.size][index].astype(np.uint64, copy=False)

    def store(self, site: Site, address: Word, region: Word, value: Word) -> None:
        """Of several work-items that store to one address, the last in the batch wins."""
        index = self._locate(site, site.size, address, region)
        if type(index) is int:
            last = value if type(value) is int else int(value[-1])
            _SCALARS[site.size].pack_into(self._buffer, index, last)
        else:
            self._words[site.size][index] = value

    def copy(self, sites: tuple[Site, Site], *operands: Word) -> None:
        """Takes a target pointer, a source pointer and a size."""
        for size, (target, target_region, source, source_region) in self._by_size(*operands):
            rows = self._rows_of(size)
            data = rows[self._locate(sites[1], size, source, source_region)].copy()
            _put(rows, self._locate(sites[0], size, target, target_region), data)

    def fill(self, site: Site, *operands: Word) -> None:
        """Takes a pointer, a byte and a size."""
        for size, (target, region, byte) in self._by_size(*operands):
            data = np.asarray(byte, np.uint8)[..., np.newaxis]
            _put(self._rows_of(size), self._locate(site, size, target, region), data)

    def _by_size(self, *operands: Word) -> Iterator[tuple[int, Sequence[Word]]]:
        """Runs the work-items one by one if their sizes, the last operand, may differ."""
        *others, sizes = operands
        if type(sizes) is int:
            if sizes:
                yield sizes, others
            return
        lanes = self._items.lanes
        for at in np.flatnonzero(sizes):
            self._items.select(lanes[at : at + 1])
            yield int(sizes[at]), [each if type(each) is int else int(each[at]) for each in others]
        self._items.select(lanes)

    def _rows_of(self, size: int) -> NDArray[np.uint8]:
        """A view in which row `i` is the `size` bytes from index `i` on."""
        shape = (len(self._bytes) - size + 1, size) if size <= len(self._bytes) else (0, 0)
        return np.ndarray(shape, np.uint8, self._bytes, strides=(1, 1))

    def _view(self, region: int, copies: int) -> NDArray[np.uint8]:
        _, size, _, start, _, _ = self._rows[region]
        return self._bytes[start : start + size * copies]

    def _locate(self, site: Site, size: int, address: Word, region: Word) -> Word:
        """Checks each work-item's access, and gives the index of its first byte."""
        varied = type(region) is not int
        if (region == UNKNOWN).any() if varied else region == UNKNOWN:
            region = where(region == UNKNOWN, self._nearest(site, address), region)
            varied = type(region) is not int
        row: Word = self._table[:, region] if varied else self._rows[region]
        base, length, writable, start, item_stride, group_stride = row
        offset = (address - base) & self._mask
        wrong = (offset >= length) | (length - offset < size) | (address & (site.align - 1) != 0)
        if site.writes and writable is not True:
            wrong = wrong | (writable == 0)
        if wrong is not False and any_of(wrong):
            self._refuse(site, size, first(address, wrong), first(region, wrong), wrong)
        if varied or item_stride:
            start = start + self._items.lane * item_stride
        if varied or group_stride:
            start = start + self._items.group * group_stride
        index = start + offset
        return index if type(index) is int else index.view(np.int64)

    def _nearest(self, site: Site, address: Word) -> Word:
        """The region in the site's address space that holds an address, or else is closest."""
        spaces = _SHARED if site.space in _SHARED else (site.space,)
        best, least = NULL, where(address < _NULL_PAGE, 1, self._mask)
        for number, region in self._by_space:
            if region.size and (region.space in spaces or site.space == Space.GENERIC):
                low, high = region.address, region.address + region.size - 1
                outside = where(address < low, low - address, address - high)
                distance = where((low <= address) & (address <= high), 0, outside & self._mask)
                closer = distance < least
                best, least = where(closer, number, best), where(closer, distance, least)
        return best

    def _refuse(self, site: Site, size: int, address: int, number: int, guilty: Word) -> NoReturn:
        region = self._regions[number]
        offset = (address - region.address) & self._mask
        if offset > self._mask // 2:
            offset -= self._mask + 1
        verb = "write" if site.writes else "read"
        access = f"{verb} of {_bytes(size)} at offset {offset}"
        place = f"{access} of {region.name} (__{region.space.name.lower()}, {_bytes(region.size)})"
        if number == NULL:
            what, hint = f"{access} from a null pointer", "Check where the pointer is set."
        elif region.address == 0:
            what = f"{access} from {region.name}, which is a null pointer"
            hint = "Pass a buffer, or test the pointer before using it."
        elif not 0 <= offset <= region.size - size:
            what, hint = f"out-of-bounds {place}", "Check the index, and the size that it assumes."
        elif site.writes and region.space == Space.CONSTANT:
            what, hint = f"write to __constant memory: {place}", "Use a __global buffer."
        else:
            what = f"misaligned {place}"
            hint = f"An access of this type needs an address that is a multiple of {site.align}."
        self._items.fail(site.location, what, hint, guilty)


def _put(rows: NDArray[np.uint8], index: Word, data: NDArray[np.uint8]) -> None:
    rows[index] = data[-1] if type(index) is int and data.ndim == 2 else data


def _bytes(count: int) -> str:
    return "1 byte" if count == 1 else f"{count} bytes"
