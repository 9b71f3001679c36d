"""Calls of the built-in functions and intrinsics that only compute, and are not in the library.

These primitives work on single bits and odd widths, so they are smaller than any OpenCL C.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from ndpipe.frontend.builtins import Builtin, Conversion, demangle, from_intrinsic
from ndpipe.frontend.llvm import Instruction, vector_length
from ndpipe.ir import Equal, FloatResize, Op, Operator
from ndpipe.ir.build import Builder
from ndpipe.passes.llvm.link.wrappers import FROM_HALF, TO_HALF
from ndpipe.passes.lower.builtins import conversions, floats, integers, relational
from ndpipe.passes.lower.values import Values

_OPERATOR = "__ndpipe_op_"
_CHOICES = ("any", "all", "shuffle", "shuffle2", "select", "bitselect", "fpclass")


def is_primitive(builtin: Builtin) -> bool:
    """Whether it is lowered here, so that the library need not be searched for it."""
    name = builtin.name
    if name in integers.FUNCTIONS:
        return "int" in builtin.args[0]
    tables = (floats.FUNCTIONS, relational.TESTS, _CHOICES)
    return any(name in table for table in tables) or Conversion.of(builtin) is not None


def call(instructions: Values, instruction: Instruction) -> Op:
    b, callee = instructions.b, instruction.callee
    if callee.startswith((FROM_HALF, TO_HALF)):
        return instructions.each_element(
            instruction, instruction.operands, partial(_half, b, callee)
        )
    builtin = demangle(callee)
    if builtin.name.startswith(_OPERATOR):
        width = instructions.layout.bits(instruction.type)
        args = [instructions.value(operand) for operand in instruction.operands]
        return b.make(Operator(builtin.name.removeprefix(_OPERATOR), tuple(args), width))
    if not is_primitive(builtin):
        raise instructions.unsupported(f"the built-in function '{builtin.name}'")
    return _primitive(instructions, instruction, builtin)


def intrinsic(instructions: Values, instruction: Instruction) -> Op:
    builtin = from_intrinsic(instruction.callee)
    if not builtin or not is_primitive(builtin):
        raise instructions.unsupported(f"the built-in '{instruction.callee.split('.')[1]}'")
    return _primitive(instructions, instruction, builtin)


def _half(b: Builder, callee: str, args: list[Op]) -> Op:
    if callee.startswith(FROM_HALF):
        return b.make(FloatResize(args[0], 32))
    return conversions.narrow(b, args[0], 16, callee.split(".")[1])


def _primitive(instructions: Values, instruction: Instruction, builtin: Builtin) -> Op:
    b, name, operands = instructions.b, builtin.name, instruction.operands
    if name in ("any", "all", "shuffle", "shuffle2"):
        vectors = [b.split(instructions.value(each), vector_length(each.type)) for each in operands]
        return _across(b, name, vectors)
    function: Callable[..., Op]
    if name == "fpclass":
        function = partial(relational.fpclass, b, instructions.value(operands[1]).ones)
    else:
        length = vector_length(instruction.type)
        width = instructions.layout.bits(instruction.type) // length
        function = _on_scalars(b, builtin, width, in_vector=length > 1)
    arguments = operands[: len(builtin.args)]
    return instructions.each_element(instruction, arguments, lambda args: function(*args))


def _across(b: Builder, name: str, vectors: Sequence[list[Op]]) -> Op:
    """The functions that do not work element by element."""
    *sources, last = vectors
    if sources:
        elements = [element for source in sources for element in source]
        return b.concat(relational.pick(b, elements, index) for index in last)
    signs = b.concat(floats.top_bit(b, element) for element in last)
    return b.zext(floats.nonzero(b, signs) if name == "any" else b.binary(Equal, signs, -1), 32)


def _on_scalars(b: Builder, builtin: Builtin, width: int, *, in_vector: bool) -> Callable[..., Op]:
    """In a vector, true is all ones, and a condition is its top bit."""
    name = builtin.name

    def test(*args: Op) -> Op:
        return (b.sext if in_vector else b.zext)(relational.TESTS[name](b, *args), width)

    def select(if_clear: Op, if_set: Op, condition: Op) -> Op:
        holds = (floats.top_bit if in_vector else floats.nonzero)(b, condition)
        return b.select(holds, if_set, if_clear)

    if conversion := Conversion.of(builtin):
        return partial(conversions.convert, b, conversion)
    if name in integers.FUNCTIONS:
        return partial(integers.FUNCTIONS[name], b, builtin.args[0].startswith("int"))
    if name in floats.FUNCTIONS:
        return partial(floats.FUNCTIONS[name], b)
    if name == "bitselect":
        return partial(relational.bitselect, b)
    return select if name == "select" else test
