"""All the memory of a launch, and the checks on every access to it."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from ndpipe.errors import RunError, describe
from ndpipe.frontend.llvm import Space
from ndpipe.wording import count
from ndpipe_model.kernel.flat import IN_BUFFERS, NULL, UNKNOWN, Region, Site
from ndpipe_model.machine.items import Items
from ndpipe_model.numerics.words import Word, any_of, first, mask, where

_SCALARS = {
    size: struct.Struct(f"<{code}") for size, code in zip((1, 2, 4, 8), "BHIQ", strict=True)
}
_NULL_PAGE = 4096
"""An address below this that is in no buffer is taken for an offset from a null pointer."""
_CHECK_THE_INDEX = "Check the index, and the size that it assumes."


class StrayRead(RunError):
    """Some work-items read outside their region. It ends the run unless they are spared."""

    def __init__(
        self, site: Site, size: int, guilty: Word, place: Callable[[int], str], items: Items
    ) -> None:
        """`place` words the access of one of the running work-items."""
        self.site, self.size, self._place, self._items = site, size, place, items
        self.guilty = np.broadcast_to(guilty, len(items.lanes))
        self.positions = items.lanes[self.guilty] + items.first_position

    def describe(self, which: int) -> str:
        """`which` counts the guilty."""
        return f"out-of-bounds {self._place(int(np.flatnonzero(self.guilty)[which]))}"

    def error(self, which: int, hint: str = "") -> RunError:
        what = f"{self.describe(which)}, in {self._items.describe(int(self.positions[which]))}"
        hint = f"{hint} {_CHECK_THE_INDEX}".lstrip()
        return RunError(describe(self.site.location, "error", what, hint))

    def __str__(self) -> str:
        return str(self.error(0))


class Store:
    """The bytes of a buffer, or of all the copies of a variable."""

    def __init__(self, data: NDArray[np.uint8]) -> None:
        self.bytes = data
        self.view = data.data
        # A word starts at every byte, so a byte's index serves for any size and alignment.
        self.words: dict[int, NDArray[Any]] = {
            size: np.ndarray((len(data) - size + 1,), f"<u{size}", data, strides=(1,))
            for size in _SCALARS
            if size <= len(data)
        }

    def rows(self, size: int) -> NDArray[np.uint8]:
        """A view in which row `i` is the `size` bytes from index `i` on."""
        return np.ndarray((len(self.bytes) - size + 1, size), np.uint8, self.bytes, strides=(1, 1))


class Memory:
    """Every region, with its copies for one batch.

    Buffers are used in place, so launches that run side by side see each other's stores.
    """

    def __init__(
        self, regions: Sequence[Region], items: Items, groups: int, pointer_bits: int
    ) -> None:
        self.regions = regions
        # __global sorts first, so a buffer that is also passed as __constant counts as writable.
        self._by_space = sorted(enumerate(regions), key=lambda each: each[1].space)
        self._items = items
        self._mask = mask(pointer_bits)
        self._rows: Any = []
        """For each region, what `locate` needs of it. `_table` is the same, to index by arrays."""
        self._stores: dict[Word, Store] = {}
        counts = {"one": 1, "group": groups, "item": groups * items.group_size}
        owners: dict[int, int] = {}
        for number, region in enumerate(regions):
            # Arguments that point into one buffer have a region each, over the same store.
            shared = isinstance(region.contents, memoryview)
            owner = owners.setdefault(id(region.contents), number) if shared else number
            self._stores[number] = Store(_contents(region, counts[region.copies]))
            strides = (region.size * (region.copies == each) for each in ("item", "group"))
            writable = region.space != Space.CONSTANT
            self._rows.append((region.address, region.size, writable, owner, *strides))
        self._table: Any = np.array(self._rows, np.uint64).T.copy()

    @property
    def running(self) -> int:
        """How many work-items take part in an access."""
        return len(self._items.lanes)

    def bytes_of(self, owner: int) -> NDArray[np.uint8]:
        return self._stores[owner].bytes

    def own_copy(self, region: int) -> memoryview:
        """A region as the one running work-item sees it."""
        _, size, _, owner, item_stride, group_stride = self._rows[region]
        start = self._items.lane * item_stride + self._items.group * group_stride
        return self._stores[owner].view[start : start + size]

    def fill_local(self, byte: int) -> None:
        for region, store in zip(self.regions, self._stores.values(), strict=True):
            if region.copies == "group":
                store.bytes[:] = byte

    def check(self, site: Site, address: Word, region: Word) -> None:
        self.locate(site, site.size, address, region)

    def sparing(
        self,
        service: Callable[..., Word],
        subject: object,
        *words: Word,
        instead: int = 0,
        seen: Callable[[StrayRead], None] | None = None,
        for_strays: Callable[..., None] | None = None,
    ) -> Word:
        """Calls a service for the work-items whose read is in bounds. The others get `instead`."""
        items, lanes = self._items, self._items.lanes
        try:
            return service(subject, *words)
        except StrayRead as stray:
            if items.lanes is not lanes:  # They were running one by one, and some are done.
                raise
            guilty = stray.guilty
            if seen:
                seen(stray)
        if for_strays:
            items.among(guilty, for_strays, words)
        if guilty.all():
            return instead
        results = np.full(len(lanes), instead, np.uint64)
        if (result := items.among(~guilty, partial(service, subject), words)) is not None:
            results[~guilty] = result
        return results

    def span(self, site: Site, size: int, address: int, region: int) -> memoryview:
        """The bytes that the one running work-item accesses."""
        owner, index = self.locate(site, size, address, region)
        return self._stores[owner].view[index : index + size]

    def load(self, site: Site, address: Word, region: Word) -> Word:
        return self.read(*self.locate(site, site.size, address, region), site.size)

    def store(self, site: Site, address: Word, region: Word, value: Word) -> None:
        self.write(*self.locate(site, site.size, address, region), site.size, value)

    def read(self, owner: Word, index: Word, size: int) -> Word:
        if type(index) is int:
            return _SCALARS[size].unpack_from(self._stores[owner].view, index)[0]
        if type(owner) is int:
            return self._stores[owner].words[size][index].astype(np.uint64, copy=False)
        words = np.empty(len(index), np.uint64)
        for store, some in self.split(owner):
            words[some] = store.words[size][index[some]]
        return words

    def write(self, owner: Word, index: Word, size: int, value: Word) -> None:
        """Of several work-items that write one address, the last in the batch wins."""
        if type(index) is int:
            last = value if type(value) is int else int(value[-1])
            _SCALARS[size].pack_into(self._stores[owner].view, index, last)
            return
        for store, some in self.split(owner):
            store.words[size][index[some]] = value[some] if np.ndim(value) else value

    def copy(self, sites: tuple[Site, Site], *operands: Word) -> None:
        """Takes a target pointer, a source pointer and a size."""
        for size, (target, target_region, source, source_region) in self.by_size(*operands):
            data = self.gather(sites[1], size, source, source_region)
            self._put(sites[0], size, target, target_region, data)

    def gather(self, site: Site, size: int, address: Word, region: Word) -> Any:
        """A copy of some bytes: one row for all work-items, or a row for each."""
        owner, index = self.locate(site, size, address, region)
        if type(index) is int:
            return self._stores[owner].bytes[index : index + size].copy()
        data = np.empty((len(index), size), np.uint8)
        for store, some in self.split(owner):
            data[some] = store.rows(size)[index[some]]
        return data

    def fill(self, site: Site, *operands: Word) -> None:
        """Takes a pointer, a byte and a size."""
        for size, (target, region, byte) in self.by_size(*operands):
            self._put(site, size, target, region, np.asarray(byte, np.uint8)[..., np.newaxis])

    def resolve(self, site: Site, address: Word, region: Word) -> Word:
        """The region that an access is in, even if the pointer has forgotten."""
        if region == UNKNOWN if type(region) is int else (region == UNKNOWN).any():
            return where(region == UNKNOWN, self._nearest(site, address), region)
        return region

    def _put(self, site: Site, size: int, address: Word, region: Word, data: Any) -> None:
        """`data` is one row for all work-items, or a row for each."""
        owner, index = self.locate(site, size, address, region)
        if type(index) is int:
            self._stores[owner].bytes[index : index + size] = data[-1] if data.ndim == 2 else data
            return
        for store, some in self.split(owner):
            store.rows(size)[index[some]] = data[some] if data.ndim == 2 else data

    def split(self, owner: Word) -> list[tuple[Store, Any]]:
        """Each store that is accessed, with an index that picks the work-items that use it."""
        if type(owner) is int:
            return [(self._stores[owner], slice(None))]
        used = np.flatnonzero(np.bincount(owner.view(np.int64))).tolist()
        return [(self._stores[each], owner == each) for each in used]

    def by_size(self, *operands: Word) -> Iterator[tuple[int, Sequence[Word]]]:
        """Runs the work-items one by one if their sizes, the last operand, may differ."""
        *others, sizes = operands
        if type(sizes) is int:
            if sizes:
                yield sizes, others
            return
        for *others, size in self._items.one_by_one(operands):
            if size:
                yield size, others

    def locate(self, site: Site, size: int, address: Word, region: Word) -> tuple[Word, Word]:
        """Checks each work-item's access, and gives its store and the index of its first byte."""
        region = self.resolve(site, address, region)
        varied = type(region) is not int
        row: Word = self._table[:, region] if varied else self._rows[region]
        base, length, writable, owner, item_stride, group_stride = row
        offset = (address - base) & self._mask
        outside = (offset >= length) | (length - offset < size)
        misaligned = address & (site.align - 1) != 0
        wrong = outside | misaligned
        if site.writes and writable is not True:
            wrong = wrong | (writable == 0)
        if wrong is not False and any_of(wrong):
            if not (site.writes or site.atomic or any_of(misaligned | outside & (base == 0))):
                raise self._stray(site, size, address, region, outside)
            self._refuse(site, size, first(address, wrong), first(region, wrong), wrong)
        index: Word = offset
        if varied or item_stride:
            index = index + self._items.lane * item_stride
        if varied or group_stride:
            index = index + self._items.group * group_stride
        return owner, index if type(index) is int else index.view(np.int64)

    def _nearest(self, site: Site, address: Word) -> Word:
        """The region in the site's address space that holds an address, or else is closest."""
        spaces = IN_BUFFERS if site.space in IN_BUFFERS else (site.space,)
        best, least = NULL, where(address < _NULL_PAGE, 1, self._mask)
        for number, region in self._by_space:
            if region.size and (region.space in spaces or site.space == Space.GENERIC):
                low, high = region.address, region.address + region.size - 1
                outside = where(address < low, low - address, address - high)
                distance = where((low <= address) & (address <= high), 0, outside & self._mask)
                closer = distance < least
                best, least = where(closer, number, best), where(closer, distance, least)
        return best

    def _stray(self, site: Site, size: int, address: Word, region: Word, guilty: Word) -> StrayRead:
        def place(at: int) -> str:
            start, number = (word if type(word) is int else int(word[at]) for word in words)
            return self._place(site, size, start, number)[2]

        words: list[Word] = [
            word if type(word) is int else word.copy() for word in (address, region)
        ]
        return StrayRead(site, size, guilty, place, self._items)

    def _place(self, site: Site, size: int, address: int, number: int) -> tuple[int, str, str]:
        """The offset of an access, and the access in words: alone, and with its region."""
        region = self.regions[number]
        offset = (address - region.address) & self._mask
        if offset > self._mask // 2:
            offset -= self._mask + 1
        verb = "write" if site.writes else "read"
        access = f"{verb} of {count(size, 'byte')} at offset {offset}"
        whole = f"__{region.space.name.lower()}, {count(region.size, 'byte')}"
        return offset, access, f"{access} of {region.name} ({whole})"

    def _refuse(self, site: Site, size: int, address: int, number: int, guilty: Word) -> NoReturn:
        region = self.regions[number]
        offset, access, place = self._place(site, size, address, number)
        if number == NULL:
            what, hint = f"{access} from a null pointer", "Check where the pointer is set."
        elif region.address == 0:
            what = f"{access} from {region.name}, which is a null pointer"
            hint = "Pass a buffer, or test the pointer before using it."
        elif not 0 <= offset <= region.size - size:
            what, hint = f"out-of-bounds {place}", _CHECK_THE_INDEX
        elif site.writes and region.space == Space.CONSTANT:
            what, hint = f"write to __constant memory: {place}", "Use a __global buffer."
        else:
            what = f"misaligned {place}"
            hint = f"An access of this type needs an address that is a multiple of {site.align}."
        self._items.fail(site.location, what, hint, guilty)


def _contents(region: Region, copies: int) -> NDArray[np.uint8]:
    if isinstance(region.contents, memoryview):
        return np.asarray(region.contents, np.uint8)
    data = np.zeros(region.size * copies, np.uint8)
    data[: len(region.contents)] = np.frombuffer(region.contents, np.uint8)
    return data
