"""The built-in functions that work on each element of a vector separately.

To add one, write it as a method of `Integer` or `Float` and list it here. It is given the type of
the call's first argument, then a word for each argument; scalars are repeated to match vectors.
"""

from __future__ import annotations

from collections.abc import Callable

from ndpipe_model.floats import Float
from ndpipe_model.integers import Integer
from ndpipe_model.words import Word

INTEGER: dict[str, Callable[..., Word]] = {
    "abs": Integer.abs,
    "abs_diff": Integer.abs_diff,
    "add_sat": Integer.add_sat,
    "clamp": Integer.clamp,
    "mad24": Integer.mad24,
    "max": Integer.max,
    "min": Integer.min,
    "mul24": Integer.mul24,
    "mul_hi": Integer.mul_hi,
    "rotate": Integer.rotate,
    "sub_sat": Integer.sub_sat,
}

FLOAT: dict[str, Callable[..., Word]] = {
    "fabs": Float.abs,
    "mad": Float.mad,
    "sqrt": Float.sqrt,
    "llvm.fabs": Float.abs,
    "llvm.fmuladd": Float.mad,
    "llvm.sqrt": Float.sqrt,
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
