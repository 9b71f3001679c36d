"""How long logic takes, and how much of it fits in a cycle. Times are in tenths of a nanosecond.

gen/scripts/delays.py measures the table.
"""

from __future__ import annotations

import json
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterator
from functools import cache
from pathlib import Path

from ndpipe.hw.operators.timing import CHAIN, LUT, chain
from ndpipe.ir.bits import low_mask, sources
from ndpipe.ir.ops import Kind, Op
from ndpipe.schedule.model import Timing

TABLE = Path(__file__).with_name("delays.json")
_MARGIN = 1.1
"""Wires are longer inside a design than in the small circuits that the table is measured on."""

RAM_INPUT = Timing(delay=LUT)
LUT_RAM_READ = Timing(delay=LUT, latency=1, settling=2 * LUT)

_SUMS = (Kind.ADD, Kind.SUB)
_ORDERINGS = (Kind.ULT, Kind.SLT)
_SHIFTS = (Kind.SHL, Kind.LSHR, Kind.ASHR)


@cache
def _table() -> dict[str, dict[str, float]]:
    return json.loads(TABLE.read_text(encoding="utf-8"))["nanoseconds"]


@cache
def measured(kind: str, bits: int) -> int:
    """On the line through the two nearest widths of the table, with the margin."""
    points = [(int(width), delay) for width, delay in _table()[kind].items()]
    bits = max(bits, points[0][0])
    upper = bisect_left(points, (bits, 0), 1, len(points) - 1)
    (narrow, quick), (wide, slow) = points[upper - 1], points[upper]
    return round(10 * _MARGIN * (quick + (slow - quick) * (bits - narrow) / (wide - narrow)))


def logic_timing(op: Op) -> Timing:
    """For an operation with no block."""
    match op.kind:
        case Kind.INPUT | Kind.HEAD | Kind.POSITION | Kind.BORROW:
            return Timing()
        case Kind.FORWARD | Kind.RESUME:
            return Timing(delay=2 * LUT)
        case _:
            # However near its neighbours were when it was measured, it takes a LUT and a wire.
            return Timing(delay=max(_computing(op), LUT))


def _computing(op: Op) -> int:
    width = max((arg.width for arg in op.args), default=0)
    if op.kind in (*_SUMS, *_ORDERINGS) and width > 2:
        return measured("add" if op.kind in _SUMS else "less", width)
    if op.kind is Kind.EQ:
        return measured("equal", width if op.args[1].constant is None else (width + 1) // 2)
    if op.kind in _SHIFTS:
        return _shift(op)
    if op.kind in (Kind.AND, Kind.OR, Kind.XOR):
        return measured("bitwise", width)
    return measured("select", width) if op.kind is Kind.SELECT else LUT


def _shift(op: Op) -> int:
    """A level of selects for each bit of the distance that can vary, and one for all too high."""
    distance, full = op.args[1], max((op.width - 1).bit_length(), 1)
    varying = distance.mask & ~(distance.zeros | distance.ones)
    levels = (varying & low_mask(full)).bit_count() + bool(varying >> full)
    first = measured("select", op.width)
    each = max((measured("shift", op.width) - first) // max(full - 1, 1), LUT)
    return first + each * (levels - 1)


def overlap(earlier: Op, later: Op) -> int:
    """How soon before its operand is complete an operation can start: carries ripple together."""
    if earlier.kind in _SUMS and later.kind in (*_SUMS, *_ORDERINGS):
        parts = (p for arg in later.args for p in (arg.args if arg.kind is Kind.CONCAT else [arg]))
        # A slice may hand high bits, which come last, to the low end.
        if earlier not in sources([part for part in parts if part is not earlier]):
            return chain(earlier.width) - CHAIN
    return 0


def _loads(op: Op) -> Iterator[tuple[tuple[Op, int], int]]:
    """For some bits of a value that it uses: the LUTs of the operation that each of them drives."""
    steering = 0 if op.kind is Kind.SELECT else 1 if op.kind in _SHIFTS else None
    for position, arg in enumerate(op.args):
        used = sources([arg])
        copies = arg.width // max(sum(mask.bit_count() for mask in used.values()), 1)
        for bits in used.items():
            yield bits, op.width if position == steering else copies


def fan_out_delays(ops: Collection[Op]) -> dict[Op, int]:
    """What each operation loses because others use the same bits, as SIMD lanes do."""
    loads = {op: dict(_loads(op)) for op in ops}
    total = Counter[tuple[Op, int]]()
    for each in loads.values():
        total.update(each)

    def lost(op: Op) -> int:
        counted = op.width if op.kind is Kind.SELECT or op.kind in _SHIFTS else 1
        most = max((total[bits] for bits in loads[op]), default=0)
        return max(measured("select", most) - measured("select", counted), 0)

    return {op: lost(op) for op in ops}
