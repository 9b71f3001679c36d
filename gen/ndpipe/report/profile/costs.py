"""What the model needs to know of a design to count a launch's work."""

from __future__ import annotations

from collections.abc import Sequence

from ndpipe.errors import Location
from ndpipe.frontend.program import Program
from ndpipe.ir import Divide, FloatAdd, FloatDiv, FloatMul, FloatSqrt, Input, Loop, Mul, Op, every
from ndpipe.options import BuildOptions
from ndpipe.schedule.blocks import block_timing, operator_for
from ndpipe.schedule.result import Schedule
from ndpipe.target import GlobalMemory
from ndpipe.work import Costs


def costs(program: Program, schedules: Sequence[Schedule], memory: str) -> dict[str, Costs]:
    """By kernel. A loop that is not in the hardware has been unrolled, or does nothing."""
    options = schedules[0].options
    reordered = options.fp_relaxed or options.fp_contract or " reassoc " in program.text
    latencies = _latencies(options, reordered)
    waiting = 0 if memory == "hostile" else GlobalMemory().latency
    found: dict[str, Costs] = {}
    for kernel in (schedule.kernel for schedule in schedules):
        loops: dict[Location, int] = {}
        for loop in every(Loop, kernel.body):
            if at := loop.location:
                loops[at] = max(loops.get(at, 1), loop.hints.width if loop.hints.by_pragma else 1)
        found[kernel.signature.name] = Costs(loops, latencies, options.bus_bits // 8, waiting)
    return found


def _latencies(options: BuildOptions, reordered: bool) -> dict[str, int]:
    """Those of the narrowest operators, as the compiler narrows what it can."""
    real, byte = Input(32, ""), Input(8, "")
    samples: dict[str, Op] = {
        "fdiv": FloatDiv(real, real),
        "sqrt": FloatSqrt(real),
        "mul": Mul(byte, byte, 8),
        "div": Divide(byte, byte, signed=False),
    }
    if not reordered:  # or else a chain of them may become a tree, or one wide sum
        samples |= {"fadd": FloatAdd(real, real), "fmul": FloatMul(real, real)}
    blocks = {name: operator_for(op, options, False) for name, op in samples.items()}
    delays = options.target.family.delays
    return {name: block_timing(made, delays).latency for name, made in blocks.items() if made}
