"""The bits of each value that can vary, and the bits that anything looks at, across loops."""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from ndpipe.ir import (
    Add,
    Bitwise,
    Carried,
    Comparison,
    Effect,
    Kernel,
    Loop,
    Mul,
    Op,
    Result,
    Select,
    ShiftLeft,
    SignedLess,
    Sub,
    UnsignedLess,
    Wiring,
    conjuncts,
    every,
    walk,
)
from ndpipe.ir.bits import Known, known_bits, low_mask, trailing_ones, wired_from

_PATIENCE = 3
"""A counter loses one known bit a round. After this many rounds it loses all its high ones."""


def find_known(kernel: Kernel) -> dict[Op, Known]:
    """Assumes that each carried value stays as it starts, then gives up what its loop changes."""
    return _Assumptions(kernel).settle()


class _Assumptions:
    """A shift register takes a round for each place, so a round revisits only what has changed."""

    def __init__(self, kernel: Kernel) -> None:
        self._ops = list(walk(kernel.body))
        loops = list(every(Loop, kernel.body))
        self._next = {carried: value for loop in loops for carried, value in loop.next.items()}
        self._bounded = {c: zeros for loop in loops for c, zeros in _beyond_reach(loop)}
        self._known: dict[Op, Known] = {}
        self._later: dict[Op, Known] = defaultdict(lambda: (-1, -1))
        """What is still assumed of each carried value after its first iteration."""
        self._users: dict[Op, list[int]] = defaultdict(list)
        self._place = {op: place for place, op in enumerate(self._ops)}
        for op, place in self._place.items():
            for arg in op.args:
                self._users[arg].append(place)

    def settle(self) -> dict[Op, Known]:
        resting_on: dict[Op, list[Carried]] = defaultdict(list)
        for carried, value in self._next.items():
            resting_on[carried].append(carried)
            resting_on[value].append(carried)
        setbacks = Counter[Op]()
        stale: list[Op] = self._ops
        while stale:
            doubted = {carried for op in self._update(stale) for carried in resting_on[op]}
            stale = []
            for carried in doubted:
                (zeros, ones), following = self._known[carried], self._known[self._next[carried]]
                kept = zeros & (following[0] | self._bounded[carried]), ones & following[1]
                if kept != (zeros, ones):
                    stale.append(carried)
                    setbacks[carried] += 1
                    low = low_mask(trailing_ones(kept[0] | kept[1]))
                    trust = [-1, low, 0][min(setbacks[carried] // _PATIENCE, 2)]
                    self._later[carried] = kept[0] & trust, kept[1] & trust
        return self._known

    def _update(self, stale: list[Op]) -> Iterator[Op]:
        """Works these out again, and in program order all that follows. Gives what has changed."""
        queued = {self._place[op] for op in stale}
        pending = sorted(queued)
        while pending:
            op = self._ops[heapq.heappop(pending)]
            if (known := self._of(op)) != self._known.get(op):
                self._known[op] = known
                yield op
                for user in self._users[op]:
                    if user not in queued:
                        queued.add(user)
                        heapq.heappush(pending, user)

    def _of(self, op: Op) -> Known:
        if not isinstance(op, Carried):
            return known_bits(op, self._known.__getitem__)
        (zeros, ones), (still_zeros, still_ones) = self._known[op.initial], self._later[op]
        return zeros & still_zeros | self._bounded[op], ones & still_ones


def _beyond_reach(loop: Loop) -> Iterator[tuple[Carried, int]]:
    """Each carried value, with the bits that the loop's exit test keeps clear."""
    comparisons = [
        test for test in conjuncts(loop.again) if isinstance(test, UnsignedLess | SignedLess)
    ]
    for carried, following in loop.next.items():
        yield carried, carried.mask & ~_reach(carried, following, comparisons)


def _reach(carried: Carried, following: Op, comparisons: Sequence[Comparison]) -> int:
    """The low bits that a counter needs, if the loop goes on only while it is below a bound."""
    for test in comparisons:
        if test.a is following:
            most = max(carried.initial.most, test.b.most - 1)
            step = following.b if isinstance(following, Add) and following.a is carried else None
            never_negative = step and most + step.most <= carried.mask >> 1
            if isinstance(test, UnsignedLess) or never_negative:
                return low_mask(most.bit_length())
    return carried.mask


def find_used(kernel: Kernel) -> dict[Op, int]:
    used: dict[Op, int] = defaultdict(int)
    following: dict[Carried, Op] = {}
    pending: list[tuple[Op, int]] = []
    for op in walk(kernel.body):
        if isinstance(op, Loop):
            following |= op.next
            pending.append((op.again, 1))
        if isinstance(op, Effect):
            pending += [(arg, arg.mask) for arg in op.args]
    while pending:
        op, mask = pending.pop()
        if mask & ~used[op]:
            used[op] |= mask
            pending += _needs(op, used[op])
            if isinstance(op, Carried):
                pending.append((following[op], used[op]))
    return used


def _needs(op: Op, mask: int) -> Iterator[tuple[Op, int]]:
    """The bits of each argument that the bits in `mask` depend on."""
    if isinstance(op, Wiring):
        yield from wired_from(op, mask)
        return
    up_to = low_mask(mask.bit_length())
    match op:
        case Bitwise() | Carried() | Result():
            masks = [mask, mask]
        case Select():
            masks = [1, mask, mask]
        case Add() | Sub() | Mul():
            masks = [up_to, up_to]
        case ShiftLeft():
            masks = [up_to, -1]
        case _:
            masks = [-1] * len(op.args)
    yield from ((arg, bits & arg.mask) for arg, bits in zip(op.args, masks, strict=False))
