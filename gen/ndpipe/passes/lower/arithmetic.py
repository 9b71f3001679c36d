"""Operators and built-in functions on scalars. Vectors apply them element by element."""

from __future__ import annotations

from collections.abc import Callable

from ndpipe.frontend.builtins import Builtin
from ndpipe.ir.build import Builder
from ndpipe.ir.ops import Kind, Op

BINARY = {
    "add": Kind.ADD,
    "sub": Kind.SUB,
    "mul": Kind.MUL,
    "and": Kind.AND,
    "or": Kind.OR,
    "xor": Kind.XOR,
    "shl": Kind.SHL,
    "lshr": Kind.LSHR,
    "ashr": Kind.ASHR,
    "fadd": Kind.FADD,
    "fmul": Kind.FMUL,
    "fdiv": Kind.FDIV,
}
# LLVM numbers its float predicates by the outcomes that they accept, as FCMP gives them.
_FLOAT_PREDICATES: str = "false oeq ogt oge olt ole one ord uno ueq ugt uge ult ule une true"


def instruction(b: Builder, opcode: str, predicate: str, args: list[Op], width: int) -> Op | None:
    """None for an opcode that is not arithmetic."""
    if opcode in BINARY:
        return b.binary(BINARY[opcode], *args)
    match opcode:
        case "udiv" | "sdiv" | "urem" | "srem":
            both = b.make(Kind.DIVIDE, 2 * width, args, opcode[0] == "s")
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
            return _negate(b, args[0])
        case "fsub":
            return b.binary(Kind.FADD, args[0], _negate(b, args[1]))
        case "fcmp":
            accepted = str(_FLOAT_PREDICATES).split().index(predicate)
            outcomes = b.split(b.make(Kind.FCMP, 4, args), 4)
            return b.any(*(flag for k, flag in enumerate(outcomes) if accepted >> k & 1))
        case "fptosi" | "fptoui":
            return b.make(Kind.FTOI, width, args, opcode == "fptosi")
        case "sitofp" | "uitofp":
            return b.make(Kind.ITOF, width, args, opcode == "sitofp")
        case "fpext" | "fptrunc":
            return b.make(Kind.FRESIZE, width, args)
        case _:
            return None


def _negate(b: Builder, x: Op) -> Op:
    return b.concat([b.slice(x, 0, x.width - 1), b.invert(b.slice(x, x.width - 1, 1))])


def _less(b: Builder, signed: bool, x: Op, y: Op) -> Op:
    return b.binary(Kind.SLT if signed else Kind.ULT, x, y)


def _compare(b: Builder, predicate: str, x: Op, y: Op) -> Op:
    if predicate in ("eq", "ne"):
        holds = b.binary(Kind.EQ, x, y)
    else:
        x, y = (y, x) if predicate[1:] in ("gt", "le") else (x, y)
        holds = _less(b, predicate[0] == "s", x, y)
    return b.invert(holds) if predicate.endswith("e") else holds


def _min(b: Builder, signed: bool, x: Op, y: Op) -> Op:
    return b.select(_less(b, signed, y, x), y, x)


def _max(b: Builder, signed: bool, x: Op, y: Op) -> Op:
    return b.select(_less(b, signed, x, y), y, x)


def _clamp(b: Builder, signed: bool, x: Op, least: Op, most: Op) -> Op:
    return _min(b, signed, _max(b, signed, x, least), most)


def _abs_diff(b: Builder, signed: bool, x: Op, y: Op) -> Op:
    return b.select(_less(b, signed, x, y), b.binary(Kind.SUB, y, x), b.binary(Kind.SUB, x, y))


def _abs(b: Builder, signed: bool, x: Op) -> Op:
    return _abs_diff(b, signed, x, b.const(0, x.width))


def _saturating(kind: Kind) -> Callable[[Builder, bool, Op, Op], Op]:
    def build(b: Builder, signed: bool, x: Op, y: Op) -> Op:
        width = x.width
        extend = b.sext if signed else b.zext
        exact = b.binary(kind, extend(x, width + 1), extend(y, width + 1))
        result, top = b.slice(exact, 0, width), b.slice(exact, width, 1)
        if not signed:
            return b.select(top, b.const(-1 if kind is Kind.ADD else 0, width), result)
        overflowed = b.binary(Kind.XOR, top, b.slice(exact, width - 1, 1))
        return b.select(overflowed, b.concat([b.sext(b.invert(top), width - 1), top]), result)

    return build


def _mul24(b: Builder, signed: bool, x: Op, y: Op) -> Op:
    """Beyond 24 bits the result is for the implementation to choose: it is the plain product."""
    return b.binary(Kind.MUL, x, y)


def _mad24(b: Builder, signed: bool, x: Op, y: Op, z: Op) -> Op:
    return b.binary(Kind.ADD, _mul24(b, signed, x, y), z)


def _mul_hi(b: Builder, signed: bool, x: Op, y: Op) -> Op:
    return b.split(b.make(Kind.MUL, 2 * x.width, (x, y), (signed, signed)), 2)[1]


def _rotate(b: Builder, signed: bool, x: Op, y: Op) -> Op:
    distance = b.slice(y, 0, (x.width - 1).bit_length())
    return b.split(b.make(Kind.SHL, 2 * x.width, (b.concat([x, x]), distance)), 2)[1]


def _clz(b: Builder, signed: bool, x: Op) -> Op:
    empty, count = _leading_zeros(b, x)
    return b.zext(b.concat([b.select(empty, b.const(0, count.width), count), empty]), x.width)


def _leading_zeros(b: Builder, x: Op) -> tuple[Op, Op]:
    """Whether `x`, whose width is a power of two, is zero; and if not, its leading zeros."""
    if x.width == 1:
        return b.invert(x), b.const(0, 0)
    (low_empty, low), (high_empty, high) = (_leading_zeros(b, half) for half in b.split(x, 2))
    return b.all(low_empty, high_empty), b.concat([b.select(high_empty, low, high), high_empty])


def _fabs(b: Builder, x: Op) -> Op:
    return b.zext(b.slice(x, 0, x.width - 1), x.width)


def _sqrt(b: Builder, x: Op) -> Op:
    return b.make(Kind.FSQRT, x.width, (x,))


def _mad(b: Builder, x: Op, y: Op, z: Op) -> Op:
    return b.binary(Kind.FADD, b.binary(Kind.FMUL, x, y), z)


INTEGER_FUNCTIONS: dict[str, Callable[..., Op]] = {
    "min": _min,
    "max": _max,
    "clamp": _clamp,
    "abs": _abs,
    "abs_diff": _abs_diff,
    "add_sat": _saturating(Kind.ADD),
    "sub_sat": _saturating(Kind.SUB),
    "mul24": _mul24,
    "mad24": _mad24,
    "mul_hi": _mul_hi,
    "rotate": _rotate,
    "clz": _clz,
}
"""Each takes the builder, whether the arguments are signed, and the arguments."""

FLOAT_FUNCTIONS: dict[str, Callable[..., Op]] = {"fabs": _fabs, "sqrt": _sqrt, "mad": _mad}


def is_primitive(builtin: Builtin) -> bool:
    """Whether it is lowered here, so that the library need not be searched for it."""
    if builtin.name in INTEGER_FUNCTIONS:
        return "int" in builtin.args[0]
    return builtin.name in FLOAT_FUNCTIONS
