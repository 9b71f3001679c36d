"""Searches of the graph that a region's operations form."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from ndpipe.ir import Op

Edges = Callable[[Op], Iterable[Op]]


def descendants(ops: Sequence[Op], before: Edges, starts: Iterable[Op]) -> set[Op]:
    """`starts` and all that waits for them. Each of `ops` comes after what it waits for."""
    found = set(starts)
    for op in ops:
        if not found.isdisjoint(before(op)):
            found.add(op)
    return found


def postorder(ops: Sequence[Op], edges: Edges, among: set[Op]) -> list[Op]:
    """What `ops` reach within `among`, each after all that it reaches. Takes them out of it."""
    order: list[Op] = []
    for root in ops:
        stack = [(root, iter(edges(root)))] if root in among else []
        among.discard(root)
        while stack:
            onward = next((op for op in stack[-1][1] if op in among), None)
            if onward is None:
                order.append(stack.pop()[0])
            else:
                among.remove(onward)
                stack.append((onward, iter(edges(onward))))
    return order


def cycles(ops: Sequence[Op], before: Edges) -> list[list[Op]]:
    """`ops` in sets that share a cycle. A set keeps their order, and follows all that it awaits."""
    after: dict[Op, list[Op]] = {op: [] for op in ops}
    for op in ops:
        for earlier in before(op):
            after.get(earlier, []).append(op)
    rank = {op: k for k, op in enumerate(ops)}
    unplaced = set(ops)
    latest_first = reversed(postorder(ops, before, set(ops)))
    found = [postorder([op], after.__getitem__, unplaced) for op in latest_first]
    return [sorted(cycle, key=rank.__getitem__) for cycle in reversed(found) if cycle]
