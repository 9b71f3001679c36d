"""Which of a kernel's pointer arguments it may read or write through.

`const` can be cast away, so this follows the pointers themselves. It ignores the order of
instructions, the fields of a variable and which call a helper serves: it may report an access
that never happens, and never misses one.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal

from ndpipe.frontend.builtins import CHANNEL_READ, demangle
from ndpipe.frontend.calls import instructions
from ndpipe.frontend.dialect import CACHE_HINT, HINT
from ndpipe.frontend.llvm import (
    Expression,
    Function,
    Instruction,
    Local,
    PointerType,
    Space,
    Value,
    globals_in,
)

Access = Literal["none", "read", "write", "read_write"]

Place = tuple[str, str]
"""A function and a value in it. Memory goes by the name of the value that first points at it."""

_RESULT = "<result>"
_NO_ACCESS = (
    *("llvm.lifetime.", "llvm.assume", "llvm.objectsize", "prefetch", "__to_"),
    *(HINT, CACHE_HINT),
)
_COPIES = ("llvm.memcpy", "llvm.memmove", "async_work_group_")
_READERS = ("vload", "printf")
_WRITERS = ("vstore", "llvm.memset", "fract", "frexp", "lgamma_r", "modf", "remquo", "sincos")


def accesses(functions: Sequence[Function]) -> dict[str, Access]:
    """By parameter name, for the first function, given all the others that it calls."""
    flow = Flow(functions)
    names: tuple[Access, ...] = ("none", "read", "write", "read_write")
    return {key[1]: names[(key in flow.read) + 2 * (key in flow.written)] for key in flow.arguments}


class Flow:
    """What each value of a kernel, and of the functions that it calls, may point at."""

    def __init__(self, functions: Sequence[Function]) -> None:
        kernel = functions[0]
        self._changed = True
        self.read: set[Place] = set()
        self.written: set[Place] = set()
        self.arguments = {
            (kernel.name, parameter.name): parameter.type.space
            for parameter in kernel.parameters
            if isinstance(parameter.type, PointerType)
        }
        self._functions = {function.name: function for function in functions}
        # Integers have targets too, since a pointer may pass through one.
        self._targets = defaultdict[Place, set[Place]](set, {key: {key} for key in self.arguments})
        self._contents = defaultdict[Place, set[Place]](set)
        while self._changed:
            self._changed = False
            for function in functions:
                for instruction in instructions(function):
                    self._follow(function.name, instruction)

    def contents(self, places: Iterable[Place]) -> set[Place]:
        """What the pointers that are kept in these places may point at."""
        return {target for place in places for target in self._contents[place]}

    def _follow(self, function: str, instruction: Instruction) -> None:
        operands = instruction.operands
        result: set[Place] = set()
        match instruction.opcode:
            case "alloca":
                result = {(function, instruction.name)}
            case "load":
                result = self._load(function, operands[0])
                from_host = self.arguments.keys() & self.targets(function, operands[0])
                if from_host and isinstance(instruction.type, PointerType):
                    result.update(self.arguments)
            case "store":
                self._store(function, operands[1], self.targets(function, operands[0]))
            case "atomicrmw" | "cmpxchg":
                result = self._load(function, operands[0])
                self._store(function, operands[0], self.targets(function, operands[-1]))
            case "getelementptr":
                result = self.targets(function, operands[0])
            case "inttoptr":
                result = self.targets(function, operands[0]) | self.arguments.keys()
            case "call":
                result = self._call(function, instruction)
            case "ret":
                self._grow(self._targets[function, _RESULT], self._of_all(function, operands))
            case "icmp" | "fcmp" | "br" | "switch":
                pass
            case _:
                result = self._of_all(function, operands)
        if result:
            self._grow(self._targets[function, instruction.name], result)

    def _call(self, function: str, call: Instruction) -> set[Place]:
        if callee := self._functions.get(call.callee):
            for parameter, argument in zip(callee.parameters, call.operands, strict=False):
                self._grow(
                    self._targets[callee.name, parameter.name], self.targets(function, argument)
                )
            return self._targets[callee.name, _RESULT]
        name = demangle(call.callee).name
        result = self._of_all(function, call.operands)
        pointers = [each for each in call.operands if isinstance(each.type, PointerType)]
        if name == CHANNEL_READ:  # a struct from another kernel may hold pointers
            self._store(function, pointers[1], set(self.arguments))
            return set()
        if name.startswith(_COPIES):
            self._store(function, pointers[0], self._load(function, pointers[1]))
        elif not name.startswith(_NO_ACCESS):
            for pointer in pointers:
                if not name.startswith(_WRITERS):
                    result |= self._load(function, pointer)
                if not name.startswith(_READERS):
                    self._store(function, pointer, result)
        return result

    def _load(self, function: str, pointer: Value) -> set[Place]:
        places = self._places(function, pointer)
        self.read |= places
        return self.contents(places)

    def _store(self, function: str, pointer: Value, targets: set[Place]) -> None:
        for place in self._places(function, pointer):
            self.written.add(place)
            self._grow(self._contents[place], targets)

    def _places(self, function: str, pointer: Value) -> set[Place]:
        """The pointer's targets, less the arguments of other address spaces."""
        space = pointer.type.space if isinstance(pointer.type, PointerType) else Space.GENERIC
        return {
            place
            for place in self.targets(function, pointer)
            if space in (Space.GENERIC, self.arguments.get(place, space))
        }

    def targets(self, function: str, value: Value) -> set[Place]:
        if isinstance(value, Local):
            return self._targets[function, value.name]
        targets = {("", name) for name in globals_in(value)}
        if isinstance(value, Expression) and not targets:  # an address written as a number
            return set(self.arguments)
        return targets

    def _of_all(self, function: str, values: Iterable[Value]) -> set[Place]:
        return {target for value in values for target in self.targets(function, value)}

    def _grow(self, targets: set[Place], more: set[Place]) -> None:
        if not more <= targets:
            targets |= more
            self._changed = True
