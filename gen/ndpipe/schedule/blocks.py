"""The hardware block behind each operation that has one, and every operation's timing."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from ndpipe.hw import operators
from ndpipe.hw.guard import Guard
from ndpipe.hw.memory import Bus
from ndpipe.ir.ops import ACCESSES, Kind, Op
from ndpipe.options import BuildOptions
from ndpipe.schedule.constraints import Watch
from ndpipe.schedule.model import Timing

STAGE = 68
"""The logic that fits between two registers: 8 ns on an ECP5 at speed grade 6, less their own."""
_LUT = 11
RAM_INPUT = Timing(delay=_LUT)
RAM_READ = Timing(delay=_LUT, latency=1, settling=2 * _LUT)
_FORMATS = {32: operators.SINGLE, 64: operators.DOUBLE}


class Block(NamedTuple):
    """A component that is yet to be made."""

    kind: Callable[..., Any]
    args: tuple[Any, ...]
    keywords: tuple[tuple[str, Any], ...]


def block(kind: Callable[..., Any], *args: Any, **keywords: Any) -> Block:
    return Block(kind, args, tuple(keywords.items()))


def operator_for(op: Op, options: BuildOptions) -> Block | None:
    widths = [arg.width for arg in op.args]
    on_floats = {
        Kind.FADD: operators.FloatAdd,
        Kind.FMUL: operators.FloatMultiply,
        Kind.FDIV: operators.FloatDivide,
        Kind.FSQRT: operators.FloatSqrt,
        Kind.FCMP: operators.FloatCompare,
        Kind.OPERATOR: operators.FloatFused,  # the only one that is not a curve
    }
    if op.kind is Kind.OPERATOR and operators.named_curve(op.detail):
        return block(operators.Polynomial, op.detail)
    if op.kind in on_floats:
        subnormals = options.subnormals or widths[0] == 64
        return block(on_floats[op.kind], _FORMATS[widths[0]], subnormals=subnormals)
    match op.kind:
        case Kind.FRESIZE:
            formats = _FORMATS[widths[0]], _FORMATS[op.width]
            return block(operators.FloatResize, *formats, subnormals=options.subnormals)
        case Kind.FTOI:
            return block(operators.FloatToInt, _FORMATS[widths[0]], op.width, signed=op.detail)
        case Kind.ITOF:
            return block(operators.IntToFloat, _FORMATS[op.width], widths[0], signed=op.detail)
        case Kind.MUL:
            a_signed, b_signed = op.detail
            return block(
                operators.Multiply, *widths, op.width, a_signed=a_signed, b_signed=b_signed
            )
        case Kind.GUARD:
            return guard_for(op)
        case Kind.DIVIDE:
            return block(operators.Divide, widths[0], signed=op.detail)
        case _:
            return None


def steady_operator_for(op: Op, options: BuildOptions) -> Block | None:
    """For operands that hold still. It has the same latency, so schedules need not know."""
    made = operator_for(op, options)
    if made and op.kind in (Kind.DIVIDE, Kind.FDIV):
        return made._replace(keywords=(*made.keywords, ("steady", True)))
    return made


def bus_for(options: BuildOptions) -> Bus:
    return Bus(options.bus_bits, options.address_bits)


def guard_for(op: Op) -> Block:
    """Its addresses are all as wide as the widest."""
    watch: Watch = op.detail
    bits = max((address.width for address in op.args[::2]), default=0)
    return block(Guard, bits, watch.held, watch.probes, watch.pairs, watch.depth or 1)


def is_pipelined(op: Op) -> bool:
    """Whether an operation takes whole cycles, as plain logic does not."""
    return op.kind in ACCESSES or operator_for(op, BuildOptions()) is not None


@cache
def block_timing(made: Block) -> Timing:
    sample = made.kind(*made.args, **dict(made.keywords))
    vars(sample)["_MustUse__used"] = True  # or Amaranth warns that it was never elaborated
    latency, capacity = sample.latency, getattr(sample, "capacity", None)
    # An operator needs a stage to itself; a unit's requests go into a FIFO.
    return Timing(
        STAGE if capacity is None else _LUT,
        latency,
        capacity=capacity,
        slack=getattr(sample, "slack", 0),
    )


def logic_timing(op: Op) -> Timing:
    """For an operation with no block. The figures are estimates in levels of four-input LUTs."""
    width = max((arg.width for arg in op.args), default=0)
    match op.kind:
        case Kind.INPUT | Kind.HEAD | Kind.POSITION | Kind.BORROW:
            return Timing()
        case Kind.RECALL:
            return RAM_READ
        case Kind.KEEP:
            delay = 1
        case Kind.FORWARD | Kind.RESUME:
            delay = 2 * _LUT
        case Kind.ADD | Kind.SUB | Kind.ULT | Kind.SLT if width > 2:
            delay = _LUT + 4 + width // 3
        case Kind.EQ:
            inputs = width if op.args[1].constant is not None else 2 * width
            delay = _LUT * math.ceil(math.log(max(inputs, 2), 4))
        case Kind.SHL | Kind.LSHR | Kind.ASHR:
            delay = _LUT * min(op.args[1].width, op.width.bit_length())
        case _:
            delay = _LUT
    return Timing(min(delay, STAGE))
