"""C types, from debug information: LLVM's own have lost their sign and what they point at."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

from ndpipe.frontend.llvm import SourceVariable
from ndpipe.frontend.reader.metadata import Metadata, Node
from ndpipe.job import Member

_SCALAR_NAMES = {
    "int8": "char",
    "int16": "short",
    "int32": "int",
    "int64": "long",
    "uint8": "uchar",
    "uint16": "ushort",
    "uint32": "uint",
    "uint64": "ulong",
    "float16": "half",
    "float32": "float",
    "float64": "double",
}
_KEYWORDS = {
    "DW_TAG_structure_type": "struct",
    "DW_TAG_union_type": "union",
    "DW_TAG_enumeration_type": "enum",
}


class CType(NamedTuple):
    name: str
    scalar: str | None
    size: int
    """Bytes; 1 for `void` and for a struct that is only declared."""
    pointee: CType | None = None
    members: tuple[Member, ...] = ()
    """Of a struct."""


def parameter_types(metadata: Metadata, function: str) -> list[CType]:
    signature = metadata.child(metadata.node(metadata.subprograms[function]), "type")
    types = metadata.child(signature, "types") if signature else None
    # The return type comes first.
    return [_read(metadata, metadata.node(item)) for item in (types.items[1:] if types else ())]


def variable_type(metadata: Metadata, variable: SourceVariable) -> CType:
    return _read(metadata, metadata.child(metadata.node(metadata.reference(variable)), "type"))


def _read(metadata: Metadata, node: Node | None, alias: str = "") -> CType:
    """`alias` is the nearest typedef, which is all the name that some structs have."""
    if node is None:
        return CType("void", None, 1)
    size = max(node.number("size") // 8, 1)
    if node.kind == "DIBasicType":
        return _basic(node, size)
    tag = node.fields["tag"]
    base = _read(metadata, metadata.child(node, "baseType"), node.text("name") or alias)
    if tag == "DW_TAG_pointer_type":
        return CType(f"{base.name}*", None, size, base)
    if tag == "DW_TAG_array_type":
        ranges = metadata.node(node.fields["elements"]).items
        counts = [metadata.node(each).number("count") for each in ranges]
        if "DIFlagVector" in node.fields.get("flags", ""):
            return CType(f"{base.name}{math.prod(counts)}", base.scalar, size)
        return CType(base.name + "".join(f"[{count}]" for count in counts), base.scalar, size)
    if keyword := _KEYWORDS.get(tag):
        name = f"{keyword} {node.text('name')}" if node.text("name") else alias or keyword
        return CType(name, base.scalar, size, members=_members(metadata, node))
    return base


def _members(metadata: Metadata, node: Node) -> tuple[Member, ...]:
    elements = metadata.child(node, "elements")
    if node.fields["tag"] != "DW_TAG_structure_type" or elements is None:
        return ()
    found = [metadata.node(item) for item in elements.items]
    return tuple(
        replace(
            _member(metadata, metadata.child(each, "baseType")),
            name=each.text("name") or f"#{index}",
            offset=each.number("offset") // 8,
        )
        for index, each in enumerate(found)
        if each.number("size")
    )


def _member(metadata: Metadata, node: Node | None) -> Member:
    """It does not follow a pointer, which may lead back to its own struct."""
    if node is None:
        return Member("", 0, 1)
    size, tag = node.number("size") // 8, node.fields.get("tag")
    if node.kind == "DIBasicType":
        return Member("", 0, size, scalar=_basic(node, size).scalar)
    if tag in ("DW_TAG_pointer_type", "DW_TAG_structure_type", "DW_TAG_union_type"):
        return Member("", 0, size, members=_members(metadata, node))
    base = _member(metadata, metadata.child(node, "baseType"))
    if tag != "DW_TAG_array_type":
        return base
    if "DIFlagVector" in node.fields.get("flags", ""):
        (lanes,) = metadata.node(node.fields["elements"]).items
        return replace(base, size=size, lanes=metadata.node(lanes).number("count"))
    return replace(base, count=size // max(base.size, 1))


def _basic(node: Node, size: int) -> CType:
    encoding = node.fields.get("encoding", "").removeprefix("DW_ATE_")
    if encoding == "boolean":
        return CType("bool", "uint8", size)
    kind = "float" if encoding == "float" else "int" if encoding.startswith("signed") else "uint"
    scalar = f"{kind}{8 * size}"
    if scalar not in _SCALAR_NAMES:
        return CType(node.text("name"), None, size)
    return CType(_SCALAR_NAMES[scalar], scalar, size)
