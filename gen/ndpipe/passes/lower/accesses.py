"""Loads, stores and atomic operations."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count

from ndpipe.errors import Location, SourceError
from ndpipe.frontend.llvm import Space, Value
from ndpipe.frontend.program import Signature
from ndpipe.ir import Access, Add, Atomic, Load, Memory, Op, ShiftRight, Store, UnsignedLess
from ndpipe.ir.build import Builder
from ndpipe.ir.scratch import spilled_array, to_scratch
from ndpipe.passes.lower.pointers import Pointers

WIDEST_WORD = 128
"""Bytes in the widest on-chip access: a vector of sixteen 64-bit elements."""
_LEAST_SHARED_BYTES = 512


def widest_word(memory: Memory) -> int:
    """The most bytes that one access to a memory may move."""
    asked = memory.attributes.get("bankwidth", (WIDEST_WORD,))[0]
    return min(asked & -asked or 1, 1 << memory.address_bits)


@dataclass(frozen=True)
class Destination:
    """Where an access goes."""

    pointer: Value
    address: Op
    alignment: int
    location: Location
    volatile: bool = False


class Accesses:
    def __init__(
        self, b: Builder, signature: Signature, pointers: Pointers, structs: dict[str, Op]
    ) -> None:
        self.b = b
        self._signature = signature
        self._pointers = pointers
        self._structs = structs
        self.sites = count()

    def load(self, place: Destination, size: int, enable: Op, offset: Op | int = 0) -> Op:
        b = self.b
        if name := self._pointers.by_value_argument(place.pointer):
            first_bit = b.concat([b.const(0, 3), b.binary(Add, place.address, offset)])
            return b.zext(b.binary(ShiftRight, self._structs[name], first_bit), 8 * size)
        parts = [
            b.append(
                Load.like(piece, piece.address, enable if self._costs(piece) else b.const(1, 1))
            )
            for piece in self._pieces(place, size, enable, offset)
        ]
        data = b.zext(b.concat(parts), 8 * size)
        if start := self._pointers.rom_among_buffers(place.pointer):
            outside = b.binary(UnsignedLess, b.binary(Add, place.address, offset), start)
            piece = self._external(place, size, enable, offset)
            fetched = b.append(Load.like(piece, piece.address, b.all(enable, outside)))
            return b.select(outside, fetched, data)
        return data

    def _costs(self, load: Access) -> bool:
        """Whether a needless load could delay others. If not, it need not wait for its condition.

        Work-groups take turns at the ports of a large local array.
        """
        if not (memory := load.memory):
            return True
        shared = memory.space is Space.LOCAL and self._signature.kind == "ndrange"
        return shared and memory.size >= _LEAST_SHARED_BYTES

    def store(self, place: Destination, data: Op, enable: Op, offset: Op | int = 0) -> None:
        if self._pointers.by_value_argument(place.pointer):
            raise SourceError.at(
                place.location,
                "writing into a struct argument is not supported",
                "Copy it into a variable first.",
            )
        for k, access in enumerate(self._pieces(place, data.width // 8, enable, offset)):
            if access.memory and access.memory.contents is not None:
                raise SourceError.at(place.location, "this writes to __constant memory")
            piece = self.b.slice(data, 8 * k * access.size, 8 * access.size)
            self.b.append(Store.like(access, access.address, enable, piece))

    def atomic(self, place: Destination, operation: str, data: Op, enable: Op) -> Op:
        """Reads, changes and writes in one step, and gives the old contents.

        The data of `cmpxchg` is the new value, and above it the one compared.
        """
        size = data.width // (16 if operation == "cmpxchg" else 8)
        pieces = list(self._pieces(replace(place, alignment=size), size, enable, 0))
        if len(pieces) > 1:
            what = f"an atomic operation on {size} bytes needs memory words at least that wide"
            raise SourceError.at(place.location, what, "Raise or remove the bankwidth attribute.")
        if not pieces:
            return self.b.const(0, 8 * size)
        (word,) = pieces
        return self.b.append(
            Atomic.like(word, word.address, enable, data, function=operation, volatile=True)
        )

    def _pieces(
        self, place: Destination, size: int, enable: Op, offset: Op | int
    ) -> Iterator[Access]:
        """One access to global memory, or aligned words of an on-chip one."""
        b = self.b
        if self._pointers.leads_nowhere(place.pointer):
            return
        memory = self._pointers.memory(place.pointer)
        if memory is None:
            yield self._external(place, size, enable, offset)
            return
        address = b.binary(Add, place.address, offset)
        word = min(_alignment(place, size, offset), size & -size, widest_word(memory))
        volatile = place.volatile and memory.space is Space.LOCAL  # nobody else sees the others
        for start in range(0, size, word):
            access = Access(
                address,
                enable,
                site=next(self.sites),
                size=word,
                alignment=word,
                memory=memory,
                volatile=volatile,
            )
            if spilled_array(self._signature, memory):
                within = b.binary(Add, address, start - self._pointers.start(memory))
                yield to_scratch(b, self._signature, access, within)
            else:
                within = b.zext(b.binary(Add, address, start), memory.address_bits)
                yield replace(access, address=within)

    def _external(self, place: Destination, size: int, enable: Op, offset: Op | int) -> Access:
        return Access(
            self.b.binary(Add, place.address, offset),
            enable,
            site=next(self.sites),
            size=size,
            alignment=_alignment(place, size, offset),
            buffers=self._pointers.buffers(place.pointer),
            volatile=place.volatile,
        )


def _alignment(place: Destination, size: int, offset: Op | int) -> int:
    """An offset is a multiple of the size."""
    return place.alignment if offset == 0 else min(place.alignment, size & -size)
