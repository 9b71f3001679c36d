"""Sizes, alignments and field offsets under the SPIR data layout."""

from __future__ import annotations

from dataclasses import dataclass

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


@dataclass(frozen=True)
class Layout:
    """Every scalar and vector is aligned to its size, rounded up to a power of two."""

    pointer_bits: int

    def bits(self, type: Type) -> int:
        """The bits of a value, with no padding after a scalar or vector."""
        match type:
            case IntType() | FloatType():
                return type.bits
            case PointerType() | OpaqueType():
                return self.pointer_bits
            case VectorType():
                return self.bits(type.element) * type.count
            case ArrayType() | StructType():
                return 8 * self.size(type)

    def store_size(self, type: Type) -> int:
        """The bytes that a load or store touches."""
        return -(-self.bits(type) // 8)

    def size(self, type: Type) -> int:
        """The bytes from one array element to the next: C's `sizeof`."""
        match type:
            case ArrayType():
                return self.size(type.element) * type.count
            case StructType():
                return _round_up(self._field_bounds(type)[-1], self.alignment(type))
            case _:
                return _round_up(self.store_size(type), self.alignment(type))

    def alignment(self, type: Type) -> int:
        match type:
            case ArrayType():
                return self.alignment(type.element)
            case StructType():
                return 1 if type.packed else max(map(self.alignment, type.fields), default=1)
            case IntType() if type.bits > 64:
                return 8
            case _:
                return 1 << (self.store_size(type) - 1).bit_length()

    def offsets(self, type: StructType) -> list[int]:
        return self._field_bounds(type)[:-1]

    def _field_bounds(self, type: StructType) -> list[int]:
        """Where each field starts, then where the last one ends."""
        starts: list[int] = []
        end = 0
        for member in type.fields:
            starts.append(end if type.packed else _round_up(end, self.alignment(member)))
            end = starts[-1] + self.size(member)
        return [*starts, end]


def _round_up(value: int, step: int) -> int:
    return -(-value // step) * step
