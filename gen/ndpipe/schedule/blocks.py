"""The hardware block behind each operation that has one, and the block's timing."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from ndpipe.hw import operators
from ndpipe.hw.checker import DependenceChecker
from ndpipe.hw.memory import Bus
from ndpipe.hw.operators.format import FORMATS, keeps_subnormals
from ndpipe.ir import (
    Access,
    DependenceCheck,
    Divide,
    FloatAdd,
    FloatCompare,
    FloatDiv,
    FloatMul,
    FloatResize,
    FloatSqrt,
    FloatToInt,
    IntToFloat,
    Kernel,
    Mul,
    Op,
    Operator,
    walk,
)
from ndpipe.options import BuildOptions
from ndpipe.schedule.delays import ram_input
from ndpipe.schedule.model import Timing
from ndpipe.target import Delays, Fabric
from ndpipe.verilog.library import allow_unused

MULTIPLIERS = (Mul, FloatMul, Operator)
_MOST_NEAR_MULTIPLIERS = 8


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
    multipliers = sum(isinstance(op, MULTIPLIERS) for op in walk(kernel.body))
    many = multipliers * kernel.signature.compute_units > _MOST_NEAR_MULTIPLIERS
    return many and fabric.stage_length < fabric.delays.dsp + 2 * fabric.delays.far


def operator_for(op: Op, options: BuildOptions, spread: bool) -> Block | None:

    made = _arithmetic_for(op, options)
    # Synthesis trims a multiplier by a constant, which it cannot do behind kept registers.
    varying = all(arg.constant is None for arg in op.args)
    if made and spread and isinstance(op, MULTIPLIERS) and varying:
        made = _with(made, far=True)
    return made and _with(made, fabric=options.target.fabric)


def _arithmetic_for(op: Op, options: BuildOptions) -> Block | None:
    widths = [arg.width for arg in op.args]
    on_floats: dict[type[Op], Callable[..., Any]] = {
        FloatAdd: operators.FloatAdd,
        FloatMul: operators.FloatMultiply,
        FloatDiv: operators.FloatDivide,
        FloatSqrt: operators.FloatSqrt,
        FloatCompare: operators.FloatCompare,
        Operator: operators.FloatFused,  # the only one that is not a curve
    }
    if isinstance(op, Operator) and operators.named_curve(op.function):
        return block(operators.Polynomial, op.function)
    if type(op) in on_floats:
        subnormals = keeps_subnormals(widths[0], options.subnormals)
        return block(on_floats[type(op)], FORMATS[widths[0]], subnormals=subnormals)
    match op:
        case FloatResize():
            formats = FORMATS[widths[0]], FORMATS[op.width]
            subnormals = keeps_subnormals(min(widths[0], op.width), options.subnormals)
            return block(operators.FloatResize, *formats, subnormals=subnormals)
        case FloatToInt():
            return block(operators.FloatToInt, FORMATS[widths[0]], op.width, signed=op.signed)
        case IntToFloat():
            return block(operators.IntToFloat, FORMATS[op.width], widths[0], signed=op.signed)
        case Mul():
            a_signed, b_signed = op.signed
            return block(
                operators.Multiply, *widths, op.width, a_signed=a_signed, b_signed=b_signed
            )
        case Divide():
            return block(operators.Divide, widths[0], signed=op.signed)
        case _:
            return None


def invariant_operator_for(op: Op, options: BuildOptions, spread: bool) -> Block | None:
    """For operands that hold still."""
    made = operator_for(op, options, spread)
    if made and isinstance(op, Divide | FloatDiv):
        return _with(made, iterative=True)
    return made


def bus_for(options: BuildOptions) -> Bus:
    return Bus(options.bus_bits, options.address_bits)


def checker_for(check: DependenceCheck, depth: int) -> Block:
    """Its addresses are all as wide as the widest."""
    return block(
        DependenceChecker, check.address_bits, check.held, check.probes, check.pairs, depth
    )


def is_pipelined(op: Op) -> bool:
    """Whether an operation takes whole cycles, as plain logic does not."""
    return (
        isinstance(op, Access | DependenceCheck)
        or operator_for(op, BuildOptions(), False) is not None
    )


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
