"""Whether a promise about one member of a struct holds for the whole struct, within a loop."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ndpipe.frontend.access import Flow
from ndpipe.frontend.annotations import whole_number
from ndpipe.frontend.calls import instructions
from ndpipe.frontend.layout import Layout
from ndpipe.frontend.llvm import (
    ArrayType,
    Expression,
    Function,
    Instruction,
    Local,
    Module,
    PointerType,
    StructType,
    Type,
    Value,
)


def writes_beside(
    module: Module, flow: Flow, function: Function, hint: Instruction, loop: Sequence[Instruction]
) -> bool:
    """Whether a loop may write another part of what holds the member that a hint names."""
    layout, definitions = Layout(module.pointer_bits), {i.name: i for i in instructions(function)}
    holders = flow.targets(function.name, hint.operands[2])
    base, start = _base(layout, definitions, hint.operands[2])
    member = range(start, start + (whole_number(hint.operands[3]) or 0))
    for instruction in loop:
        stores = instruction.opcode == "store"
        if not stores and instruction.opcode != "call":
            continue
        for pointer in instruction.operands[stores:]:
            if isinstance(pointer.type, PointerType) and holders & flow.targets(
                function.name, pointer
            ):
                other, offset = _base(layout, definitions, pointer)
                if other != base or offset not in member or not stores:
                    return True
    return False


def _base(layout: Layout, definitions: Mapping[str, Instruction], at: Value) -> tuple[Value, int]:
    """The variable that a pointer is made from, and the offsets of the fields on the way."""
    step = definitions.get(at.name) if isinstance(at, Local) else None
    step = at.instruction if isinstance(at, Expression) else step
    if step is None or step.opcode != "getelementptr":
        return step.operands[0] if step and step.opcode == "load" else at, 0
    base, offset = _base(layout, definitions, step.operands[0])
    whole: Type = step.element_type
    for index in step.operands[2:]:
        if isinstance(whole, StructType):
            field = whole_number(index) or 0
            offset, whole = offset + layout.offsets(whole)[field], whole.fields[field]
        elif isinstance(whole, ArrayType):
            whole = whole.element
    return base, offset
