"""Loads once, before a loop, what every iteration would load from global memory unchanged."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ndpipe.ir import Kernel, Load, Loop, Op, Store, every
from ndpipe.ir.rewrite import Rewriter
from ndpipe.passes.analyses.alias import Aliases
from ndpipe.passes.analyses.loops import changing_values, may_see_others, with_inputs
from ndpipe.passes.transforms.repeats import reuse_loaded


def hoist_loads(kernel: Kernel) -> Kernel:
    """Each round lifts a load out of one more loop."""
    aliases = Aliases(kernel)
    if any(loop.hints.width > 1 for loop in every(Loop, kernel.body)):
        kernel = reuse_loaded(kernel)  # The masked copies of an unrolled body repeat the first's.
    while True:
        loops = every(Loop, kernel.body)
        lifted = {op: found for op in loops if (found := _liftable(op, aliases))}
        if not lifted:
            return kernel
        kernel = Lifter(kernel, lifted).run()


def _liftable(loop: Loop, aliases: Aliases) -> list[Op]:
    if may_see_others(loop):
        return []
    stores = list(every(Store, loop.body))
    loads = (op for op in loop.body if isinstance(op, Load) and op.memory is None)
    unchanged = {op for op in loads if not any(aliases.ever(op, s) for s in stores)}
    return with_inputs(loop, unchanged - changing_values(loop, unchanged))


class Lifter(Rewriter):
    """Builds some operations of a loop's body before the loop instead."""

    def __init__(self, kernel: Kernel, lifted: Mapping[Loop, list[Op]]) -> None:
        super().__init__(kernel)
        self._lifted = lifted

    def region(self, ops: Sequence[Op]) -> None:
        for op in ops:
            for step in [*(self._lifted.get(op, ()) if isinstance(op, Loop) else ()), op]:
                if step not in self.new:
                    self.visit(step)
