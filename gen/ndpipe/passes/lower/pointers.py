"""What each pointer may point into, and the on-chip memories that follow from that."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ndpipe.errors import Location, SourceError
from ndpipe.frontend.layout import Layout
from ndpipe.frontend.llvm import (
    ArrayType,
    Expression,
    Function,
    Global,
    Instruction,
    Local,
    Module,
    PointerType,
    Space,
    Type,
    Undefined,
    Value,
    Zero,
)
from ndpipe.frontend.program import Channel, Program, Signature
from ndpipe.ir.ops import Memory
from ndpipe.passes.lower.constants import constant_bits

OFFSET_BITS = 22
"""An on-chip pointer is its memory's number, counted from 1, above this many bits of offset."""
_ANYTHING = "?"
_KEEP_THEIR_TARGET = ("getelementptr", "bitcast", "addrspacecast", "freeze", "phi", "select")


@dataclass(frozen=True)
class _Variable:
    name: str
    space: Space
    size: int
    alignment: int
    location: Location
    initializer: Value | None = None
    element: int = 1
    """Bytes in an element of its innermost dimension."""


class Pointers:
    """A target is an argument, an `alloca`, or a variable of the module (with `@` in front)."""

    def __init__(
        self, program: Program, module: Module, function: Function, signature: Signature
    ) -> None:
        self._layout = Layout(module.pointer_bits)
        self._channels = program.channels
        self._instructions = [i for block in function.blocks for i in block.instructions]
        self._targets: dict[str, set[str]] = defaultdict(set)
        self._variables = dict(self._find_variables(module, function, signature))
        self._by_value = {p.name for p in function.parameters if p.byval}
        self._argument_names = {
            p.name: arg.name for p, arg in zip(function.parameters, signature.args, strict=True)
        }
        for name in [*self._argument_names, *self._variables]:
            self._targets[name] = {name}
        self._follow()
        self._memories: dict[str, Memory] = {}
        self.addresses: dict[str, int] = {}
        for number, names in enumerate(self._groups()):
            self._place(number, names, program)

    def memory(self, pointer: Value, location: Location) -> Memory | None:
        """The on-chip memory that an access goes to, or None for global memory."""
        targets = self._reach(pointer)
        on_chip = {self._memories.get(target) for target in targets}
        if len(on_chip) > 1:
            raise SourceError.at(
                location,
                "a pointer that may lead into both a kernel argument and a variable of the "
                "program is not supported",
                "Choose between the two values after reading them.",
            )
        return next(iter(on_chip), None)

    def buffers(self, pointer: Value) -> frozenset[str] | None:
        targets = self._of(pointer)
        if _ANYTHING in targets:
            return None
        return frozenset(self._argument_names[target] for target in targets)

    def by_value_argument(self, pointer: Value) -> str | None:
        """The struct argument that a pointer leads into, if it is the only target."""
        targets = self._of(pointer)
        only = next(iter(targets)) if len(targets) == 1 else None
        return self._argument_names[only] if only in self._by_value else None

    def channels(self, handle: Value) -> dict[int, tuple[str, Channel]]:
        """The channel variables that a handle may point into, by address."""
        names = sorted(target for target in self._reach(handle) if target[1:] in self._channels)
        return {self.addresses[name]: (name[1:], self._channels[name[1:]]) for name in names}

    def outliving(self, inside: Iterable[Instruction]) -> frozenset[int]:
        """The memories whose variables are known to be declared outside these instructions."""
        begun: dict[bool, set[int]] = {True: set(), False: set()}
        within = set(inside)
        for start in (i for i in self._instructions if i.callee.startswith("llvm.lifetime.start")):
            memories = (self._memories.get(target) for target in self._of(start.operands[-1]))
            begun[start in within].update(memory.number for memory in memories if memory)
        return frozenset(begun[False] - begun[True])

    def leads_nowhere(self, pointer: Value) -> bool:
        return not self._reach(pointer)

    def _find_variables(
        self, module: Module, function: Function, signature: Signature
    ) -> Iterator[tuple[str, _Variable]]:
        for parameter, arg in zip(function.parameters, signature.args, strict=True):
            if arg.local_bytes:
                local = _Variable(arg.name, Space.LOCAL, arg.local_bytes, 128, arg.location)
                yield parameter.name, local
        for instruction in self._instructions:
            here = instruction.location or signature.location
            if instruction.opcode == "alloca":
                source = function.variables.get(instruction.name)
                name, here = (source.name, source.location) if source else (instruction.name, here)
                size, element = self._sizes(instruction.element_type)
                yield (
                    instruction.name,
                    _Variable(name, Space.PRIVATE, size, instruction.align, here, None, element),
                )
            for used in _globals(instruction):
                if found := module.variables.get(used):
                    source = found.source
                    name, where = (source.name, source.location) if source else (used, here)
                    size, element = self._sizes(found.type)
                    contents = found.initializer
                    yield (
                        f"@{used}",
                        _Variable(name, found.space, size, found.align, where, contents, element),
                    )

    def _sizes(self, whole: Type) -> tuple[int, int]:
        element = whole
        while isinstance(element, ArrayType):
            element = element.element
        return self._layout.size(whole), self._layout.size(element)

    def _of(self, value: Value) -> set[str]:
        match value:
            case Local():
                return self._targets[value.name]
            case Global():
                return {f"@{value.name}"}
            case Zero() | Undefined():
                return set()
            case Expression():
                return self._derived(value.instruction)
            case _:
                return {_ANYTHING}

    def _derived(self, instruction: Instruction) -> set[str]:
        if instruction.opcode not in _KEEP_THEIR_TARGET:
            return {_ANYTHING}
        pointers = [v for v in instruction.operands if isinstance(v.type, PointerType)]
        return {target for pointer in pointers for target in self._of(pointer)}

    def _follow(self) -> None:
        derived = [
            i
            for i in self._instructions
            if isinstance(i.type, PointerType) and i.opcode != "alloca"
        ]
        changed = True
        while changed:
            changed = False
            for instruction in derived:
                targets = self._derived(instruction)
                changed |= targets != self._targets[instruction.name]
                self._targets[instruction.name] = targets

    def _reach(self, pointer: Value) -> set[str]:
        """Like `_of`, with a pointer of unknown origin reaching everything in its space."""
        targets = self._of(pointer)
        if _ANYTHING not in targets or not isinstance(pointer.type, PointerType):
            return targets
        space = pointer.type.space
        reached = {name for name, found in self._variables.items() if found.space is space}
        reached -= {f"@{name}" for name in self._channels}  # the source cannot take their address
        may_be_global = space not in (Space.LOCAL, Space.PRIVATE)
        return reached | {_ANYTHING} if may_be_global else reached

    def _groups(self) -> list[list[str]]:
        """Variables share a memory if one access may reach either."""
        group = {name: {name} for name in self._variables}
        for instruction in self._instructions:
            if instruction.opcode in ("load", "store", "call"):
                pointers = [v for v in instruction.operands if isinstance(v.type, PointerType)]
                for pointer in pointers:
                    reached = self._reach(pointer) & group.keys()
                    joined = {name for one in reached for name in group[one]}
                    group |= dict.fromkeys(joined, joined)
        ordered = {min(names): names for names in group.values()}.values()
        return [[name for name in self._variables if name in names] for names in ordered]

    def _place(self, number: int, names: list[str], program: Program) -> None:
        variables = [self._variables[name] for name in names]
        first = variables[0]
        size = contents = 0
        for name, variable in zip(names, variables, strict=True):
            size += -size % max(variable.alignment, 1)
            self.addresses[name] = (number + 1) << OFFSET_BITS | size
            if variable.initializer and variable.space is Space.CONSTANT:
                bits = constant_bits(variable.initializer, self._layout, variable.location)
                contents |= bits << 8 * size
            size += max(variable.size, 1)
            if size > 1 << OFFSET_BITS:
                raise SourceError.at(
                    variable.location,
                    f"'{variable.name}' needs {size} bytes of on-chip memory, "
                    f"and the most is {1 << OFFSET_BITS}",
                    "Keep it in a __global buffer.",
                )
        attributes = program.memory_attributes.get(first.location, {})
        if attributes.keys() & {"numbanks", "bank_bits"}:
            # Banks count in elements, unless the user gives their width.
            attributes = {"bankwidth": (first.element & -first.element or 1,), **attributes}
        memory = Memory(
            number,
            ", ".join(variable.name for variable in variables),
            first.space,
            size,
            first.location,
            contents.to_bytes(size, "little") if first.space is Space.CONSTANT else None,
            attributes,
        )
        self._memories |= dict.fromkeys(names, memory)


def _globals(instruction: Instruction) -> Iterator[str]:
    for operand in instruction.operands:
        if isinstance(operand, Global):
            yield operand.name
        elif isinstance(operand, Expression):
            yield from _globals(operand.instruction)
