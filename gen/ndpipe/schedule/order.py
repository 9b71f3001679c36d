"""What must wait for what, so that memory sees each work-item's accesses in program order.

AXI orders nothing between two units, so whatever follows a global store that it might meet waits
for that store's write response. Barriers need no entries here: nothing moves across one.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations_with_replacement, product

from ndpipe.ir.alias import Aliases
from ndpipe.ir.ops import ACCESSES, Access, Kernel, Kind, Loop, Op, gathers_group, walk


class Order:
    def __init__(self, kernel: Kernel) -> None:
        self.after: dict[Op, list[Op]] = defaultdict(list)
        self.acknowledged: set[Op] = set()
        self._aliases = Aliases(kernel.signature)
        self._region(kernel.body, None)

    def _region(self, ops: Sequence[Op], loop: Loop | None) -> None:
        inside: dict[Op, list[Op]] = {}
        stretch: dict[Op, int] = {}
        gatherings = 0
        for op in ops:
            if op.kind is Kind.LOOP:
                self._region(op.detail.body, op.detail)
            if found := [o for o in walk([op]) if o.kind in ACCESSES or o.kind is Kind.FENCE]:
                inside[op], stretch[op] = found, gatherings + gathers_group(op)
            gatherings += 2 * gathers_group(op)
        resume = next((op for op in ops if op.kind is Kind.RESUME), None)
        for first, second in combinations_with_replacement(inside, 2):
            pairs = list(product(inside[first], inside[second]))
            if first is not second:
                apart = stretch[first] != stretch[second]
                meet = self._aliases.ever if apart else self._aliases.in_one_iteration
                if self._await(pairs, meet):
                    self.after[second].append(first)
            if loop is None or (first is second and first.kind is not Kind.LOOP):
                continue  # One unit keeps its own accesses in order.
            meet = self._aliases.ever if loop.grouped else self._aliases.in_one_item
            if self._await(pairs + [(b, a) for a, b in pairs], meet) and resume:
                self.after[resume] += [first, second]
        self._storage(ops, inside, resume)

    def _await(self, pairs: list[tuple[Op, Op]], meet: Callable[[Access, Access], bool]) -> bool:
        """Whether any second access must wait for its first."""
        clashing = [(first, second) for first, second in pairs if _clash(first, second, meet)]
        self.acknowledged.update(
            first
            for first, second in clashing
            if first is not second and first.kind is Kind.STORE and first.detail.memory is None
        )
        return bool(clashing)

    def _storage(self, ops: Sequence[Op], inside: dict[Op, list[Op]], resume: Op | None) -> None:
        """State is read, then written, then the loop resumes. A copy goes back when it is idle."""
        recalls = {op.detail: op for op in ops if op.kind is Kind.RECALL}
        for op in ops:
            if op.kind is Kind.KEEP and op.detail in recalls:
                self.after[op].append(recalls[op.detail])
                if resume:
                    self.after[resume].append(op)
            elif op.kind is Kind.GIVE_BACK:
                self.after[op] += [user for user in inside if op.detail in _memories(inside[user])]


def _clash(first: Op, second: Op, meet: Callable[[Access, Access], bool]) -> bool:
    if Kind.FENCE in (first.kind, second.kind):
        return True
    if first.detail.volatile and second.detail.volatile:
        return True
    return Kind.STORE in (first.kind, second.kind) and meet(first.detail, second.detail)


def _memories(ops: list[Op]) -> Iterator[int]:
    return (op.detail.memory.number for op in ops if op.kind in ACCESSES and op.detail.memory)
