"""How long each operation's logic takes, by the target's table. Times are in tenths of a ns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator

from ndpipe.ir.bits import low_mask, sources
from ndpipe.ir.ops import Kind, Op
from ndpipe.schedule.model import Timing
from ndpipe.target import Delays

_SUMS = (Kind.ADD, Kind.SUB)
_ORDERINGS = (Kind.ULT, Kind.SLT)
_SHIFTS = (Kind.SHL, Kind.LSHR, Kind.ASHR)


def ram_input(delays: Delays) -> Timing:
    return Timing(delay=delays.lut)


def lut_ram_read(delays: Delays) -> Timing:
    return Timing(delay=delays.lut, latency=1, settling=2 * delays.lut)


def logic_timing(op: Op, delays: Delays) -> Timing:
    """For an operation with no block."""
    match op.kind:
        case Kind.INPUT | Kind.HEAD | Kind.POSITION | Kind.BORROW:
            return Timing()
        case Kind.FORWARD | Kind.RESUME:
            return Timing(delay=2 * delays.lut)
        case _:
            # However near its neighbours were when it was measured, it takes a LUT and a wire.
            return Timing(delay=max(_computing(op, delays), delays.lut))


def _computing(op: Op, delays: Delays) -> int:
    width = max((arg.width for arg in op.args), default=0)
    if op.kind in (*_SUMS, *_ORDERINGS) and width > 2:
        return delays.operation("add" if op.kind in _SUMS else "less", width)
    if op.kind is Kind.EQ:
        return delays.operation("equal", width if op.args[1].constant is None else (width + 1) // 2)
    if op.kind in _SHIFTS:
        return _shift(op, delays)
    if op.kind in (Kind.AND, Kind.OR, Kind.XOR):
        return delays.operation("bitwise", width)
    return delays.operation("select", width) if op.kind is Kind.SELECT else delays.lut


def _shift(op: Op, delays: Delays) -> int:
    """A level of selects for each bit of the distance that can vary, and one for all too high."""
    distance, full = op.args[1], max((op.width - 1).bit_length(), 1)
    varying = distance.mask & ~(distance.zeros | distance.ones)
    levels = (varying & low_mask(full)).bit_count() + bool(varying >> full)
    first = delays.operation("select", op.width)
    each = max((delays.operation("shift", op.width) - first) // max(full - 1, 1), delays.lut)
    return first + each * (levels - 1)


def overlap(earlier: Op, later: Op, delays: Delays) -> int:
    """How soon before its operand is complete an operation can start: carries ripple together."""
    if earlier.kind in _SUMS and later.kind in (*_SUMS, *_ORDERINGS):
        parts = (p for arg in later.args for p in (arg.args if arg.kind is Kind.CONCAT else [arg]))
        # A slice may hand high bits, which come last, to the low end.
        if earlier not in sources([part for part in parts if part is not earlier]):
            return delays.chain(earlier.width) - delays.carry
    return 0


def _loads(op: Op) -> Iterator[tuple[tuple[Op, int], int]]:
    """For some bits of a value that it uses: the LUTs of the operation that each of them drives."""
    steering = 0 if op.kind is Kind.SELECT else 1 if op.kind in _SHIFTS else None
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
        counted = op.width if op.kind is Kind.SELECT or op.kind in _SHIFTS else 1
        most = max((total[bits] for bits in loads[op]), default=0)
        return max(delays.operation("select", most) - delays.operation("select", counted), 0)

    return {op: lost(op) for op in ops}
