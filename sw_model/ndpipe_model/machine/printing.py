"""Hands each work-item's call of `printf` to the host, which does the formatting."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import islice

import numpy as np

from ndpipe.errors import Location
from ndpipe.frontend.formats import conversions
from ndpipe.frontend.layout import Layout
from ndpipe.frontend.llvm import Instruction, PointerType, Space
from ndpipe.job import Printf
from ndpipe_model.kernel.flat import Site
from ndpipe_model.kernel.shapes import Cell, cells
from ndpipe_model.machine.items import Items
from ndpipe_model.machine.memory import Memory
from ndpipe_model.numerics.words import Word, mask

PRINT_STEPS = 500


@dataclass(frozen=True)
class Print:
    """A call in the source. Its operands are the parts of all its arguments."""

    location: Location
    arguments: list[list[Cell]]
    spaces: list[Space | None]
    """Of each argument that is a pointer."""

    @classmethod
    def of(cls, layout: Layout, call: Instruction, location: Location) -> Print:
        types = [operand.type for operand in call.operands]
        spaces = [type.space if isinstance(type, PointerType) else None for type in types]
        return cls(location, [cells(layout, type) for type in types], spaces)


class Printer:
    def __init__(self, memory: Memory, items: Items, printf: Printf | None) -> None:
        self._memory = memory
        self._items = items
        self._printf = printf

    def print(self, call: Print, *operands: Word) -> Word:
        results = [self._print(call, words) for words in self._items.one_by_one(operands)]
        return results[0] if len(results) == 1 else np.array(results, np.uint64)

    def _print(self, call: Print, operands: list[int]) -> int:
        rest = iter(operands)
        values = [list(islice(rest, len(argument))) for argument in call.arguments]
        format = self._text(call.location, Space.CONSTANT, *values[0])
        letters = [each.letter for each in conversions(format)]
        given: list[bytes] = []
        for at, words in enumerate(values[1:], 1):
            if letters[at - 1 : at] == ["s"] and (space := call.spaces[at]) is not None:
                given.append(self._text(call.location, space, *words))
            else:
                parts = zip(call.arguments[at], words, strict=True)
                data = (w.to_bytes(size, "little") for (_, size, skip), w in parts if not skip)
                given.append(b"".join(data))
        return self._printf(format, given) & mask(32) if self._printf else 0

    def _text(self, location: Location, space: Space, address: int, region: int) -> bytes:
        site, text = Site(location, space, 1, 1, writes=False), bytearray()
        while byte := self._memory.load(site, address + len(text), region):
            text.append(byte)
        return bytes(text)
