"""Adds up a launch's work, as the code of `instrument.timing` tells of it."""

from __future__ import annotations

import math
from collections import Counter
from functools import partial, reduce
from typing import Any

import numpy as np

from ndpipe.errors import Location
from ndpipe.frontend.program import Signature
from ndpipe.job import Job
from ndpipe.work import Costs, Work
from ndpipe_model.instrument.timing import PREFIX, Body
from ndpipe_model.kernel.flat import Transfer
from ndpipe_model.machine.items import Items
from ndpipe_model.machine.memory import Memory
from ndpipe_model.numerics.words import Word, where

_NEARBY_BITS = 8
"""A read of so many address bits' worth around an earlier one may find its data on the chip."""


class Tally:
    def __init__(
        self, costs: Costs, signature: Signature, job: Job, times: Memory, items: Items
    ) -> None:
        self._costs, self._signature, self._job = costs, signature, job
        self._times, self._items = times, items
        self._beat_bits = costs.beat_bytes.bit_length() - 1
        self._passes = Counter[Body]()
        self._trips = Counter[Body]()
        """The most iterations of each fully unrolled loop."""
        self._transfers = Counter[tuple[int, bool]]()
        self._sites: dict[tuple[int, bool], Location] = {}
        self._read_beats, self._written_beats, self._nearby = set[int](), set[int](), set[int]()
        self._chain = 0

    @property
    def services(self) -> dict[str, Any]:
        times = self._times
        services = {
            "load": partial(times.sparing, times.load),
            "copy": partial(times.sparing, times.copy),
            "store": times.store,
            "fill": times.fill,
            "max": partial(_extreme, max, np.maximum),
            "min": partial(_extreme, min, np.minimum),
            "read": self._read,
            "write": self._write,
            "turn": self._turn,
            "moved": self._moved,
            "finish": self._finish,
        }
        return {PREFIX + name: service for name, service in services.items()}

    def work(self) -> Work:
        signature = self._signature
        units = signature.compute_units if signature.kind == "ndrange" else 1
        bodies: list[tuple[float, Location | None]] = [
            (
                passes / math.prod(each.width or self._trips[each] or 1 for each in body.around),
                body.location,
            )
            for body, passes in self._passes.items()
        ]
        bodies.append((self._job.ndrange.work_items / signature.simd, None))
        passes, loop = max(bodies, key=lambda body: body[0])
        end = max(self._transfers, key=self._transfers.__getitem__, default=None)
        return Work(
            math.ceil(passes / units),
            loop,
            self._transfers[end] if end else 0,
            self._sites[end] if end else None,
            self._by_master(self._read_beats),
            self._by_master(self._written_beats),
            self._chain,
        )

    def _turn(self, body: Body, iteration: Word) -> None:
        """SIMD lanes stay in a loop together until the last of them leaves."""
        if body.width is None:
            self._trips[body] = max(self._trips[body], int(np.max(iteration)) + 1)
            return
        lanes, begins = self._items.lanes, iteration % body.width == 0
        if begins is not True:
            lanes = lanes[:0] if begins is False else lanes[begins]
        if len(lanes) > 1 and self._signature.simd > 1:
            lanes = _distinct(lanes // self._signature.simd)
        self._passes[body] += len(lanes)

    def _read(self, _: None, address: Word, size: Word) -> Word:
        """Gives the cycles that each work-item must wait for the memory."""
        if type(address) is int and address >> self._beat_bits in self._read_beats:
            return 0
        self._read_beats |= (new := self._beats(address, size) - self._written_beats)
        if not new:
            return 0
        places = address >> _NEARBY_BITS
        far = ({places} if type(places) is int else set(_distinct(places).tolist())) - self._nearby
        self._nearby |= far
        waits = bool(far) if type(places) is int or not far else np.isin(places, list(far))
        return where(waits, self._costs.memory_latency, 0)

    def _write(self, _: None, address: Word, size: Word) -> None:
        self._written_beats |= self._beats(address, size)

    def _beats(self, address: Word, size: Word) -> set[int]:
        first = address >> self._beat_bits
        starts = [first] if type(first) is int else _distinct(first).tolist()
        count = -(-(size if type(size) is int else int(size.min())) >> self._beat_bits)
        return set(starts) if count == 1 else {at + k for at in starts for k in range(count)}

    def _moved(self, transfer: Transfer, handle: int, moved: int) -> None:
        self._transfers[handle, transfer.writes] += moved
        self._sites[handle, transfer.writes] = transfer.location

    def _finish(self, _: None, latest: Word) -> None:
        self._chain = max(self._chain, int(np.max(latest)))

    def _by_master(self, beats: set[int]) -> Counter[int]:
        """A beat that is in no buffer was a stray read, or one of a table on the chip."""
        pointers = [
            (int.from_bytes(data, "little"), argument.master)
            for argument, data in zip(self._signature.args, self._job.args, strict=True)
            if argument.kind in ("global", "constant")
        ]
        ends = (np.fromiter(beats, np.uint64, len(beats)) + 1) << self._beat_bits
        found = Counter[int]()
        for buffer in self._job.buffers:
            low, high = buffer.address, buffer.address + len(buffer.data)
            master = next((master for at, master in pointers if low <= at <= high), 0)
            found[master] += int(((ends > low) & (ends - self._costs.beat_bytes < high)).sum())
        return found


def _extreme(of_numbers: Any, of_arrays: Any, *words: Word) -> Word:
    arrays = [word for word in words if type(word) is not int]
    numbers = [word for word in words if type(word) is int]
    return reduce(of_arrays, [*arrays, *([of_numbers(numbers)] if numbers else [])])


def _distinct(words: Word) -> Word:
    """Drops only the repeats that stand side by side, which is quicker than sorting."""
    return words[np.append(True, words[1:] != words[:-1])]
