"""Fills in `Kernel.addresses`."""

from __future__ import annotations

from dataclasses import replace

from ndpipe.ir import Access, Address, Kernel, Loop, Op, Place
from ndpipe.ir.rewrite import Rewriter
from ndpipe.passes.analyses.evolution import Evolution
from ndpipe.passes.analyses.linear import Linear, Linearizer
from ndpipe.passes.analyses.patterns import Patterns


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
            reach=patterns.reach(op),
        )
        return self.copy(op, number=number)
