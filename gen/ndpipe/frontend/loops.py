"""Moves loop pragmas from the calls that `pragmas.py` made into their loops' metadata."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ndpipe.frontend import calls, dialect
from ndpipe.frontend.access import Flow, Place
from ndpipe.frontend.annotations import whole_number
from ndpipe.frontend.diagnostics import Diagnostic, ignored
from ndpipe.frontend.llvm import (
    ArrayType,
    Function,
    Instruction,
    Module,
    PointerType,
    StructType,
    Type,
    VectorType,
)
from ndpipe.frontend.members import writes_beside
from ndpipe.frontend.reader import Metadata
from ndpipe.frontend.rewriting.pragmas import FIRST_LOOP_LINE, Hint, LoopPragmas

_HONOURED_HINTS = ("llvm.loop.unroll.", "llvm.loop.mustprogress")
_IS_POINTER = 1
"""The hint's last argument, if its array is given by a pointer."""
_CALL_LINE = re.compile(rf"^(?:  call|declare) .*@{dialect.HINT}\(.*\n", re.MULTILINE)
_LOOP_NODE = re.compile(r"^((!\d+) = distinct !\{\2, .*)\}$", re.MULTILINE)
_MOVED_LINE = re.compile(r"\bline: (2\d{9})\b")


class LoopProperties:
    """`kernels` has, for each chosen kernel, itself and then the functions that it calls."""

    def __init__(
        self, pragmas: LoopPragmas, module: Module, kernels: Sequence[Sequence[Function]]
    ) -> None:
        self.warnings: list[Diagnostic] = []
        self._pragmas = pragmas
        self._module = module
        self._kernels = kernels
        self._flows: dict[str, Flow] = {}
        self._properties = defaultdict[int, dict[str, int | None]](dict)
        for function in module.functions.values():
            for call in calls.instructions(function):
                if call.callee == dialect.HINT:
                    self._add(function, call)
        for function in {function for functions in kernels for function in functions}:
            self._check_clang_hints(function)

    def attach(self, text: str, metadata: Metadata) -> str:
        """The IR with the properties on its loops, no calls, and every loop on its own line."""

        def with_properties(node: re.Match[str]) -> str:
            loop = metadata.loop(node[2])
            line = loop.location.line if loop.location else 0
            properties = self._properties.get(line - FIRST_LOOP_LINE, {})
            return "".join([node[1], *map(_item, properties.items()), "}"])

        if not self._pragmas.loops:
            return text
        text = _LOOP_NODE.sub(with_properties, _CALL_LINE.sub("", text))
        return _MOVED_LINE.sub(lambda found: f"line: {self._real_line(int(found[1]))}", text)

    def _real_line(self, line: int) -> int:
        index, loops = line - FIRST_LOOP_LINE, self._pragmas.loops
        return loops[index].place.line if 0 <= index < len(loops) else line

    def _check_clang_hints(self, function: Function) -> None:
        """clang takes `#pragma clang loop` in silence, whatever it asks for."""
        for loop in (each.loop for each in calls.instructions(function) if each.loop):
            if any(not key.startswith(_HONOURED_HINTS) for key in loop.properties):
                start = loop.location
                start = start and replace(start, line=self._real_line(start.line))
                why = "of its hints, ndpipe follows only those for unrolling"
                self.warnings.append(ignored("pragma", "clang loop", start, why))

    def _add(self, function: Function, call: Instruction) -> None:
        serial, number = (whole_number(operand) or 0 for operand in call.operands[:2])
        hint = self._pragmas.hints[serial]
        least = dialect.LOOP_PRAGMAS[hint.name].least
        if hint.has_number and not least <= number < 2**31:
            subject = "safelen" if hint.name == "ivdep" else f"pragma '{hint.name}'"
            bound = f"from {least}" if number < least else f"below {2**31}"
            raise hint.pragma.error(f"{subject} takes a whole number {bound}, not {number}")
        value = number if hint.has_number else None
        arrays = self._resolve(hint, function, call) if hint.array else [""]
        properties = self._properties[hint.loop]
        for key in (f"{hint.name}.{array}".removesuffix(".") for array in arrays):
            earlier = properties.get(key, value)
            if earlier != value and hint.name != "ivdep":
                raise hint.pragma.error(f"pragma '{key}' is given twice, with different values")
            properties[key] = max(earlier, value) if earlier and value else earlier and value

    def _resolve(self, hint: Hint, function: Function, call: Instruction) -> list[str]:
        """The names that every kernel has for the memories behind `array(A)`."""
        assert hint.array
        names: set[str] = set()
        why, is_member = "", not hint.pragma.saying(hint.array).is_word
        flows = [self._flow(each) for each in self._kernels if function in each]
        body = list(_loop_code(function, hint))
        for flow in flows:
            places = flow.targets(function.name, call.operands[2])
            if is_member and whole_number(call.operands[4]) != _IS_POINTER:
                if writes_beside(self._module, flow, function, call, body):
                    why = f"the loop also writes other parts of what holds '{hint.array}'"
            elif is_member or any(isinstance(self._type(each), PointerType) for each in places):
                places = flow.contents(places)
            own = {self._name(flow, place) for place in places}
            names |= own
            others = set(_touched(flow, function, body)) - places
            for name in own & {self._name(flow, place) for place in others}:
                why = f"the loop uses two different things named '{name}'"
        if not flows:
            return []
        # A helper's pointer, or one in a struct, may seem to point where only another one does.
        is_exact = not is_member and function.name.startswith(calls.TWIN_PREFIX)
        if not names or "" in names:
            why = f"'{hint.array}' is not an array, or a pointer into an array or a buffer"
        elif len(names) > 1 and not is_exact:
            why = f"'{hint.array}' may point into {' or '.join(map(repr, sorted(names)))}"
        if why:
            self.warnings.append(ignored("pragma", hint.name, hint.pragma.location, why))
        return [] if why else sorted(names)

    def _flow(self, functions: Sequence[Function]) -> Flow:
        if functions[0].name not in self._flows:
            self._flows[functions[0].name] = Flow(functions)
        return self._flows[functions[0].name]

    def _type(self, place: Place) -> Type | None:
        """Of a variable."""
        function, name = place
        if not function:
            variable = self._module.variables.get(name)
            return variable and variable.type
        entry = self._module.functions[function].blocks[0].instructions
        return next((each.element_type for each in entry if each.name == name), None)

    def _name(self, flow: Flow, place: Place) -> str:
        """Of a kernel argument or a variable with parts; otherwise empty."""
        function, name = place
        if place in flow.arguments:
            return name
        if not isinstance(self._type(place), ArrayType | StructType | VectorType):
            return ""
        if function:
            source = self._module.functions[function].variables.get(name)
        else:
            source = self._module.variables[name].source
        return source.name if source else ""


def _touched(flow: Flow, function: Function, code: Sequence[Instruction]) -> Iterator[Place]:
    """All that the values of some instructions may point at."""
    for operand in (operand for instruction in code for operand in instruction.operands):
        places = flow.targets(function.name, operand)
        yield from places | flow.contents(places)


def _loop_code(function: Function, hint: Hint) -> Iterator[Instruction]:
    """clang lays a loop's blocks out in one run."""
    order = {block.label: n for n, block in enumerate(function.blocks)}
    ends: list[int] = []
    for index, block in enumerate(function.blocks):
        branch = block.instructions[-1]
        start = branch.loop and branch.loop.location
        if start and start.line == FIRST_LOOP_LINE + hint.loop:
            ends += [index, min(order[label] for label in branch.labels)]
    for block in function.blocks[min(ends) : max(ends) + 1] if ends else ():
        yield from block.instructions


def _item(entry: tuple[str, int | None]) -> str:
    key, value = entry
    return f', !{{!"ndpipe.{key}"{"" if value is None else f", i32 {value}"}}}'
