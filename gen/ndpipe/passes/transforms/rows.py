"""Marks the innermost loops in which each work-item walks a row of memory, as in `a[id * n + j]`.

Work-items that took turns there would each need a line of a cache, and their stores could never
join. So they go through one after another, and each overlaps its own iterations.
"""

from __future__ import annotations

from itertools import product

from ndpipe.ir import Access, Effect, Kernel, Loop, Pattern, Store, every, is_global
from ndpipe.ir.rewrite import with_hints
from ndpipe.options import BuildOptions
from ndpipe.passes.analyses.addresses import analyse_addresses
from ndpipe.passes.analyses.dependences import Dependences, promise
from ndpipe.passes.analyses.exits import find_countdown
from ndpipe.passes.analyses.loops import may_see_others
from ndpipe.passes.analyses.recurrences import is_slow, ready_times, recurrences
from ndpipe.target import Fabric


def mark_row_loops(kernel: Kernel, options: BuildOptions) -> Kernel:
    """Needs analysed addresses, and analyses them again for the new order."""
    marked = {
        loop
        for loop in every(Loop, kernel.body)
        if not (kernel.streams(loop) or may_see_others(loop) or any(every(Loop, loop.body)))
        if _walks_rows(kernel, loop) and _fills_itself(kernel, loop, options.target.fabric)
    }
    return analyse_addresses(with_hints(kernel, marked, by_rows=True)) if marked else kernel


def _walks_rows(kernel: Kernel, loop: Loop) -> bool:
    """Whether some access would then make bursts, and none would lose its bursts."""
    gains = False
    for op in filter(is_global, loop.body):
        address = kernel.address(op)
        stride = address.strides.get(loop.number, -1)
        if not (0 <= stride <= op.bytes or address.pattern is Pattern.IRREGULAR):
            return False
        gains |= stride > 0 and address.pattern is Pattern.INTERLEAVED
    return gains


def _fills_itself(kernel: Kernel, loop: Loop, fabric: Fabric) -> bool:
    """Whether one work-item alone can start an iteration in every cycle."""
    hints = loop.hints
    if not (hints.pipelined and hints.speculated_iterations is None and find_countdown(loop)):
        return False
    for cycle in recurrences(loop, through_arrays=True):
        if any(is_slow(op) or isinstance(op, Effect) for op in cycle):
            return False
        if max(ready_times(cycle, fabric).values()) > fabric.stage_length:
            return False
    dependences = Dependences(kernel)
    for store, other in product(every(Store, loop.body), every(Access, loop.body)):
        if store is not other and promise(store, other, loop) is not None:
            meeting = dependences.across(store, other, loop)
            if meeting and not meeting.when:
                return False
    return True
