"""Keeps in registers a private variable that one region reaches only at constant addresses.

LLVM does this for most, but leaves in memory the bytes of a struct that are only copied.
"""

from __future__ import annotations

from collections import defaultdict

from ndpipe.frontend.llvm import Space
from ndpipe.ir import Access, Kernel, Loop, Memory, Op, Store, every
from ndpipe.ir.rewrite import Rewriter


def keep_in_registers(kernel: Kernel) -> Kernel:
    memories = _plain_memories(kernel)
    return _Registers(kernel, memories).run() if memories else kernel


def _plain_memories(kernel: Kernel) -> set[Memory]:
    loops = list(every(Loop, kernel.body))
    regions: dict[Memory, set[Loop | None]] = defaultdict(set)
    needed: set[Memory] = set()
    for loop in (None, *loops):
        for op in loop.body if loop else kernel.body:
            if not isinstance(op, Access) or not (memory := op.memory):
                continue
            if memory.space is Space.PRIVATE and not memory.attributes:
                regions[memory].add(loop)
                carried = loop and memory.number not in loop.hints.temporary
                if carried or op.address.constant is None:
                    needed.add(memory)
    return {memory for memory, found in regions.items() if len(found) == 1} - needed


class _Registers(Rewriter):
    def __init__(self, kernel: Kernel, memories: set[Memory]) -> None:
        super().__init__(kernel)
        self._bytes: dict[Memory, dict[int, Op]] = {memory: {} for memory in memories}

    def op(self, op: Op) -> Op:
        if not isinstance(op, Access) or op.memory not in self._bytes:
            return super().op(op)
        b, held = self.b, self._bytes[op.memory]
        places = range(op.address.ones, op.address.ones + op.bytes)
        if not isinstance(op, Store):
            return b.concat(held.get(place) or b.const(0, 8) for place in places)
        enable, data = self.value(op.enable), self.value(op.data)
        for place, byte in zip(places, b.split(data, len(places)), strict=True):
            # A byte that was never set may hold anything.
            held[place] = b.select(enable, byte, held[place]) if place in held else byte
        return b.const(0, 0)
