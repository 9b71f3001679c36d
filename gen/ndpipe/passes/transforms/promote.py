"""Keeps in a register a word that a loop updates in place, as in `sum[id] += x`.

The store moves to after the loop. Any other access in the loop that might be to the same bytes
compares addresses, and takes them from the register or puts them there. So no `restrict` is needed.

On the chip it pays only for a single work-item, where an operator is too slow for forwarding.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice

from ndpipe.ir import (
    Access,
    Carried,
    Equal,
    FirstLane,
    Kernel,
    Load,
    Loop,
    Op,
    Result,
    Store,
    Sub,
    conjuncts,
    every,
    target_of,
)
from ndpipe.ir.build import Builder
from ndpipe.ir.graph import descendants, postorder
from ndpipe.ir.rewrite import give_name
from ndpipe.passes.analyses.addresses import analyse_addresses
from ndpipe.passes.analyses.alias import Aliases
from ndpipe.passes.analyses.dependences import Dependences
from ndpipe.passes.analyses.loops import changing_values, may_see_others, with_inputs
from ndpipe.passes.analyses.recurrences import is_slow
from ndpipe.passes.analyses.reductions import may_reorder
from ndpipe.passes.analyses.variance import leading_lanes
from ndpipe.passes.transforms.hoist import Lifter

_MOST_COMPARED = 128
"""Pairs of pieces, over all the other accesses. Each pair costs a multiplexer."""


def promote_updates(kernel: Kernel) -> Kernel:
    """Each round moves the stores to one word out of one loop of each nest, inner loops first."""
    while True:
        slow = kernel.single and any(any(_slow_updates(op)) for op in every(Loop, kernel.body))
        kernel = analyse_addresses(kernel) if slow else kernel
        found = (islice(_candidates(kernel, nest), 1) for nest in kernel.body)
        if not (words := list(chain.from_iterable(found))):
            return replace(kernel, addresses={})
        kernel = _Promote(kernel, words).run()


@dataclass(frozen=True)
class _Word:
    loop: Loop
    store: Store
    others: frozenset[Access]
    """The loop's accesses that may touch it, its own among them."""

    def is_at(self, op: Access) -> bool:
        return op.address is self.store.address and op.bytes == self.store.bytes

    @cached_property
    def all_or_none(self) -> bool:
        """Whether a run of the loop makes every store to the word, or none."""
        enables = {op.enable for op in self.others if isinstance(op, Store) and self.is_at(op)}
        return len(enables) == 1 and enables.isdisjoint(changing_values(self.loop))

    def opening_load(self, kernel: Kernel) -> Load | None:
        """One to do before the loop instead. It comes first in every iteration that names the word.

        Where other work-items fill that wait, it saves a unit that must keep up with the loop. If
        nothing else can overlap the word, a float sum may then be split into partial ones, and the
        loop around this one can check an on-chip word's address.
        """
        own = [op for op in every(Access, self.loop.body) if op in self.others and self.is_at(op)]
        first, alone = own[0], len(own) == len(self.others)
        frees = self.store.memory or any(map(may_reorder, self.loop.body))
        # Each lane would keep its first value in a RAM of its own.
        wanted = (not kernel.single and kernel.signature.simd == 1) or (alone and frees)
        if not wanted or not isinstance(first, Load) or first not in self.loop.body:
            return None
        needed = {flag for flag in conjuncts(first.enable) if flag.constant is None}
        follow = all(needed <= set(conjuncts(op.enable)) for op in own)
        return first if follow and first.enable not in changing_values(self.loop) else None


def _grain(a: Access, b: Access) -> int:
    """Two accesses overlap only in whole pieces of this many bytes."""
    return math.gcd(a.bytes, a.alignment, b.bytes, b.alignment)


def _slow_updates(loop: Loop) -> Iterator[Store]:
    """The stores to one on-chip word, of what an operator has made from that word."""
    changing = changing_values(loop)
    for store in (op for op in loop.body if isinstance(op, Store)):
        outlives = store.memory and store.memory.number not in loop.hints.temporary
        if outlives and store.address not in changing:
            loads = (op for op in loop.body if isinstance(op, Load) and op.memory is store.memory)
            own = [op for op in loads if op.address is store.address]
            later = descendants(loop.body, lambda op: op.args, own)
            if any(map(is_slow, postorder([store], lambda op: op.args, later))):
                yield store


def _may_meet(dependences: Dependences, store: Store, other: Access, loop: Loop) -> bool:
    across = (dependences.across(*pair, loop) for pair in ((store, other), (other, store)))
    return other.address is store.address or dependences.within(store, other) or any(across)


def _candidates(kernel: Kernel, nest: Op) -> Iterator[_Word]:
    aliases, dependences = Aliases(kernel), Dependences(kernel)
    for loop in every(Loop, [nest]):
        changing = changing_values(loop)
        # The stores of a loop that never ends would never be seen.
        if loop.again not in changing or may_see_others(loop):
            continue
        accesses = list(every(Access, loop.body))
        stores = [op for op in every(Store, loop.body) if not op.memory]
        stores += _slow_updates(loop) if kernel.single else ()
        for store in (op for op in stores if op.address not in changing):
            others = [op for op in accesses if aliases.ever(op, store)]
            if store.memory:
                others = [op for op in others if _may_meet(dependences, store, op, loop)]
            if _pays(word := _Word(loop, store, frozenset(others))):
                yield word


def _pays(word: _Word) -> bool:
    own, body = word.store, word.loop.body
    pairs = sum(
        own.bytes * op.bytes // _grain(own, op) ** 2 for op in word.others if not word.is_at(op)
    )
    return (
        pairs <= _MOST_COMPARED
        and any(isinstance(op, Load) and word.is_at(op) for op in word.others)
        and all(isinstance(op, Load) or op in body for op in word.others)
    )


def _overlay(b: Builder, under: Op, over: Op, offset: Op, enable: Op, grain: int) -> Op:
    """`under`, but for the bytes of `over`, which starts `offset` bytes further on."""
    pieces = b.split(under, under.width // 8 // grain)
    for k, piece in enumerate(b.split(over, over.width // 8 // grain)):
        for place, old in enumerate(pieces):
            there = b.binary(Equal, offset, (place - k) * grain)
            pieces[place] = b.select(b.all(enable, there), piece, old)
    return b.concat(pieces)


class _Promote(Lifter):
    def __init__(self, kernel: Kernel, words: list[_Word]) -> None:
        self._loads = {word.loop: load for word in words if (load := word.opening_load(kernel))}
        early = {
            w.loop: with_inputs(w.loop, [self._loads.get(w.loop, w.store.address)]) for w in words
        }
        super().__init__(kernel, early)
        self._words = {word.loop: word for word in words}
        self._leading = leading_lanes(kernel)
        self._word = words[0]
        """That of the latest loop. No two of the loops lie inside one another."""
        self._carried: list[Carried] = []
        self._value = self._stored = self.b.const(0, 1)
        """The register, and whether it is newer than memory, at the place that is being built."""

    def loop(self, loop: Loop) -> Loop:
        self._word = self._words.get(loop, self._word)
        new = super().loop(loop)
        if loop is self._word.loop:
            b, store = self.b, self._word.store
            b.location = store.location
            stored, value = (b.make(Result(new, last)) for last in (self._stored, self._value))
            self.copy(store, enable=stored, data=value)
        return new

    def enter(self, loop: Loop) -> None:
        if loop is self._word.loop:
            b, store = self.b, self._word.store
            b.location = store.location
            load = self._loads.get(loop)
            first = self.value(load) if load else b.const(0, store.data.width)
            self._carried = [b.append(Carried(start)) for start in (b.const(0, 1), first)]
            self._stored, self._value = self._carried
            self.new |= {load: self._value} if load else {}
            give_name(self._value, target_of(store))

    def turn(self, loop: Loop) -> tuple[Op, dict[Carried, Op]]:
        again, following = super().turn(loop)
        if loop is self._word.loop:
            following.update(zip(self._carried, (self._stored, self._value), strict=True))
        return again, following

    def op(self, op: Op) -> Op:
        b, word = self.b, self._word
        if not isinstance(op, Access) or op not in word.others or op in self._loads.values():
            return super().op(op)
        address, enable = self.value(op.address), self.value(op.enable)
        data = self.value(op.data) if isinstance(op, Store) else None
        if word.is_at(op) and (load := self._loads.get(word.loop)):
            if data:
                always = op.enable is load.enable
                self._value = data if always else b.select(enable, data, self._value)
                self._stored = b.any(self._stored, enable)
            return b.const(0, 0) if data else self._value
        if word.is_at(op) and data:
            skipped = b.const(0, 1) if word.all_or_none else b.all(self._stored, b.invert(enable))
            self._value = b.select(skipped, self._value, data)
            self._stored = b.any(self._stored, enable)
            return b.const(0, 0)
        if word.is_at(op):
            needed = b.all(enable, b.invert(self._stored))
            loaded = self.copy(op, enable=needed)
            return b.select(self._stored, self._value, loaded)
        new, own = super().op(op), self.value(word.store.address)
        grain = _grain(op, word.store)
        if data:
            offset = b.binary(Sub, address, own)
            self._value = _overlay(b, self._value, data, offset, enable, grain)
            load, body = self._loads.get(word.loop), word.loop.body
            if load and body.index(op) < body.index(load):
                self.new[load] = self._value  # It was done before the loop, but stands after this.
            return new
        value, stored = self._value, self._stored
        # For one lane to store a word that another reads is a race. So where the first lane reads
        # whenever any does, only its word can be the one, and all lanes still share the value.
        for field in self._leading(op) if isinstance(op, Load) else ():
            own, value, stored = (b.make(FirstLane(x, field)) for x in (own, value, stored))
        return _overlay(b, new, value, b.binary(Sub, own, address), stored, grain)
