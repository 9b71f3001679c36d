"""The memory that the host program and the server share, in which all buffers lie."""

from __future__ import annotations

import bisect
import mmap

import numpy as np

_KEPT_BYTES, _KEPT_BLOCKS = 512 << 20, 16


class Heap:
    """Gives out whole pages. `base` is where the program has them mapped."""

    def __init__(self, descriptor: int, base: int) -> None:
        self._map = mmap.mmap(descriptor, 0)
        self._map.madvise(mmap.MADV_DONTDUMP)
        self.base = base
        self.bytes = np.frombuffer(self._map, np.uint8)
        self.used = 0
        self._gaps = [(0, len(self._map))]
        """Starts and ends, in order, with no two adjacent."""
        self._kept: list[tuple[int, int]] = []
        """Starts and sizes of the latest blocks to be given back, whose pages stay in memory.
        Programs make and release buffers in loops, and new pages cost ten times a copy."""

    def take(self, size: int, *, zeroed: bool = True) -> int | None:
        size = _in_pages(size)
        if block := next((each for each in reversed(self._kept) if each[1] == size), None):
            self._kept.remove(block)
            self.used += size
            if zeroed:
                self.bytes[block[0] : block[0] + size] = 0
            return block[0]
        for index, (start, end) in enumerate(self._gaps):
            if end - start >= size:
                self._gaps[index : index + 1] = [(start + size, end)] if end - start > size else []
                self.used += size
                return start
        return None

    def give_back(self, start: int, size: int) -> None:
        self.used -= _in_pages(size)
        self._kept.append((start, _in_pages(size)))
        while len(self._kept) > _KEPT_BLOCKS or sum(n for _, n in self._kept) > _KEPT_BYTES:
            self._release(*self._kept.pop(0))

    def _release(self, start: int, size: int) -> None:
        self._map.madvise(mmap.MADV_REMOVE, start, size)
        gaps, end = self._gaps, start + size
        first = last = bisect.bisect(gaps, (start, end))
        if last < len(gaps) and gaps[last][0] == end:
            end, last = gaps[last][1], last + 1
        if first and gaps[first - 1][1] == start:
            start, first = gaps[first - 1][0], first - 1
        gaps[first:last] = [(start, end)]


def _in_pages(size: int) -> int:
    return size + -size % mmap.PAGESIZE
