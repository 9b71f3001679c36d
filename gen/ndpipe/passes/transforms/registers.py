"""Keeps in registers a private array whose indices are constants, or nearly all of them.

LLVM does this for most, but it leaves in memory the bytes of a struct that are only copied, and it
never sees the loops that passes unroll. It takes loops as lowering leaves them.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from ndpipe.frontend.llvm import Space
from ndpipe.ir import Access, Equal, Kernel, Load, Loop, Memory, Op, Store, conjuncts, every
from ndpipe.ir.rewrite import give_name
from ndpipe.passes.analyses.ranges import find_known
from ndpipe.passes.transforms.rings import StatefulRewriter, Variable

_MOST_CHOICES = 16
"""The elements among which an index that varies may choose."""

Places = dict[Access, list[int]]
"""The addresses that each access to an array may have."""


def keep_in_registers(kernel: Kernel) -> Kernel:
    arrays = register_arrays(kernel)
    return _Registers(kernel, arrays).run() if arrays else kernel


def may_be_registers(memory: Memory) -> bool:
    plain = memory.attributes.keys() <= {"register"} and memory.distance is None
    return memory.space is Space.PRIVATE and plain


def register_arrays(kernel: Kernel) -> dict[Memory, Places]:
    by_loop: dict[Memory, dict[Loop | None, list[Access]]] = defaultdict(lambda: defaultdict(list))
    for loop in (None, *every(Loop, kernel.body)):
        for op in loop.body if loop else kernel.body:
            if isinstance(op, Access) and op.memory and may_be_registers(op.memory):
                by_loop[op.memory][loop].append(op)
    known = find_known(kernel) if by_loop else {}
    arrays: dict[Memory, Places] = {}
    for memory, regions in by_loop.items():
        accesses = [op for ops in regions.values() for op in ops]
        places = {op: _addresses(op, memory, *known[op.address]) for op in accesses}
        if all(len(found) < 2 for found in places.values()) or _few_vary(memory, regions, places):
            arrays[memory] = places
    return arrays


def _addresses(op: Access, memory: Memory, zeros: int, ones: int) -> list[int]:
    """Two stand for any number beyond what a multiplexer may choose among."""
    if zeros | ones == op.address.mask:
        return [ones - ones % op.bytes]
    if memory.size > op.bytes * _MOST_CHOICES:
        return [0, op.bytes]
    aligned = ones - ones % op.bytes
    return [at for at in range(0, memory.size, op.bytes) if not at & zeros and not aligned & ~at]


def _few_vary(memory: Memory, regions: dict[Loop | None, list[Access]], places: Places) -> bool:
    """A loop that changes elements by their index is quicker with a RAM, which forwards."""
    for loop, ops in regions.items():
        varying = [op for op in ops if len(places[op]) > 1]
        updates = len({type(op) for op in ops}) > 1 and loop and _carries(loop, memory)
        if varying and (updates or memory.size > _MOST_CHOICES * min(op.bytes for op in varying)):
            return False
    fixed = [op for op, found in places.items() if len(found) < 2]
    return sum(op.bytes for op in fixed) >= memory.size and 2 * len(fixed) > len(places)


def _carries(loop: Loop, memory: Memory) -> bool:
    stores = every(Store, loop.body)
    return memory.number not in loop.hints.temporary and any(op.memory is memory for op in stores)


def _pieces(memory: Memory, places: Places) -> dict[int, Variable]:
    """By their first bytes: the longest runs that no access divides."""
    ends = {at + k * op.bytes for op, found in places.items() for at in found for k in (0, 1)}
    return {at: Variable(memory.name, 8 * (end - at)) for at, end in pairwise(sorted(ends))}


def _presumed(memory: Memory, ops: Sequence[Op]) -> set[Op] | None:
    """The flags without which the array is never set, so that they may as well hold."""
    common: set[Op] | None = None
    for op in ops:
        flags: set[Op] | None = None
        if isinstance(op, Store) and op.memory is memory:
            flags = set(conjuncts(op.enable))
        elif (
            isinstance(op, Loop) and op.alive and (flags := _presumed(memory, op.body)) is not None
        ):
            flags |= set(conjuncts(op.alive.initial) if op.alive in flags else ())
            flags -= set(op.body if _carries(op, memory) else ())
        if flags is not None:
            common = flags if common is None else common & flags
    return common


class _Registers(StatefulRewriter):
    def __init__(self, kernel: Kernel, arrays: dict[Memory, Places]) -> None:
        super().__init__(kernel)
        self._arrays = arrays
        self._pieces = {memory: _pieces(memory, places) for memory, places in arrays.items()}
        self._presumed = {memory: _presumed(memory, kernel.body) or set() for memory in arrays}
        self._set: set[Variable] = set()
        """The others may hold anything."""
        self._alive: list[Op | None] = [None]

    def _covered(self, op: Access, address: int) -> Iterator[Variable]:
        assert op.memory
        end = address + op.bytes
        while address < end:
            yield (piece := self._pieces[op.memory][address])
            address += piece.width // 8

    def _stored_in(self, loop: Loop, *, temporary: bool) -> dict[Variable, Memory]:
        return {
            piece: op.memory
            for op in every(Store, loop.body)
            if op.memory in self._arrays and (op.memory.number in loop.hints.temporary) == temporary
            for address in self._arrays[op.memory][op]
            for piece in self._covered(op, address)
        }

    def assigned_in(self, loop: Loop) -> Iterable[Variable]:
        return self._stored_in(loop, temporary=False)

    def loop(self, loop: Loop) -> Loop:
        """Stores ignore `alive`, as assignments do, so a loop that is not entered is undone."""
        assert loop.alive
        changed, temporaries = (self._stored_in(loop, temporary=kind) for kind in (False, True))
        before = {piece: self.get(piece) for piece in changed if piece in self._set}
        self._forget(temporaries)
        self._set.update(changed)
        self._alive.append(loop.alive)
        new = super().loop(loop)
        self._alive.pop()
        self._forget(temporaries)
        for piece, old in before.items():
            entered = self._enable(loop.alive.initial, changed[piece])
            self.assign(piece, self.b.select(entered, self.get(piece), old))
        return new

    def _forget(self, pieces: Iterable[Variable]) -> None:
        for piece in pieces:
            self._set.discard(piece)
            self.assign(piece, self.b.const(0, piece.width))

    def _enable(self, flag: Op, memory: Memory) -> Op:
        ignored = {self._alive[-1], *self._presumed[memory]}
        if ignored.isdisjoint(flags := conjuncts(flag)):
            return self.value(flag)
        return self.b.all(*(self.value(each) for each in reversed(flags) if each not in ignored))

    def op(self, op: Op) -> Op:
        if not isinstance(op, Load | Store) or op.memory not in self._arrays:
            return super().op(op)
        b, addresses = self.b, self._arrays[op.memory][op]
        if isinstance(op, Load):
            words = {at: b.concat(map(self.get, self._covered(op, at))) for at in addresses}
            return self._choose(self.value(op.address), words) if words else b.const(0, op.width)
        enable, data = self._enable(op.enable, op.memory), self.value(op.data)
        for at in addresses:
            here = b.binary(Equal, self.value(op.address), at) if addresses[1:] else b.const(1, 1)
            start = 0
            for piece in self._covered(op, at):
                part = b.slice(data, start, piece.width)
                self.assign(piece, part, b.all(enable, here) if piece in self._set else None)
                give_name(self.get(piece), piece.name)
                self._set.add(piece)
                start += piece.width
        return b.const(0, 0)

    def _choose(self, address: Op, words: dict[int, Op]) -> Op:
        if len(words) == 1:
            return next(iter(words.values()))
        bit = (min(words) ^ max(words)).bit_length() - 1
        halves = ({at: w for at, w in words.items() if at >> bit & 1 == side} for side in (1, 0))
        return self.b.select(
            self.b.slice(address, bit, 1), *(self._choose(address, h) for h in halves)
        )
