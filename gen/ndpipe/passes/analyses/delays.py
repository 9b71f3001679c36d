"""How long an operation's plain logic takes, by the target's table, in tenths of a nanosecond."""

from __future__ import annotations

from ndpipe.ir import Add, Bitwise, Equal, Op, Select, Shift, SignedLess, Sub, UnsignedLess
from ndpipe.ir.bits import low_mask
from ndpipe.target import Delays

SUMS = (Add, Sub)
ORDERINGS = (UnsignedLess, SignedLess)


def logic_delay(op: Op, delays: Delays) -> int:
    """However near its neighbours were when it was measured, it takes a LUT and a wire."""
    return max(_computing(op, delays), delays.lut)


def _computing(op: Op, delays: Delays) -> int:
    width = max((arg.width for arg in op.args), default=0)
    if isinstance(op, (*SUMS, *ORDERINGS)) and width > 2:
        return delays.operation("add" if isinstance(op, SUMS) else "less", width)
    if isinstance(op, Equal):
        return delays.operation("equal", width if op.b.constant is None else (width + 1) // 2)
    if isinstance(op, Shift):
        return _shift(op, delays)
    if isinstance(op, Bitwise):
        return delays.operation("bitwise", width)
    return delays.operation("select", width) if isinstance(op, Select) else delays.lut


def _shift(op: Shift, delays: Delays) -> int:
    """A level of selects for each bit of the distance that can vary, and one for all too high."""
    distance, full = op.distance, max((op.width - 1).bit_length(), 1)
    varying = distance.mask & ~(distance.zeros | distance.ones)
    levels = (varying & low_mask(full)).bit_count() + bool(varying >> full)
    first = delays.operation("select", op.width)
    each = max((delays.operation("shift", op.width) - first) // max(full - 1, 1), delays.lut)
    return first + each * (levels - 1)
