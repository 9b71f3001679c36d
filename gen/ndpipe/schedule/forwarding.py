"""Forwards on the chip what a loop stores to global memory and loads again soon after.

The loads go to memory without waiting for earlier iterations. A look-up of their addresses says
which have been overtaken by a store, and those take its value instead.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TypeVar

from ndpipe.hw.forwarder import Traffic
from ndpipe.ir import (
    And,
    Equal,
    Kernel,
    Load,
    Loop,
    Op,
    Publish,
    Recent,
    Retire,
    Select,
    Slice,
    Store,
    StoreLookup,
    conjuncts,
    is_global,
    is_one_word,
)
from ndpipe.ir.graph import descendants, postorder
from ndpipe.schedule.conflicts import GLOBAL_ROUND_TRIP
from ndpipe.schedule.constraints import Constraints, Dependence, Remedy
from ndpipe.schedule.hazards import always, insert_check

_Op = TypeVar("_Op", bound=Op)
_MOST_PAIRS = 8
"""Each pair of a store and a load takes about three block RAMs."""
_SLOTS = 512
"""One block RAM's worth, which is more than the stores that can be under way."""


class Forwarding:
    """Takes over those of a loop's backward dependences that it can."""

    def __init__(
        self, kernel: Kernel, loop: Loop, c: Constraints, backward: Sequence[Dependence]
    ) -> None:
        self._kernel, self._loop, self._c = kernel, loop, c
        pairs = {d: pair for d in backward if (pair := self._pair(d))}
        sizes = Counter(load.bytes for _, load in pairs.values())
        self._pairs = {d: p for d, p in pairs.items() if p[1].bytes == sizes.most_common(1)[0][0]}
        self._loads = list(dict.fromkeys(load for _, load in self._pairs.values()))
        writers = {store for store, _ in self._pairs.values()}
        self._stores = [op for op in loop.body if isinstance(op, Store) and op in writers]
        self._late = descendants(loop.body, c.before, self._loads)
        ends = (op for d in backward for op in (d.older, d.newer) if is_global(op))
        known = all(op.address not in self._late for op in ends)
        if (
            not (known and all(map(self._announcement, self._stores)))
            or len(self._pairs) > _MOST_PAIRS
        ):
            self._pairs = {}
        self.lookup: StoreLookup | None = None
        if self._pairs:
            self._insert()

    def _pair(self, d: Dependence) -> tuple[Store, Load] | None:
        store, load = d.older, d.newer
        if not (isinstance(store, Store) and isinstance(load, Load)) or load.speculative:
            return None
        one_buffer = store.buffers and load.buffers and store.buffers & load.buffers
        near = d.distance < GLOBAL_ROUND_TRIP and not d.when
        words = all(map(is_one_word, (store, load))) and store.bytes == load.bytes
        return (
            (store, load) if one_buffer and near and words and not self._c.after.get(load) else None
        )

    def _twin(self, store: Store) -> Load | None:
        """A load of the store's word that takes place whenever the store does."""
        for op in self._loop.body[: self._loop.body.index(store)]:
            if isinstance(op, Load) and op.address is store.address and op.bytes == store.bytes:
                tests = {test for test in conjuncts(op.enable) if test.constant != 1}
                if op.enable not in self._late and tests <= set(conjuncts(store.enable)):
                    return op
        return None

    def _announcement(self, store: Store) -> Op | None:
        """A flag that is known before the loads, and is set whenever the store takes place."""
        if store.enable not in self._late:
            return store.enable
        twin = self._twin(store)
        return twin and twin.enable

    def _add(self, op: _Op, beside: Op) -> _Op:
        op.location = beside.location
        self._loop.body.insert(self._loop.body.index(beside), op)
        return op

    def _insert(self) -> None:
        c, stores, loads = self._c, self._stores, self._loads
        numbers = {
            a: k for k, a in enumerate(dict.fromkeys(op.address for op in (*stores, *loads)))
        }
        scattered = any(self._kernel.address(op).direction == 0 for op in stores)
        traffic = Traffic(
            loads[0].bytes,
            tuple(numbers[op.address] for op in stores),
            tuple(numbers[op.address] for op in loads),
            tuple((stores.index(store), loads.index(load)) for store, load in self._pairs.values()),
            scattered,
        )
        watched: list[Op] = []
        for op in (*stores, *loads):
            flag = self._announcement(op) if isinstance(op, Store) else op.enable
            watched += [op.address, flag if flag and flag not in self._late else always(self._loop)]
        lookup = self.lookup = StoreLookup(
            tuple(watched), traffic=traffic, slots=_SLOTS << scattered
        )
        lookup.location = loads[0].location
        twins = {store: self._twin(store) for store in stores if store.enable in self._late}
        recent = self._add(Recent(lookup), loads[0])
        values = {load: self._overlay(load, recent, k) for k, load in enumerate(loads)}
        stored = (
            self._stored(op, values.get(twin, twin) if (twin := twins.get(op)) else None)
            for op in stores
        )
        publish = self._add(Publish(lookup, tuple(stored)), stores[-1])
        c.after[publish].append(recent)
        self._retire = insert_check(
            self._loop.body, c, lookup, [recent, *loads], [publish, *stores]
        )
        for d in self._pairs:
            d.remedy, d.check = Remedy.FORWARD, lookup
            c.acknowledge(d.older)

    def _overlay(self, load: Load, recent: Recent, place: int) -> Op:
        """The load's true value, which all its users then take."""
        start, users = place * (load.width + 1), list(self._loop.body)
        stored = self._add(Slice(recent, start, load.width), load)
        found = self._add(Slice(recent, start + load.width, 1), load)
        value = self._add(Select(found, stored, load), load)
        value.name = load.name
        for op in users:
            op.rewire(load, value)
        return value

    def _stored(self, store: Store, old: Op | None) -> Op:
        """What a word holds after a store. If that may yet be skipped, `old` was loaded from it."""
        if old is None:
            return store.data
        for earlier in self._stores[: self._stores.index(store)]:
            same = self._add(Equal(earlier.address, store.address), store)
            hit = self._add(And(earlier.enable, same), store)
            old = self._add(Select(hit, earlier.data, old), store)
        return self._add(Select(store.enable, store.data, old), store)

    def follow_others(self, carried: Sequence[Dependence], resume: Op) -> None:
        """A store that is not forwarded hides all older ones, so those must retire with it."""
        c, body = self._c, self._loop.body
        assert self.lookup is not None
        for d in carried:
            if d.newer in self._loads and d not in self._pairs:
                retires = (op for op in body if isinstance(op, Retire) and op.check is d.check)
                c.after[next(retires, resume)].append(self._retire)
                c.after[self.lookup] += filter(None, [d.check])
        # A load that gives those checks an address can no longer start beside the forwarded ones.
        for op in postorder(c.after[self.lookup], c.before, set(body)):
            if self.lookup in c.after.get(op, ()):
                assert op not in self._late
                c.after[op].remove(self.lookup)
        body[:] = postorder(body, c.before, set(body))
