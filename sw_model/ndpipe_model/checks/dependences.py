"""Looks for dependences between iterations, in the accesses that `#pragma ivdep` loops log.

The log is sorted by run and address. Each access then has a neighbour to compare with: the write
before it and, for a read, the write after it. Every other dependence is a chain of these, so if any
breaks a promise then one of these does.
"""

from __future__ import annotations

from array import array
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ndpipe_model.checks.findings import Findings
from ndpipe_model.instrument.promises import Watched
from ndpipe_model.kernel.flat import UNKNOWN, Site
from ndpipe_model.machine.items import Items
from ndpipe_model.machine.memory import Memory
from ndpipe_model.machine.watchdog import Watchdog
from ndpipe_model.numerics.words import Word

Rows = NDArray[np.uint64]
"""One logged access in each column, oldest first."""
_RUN, _ITERATION, _ADDRESS, _SIZE, _REGION, _SITE = _FIELDS = range(6)
_LANE_STEPS = 10
"""What the search costs for each access of work-items that run together."""
_FEWEST_ROWS = 1 << 16
"""The log is searched when it has doubled, but not while it is shorter than this."""


class _Log:
    def __init__(self, covered: list[bool], lanes: int) -> None:
        self.covered = covered
        """For each region, whether an access to it can break the promise."""
        self.runs = np.zeros(lanes, np.uint64)
        """For each lane, its latest run of the loop."""
        self.lone = array("Q")
        """The newest rows, one after another, while a lone work-item adds them."""
        self.chunks: list[Rows] = []
        self.added = 0
        self.room = _FEWEST_ROWS

    def gather(self) -> None:
        if self.lone:
            self.chunks.append(np.array(self.lone, np.uint64).reshape(-1, len(_FIELDS)).T)
            del self.lone[:]


class Dependences:
    """Checks the promises of one launch. `written` has the buffers that it may write."""

    def __init__(
        self,
        memory: Memory,
        items: Items,
        watchdog: Watchdog,
        written: Collection[int],
        findings: Findings,
    ) -> None:
        self._watchdog = watchdog
        self._memory = memory
        self._items = items
        self._written = written
        self._logs: dict[Watched, _Log] = {}
        self._work_items = items.ndrange.work_items
        self._entries = 0
        self._findings = findings

    def enter(self, watched: Watched) -> Word:
        """Numbers each work-item's new run of a loop. The work-item is that modulo their count."""
        if watched not in self._logs:
            covered = [
                watched.covers(number, region)
                and (region.address in self._written or region.copies != "one")
                for number, region in enumerate(self._memory.regions)
            ]
            # No later batch is larger than this one.
            self._logs[watched] = _Log(covered, len(self._items.everyone))
        self._entries += 1
        run = self._items.position + self._entries * self._work_items
        self._logs[watched].runs[self._items.lanes] = run
        return run

    def log(
        self,
        watched: Watched,
        site: int,
        run: Word,
        iteration: Word,
        address: Word,
        region: Word,
        size: Word,
    ) -> None:
        log = self._logs[watched]
        if type(region) is not int or region == UNKNOWN:
            region = self._memory.resolve(watched.sites[site], address, region)
        if type(region) is int and not log.covered[region]:
            return
        if type(run) is int:
            log.lone.extend((run, iteration, address, size, region, site))
            log.added += 1 + size // 8
        else:
            rows = np.empty((len(_FIELDS), len(run)), np.uint64)
            for field, word in enumerate((run, iteration, address, size, region, site)):
                rows[field] = word
            self._watchdog.steps += _LANE_STEPS * len(run)
            log.gather()
            log.chunks.append(
                rows if type(region) is int else rows[:, np.array(log.covered)[region]]
            )
            log.added += len(run) + int(rows[_SIZE].sum()) // 8
        if log.added > log.room:
            self._search(watched, log)

    def report(self) -> None:
        """Searches what has been logged so far."""
        for watched, log in self._logs.items():
            if log.added:
                self._search(watched, log)

    def _search(self, watched: Watched, log: _Log) -> None:
        log.gather()
        rows = np.concatenate(log.chunks, axis=1)
        log.chunks.clear()
        rows = _in_equal_pieces(rows)
        order = np.lexsort((rows[_ADDRESS], rows[_RUN]))
        rows = rows[:, order]
        writes = np.array([site.writes for site in watched.sites])[rows[_SITE]]
        before, after = _neighbouring_writes(rows, writes)
        followers, leaders = np.flatnonzero(before >= 0), np.flatnonzero(~writes & (after >= 0))
        earlier = np.concatenate([before[followers], leaders])
        later = np.concatenate([followers, after[leaders]])
        for first, second in _broken(watched, rows, earlier, later, order):
            self._report(watched, rows[:, first].tolist(), rows[:, second].tolist())
        log.chunks.append(_still_needed(rows[:, (after < 0) & np.isin(rows[_RUN], log.runs)]))
        log.added, log.room = 0, max(_FEWEST_ROWS, log.chunks[0].shape[1])

    def _report(self, watched: Watched, first: list[int], second: list[int]) -> None:
        earlier, later = (watched.sites[row[_SITE]] for row in (first, second))
        promise, region = watched.promise, self._memory.regions[second[_REGION]]
        pragma = "#pragma ivdep" + (f" safelen({promise.safelen})" if promise.safelen else "")
        pragma += f" array({promise.array})" if promise.array else ""
        message = (
            f"{pragma} on the loop at {promise.location.brief} is false: "
            f"{_verb(later)} after {_verb(earlier)} "
            f"at byte offset {second[_ADDRESS] - region.address} of {region.name}; "
            f"iteration {first[_ITERATION]} {_verb(earlier)}s it at {earlier.location.brief}, and "
            f"iteration {second[_ITERATION]} {_verb(later)}s it at {later.location.brief}"
        )
        if self._work_items > 1:
            message += f", in {self._items.describe(second[_RUN] % self._work_items)}"
        self._findings.add("ivdep", "error", earlier.location, later.location, message)


def _verb(site: Site) -> str:
    return "write" if site.writes else "read"


def _in_equal_pieces(rows: Rows) -> Rows:
    """Cuts accesses to one size, so that any two either coincide or do not overlap."""
    bits = int(np.bitwise_or.reduce(rows[_ADDRESS] | rows[_SIZE]))
    size = bits & -bits
    if (rows[_SIZE] == size).all():
        return rows
    counts: Any = (rows[_SIZE] // size).astype(np.int64)
    pieces = np.repeat(rows, counts, axis=1)
    starts: Any = np.repeat(np.cumsum(counts) - counts, counts)
    pieces[_ADDRESS] += (np.arange(len(starts), dtype=np.uint64) - starts.astype(np.uint64)) * size
    pieces[_SIZE] = size
    return pieces


def _neighbouring_writes(rows: Rows, writes: NDArray[np.bool_]) -> tuple[Any, Any]:
    """For sorted rows, the run's previous and next write to the same address, or else -1."""
    count = len(writes)
    index = np.arange(count)
    before, after = np.full(count, -1), np.full(count, count)
    before[1:] = np.maximum.accumulate(np.where(writes, index, -1))[:-1]
    after[:-1] = np.minimum.accumulate(np.where(writes, index, count)[::-1])[::-1][1:]
    after[after == count] = -1
    for other in (before, after):
        other[(rows[_RUN, other] != rows[_RUN]) | (rows[_ADDRESS, other] != rows[_ADDRESS])] = -1
    return before, after


def _broken(
    watched: Watched, rows: Rows, earlier: Any, later: Any, times: Any
) -> Iterator[tuple[int, int]]:
    """Of the dependences that break the promise, the first between each two sites."""
    distance = rows[_ITERATION, later] - rows[_ITERATION, earlier]
    wrong = distance > 0
    if safelen := watched.promise.safelen:
        wrong &= distance < safelen
    earlier, later = earlier[wrong], later[wrong]
    by_time = np.argsort(times[later], kind="stable")
    earlier, later = earlier[by_time], later[by_time]
    pairs = rows[_SITE, earlier] * len(watched.sites) + rows[_SITE, later]
    for at in np.sort(np.unique(pairs, return_index=True)[1]):
        yield earlier[at], later[at]


def _still_needed(rows: Rows) -> Rows:
    """Takes each address's last write and the reads since, and drops the reads that add nothing.

    The next write depends on a site's latest read or, if that is in the write's own iteration, on
    the one from the iteration before.
    """
    order = np.lexsort((rows[_SITE], rows[_ADDRESS], rows[_RUN]))
    key = [_RUN, _ADDRESS, _SITE]
    for fields, step in (([*key, _ITERATION], 1), (key, 2)):
        distinct = np.zeros(len(order), np.bool_)
        distinct[-step:] = True
        for field in fields:
            values = rows[field, order]
            distinct[:-step] |= values[step:] != values[:-step]
        order = order[distinct]
    return rows[:, np.sort(order)]
