"""Marks the innermost loops that only one work-item of a row enters, as under `if (id == 0)`.

No others fill such a loop, so it must overlap its own iterations, as a single work-item's does.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ndpipe.ir import Equal, Kernel, Loop, Op, Position, conjuncts, every
from ndpipe.ir.rewrite import with_hints
from ndpipe.passes.analyses.linear import Linearizer
from ndpipe.passes.analyses.loops import may_see_others
from ndpipe.passes.analyses.variance import varying_in_group


def mark_lone_loops(kernel: Kernel) -> Kernel:
    """Needs each loop's `alive`."""
    if kernel.single:
        return kernel
    lone = set(_lone(kernel.body, varying_in_group(kernel), guarded=False))
    return with_hints(kernel, lone, lone=True)


def _lone(ops: Sequence[Op], varying: set[Op], *, guarded: bool) -> Iterator[Loop]:
    for loop in (op for op in ops if isinstance(op, Loop)):
        assert loop.alive
        alone = guarded or any(_picks_one(test, varying) for test in conjuncts(loop.alive.initial))
        if any(every(Loop, loop.body)):
            yield from _lone(loop.body, varying, guarded=alone)
        elif alone and not may_see_others(loop):
            yield loop


def _picks_one(test: Op, varying: set[Op]) -> bool:
    """Whether it compares the ID along X with a value that the whole group shares."""
    if not isinstance(test, Equal):
        return False
    terms = (value for side in test.args for value, _ in Linearizer().of(side).terms)
    moving = [value for value in terms if value in varying]
    ids = [value.field for value in moving if isinstance(value, Position)]
    return len(ids) == len(moving) and ids.count("x") == 1
