"""What each value of a function has become, and the instructions that only compute."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from ndpipe.errors import SourceError
from ndpipe.frontend import llvm
from ndpipe.frontend.layout import Layout
from ndpipe.frontend.llvm import Instruction, Value
from ndpipe.ir import Add, Equal, Input, Kernel, Mul, Op
from ndpipe.ir.build import Builder
from ndpipe.job import Triple
from ndpipe.passes.lower import arithmetic
from ndpipe.passes.lower.accesses import Accesses, Destination
from ndpipe.passes.lower.constants import member
from ndpipe.passes.lower.pointers import Pointers
from ndpipe.rtl import RtlLibrary


class Values:
    def __init__(
        self,
        b: Builder,
        kernel: Kernel,
        function: llvm.Function,
        layout: Layout,
        pointers: Pointers,
        loop_numbers: Iterator[int],
        compute_id: Triple,
        rtl: RtlLibrary,
    ) -> None:
        self.rtl = rtl
        self.compute_id = compute_id
        self.b = b
        self.layout = layout
        self.values: dict[str, Op] = {}
        self.kernel = kernel
        self.loop_numbers = loop_numbers
        self.pointers = pointers
        self._definitions = {i.name: i for block in function.blocks for i in block.instructions}
        self.location = kernel.signature.location
        self._by_zero: set[str] = set()
        structs: dict[str, Op] = {}
        for parameter, arg in zip(function.parameters, kernel.signature.args, strict=True):
            register = b.outermost(Input(8 * arg.size, f"arg_{arg.name}"))
            register.name = arg.name
            if parameter.byval:
                structs[arg.name] = register
            if parameter.byval or arg.kind == "local":
                self.values[parameter.name] = self._address_of(parameter.name)
            else:
                self.values[parameter.name] = b.zext(register, layout.bits(parameter.type))
        self.accesses = Accesses(b, kernel.signature, pointers, structs)

    def value(self, value: Value) -> Op:
        width = self.layout.bits(value.type)
        match value:
            case llvm.Local():
                return self.values[value.name]
            case llvm.Global():
                return self._address_of(f"@{value.name}")
            case llvm.Scalar():
                return self.b.const(value.bits, width)
            case llvm.Zero() | llvm.Undefined():
                return self.b.const(0, width)
            case llvm.Expression():
                return self._compute(value.instruction)
            case llvm.Aggregate():
                whole = self.b.const(0, width)
                for index, element in enumerate(value.elements):
                    start = member(self.layout, value.type, index)[0]
                    whole = self._insert(whole, start, self.value(element))
                return whole

    def unsupported(self, what: str) -> SourceError:
        return SourceError.at(self.location, f"{what} is not supported yet")

    def _address_of(self, target: str) -> Op:
        return self.b.const(self.pointers.addresses.get(target, 0), self.layout.pointer_bits)

    def place(self, instruction: Instruction, operand: int, alignment: int = 0) -> Destination:
        """Where one of an instruction's operands points."""
        pointer = instruction.operands[operand]
        alignment = alignment or instruction.align or 1
        volatile = "volatile" in instruction.flags
        return Destination(pointer, self.value(pointer), alignment, self.location, volatile)

    def _compute(self, instruction: Instruction) -> Op:
        b, operands = self.b, instruction.operands
        match instruction.opcode:
            case "freeze" if division := self._folded_division(operands[0]):
                return self.value(division)
            case "bitcast" | "freeze":
                return self.value(operands[0])
            case "select" if getattr(operands[1], "name", None) in self._by_zero:
                return self.value(operands[2])
            case "getelementptr":
                return self._element_address(instruction)
            case "extractvalue" | "insertvalue":
                start, part = 0, operands[0].type
                for index in instruction.indices:
                    offset, part = member(self.layout, part, index)
                    start += offset
                if len(operands) == 1:
                    return b.slice(self.value(operands[0]), start, self.layout.bits(part))
                return self._insert(self.value(operands[0]), start, self.value(operands[1]))
            case "extractelement":
                return self._choose(self._elements(operands[0]), self.value(operands[1]))
            case "insertelement":
                new, index = self.value(operands[1]), self.value(operands[2])
                elements = enumerate(self._elements(operands[0]))
                return b.concat(b.select(b.binary(Equal, index, k), new, e) for k, e in elements)
            case "shufflevector":
                elements = self._elements(operands[0]) + self._elements(operands[1])
                return b.concat(self._choose(elements, k) for k in self._elements(operands[2]))
            case "addrspacecast":
                raise self.unsupported("a pointer in the generic address space")
            case _:
                return self._arithmetic(instruction, instruction.opcode, instruction.predicate)

    def _insert(self, whole: Op, start: int, part: Op) -> Op:
        end = start + part.width
        above = self.b.slice(whole, end, whole.width - end)
        return self.b.concat([self.b.slice(whole, 0, start), part, above])

    def _choose(self, elements: Sequence[Op], index: Op) -> Op:
        if index.constant is not None:
            return elements[index.constant % len(elements)]
        chosen = elements[0]
        for k, element in enumerate(elements[1:], 1):
            chosen = self.b.select(self.b.binary(Equal, index, k), element, chosen)
        return chosen

    def _elements(self, value: Value) -> list[Op]:
        return self.b.split(self.value(value), llvm.vector_length(value.type))

    def _folded_division(self, value: Value) -> Value | None:
        """The call in a result's guard, if LLVM has folded the other choice, as it does `0 / x`."""
        guard = self._definitions.get(getattr(value, "name", ""))
        if guard is None or guard.opcode != "select":
            return None
        call, plain = (getattr(each, "name", None) for each in guard.operands[1:])
        return guard.operands[1] if call in self._by_zero and plain is None else None

    def _element_address(self, instruction: Instruction) -> Op:
        b = self.b
        if llvm.vector_length(instruction.type) > 1:
            raise self.unsupported("a vector of pointers")
        pointer, *offsets = instruction.operands
        base = self.value(pointer)
        indices = map(self.value, offsets)
        whole: llvm.Type = llvm.ArrayType(instruction.element_type, 0)
        for index in indices:
            is_field = isinstance(whole, llvm.StructType)
            bits, whole = member(self.layout, whole, index.ones if is_field else 1)
            steps = b.const(1, base.width) if is_field else b.sext(index, base.width)
            base = b.binary(Add, base, b.binary(Mul, steps, bits // 8))
        return base

    def each_element(
        self, instruction: Instruction, operands: Sequence[Value], build: Callable[[list[Op]], Op]
    ) -> Op:
        """Applies a scalar operation to vectors. A scalar operand goes to every element."""
        types = [instruction.type, *(operand.type for operand in operands)]
        scalars = [each.element if isinstance(each, llvm.VectorType) else each for each in types]
        on_floats = any(isinstance(scalar, llvm.FloatType) for scalar in scalars)
        if on_floats and max(map(self.layout.bits, scalars)) > 64:
            raise self.unsupported("floating point with a type of more than 64 bits")
        columns = [self._elements(operand) for operand in operands]
        length = llvm.vector_length(instruction.type)
        return self.b.concat(build([c[k % len(c)] for c in columns]) for k in range(length))

    def _arithmetic(self, instruction: Instruction, opcode: str, predicate: str) -> Op:
        width = self.layout.bits(instruction.type) // llvm.vector_length(instruction.type)

        def build(args: list[Op]) -> Op:
            result = arithmetic.instruction(self.b, opcode, predicate, args, width)
            if result is None:
                raise self.unsupported(f"the operation '{opcode}'")
            return result

        return self.each_element(instruction, instruction.operands, build)
