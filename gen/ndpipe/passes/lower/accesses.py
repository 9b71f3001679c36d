"""Loads, stores and block copies."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import count

from ndpipe.errors import Location, SourceError
from ndpipe.frontend.llvm import Space, Value
from ndpipe.ir.build import Builder
from ndpipe.ir.ops import Access, Kind, Loop, Memory, Op
from ndpipe.passes.lower.pointers import Pointers

WIDEST_WORD = 128
"""Bytes in the widest on-chip access: a vector of sixteen 64-bit elements."""
_LONGEST_UNROLLED_COPY = 16


def widest_word(memory: Memory) -> int:
    """The most bytes that one access to a memory may move."""
    asked = memory.attributes.get("bankwidth", (WIDEST_WORD,))[0]
    return min(asked & -asked or 1, 1 << memory.address_bits)


@dataclass(frozen=True)
class Target:
    """Where an access goes."""

    pointer: Value
    address: Op
    alignment: int
    location: Location
    volatile: bool = False


class Accesses:
    def __init__(
        self, b: Builder, pointers: Pointers, structs: dict[str, Op], loop_numbers: Iterator[int]
    ) -> None:
        self.b = b
        self._pointers = pointers
        self._structs = structs
        self._loop_numbers = loop_numbers
        self._sites = count()

    def load(self, place: Target, size: int, enable: Op, offset: Op | int = 0) -> Op:
        b = self.b
        if name := self._pointers.by_value_argument(place.pointer):
            first_bit = b.concat([b.const(0, 3), b.binary(Kind.ADD, place.address, offset)])
            return b.zext(b.binary(Kind.LSHR, self._structs[name], first_bit), 8 * size)
        parts: list[Op] = []
        for access, address in self._pieces(place, size, offset):
            # Reading on-chip memory has no effect, so it need not wait for its condition.
            needed = b.const(1, 1) if access.memory else enable
            parts.append(b.make(Kind.LOAD, 8 * access.size, (address, needed), access))
        return b.zext(b.concat(parts), 8 * size)

    def store(self, place: Target, data: Op, enable: Op, offset: Op | int = 0) -> None:
        if self._pointers.by_value_argument(place.pointer):
            raise SourceError.at(
                place.location,
                "writing into a struct argument is not supported",
                "Copy it into a variable first.",
            )
        for k, (access, address) in enumerate(self._pieces(place, data.width // 8, offset)):
            if access.memory and access.memory.contents is not None:
                raise SourceError.at(place.location, "this writes to __constant memory")
            piece = self.b.slice(data, 8 * k * access.size, 8 * access.size)
            self.b.make(Kind.STORE, 0, (address, enable, piece), access)

    def atomic(self, place: Target, operation: str, data: Op, enable: Op) -> Op:
        """Reads, changes and writes in one step, and gives the old contents.

        The data of `cmpxchg` is the new value, and above it the one compared.
        """
        size = data.width // (16 if operation == "cmpxchg" else 8)
        pieces = list(self._pieces(replace(place, alignment=size), size, 0))
        if len(pieces) > 1:
            what = f"an atomic operation on {size} bytes needs memory words at least that wide"
            raise SourceError.at(place.location, what, "Raise or remove the bankwidth attribute.")
        if not pieces:
            return self.b.const(0, 8 * size)
        access, address = pieces[0]
        access = replace(access, atomic=operation, volatile=True)
        return self.b.make(Kind.STORE, 8 * size, (address, enable, data), access)

    def copy(self, target: Target, source: Target | Op, size: int, enable: Op) -> None:
        """Fills `size` bytes from another place, or with one repeated byte."""
        b = self.b
        step = min(target.alignment, size & -size, WIDEST_WORD)
        step = step if isinstance(source, Op) else min(step, source.alignment)

        def read(offset: Op | int, enable: Op) -> Op:
            if isinstance(source, Op):
                return b.concat([source] * step)
            return self.load(source, step, enable, offset)

        if size > step * _LONGEST_UNROLLED_COPY:
            self._repeat(
                size // step,
                b.const(step, target.address.width),
                enable,
                lambda offset, alive: self.store(target, read(offset, alive), alive, offset),
            )
        elif size:
            for offset, data in [(at, read(at, enable)) for at in range(0, size, step)]:
                self.store(target, data, enable, offset)

    def _repeat(self, times: int, step: Op, enable: Op, body: Callable[[Op, Op], None]) -> None:
        b = self.b
        b.open_region()
        alive = b.make(Kind.CARRIED, 1, (enable,))
        index = b.make(Kind.CARRIED, times.bit_length(), (b.const(0, times.bit_length()),))
        body(b.binary(Kind.MUL, b.zext(index, step.width), step), alive)
        following = b.binary(Kind.ADD, index, 1)
        again = b.all(alive, b.binary(Kind.ULT, following, times))
        carried = {alive: again, index: following}
        loop = Loop(next(self._loop_numbers), b.close_region(), again, carried, alive=alive)
        b.make(Kind.LOOP, 0, (), loop)

    def _pieces(self, place: Target, size: int, offset: Op | int) -> Iterator[tuple[Access, Op]]:
        """One access to global memory, or aligned words of an on-chip one."""
        b = self.b
        if self._pointers.leads_nowhere(place.pointer):
            return
        address = b.binary(Kind.ADD, place.address, offset)
        whole_steps = offset != 0 and size & -size
        alignment = min(place.alignment, whole_steps or place.alignment)
        memory = self._pointers.memory(place.pointer, place.location)
        if memory is None:
            buffers = self._pointers.buffers(place.pointer)
            site = next(self._sites)
            yield Access(site, size, alignment, None, buffers, volatile=place.volatile), address
            return
        word = min(alignment, size & -size, widest_word(memory))
        volatile = place.volatile and memory.space is Space.LOCAL  # nobody else sees the others
        for start in range(0, size, word):
            within = b.zext(b.binary(Kind.ADD, address, start), memory.address_bits)
            yield Access(next(self._sites), word, word, memory, volatile=volatile), within
