"""Whether two accesses may touch the same bytes."""

from __future__ import annotations

from ndpipe.ir import Access, Kernel

PRINTF_BUFFER = frozenset({"printf buffer"})
"""The `buffers` of an access that `printf` makes. No argument can have this name."""


class Aliases:
    def __init__(self, kernel: Kernel) -> None:

        self._restricted = frozenset(arg.name for arg in kernel.signature.args if arg.restrict)

    def ever(self, a: Access, b: Access) -> bool:
        """For any two work-items and iterations.

        Two arguments may be the same buffer, unless one of them is `restrict`.
        """
        if a.memory or b.memory:
            return a.memory is b.memory
        if a.spilled or b.spilled:
            return a.spilled is b.spilled
        if PRINTF_BUFFER in (a.buffers, b.buffers):
            # Each record has bytes of its own, so only the counter is ever touched twice.
            return a.buffers == b.buffers and a.volatile and b.volatile
        if a.buffers is None or b.buffers is None or a.buffers & b.buffers:
            return True
        return not (a.buffers <= self._restricted or b.buffers <= self._restricted)

    def are_restricted(self, op: Access) -> bool:
        """Whether the two arguments that an access may reach cannot overlap."""
        return not self._restricted.isdisjoint(op.buffers or ())

    def family(self, op: Access) -> object:
        """Equal only for global accesses that may alias, as all do whose pointers are plain."""
        plain = op.buffers and op.buffers != PRINTF_BUFFER and not op.buffers & self._restricted
        return op.spilled or (None if plain else op.buffers)

    def in_one_item(self, a: Access, b: Access) -> bool:
        """For one work-item, in any two iterations. SIMD lanes are different work-items."""
        return bool(a.owners & b.owners) and self.ever(a, b)


def one_target(a: Access, b: Access) -> bool:
    """Whether two accesses that may alias count their addresses from the same start."""
    return bool(a.memory or (a.buffers and len(a.buffers) == 1 and a.buffers == b.buffers))
