"""Moves a loop's global stores behind its later loads of the same buffer.

In `a[i] += x; a[j] += y`, the second load would wait until the first store was in memory. It now
compares the two addresses instead, and both loads are under way together.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from itertools import pairwise

from ndpipe.ir import (
    Access,
    Effect,
    Equal,
    Kernel,
    Load,
    Loop,
    Op,
    Store,
    every,
    is_global,
    is_one_word,
)
from ndpipe.ir.rewrite import Rewriter
from ndpipe.passes.analyses.alias import Aliases
from ndpipe.passes.analyses.linear import Linearizer

_LONGEST = 16
"""Each pair of a store and a later load costs a comparator and a multiplexer."""


def sink_stores(kernel: Kernel) -> Kernel:
    aliases = Aliases(kernel)
    loops = every(Loop, kernel.body) if kernel.single else ()
    chains = [chain for loop in loops for chain in _chains(loop, aliases)]
    return _Sink(kernel, chains).run() if chains else kernel


def _chains(loop: Loop, aliases: Aliases) -> Iterator[list[Access]]:
    """Accesses to words of one buffer, where a load follows a store and a store follows that."""
    by_buffer: dict[Hashable, list[Access]] = defaultdict(list)
    for op in (op for op in loop.body if is_global(op) and is_one_word(op) and op.buffers):
        by_buffer[op.buffers, op.bytes].append(op)
    for chain in by_buffer.values():
        while chain and isinstance(chain[-1], Load):
            chain.pop()
        turns = sum(type(a) is not type(b) for a, b in pairwise(chain))
        if turns < 3 or len(chain) > _LONGEST:
            continue
        between = loop.body[loop.body.index(chain[0]) : loop.body.index(chain[-1])]
        others = (op for op in between if isinstance(op, Effect) and op not in chain)
        if all(
            isinstance(op, Access) and not op.volatile and not aliases.ever(op, chain[0])
            for op in others
        ):
            yield chain


class _Sink(Rewriter):
    def __init__(self, kernel: Kernel, chains: list[list[Access]]) -> None:
        super().__init__(kernel)
        self._chains: dict[Op, list[Access]] = {op: chain for chain in chains for op in chain}
        self._linear = Linearizer(addresses=True)

    def op(self, op: Op) -> Op:
        if not isinstance(op, Access) or op not in self._chains:
            return super().op(op)
        b, chain = self.b, self._chains[op]
        stores = [other for other in chain[: chain.index(op) + 1] if isinstance(other, Store)]
        if isinstance(op, Store):
            for store in stores if op is chain[-1] else ():
                b.location = store.location
                self.copy(store)
            return b.const(0, 0)
        value = self.copy(op)
        for store in stores:
            hit = b.all(self.value(store.enable), self._same(store.address, op.address))
            value = b.select(hit, self.value(store.data), value)
        return value

    def _same(self, first: Op, second: Op) -> Op:
        a, b = map(self._linear.of, (first, second))
        if a.terms == b.terms:
            return self.b.const(a.offset == b.offset, 1)
        return self.b.binary(Equal, self.value(first), self.value(second))
