"""The services that the operations of `shadows` call: they work out masks, and word findings."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

import numpy as np

from ndpipe_model.checks.findings import Findings
from ndpipe_model.instrument.shadows import ADDRESS_BITS, Sink
from ndpipe_model.kernel.flat import Declaration, Kernel, Region, Site
from ndpipe_model.machine.items import Items
from ndpipe_model.machine.memory import Memory
from ndpipe_model.numerics.words import Word, mask, where, whole

_ALL = mask(64)
_LOW = mask(ADDRESS_BITS)


class Uninitialised:
    """A mask that is 0 for every work-item is kept as the number 0, which is quick to test."""

    def __init__(self, kernel: Kernel, masks: Memory, items: Items, findings: Findings) -> None:
        self._kernel = kernel
        self._masks = masks
        self._items = items
        self._findings = findings
        self._seen: set[tuple[int, Sink]] = set()

    @property
    def services(self) -> dict[str, Any]:
        return {
            "mask_load": self._load,
            "mask_store": self._masks.store,
            "mask_copy": self._masks.copy,
            "mask_fill": self._masks.fill,
            "spoil": self._spoil,
            "arrive": self._arrive,
            "leave": self._leave,
            "origin": _origin,
            "spread": _spread,
            "blame": _blame,
            "vary": _vary,
        }

    def _load(self, site: Site, address: Word, region: Word) -> Word:
        return _simplest(self._masks.load(site, address, region))

    def _spoil(self, site: Site, address: Word, region: Word, *masks: Word) -> None:
        """An atomic has combined a word with operands that may be unset."""
        if not _is_clear(spoilt := _spread(*masks)):
            for start, number, bits in self._items.one_by_one((address, region, spoilt)):
                if bits:
                    self._masks.store(site, start, number, mask(8 * site.size))

    def _arrive(self, sink: Sink, bits: Word, origin: Word) -> None:
        if _is_clear(bits):
            return
        count = len(self._items.lanes)
        guilty = np.flatnonzero(np.broadcast_to(np.asarray(bits, np.uint64), count))
        origins = np.broadcast_to(np.asarray(origin, np.uint64), count)[guilty]
        numbers, firsts = np.unique(origins >> ADDRESS_BITS, return_index=True)
        for number, at in zip(map(int, numbers), firsts, strict=True):
            if (number, sink) not in self._seen:
                self._seen.add((number, sink))
                source = self._kernel.origins[number - 1]
                self._report(source, int(origins[at]), sink, int(guilty[at]))

    def _leave(self, subject: tuple[Site, Sink], address: Word, region: Word, size: Word) -> None:
        """Bytes are copied to where no mask follows them. Padding may go along."""
        site, sink = subject
        if (0, sink) in self._seen:
            return
        for length, (start, number) in self._masks.by_size(address, region, size):
            rows = self._masks.gather(site, length, start, number)
            if not rows.any():
                continue
            rows, resolved = np.atleast_2d(rows), self._masks.resolve(site, start, number)
            starts, numbers = (np.full(len(rows), each, np.uint64) for each in (start, resolved))
            for each in map(int, np.unique(numbers)):
                holder, some = self._masks.regions[each], np.flatnonzero(numbers == each)
                offsets = (starts[some] - holder.address).astype(np.int64)
                counts = self._kernel.padding.counts(holder.elements, offsets, length)
                if len(unset := np.argwhere((rows[some] != 0) & counts)):
                    row, byte = unset[0].tolist()
                    self._report(site, int(starts[some[row]]) + byte, sink, int(some[row]))
                    self._seen.add((0, sink))
                    break

    def _report(self, source: Site | Declaration, address: int, sink: Sink, at: int) -> None:
        if isinstance(source, Declaration):
            what = f"{source.name}, declared at {source.location.brief},"
        else:
            region, offset = self._find(address)
            what = f"{region.elements.place(offset)}, read at {source.location.brief},"
        who = self._items.describe(self._items.first_position + int(self._items.lanes[at]))
        message = (
            f"uninitialised value: {what} has not been set, and reaches {sink.what} at "
            f"{sink.location.brief}, in {who}"
        )
        self._findings.add("uninitialised", "error", source.location, sink.location, message)

    def _find(self, address: int) -> tuple[Region, int]:
        variables = (region for region in self._masks.regions if region.copies != "one")
        places = ((region, (address - region.address) & _LOW) for region in variables)
        return min(places, key=lambda place: place[1])


def _is_clear(bits: Word) -> bool:
    return not (bits if type(bits) is int else bits.any())


def _union(masks: Iterable[Word]) -> Word:
    return reduce(lambda a, b: a | b, masks)


def _simplest(bits: Word) -> Word:
    return 0 if _is_clear(bits) else bits


def _origin(bits: Word, address: Word, source: int) -> Word:
    return 0 if _is_clear(bits) else address & _LOW | source


def _spread(*masks: Word) -> Word:
    """For an operation in which any bit of an operand may change any bit of the result."""
    bits = _union(masks)
    return 0 if _is_clear(bits) else where(bits != 0, _ALL, 0)


def _blame(*pairs: Word) -> Word:
    """Takes masks and origins in turn, and gives the origin of an operand that is unset."""
    blamed: Word = 0
    for bits, origin in zip(pairs[-2::-2], pairs[::-2], strict=True):
        if not _is_clear(bits):
            blamed = where(bits != 0, origin, blamed)
    return blamed


def _vary(function: Callable[..., Word], carries: bool, *words: Word) -> Word:
    """The bits of a result that change with the unset bits. Takes the operands, then their masks.

    That is exact for an operation that only moves or combines bits, so the side that a select does
    not choose, or a byte that is shifted out, counts for nothing.
    """
    operands, masks = words[: len(words) // 2], words[len(words) // 2 :]
    if not (unset := [at for at, bits in enumerate(masks) if not _is_clear(bits)]):
        return 0
    low, high = list(operands), list(operands)
    for at in unset:
        word = operands[at]
        bits = masks[at] != 0 if np.asarray(word).dtype == np.bool_ else masks[at]
        low[at], high[at] = word ^ (word & bits), word | bits
    trials = [high]
    if len(unset) > 1:
        trials += [[*low[:at], high[at], *low[at + 1 :]] for at in unset]
    base = function(*low)
    changed = whole(_union(function(*trial) ^ base for trial in trials))
    return _simplest(changed | ((0 - changed) & _ALL) if carries else changed)
