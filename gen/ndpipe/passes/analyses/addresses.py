"""Fills in `Kernel.addresses`."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from ndpipe.ir import (
    Access,
    Address,
    Carried,
    Input,
    Kernel,
    Loop,
    Op,
    Place,
    Select,
    Store,
    Swapped,
    every,
)
from ndpipe.ir.rewrite import Rewriter
from ndpipe.passes.analyses.evolution import Evolution
from ndpipe.passes.analyses.linear import Linear, Linearizer
from ndpipe.passes.analyses.patterns import Patterns

_MOST_PAIRS = 100
"""Of a store and another access. A full question about a pair takes isl about 20 ms."""


def analyse_addresses(kernel: Kernel) -> Kernel:
    analysis = _Analysis(kernel)
    return replace(analysis.run(), addresses=analysis.found)


def place_of(access: Access, address: Linear) -> Place:
    width = access.address.width
    return Place((address.terms, width), address.offset, 1 << width, access.bytes)


class _Analysis(Rewriter):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self.found: dict[int | None, Address] = {}
        self._linear = Linearizer(addresses=True)
        self._patterns = Patterns(kernel, self._linear)
        self._evolution = Evolution(kernel)
        self._around: list[Loop] = []
        self._pairs = Counter[object]()
        for nest in (op for op in kernel.body if isinstance(op, Loop)):
            accesses, stores = (
                Counter(op.memory or op.spilled or op.buffers for op in every(kind, nest.body))
                for kind in (Access, Store)
            )
            self._pairs.update({target: n * accesses[target] for target, n in stores.items()})

    def loop(self, loop: Loop) -> Loop:
        self._around.append(loop)
        new = super().loop(loop)
        self._around.pop()
        return new

    def op(self, op: Op) -> Op:
        if not isinstance(op, Access):
            return super().op(op)
        evolution, patterns, loops = self._evolution, self._patterns, self._around
        strides = {loop.number: evolution.stride(op.address, loop) for loop in loops}
        self.found[number := len(self.found)] = Address(
            byte=evolution.bytes_reached(op, loops),
            facts=evolution.facts(op, loops),
            iterations={loop.number: evolution.iterations[loop] for loop in loops},
            remaining=evolution.remaining(op, loops[-1]) if loops else None,
            place=place_of(op, self._linear.of(op.address)),
            strides={loop: stride for loop, stride in strides.items() if stride is not None},
            direction=patterns.direction(op, loops[-1]) if loops else 0,
            advances=patterns.advances(op, loops),
            pattern=patterns.of(op, loops, in_order=False),
            pattern_in_order=patterns.of(op, loops, in_order=True),
            crowded=self._pairs[op.memory or op.spilled or op.buffers] > _MOST_PAIRS,
            reach=patterns.reach(op),
            swapped=self._swapped(op),
        )
        return self.copy(op, number=number)

    def _swapped(self, op: Access) -> Swapped | None:
        """Pointers are exchanged in each iteration of a loop, or chosen by one flag."""
        following = {old: new for loop in self._around for old, new in loop.next.items()}
        for base in (value for value, factor in self._linear.of(op.address).terms if factor == 1):
            other = following.get(base) if isinstance(base, Carried) else None
            if isinstance(base, Select):
                held, key = base.arms, base.condition
            elif isinstance(base, Carried) and isinstance(other, Carried):
                held, key = (base.initial, other.initial), frozenset({base, other})
                if following.get(other) is not base:
                    continue
            else:
                continue
            registers = {each.register for each in held if isinstance(each, Input)}
            if len(registers) == 2 and registers == {f"arg_{name}" for name in op.buffers or ()}:
                return Swapped((key, op.buffers), held[0], self._evolution.value(base).depth)
        return None
