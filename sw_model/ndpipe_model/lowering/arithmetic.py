"""Lowers the instructions that only compute."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from ndpipe.frontend.layout import Layout
from ndpipe.frontend.llvm import (
    ArrayType,
    Instruction,
    IntType,
    PointerType,
    StructType,
    Type,
    VectorType,
)
from ndpipe_model.kernel.flat import CALL_STEPS, UNKNOWN, Builder, Operand, Parts
from ndpipe_model.kernel.shapes import UnsupportedError, element, members, part_count
from ndpipe_model.numerics.floats import Float
from ndpipe_model.numerics.integers import COMPARISONS, EXPRESSIONS, SIGN_EXTENSION, Integer
from ndpipe_model.numerics.words import Word, mask, where, whole

FLOAT_STEPS = 3 * CALL_STEPS

_DIVISIONS = {
    "udiv": (Integer.divide, False),
    "sdiv": (Integer.divide, True),
    "urem": (Integer.remainder, False),
    "srem": (Integer.remainder, True),
}
_FLOAT_OPERATIONS: dict[str, Callable[..., Word]] = {
    "fneg": Float.negate,
    "fadd": Float.add,
    "fsub": Float.subtract,
    "fmul": Float.multiply,
    "fdiv": Float.divide,
}


def each(operation: Callable[..., Operand], values: Sequence[Parts]) -> Parts:
    """Element by element. A scalar goes to every element."""
    count = max(map(len, values))
    columns = (value * count if len(value) == 1 else value for value in values)
    return tuple(operation(*operands) for operands in zip(*columns, strict=True))


class Arithmetic:
    def __init__(self, builder: Builder, layout: Layout, *, subnormals: bool) -> None:
        self._builder = builder
        self._layout = layout
        self._floats = {bits: Float(bits, subnormals=subnormals) for bits in (16, 32, 64)}

    def lower(self, instruction: Instruction, values: Sequence[Parts]) -> Parts:
        """The result of an instruction whose operands are `values`."""
        match instruction.opcode:
            case "freeze" | "addrspacecast":
                return values[0]
            case "getelementptr":
                return self._address(instruction, values)
            case "inttoptr":
                bits = self._bits(instruction.operands[0].type)
                return self._resize(values[0][0], bits, self._layout.pointer_bits), UNKNOWN
            case "bitcast":
                return self._bitcast(values[0], instruction.operands[0].type, instruction.type)
            case "select":
                return each(self._select, values)
            case "extractelement" | "insertelement" | "shufflevector":
                return self._rearrange(instruction, values)
            case "extractvalue" | "insertvalue":
                return self._member(instruction, values)
            case _:
                if isinstance(instruction.operands[0].type, PointerType):
                    values = [value[:1] for value in values]
                return each(partial(self._scalar, instruction), values)

    def offset(self, address: Operand, distance: Operand) -> Operand:
        if distance == 0:
            return address
        bits = self._layout.pointer_bits
        if isinstance(distance, int):
            distance &= mask(bits)
            if isinstance(address, int):
                return (address + distance) & mask(bits)
        return self._integer(EXPRESSIONS["add"], bits, address, distance)

    def _scalar(self, instruction: Instruction, *operands: Operand) -> Operand:
        opcode, type = instruction.opcode, instruction.operands[0].type
        bits, result_bits = self._bits(type), self._bits(instruction.type)
        if opcode in ("trunc", "zext", "sext", "ptrtoint", "ptrtoaddr"):
            return self._resize(operands[0], bits, result_bits, signed=opcode == "sext")
        if bits == 1 and opcode not in ("and", "or", "xor"):
            operands = tuple(self._builder.apply(whole, operand, steps=2) for operand in operands)
        if opcode == "icmp":
            return self._integer(COMPARISONS[instruction.predicate], bits, *operands)
        if opcode in EXPRESSIONS:
            result = self._integer(EXPRESSIONS[opcode], bits, *operands)
        elif opcode in _DIVISIONS:
            divide, signed = _DIVISIONS[opcode]
            result = self._builder.apply(partial(divide, Integer(bits, signed)), *operands)
        else:
            function = self._float_function(instruction)
            result = self._builder.apply(function, *operands, steps=FLOAT_STEPS)
        return self._builder.compute("{0} != 0", result) if result_bits == 1 else result

    def _float_function(self, instruction: Instruction) -> Callable[..., Word]:
        opcode, source, target = instruction.opcode, instruction.operands[0].type, instruction.type
        match opcode:
            case "fcmp":
                return partial(self.float_type(source).compare, instruction.predicate)
            case "fpext" | "fptrunc":
                return partial(self.float_type(target).from_float, self.float_type(source))
            case "sitofp" | "uitofp":
                integer = Integer(self._bits(source), signed=opcode == "sitofp")
                return partial(self.float_type(target).from_integer, integer)
            case "fptosi" | "fptoui":
                integer = Integer(self._bits(target), signed=opcode == "fptosi")
                return partial(self.float_type(source).to_integer, integer)
            case _ if opcode in _FLOAT_OPERATIONS:
                return partial(_FLOAT_OPERATIONS[opcode], self.float_type(source))
            case _:
                raise UnsupportedError(f"the operation '{opcode}'")

    def _integer(self, code: str, bits: int, *operands: Operand) -> Operand:
        return self._builder.compute(code, *operands, mask=mask(bits), sign=1 << (bits - 1))

    def _resize(self, a: Operand, bits: int, to: int, *, signed: bool = False) -> Operand:
        if to == bits:
            return a
        if to < bits:
            return self._integer("({0} & 1) != 0" if to == 1 else "{0} & {mask}", to, a)
        if bits == 1:
            a = self._builder.apply(whole, a, steps=2)
        if not signed:
            return a
        return self._builder.compute(SIGN_EXTENSION, a, mask=mask(to), sign=1 << (bits - 1))

    def _select(self, condition: Operand, chosen: Operand, otherwise: Operand) -> Operand:
        return self._builder.apply(where, condition, chosen, otherwise, steps=3)

    def _address(self, instruction: Instruction, values: Sequence[Parts]) -> Parts:
        if not isinstance(instruction.type, PointerType):
            raise UnsupportedError("a vector of pointers")
        address, region = values[0]
        type: Type = ArrayType(instruction.element_type, 0)
        pointer_bits = self._layout.pointer_bits
        for operand, (index,) in zip(instruction.operands[1:], values[1:], strict=True):
            if isinstance(type, StructType):
                distance, type = members(self._layout, type)[int(index)]
            else:
                assert isinstance(type, ArrayType | VectorType)
                type, bits = type.element, self._bits(operand.type)
                size = self._layout.size(type)
                if isinstance(index, int):
                    distance = (index - (index >> (bits - 1) << bits)) * size
                else:
                    distance = self._resize(index, bits, pointer_bits, signed=True)
                    if size != 1:
                        distance = self._integer(EXPRESSIONS["mul"], pointer_bits, distance, size)
            address = self.offset(address, distance)
        return address, region

    def _bitcast(self, value: Parts, source: Type, target: Type) -> Parts:
        bits, to = self._bits(source), self._bits(target)
        if bits == to:
            return value
        if max(bits, to) % min(bits, to):
            raise UnsupportedError(f"a cast between elements of {bits} and {to} bits")
        compute = self._builder.compute
        if to < bits:
            shifts = range(0, bits, to)
            shifted = (compute("{0} >> {1}", word, shift) for word in value for shift in shifts)
            return tuple(self._resize(word, bits, to) for word in shifted)
        joined: list[Operand] = [0] * (len(value) * bits // to)
        for index, word in enumerate(value):
            slot, shift = divmod(index * bits, to)
            word = self._resize(word, bits, to)
            joined[slot] = compute("{0} | ({1} << {2})", joined[slot], word, shift)
        return tuple(joined)

    def _rearrange(self, instruction: Instruction, values: Sequence[Parts]) -> Parts:
        vector, indices = values[0], values[-1]
        if instruction.opcode == "shufflevector":
            return tuple((vector + values[1])[int(index)] for index in indices)

        def pick(position: int, chosen: Operand, otherwise: Operand) -> Operand:
            if isinstance(indices[0], int):
                return chosen if indices[0] == position else otherwise
            here = self._builder.compute(COMPARISONS["eq"], indices[0], position)
            return self._select(here, chosen, otherwise)

        if instruction.opcode == "insertelement":
            return tuple(pick(position, values[1][0], old) for position, old in enumerate(vector))
        found: Operand = False if instruction.type == IntType(1) else 0
        for position, word in enumerate(vector):
            found = pick(position, word, found)
        return (found,)

    def _member(self, instruction: Instruction, values: Sequence[Parts]) -> Parts:
        start, type = 0, instruction.operands[0].type
        for index in instruction.indices:
            *before, type = (member for _, member in members(self._layout, type)[: index + 1])
            start += sum(part_count(self._layout, member) for member in before)
        end = start + part_count(self._layout, type)
        if instruction.opcode == "extractvalue":
            return values[0][start:end]
        return values[0][:start] + values[1] + values[0][end:]

    def _bits(self, type: Type) -> int:
        return self._layout.bits(element(type))

    def float_type(self, type: Type) -> Float:
        if self._bits(type) not in self._floats:
            raise UnsupportedError(f"arithmetic on {self._bits(type)}-bit floating point")
        return self._floats[self._bits(type)]
