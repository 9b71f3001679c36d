"""Operators on scalars. Vectors apply them element by element."""

from __future__ import annotations

from ndpipe.ir import (
    Add,
    And,
    Binary,
    Divide,
    Equal,
    FloatAdd,
    FloatCompare,
    FloatDiv,
    FloatMul,
    FloatResize,
    FloatToInt,
    IntToFloat,
    Mul,
    Op,
    Or,
    Shift,
    ShiftLeft,
    ShiftRight,
    SignedLess,
    SignedShiftRight,
    Sub,
    UnsignedLess,
    Xor,
)
from ndpipe.ir.build import Builder
from ndpipe.ir.floats import negated
from ndpipe.passes.llvm.prepare import REASSOCIATE

BINARY: dict[str, type[Binary | Shift | Mul]] = {
    "add": Add,
    "sub": Sub,
    "mul": Mul,
    "and": And,
    "or": Or,
    "xor": Xor,
    "shl": ShiftLeft,
    "lshr": ShiftRight,
    "ashr": SignedShiftRight,
    "fadd": FloatAdd,
    "fmul": FloatMul,
    "fdiv": FloatDiv,
}
# LLVM numbers its float predicates by the outcomes that they accept, as FloatCompare gives them.
_FLOAT_PREDICATES = (
    *("false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord"),
    *("uno", "ueq", "ugt", "uge", "ult", "ule", "une", "true"),
)


def instruction(b: Builder, opcode: str, predicate: str, args: list[Op], width: int) -> Op | None:
    """None for an opcode that is not arithmetic."""
    if predicate == REASSOCIATE and opcode in ("fadd", "fsub", "fmul"):
        x, y = args[0], negated(b, args[1]) if opcode == "fsub" else args[1]
        return b.make((FloatMul if opcode == "fmul" else FloatAdd)(x, y, relaxed=True))
    if opcode in BINARY:
        return b.binary(BINARY[opcode], *args)
    match opcode:
        case "udiv" | "sdiv" | "urem" | "srem":
            both = b.make(Divide(args[0], args[1], signed=opcode[0] == "s"))
            return b.split(both, 2)[opcode.endswith("rem")]
        case "icmp":
            return _compare(b, predicate, *args)
        case "select":
            return b.select(*args)
        case "trunc" | "zext" | "ptrtoint" | "inttoptr":
            return b.zext(args[0], width)
        case "sext":
            return b.sext(args[0], width)
        case "fneg":
            return negated(b, args[0])
        case "fsub":
            return b.binary(FloatAdd, args[0], negated(b, args[1]))
        case "fcmp":
            accepted = _FLOAT_PREDICATES.index(predicate)
            outcomes = b.split(b.binary(FloatCompare, *args), 4)
            return b.any(*(flag for k, flag in enumerate(outcomes) if accepted >> k & 1))
        case "fptosi" | "fptoui":
            return b.make(FloatToInt(args[0], width, signed=opcode == "fptosi"))
        case "sitofp" | "uitofp":
            return b.make(IntToFloat(args[0], width, signed=opcode == "sitofp"))
        case "fpext" | "fptrunc":
            return b.make(FloatResize(args[0], width))
        case _:
            return None


def less(b: Builder, signed: bool, x: Op, y: Op) -> Op:
    return b.binary(SignedLess if signed else UnsignedLess, x, y)


def _compare(b: Builder, predicate: str, x: Op, y: Op) -> Op:
    if predicate in ("eq", "ne"):
        holds = b.binary(Equal, x, y)
    else:
        x, y = (y, x) if predicate[1:] in ("gt", "le") else (x, y)
        holds = less(b, predicate[0] == "s", x, y)
    return b.invert(holds) if predicate.endswith("e") else holds
