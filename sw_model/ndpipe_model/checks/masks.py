"""The services that the operations of `shadows` call to work out masks."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

import numpy as np

from ndpipe_model.instrument.shadows import ADDRESS_BITS, Sink, Taint
from ndpipe_model.kernel.flat import Declaration, Kernel, Site
from ndpipe_model.machine.items import Items
from ndpipe_model.machine.memory import Memory
from ndpipe_model.numerics.words import Word, mask, where, whole

_ALL = mask(64)
LOW = mask(ADDRESS_BITS)


class Masks:
    """Follows one kind of bad bits. A subclass says what it means when they reach a sink.

    A mask that is 0 for every work-item is kept as the number 0, which is quick to test.
    """

    taint: Taint

    def __init__(self, kernel: Kernel, masks: Memory, items: Items) -> None:
        self._kernel = kernel
        self._masks = masks
        self._items = items
        self._seen: set[tuple[int, Sink]] = set()

    @property
    def services(self) -> dict[str, Any]:
        own = {
            "load": self._load,
            "store": self._masks.store,
            "copy": self._copy,
            "fill": self._masks.fill,
            "spoil": self._spoil,
            "arrive": self._arrive,
            "leave": self._leave,
        }
        shared = {"origin": _origin, "spread": _spread, "blame": _blame, "vary": _vary}
        return shared | {self.taint.prefix + name: service for name, service in own.items()}

    def _report(self, source: Site | Declaration, address: int, sink: Sink, at: int) -> None:
        """`at` is a position among the running work-items."""
        raise NotImplementedError

    def _load(self, site: Site, address: Word, region: Word) -> Word:
        bits = mask(8 * site.size) * self.taint.strays
        return _simplest(self._masks.sparing(self._masks.load, site, address, region, instead=bits))

    def _copy(self, sites: tuple[Site, Site], *operands: Word) -> None:
        def mark(*words: Word) -> None:
            self._masks.fill(sites[0], *words[:2], 255 * self.taint.strays, words[-1])

        self._masks.sparing(self._masks.copy, sites, *operands, for_strays=mark)

    def _spoil(self, site: Site, address: Word, region: Word, *masks: Word) -> None:
        """An atomic has combined a word with operands that may be bad."""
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
                if len(bad := np.argwhere((rows[some] != 0) & counts)):
                    row, byte = bad[0].tolist()
                    self._report(site, int(starts[some[row]]) + byte, sink, int(some[row]))
                    self._seen.add((0, sink))
                    break


def _is_clear(bits: Word) -> bool:
    return not (bits if type(bits) is int else bits.any())


def _union(masks: Iterable[Word]) -> Word:
    return reduce(lambda a, b: a | b, masks)


def _simplest(bits: Word) -> Word:
    return 0 if _is_clear(bits) else bits


def _origin(bits: Word, address: Word, source: int) -> Word:
    return 0 if _is_clear(bits) else address & LOW | source


def _spread(*masks: Word) -> Word:
    """For an operation in which any bit of an operand may change any bit of the result."""
    bits = _union(masks)
    return 0 if _is_clear(bits) else where(bits != 0, _ALL, 0)


def _blame(*pairs: Word) -> Word:
    """Takes masks and origins in turn, and gives the origin of an operand that has bad bits."""
    blamed: Word = 0
    for bits, origin in zip(pairs[-2::-2], pairs[::-2], strict=True):
        if not _is_clear(bits):
            blamed = where(bits != 0, origin, blamed)
    return blamed


def _vary(function: Callable[..., Word], carries: bool, *words: Word) -> Word:
    """The bits of a result that change with the bad bits. Takes the operands, then their masks.

    That is exact for an operation that only moves or combines bits, so the side that a select does
    not choose, or a byte that is shifted out, counts for nothing.
    """
    operands, masks = words[: len(words) // 2], words[len(words) // 2 :]
    if not (bad := [at for at, bits in enumerate(masks) if not _is_clear(bits)]):
        return 0
    low, high = list(operands), list(operands)
    for at in bad:
        word = operands[at]
        bits = masks[at] != 0 if np.asarray(word).dtype == np.bool_ else masks[at]
        low[at], high[at] = word ^ (word & bits), word | bits
    trials = [high]
    if len(bad) > 1:
        trials += [[*low[:at], high[at], *low[at + 1 :]] for at in bad]
    base = function(*low)
    changed = whole(_union(function(*trial) ^ base for trial in trials))
    return _simplest(changed | ((0 - changed) & _ALL) if carries else changed)
