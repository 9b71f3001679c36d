"""Removes what cannot affect global memory. A loop always stays, as it might not end."""

from __future__ import annotations

from collections import defaultdict

from ndpipe.ir.ops import (
    ACCESSES,
    EFFECTS,
    TRANSFERS,
    Kernel,
    Kind,
    Memory,
    Op,
    is_atomic,
    reads_memory,
    walk,
)
from ndpipe.ir.rewrite import Rewriter


def remove_dead(kernel: Kernel) -> Kernel:
    """Copying simplifies, which may leave more behind, so this repeats until nothing goes."""
    while True:
        sweep = _Sweep(kernel)
        if sweep.live.issuperset(walk(kernel.body)) and not sweep.replaced:
            return kernel
        kernel = sweep.run()


def _is_off(op: Op) -> bool:
    if op.kind in TRANSFERS:
        return op.args[0].constant == 0
    return op.kind in ACCESSES and op.args[1].constant == 0


class _Sweep(Rewriter):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        ops = list(walk(kernel.body))
        self._next = {c: v for op in ops if op.kind is Kind.LOOP for c, v in op.detail.next.items()}
        self._stores: dict[Memory | None, list[Op]] = defaultdict(list)
        for op in ops:
            if op.kind is Kind.STORE and not _is_off(op):
                self._stores[op.detail.memory].append(op)
        self.live = self._mark([op for op in ops if self._matters(op)])
        self.replaced = {op for op in self.live if self._is_blank(op) or self._is_steady(op)}

    def _matters(self, op: Op) -> bool:
        if op.kind not in ACCESSES:
            return op.kind in EFFECTS and not _is_off(op)
        visible = op.detail.volatile or op.kind is Kind.STORE
        return visible and op.detail.memory is None and not _is_off(op)

    def _mark(self, pending: list[Op]) -> set[Op]:
        live: set[Op] = set()
        unread = {memory: stores for memory, stores in self._stores.items() if memory}
        while pending:
            if (op := pending.pop()) in live:
                continue
            live.add(op)
            pending += op.args
            if op.kind is Kind.CARRIED:
                pending.append(self._next[op])
            elif op.kind is Kind.LOOP:
                pending.append(op.detail.again)
            elif reads_memory(op) and not _is_off(op):
                pending += unread.pop(op.detail.memory, [])
        return live

    def _is_blank(self, op: Op) -> bool:
        """An operation that never happens, or a load that reads a RAM which nothing writes."""
        if op.kind is not Kind.LOAD:
            return (op.kind in TRANSFERS or is_atomic(op)) and _is_off(op)
        memory: Memory | None = op.detail.memory
        unwritten = memory is not None and memory.contents is None and not self._stores.get(memory)
        return unwritten or _is_off(op)

    def _is_steady(self, op: Op) -> bool:
        return op.kind is Kind.CARRIED and self._next[op] in (op, op.args[0])

    def visit(self, op: Op) -> None:
        if op in self.live:
            super().visit(op)

    def op(self, op: Op) -> Op:
        if op not in self.replaced:
            return super().op(op)
        return self.value(op.args[0]) if op.kind is Kind.CARRIED else self.b.const(0, op.width)

    def still_carried(self, carried: Op) -> bool:
        return carried in self.live and carried not in self.replaced
