"""Warns where a literal such as `0.5` alone has put double arithmetic into the hardware."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ndpipe.errors import Location, describe
from ndpipe.frontend import calls
from ndpipe.frontend.llvm import Aggregate, FloatType, Function, Scalar, Type, VectorType
from ndpipe.frontend.program import Program
from ndpipe.ir import FloatAdd, FloatCompare, FloatDiv, FloatMul, FloatSqrt, FloatSum
from ndpipe.schedule.result import Schedule

_COSTLY = (FloatSum, FloatAdd, FloatMul, FloatDiv, FloatSqrt, FloatCompare)


def double_literals(program: Program, schedules: Sequence[Schedule]) -> Iterator[str]:
    """It looks at the schedules, so arithmetic that could be narrowed to float gets no warning."""
    built = {
        (op.location.file, op.location.line)
        for schedule in schedules
        for op in (*schedule.kernel.setup, *schedule.ops)
        if isinstance(op, _COSTLY) and any(arg.width == 64 for arg in op.args) and op.location
    }
    for function in program.module.functions.values() if built else ():
        for place in _literals(function):
            if (place.file, place.line) in built and "double" not in place.source_line():
                built.remove((place.file, place.line))
                yield describe(
                    place,
                    "warning",
                    "a double literal makes this arithmetic double, which is larger and slower",
                    "Write the literal with an f, as in 0.1f, or build with "
                    "-cl-single-precision-constant.",
                )


def _literals(function: Function) -> Iterator[Location]:
    """Where they are used, unless the function keeps doubles in variables and so means to."""
    code = list(calls.instructions(function))
    loaded = (each.type for each in code if each.opcode == "load")
    stored = (each.operands[0].type for each in code if each.opcode == "store")
    if any(map(_is_double, (function.return_type, *loaded, *stored))):
        return
    for each in code:
        constants = (v for v in each.operands if isinstance(v, Scalar | Aggregate))
        if each.location and any(_is_double(constant.type) for constant in constants):
            yield each.location


def _is_double(type: Type) -> bool:
    return (type.element if isinstance(type, VectorType) else type) == FloatType(64)
