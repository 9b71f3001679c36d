"""Gathers a launch's trip counts and reuse, as the code of `instrument.survey` tells of them."""

from __future__ import annotations

from collections import Counter, defaultdict
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ndpipe.errors import Location
from ndpipe.job import NDRange
from ndpipe.work import Costs, Reuse, Survey, Trips
from ndpipe_model.instrument.survey import Place
from ndpipe_model.instrument.timing import PREFIX
from ndpipe_model.machine.items import Items
from ndpipe_model.numerics.words import Word

_Numbers = NDArray[np.int64]

_LANES = (2, 4, 8, 16, 32, 64)
_IN_FLIGHT = 256
"""About how many work-items go round a loop of the hardware together."""
_LONGEST_TRACE = 1 << 19
"""Of one access. Later requests are taken to behave as the earlier ones."""


class _Trace:
    """The beats of an access's first work-items, with the position of each."""

    def __init__(self) -> None:
        self.requests = Counter[Place]()
        self.bytes = 0
        self.lone: list[int] = []
        """Of work-items that run one at a time."""
        self._parts: list[tuple[_Numbers, _Numbers]] = []
        self._length, self._end = 0, 1 << 62

    def add(self, positions: _Numbers, beats: Word) -> None:
        if kept := int(np.searchsorted(positions, self._end)):
            every = np.broadcast_to(beats, positions.shape)
            self._parts.append((positions[:kept].copy(), every[:kept].astype(np.int64)))
            self._length += kept
        if self._length > _LONGEST_TRACE:
            positions, beats = self._joined()
            self._end = int(positions.max()) // 2 // _IN_FLIGHT * _IN_FLIGHT
            early = positions < (self._end or 1 << 62)
            self._parts = [(positions[early], beats[early])]
            self._length = int(early.sum()) if self._end else 0

    def _joined(self) -> tuple[_Numbers, _Numbers]:
        positions, beats = (np.concatenate(each) for each in zip(*self._parts, strict=True))
        return positions, beats

    def in_order(self) -> _Numbers:
        """As the hardware asks for them: the model has many more work-items in step."""
        lone = np.array(self.lone, np.int64)
        if not self._parts:
            return lone
        positions, beats = self._joined()
        return np.r_[beats[np.argsort(positions // _IN_FLIGHT, kind="stable")], lone]


class Surveyor:
    def __init__(self, costs: Costs, ndrange: NDRange, items: Items) -> None:
        self._ndrange, self._items = ndrange, items
        self._beat_bits = costs.beat_bytes.bit_length() - 1
        self._reached = defaultdict[Place, Counter[int]](Counter)
        """By iteration: the runs that have made it."""
        self._idle = defaultdict[Place, Counter[int]](Counter)
        """By a number of lanes: how many of them went round with nothing to do."""
        self._traces = defaultdict[tuple[Location, bool], _Trace](_Trace)

    @property
    def services(self) -> dict[str, Any]:
        return {f"{PREFIX}turn": self._turn, f"{PREFIX}touch": self._touch}

    def _turn(self, loop: Place, iteration: Word) -> None:
        lanes = self._items.lanes
        self._reached[loop][iteration if type(iteration) is int else iteration.max()] += len(lanes)
        if len(lanes) < len(self._items.everyone):
            for width in _LANES:
                sets = 1 + np.count_nonzero(np.diff(lanes // width)) if len(lanes) > 1 else 1
                self._idle[loop][width] += int(sets) * width - len(lanes)

    def _touch(self, place: Place, address: Word, size: Word) -> None:
        items, trace = self._items, self._traces[place.location, place.writes]
        size = size if type(size) is int else int(size.max())
        trace.requests[place] += len(items.lanes)
        trace.bytes += size * len(items.lanes)
        if len(items.everyone) > 1 and not (len(items.lanes) == 1 and trace.lone):
            trace.add(items.lanes + items.first_position, address >> self._beat_bits)
        elif len(trace.lone) < _LONGEST_TRACE:
            trace.lone.append(address >> self._beat_bits)

    def survey(self) -> Survey:
        copies = defaultdict[Location, list[Place]](list)
        for loop in self._reached:
            copies[loop.location].append(loop)
        loops = {location: self._trips(each) for location, each in copies.items()}
        return Survey(self._ndrange, loops, {k: self._reuse(t) for k, t in self._traces.items()})

    def _passes(self, loop: Place | None) -> int:
        return self._reached.get(loop, Counter()).total() if loop else self._ndrange.work_items

    def _trips(self, copies: list[Place]) -> Trips:
        runs, chances = Counter[int](), sum(self._passes(loop.inside) for loop in copies)
        for loop in copies:
            for (trips, these), (_, next_) in pairwise(
                [*sorted(self._reached[loop].items()), (0, 0)]
            ):
                if these > next_:
                    runs[int(trips) + 1] += these - next_

        def in_sets(width: int) -> float:
            own = sum(self._passes(loop) + self._idle[loop][width] for loop in copies)
            outer = (self._idle[loop.inside][width] for loop in copies if loop.inside)
            return own / max(chances + sum(outer), 1)

        return Trips(chances, runs, {width: in_sets(width) for width in _LANES})

    def _reuse(self, trace: _Trace) -> Reuse:
        beats, requests = trace.in_order(), trace.requests.total()
        chances = sum(self._passes(place.inside) for place in trace.requests)
        scale = max(requests, trace.bytes >> self._beat_bits) / len(beats)
        steps = np.abs(np.diff(beats))
        scattered = np.count_nonzero(steps > 1) / max(np.count_nonzero(steps), 1)
        misses = tuple(scale * each for each in _miss_curve(beats))
        return Reuse(min(requests / max(chances, 1), 1), trace.bytes, misses, float(scattered))


def _miss_curve(beats: _Numbers) -> list[int]:
    """A request hits if fewer other beats than the cache holds came since its own was last used.

    That number is estimated from the time between the two: a stretch of `t` requests touches the
    mean of `min(gap, t)` beats, over the gaps of all requests.
    """
    order = np.argsort(beats, kind="stable")
    repeated = np.diff(beats[order]) == 0
    gaps, total = np.sort(np.diff(order)[repeated]), len(beats)
    touched = (np.cumsum(gaps) + gaps * (total - 1 - np.arange(len(gaps)))) / total
    footprint = total - len(gaps)
    sizes = [1 << k for k in range((footprint - 1).bit_length())]
    return [*(total - int(hits) for hits in np.searchsorted(touched, sizes, "right")), footprint]
