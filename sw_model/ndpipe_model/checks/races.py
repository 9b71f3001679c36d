"""Finds work-items that use one address with nothing to order them."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np

from ndpipe.frontend.llvm import Space
from ndpipe_model.checks.findings import Findings
from ndpipe_model.checks.stamps import Clocks, History, Stamps, pick
from ndpipe_model.codegen.code import Code
from ndpipe_model.instrument.sharing import Shared, wraps_an_id
from ndpipe_model.kernel.flat import UNKNOWN, Site
from ndpipe_model.machine.items import Items
from ndpipe_model.machine.memory import Memory
from ndpipe_model.numerics.words import Word, any_of

_ALL = slice(None)
_VERBS = {"read": "reads", "write": "writes", "atomic": "atomically updates"}


@dataclass(slots=True)
class _Visit:
    """One access of the running work-items to one store, with an entry for each cell of each."""

    shared: Shared
    owner: int
    region: int
    size: int
    new: list[Word]
    some: Any
    """Picks those that take part from the running work-items."""
    cells: Word = 0
    lanes: Word = 0
    """An index into the batch."""


@dataclass(frozen=True)
class _Race:
    earlier: Shared
    later: Shared
    severity: str
    owner: int
    text: str
    together: bool
    """The work-items are of one group."""
    same: bool
    """The later access stores the value that is there."""


class Races:
    """Checks one launch. `written` has the addresses of the buffers that it may write."""

    def __init__(
        self, code: Code, memory: Memory, items: Items, groups: int, written: Collection[int]
    ) -> None:
        self._code = code
        self._memory = memory
        self._items = items
        self.clocks = Clocks(items, groups, len(code.shared))
        self._watched = [
            region.space == Space.LOCAL or region.address in written for region in memory.regions
        ]
        self._watched[UNKNOWN] = True
        self._histories: dict[int, History] = {}
        self._agreed: dict[int, Any] = {}
        """For each write, the lanes that have stored there just what another did."""
        self._seen: set[tuple[int, int, str]] = set()
        self._races: list[_Race] = []
        self.contended: set[int] = set()
        """The addresses of the regions in which atomics have competed for a word."""
        self.passed: dict[int, Site] = {}
        """Those of the regions that work-items have used by turns that no barrier fixes."""

    def begin(self) -> None:
        """Starts a batch, which has new local memory."""
        self.clocks.begin()
        self._agreed.clear()
        for owner in list(self._histories):
            if self._memory.regions[owner].space == Space.LOCAL:
                del self._histories[owner]

    def share(self, shared: Shared, address: Word, region: Word, size: Word, *new: Word) -> None:
        """Precedes an access. `new` is the value, byte or pointer that a write takes."""
        if (type(region) is int and not self._watched[region]) or self.clocks.exhausted:
            return
        memory = self._memory
        for length, (start, number, *given) in memory.by_size(address, region, *new, size):
            number = memory.resolve(shared.site, start, number)
            owner, index = memory.locate(shared.site, length, start, number)
            if type(owner) is int:
                self._share(_Visit(shared, owner, number, length, given, _ALL), index)
                continue
            for each in np.unique(number).tolist():
                some = number == each
                visit = _Visit(shared, int(owner[some][0]), each, length, given, some)
                self._share(visit, index[some])

    def share_lone(self, shared: Shared, address: int, region: int, size: int, *new: int) -> None:
        """The same where work-items run one by one, with a short way for one quiet cell."""
        if not self._watched[region]:
            return
        history, holder = self._histories.get(region), self._memory.regions[region]
        cell, rest = divmod(address - holder.address, size or 1)
        if history and size == history.cell and not rest and 0 <= cell < holder.size // size:
            kind, who_mask = shared.kind, self.clocks.who_mask
            stamp = self.clocks.stamp(self._items.lane) | shared.number
            if kind != "atomic" and history.is_quiet(cell, kind, stamp, who_mask):
                history.record(cell, kind, stamp, who_mask)
                return
        self.share(shared, address, region, size, *new)

    def report(self, findings: Findings) -> None:
        """Hands over the races since the last call. Advice needs to see the run so far."""
        for race in self._races:
            locations = race.earlier.site.location, race.later.site.location
            findings.add("race", race.severity, *locations, f"{race.text}. {self._advice(race)}")
        self._races.clear()

    def _share(self, visit: _Visit, index: Word) -> None:
        if not self._watched[visit.owner]:
            return
        if (history := self._histories.get(visit.owner)) is None:
            history = History(len(self._memory.bytes_of(visit.owner)))
            self._histories[visit.owner] = history
        history.fit(index, visit.size)
        cells, count, lanes = index // history.cell, visit.size // history.cell, self._items.lane
        if type(lanes) is not int or count > 1:
            lanes = self._items.lanes[visit.some]
            cells = np.broadcast_to(cells, len(lanes))
            if count > 1:
                cells = (cells[:, np.newaxis] + np.arange(count)).ravel()
                lanes = lanes.repeat(count)
            elif len(lanes) == len(self._items.everyone):
                lanes = _ALL
        visit.cells, visit.lanes = cells, lanes
        for kind, inverted in list(history.slots):
            if kind == "write" or kind != visit.shared.kind:
                stamps, racing = self._concurrent(visit, history.slot(kind, inverted), inverted)
                if any_of(racing):
                    self._meet(visit, np.atleast_1d(np.uint64(stamps)), np.flatnonzero(racing))
        self._record(visit, history)

    def _concurrent(self, visit: _Visit, slot: Stamps, inverted: bool) -> tuple[Word, Word]:
        """The stamps of the visited cells, and which of them no barrier orders before the visit."""
        kept = pick(slot, visit.cells)
        stamps = kept ^ self.clocks.who_mask if inverted else kept
        return stamps, (kept != 0) & self.clocks.concurrent(stamps, visit.lanes)

    def _record(self, visit: _Visit, history: History) -> None:
        kind, cells = visit.shared.kind, visit.cells
        stamps = self.clocks.stamp(visit.lanes) | visit.shared.number
        history.record(cells, kind, stamps, self.clocks.who_mask)
        address = self._memory.regions[visit.owner].address
        if kind == "write" and any_of(pick(history.slot(kind, False), cells) != stamps):
            self._collide(visit, stamps)
        elif kind == "atomic" and address not in self.contended:
            rivals = (self._concurrent(visit, history.slot(kind, i), i)[1] for i in (False, True))
            if any(map(any_of, rivals)):
                self.contended.add(address)

    def _meet(self, visit: _Visit, stamps: Stamps, entries: Any) -> None:
        """Judges the entries of a visit that no barrier parts from the earlier `stamps`."""
        later, lanes = visit.shared, self._lanes(visit)
        numbers = stamps[entries] & self.clocks.access_mask
        for number in map(int, np.unique(numbers)):
            earlier, some = self._code.shared[number], entries[numbers == number]
            if (number, later.number, "error") in self._seen:
                continue
            meant = earlier.tolerates(later) or later.tolerates(earlier)
            ordered = meant or self.clocks.handed_over(stamps[some], lanes[some])
            if any_of(ordered):
                self.passed.setdefault(self._memory.regions[visit.owner].address, later.site)
                some = some[~np.broadcast_to(ordered, len(some))]
            if later.kind == "read" and number in self._agreed:
                some = some[~self._agreed[number][lanes[some]]]
            if not len(some):
                continue
            same = np.zeros(len(some), np.bool_)
            if later.kind == "write" and earlier.kind != "atomic":
                same = self._rewrites(visit)[some]
            self._note(visit, earlier, some, stamps[some], same)

    def _rewrites(self, visit: _Visit) -> Any:
        """Which entries of a write store just what the last write did."""
        history, cells = self._histories[visit.owner], np.atleast_1d(visit.cells)
        places = cells[:, np.newaxis] * history.cell + np.arange(history.cell)
        unchanged = self._memory.bytes_of(visit.owner)[places] == self._new_bytes(visit)
        return unchanged.all(axis=1) & (history.slot("write", False)[cells] != 0)

    def _collide(self, visit: _Visit, stamps: Stamps) -> None:
        """Work-items have written one cell in the very same store."""
        shared = visit.shared
        if (shared.number, shared.number, "error") not in self._seen:
            _, firsts, cell = np.unique(visit.cells, return_index=True, return_inverse=True)
            others = np.flatnonzero(firsts[cell] != np.arange(len(cell)))
            leaders, new = firsts[cell[others]], self._new_bytes(visit)
            same = (new[others] == new[leaders]).all(axis=1)
            self._agree(visit, leaders[same])
            self._note(visit, shared, others, stamps[leaders], same)

    def _new_bytes(self, visit: _Visit) -> Any:
        """A row for each entry of a write."""
        operation, count = visit.shared.operation, len(self._items.lanes)
        if operation.effect == "copy":
            rows = self._memory.gather(operation.accesses[0].site, visit.size, *visit.new)
        else:
            words = np.full(count, visit.new[0], "<u8").view(np.uint8).reshape(count, 8)
            rows = words[:, : visit.size if operation.effect == "store" else 1]
        rows = np.broadcast_to(rows, (count, visit.size))[visit.some]
        return rows.reshape(-1, self._histories[visit.owner].cell)

    def _lanes(self, visit: _Visit) -> Any:
        return np.atleast_1d(self._items.everyone[visit.lanes])

    def _agree(self, visit: _Visit, entries: Any) -> None:
        if (number := visit.shared.number) not in self._agreed:
            self._agreed[number] = np.zeros(len(self._items.everyone), np.bool_)
        self._agreed[number][self._lanes(visit)[entries]] = True

    def _note(self, visit: _Visit, earlier: Shared, entries: Any, stamps: Any, same: Any) -> None:
        """Takes entries that race, each with the earlier stamp and whether its value is too."""
        later = visit.shared
        if same.any():
            self._agree(visit, entries[same])
        # A test that only spares an atomic, as in `if (*p < x) atomic_max(p, x)`, is a known idiom.
        tests = any(
            a.steers and (a.kind, b.kind) == ("read", "atomic")
            for a, b in permutations((earlier, later))
        )
        severity, at = "warning" if tests or same.all() else "error", int(np.argmin(same))
        if (earlier.number, later.number, severity) in self._seen:
            return
        self._seen.add((earlier.number, later.number, severity))
        region, items = self._memory.regions[visit.region], self._items
        cell = int(np.atleast_1d(visit.cells)[entries[at]])
        place = region.elements.place(cell * self._histories[visit.owner].cell % region.size)
        first = self.clocks.position(int(stamps[at]))
        second = items.first_position + int(self._lanes(visit)[entries[at]])
        text = (
            f"race on {place} in {region.space.name.lower()} memory: "
            f"{items.describe(first)} {_VERBS[earlier.kind]} it at {earlier.site.location.brief}, "
            f"and {items.describe(second)} {_VERBS[later.kind]} it at {later.site.location.brief}"
        )
        together = first // items.group_size == second // items.group_size
        race = _Race(earlier, later, severity, visit.owner, text, together, bool(same.all()))
        self._races.append(race)

    def _advice(self, race: _Race) -> str:
        if race.same:
            return "The value stored is the one that is already there, so the order does no harm."
        kinds = {race.earlier.kind, race.later.kind}
        if "atomic" not in kinds and (advice := self._scratch_advice(race)):
            return advice
        if not race.together:
            return "No barrier orders different groups: use separate addresses, or atomics."
        if race.earlier is race.later:
            return "Give each work-item its own address, or use an atomic."
        return "Put a barrier between them, or give each work-item its own address."

    def _scratch_advice(self, race: _Race) -> str | None:
        """For an area that is written and read back, at a place chosen by `id % N`."""
        history = self._histories.get(race.owner)
        if history is None or not {("read", False), ("write", False)} <= history.slots.keys():
            return None
        if not all(wraps_an_id(self._code.flow, each) for each in (race.earlier, race.later)):
            return None
        stamps = history.slot("write", False)
        _, counts = np.unique(stamps[stamps != 0] & self.clocks.who_mask, return_counts=True)
        region, each = self._memory.regions[race.owner], int(counts.max()) * history.cell
        if each <= region.elements.size:
            return None
        total = min(int(counts.sum()) * history.cell, region.size)
        return (
            f"Work-items that share a slot of {region.name} ({total:,} bytes in all) by their IDs "
            "may run at the same time. If it is a scratch area, use a private array of "
            f"{each:,} bytes instead: ndpipe gives one to each work-item in flight."
        )
