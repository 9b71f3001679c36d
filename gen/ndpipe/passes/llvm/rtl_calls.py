"""Gives each RTL function, in place of its C model, a body that calls its module."""

from __future__ import annotations

import re

from ndpipe.frontend.llvm import Function
from ndpipe.frontend.program import Program
from ndpipe.passes.llvm.division import PURE
from ndpipe.passes.llvm.link.wrappers import Header
from ndpipe.rtl import RtlFunction

RTL_PREFIX = "ndpipe-rtl."
"""Starts the name of a call that takes and gives a struct as one integer."""
_IN_ORDER = "nounwind memory(inaccessiblemem: readwrite)"


def call_modules(text: str, program: Program) -> str:
    for name, function in program.rtl.functions.items():
        heading = re.search(rf"^(declare|define) [^@\n]*@{name}\(.*", text, re.MULTILINE)
        assert heading
        # The model's body stays, unused, since its debug information is bound to it.
        unused = heading[0].replace(f"@{name}(", f"@{name}.model(")
        body = _body(Header.of(heading[0]), program.module.functions[name], function)
        text = f"{text.replace(heading[0], unused)}\n{body}\n"
    return text


def _body(header: Header, declared: Function, function: RtlFunction) -> str:
    lines: list[str] = []
    arguments: list[tuple[str, str]] = []
    ports, result = iter(function.inputs), header.result
    for k, (parameter, type) in enumerate(zip(declared.parameters, header.parameters, strict=True)):
        if parameter.sret:
            result = f"i{function.output.width}"
        elif (port := next(ports)) and parameter.byval:
            lines.append(f"%a{k} = load i{port.width}, ptr %p{k}, align {parameter.align}")
            arguments.append((f"i{port.width}", f"%a{k}"))
        else:
            arguments.append((type, f"%p{k}"))
    callee = f"{result} @{RTL_PREFIX}{function.name}"
    lines.append(f"%result = call {callee}({', '.join(map(' '.join, arguments))})")
    if result == header.result:
        lines.append(f"ret {result} %result")
    else:
        lines += [f"store {result} %result, ptr %p0, align 1", "ret void"]
    types, attributes = (type for type, _ in arguments), PURE if function.is_operator else _IN_ORDER
    return f"{header.define(lines)}\ndeclare {callee}({', '.join(types)}) {attributes}"
