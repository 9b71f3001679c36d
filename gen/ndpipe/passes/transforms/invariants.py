"""Computes once, before a loop, the costly arithmetic that every iteration would repeat.

Outside the loop an operator is seldom busy, so it can be shared.
"""

from __future__ import annotations

from collections import Counter

from ndpipe.ir import Constant, Kernel, Loop, Mul, Op, every, uses, walk
from ndpipe.passes.analyses.loops import changing_values, with_inputs
from ndpipe.passes.analyses.recurrences import is_slow
from ndpipe.passes.analyses.variance import varying_in_launch
from ndpipe.passes.transforms.hoist import Lifter


def hoist_arithmetic(kernel: Kernel) -> Kernel:
    """Each round lifts it out of one more loop."""
    while True:
        varying = varying_in_launch(kernel)
        loops = every(Loop, kernel.body)
        lifted = {op: found for op in loops if (found := _liftable(op, varying))}
        if not lifted:
            return kernel
        kernel = Lifter(kernel, lifted).run()


def _liftable(loop: Loop, varying: set[Op]) -> list[Op]:
    """A loop keeps each value from outside in RAM. Beside a barrier that has a word for every
    work-item, which is too much to give for a multiplier."""
    changing = changing_values(loop)
    steady = [op for op in loop.body if op in varying and op not in changing]
    lifted = {op for op in steady if is_slow(op) and not (isinstance(op, Mul) and loop.grouped)}
    lifted -= {op for op in lifted if isinstance(op, Mul) and _by_a_constant(op)}
    users, inside = Counter(uses(loop)), set(walk(loop.body))
    for op in () if loop.grouped else steady:
        # Then it takes the place of its operands in that RAM.
        kept = [arg for arg in op.args if arg in varying]
        alone = all(users[arg] == 1 and (arg in lifted or arg not in inside) for arg in kept)
        if alone and len(kept) > 1:
            lifted.add(op)
    return with_inputs(loop, lifted)


def _by_a_constant(op: Mul) -> bool:
    return any(isinstance(arg, Constant) for arg in op.args)
