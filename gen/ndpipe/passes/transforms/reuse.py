"""Keeps in registers what a loop stores and loads again a few iterations later.

In `a[i + 1] += a[i]`, only the first iteration then has to load the running sum, and no iteration
waits for a store to reach memory. It takes loops as lowering leaves them, before any is unrolled.
"""

from __future__ import annotations

from typing import NamedTuple

from ndpipe.ir import (
    Access,
    Carried,
    Kernel,
    Load,
    Loop,
    Op,
    Store,
    conjuncts,
    every,
    is_one_word,
    target_of,
)
from ndpipe.ir.bits import signed, trailing_ones
from ndpipe.passes.analyses.alias import Aliases
from ndpipe.passes.analyses.linear import Linearizer
from ndpipe.passes.analyses.loops import changing_values, may_see_others
from ndpipe.passes.transforms.rings import StatefulRewriter
from ndpipe.passes.transforms.words import Words

_FARTHEST = 16
"""Each iteration of the distance costs a register for the value."""
_FARTHEST_AMONG_ITEMS = 2
"""Where work-items take turns, it costs a word for each of them."""


def reuse_stored(kernel: Kernel) -> Kernel:
    aliases, loops = Aliases(kernel), every(Loop, kernel.body)
    searches = (_Search(kernel, loop, aliases) for loop in loops if not may_see_others(loop))
    fed = {load: source for search in searches for load, source in search.sources().items()}
    return _Reuse(kernel, fed).run() if fed else kernel


class _Source(NamedTuple):
    loop: Loop
    store: Store
    distance: int
    strays: tuple[list[Store], list[Store]]
    """The stores at unknown distances that come after it, and those before the load."""
    twin: Load | None = None
    """If the store may be skipped: the load of what its word then keeps."""


class _Search:
    def __init__(self, kernel: Kernel, loop: Loop, aliases: Aliases) -> None:
        self._single, self._loop, self._aliases = kernel.single, loop, aliases
        self._linear = Linearizer(addresses=True)
        self._changing = changing_values(loop)
        self._rank = {op: k for k, op in enumerate(loop.body)}
        self._stores = list(every(Store, loop.body))

    def sources(self) -> dict[Op, _Source]:
        # Among work-items, only the bus has anything to gain.
        loads = (op for op in self._loop.body if isinstance(op, Load))
        loads = (op for op in loads if self._single or not op.memory)
        return {load: source for load in loads if (source := self._source(load))}

    def _source(self, load: Load) -> _Source | None:
        """The last store to write what the load reads, if that is always the same one."""
        stores = [store for store in self._stores if self._aliases.ever(store, load)]
        stride = self._stride(load) if stores else 0
        if abs(stride) < load.bytes:
            return None
        strays = [store for store in stores if self._is_stray(store, load)]
        before = [store for store in strays if self._rank[store] < self._rank[load]]
        found: list[_Source] = []
        for store in (store for store in stores if store not in strays):
            if (gap := self._gap(store, load)) is None or gap % load.bytes or stride % load.bytes:
                return None
            distance, rest = divmod(gap, stride)
            if not rest and (distance, self._rank[load]) > (0, self._rank[store]):
                after = [other for other in strays if self._rank[other] > self._rank[store]]
                found.append(_Source(self._loop, store, distance, (after, before)))
        last = min(found, key=lambda s: (s.distance, -self._rank[s.store]), default=None)
        farthest = 1 if strays else _FARTHEST if self._single else _FARTHEST_AMONG_ITEMS
        if not last or not 0 < last.distance <= farthest:
            return None
        if self._always_happens(last.store, load):
            return last
        alone = not strays and sum(each.distance == last.distance for each in found) == 1
        twin = self._twin(last.store, load) if alone else None
        return twin and last._replace(twin=twin)

    def _twin(self, store: Store, load: Load) -> Load | None:
        earlier = (op for op in self._loop.body[: self._rank[store]] if isinstance(op, Load))
        same = (op for op in earlier if op.memory is store.memory and self._gap(store, op) == 0)
        return next((op for op in same if self._always_happens(op, load)), None)

    def _is_stray(self, store: Store, load: Load) -> bool:
        """Whether it reaches the load only by chance, which one comparison can tell."""
        words = is_one_word(store) and is_one_word(load) and store.bytes == load.bytes
        return words and store in self._rank and not load.memory and self._gap(store, load) is None

    def _stride(self, load: Load) -> int:
        """0 unless it is constant, and no wrap can bring an address back within the distance."""
        total, address = 0, self._linear.of(load.address)
        for value, factor in (term for term in address.terms if term[0] in self._changing):
            if not isinstance(value, Carried) or value not in self._loop.next:
                return 0
            following = self._linear.of(self._loop.next[value])
            wraps = value.width + trailing_ones(~factor) < load.address.width
            if list(following.terms) != [(value, 1)] or (wraps and value not in address.indices):
                return 0
            total += factor * signed(following.offset, value.width)
        return signed(total & load.address.mask, load.address.width)

    def _gap(self, store: Store, load: Load) -> int | None:
        stored, loaded = (self._linear.of(op.address) for op in (store, load))
        if store not in self._rank or store.bytes != load.bytes or stored.terms != loaded.terms:
            return None
        return signed((stored.offset - loaded.offset) & load.address.mask, load.address.width)

    def _always_happens(self, op: Access, load: Load) -> bool:
        """In every iteration but the last, in any run of the loop that loads at all."""
        steady = (flag for flag in conjuncts(load.enable) if flag not in self._changing)
        given = {*conjuncts(self._loop.again), *steady}
        return all(flag in given or flag.constant == 1 for flag in conjuncts(op.enable))


class _Reuse(StatefulRewriter):
    def __init__(self, kernel: Kernel, fed: dict[Op, _Source]) -> None:
        super().__init__(kernel)
        self._fed = fed
        self._words = Words(self)
        self._history: dict[Loop, dict[Store, list[Carried]]] = {}
        """By store: its values of one, two and more iterations ago."""
        self._passed: dict[Loop, list[Carried]] = {}
        """Whether there have been one, two and more iterations before this one."""

    def _extended(self, chain: list[Carried], length: int, width: int, name: str) -> Carried:
        while len(chain) < length:
            chain.append(self.b.append(Carried(self.b.const(0, width))))
            chain[-1].name = name
        return chain[length - 1]

    def op(self, op: Op) -> Op:
        if not isinstance(op, Load) or op not in self._fed:
            return super().op(op)
        b, name = self.b, target_of(op)
        loop, store, distance, (_, before), _ = self._fed[op]
        history = self._history.setdefault(loop, {}).setdefault(store, [])
        stored: Op = self._extended(history, distance, op.width, name)
        for stray in before:
            stored = self._words.after(stray, op, stored)
        kept = self._extended(self._passed.setdefault(loop, []), distance, 1, name)
        enable = b.all(self.value(op.enable), b.invert(kept))
        return b.select(kept, stored, self.copy(op, enable=enable, opening=loop.number))

    def turn(self, loop: Loop) -> tuple[Op, dict[Carried, Op]]:
        again, following = super().turn(loop)
        chains = [(self._left(s), chain) for s, chain in self._history.get(loop, {}).items()]
        for newest, chain in [*chains, (self.b.const(1, 1), self._passed.get(loop, []))]:
            following.update(zip(chain, [newest, *chain], strict=False))
        return again, following

    def _left(self, store: Store) -> Op:
        """What a store's word holds at the end of the iteration."""
        value = self.value(store.data)
        sources = [source for source in self._fed.values() if source.store is store]
        if twin := next((source.twin for source in sources if source.twin), None):
            return self.b.select(self.value(store.enable), value, self.value(twin))
        for stray in max((source.strays[0] for source in sources), key=len):
            value = self._words.after(stray, store, value)
        return value
