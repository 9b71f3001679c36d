"""Works out on entry how often a counting loop will run.

Its control can then issue exactly that many iterations, and the next context's straight after.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ndpipe.ir import Add, Carried, Divide, Kernel, Loop, Op, SignedShiftRight, Sub, every
from ndpipe.ir.build import Builder
from ndpipe.ir.rewrite import Rewriter
from ndpipe.passes.analyses.exits import Countdown, find_countdown
from ndpipe.passes.analyses.loops import with_inputs


def count_trips(kernel: Kernel) -> Kernel:
    # Counted, a lone loop would make each work-item that skips it wait for its recurrences.
    loops = (op for op in every(Loop, kernel.body) if kernel.streams(op) and not op.hints.lone)
    found = {loop: countdown for loop in loops if (countdown := find_countdown(loop))}
    return _Counter(kernel, found).run() if found else kernel


def first_gap(
    b: Builder, loop: Loop, countdown: Countdown, value: Callable[[Op], Op]
) -> tuple[Op, Op]:
    """Builds a signed number and a flag before the loop.

    If the flag is set, the loop goes on while its steps so far add up to no more than the number.
    """
    early: dict[Op, Op] = {}

    def first(op: Op) -> Op:
        return early.get(op) or value(op)

    sides = [side for side in (countdown.low, countdown.high) if side]
    for op in with_inputs(loop, [*sides, *countdown.conditions]):
        early[op] = (
            first(op.initial) if isinstance(op, Carried) else b.make(op.with_operands(first))
        )
    width = sides[0].width
    low, high = (first(s) if s else b.const(0, width) for s in (countdown.low, countdown.high))
    if countdown.test == "unequal":
        gap = b.zext(b.binary(Sub, high, low), width + 1)
    else:
        extend = b.sext if countdown.test == "signed" else b.zext
        gap = b.binary(Sub, extend(high, width + 1), extend(low, width + 1))
    return b.binary(Add, gap, countdown.inclusive - 1), b.all(*map(first, countdown.conditions))


class _Counter(Rewriter):
    def __init__(self, kernel: Kernel, found: dict[Loop, Countdown]) -> None:
        super().__init__(kernel)
        self._found = found

    def count(self, loop: Loop) -> dict[str, Any]:
        if loop not in self._found:
            return {}
        gap, entered = first_gap(self.b, loop, self._found[loop], self.value)
        return {"surplus": self._steps_in(gap, self._found[loop].step), "entered": entered}

    def _steps_in(self, gap: Op, step: int) -> Op:
        """Rounded down, and negative if the gap is."""
        b = self.b
        if step.bit_count() == 1:
            return b.binary(SignedShiftRight, gap, step.bit_length() - 1)
        size, sign = b.slice(gap, 0, gap.width - 1), b.slice(gap, gap.width - 1, 1)
        both = b.make(Divide(size, b.const(step, size.width), signed=False))
        return b.concat([b.slice(both, 0, size.width), sign])
