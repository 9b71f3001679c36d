"""Who accessed memory and when, in one word, and whether that is sure to precede the present."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ndpipe_model.machine.items import Items, Lanes
from ndpipe_model.numerics.words import Word, mask

Stamps = NDArray[np.uint64]


def pick(values: NDArray[Any], index: Word) -> Word:
    return values.item(index) if type(index) is int else values[index]


class Clocks:
    """A stamp is, from the top: a group, a time, a local ID and the number of an access.

    Its time is that of the work-item's latest barrier, release or acquire, and is never 0.
    """

    def __init__(self, items: Items, groups: int, accesses: int) -> None:
        self._items = items
        self._groups = groups
        self._id_shift = accesses.bit_length()
        self._time_shift = self._id_shift + (items.group_size - 1).bit_length()
        self._group_shift = 64 - max(1, (groups - 1).bit_length())
        self._time_mask = mask(self._group_shift) ^ mask(self._time_shift)
        self.access_mask = mask(self._id_shift)
        self.who_mask = mask(64) ^ self._time_mask ^ self.access_mask
        self._now = 0
        """Like every time here, it is shifted to its place in a stamp."""
        self._released: tuple[Stamps, Stamps] | None = None
        """Accesses before these times are released: for each work-item, and for each group."""
        self.begin()

    @property
    def exhausted(self) -> bool:
        """Stamps have no room for the time any more."""
        return self._now >= self._time_mask

    def begin(self) -> None:
        """Starts a batch."""
        self._positions = self._items.everyone.view(np.uint64) + self._items.first_position
        group, local = np.divmod(self._positions, self._items.group_size)
        self._who = group << self._group_shift | local << self._id_shift
        self._barrier = np.full(len(group), self._tick(), np.uint64)
        self._acquired = np.zeros(len(group), np.uint64)
        self._present = self._who | self._barrier

    def pass_barrier(self, lanes: Lanes) -> None:
        """Takes whole groups."""
        some, now = slice(None) if lanes is self._items.everyone else lanes, self._tick()
        self._barrier[some] = now
        self._present[some] = self._who[some] | now
        if self._released:
            size = self._items.group_size
            self._acquired[some] = self._acquired[some].reshape(-1, size).max(1).repeat(size)

    def synchronise(self, order: tuple[bool, bool]) -> None:
        """The running work-items release, acquire, or both."""
        (releases, acquires), lanes, now = order, self._items.lane, self._tick()
        if self._released is None:
            counts = self._groups * self._items.group_size, self._groups
            self._released = np.zeros(counts[0], np.uint64), np.zeros(counts[1], np.uint64)
        if releases:
            positions = pick(self._positions, lanes)
            self._released[0][positions] = now
            self._released[1][positions // self._items.group_size] = self._barrier[lanes]
        if acquires:
            self._acquired[lanes] = now
        self._present[lanes] = pick(self._who, lanes) | now

    def stamp(self, lanes: Word) -> Word:
        return pick(self._present, lanes)

    def concurrent(self, stamps: Word, lanes: Word) -> Word:
        """Whether each is another work-item's, with no barrier since."""
        apart = stamps ^ pick(self._who, lanes)
        return (apart >= pick(self._barrier, lanes)) & (apart & self.who_mask != 0)

    def handed_over(self, stamps: Word, lanes: Word) -> Word:
        """Whether each has since been released, and something acquired here.

        Which word did the releasing is not kept, so one lock passes for another.
        """
        if self._released is None:
            return False
        time, (items, groups) = stamps & self._time_mask, self._released
        released = pick(items, self.position(stamps)) > time
        released |= pick(groups, stamps >> self._group_shift) > time
        return released & (pick(self._acquired, lanes) > time)

    def position(self, stamps: Word) -> Word:
        local = (stamps & mask(self._time_shift)) >> self._id_shift
        return (stamps >> self._group_shift) * self._items.group_size + local

    def _tick(self) -> int:
        self._now = min(self._now + (1 << self._time_shift), self._time_mask)
        return self._now


class History:
    """Stamps for each cell of a buffer or variable. A cell is as large as the accesses allow.

    The system gives zeroed pages only when they are written, so untouched cells take no memory.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self.cell = 1 << size.bit_length()
        self.slots: dict[tuple[str, bool], Stamps] = {}
        """By the kind of access, and whether the bits that say who made it are inverted."""

    def slot(self, kind: str, inverted: bool) -> Stamps:
        if (kind, inverted) not in self.slots:
            self.slots[kind, inverted] = np.zeros(self._size // self.cell + 1, np.uint64)
        return self.slots[kind, inverted]

    def record(self, cells: Word, kind: str, stamps: Word, who_mask: int) -> None:
        """A cell keeps its last write, and two of its reads and of its atomics.

        These are the highest stamp, and the highest with the work-item's bits inverted. If two
        groups have read it, they are of two groups; otherwise, if two work-items have since the
        last barrier, they are of two such. So the next writer meets a reader other than itself.
        """
        if kind == "write":
            self.slot(kind, False)[cells] = stamps
            return
        for inverted, keys in ((False, stamps), (True, stamps ^ who_mask)):
            slot = self.slot(kind, inverted)
            if type(cells) is not int:
                np.maximum.at(slot, cells, keys)
            elif keys > slot.item(cells):
                slot[cells] = keys

    def is_quiet(self, cell: int, kind: str, stamp: int, who_mask: int) -> bool:
        """Whether a read or a write meets no other work-item's stamp."""
        for (earlier, inverted), slot in self.slots.items():
            if not earlier == kind == "read" and (kept := slot.item(cell)):
                same = who_mask if inverted else 0
                if (kept ^ stamp) & who_mask != same:
                    return False
        return True

    def fit(self, index: Word, size: int) -> None:
        """Divides the cells until these accesses cover whole ones."""
        bits = size | (index if type(index) is int else int(np.bitwise_or.reduce(index)))
        if bits & (self.cell - 1):
            coarse, self.slots = self.slots, {}
            parts, self.cell = self.cell // (bits & -bits), bits & -bits
            for key, stamps in coarse.items():
                used: Any = np.flatnonzero(stamps)[:, np.newaxis]
                self.slot(*key)[used * parts + np.arange(parts)] = stamps[used]
