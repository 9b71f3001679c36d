"""What a launch tells the scheduler when it lets the others run."""

from __future__ import annotations

from enum import Enum, auto


class Turn(Enum):
    WORKED = auto()
    """It has computed for a while, or has moved a value through a channel."""
    ADVANCED = auto()
    """It has finished a batch of work-groups, which it cannot do for ever."""
    BLOCKED = auto()
    """It cannot go on until its offer to a channel is met."""
    POLLED = auto()
    """It has gone round a loop that polls or spins."""
    REPEATED = auto()
    """The same, into a state that it was in before: only another kernel can get it out."""
    PAUSED = auto()
    """None of these."""
    ARRIVED = auto()
    """A work-item has reached a barrier. This stays within the launch."""
