"""Decides what a loop does for a work-item that has left it while others go on.

That happens to SIMD lanes, and to the items of a group in a loop that holds a barrier. Such an item
keeps iterating with its effects off, so its results must stay as they were when it left. In every
other loop, an item is alive in all its iterations or in none.
"""

from __future__ import annotations

from ndpipe.ir.ops import Kernel, Kind, Loop, Op, conjuncts, results_of_loops, walk
from ndpipe.ir.rewrite import Rewriter, give_name
from ndpipe.ir.variance import varying_in_group, varying_in_lanes


def settle_masks(kernel: Kernel) -> Kernel:
    return _Masks(kernel).run()


class _Masks(Rewriter):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self._results = results_of_loops(kernel)
        self._frozen: dict[Op, Op] = {}
        self._diverging: dict[Loop, set[Op]] = {}
        self._steady_flags: set[Op | None] = set()
        in_group = varying_in_group(kernel)
        in_lanes = varying_in_lanes(kernel) if kernel.signature.simd > 1 else set[Op]()
        for loop in (op.detail for op in walk(kernel.body) if op.kind is Kind.LOOP):
            varying = in_group if loop.grouped else in_lanes
            if any(test in varying for test in conjuncts(loop.again) if test is not loop.alive):
                self._diverging[loop] = varying
            else:
                self._steady_flags.add(loop.alive)

    def op(self, op: Op) -> Op:
        if op in self._steady_flags:
            return self.value(op.args[0])
        if op in self._frozen:
            return self.b.make(op.kind, op.width, (self.value(op.args[0]), self._frozen[op]))
        return super().op(op)

    def still_carried(self, carried: Op) -> bool:
        return carried not in self._steady_flags

    def turn(self, loop: Loop) -> tuple[Op, dict[Op, Op]]:
        again, following = super().turn(loop)
        if loop not in self._diverging or loop.alive is None:
            return again, following
        alive = self.value(loop.alive)
        # A value that is carried anyway can hold its own result, unless the lanes share it.
        carriers = {
            value: self.new[carried]
            for carried, value in loop.next.items()
            if carried in self._diverging[loop] and carried is not loop.alive
        }
        for result in self._results[loop]:
            value = result.args[1]
            held = carriers.get(value) or self.b.make(
                Kind.CARRIED, value.width, (self.b.const(0, value.width),)
            )
            give_name(held, value.name)
            following[held] = self._frozen[result] = self.b.select(alive, self.value(value), held)
        return again, following
