"""Whether the order of two accesses, channel operations or fences matters."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from ndpipe.frontend.llvm import Space
from ndpipe.ir import (
    Access,
    Atomic,
    Fence,
    Kernel,
    Load,
    Loop,
    Memory,
    Op,
    Receive,
    Scope,
    Send,
    Store,
    Transfer,
    every,
    is_global,
    walk,
)
from ndpipe.passes.analyses.alias import Aliases

UNKNOWN = 0
"""In place of a dependence's distance: it may join any two iterations."""

_COMMUTING = {"add": "add", "sub": "add"} | {
    name: name for name in ("min", "max", "umin", "umax", "and", "or", "xor")
}
"""Atomics of one family leave the same value in any order."""


def same_end(a: Op, b: Op) -> bool:

    return (
        type(a) is type(b)
        and isinstance(a, Transfer)
        and isinstance(b, Transfer)
        and a.channel == b.channel
    )


def is_visible(op: Op) -> bool:
    """Whether another kernel, or the host, can see that it has happened."""
    return isinstance(op, Transfer) or (is_global(op) and (isinstance(op, Store) or op.volatile))


def fenced(fence: Fence, op: Op) -> bool:
    """A channel write may announce global stores, so a global fence orders channels too."""
    match op:
        case Fence():
            return bool(fence.scope & op.scope)
        case Access(memory=None):
            return Scope.GLOBAL in fence.scope
        case Access(memory=Memory(space=space)):
            return Scope.LOCAL in fence.scope and space is Space.LOCAL
        case _:
            return bool(fence.scope & (Scope.CHANNEL | Scope.GLOBAL))


def rival_pairs(steps: Mapping[Op, Sequence[Op]]) -> list[tuple[Op, Op]]:
    """In program order, at least the pairs of steps whose operations can conflict.

    Plain accesses can only in one memory, and only with a store, which leaves out most pairs.
    """
    order = list(steps)
    signals: list[int] = []
    users: dict[tuple[Memory | None, bool], list[int]] = defaultdict(list)
    pairs: list[tuple[int, int]] = []
    for k, ops in enumerate(steps.values()):
        if any(not isinstance(op, Access) or op.volatile for op in ops):
            pairs += ((earlier, k) for earlier in range(k))
            signals.append(k)
            continue
        uses = {(op.memory, isinstance(op, Store)) for op in ops if isinstance(op, Access)}
        rivals = set(signals)
        for memory, stores in uses:
            rivals.update(users[memory, True])
            rivals.update(users[memory, False] if stores else ())
        pairs += ((earlier, k) for earlier in rivals)
        for use in uses:
            users[use].append(k)
    return [(order[first], order[second]) for first, second in sorted(pairs)]


class Conflicts:
    """Answers for pairs of one kernel's operations, each given in program order."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel, self._aliases = kernel, Aliases(kernel)
        self._signalling = kernel.signalling
        sends = every(Send, kernel.body)
        self._announces = any(op.channel in kernel.signalling for op in sends)
        self._read = {arg for op in walk(kernel.body) for arg in op.args if isinstance(arg, Atomic)}
        self._single = kernel.single

    def in_one_iteration(self, first: Op, second: Op) -> bool:
        """Whether `second` must wait until `first` is complete."""
        if isinstance(first, Fence):
            return fenced(first, second)
        if isinstance(second, Fence):
            return fenced(second, first)
        if isinstance(first, Receive) and not isinstance(second, Receive) and is_visible(second):
            return True  # What it receives may be a signal to go on.
        if self._independent(first, second) and first.location == second.location:
            return False  # They are lanes or unrolled copies of one call.
        return self._meet(first, second, self._aliases.in_one_iteration)

    def across_a_barrier(self, first: Op, second: Op) -> bool:
        if isinstance(first, Fence) or isinstance(second, Fence | Send):
            return True
        return self._meet(first, second, self._aliases.ever)

    def carried(self, older: Op, newer: Op, loop: Loop, *, trusting: bool) -> int | None:
        """The fewest iterations by which `newer` can follow `older` and meet it; None for never."""
        if isinstance(older, Fence) or isinstance(newer, Fence):
            return None
        if self._independent(older, newer) or not self._meet(
            older, newer, self._aliases.in_one_item
        ):
            return None
        if not (isinstance(older, Access) and isinstance(newer, Access)) or older.volatile:
            return UNKNOWN
        if isinstance(newer, Load) and newer.opening == loop.number:
            return None
        if older.memory and older.memory.distance:
            return older.memory.distance
        distance = _affine_distance(self._kernel, older, newer, loop)
        promised = promise(older, newer, loop) if trusting else UNKNOWN
        return None if distance is None or promised is None else max(distance, promised)

    def _independent(self, first: Op, second: Op) -> bool:
        """Whether two atomics are different work-items', or only tally what nothing here reads."""
        if not (isinstance(first, Atomic) and isinstance(second, Atomic)):
            return False

        if None not in (first.owner, second.owner) and first.owner != second.owner:
            return True
        if not {first.function, second.function} <= _COMMUTING.keys() or self._read & {
            first,
            second,
        }:
            return False
        alike = (_COMMUTING[first.function], first.size) == (
            _COMMUTING[second.function],
            second.size,
        )
        return alike or not self._aliases.ever(first, second)

    def _meet(self, first: Op, second: Op, overlap: Callable[[Access, Access], bool]) -> bool:
        if isinstance(first, Access) and isinstance(second, Access):
            unseen = self._single and (first.memory or second.memory)
            if first.volatile and second.volatile and not unseen:
                return True
            return (isinstance(first, Store) or isinstance(second, Store)) and overlap(
                first, second
            )
        if isinstance(first, Transfer) and isinstance(second, Transfer):
            # A kernel that polls a channel of its own must find there what it has written.
            polled = not (first.blocking and second.blocking)
            return first.channel == second.channel and (same_end(first, second) or polled)
        if isinstance(second, Send) and is_global(first):
            announced = isinstance(first, Store) and second.channel in self._signalling
            return announced or first.volatile
        if not isinstance(first, Receive) or not is_global(second):
            return False
        # A kernel that announces its stores may be told in reply that it can overwrite them.
        return second.volatile or (self._announces and isinstance(second, Store))


def promise(older: Op, newer: Op, loop: Loop) -> int | None:
    """The least distance that `#pragma ivdep` promises; None if it promises no dependence."""
    if not (isinstance(older, Access) and isinstance(newer, Access)):
        return UNKNOWN
    memory = older.memory or older.spilled
    if memory and memory.space is Space.PRIVATE and memory.number not in loop.hints.outliving:
        return UNKNOWN
    distances = [
        distance
        for name, distance in loop.hints.ivdep
        if not name or frozenset({name}) in (_names(older), _names(newer))
    ]
    return None if None in distances else max(filter(None, distances), default=UNKNOWN)


def _names(access: Access) -> frozenset[str] | None:
    memory = access.memory or access.spilled
    return frozenset({memory.name}) if memory else access.buffers


def _affine_distance(kernel: Kernel, older: Access, newer: Access, loop: Loop) -> int | None:
    """The least distance at which two accesses with one base and stride overlap; None for never."""
    stride = kernel.address(newer).strides.get(loop.number)
    old, new = kernel.address(older).place, kernel.address(newer).place
    if stride is None or old.base != new.base:
        return UNKNOWN
    # The newer address is `gap + distance * stride` past the older, modulo the address space.
    gap, modulus = new.offset - old.offset, old.modulus
    common = math.gcd(stride, modulus)
    period = modulus // common
    distances = [
        (overlap - gap) // common * pow(stride // common, -1, period) % period or period
        for overlap in range(1 - newer.bytes, older.bytes)
        if (overlap - gap) % common == 0
    ]
    if older.memory is None:  # No buffer reaches round the address space.
        distances = [distance for distance in distances if distance * abs(stride) < modulus // 2]
    return min(distances, default=None)
