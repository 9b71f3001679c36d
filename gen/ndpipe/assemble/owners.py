"""The tags by which the area estimate charges hardware to a line and an owner."""

from __future__ import annotations

from pathlib import Path

from ndpipe.errors import Location
from ndpipe.frontend.program import Signature
from ndpipe.ir import (
    Atomic,
    Barrier,
    DependenceCheck,
    Divide,
    FloatAdd,
    FloatCompare,
    FloatDiv,
    FloatMul,
    FloatResize,
    FloatSqrt,
    FloatSum,
    FloatToInt,
    Forward,
    Head,
    IntToFloat,
    IsolatedLoop,
    Load,
    Memory,
    Mul,
    Op,
    Operator,
    Position,
    Receive,
    Recent,
    RtlCall,
    RtlValue,
    Send,
    Store,
    StoreLookup,
)
from ndpipe.schedule.blocks import is_pipelined
from ndpipe.schedule.model import Link, Pipeline
from ndpipe.schedule.units import Unit
from ndpipe.verilog import Tag

_CONTROL = "work-item control"
_NOUNS: dict[type[Op], str] = {
    Mul: "integer multiply",
    Divide: "integer divide",
    FloatAdd: "float add",
    FloatMul: "float multiply",
    FloatDiv: "float divide",
    FloatSqrt: "square root",
    FloatSum: "wide float sum",
    FloatCompare: "float compare",
    FloatToInt: "conversion",
    IntToFloat: "conversion",
    FloatResize: "conversion",
    Operator: "math function",
    **dict.fromkeys((RtlValue, RtlCall), "RTL function"),
    Load: "load",
    Store: "store",
    Atomic: "atomic",
    Receive: "channel read",
    Send: "channel write",
    DependenceCheck: "dependence check",
    **dict.fromkeys((Forward, StoreLookup, Recent), "store forwarding"),
    Barrier: "barrier",
    IsolatedLoop: "loop",
}
_KINDS: dict[type[Op], str] = {
    **dict.fromkeys((DependenceCheck, Forward, StoreLookup, Recent), "access"),
    Barrier: "barrier",
    IsolatedLoop: "loop",
    **dict.fromkeys((Load, Store, Atomic), "access"),
    **dict.fromkeys((Receive, Send), "channel"),
}


def at(location: Location | None, kind: str, owner: str, kernel: str | None = None) -> Tag:
    if location is None:
        return Tag(kind, owner, kernel=kernel)
    return Tag(kind, owner, Path(location.file).name, location.line, kernel)


def _words(op: Op) -> str:
    noun = _NOUNS.get(type(op), "logic")
    return f"{noun} at line {op.location.line}" if op.location else noun


def of_kernel(signature: Signature) -> Tag:
    return at(signature.location, "control", _CONTROL, signature.name)


def of_op(op: Op) -> Tag:
    if isinstance(op, Position | Head):
        return Tag("control", _CONTROL)
    kind = _KINDS.get(type(op)) or ("operator" if is_pipelined(op) else "logic")
    return at(op.location, kind, _words(op))


def of_delay(op: Op) -> Tag:
    """For what carries the operation's value to later stages."""
    return at(op.location, "pipeline", "pipeline registers")


def of_link(pipeline: Pipeline, link: Link) -> Tag:
    """A queue is as deep as the slowest of the operations that its values wait for."""
    if link.barrier:
        return of_op(link.barrier)
    passed = [
        op for part in pipeline.segments[link.source : link.target] for op in part.variable_latency
    ]
    slowest = max(passed, key=lambda op: pipeline.timing[op].latency, default=None)
    if slowest is None:
        return Tag("pipeline", "pipeline registers")
    return at(slowest.location, "pipeline", f"values that wait for the {_words(slowest)}")


def of_unit(unit: Unit) -> Tag:
    op = unit.sites[0]
    return at(op.location, "cache", f"cache of the {_words(op)}") if unit.cache_bytes else of_op(op)


def of_memory(memory: Memory) -> Tag:
    return at(memory.location, "memory", f"{memory.space.name.lower()} array '{memory.name}'")
