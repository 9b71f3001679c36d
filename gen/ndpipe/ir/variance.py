"""Which values may differ within a launch, within a group, or between SIMD lanes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable

from ndpipe.frontend.llvm import Space
from ndpipe.ir.ops import EFFECTS, TRANSFERS, Kernel, Kind, Op, polls, reads_memory, walk


def varying_in_launch(kernel: Kernel) -> set[Op]:
    sources = EFFECTS | {Kind.HEAD, Kind.POSITION, Kind.CARRIED, Kind.BORROW}
    return _spread(kernel, lambda op: op.kind in sources)


def varying_in_group(kernel: Kernel) -> set[Op]:
    """A load varies even from one address: another item may store there between two reads."""

    def is_source(op: Op) -> bool:
        if op.kind is Kind.RECALL:
            return not op.detail.per_group
        if op.kind is Kind.LOOP:
            return op.width > 0
        return reads_memory(op) or op.kind in (Kind.POSITION, Kind.BORROW, *TRANSFERS)

    return _spread(kernel, is_source)


def varying_in_lanes(kernel: Kernel) -> set[Op]:
    """Lanes share a load from one address, so there its enable does not count."""

    def is_source(op: Op) -> bool:
        if op.kind in (Kind.LOAD, Kind.STORE):
            memory = op.detail.memory
            return op.detail.volatile or (memory is not None and memory.space is Space.PRIVATE)
        return op.kind is Kind.POSITION and op.detail.field == "lane"

    return _spread(kernel, is_source, through_enables=False)


def from_volatile(kernel: Kernel) -> set[Op]:
    return _spread(kernel, polls)


def _spread(
    kernel: Kernel, is_source: Callable[[Op], bool], *, through_enables: bool = True
) -> set[Op]:
    users: dict[Op, list[Op]] = defaultdict(list)
    pending: list[Op] = []
    for op in walk([*kernel.setup, *kernel.body]):
        for arg in op.args if through_enables or op.kind is not Kind.LOAD else op.args[:1]:
            users[arg].append(op)
        if op.kind is Kind.RESULT:
            users[op.args[0].detail.again].append(op)
        if op.kind is Kind.LOOP:
            for carried, value in op.detail.next.items():
                users[value].append(carried)
        if is_source(op):
            pending.append(op)
    varying: set[Op] = set()
    while pending:
        op = pending.pop()
        if op not in varying:
            varying.add(op)
            pending += users[op]
    return varying
