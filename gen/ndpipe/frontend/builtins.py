"""The names of built-in functions, which clang mangles because they are overloaded."""

from __future__ import annotations

import functools
import re
from typing import NamedTuple

WORK_ITEM_FUNCTIONS = frozenset(
    {
        "get_work_dim",
        "get_global_id",
        "get_global_size",
        "get_global_offset",
        "get_global_linear_id",
        "get_local_id",
        "get_local_size",
        "get_local_linear_id",
        "get_enqueued_local_size",
        "get_group_id",
        "get_num_groups",
    }
)
BARRIERS = frozenset({"barrier", "work_group_barrier"})

# Both are `i32 (ptr addrspace(2) handle, ptr data, i32 size, i32 blocking)`, and give 1 on success.
CHANNEL_READ = "__ndpipe_channel_read"
CHANNEL_WRITE = "__ndpipe_channel_write"
CHANNEL_FENCE = 4
"""The value of CLK_CHANNEL_MEM_FENCE."""
COMPUTE_ID = "__ndpipe_compute_id"

_SCALARS = {
    "v": "void",
    "b": "bool",
    "c": "int8",
    "a": "int8",
    "h": "uint8",
    "s": "int16",
    "t": "uint16",
    "i": "int32",
    "j": "uint32",
    "l": "int64",
    "m": "uint64",
    "Dh": "float16",
    "f": "float32",
    "d": "float64",
}
_NAME = re.compile(r"_ZL?(\d+)")
# A pointer, a vector, an atomic, or an address space with its qualifiers: each wraps one type.
_WRAPPER = re.compile(r"P|Dv\d+_|U7_Atomic|U3AS\d[rVK]*|[rVK]+")
_LEAF = re.compile(rf"(?P<scalar>{'|'.join(_SCALARS)})|S(?P<earlier>[0-9A-Z]*)_|(?P<length>\d+)")


class Builtin(NamedTuple):
    name: str
    args: tuple[str, ...]
    """NumPy's name of each parameter's scalar: for a vector or a pointer, its element's.
    Any other type keeps its own name, such as `ocl_event`."""


def as_cast(builtin: Builtin) -> str | None:
    """The cast instruction that a `convert_` function is, if it names no rounding or saturation."""
    target = re.fullmatch(r"convert_(u?)(?:char|short|int|long|(float|double))\d*", builtin.name)
    if not target or not builtin.args:
        return None
    (source,) = builtin.args
    if not source.startswith("float"):
        signed = source.startswith("int")
        return ("sitofp" if signed else "uitofp") if target[2] else ("sext" if signed else "zext")
    if not target[2]:
        return "fptoui" if target[1] else "fptosi"
    if source == {"float": "float32", "double": "float64"}[target[2]]:
        return "freeze"
    return "fpext" if target[2] == "double" else "fptrunc"


@functools.cache
def demangle(callee: str) -> Builtin:
    """Undoes the Itanium C++ mangling, as far as OpenCL C uses it. Other names give themselves."""
    head = _NAME.match(callee)
    if not head:
        return Builtin(callee, ())
    position = head.end() + int(head[1])
    name = callee[head.end() : position]
    if callee[position:] == "v":
        return Builtin(name, ())
    args: list[str] = []
    # Every type but a plain scalar is numbered as it ends, so that `S_`, `S0_`... can repeat it.
    numbered: list[str] = []
    while position < len(callee):
        wrappers = 0
        while wrapper := _WRAPPER.match(callee, position):
            wrappers, position = wrappers + 1, wrapper.end()
        leaf = _LEAF.match(callee, position)
        if not leaf:
            return Builtin(callee, ())
        position = leaf.end()
        if leaf["scalar"]:
            args.append(_SCALARS[leaf["scalar"]])
        elif leaf["length"]:
            position += int(leaf["length"])
            args.append(callee[leaf.end() : position])
            numbered.append(args[-1])
        else:
            index = int(leaf["earlier"], 36) + 1 if leaf["earlier"] else 0
            if index >= len(numbered):
                return Builtin(callee, ())
            args.append(numbered[index])
        numbered += [args[-1]] * wrappers
    return Builtin(name, tuple(args))
