"""Tells each on-chip access which copy of its memory to use.

A group owns a copy of local memory for as long as it is in the compute unit. A work-item borrows a
copy of a private array just before its first use, and gives it back after its last. Its spilled
arrays count as one. In a single work-item, the iterations of a loop take the copies of an array
that it declares in turn, so that one may fill the array while an earlier one still reads it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from ndpipe.errors import Location
from ndpipe.frontend.llvm import Space
from ndpipe.frontend.program import SpilledArray
from ndpipe.ir import (
    Access,
    Add,
    Borrow,
    Carried,
    Equal,
    GiveBack,
    Head,
    Kernel,
    Loop,
    Memory,
    Op,
    ScratchBase,
    every,
    memories_in,
    walk,
)
from ndpipe.ir.kernel import Rotation
from ndpipe.ir.rewrite import Rewriter, give_name
from ndpipe.ir.scratch import SCRATCH_POOL, copy_address, pool_of
from ndpipe.ir.sizes import Sizes


def assign_copies(kernel: Kernel, sizes: Sizes) -> Kernel:
    found = _temporaries(kernel) if kernel.single else {}
    turns = {n: Rotation(loop, sizes.copies[n]) for n, loop in found.items() if sizes.copies[n] > 1}
    return _Copies(replace(kernel, rotations=turns), sizes).run()


def _temporaries(kernel: Kernel) -> dict[int, int]:
    """The arrays that inner loops use, each with the loop that declares it. All are numbers."""
    users: dict[int, set[Op]] = defaultdict(set)
    for op in every(Access, kernel.body):
        if op.memory:
            users[op.memory.number].add(op)
    rings = {memory.number for memory in memories_in(kernel.body) if memory.distance}
    found: dict[int, int] = {}
    for loop in every(Loop, kernel.body):
        for number in loop.hints.temporary - rings:
            accesses = users.pop(number, set())
            if not accesses <= set(loop.body) and accesses <= set(walk(loop.body)):
                found[number] = loop.number
    return found


def _private_arrays(op: Op) -> dict[int, Memory]:
    """One of those that `op` uses from each pool."""
    found: dict[int, Memory] = {}
    for access in every(Access, [op]):
        memory, pool = access.memory or access.spilled, pool_of(access)
        if pool is not None and memory and memory.space is Space.PRIVATE:
            found.setdefault(pool, memory)
    return found


class _Copies(Rewriter):
    def __init__(self, kernel: Kernel, sizes: Sizes) -> None:
        super().__init__(kernel)
        self._sizes = sizes
        self._borrowed: dict[int, Op] = {}

    def region(self, ops: Sequence[Op]) -> None:
        if ops is not self.kernel.body or self.kernel.single:
            return super().region(ops)
        arrays = {op: _private_arrays(op) for op in ops}
        last_use = {pool: op for op in ops for pool in arrays[op]}
        for op in ops:
            for pool, memory in arrays[op].items():
                self._borrow(pool, memory.name, memory.location)
            self.visit(op)
            for pool in (pool for pool in arrays[op] if last_use[pool] is op):
                self.b.append(GiveBack(self._borrowed[pool], pool))

    def enter(self, loop: Loop) -> None:
        for number, (owner, copies) in self.kernel.rotations.items():
            if owner == loop.number:
                first = self.b.const(0, (copies - 1).bit_length())
                self._borrowed[number] = self.b.append(Carried(first))
                self._borrowed[number].name = "copy of an array"

    def turn(self, loop: Loop) -> tuple[Op, dict[Carried, Op]]:
        b, (again, following) = self.b, super().turn(loop)
        for number, (owner, copies) in self.kernel.rotations.items():
            if owner == loop.number and isinstance(copy := self._borrowed[number], Carried):
                last = b.binary(Equal, copy, copies - 1)
                following[copy] = b.select(last, copy.initial, b.binary(Add, copy, 1))
        return again, following

    def _borrow(self, pool: int, name: str, location: Location) -> Op:
        if pool not in self._borrowed:
            self.b.location = location
            width = max((self._sizes.copies[pool] - 1).bit_length(), 1)
            self._borrowed[pool] = self.b.make(Borrow(width, pool))
            self._borrowed[pool].name = f"copy of {name}"
        return self._borrowed[pool]

    def _scratch_copy(self, array: SpilledArray) -> Op:
        copy, copies = self.b.const(0, 0), 1
        if not self.kernel.single:
            copy = self._borrow(SCRATCH_POOL, array.name, array.location)
            copies = self._sizes.copies[SCRATCH_POOL]
        address = copy_address(self.b, self.kernel.signature, array, copy, copies)
        give_name(address, "scratch address")
        return address

    def op(self, op: Op) -> Op:
        if isinstance(op, ScratchBase):
            return self._scratch_copy(op.array)
        memory: Memory | None = op.memory if isinstance(op, Access) else None
        if memory is None:
            return super().op(op)
        copy = self._borrowed.get(memory.number) or self.b.const(0, 0)
        if memory.space is Space.LOCAL and self._sizes.groups:
            copy = self.b.outermost(Head((self._sizes.groups - 1).bit_length(), "copy"))
            copy.name = "copy of local memory" if copy.width else ""
        return self.copy(op, copy=copy)
