"""The `atomic_` and `atom_` functions."""

from __future__ import annotations

import re

from ndpipe.errors import SourceError
from ndpipe.frontend.builtins import demangle
from ndpipe.frontend.llvm import Instruction, PointerType, Space
from ndpipe.ir import Op
from ndpipe.passes.lower.values import Values

_NAME = re.compile(r"atom(?:ic)?_(add|sub|inc|dec|xchg|cmpxchg|min|max|and|or|xor)")
_BY_ONE = {"inc": "add", "dec": "sub"}
_VALUES = {"inc": 0, "dec": 0, "cmpxchg": 2}
"""The arguments after the pointer, where there is not just one."""
_INTEGERS = ("int32", "uint32", "int64", "uint64")


def handles(name: str) -> bool:
    return _NAME.fullmatch(name) is not None


def lower(instructions: Values, instruction: Instruction, enable: Op) -> Op:
    builtin, b = demangle(instruction.callee), instructions.b
    operation = builtin.name.partition("_")[2]
    if not _is_standard(operation, builtin.args, instruction):
        raise SourceError.at(
            instructions.location,
            f"'{builtin.name}' is not built in for these arguments",
            "Atomics take a __global or __local pointer to a 32- or 64-bit integer.",
        )
    # Reversed, the new value of `cmpxchg` comes below the one that it compares.
    data = b.concat(map(instructions.value, reversed(instruction.operands[1:])))
    if operation in _BY_ONE:
        operation, data = _BY_ONE[operation], b.const(1, instructions.layout.bits(instruction.type))
    elif operation in ("min", "max") and builtin.args[0].startswith("u"):
        operation = f"u{operation}"
    return instructions.accesses.atomic(instructions.place(instruction, 0), operation, data, enable)


def _is_standard(operation: str, scalars: tuple[str, ...], call: Instruction) -> bool:
    """A program may declare an overload of its own, and never define it."""
    allowed = (*_INTEGERS, "float32") if operation == "xchg" else _INTEGERS
    if len(scalars) != 1 + _VALUES.get(operation, 1) or scalars[0] not in allowed:
        return False
    pointer, *values = call.operands
    shared = pointer.type in (PointerType(Space.GLOBAL), PointerType(Space.LOCAL))
    return shared and "Dv" not in call.callee and all(value.type == call.type for value in values)
