"""Removes what cannot affect global memory. A loop always stays, as it might not end."""

from __future__ import annotations

from collections import defaultdict

from ndpipe.ir import (
    Access,
    Atomic,
    Carried,
    Effect,
    Kernel,
    Load,
    Loop,
    Memory,
    Op,
    Store,
    Transfer,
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
    return isinstance(op, Access | Transfer) and op.enable.constant == 0


class _Sweep(Rewriter):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        ops = list(walk(kernel.body))
        self._next = {c: v for op in ops if isinstance(op, Loop) for c, v in op.next.items()}
        self._stores: dict[Memory | None, list[Op]] = defaultdict(list)
        for op in ops:
            if isinstance(op, Store) and not _is_off(op):
                self._stores[op.memory].append(op)
        self.live = self._mark([op for op in ops if self._matters(op)])
        self.replaced = {op for op in self.live if self._is_blank(op) or self._never_changes(op)}

    def _matters(self, op: Op) -> bool:
        if not isinstance(op, Access):
            return isinstance(op, Effect) and not _is_off(op)
        visible = op.volatile or isinstance(op, Store)
        return visible and op.memory is None and not _is_off(op)

    def _mark(self, pending: list[Op]) -> set[Op]:
        live: set[Op] = set()
        unread = {memory: stores for memory, stores in self._stores.items() if memory}
        while pending:
            if (op := pending.pop()) in live:
                continue
            live.add(op)
            pending += op.args
            if isinstance(op, Carried):
                pending.append(self._next[op])
            elif isinstance(op, Loop):
                pending += filter(None, [op.again, op.going])
            elif reads_memory(op) and op.memory and not _is_off(op):
                pending += unread.pop(op.memory, [])
        return live

    def _is_blank(self, op: Op) -> bool:
        """An operation that never happens, or a load that reads a RAM which nothing writes."""
        if not isinstance(op, Load):
            return (isinstance(op, Transfer | Atomic)) and _is_off(op)
        memory: Memory | None = op.memory
        unwritten = memory is not None and memory.contents is None and not self._stores.get(memory)
        return unwritten or _is_off(op)

    def _never_changes(self, op: Op) -> bool:
        return isinstance(op, Carried) and self._next[op] in (op, op.initial)

    def visit(self, op: Op) -> None:
        if op in self.live:
            super().visit(op)

    def op(self, op: Op) -> Op:
        if op not in self.replaced:
            return super().op(op)
        return self.value(op.initial) if isinstance(op, Carried) else self.b.const(0, op.width)

    def still_carried(self, carried: Op) -> bool:
        return carried in self.live and carried not in self.replaced
