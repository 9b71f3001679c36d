"""What each pointer may point into, and the on-chip memories that follow from that."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from ndpipe.errors import Location, SourceError
from ndpipe.frontend.calls import variables_used
from ndpipe.frontend.layout import Layout
from ndpipe.frontend.llvm import (
    Aggregate,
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
    globals_in,
)
from ndpipe.frontend.program import Channel, Program, Signature
from ndpipe.frontend.signatures import DEFAULT_LOCAL_BYTES
from ndpipe.ir import Memory
from ndpipe.passes.lower.constants import Constants

_LEAST_SPAN = 4 << 20
"""Each memory starts at a multiple of this, or of the power of two that holds it."""
_LARGEST_PRIVATE = 1 << 30
"""A private array may be too large for the chip, as it can move to a scratch buffer."""
_SHARED_ROM_SPAN = 2 * _LEAST_SPAN
"""A ROM that only its address tells from a buffer starts this far from the end of the addresses."""
_ANYTHING = "?"
_KEEP_THEIR_TARGET = ("getelementptr", "bitcast", "addrspacecast", "freeze", "phi", "select")
_ONLY_USE_POINTERS = ("load", "store", "icmp", "call")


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
    elastic: bool = False
    """It is an argument whose size the source leaves to the host."""


class Pointers:
    """A target is an argument, an `alloca`, or a variable of the module (with `@` in front)."""

    def __init__(
        self, program: Program, module: Module, function: Function, signature: Signature
    ) -> None:
        self._layout = Layout(module.pointer_bits)
        self._limits = program.limits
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
        self._escaped = {target for value in self._handed_on() for target in self._within(value)}
        self._memories: dict[str, Memory] = {}
        self.addresses: dict[str, int] = {}
        self._starts: list[int] = []
        self._free = _LEAST_SPAN
        self._shared_rom = (1 << module.pointer_bits) - _SHARED_ROM_SPAN
        groups = self._groups()
        sizes = [self._lay_out(names) for names in groups]
        for number, names in enumerate(groups):
            self._make_memory(number, names, sizes[number], program)
        self._declared = self._declarations(self._instructions)

    def memory(self, pointer: Value) -> Memory | None:
        """The on-chip memory that an access may go to, or None if it goes only to global memory."""
        return next(filter(None, map(self._memories.get, self._reach(pointer))), None)

    def start(self, memory: Memory) -> int:
        """What a pointer to its first byte holds."""
        return self._starts[memory.number]

    @property
    def tables_from(self) -> int | None:
        """If any ROM is told from a buffer by its address alone: the address where it starts."""
        return self._shared_rom if self._shared_rom in self._starts else None

    def rom_among_buffers(self, pointer: Value) -> int | None:
        """If a pointer may lead into a buffer or into a ROM: the address where the ROM starts."""
        return self._shared_rom if self._is_mixed(self._reach(pointer)) else None

    def buffers(self, pointer: Value) -> frozenset[str] | None:
        targets = self._of(pointer)
        if _ANYTHING in targets:
            return None
        return frozenset(self._argument_names[name] for name in targets - self._variables.keys())

    def by_value_argument(self, pointer: Value) -> str | None:
        """The struct argument that a pointer leads into, if it is the only target."""
        targets = self._of(pointer)
        only = next(iter(targets)) if len(targets) == 1 else None
        return self._argument_names[only] if only in self._by_value else None

    def channels(self, handle: Value) -> dict[int, tuple[str, Channel]]:
        """The channel variables that a handle may point into, by address."""
        names = sorted(target for target in self._reach(handle) if target[1:] in self._channels)
        return {self.addresses[name]: (name[1:], self._channels[name[1:]]) for name in names}

    def declared(self, inside: Iterable[Instruction]) -> tuple[frozenset[int], frozenset[int]]:
        """The memories known to be declared outside these instructions, and those among them."""
        within = self._declarations(inside)
        only_within = frozenset(n for n, times in within.items() if times == self._declared[n])
        return frozenset(self._declared.keys() - within.keys()), only_within

    def _declarations(self, instructions: Iterable[Instruction]) -> Counter[int]:
        """How many of them begin the life of a variable in each memory, by its number."""
        starts = (i for i in instructions if i.callee.startswith("llvm.lifetime.start"))
        memories = (self._memories.get(t) for i in starts for t in self._of(i.operands[-1]))
        return Counter(memory.number for memory in memories if memory)

    def leads_nowhere(self, pointer: Value) -> bool:
        return not self._reach(pointer)

    def _find_variables(
        self, module: Module, function: Function, signature: Signature
    ) -> Iterator[tuple[str, _Variable]]:
        for parameter, arg in zip(function.parameters, signature.args, strict=True):
            if arg.local_bytes:
                local = _Variable(arg.name, Space.LOCAL, arg.local_bytes, 128, arg.location)
                yield parameter.name, replace(local, elastic=local.size == DEFAULT_LOCAL_BYTES)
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
            for used, found in variables_used(module, instruction).items():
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

    def _handed_on(self) -> Iterator[Value]:
        """The values that go where `_follow` does not: into memory, numbers and aggregates."""
        for instruction in self._instructions:
            operands = instruction.operands
            followed = instruction.opcode in (*_KEEP_THEIR_TARGET, *_ONLY_USE_POINTERS)
            for position, operand in enumerate(operands):
                stored = instruction.opcode == "store" and position == 0
                if stored or not followed or _is_number(operand):
                    yield operand
        yield from filter(None, (variable.initializer for variable in self._variables.values()))

    def _within(self, value: Value) -> set[str]:
        if isinstance(value, Local) and isinstance(value.type, PointerType):
            return self._targets[value.name]
        return {f"@{name}" for name in globals_in(value)}

    def _reach(self, pointer: Value) -> set[str]:
        """Like `_of`. A pointer of unknown origin reaches all in its space that has escaped."""
        targets = self._of(pointer)
        if _ANYTHING not in targets or not isinstance(pointer.type, PointerType):
            return targets
        space, candidates = pointer.type.space, targets | self._escaped
        reached = {n for n, v in self._variables.items() if n in candidates and v.space is space}
        if space in (Space.LOCAL, Space.PRIVATE):
            return reached
        buffers = candidates & self._argument_names.keys() - self._variables.keys()
        return reached | {_ANYTHING} if buffers or not reached else reached

    def _is_mixed(self, targets: set[str]) -> bool:
        return len({target in self._variables for target in targets}) > 1

    def _groups(self) -> list[list[str]]:
        """Variables share a memory if one access may reach either.

        So do all those that share an access with a buffer. Their group ends in `_ANYTHING`.
        """
        group = {name: {name} for name in (*self._variables, _ANYTHING)}
        for instruction in self._instructions:
            if instruction.opcode in ("load", "store", "call"):
                pointers = [v for v in instruction.operands if isinstance(v.type, PointerType)]
                for targets in map(self._reach, pointers):
                    reached = targets & self._variables.keys()
                    reached |= {_ANYTHING} if self._is_mixed(targets) else set[str]()
                    joined = {name for one in reached for name in group[one]}
                    group |= dict.fromkeys(joined, joined)
        ordered = {min(group[name]): group[name] for name in self._variables}.values()
        rank = {name: k for k, name in enumerate(group)}
        return [sorted(names, key=rank.__getitem__) for names in ordered]

    def _lay_out(self, names: list[str]) -> int:
        """Gives each variable of the next memory its address, and returns the memory's size."""
        offsets: dict[str, int] = {}
        size = 0
        for name in filter(self._variables.__contains__, names):
            variable = self._variables[name]
            offsets[name] = size + -size % max(variable.alignment, 1)
            size = offsets[name] + max(variable.size, 1)
            self._check_size(variable, size, among_buffers=_ANYTHING in names)
        span = max(1 << (size - 1).bit_length(), _LEAST_SPAN)
        start = self._free + -self._free % span
        self._free = start + span
        if self._free > self._shared_rom:
            last = self._variables[names[0]]
            what = f"'{last.name}' does not fit in the {self._layout.pointer_bits}-bit addresses"
            raise SourceError.at(last.location, what, "Build with --address-bits=64.")
        self._starts.append(self._shared_rom if _ANYTHING in names else start)
        self.addresses |= {name: self._starts[-1] + offset for name, offset in offsets.items()}
        return size

    def _check_size(self, variable: _Variable, size: int, *, among_buffers: bool) -> None:
        """`size` counts the variables before it in its memory too."""
        if variable.space is Space.PRIVATE:
            most, why = _LARGEST_PRIVATE, f"private memory, and the most is {_LARGEST_PRIVATE}"
        elif among_buffers and self._limits.array_bytes > _LEAST_SPAN:
            most = _LEAST_SPAN
            why = f"on-chip memory, and the most is {most} if a pointer may lead to a buffer too"
        else:
            most = self._limits.array_bytes
            why = f"on-chip memory: {self._limits.allows('array_bytes')}"
        if size > most:
            what = f"'{variable.name}' needs {size} bytes of {why}"
            raise SourceError.at(variable.location, what, "Keep it in a __global buffer.")

    def _make_memory(self, number: int, names: list[str], size: int, program: Program) -> None:
        names = [name for name in names if name in self._variables]
        variables = [self._variables[name] for name in names]
        first = variables[0]
        contents = 0
        for name, variable in zip(names, variables, strict=True):
            if variable.initializer and variable.space is Space.CONSTANT:
                constants = Constants(self._layout, self.addresses, variable.location)
                offset = self.addresses[name] - self._starts[number]
                contents |= constants.bits(variable.initializer) << 8 * offset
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
            sized_by=tuple(v.name for v in variables) if all(v.elastic for v in variables) else (),
        )
        self._memories |= dict.fromkeys(names, memory)


def _is_number(value: Value) -> bool:
    """Whether a constant has, at some stage, been something other than a pointer."""
    if isinstance(value, Expression) and value.instruction.opcode == "getelementptr":
        return any(map(_is_number, value.instruction.operands))
    return isinstance(value, Expression | Aggregate)
