"""Functions in LLVM IR that stand between a call and what serves it. All are inlined."""

from __future__ import annotations

import re
from typing import NamedTuple

from ndpipe.frontend.builtins import VectorAccess, demangle, scalar_bits
from ndpipe.passes.llvm.division import PURE

FROM_HALF = "ndpipe-from-half"
TO_HALF = "ndpipe-to-half."
"""These start the names of what `vload_half` and `vstore_half` call. A rounding mode follows."""
_TYPE = r"(?:<\d+ x \w+>|ptr(?: addrspace\(\d\))?|void|half|float|double|i\d+)"
_HEADER = re.compile(rf"\w+ .*?(?P<result>{_TYPE}) (?P<name>@[^\s(]+)\((?P<parameters>.*)")
_PARAMETER = re.compile(rf"(?:^|, )({_TYPE})")
_VECTOR = re.compile(r"<(\d+) x (\w+)>")


class Header(NamedTuple):
    """A function's name and types, as LLVM spells them."""

    name: str
    convention: str
    result: str
    parameters: tuple[str, ...]

    @staticmethod
    def of(statement: str) -> Header:
        found = _HEADER.match(statement)
        assert found, statement
        parameters = tuple(_PARAMETER.findall(found["parameters"]))
        convention = "spir_func" if " spir_func " in found[0] else "ccc"
        return Header(found["name"], convention, found["result"], parameters)

    def pointee(self, index: int) -> str:
        """The scalar that a pointer parameter points at, or at a vector of."""
        scalar = demangle(self.name[1:]).args[index]
        floats = {"float16": "half", "float32": "float", "float64": "double"}
        return floats.get(scalar) or re.sub("u?int", "i", scalar)

    def define(self, body: list[str]) -> str:
        """The parameters are %p0, %p1..."""
        parameters = ", ".join(f"{type} %p{k}" for k, type in enumerate(self.parameters))
        head = f"define internal {self.convention} {self.result} {self.name}({parameters}) {{"
        return "\n  ".join([head, *body]) + "\n}"


def shape(type: str) -> tuple[int, str]:
    """The length and the element."""
    found = _VECTOR.fullmatch(type)
    return (int(found[1]), found[2]) if found else (1, type)


def each_element(wanted: Header, scalar: Header) -> str:
    """Calls a scalar overload on each element. A pointer is to a second result."""
    length = shape(wanted.result)[0]
    pointers = {k: wanted.pointee(k) for k, t in enumerate(wanted.parameters) if "ptr" in t}
    body = [f"%slot{k} = alloca {element}" for k, element in pointers.items()]
    results: list[str] = []
    for lane in range(length):
        args: list[str] = []
        for k, type in enumerate(wanted.parameters):
            value = f"%slot{k}" if k in pointers else f"%p{k}"
            if shape(type)[0] > 1:
                value = f"%p{k}.{lane}"
                body.append(f"{value} = extractelement {type} %p{k}, i32 {lane}")
            args.append(f"{scalar.parameters[k]} {value}")
        results.append(f"%r.{lane}")
        body.append(f"%r.{lane} = call spir_func {scalar.result} {scalar.name}({', '.join(args)})")
        body += [f"%s{k}.{lane} = load {element}, ptr %slot{k}" for k, element in pointers.items()]
    for k, element in pointers.items():
        whole = _gather(body, element, [f"%s{k}.{lane}" for lane in range(length)])
        body.append(f"store {whole}, {wanted.parameters[k]} %p{k}")
    whole = _gather(body, scalar.result, results)
    return wanted.define([*body, f"ret {whole}"])


def vector_access(wanted: Header, access: VectorAccess) -> dict[str, str]:
    """A `vload` or `vstore` as one plain access, with the declaration of any conversion."""
    *_, offset, pointer = (f"{type} %p{k}" for k, type in enumerate(wanted.parameters))
    value = wanted.parameters[0] if access.stores else wanted.result
    element = "i16" if access.halves else shape(value)[1]
    kept = f"<{access.length} x {element}>" if access.length > 1 else element
    alignment = access.alignment * scalar_bits(demangle(wanted.name[1:]).args[-1]) // 8
    place = f"{wanted.parameters[-1]} %at, align {alignment}"
    source, target = (value, kept) if access.stores else (kept, value)
    stem = f"{TO_HALF}{access.rounding}" if access.stores else FROM_HALF
    converter = f"@{stem}.{re.sub('[< >]', '', value)}"
    convert = f"call {target} {converter}({source} {{}})" if access.halves else ""
    convert = convert or f"bitcast {source} {{}} to {target}"
    body = [f"%at = getelementptr inbounds [{access.stride} x {element}], {pointer}, {offset}"]
    if access.stores:
        body += [f"%data = {convert.format('%p0')}", f"store {kept} %data, {place}", "ret void"]
    else:
        body += [f"%data = load {kept}, {place}", f"%value = {convert.format('%data')}"]
        body.append(f"ret {value} %value")
    declared = {converter: f"declare {target} {converter}({source}) {PURE}"}
    return {wanted.name: wanted.define(body)} | (declared if access.halves else {})


def _gather(body: list[str], element: str, values: list[str]) -> str:
    """The type and the name of a vector of these values, or of the only one."""
    if len(values) == 1:
        return f"{element} {values[0]}"
    type, whole = f"<{len(values)} x {element}>", "zeroinitializer"
    for lane, value in enumerate(values):
        body.append(f"{value}.all = insertelement {type} {whole}, {element} {value}, i32 {lane}")
        whole = f"{value}.all"
    return f"{type} {whole}"
