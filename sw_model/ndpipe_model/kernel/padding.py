"""Which bytes of an object a correct program may leave unset and still copy out."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ndpipe.frontend import llvm
from ndpipe.frontend.layout import Layout
from ndpipe.frontend.llvm import ArrayType, Instruction, IntType, StructType, Type, VectorType
from ndpipe_model.kernel.elements import Elements


class Padding:
    """Gaps in structs, the fourth lane of a 3-vector, and all of a union.

    The IR shows a union, and the gap that an `aligned` attribute makes, as fields that no address
    ever names.
    """

    def __init__(self, module: llvm.Module) -> None:
        self._module = module
        self._layout = Layout(module.pointer_bits)
        self._patterns: dict[Type | int, NDArray[np.bool_]] = {}

    def counts(self, elements: Elements, offsets: Any, length: int) -> NDArray[np.bool_]:
        """For each offset into a region, which of the `length` bytes from there on hold data."""
        if elements.size == 1:  # Bytes may have been cast to anything.
            return self._pattern(length)
        pattern = self._pattern(elements.type or elements.size)
        return pattern[(offsets[:, np.newaxis] + np.arange(length)) % len(pattern)]

    def _pattern(self, key: Type | int) -> NDArray[np.bool_]:
        """A size stands for whichever of the program's types has it."""
        if key not in self._patterns:
            if isinstance(key, int):
                fitting = (self._of(t) for t in self._types if self._layout.size(t) == key)
                self._patterns[key] = np.all([np.ones(key, np.bool_), *fitting], axis=0)
            else:
                self._patterns[key] = self._of(key)
        return self._patterns[key]

    def _of(self, type: Type) -> NDArray[np.bool_]:
        if isinstance(type, ArrayType):
            return np.tile(self._of(type.element), type.count)
        data = np.zeros(self._layout.size(type), np.bool_)
        if not isinstance(type, StructType):
            data[: self._layout.store_size(type)] = True
            return data
        named = [(type, number) in self._named for number in range(len(type.fields))]
        if any(named) or not all(map(_is_bytes, type.fields[1:])):
            for field, at, is_named in zip(
                type.fields, self._layout.offsets(type), named, strict=True
            ):
                if is_named or not _is_bytes(field):
                    data[at : at + self._layout.size(field)] = self._of(field)
        return data

    @cached_property
    def _instructions(self) -> list[Instruction]:
        blocks = (block for each in self._module.functions.values() for block in each.blocks)
        return [instruction for block in blocks for instruction in block.instructions]

    @cached_property
    def _types(self) -> set[Type]:
        types = (each.element_type for each in self._instructions)
        return {type for type in types if isinstance(type, StructType | VectorType)}

    @cached_property
    def _named(self) -> set[tuple[StructType, int]]:
        """clang selects one field with each instruction."""
        return {
            (each.element_type, field.bits)
            for each in self._instructions
            if isinstance(each.element_type, StructType)
            for field in each.operands[2:3]
            if isinstance(field, llvm.Scalar)
        }


def _is_bytes(type: Type) -> bool:
    return (type.element if isinstance(type, ArrayType) else type) == IntType(8)
