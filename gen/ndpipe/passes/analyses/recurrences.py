"""The operations of a loop whose values wait for their own from earlier iterations."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from ndpipe.ir import (
    Carried,
    Convert,
    Divide,
    Effect,
    FloatAdd,
    FloatCompare,
    FloatDiv,
    FloatMul,
    FloatSqrt,
    FloatSum,
    Kernel,
    Load,
    Loop,
    Mul,
    Op,
    Operator,
    Result,
    Select,
    Store,
    Wiring,
    every,
    uses,
)
from ndpipe.ir.graph import cycles
from ndpipe.passes.analyses.delays import logic_delay
from ndpipe.target import Fabric

_OPERATORS = (
    FloatSum,
    FloatAdd,
    FloatMul,
    FloatDiv,
    FloatSqrt,
    FloatCompare,
    Convert,
    Mul,
    Divide,
    Operator,
)


def is_slow(op: Op) -> bool:
    """Whether it takes whole cycles, as plain logic does not."""
    return isinstance(op, _OPERATORS)


class Cycle:
    """Operations that all wait for one another, in program order."""

    def __init__(self, ops: Iterable[Op]) -> None:
        self._ops = dict.fromkeys(ops)

    def __contains__(self, op: object) -> bool:
        return op in self._ops

    def __iter__(self) -> Iterator[Op]:
        return iter(self._ops)

    def leading_to(self, wanted: Callable[[Op], bool]) -> list[Op]:
        """Those that are `wanted`, and those that they use within an iteration."""
        needed = set(filter(wanted, self))
        for op in reversed(self._ops):
            if op in needed:
                needed.update(op.args)
        return [op for op in self if op in needed]


def recurrences(loop: Loop, *, through_arrays: bool = False) -> list[Cycle]:
    """Each after all that it waits for. An inner loop counts as one operation. `through_arrays`,
    a load from on-chip memory is taken to wait for each of the loop's stores to that memory."""
    stores = [op for op in loop.body if through_arrays and isinstance(op, Store) and op.memory]

    def before(op: Op) -> Iterable[Op]:
        match op:
            case Carried():
                return [loop.next[op]]
            case Result():
                return [op.loop]
            case Load():
                return [*op.args, *(store for store in stores if store.memory is op.memory)]
            case _:
                return uses(op) if isinstance(op, Loop) else op.args

    return [Cycle(found) for found in cycles(loop.body, before) if len(found) > 1]


def awaited(kernel: Kernel) -> set[Op]:
    """Those whose latency may set a loop's pace, as no other work-items fill it."""
    loops = (loop for loop in every(Loop, kernel.body) if kernel.streams(loop))
    return {op for loop in loops for each in recurrences(loop, through_arrays=True) for op in each}


def long_logic(kernel: Kernel, fabric: Fabric) -> Iterator[tuple[Loop, Cycle, dict[Op, int]]]:
    """The recurrences of plain logic that overrun a stage, and when in it each value is ready."""
    for loop in (loop for loop in every(Loop, kernel.body) if kernel.streams(loop)):
        for cycle in recurrences(loop):
            if any(is_slow(op) or isinstance(op, Effect) for op in cycle):
                continue
            ready = ready_times(cycle, fabric)
            if max(ready.values()) > fabric.stage_length:
                yield loop, cycle, ready


def ready_times(cycle: Cycle, fabric: Fabric) -> dict[Op, int]:
    """For a recurrence of plain logic."""
    ready: dict[Op, int] = {}
    for op in cycle:
        # A carried value is chosen between its first value and its later ones.
        chosen = Select(op, op, op) if isinstance(op, Carried) else op
        own = 0 if isinstance(op, Wiring) else logic_delay(chosen, fabric.delays)
        ready[op] = own + max((ready.get(arg, 0) for arg in op.args), default=0)
    return ready
