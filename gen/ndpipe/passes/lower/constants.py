"""LLVM's constants as plain bits, laid out as they are in memory."""

from __future__ import annotations

from ndpipe.errors import Location, SourceError
from ndpipe.frontend.layout import Layout
from ndpipe.frontend.llvm import (
    Aggregate,
    ArrayType,
    Scalar,
    StructType,
    Type,
    Undefined,
    Value,
    VectorType,
    Zero,
)


def member(layout: Layout, whole: Type, index: int) -> tuple[int, Type]:
    """The first bit and the type of one member of a vector, array or struct."""
    match whole:
        case VectorType():
            return index * layout.bits(whole.element), whole.element
        case ArrayType():
            return 8 * index * layout.size(whole.element), whole.element
        case StructType():
            return 8 * layout.offsets(whole)[index], whole.fields[index]
        case _:
            raise TypeError(f"{whole} has no members")


def constant_bits(value: Value, layout: Layout, location: Location) -> int:
    match value:
        case Scalar():
            return value.bits
        case Zero() | Undefined():
            return 0
        case Aggregate():
            return sum(
                constant_bits(element, layout, location) << member(layout, value.type, index)[0]
                for index, element in enumerate(value.elements)
            )
        case _:
            raise SourceError.at(
                location, "a table of pointers is not supported", "Keep indices in it instead."
            )
