"""Takes the divider out of a counter that goes round, as in `i = (i + 1) % n`."""

from __future__ import annotations

from ndpipe.ir import (
    Add,
    Carried,
    Divide,
    Equal,
    Kernel,
    Loop,
    Op,
    Result,
    Select,
    Slice,
    Sub,
    every,
)
from ndpipe.ir.bits import signed
from ndpipe.ir.rewrite import Rewriter
from ndpipe.passes.analyses.loops import changing_values


def wrap_counters(kernel: Kernel) -> Kernel:
    loops = {carried: loop for loop in every(Loop, kernel.body) for carried in loop.next}
    found = {op: step for op in every(Slice, kernel.body) if (step := _wrapping(op, loops))}
    return _Wrap(kernel, found).run() if found else kernel


def _remainder_of(op: Op) -> Divide | None:
    return (
        op.x
        if isinstance(op, Slice)
        and isinstance(op.x, Divide)
        and op.start == op.width == op.x.a.width
        else None
    )


def _wrapping(op: Op, loops: dict[Carried, Loop]) -> Divide | None:
    """The division, if `op` is its remainder, and it divides one more than such a remainder."""
    if not (division := _remainder_of(op)):
        return None
    pending, seen = [op], set[Op]()
    while pending:
        if (value := pending.pop()) in seen:
            continue
        seen.add(value)
        other = _remainder_of(value)
        if other and (other.b, other.signed) == (division.b, division.signed):
            if not isinstance(other.a, Add) or other.a.b.constant != 1:
                return None
            pending.append(other.a.a)
        elif isinstance(value, Carried) and division.b not in changing_values(loops[value]):
            pending += [value.initial, loops[value].next[value]]
        elif isinstance(value, Select | Result):
            pending += value.args[1:]
        elif value.constant is None or value.constant >= _least_size(division):
            return None
    return division


def _least_size(division: Divide) -> int:
    """Of the divisor. Dividing by 0 leaves the whole number, which no counter reaches."""
    known = division.b.constant or 1
    return abs(signed(known, division.b.width)) if division.signed else known


class _Wrap(Rewriter):
    def __init__(self, kernel: Kernel, found: dict[Slice, Divide]) -> None:
        super().__init__(kernel)
        self._found = found

    def op(self, op: Op) -> Op:
        if not isinstance(op, Slice) or op not in self._found:
            return super().op(op)
        b, division = self.b, self._found[op]
        stepped, size = map(self.value, division.args)
        zero = b.const(0, op.width)
        if division.signed:
            size = b.select(b.slice(size, size.width - 1, 1), b.binary(Sub, zero, size), size)
        return b.select(b.binary(Equal, stepped, size), zero, stepped)
