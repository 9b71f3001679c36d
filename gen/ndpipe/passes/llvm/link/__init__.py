"""Gives a body to each built-in function that a module calls and the library defines."""

from __future__ import annotations

import re
from collections.abc import Callable

from ndpipe import library
from ndpipe.frontend.builtins import Builtin, VectorAccess, demangle, from_intrinsic
from ndpipe.library import Target
from ndpipe.passes.llvm.link.units import statements
from ndpipe.passes.llvm.link.wrappers import Header, each_element, shape, vector_access

_FUNCTION = re.compile(r"^(declare|define) [^@\n]*(@[^\s(]+)\(.*", re.MULTILINE)
_INTRINSIC = re.compile(r"^declare [^@\n]*@(llvm\.[^\s(]+)\(", re.MULTILINE)
_STAND_IN = "@library-"
"""An intrinsic can have no body, so one that the library serves gets this before its name."""
_NAME = re.compile(r"@[\w.-]+|%library-[\w.-]+")


def link(text: str, target: Target, is_primitive: Callable[[Builtin], bool]) -> str:
    """`text` has been through `rewrite`, as the library has. Primitives need no body."""
    for name in _INTRINSIC.findall(text):
        if (builtin := from_intrinsic(name)) and not is_primitive(builtin):
            text = text.replace(f"@{name}(", f"{_STAND_IN}{name}(")
    functions = list(_FUNCTION.finditer(text))
    declared = {found[2]: found[0] for found in functions if found[1] == "declare"}
    linker = _Linker(target, is_primitive)
    for name, declaration in declared.items():
        if name.startswith(("@_Z", _STAND_IN)):
            linker.resolve(name, declaration)
    if not linker.added:
        return text
    for found in functions:
        name = found[2]
        if name in linker.added and name not in declared:
            # The user has a function of their own by this name, which the library must not get.
            text = text.replace(f"{name}(", f"{name}.own(")
        elif name in linker.added:
            text = text.replace(f"{found[0]}\n", "")
    # LLVM must know a type before the first use of its size.
    added = sorted(linker.added.values(), key=lambda statement: not statement.startswith("%"))
    return "\n".join([text, *added, ""])


class _Linker:
    def __init__(self, target: Target, is_primitive: Callable[[Builtin], bool]) -> None:
        self._target, self._is_primitive = target, is_primitive
        self.added: dict[str, str] = {}

    def resolve(self, name: str, declaration: str) -> None:
        """Adds a definition of the function if there is one, with all that it needs."""
        builtin = from_intrinsic(name.removeprefix(_STAND_IN)) or demangle(name[1:])
        if name in self.added or self._is_primitive(builtin):
            return
        if access := VectorAccess.of(builtin):
            self.added |= vector_access(Header.of(declaration), access)
            return
        for source in library.mentioning(builtin.name):
            unit = statements(source, self._target)
            if unit.get(name, "").startswith("define"):
                return self._add(name, unit)
            for other, statement in unit.items():
                if statement.startswith("define") and demangle(other[1:]) == builtin:
                    wanted, scalar = Header.of(declaration), Header.of(statement)
                    if _serves(scalar, wanted):
                        self.added[name] = each_element(wanted, scalar)
                        return self._add(other, unit)

    def _add(self, name: str, unit: dict[str, str]) -> None:
        if name not in self.added and unit[name].startswith("declare"):
            self.resolve(name, unit[name])
        if name in self.added:
            return
        self.added[name] = unit[name]
        for used in _NAME.findall(unit[name]):
            self._add(used, unit)


def _serves(scalar: Header, wanted: Header) -> bool:
    """Whether `wanted` is `scalar` on each element, which `dot`, for one, is not."""
    length, element = shape(wanted.result)
    return (
        scalar.result == element
        and all(shape(type)[0] == 1 for type in scalar.parameters)
        and all(shape(type)[0] in (1, length) for type in wanted.parameters)
    )
