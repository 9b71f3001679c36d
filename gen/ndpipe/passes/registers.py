"""Keeps in registers a private variable that one region reaches only at constant addresses.

LLVM does this for most, but leaves in memory the bytes of a struct that are only copied.
"""

from __future__ import annotations

from collections import defaultdict

from ndpipe.frontend.llvm import Space
from ndpipe.ir.ops import ACCESSES, Kernel, Kind, Loop, Memory, Op, walk
from ndpipe.ir.rewrite import Rewriter


def keep_in_registers(kernel: Kernel) -> Kernel:
    memories = _plain_memories(kernel)
    return _Registers(kernel, memories).run() if memories else kernel


def _plain_memories(kernel: Kernel) -> set[Memory]:
    loops: list[Loop] = [op.detail for op in walk(kernel.body) if op.kind is Kind.LOOP]
    regions: dict[Memory, set[Loop | None]] = defaultdict(set)
    needed: set[Memory] = set()
    for loop in (None, *loops):
        for op in loop.body if loop else kernel.body:
            memory = op.detail.memory if op.kind in ACCESSES else None
            if memory and memory.space is Space.PRIVATE and not memory.attributes:
                regions[memory].add(loop)
                carried = loop and memory.number not in loop.hints.temporary
                if carried or op.args[0].constant is None:
                    needed.add(memory)
    return {memory for memory, found in regions.items() if len(found) == 1} - needed


class _Registers(Rewriter):
    def __init__(self, kernel: Kernel, memories: set[Memory]) -> None:
        super().__init__(kernel)
        self._bytes: dict[Memory, dict[int, Op]] = {memory: {} for memory in memories}

    def op(self, op: Op) -> Op:
        if op.kind not in ACCESSES or op.detail.memory not in self._bytes:
            return super().op(op)
        b, held = self.b, self._bytes[op.detail.memory]
        places = range(op.args[0].detail, op.args[0].detail + op.detail.bytes)
        if op.kind is Kind.LOAD:
            return b.concat(held.get(place) or b.const(0, 8) for place in places)
        enable, data = map(self.value, op.args[1:])
        for place, byte in zip(places, b.split(data, len(places)), strict=True):
            # A byte that was never set may hold anything.
            held[place] = b.select(enable, byte, held[place]) if place in held else byte
        return b.const(0, 0)
