"""How much a kernel's hardware holds at once."""

from __future__ import annotations

from dataclasses import dataclass

from ndpipe.ir import Loop


@dataclass(frozen=True)
class Sizes:
    groups: int | None
    """Work-groups in one compute unit; None where nothing is kept for each group."""
    slots: dict[int, int]
    """Contexts in each loop, by the loop's number. In a loop with a barrier, each is a group."""
    copies: dict[int, int]
    """Of each private array, by its memory's number, and of the spilled ones, by `SCRATCH_POOL`."""
    speculative: frozenset[int] = frozenset()
    """The loops that start an iteration before the exit test of the last one is known."""

    counted: frozenset[int] = frozenset()
    """The loops whose control counts their trips, and runs one context after another."""

    def in_registers(self, loop: Loop) -> bool:
        """Whether a loop has only one context to keep values for."""
        return self.slots[loop.number] == 1 and not loop.grouped
