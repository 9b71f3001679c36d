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

_C_TYPES = {
    **{"char": "int8", "short": "int16", "int": "int32", "long": "int64"},
    **{"uchar": "uint8", "ushort": "uint16", "uint": "uint32", "ulong": "uint64"},
    **{"half": "float16", "float": "float32", "double": "float64"},
}
_ROUNDING = r"(?:_(?P<rounding>rt[ezpn]))?"
_CONVERSION = re.compile(rf"convert_(?P<type>{'|'.join(_C_TYPES)})\d*(?P<sat>_sat)?{_ROUNDING}")
_VECTOR_ACCESS = re.compile(
    rf"v(?:load|(?P<store>store))(?P<half>(?P<aligned>a)?_half)?(?P<count>\d*){_ROUNDING}"
)

_INTRINSIC = re.compile(r"llvm\.(?P<name>[a-z0-9.]+?)\.(?:v\d+)?(?P<kind>[if])(?P<bits>\d+)")
# By LLVM's name, less any s or u for the sign: our name and the number of arguments.
_INTEGER_INTRINSICS = {
    **{name: (name, 1) for name in ("abs", "bswap", "bitreverse")},
    **{name: (name, 2) for name in ("min", "max")},
    **{name: (name, 3) for name in ("fshl", "fshr")},
    **{f"{name}.sat": (f"{name}_sat", 2) for name in ("add", "sub")},
    **{f"{name}.with.overflow": (f"{name}_overflow", 2) for name in ("add", "sub", "mul")},
    **{"ctlz": ("clz", 1), "cttz": ("ctz", 1), "ctpop": ("popcount", 1)},
}
_FLOAT_INTRINSICS = {
    **{name: (name, 1) for name in ("fabs", "sqrt", "floor", "ceil", "trunc", "rint", "round")},
    **{name: (name, 1) for name in ("exp", "exp2", "log", "log2", "log10", "sin", "cos", "tan")},
    **{name: (name, 2) for name in ("copysign", "pow")},
    **{"nearbyint": ("rint", 1), "roundeven": ("rint", 1), "is.fpclass": ("fpclass", 1)},
    **{"minnum": ("fmin", 2), "maxnum": ("fmax", 2), "fma": ("fma", 3), "fmuladd": ("mad", 3)},
}


class Builtin(NamedTuple):
    name: str
    args: tuple[str, ...]
    """NumPy's name of each parameter's scalar: for a vector or a pointer, its element's.
    Any other type keeps its own name, such as `ocl_event`."""


class Conversion(NamedTuple):
    """What a `convert_` function does to each element. The types have NumPy's names."""

    source: str
    target: str
    saturates: bool
    rounding: str
    """`rte`, `rtz`, `rtp` or `rtn`."""

    @staticmethod
    def of(builtin: Builtin) -> Conversion | None:
        found = _CONVERSION.fullmatch(builtin.name)
        if not found or len(builtin.args) != 1:
            return None
        target = _C_TYPES[found["type"]]
        usual = "rte" if target.startswith("float") else "rtz"
        return Conversion(builtin.args[0], target, bool(found["sat"]), found["rounding"] or usual)

    @property
    def cast(self) -> str | None:
        """The instruction that gives the same result, if there is one."""
        bits, to = scalar_bits(self.source), scalar_bits(self.target)
        signed = self.source.startswith("int")
        match self.source.startswith("float"), self.target.startswith("float"):
            case False, False if not self.saturates:
                return "trunc" if to < bits else "sext" if signed else "zext"
            case False, True if self.rounding == "rte" or bits < to:
                return "sitofp" if signed else "uitofp"
            case True, False if self.rounding == "rtz":
                return "fptosi" if self.target.startswith("int") else "fptoui"
            case True, True if self.rounding == "rte" or bits <= to:
                return "freeze" if bits == to else "fpext" if bits < to else "fptrunc"
            case _:
                return None


class VectorAccess(NamedTuple):
    """One of the `vload` and `vstore` functions. The last two arguments are offset and pointer."""

    stores: bool
    length: int
    stride: int
    """Elements from one offset to the next."""
    alignment: int
    """In elements."""
    halves: bool
    """The elements are `half` in memory, and are converted on the way."""
    rounding: str

    @staticmethod
    def of(builtin: Builtin) -> VectorAccess | None:
        found = _VECTOR_ACCESS.fullmatch(builtin.name)
        if not found or not builtin.args:
            return None
        count = int(found["count"] or 1)
        stride = 4 if found["aligned"] and count == 3 else count
        alignment = stride if found["aligned"] else 1
        rounding = found["rounding"] or "rte"
        return VectorAccess(
            bool(found["store"]), count, stride, alignment, bool(found["half"]), rounding
        )


def scalar_bits(scalar: str) -> int:
    """The width of a type such as `uint16` or `float32`."""
    return int(scalar.lstrip("uintfloa"))


def from_intrinsic(callee: str) -> Builtin | None:
    """An LLVM intrinsic that only computes, as the OpenCL function that it equals.

    One that OpenCL lacks keeps LLVM's name. The call may have flags after these arguments.
    """
    found = _INTRINSIC.fullmatch(callee)
    if not found:
        return None
    name, bits = found["name"], found["bits"]
    if found["kind"] == "f":
        name, arity = _FLOAT_INTRINSICS.get(name, ("", 0))
        return Builtin(name, (f"float{bits}",) * arity) if name else None
    signed = name.startswith("s") or name == "abs"
    name, arity = _INTEGER_INTRINSICS.get(re.sub("^[su]", "", name), ("", 0))
    if not name or (name in ("fshl", "fshr") and int(bits).bit_count() > 1):
        return None
    return Builtin(name, (f"{'' if signed else 'u'}int{bits}",) * arity)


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
