"""Lets a loop start iterations before it knows that they are wanted.

A carried flag, `going`, is clear in every iteration after the one that left the loop. All effects
wait for it, except a streaming load that the exit test itself needs: that one runs ahead, and its
bus error counts only if the iteration does.

A counted loop needs no such flag, and loses its exit test instead.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ndpipe.ir import (
    Access,
    And,
    Carried,
    Fault,
    Kernel,
    Load,
    Loop,
    Op,
    RtlCall,
    Store,
    Transfer,
    every,
    is_global,
)
from ndpipe.ir.bits import signed_width
from ndpipe.ir.rewrite import Rewriter
from ndpipe.ir.sizes import Sizes
from ndpipe.passes.transforms.dead import remove_dead


def speculate(kernel: Kernel, sizes: Sizes) -> Kernel:
    if not any(every(Loop, kernel.body)):
        return kernel
    in_order = {
        number: replace(address, pattern=address.pattern_in_order)
        for number, address in kernel.addresses.items()
        if address.iterations and list(address.iterations)[-1] in sizes.counted
    }
    kernel = replace(kernel, addresses={**kernel.addresses, **in_order})
    counts = any(loop.surplus for loop in every(Loop, kernel.body))
    kernel = _Speculate(kernel, sizes).run()
    return remove_dead(kernel) if counts else kernel


def _loads_for_the_exit(kernel: Kernel, loop: Loop) -> set[Op]:
    inside = set(loop.body)
    needed: set[Op] = set()
    pending = [loop.again]
    while pending:
        if (op := pending.pop()) in inside and op not in needed:
            needed.add(op)
            pending += [*op.args, loop.next[op] if isinstance(op, Carried) else op]
    loads = (op for op in needed if isinstance(op, Load) and op.memory is None)
    # With a constant stride it strays only a little way past the data that it was meant to read.
    return {op for op in loads if loop.number in kernel.address(op).strides and not op.volatile}


class _Speculate(Rewriter):
    def __init__(self, kernel: Kernel, sizes: Sizes) -> None:
        super().__init__(kernel)
        self._speculative, self._counted = sizes.speculative, sizes.counted
        self._top_level = set(kernel.body)
        self._wanted = self.b.const(1, 1)
        self._going: dict[Loop, Carried] = {}
        self._early: dict[Op, Op] = {}
        """The loads that run ahead, each with whether the loops further out want it."""

    def loop(self, loop: Loop) -> Loop:
        outer = self._wanted
        outermost = loop.hints.restarted or loop in self._top_level
        if loop.number in self._speculative and self.kernel.single and outermost:
            self._early |= dict.fromkeys(_loads_for_the_exit(self.kernel, loop), outer)
        new = super().loop(loop)
        new.going = self._going.get(loop)
        self._wanted = outer
        return new

    def count(self, loop: Loop) -> dict[str, Any]:
        """One signed number, which is negative unless the loop is entered and wanted."""
        if loop.number not in self._counted or not loop.surplus or not loop.entered:
            return {}
        b, surplus = self.b, self.value(loop.surplus)
        bits = signed_width(surplus) - 1
        runs = b.all(self.value(loop.entered), self._wanted)
        sign = b.any(b.slice(surplus, bits, 1), b.invert(runs))
        return {"surplus": b.concat([b.slice(surplus, 0, bits), sign])}

    def enter(self, loop: Loop) -> None:
        if loop.number in self._speculative:
            going = self._going[loop] = self.carried_flag()
            going.name = "exit test"
            self._wanted = self.b.all(self._wanted, going)

    def turn(self, loop: Loop) -> tuple[Op, dict[Carried, Op]]:
        again, following = super().turn(loop)
        if loop.number in self._counted:
            return self.b.const(1, 1), following
        again = self.b.all(again, self._wanted)
        return again, following | ({self._going[loop]: again} if loop in self._going else {})

    def op(self, op: Op) -> Op:
        b = self.b
        if isinstance(op, Load) and op in self._early:
            flagged = self.copy(op, enable=self._gated(op, self._early[op]), speculative=True)
            b.append(Fault(b.all(b.slice(flagged, op.width, 1), self._wanted), op.number))
            return b.slice(flagged, 0, op.width)
        if isinstance(op, Transfer | Store | RtlCall) or is_global(op):
            return self.copy(op, enable=self._gated(op, self._wanted))
        return self.copy(op)

    def _gated(self, op: Access | Transfer | RtlCall, flag: Op) -> Op:
        return self.b.binary(And, self.value(op.enable), self.b.sext(flag, op.enable.width))
