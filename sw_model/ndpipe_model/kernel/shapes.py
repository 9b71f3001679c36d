"""How a value of an LLVM type divides into words."""

from __future__ import annotations

from ndpipe.frontend.layout import Layout
from ndpipe.frontend.llvm import (
    ArrayType,
    FloatType,
    IntType,
    OpaqueType,
    PointerType,
    StructType,
    Type,
    VectorType,
)
from ndpipe_model.kernel.flat import NULL

Leaf = IntType | FloatType | PointerType
Cell = tuple[int, int, bool]
"""A word of a variable: its offset, its size, and whether it is a pointer's region."""


class UnsupportedError(Exception):
    """Names something that the model cannot run. Whoever knows the source line reports it."""


def members(layout: Layout, type: Type) -> list[tuple[int, Type]]:
    """The byte offset and type of each element or field."""
    if isinstance(type, StructType):
        return list(zip(layout.offsets(type), type.fields, strict=True))
    assert isinstance(type, VectorType | ArrayType)
    step = layout.size(type.element)
    return [(index * step, type.element) for index in range(type.count)]


def leaves(layout: Layout, type: Type) -> list[tuple[int, Leaf]]:
    """The byte offset and type of each scalar in a value."""
    if isinstance(type, VectorType | ArrayType | StructType):
        return [
            (start + offset, leaf)
            for start, member in members(layout, type)
            for offset, leaf in leaves(layout, member)
        ]
    return [(0, element(type))]


def zero_parts(layout: Layout, type: Type) -> tuple[int, ...]:
    """The words of a value that is all zeros."""
    parts: list[int] = []
    for _, leaf in leaves(layout, type):
        parts += [0, NULL] if isinstance(leaf, PointerType) else [False if leaf.bits == 1 else 0]
    return tuple(parts)


def part_count(layout: Layout, type: Type) -> int:
    return len(zero_parts(layout, type))


def element(type: Type) -> Leaf:
    """A scalar type itself, or what a vector is made of."""
    match type:
        case VectorType():
            return element(type.element)
        case OpaqueType("spirv.Event"):
            return IntType(8)  # A group copy is complete when it returns, so its event is idle.
        case OpaqueType():
            raise UnsupportedError(f"the type '{type.name}'")
        case ArrayType() | StructType():
            raise UnsupportedError("arithmetic on an array or struct")
        case IntType() if type.bits > 64:
            raise UnsupportedError(f"an integer of {type.bits} bits")
        case _:
            return type


def cells(layout: Layout, type: Type) -> list[Cell]:
    """One for each part of a value."""
    return [
        (offset, layout.store_size(leaf), is_region)
        for offset, leaf in leaves(layout, type)
        for is_region in ((False, True) if isinstance(leaf, PointerType) else (False,))
    ]
