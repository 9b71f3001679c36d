"""Checks that a kernel is well formed. A failure is a fault in a pass, never in the source."""

from __future__ import annotations

from collections.abc import Sequence

from ndpipe.ir import Carried, Kernel, Loop, Op, Result, gathers_group


class MalformedError(Exception):
    """The compiler broke one of its own invariants."""


def verify(kernel: Kernel) -> None:
    _region([*kernel.setup, *kernel.body], set(), None)


def _region(ops: Sequence[Op], visible: set[Op], loop: Loop | None) -> None:
    """Leaves `visible` as it found it."""
    bodies: dict[Op, set[Op]] = {}
    for op in ops:
        _require(op not in visible, op, "appears twice")
        if isinstance(op, Result):
            _require(op.loop in visible, op, "comes before its loop")
            if op.loop not in bodies:
                bodies[op.loop] = set(op.loop.body)
            _require(op.value in bodies[op.loop], op, "names a value outside its loop")
        else:
            _require(all(arg in visible for arg in op.args), op, "uses a value out of reach")
        _require(op.widths_agree(), op, "has operands of the wrong width")
        if isinstance(op, Carried):
            _require(loop is not None and op in loop.next, op, "has no next value")
        if loop is not None and gathers_group(op):
            _require(loop.grouped, op, "is in a loop that does not keep groups together")
        if isinstance(op, Loop):
            _region(op.body, visible, op)
        visible.add(op)
    if loop is not None:
        _require(loop.again in visible and loop.again.width == 1, loop.again, "cannot end a loop")
        for carried, value in loop.next.items():
            _require(value in visible and value.width == carried.width, value, "cannot be carried")
    visible.difference_update(ops)


def _require(holds: bool, op: Op, problem: str) -> None:
    if not holds:
        raise MalformedError(f"{op!r} {problem}")
