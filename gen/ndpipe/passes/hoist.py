"""Loads once, before a loop, what every iteration would load from global memory unchanged."""

from __future__ import annotations

from collections.abc import Sequence

from ndpipe.ir.alias import Aliases
from ndpipe.ir.ops import EFFECTS, Kernel, Kind, Loop, Op, walk
from ndpipe.ir.rewrite import Rewriter

# Past any of these, another kernel's or work-item's stores may have become visible.
_SIGNALS = (Kind.BARRIER, Kind.FENCE, Kind.RECEIVE, Kind.SEND)


def hoist_loads(kernel: Kernel) -> Kernel:
    """Each round lifts a load out of one more loop."""
    while (hoist := _Hoist(kernel)).lifted:
        kernel = hoist.run()
    return kernel


def may_see_others(loop: Loop) -> bool:
    """Whether global memory may change under a loop, other than by its own stores."""
    return loop.grouped or any(
        op.kind in _SIGNALS or (op.kind is Kind.LOAD and op.detail.volatile)
        for op in walk(loop.body)
    )


def _liftable(loop: Loop, aliases: Aliases) -> list[Op]:
    """The steady loads, with what they are computed from, in program order."""
    inside = list(walk(loop.body))
    stores = [op.detail for op in inside if op.kind is Kind.STORE]
    if may_see_others(loop):
        return []
    changing: set[Op] = set()
    for op in inside:
        steady = op.kind not in EFFECTS and op.kind is not Kind.CARRIED
        if op.kind is Kind.LOAD and op.detail.memory is None:
            steady = not any(aliases.ever(op.detail, store) for store in stores)
        if not steady or not changing.isdisjoint(op.args):
            changing.add(op)
    needed = {op for op in loop.body if op.kind is Kind.LOAD and op not in changing}
    for op in reversed(loop.body):
        if op in needed:
            needed.update(op.args)
    return [op for op in loop.body if op in needed]


class _Hoist(Rewriter):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        aliases = Aliases(kernel.signature)
        loops = (op for op in walk(kernel.body) if op.kind is Kind.LOOP)
        self.lifted = {op: found for op in loops if (found := _liftable(op.detail, aliases))}

    def region(self, ops: Sequence[Op]) -> None:
        for op in ops:
            for step in [*self.lifted.get(op, ()), op]:
                if step not in self.new:
                    self.visit(step)
