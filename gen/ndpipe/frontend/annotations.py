"""Collects the dialect's attributes from clang's annotations, then takes those out of the IR."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ndpipe.errors import Location, SourceError
from ndpipe.frontend import dialect
from ndpipe.frontend.calls import TWIN_PREFIX, instructions
from ndpipe.frontend.diagnostics import Diagnostic, Marker, ignored
from ndpipe.frontend.llvm import (
    Aggregate,
    Attributes,
    Expression,
    Function,
    Global,
    IntType,
    Local,
    Module,
    PointerType,
    Scalar,
    SourceVariable,
    Space,
    StructType,
    Type,
    Value,
    Zero,
)
from ndpipe.frontend.reader import Metadata
from ndpipe.frontend.reader.metadata import variable_note

_ANNOTATION_LINE = re.compile(
    r'^(?:@.*, section "llvm\.metadata".*'
    r"|(?:  call void|declare .*) @llvm\.(?:var|ptr)\.annotation\..*"
    rf"|(?:  call|declare) .*@{dialect.CACHE_HINT}\(.*)\n",
    re.MULTILINE,
)
_FIELD_ANNOTATION = re.compile(
    r"= call .* @llvm\.ptr\.annotation[.\w]*\((.*?), ptr addrspace\(2\) @\.str[.\d]*, .*\)"
)
_DEBUG_VARIABLE = re.compile(r"^(!\d+)( = .*!DI(?:Local|Global)Variable\(.*)\)$", re.MULTILINE)
_COUNTS: dict[tuple[int, ...], str] = {
    (1,): "one number",
    (1, 3): "one number or three",
    (1, 2, 3): "one to three numbers",
}
_POINTERS: dict[Type | None, dialect.Subject] = {
    PointerType(Space.LOCAL): "argument",
    PointerType(Space.GLOBAL): "buffer",
    PointerType(Space.CONSTANT): "buffer",
}
_OPPOSITES = (("register", "memory"), ("singlepump", "doublepump"))


class Attribute(NamedTuple):
    values: tuple[int, ...]
    location: Location


Stated = dict[str, Attribute]
"""The attributes of one kernel, argument or variable."""


class Annotations:
    """Every attribute of the module, sorted by what it is attached to."""

    def __init__(self, module: Module, metadata: Metadata, markers: Mapping[int, Marker]) -> None:
        self.kernels: defaultdict[str, Stated] = defaultdict(Stated)
        self.arguments: defaultdict[tuple[str, str], Stated] = defaultdict(Stated)
        """By the kernel's name and the argument's."""
        self.channels: defaultdict[str, Stated] = defaultdict(Stated)
        self.memory_attributes: dict[Location, Attributes] = {}
        self.warnings: list[Diagnostic] = []
        self._module = module
        self._metadata = metadata
        self._markers = markers
        self._used: set[int] = set()
        self._variables: defaultdict[str, Stated] = defaultdict(Stated)
        self._notes: dict[str, str] = {}

        self._collect_globals()
        for function in module.functions.values():
            self._collect_locals(function)
        for reference, stated in self._variables.items():
            self._note(reference, stated)
        for serial, marker in markers.items():
            if serial not in self._used:
                self.warnings.append(ignored("attribute", marker.name, marker.location))

    def strip(self, text: str) -> str:
        """The IR without annotations, which would pin variables in memory.

        A variable's attributes move to its debug node, where they outlast any pass.
        """

        def with_note(found: re.Match[str]) -> str:
            note = self._notes.get(found[1])
            return f"{found[1]}{found[2]}, annotations: {note})" if note else found[0]

        text = _ANNOTATION_LINE.sub("", text)
        text = _FIELD_ANNOTATION.sub(_same_pointer, text)
        return _DEBUG_VARIABLE.sub(with_note, text) if self._notes else text

    def _collect_globals(self) -> None:
        table = self._module.variables.get("llvm.global.annotations")
        for entry in _elements(table.initializer) if table else ():
            target, *annotation = _elements(entry)
            name = _global_name(target)
            function = self._module.functions.get(name)
            variable = self._module.variables.get(name)
            if function and function.is_kernel:
                self._add(annotation, "kernel", self.kernels[name])
            elif name.startswith(dialect.HANDLE):
                self._add(annotation, "channel", self.channels[name.removeprefix(dialect.HANDLE)])
            elif variable and variable.source and variable.space == Space.LOCAL:
                self._add(annotation, "variable", self._stated(variable.source))
            else:
                self._add(annotation, None, {})

    def _collect_locals(self, function: Function) -> None:
        parameters = {parameter.name: parameter.type for parameter in function.parameters}
        for call in instructions(function):
            if not call.callee.startswith(("llvm.var.annotation", "llvm.ptr.annotation")):
                continue
            target, *annotation = call.operands
            variable = None
            if call.callee.startswith("llvm.var") and isinstance(target, Local):
                variable = function.variables.get(target.name)
            if variable is None:
                self._add(annotation, None, {})
            elif not self._metadata.node(self._metadata.reference(variable)).number("arg"):
                self._add(annotation, "variable", self._stated(variable))
            elif function.is_kernel and (subject := _POINTERS.get(parameters.get(variable.name))):
                self._add(annotation, subject, self.arguments[function.name, variable.name])
            elif not function.name.startswith(TWIN_PREFIX):
                self._add(annotation, None, {})

    def _stated(self, variable: SourceVariable) -> Stated:
        return self._variables[self._metadata.reference(variable)]

    def _add(
        self, annotation: Sequence[Value], subject: dialect.Subject | None, stated: Stated
    ) -> None:
        """Records one annotation, if it is an attribute that suits its subject."""
        text, file, line, arguments = annotation
        declaration = Location(self._string(file).removeprefix("./"), whole_number(line) or 0)
        label = self._string(text)
        if not label.startswith(dialect.ANNOTATION):
            self.warnings.append(ignored("attribute", "annotate", declaration, "nothing reads it"))
            return
        name, _, written = label.removeprefix(dialect.ANNOTATION).partition(":")
        rule = dialect.RULES[name]
        if rule.subject != subject:
            return
        serial, *numbers = map(whole_number, self._contents(arguments))
        marker = self._markers.get(serial or 0)
        location = marker.location if marker else declaration
        self._used.add(serial or 0)
        if rule.counts == (0,) and "(" in written:
            what = f"the argument of '{name}' is ignored: the attribute takes none in ndpipe"
            self.warnings.append(Diagnostic("warning", location, what))
        values = _checked(name, numbers, location)
        if name in stated and stated[name].values != values:
            raise SourceError.at(location, f"'{name}' is given twice, with different values")
        stated[name] = Attribute(values, location)

    def _note(self, reference: str, stated: Stated) -> None:
        variable = self._metadata.variable(reference)
        if not stated or not variable:
            return
        for one, other in _OPPOSITES:
            if one in stated and other in stated:
                what = f"'{variable.name}' cannot be both '{one}' and '{other}'"
                raise SourceError.at(stated[other].location, what, "Remove one of them.")
        # Debug variables have no column. One tells this variable from the others on its line.
        found = re.search(rf"\b{re.escape(variable.name)}\b", variable.location.source_line())
        location = replace(variable.location, column=found.start() + 1 if found else 1)
        while location in self.memory_attributes:
            location = replace(location, column=location.column + 1)
        attributes = {name: attribute.values for name, attribute in stated.items()}
        self.memory_attributes[location] = attributes
        self._notes[reference] = variable_note(location.column, attributes)

    def _contents(self, pointer: Value) -> tuple[Value, ...]:
        return _elements(self._module.variables[_global_name(pointer)].initializer)

    def _string(self, pointer: Value) -> str:
        content = bytes(each.bits for each in self._contents(pointer) if isinstance(each, Scalar))
        return content.rstrip(b"\0").decode(errors="replace")


def _checked(name: str, numbers: Sequence[int | None], location: Location) -> tuple[int, ...]:
    rule = dialect.RULES[name]
    if len(numbers) not in rule.counts:
        wanted = _COUNTS.get(rule.counts, f"up to {rule.counts[-1]} numbers")
        raise SourceError.at(location, f"'{name}' takes {wanted}, but has {len(numbers)}")
    values: list[int] = []
    for number in numbers:
        if number is None or number < rule.least:
            given = "" if number is None else f", not {number}"
            raise SourceError.at(location, f"'{name}' takes whole numbers from {rule.least}{given}")
        if rule.most and number > rule.most:
            raise SourceError.at(location, f"'{name}' takes at most {rule.most}, not {number}")
        if rule.power_of_two and number.bit_count() != 1:
            above = 1 << number.bit_length()
            what = f"'{name}' must be a power of two, not {number}"
            raise SourceError.at(location, what, f"Use {above // 2} or {above}.")
        values.append(number)
    return tuple(values)


def _same_pointer(call: re.Match[str]) -> str:
    return f"= getelementptr i8, {call[1]}, i32 0"


def _elements(value: Value | None) -> tuple[Value, ...]:
    match value:
        case Aggregate():
            return value.elements
        case Zero(StructType(fields)):
            return tuple(Scalar(field, 0) for field in fields)
        case _:
            return ()


def whole_number(value: Value) -> int | None:
    """The IR has lost the sign. No attribute needs 2**31 or more, so those count as negative."""
    match value:
        case Scalar(IntType(width), bits):
            return bits - (1 << width) if width >= 32 and bits >> (width - 1) else bits
        case _:
            return None


def _global_name(pointer: Value) -> str:
    while isinstance(pointer, Expression):
        pointer = pointer.instruction.operands[0]
    return pointer.name if isinstance(pointer, Global) else ""
