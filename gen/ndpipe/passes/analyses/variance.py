"""Which values may differ within a launch, within a group, or between SIMD lanes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container

from ndpipe.frontend.llvm import Space
from ndpipe.ir import (
    Access,
    Borrow,
    Carried,
    Effect,
    FirstLane,
    Head,
    Input,
    Kernel,
    Load,
    Loop,
    Op,
    Position,
    Recall,
    Result,
    RtlCall,
    ScratchBase,
    SignedLess,
    Transfer,
    UnsignedLess,
    conjuncts,
    every,
    inverse_of,
    polls,
    reads_memory,
    walk,
)
from ndpipe.passes.analyses.linear import FARTHEST, INDEX_BITS, Linearizer


def varying_in_launch(kernel: Kernel) -> set[Op]:
    sources = Effect | Head | Position | Carried | Borrow | ScratchBase
    return _spread(kernel, lambda op: isinstance(op, sources))


def varying_in_group(kernel: Kernel) -> set[Op]:
    """A load varies even from one address: another item may store there between two reads."""

    def is_source(op: Op) -> bool:
        if isinstance(op, Recall):
            return not op.cell.per_group
        if isinstance(op, Loop):
            return op.width > 0
        return reads_memory(op) or isinstance(
            op, Position | Borrow | ScratchBase | Transfer | RtlCall
        )

    return _spread(kernel, is_source)


def varying_in_lanes(kernel: Kernel) -> set[Op]:
    return {op for ops in varying_along_lanes(kernel).values() for op in ops}


def varying_along_lanes(kernel: Kernel) -> dict[str, set[Op]]:
    """For `lane` and for `row`, if the kernel has several of them."""
    shape = zip(("lane", "row"), kernel.signature.lane_shape, strict=True)
    return {field: _varying_along(kernel, field) for field, lanes in shape if lanes > 1}


def _varying_along(kernel: Kernel, field: str) -> set[Op]:
    """Lanes share a load from one address, so there its enable does not count."""

    def is_source(op: Op) -> bool:
        if isinstance(op, Access):
            memory = op.memory
            return op.volatile or (memory is not None and memory.space is Space.PRIVATE)
        return isinstance(op, RtlCall) or (isinstance(op, Position) and op.field == field)

    firsts = {op for op in every(FirstLane, kernel.body) if op.field == field}
    return _spread(kernel, is_source, through_enables=False, never=firsts)


def leading_lanes(kernel: Kernel) -> Callable[[Load], list[str]]:
    """For a load: the fields along which all lanes read one address, and the first does if any do.

    That is so under a test such as `get_global_id(0) < n`.
    """
    varying, linear = varying_along_lanes(kernel), Linearizer()
    largest: dict[type, int] = {Head: 1, Position: kernel.signature.simd}

    def is_id(op: Op) -> bool:
        form = linear.of(op)
        rising = (factor <= largest.get(type(x), 0) for x, factor in form.terms)
        return op.width >= INDEX_BITS and form.offset < FARTHEST and all(rising)

    def bounds_above(flag: Op, apart: set[Op]) -> bool:
        test = inverse_of(flag) or flag
        if not isinstance(test, SignedLess | UnsignedLess):
            return False
        low, high = test.args if test is flag else test.args[::-1]
        return is_id(low) and high not in apart

    return lambda load: [
        field
        for field, apart in varying.items()
        if load not in apart
        if all(bounds_above(flag, apart) for flag in conjuncts(load.enable) if flag in apart)
    ]


def varying_with(kernel: Kernel, sources: Container[Op]) -> set[Op]:
    return _spread(kernel, sources.__contains__)


def from_data(kernel: Kernel) -> set[Op]:
    """What depends on memory or a channel, and not on IDs, counters and arguments alone."""
    return _spread(kernel, lambda op: reads_memory(op) or isinstance(op, Transfer))


def from_outside(kernel: Kernel) -> set[Op]:
    """What constants, counters and private arrays do not settle, given how often each loop runs."""

    def is_source(op: Op) -> bool:
        if isinstance(op, Load) and op.memory:
            return op.memory.space is Space.LOCAL
        return isinstance(op, Access | Transfer | Input | Head | Position | ScratchBase)

    return _spread(kernel, is_source, through_enables=False, through_exits=False)


def from_volatile(kernel: Kernel) -> set[Op]:
    return _spread(kernel, polls)


def _spread(
    kernel: Kernel,
    is_source: Callable[[Op], bool],
    *,
    through_enables: bool = True,
    through_exits: bool = True,
    never: Container[Op] = (),
) -> set[Op]:
    users: dict[Op, list[Op]] = defaultdict(list)
    pending: list[Op] = []
    for op in walk([*kernel.setup, *kernel.body]):
        for arg in op.args if through_enables or not isinstance(op, Load) else [op.address]:
            users[arg].append(op)
        if isinstance(op, Result) and through_exits:
            users[op.loop.again].append(op)
        if isinstance(op, Loop):
            for carried, value in op.next.items():
                users[value].append(carried)
        if is_source(op):
            pending.append(op)
    varying: set[Op] = set()
    while pending:
        op = pending.pop()
        if op not in varying and op not in never:
            varying.add(op)
            pending += users[op]
    return varying
