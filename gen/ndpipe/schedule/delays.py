"""How long each operation's logic takes, by the target's table. Times are in tenths of a ns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator

from ndpipe.ir import (
    Add,
    Bitwise,
    Borrow,
    Concat,
    Equal,
    Forward,
    Head,
    Input,
    Op,
    Position,
    Resume,
    Select,
    Shift,
    SignedLess,
    Sub,
    UnsignedLess,
)
from ndpipe.ir.bits import low_mask, sources
from ndpipe.schedule.model import Timing
from ndpipe.target import Delays

_SUMS = (Add, Sub)
_ORDERINGS = (UnsignedLess, SignedLess)


def ram_input(delays: Delays) -> Timing:
    return Timing(delay=delays.lut)


def lut_ram_read(delays: Delays) -> Timing:
    return Timing(delay=delays.lut, latency=1, settling=2 * delays.lut)


def logic_timing(op: Op, delays: Delays) -> Timing:
    """For an operation with no block."""
    match op:
        case Input() | Head() | Position() | Borrow():
            return Timing()
        case Forward() | Resume():
            return Timing(delay=2 * delays.lut)
        case _:
            # However near its neighbours were when it was measured, it takes a LUT and a wire.
            return Timing(delay=max(_computing(op, delays), delays.lut))


def _computing(op: Op, delays: Delays) -> int:
    width = max((arg.width for arg in op.args), default=0)
    if isinstance(op, (*_SUMS, *_ORDERINGS)) and width > 2:
        return delays.operation("add" if isinstance(op, _SUMS) else "less", width)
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


def overlap(earlier: Op, later: Op, delays: Delays) -> int:
    """How soon before its operand is complete an operation can start: carries ripple together."""
    if isinstance(earlier, _SUMS) and isinstance(later, (*_SUMS, *_ORDERINGS)):
        parts = (p for arg in later.args for p in (arg.args if isinstance(arg, Concat) else [arg]))
        # A slice may hand high bits, which come last, to the low end.
        if earlier not in sources([part for part in parts if part is not earlier]):
            return delays.chain(earlier.width) - delays.carry
    return 0


def _loads(op: Op) -> Iterator[tuple[tuple[Op, int], int]]:
    """For some bits of a value that it uses: the LUTs of the operation that each of them drives."""
    steering = 0 if isinstance(op, Select) else 1 if isinstance(op, Shift) else None
    for position, arg in enumerate(op.args):
        used = sources([arg])
        copies = arg.width // max(sum(mask.bit_count() for mask in used.values()), 1)
        for bits in used.items():
            yield bits, op.width if position == steering else copies


def fan_out_delays(ops: Collection[Op], delays: Delays) -> dict[Op, int]:
    """What each operation loses because others use the same bits, as SIMD lanes do."""
    loads = {op: dict(_loads(op)) for op in ops}
    total = Counter[tuple[Op, int]]()
    for each in loads.values():
        total.update(each)

    def lost(op: Op) -> int:
        counted = op.width if isinstance(op, (Select, Shift)) else 1
        most = max((total[bits] for bits in loads[op]), default=0)
        return max(delays.operation("select", most) - delays.operation("select", counted), 0)

    return {op: lost(op) for op in ops}
