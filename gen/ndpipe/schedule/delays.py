"""How long each operation's logic takes, by the target's table. Times are in tenths of a ns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from ndpipe.ir import (
    Bitwise,
    Borrow,
    Concat,
    Forward,
    Head,
    Input,
    Op,
    Position,
    Resume,
    Select,
    Shift,
    inverse_of,
)
from ndpipe.ir.bits import sources
from ndpipe.passes.analyses.delays import ORDERINGS, SUMS, logic_delay
from ndpipe.schedule.model import Timing
from ndpipe.target import Delays

_LUT_INPUTS = 4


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
            return Timing(delay=logic_delay(op, delays))


def overlap(earlier: Op, later: Op, delays: Delays) -> int:
    """How soon before its operand is complete an operation can start: carries ripple together."""
    if isinstance(earlier, SUMS) and isinstance(later, (*SUMS, *ORDERINGS)):
        parts = (p for arg in later.args for p in (arg.args if isinstance(arg, Concat) else [arg]))
        # A slice may hand high bits, which come last, to the low end.
        if earlier not in sources([part for part in parts if part is not earlier]):
            return delays.chain(earlier.width) - delays.carry
    return 0


def absorbed_gates(ops: Sequence[Op]) -> set[Op]:
    """Those that take no LUT of their own, such as gates that fit in one with each user."""
    inputs: dict[Op, set[Op]] = {}
    inner: set[Op] = set()
    outputs: set[Op] = set()
    for op in ops:
        args = sources(op.args).keys()
        merged = {each for arg in args for each in inputs.get(arg, [arg])}
        is_gate = isinstance(op, Bitwise | Select) and op.width == 1
        fits = is_gate and len(merged) <= _LUT_INPUTS
        (inner if fits else outputs).update(args & inputs.keys())
        if is_gate:
            inputs[op] = merged if fits else set(args)
    wires = (op for op in ops if isinstance(op, Select) and not sources(op.arms))
    return inner - outputs | {*wires, *filter(inverse_of, ops)}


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
