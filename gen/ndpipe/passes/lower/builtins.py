"""Calls of the built-in functions and intrinsics that only compute, and are not in the library."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from ndpipe.frontend.builtins import as_cast, demangle
from ndpipe.frontend.llvm import Instruction
from ndpipe.ir.ops import Kind, Op
from ndpipe.passes.lower import arithmetic

if TYPE_CHECKING:
    from ndpipe.passes.lower.instructions import Instructions

_OPERATOR_PREFIX = "__ndpipe_op_"


def call(instructions: Instructions, instruction: Instruction) -> Op:
    b, operands = instructions.b, instruction.operands
    builtin = demangle(instruction.callee)
    name, signed = builtin.name, next(iter(builtin.args), "").startswith("int")
    if name.startswith(_OPERATOR_PREFIX):
        width = instructions.layout.bits(instruction.type)
        args = [instructions.value(operand) for operand in operands]
        return b.make(Kind.OPERATOR, width, args, name.removeprefix(_OPERATOR_PREFIX))
    if cast := as_cast(builtin):
        result = instructions.lower(replace(instruction, opcode=cast), b.const(1, 1))
        assert result
        return result
    if not arithmetic.is_primitive(builtin):
        raise instructions.unsupported(f"the built-in function '{name}'")
    if name in arithmetic.FLOAT_FUNCTIONS:
        function = arithmetic.FLOAT_FUNCTIONS[name]
        return instructions.each_element(instruction, operands, lambda args: function(b, *args))
    function = arithmetic.INTEGER_FUNCTIONS[name]
    return instructions.each_element(instruction, operands, lambda a: function(b, signed, *a))


def intrinsic(instructions: Instructions, instruction: Instruction) -> Op:
    b, name = instructions.b, instruction.callee.split(".")[1]
    if name not in ("smin", "smax", "umin", "umax"):
        raise instructions.unsupported(f"the built-in '{name}'")
    function, signed = arithmetic.INTEGER_FUNCTIONS[name[1:]], name[0] == "s"
    return instructions.each_element(
        instruction, instruction.operands, lambda args: function(b, signed, *args)
    )
