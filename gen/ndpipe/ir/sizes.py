"""How much a kernel's hardware holds at once."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Sizes:
    groups: int | None
    """Work-groups in one compute unit; None where nothing is kept for each group."""
    slots: dict[int, int]
    """Contexts in each loop, by the loop's number. In a loop with a barrier, each is a group."""
    copies: dict[int, int]
    """Of each private array, by its memory's number."""
