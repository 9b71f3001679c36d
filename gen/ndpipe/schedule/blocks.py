"""The hardware block behind each operation that has one, and the block's timing."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from ndpipe.hw import operators
from ndpipe.hw.guard import Guard
from ndpipe.hw.memory import Bus
from ndpipe.ir.ops import ACCESSES, Kernel, Kind, Op, walk
from ndpipe.options import BuildOptions
from ndpipe.schedule.constraints import Watch
from ndpipe.schedule.delays import ram_input
from ndpipe.schedule.model import Timing
from ndpipe.target import Delays, Fabric
from ndpipe.verilog.library import allow_unused

MULTIPLIERS = (Kind.MUL, Kind.FMUL, Kind.OPERATOR)
_MOST_NEAR_MULTIPLIERS = 8
_FORMATS = {32: operators.SINGLE, 64: operators.DOUBLE}


class Block(NamedTuple):
    """A component that is yet to be made."""

    kind: Callable[..., Any]
    args: tuple[Any, ...]
    keywords: tuple[tuple[str, Any], ...]


def block(kind: Callable[..., Any], *args: Any, **keywords: Any) -> Block:
    return Block(kind, args, tuple(keywords.items()))


def _with(made: Block, **keywords: Any) -> Block:
    return made._replace(keywords=(*made.keywords, *keywords.items()))


def is_spread(kernel: Kernel, fabric: Fabric) -> bool:
    """Whether its DSPs are too many to lie close together, and the wires between cost clock."""
    multipliers = sum(op.kind in MULTIPLIERS for op in walk(kernel.body))
    many = multipliers * kernel.signature.compute_units > _MOST_NEAR_MULTIPLIERS
    return many and fabric.stage_length < fabric.delays.dsp + 2 * fabric.delays.far


def operator_for(op: Op, options: BuildOptions, spread: bool) -> Block | None:
    if op.kind is Kind.GUARD:
        return guard_for(op)
    made = _arithmetic_for(op, options)
    # Synthesis trims a multiplier by a constant, which it cannot do behind kept registers.
    varying = all(arg.constant is None for arg in op.args)
    if made and spread and op.kind in MULTIPLIERS and varying:
        made = _with(made, far=True)
    return made and _with(made, fabric=options.target.fabric)


def _arithmetic_for(op: Op, options: BuildOptions) -> Block | None:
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
        case Kind.DIVIDE:
            return block(operators.Divide, widths[0], signed=op.detail)
        case _:
            return None


def steady_operator_for(op: Op, options: BuildOptions, spread: bool) -> Block | None:
    """For operands that hold still."""
    made = operator_for(op, options, spread)
    if made and op.kind in (Kind.DIVIDE, Kind.FDIV):
        return _with(made, steady=True)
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
    return op.kind in ACCESSES or operator_for(op, BuildOptions(), False) is not None


@cache
def block_timing(made: Block, delays: Delays) -> Timing:
    sample = made.kind(*made.args, **dict(made.keywords))
    allow_unused(sample)
    latency, capacity = sample.latency, getattr(sample, "capacity", None)
    if capacity is None:
        return Timing(latency=latency, own_stage=True)
    # A unit's requests go into a FIFO.
    return replace(
        ram_input(delays), latency=latency, capacity=capacity, slack=getattr(sample, "slack", 0)
    )
