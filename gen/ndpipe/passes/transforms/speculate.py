"""Lets a loop start iterations before it knows that they are wanted.

A carried flag, `going`, is clear in every iteration after the one that left the loop. All effects
wait for it, except a streaming load that the exit test itself needs: that one runs ahead, and its
bus error counts only if the iteration does.
"""

from __future__ import annotations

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
    is_global,
)
from ndpipe.ir.rewrite import Rewriter
from ndpipe.ir.sizes import Sizes


def speculate(kernel: Kernel, sizes: Sizes) -> Kernel:
    return _Speculate(kernel, sizes).run() if sizes.speculative else kernel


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
        self._speculative = sizes.speculative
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

    def enter(self, loop: Loop) -> None:
        if loop.number in self._speculative:
            going = self._going[loop] = self.carried_flag()
            going.name = "exit test"
            self._wanted = self.b.all(self._wanted, going)

    def turn(self, loop: Loop) -> tuple[Op, dict[Carried, Op]]:
        again, following = super().turn(loop)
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
