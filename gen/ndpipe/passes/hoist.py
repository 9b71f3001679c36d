"""Loads once, before a loop, what every iteration would load from global memory unchanged."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from ndpipe.ir.alias import Aliases
from ndpipe.ir.ops import ACCESSES, EFFECTS, Kernel, Kind, Loop, Op, walk
from ndpipe.ir.rewrite import Rewriter

# Past any of these, another kernel's or work-item's stores may have become visible.
_SIGNALS = (Kind.BARRIER, Kind.FENCE, Kind.RECEIVE, Kind.SEND)


def hoist_loads(kernel: Kernel) -> Kernel:
    """Each round lifts a load out of one more loop."""
    aliases = Aliases(kernel.signature)
    while True:
        loops = (op for op in walk(kernel.body) if op.kind is Kind.LOOP)
        lifted = {op: found for op in loops if (found := _liftable(op.detail, aliases))}
        if not lifted:
            return kernel
        kernel = Lifter(kernel, lifted).run()


def may_see_others(loop: Loop) -> bool:
    """Whether global memory may change under a loop, other than by its own stores."""
    return loop.grouped or any(
        op.kind in _SIGNALS or (op.kind in ACCESSES and op.detail.volatile)
        for op in walk(loop.body)
    )


def changing_values(loop: Loop, steady_loads: Collection[Op] = ()) -> set[Op]:
    """Those that may differ from one iteration to the next."""
    changing: set[Op] = set()
    for op in walk(loop.body):
        steady = op in steady_loads or (op.kind not in EFFECTS and op.kind is not Kind.CARRIED)
        if not steady or not changing.isdisjoint(op.args):
            changing.add(op)
    return changing


def with_inputs(loop: Loop, values: Iterable[Op]) -> list[Op]:
    """Those of the loop's own operations that it takes to compute `values`, in program order."""
    needed = set(values)
    for op in reversed(loop.body):
        if op in needed:
            needed.update(op.args)
    return [op for op in loop.body if op in needed]


def _liftable(loop: Loop, aliases: Aliases) -> list[Op]:
    if may_see_others(loop):
        return []
    stores = [op.detail for op in walk(loop.body) if op.kind is Kind.STORE]
    loads = (op for op in loop.body if op.kind is Kind.LOAD and op.detail.memory is None)
    unchanged = {op for op in loads if not any(aliases.ever(op.detail, s) for s in stores)}
    return with_inputs(loop, unchanged - changing_values(loop, unchanged))


class Lifter(Rewriter):
    """Builds some operations of a loop's body before the loop instead."""

    def __init__(self, kernel: Kernel, lifted: dict[Op, list[Op]]) -> None:
        super().__init__(kernel)
        self._lifted = lifted

    def region(self, ops: Sequence[Op]) -> None:
        for op in ops:
            for step in [*self._lifted.get(op, ()), op]:
                if step not in self.new:
                    self.visit(step)
