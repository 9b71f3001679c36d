"""The hardware block behind each operation that has one, and the block's timing."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from ndpipe.hw import operators
from ndpipe.hw.checker import DependenceChecker
from ndpipe.hw.forwarder import StoreForwarder
from ndpipe.hw.memory import Bus
from ndpipe.hw.operators.format import FORMATS, keeps_subnormals
from ndpipe.hw.rtl_calls import RtlOperator, RtlUnit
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
    FloatSum,
    FloatToInt,
    IntToFloat,
    Kernel,
    Mul,
    Op,
    Operator,
    RtlCall,
    RtlValue,
    StoreLookup,
    walk,
)
from ndpipe.options import BuildOptions
from ndpipe.passes.analyses.magnitudes import is_never_subnormal
from ndpipe.schedule.delays import ram_input
from ndpipe.schedule.model import Block, Timing
from ndpipe.target import Delays, Fabric
from ndpipe.verilog.library import allow_unused

MULTIPLIERS = (Mul, FloatMul, FloatSum, Operator)
_FORWARDED_ITERATIONS = 256
"""Enough to cover a load and then a store in DRAM. Twice as many fill a block RAM."""
_MOST_NEAR_MULTIPLIERS = 8


def block(kind: Callable[..., Any], *args: Any, **keywords: Any) -> Block:
    return Block(kind, args, tuple(keywords.items()))


def _with(made: Block, **keywords: Any) -> Block:
    return made._replace(keywords=(*made.keywords, *keywords.items()))


def is_spread(kernel: Kernel, fabric: Fabric) -> bool:
    """Whether its DSPs are too many to lie close together, and the wires between cost clock."""
    multipliers = sum(
        len(op.factors) // 2 if isinstance(op, FloatSum) else isinstance(op, MULTIPLIERS)
        for op in walk(kernel.body)
    )
    many = multipliers * kernel.signature.compute_units > _MOST_NEAR_MULTIPLIERS
    return many and fabric.stage_length < fabric.delays.dsp + 2 * fabric.delays.far


def operator_for(op: Op, options: BuildOptions, spread: bool) -> Block | None:
    if isinstance(op, RtlValue | RtlCall):
        return block(RtlOperator if isinstance(op, RtlValue) else RtlUnit, op.function)
    made = _arithmetic_for(op, options)
    # Synthesis trims a multiplier by a constant, which it cannot do behind kept registers.
    varying = all(arg.constant is None for arg in op.args)
    if made and spread and isinstance(op, MULTIPLIERS) and varying:
        made = _with(made, far=True)
    return made and _with(made, fabric=replace(options.target.fabric, chains=options.clock_lowered))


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
        kept = keeps_subnormals(widths[0], options.subnormals)
        subnormals = kept and not is_never_subnormal(op)
        return block(on_floats[type(op)], FORMATS[widths[0]], subnormals=subnormals)
    match op:
        case FloatSum():
            terms = len(op.factors) // 2, len(op.addends)
            subnormals = keeps_subnormals(op.width, options.subnormals)
            return block(operators.FloatSum, FORMATS[op.width], *terms, subnormals=subnormals)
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


def kind_of(op: Op, options: BuildOptions) -> Hashable:
    """Equal for operations that one operator can serve. None if multiplexers would cost more."""
    if isinstance(op, Mul):
        port = options.target.fabric.family.dsp.b_bits
        parts = (math.ceil(op.args[k].width / port) for k in factors_of(op))
        return (*parts, math.ceil(op.width / (2 * port))) if op.width > port // 2 else None
    return None if isinstance(op, FloatCompare) else _arithmetic_for(op, options)


def factors_of(op: Mul) -> tuple[int, int]:
    """The places of its wider operand and of its narrower."""
    return (0, 1) if op.a.width >= op.b.width else (1, 0)


def digits_of(op: Op) -> int:
    """The cycles that its smallest operator is busy with it."""
    if isinstance(op, FloatDiv | FloatSqrt):
        return FORMATS[op.width].precision
    return op.a.width if isinstance(op, Divide) else 1


def operator_for_all(
    ops: Sequence[Op], options: BuildOptions, spread: bool, interval: int
) -> Block:
    """For operations of one kind, which come at least `interval` cycles apart."""
    products = [op for op in ops if isinstance(op, Mul)]
    made = _widest(products) if products else _arithmetic_for(ops[0], options)
    assert made is not None
    made = _with(made, far=True) if spread and isinstance(ops[0], MULTIPLIERS) else made
    made = _with(made, interval=interval) if interval > 1 else made
    return _with(made, fabric=options.target.fabric)


def _widest(products: Sequence[Mul]) -> Block:
    bits = max(op.width for op in products)

    def port(side: int) -> tuple[int, bool]:
        places = ((op, factors_of(op)[side]) for op in products)
        factors = [(op.args[k].width, op.signed[k]) for op, k in places]
        signed = any(sign for _, sign in factors)
        return min(max(width + (signed and not sign) for width, sign in factors), bits), signed

    (a_bits, a_signed), (b_bits, b_signed) = port(0), port(1)
    return block(operators.Multiply, a_bits, b_bits, bits, a_signed=a_signed, b_signed=b_signed)


def bus_for(options: BuildOptions) -> Bus:
    memory = options.target.memory
    widths = memory.data_bits, memory.address_bits
    limits = memory.latency, memory.longest_burst, memory.outstanding
    return Bus(*widths, *limits, options.target.fabric.delays.lut_inputs)


def checker_for(check: DependenceCheck, depth: int) -> Block:
    """Its addresses are all as wide as the widest."""
    if isinstance(check, StoreLookup):
        shape = {"slots": check.slots, "depth": _FORWARDED_ITERATIONS}
        return block(StoreForwarder, check.address_bits, check.traffic, **shape)
    return block(
        DependenceChecker, check.address_bits, check.held, check.probes, check.pairs, depth
    )


def is_pipelined(op: Op) -> bool:
    """Whether an operation takes whole cycles, as plain logic does not."""
    return (
        isinstance(op, Access | DependenceCheck)
        or operator_for(op, BuildOptions(), False) is not None
    )


def _sample(made: Block) -> Any:
    sample = made.kind(*made.args, **dict(made.keywords))
    allow_unused(sample)
    return sample


@cache
def block_dsps(made: Block) -> int:
    return getattr(_sample(made), "dsps", 0)


@cache
def block_timing(made: Block, delays: Delays) -> Timing:
    sample = _sample(made)
    latency, capacity = sample.latency, getattr(sample, "capacity", None)
    if capacity is None:
        return Timing(latency=latency, own_stage=True) if latency else Timing(sample.delay)
    # A unit's requests go into a FIFO.
    return replace(
        ram_input(delays), latency=latency, capacity=capacity, slack=getattr(sample, "slack", 0)
    )
