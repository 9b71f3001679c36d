"""Whether the order of two accesses, channel operations or fences matters."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from ndpipe.frontend.llvm import Space
from ndpipe.ir import (
    Access,
    Address,
    Atomic,
    Fence,
    Kernel,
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
from ndpipe.passes.analyses.alias import Aliases, one_target
from ndpipe.passes.analyses.dependences import UNKNOWN, Dependences, promise
from ndpipe.passes.analyses.meetings import Meeting, meet_across_runs
from ndpipe.schedule.constraints import Dependence

_LONGEST_ON_CHIP = 16
"""Iterations that cover an access to on-chip memory and the arithmetic beside it."""
GLOBAL_ROUND_TRIP = 200
"""About the cycles that a streaming load and then an acknowledged store take."""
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
        self._dependences = Dependences(kernel)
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
        return self._meet(first, second, self._dependences.within)

    def across_a_barrier(self, first: Op, second: Op) -> bool:
        if isinstance(first, Fence) or isinstance(second, Fence | Send):
            return True
        return self._meet(first, second, self._aliases.ever)

    def carried(self, older: Op, newer: Op, loop: Loop, *, trusting: bool) -> Dependence | None:
        """How `newer` can meet the `older` of an earlier iteration; None if it never can."""
        if isinstance(older, Fence) or isinstance(newer, Fence) or self._independent(older, newer):
            return None
        if not self._meet(older, newer, self._aliases.in_one_item):
            return None
        if not (isinstance(older, Access) and isinstance(newer, Access)):
            return Dependence(older, newer, UNKNOWN)
        if self._may_signal(older, newer):
            return Dependence(older, newer, UNKNOWN, signals=True)
        stores = isinstance(older, Store) or isinstance(newer, Store)
        if not (stores and self._aliases.in_one_item(older, newer)):
            return None
        if older.memory and older.memory.distance:
            return Dependence(older, newer, older.memory.distance)
        if (rotation := self._kernel.rotation(older)) and rotation.loop == loop.number:
            return Dependence(older, newer, rotation.copies)
        promised = promise(older, newer, loop) if trusting else UNKNOWN
        if promised is None or not (meeting := self._dependences.across(older, newer, loop)):
            return None
        return Dependence(older, newer, max(_usable(meeting, older), promised), meeting.when)

    def across_runs(self, d: Dependence, loop: Loop) -> int:
        """The distance of one of the loop's dependences in the inner loop that holds both ends."""
        older, newer = d.older, d.newer
        if not (isinstance(older, Access) and isinstance(newer, Access)) or d.signals:
            return UNKNOWN
        if older.memory and older.memory.distance:
            return older.memory.distance
        if not one_target(older, newer):
            return UNKNOWN
        places = self._kernel.address(older), self._kernel.address(newer)
        meeting = meet_across_runs(*places, loop.number)
        # It is the distance of the shortest run, and to keep to that would slow them all.
        left = places[0].remaining
        alike = left and set(left[0].symbols) <= {list(places[0].iterations.values())[-1]}
        return _usable(meeting._replace(regular=meeting.regular and bool(alike)), older)

    def _may_signal(self, older: Access, newer: Access) -> bool:
        """Whether two volatile accesses keep their order from one iteration to the next.

        They do unless both move on through memory, as data does and a flag does not.
        """
        unseen = self._single and (older.memory or newer.memory)
        if unseen or not (older.volatile and newer.volatile):
            return False
        return not all(_moves_on(op, self._kernel.address(op)) for op in (older, newer))

    def _independent(self, first: Op, second: Op) -> bool:
        """Whether two atomics are different work-items', or only tally what nothing here reads."""
        if not (isinstance(first, Atomic) and isinstance(second, Atomic)):
            return False

        if not first.owners & second.owners:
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


def _moves_on(op: Access, address: Address) -> bool:
    own = list(address.iterations)[-1:]
    return not isinstance(op, Atomic) and any(address.strides.get(loop) != 0 for loop in own)


def _usable(meeting: Meeting, access: Access) -> int:
    """A distance that is only a lower bound is worth keeping to if that costs nothing."""
    free = meeting.distance >= (_LONGEST_ON_CHIP if access.memory else GLOBAL_ROUND_TRIP)
    return meeting.distance if meeting.regular or free else UNKNOWN
