"""LLVM instructions, other than branches and phis, as operations on plain bits."""

from __future__ import annotations

from typing import Protocol

from ndpipe.frontend.builtins import COMPUTE_ID, demangle
from ndpipe.frontend.llvm import Instruction, PointerType, Space, Undefined, Value
from ndpipe.ir import Barrier, Fence, Input, Op, RtlCall, RtlValue, Scope
from ndpipe.passes.llvm.channel_calls import RECEIVE, SEND
from ndpipe.passes.llvm.division import BY_ZERO_PREFIX
from ndpipe.passes.llvm.pinning import PIN
from ndpipe.passes.llvm.prepare import FLOAT_PREFIX
from ndpipe.passes.llvm.rtl_calls import RTL_PREFIX
from ndpipe.passes.lower import atomics, builtins, copies, printing, work_items
from ndpipe.passes.lower.channels import element_addresses, transfer
from ndpipe.passes.lower.values import Values

_WITHOUT_EFFECT = ("lifetime", "assume", "experimental", "dbg", "donothing", "sideeffect")

_FENCES = ("mem_fence", "read_mem_fence", "write_mem_fence")


def _unsets(value: Value, pointer: Value) -> bool:
    """A private variable that is not set may as well keep what it holds."""
    return isinstance(value, Undefined) and pointer.type == PointerType(Space.PRIVATE)


class _Family(Protocol):
    """A module that lowers the calls of some built-in functions."""

    def handles(self, name: str) -> bool: ...

    def lower(self, instructions: Values, instruction: Instruction, enable: Op) -> Op | None: ...


_FAMILIES: tuple[_Family, ...] = (atomics, copies, printing)


class Instructions(Values):
    """Adds the instructions that have effects, and calls."""

    def lower(self, instruction: Instruction, enable: Op) -> Op | None:
        """The instruction's value, if it has one. Its effects happen only while `enable` is set."""
        self.b.location = self.location = instruction.location or self.location
        match instruction.opcode:
            case "alloca":
                return self._address_of(instruction.name)
            case "load":
                size = self.layout.store_size(instruction.type)
                data = self.accesses.load(self.place(instruction, 0), size, enable)
                return self.b.zext(data, self.layout.bits(instruction.type))
            case "store" if _unsets(*instruction.operands[:2]):
                return None
            case "store":
                value = instruction.operands[0]
                data = self.b.zext(self.value(value), 8 * self.layout.store_size(value.type))
                return self.accesses.store(self.place(instruction, 1), data, enable)
            case "call" if instruction.callee.startswith("llvm."):
                return self._intrinsic(instruction, enable)
            case "call" if instruction.callee.startswith(FLOAT_PREFIX):
                return self._arithmetic(instruction, *instruction.callee.split(".")[1:3])
            case "call" if instruction.callee.startswith((RECEIVE, SEND)):
                return self._transfer(instruction, enable)
            case "call" if instruction.callee.startswith(BY_ZERO_PREFIX):
                self._by_zero.add(instruction.name)
                return self._arithmetic(instruction, instruction.callee.split(".")[1], "")
            case "call" if instruction.callee.startswith(RTL_PREFIX):
                return self._call_module(instruction, enable)
            case "call" if instruction.callee == PIN:
                return None
            case "call":
                return self._builtin(instruction, enable)
            case _:
                return self._compute(instruction)

    def _intrinsic(self, instruction: Instruction, enable: Op) -> Op | None:
        name, operands = instruction.callee.split(".")[1], instruction.operands
        if name in _WITHOUT_EFFECT:
            return None
        if name == "expect":
            return self.value(operands[0])
        if name in copies.BLOCK_INTRINSICS:
            return copies.block(self, instruction, name, enable)
        return builtins.intrinsic(self, instruction)

    def _call_module(self, instruction: Instruction, enable: Op) -> Op:
        b, function = self.b, self.rtl.functions[instruction.callee.removeprefix(RTL_PREFIX)]
        given = zip(instruction.operands, function.inputs, strict=True)
        arguments = b.concat(b.zext(self.value(value), port.width) for value, port in given)
        if function.is_operator:
            result = b.make(RtlValue(function, arguments))
        else:
            result = b.append(RtlCall(function, enable, arguments))
        return b.zext(result, self.layout.bits(instruction.type))

    def _transfer(self, instruction: Instruction, enable: Op) -> Op:
        handle, blocking, *data = map(self.value, instruction.operands)
        channels = self.pointers.channels(instruction.operands[0])
        among = element_addresses(
            instruction.operands[0], self._definitions, self.value, self.layout
        )
        sent = data[0] if data else None
        blocks = bool(blocking.constant)
        answer = transfer(self.b, channels, handle, sent, enable, blocking=blocks, among=among)
        return self.b.zext(answer, self.layout.bits(instruction.type))

    def _builtin(self, instruction: Instruction, enable: Op) -> Op | None:
        b, operands = self.b, instruction.operands
        name = demangle(instruction.callee).name
        for family in _FAMILIES:
            if family.handles(name):
                return family.lower(self, instruction, enable)
        if name == "barrier":
            b.append(Barrier())
            return None
        if name in _FENCES:
            b.append(Fence(Scope(self.value(operands[0]).most & sum(Scope))))
            return None
        if name == COMPUTE_ID:
            ids = [b.const(along, 32) for along in (*self.compute_id, 0)]
            return self._choose(ids, self.value(operands[0]))
        if name == "get_work_dim":
            return b.outermost(Input(32, "work_dim"))
        if name in work_items.BEYOND_THE_DIMENSIONS:
            width = self.layout.bits(instruction.type)
            return work_items.query(b, self.kernel, name, self.value(operands[0]), width)
        return builtins.call(self, instruction)
