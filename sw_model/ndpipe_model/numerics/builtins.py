"""The built-in functions that work on each element of a vector separately.

Each is given the type of the call's first argument, then a word for each argument; scalars are
repeated to match vectors. An LLVM intrinsic goes by the name that `from_intrinsic` gives it.
"""

from __future__ import annotations

from collections.abc import Callable

from ndpipe_model.numerics import mathematics
from ndpipe_model.numerics.common import COMMON
from ndpipe_model.numerics.floats import Float
from ndpipe_model.numerics.integers import Integer
from ndpipe_model.numerics.words import Word

INTEGER: dict[str, Callable[..., Word]] = {
    "abs": Integer.abs,
    "abs_diff": Integer.abs_diff,
    "add_sat": Integer.add_sat,
    "bitreverse": Integer.bitreverse,
    "bswap": Integer.bswap,
    "clamp": Integer.clamp,
    "clz": Integer.clz,
    "ctz": Integer.ctz,
    "fshl": Integer.fshl,
    "fshr": Integer.fshr,
    "hadd": Integer.hadd,
    "mad24": Integer.mad24,
    "mad_hi": Integer.mad_hi,
    "mad_sat": Integer.mad_sat,
    "max": Integer.max,
    "min": Integer.min,
    "mul24": Integer.mul24,
    "mul_hi": Integer.mul_hi,
    "popcount": Integer.popcount,
    "rhadd": Integer.rhadd,
    "rotate": Integer.rotate,
    "sub_sat": Integer.sub_sat,
    "upsample": Integer.upsample,
}

WITH_OVERFLOW: dict[str, tuple[str, Callable[..., Word]]] = {
    "add_overflow": ("add", Integer.add_overflows),
    "sub_overflow": ("sub", Integer.sub_overflows),
    "mul_overflow": ("mul", Integer.mul_overflows),
}
"""The instruction that gives the first result, and the test that gives the second."""

FLOAT: dict[str, Callable[..., Word]] = {
    "fabs": Float.abs,
    "mad": Float.mad,
    "sqrt": Float.sqrt,
    **COMMON,
    **mathematics.FUNCTIONS,
}

NO_EFFECT = frozenset(
    {
        # Every access is complete before the next begins, which is all that a fence asks.
        "mem_fence",
        "read_mem_fence",
        "write_mem_fence",
        "llvm.assume",
        "llvm.lifetime.end",
    }
)
