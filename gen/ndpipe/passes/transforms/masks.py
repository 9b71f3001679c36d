"""Decides what a loop does for a work-item that has left it while others go on.

That happens to SIMD lanes, and to the items of a group in a loop that holds a barrier. Such an item
keeps iterating with its effects off, so its results must stay as they were when it left. In every
other loop, an item is alive in all its iterations or in none.
"""

from __future__ import annotations

from ndpipe.ir import Carried, Kernel, Loop, Op, conjuncts, every, results_of_loops
from ndpipe.ir.rewrite import Rewriter, give_name
from ndpipe.passes.analyses.variance import varying_in_group, varying_in_lanes


def settle_masks(kernel: Kernel) -> Kernel:
    return _Masks(kernel).run()


class _Masks(Rewriter):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self._results = results_of_loops(kernel)
        self._frozen: dict[Op, Op] = {}
        self._diverging: dict[Loop, set[Op]] = {}
        self._constant_flags: set[Op | None] = set()
        in_group = varying_in_group(kernel)
        in_lanes = varying_in_lanes(kernel)
        for loop in every(Loop, kernel.body):
            varying = in_group if loop.grouped else in_lanes
            if any(test in varying for test in conjuncts(loop.again) if test is not loop.alive):
                self._diverging[loop] = varying
            else:
                self._constant_flags.add(loop.alive)

    def op(self, op: Op) -> Op:
        if isinstance(op, Carried) and op in self._constant_flags:
            return self.value(op.initial)
        if op in self._frozen:
            return self.copy(op, value=self._frozen[op])
        return super().op(op)

    def still_carried(self, carried: Op) -> bool:
        return carried not in self._constant_flags

    def turn(self, loop: Loop) -> tuple[Op, dict[Carried, Op]]:
        again, following = super().turn(loop)
        if loop not in self._diverging or loop.alive is None:
            return again, following
        alive = self.value(loop.alive)
        # A value that is carried anyway can hold its own result, unless the lanes share it.
        carriers = {
            value: self.copied(carried)
            for carried, value in loop.next.items()
            if carried in self._diverging[loop] and carried is not loop.alive
        }
        for result in self._results[loop]:
            value = result.value
            held = carriers.get(value) or self.b.append(Carried(self.b.const(0, value.width)))
            give_name(held, value.name)
            following[held] = self._frozen[result] = self.b.select(alive, self.value(value), held)
        return again, following
