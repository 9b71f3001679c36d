"""Tells each on-chip access which copy of its memory to use.

A group owns a copy of local memory for as long as it is in the compute unit. A work-item borrows a
copy of a private array just before its first use, and gives it back after its last.
"""

from __future__ import annotations

from collections.abc import Sequence

from ndpipe.frontend.llvm import Space
from ndpipe.ir.ops import ACCESSES, Kernel, Kind, Memory, Op, walk
from ndpipe.ir.rewrite import Rewriter
from ndpipe.ir.sizes import Sizes


def assign_copies(kernel: Kernel, sizes: Sizes) -> Kernel:
    return _Copies(kernel, sizes).run()


def memories_in(ops: Sequence[Op]) -> list[Memory]:
    used = (op.detail.memory for op in walk(ops) if op.kind in ACCESSES)
    return list(dict.fromkeys(filter(None, used)))


class _Copies(Rewriter):
    def __init__(self, kernel: Kernel, sizes: Sizes) -> None:
        super().__init__(kernel)
        self._sizes = sizes
        self._borrowed: dict[int, Op] = {}

    def region(self, ops: Sequence[Op]) -> None:
        if ops is not self.kernel.body or self.kernel.single:
            return super().region(ops)
        arrays = {
            op: {m.number: m for m in memories_in([op]) if m.space is Space.PRIVATE} for op in ops
        }
        last_use = {number: op for op in ops for number in arrays[op]}
        for op in ops:
            for number, memory in arrays[op].items():
                if number not in self._borrowed:
                    self.b.location = memory.location
                    width = max((self._sizes.copies[number] - 1).bit_length(), 1)
                    self._borrowed[number] = self.b.make(Kind.BORROW, width, (), number)
                    self._borrowed[number].name = f"copy of {memory.name}"
            self.visit(op)
            for number in (number for number in arrays[op] if last_use[number] is op):
                self.b.make(Kind.GIVE_BACK, 0, (self._borrowed[number],), number)

    def op(self, op: Op) -> Op:
        memory: Memory | None = op.detail.memory if op.kind in ACCESSES else None
        if memory is None:
            return super().op(op)
        copy = self._borrowed.get(memory.number) or self.b.const(0, 0)
        if memory.space is Space.LOCAL and self._sizes.groups:
            copy = self.b.outermost(Kind.HEAD, (self._sizes.groups - 1).bit_length(), "copy")
            copy.name = "copy of local memory" if copy.width else ""
        return self.b.make(op.kind, op.width, [*map(self.value, op.args), copy], op.detail)
