"""Arithmetic operators of fixed latency, cut into stages that fit their `fabric`'s clock.

Each takes new operands every cycle, or every `interval`, with no handshake, and gives the result
`latency` cycles later. Operands must come straight from registers, and results do too.
Ports are unsigned bit patterns. docs/arithmetic.md has the rules that results follow.
"""

from .convert import FloatResize, FloatToInt, IntToFloat
from .curve import Polynomial, named_curve
from .divide import Divide
from .float_add import FloatAdd
from .float_compare import FloatCompare
from .float_divide import FloatDivide, FloatSqrt
from .float_fused import FloatFused
from .float_multiply import FloatMultiply
from .float_sum import FloatSum
from .format import DOUBLE, SINGLE, FloatFormat
from .multiply import Multiply

__all__ = [
    "DOUBLE",
    "SINGLE",
    "Divide",
    "FloatAdd",
    "FloatCompare",
    "FloatDivide",
    "FloatFormat",
    "FloatFused",
    "FloatMultiply",
    "FloatResize",
    "FloatSqrt",
    "FloatSum",
    "FloatToInt",
    "IntToFloat",
    "Multiply",
    "Polynomial",
    "named_curve",
]
