"""Fills in `Kernel.addresses`."""

from __future__ import annotations

from dataclasses import replace

from ndpipe.ir import Access, Address, Kernel, Loop, Op, Pattern, Place
from ndpipe.ir.rewrite import Rewriter
from ndpipe.passes.analyses.linear import Linear, Linearizer
from ndpipe.passes.analyses.patterns import Patterns
from ndpipe.passes.analyses.strides import Motion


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
        self._around: list[Motion] = []

    def loop(self, loop: Loop) -> Loop:
        self._around.append(Motion(loop, self._linear))
        new = super().loop(loop)
        self._around.pop()
        return new

    def op(self, op: Op) -> Op:
        if not isinstance(op, Access):
            return super().op(op)
        number, loops = len(self.found), [motion.loop for motion in self._around]
        strides = {motion.loop.number: motion.stride(op.address) for motion in self._around}
        self.found[number] = Address(
            place_of(op, self._linear.of(op.address)),
            {loop: stride for loop, stride in strides.items() if stride is not None},
            self._around[-1].trends.get(op.address, 0) if loops else 0,
            Pattern.STREAMING if op.memory else self._patterns.of(op, loops),
            0 if op.memory else self._patterns.reach(op),
        )
        return self.copy(op, number=number)
