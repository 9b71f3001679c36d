"""Whether two of a work-item's accesses can touch the same bytes, once addresses are analysed."""

from __future__ import annotations

from itertools import product

from ndpipe.frontend.llvm import Space
from ndpipe.ir import Access, Address, Kernel, Load, Loop, Op, Store, is_global, walk
from ndpipe.ir.bits import always_differ
from ndpipe.passes.analyses.alias import Aliases, one_target
from ndpipe.passes.analyses.meetings import (
    Condition,
    Inequality,
    Meeting,
    meet_across_iterations,
    meet_in_one_iteration,
)
from ndpipe.runtime.registers import DISJOINT

UNKNOWN = 0
"""In place of a dependence's distance: it may join any two iterations."""

_FAR = 16
"""Outer iterations that cover a trip to memory, if so many may overlap."""
_IF_ALIASED: Condition = frozenset({(Inequality(((DISJOINT, 8, -1),), 0),)})


class Dependences:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel, self._aliases = kernel, Aliases(kernel)

    def within(self, first: Access, second: Access) -> bool:
        """In one iteration of the innermost loop that the source has around both."""
        if not self._aliases.in_one_item(first, second):
            return False
        if first.memory and one_target(first, second) and _on_two_pages(first, second):
            return False
        places = self._kernel.address(first), self._kernel.address(second)
        if _opposite(*places):
            return not self._aliases.are_restricted(first)
        return not one_target(first, second) or meet_in_one_iteration(*places)

    def across(self, older: Access, newer: Access, loop: Loop) -> Meeting | None:
        """In different iterations of one run of a loop."""
        if not self._aliases.in_one_item(older, newer):
            return None
        places = self._kernel.address(older), self._kernel.address(newer)
        # A visitor comes before all of a run or after it, which is an order `within` an iteration.
        visiting = any(place.visits == loop.number for place in places)
        if visiting or (isinstance(newer, Load) and newer.opening == loop.number):
            return None
        if _opposite(*places, loop.number):
            return None if self._aliases.are_restricted(older) else Meeting(1, when=_IF_ALIASED)
        if not one_target(older, newer):
            named = older.buffers and newer.buffers and not older.buffers & newer.buffers
            return Meeting(1, when=_IF_ALIASED if named else None)
        return meet_across_iterations(*places, loop.number)

    def binds(self, older: Access, newer: Access, loop: Loop) -> bool:
        """Whether ordinary launches may have a dependence over only a few iterations."""
        stores = isinstance(older, Store) or isinstance(newer, Store)
        if not stores or promise(older, newer, loop) != UNKNOWN:
            return False
        meeting = self.across(older, newer, loop)
        return bool(meeting and not meeting.when and meeting.distance < _FAR)

    def is_free(self, loop: Loop) -> bool:
        """Whether global memory lets many of an outer loop's iterations overlap."""
        accesses = list(filter(is_global, walk(loop.body)))
        return not any(self.binds(a, b, loop) for a, b in product(accesses, repeat=2))


def _opposite(first: Address, second: Address, loop: int | None = None) -> bool:
    """Whether two accesses are to different arguments at any one time, or all through a loop."""
    a, b = first.swapped, second.swapped
    if not (a and b and a.pair == b.pair and a.side != b.side):
        return False
    return loop is None or (loop in first.iterations and a.depth < first.iterations[loop].depth)


def _on_two_pages(first: Access, second: Access) -> bool:
    """Whether a flag sends two on-chip accesses to opposite halves, as in a double buffer."""
    aligned = all(op.alignment >= op.bytes for op in (first, second))
    lowest = (max(first.bytes, second.bytes) - 1).bit_length()
    return aligned and always_differ(first.address, second.address, lowest)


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
