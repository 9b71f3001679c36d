"""Counts a launch's steps, tells work from waiting, and stops a loop that never ends."""

from __future__ import annotations

from ndpipe_model.instrument.polling import Poll
from ndpipe_model.kernel.flow import Flow, Loop
from ndpipe_model.machine.items import Items
from ndpipe_model.machine.turns import Turn

DEFAULT_MAX_STEPS = 800_000_000
RAISE_THE_LIMIT = "raise the limit with max_steps (--max-steps)"
SLICE_STEPS = 100_000
"""The longest that a loop runs before other kernels have a turn."""
_MOST_STATES = 4096
_LEAST_STEPS, _STEPS_A_BYTE = 300_000_000, 250


def default_steps(buffer_bytes: int) -> int:
    """Little data seldom takes long, so an endless loop over it is given up sooner."""
    return min(_LEAST_STEPS + _STEPS_A_BYTE * buffer_bytes, DEFAULT_MAX_STEPS)


def steps_together(steps: int, lanes: int) -> int:
    """What a block counts as when work-items run it together, so that steps keep pace with time."""
    return 160 + steps * (28 + lanes // 48)


class Watchdog:
    """Is shown the steps that a launch has taken, as its loops go round."""

    def __init__(self, flow: Flow, items: Items, limit: int) -> None:
        self._flow = flow
        self._items = items
        self._limit = limit
        self._slice = min(SLICE_STEPS, limit // 4 + 1)
        self.limited = False
        """Whether the limit applies. A loop may go on for ever while nobody waits for it."""
        self.steps = 0
        self.due = 0
        """The count of steps at which `watch` is to be called."""
        self.repeated = [0] * len(flow.blocks)
        """For each latch, the count of steps when it last ran."""
        self.states: set[object] = set()
        """Those that polling loops have been in since the work-item last got anywhere."""
        self.polling: Poll | None = None
        """The loop that has polled last, unless work has been done since."""
        self._polled = False
        self._start = 0

    def begin(self) -> None:
        """The limit applies to each batch afresh."""
        self._start, self.due = self.steps, self.steps + self._slice
        self.forget()

    def forget(self) -> None:
        self.states.clear()
        self.polling = None

    def poll(self, poll: Poll, *state: int) -> Turn:
        """Ends an iteration of a loop that polls. `state` is all that decides where it goes."""
        if (poll, state) in self.states:
            turn = Turn.REPEATED
        else:
            if len(self.states) >= _MOST_STATES:
                self.states.clear()
            self.states.add((poll, state))
            turn = Turn.WORKED if poll.scans else Turn.POLLED
        self._polled, self.polling = True, poll
        return turn

    def watch(self, latch: int) -> Turn:
        """Ends a slice of time."""
        self.due = self.steps + self._slice
        if self.limited and self.steps - self._start > self._limit:
            what = f"this loop is still running after {self._limit:,} steps"
            hint = f"Check its condition. If it does end, {RAISE_THE_LIMIT}."
            self._items.fail(self._outermost(latch).location, what, hint)
        if self._polled:
            self._polled = False
            return Turn.PAUSED
        self.polling = None
        return Turn.WORKED

    def current_loop(self) -> Loop | None:
        latch = max(self._flow.loops, key=self.repeated.__getitem__, default=None)
        return None if latch is None or not self.repeated[latch] else self._outermost(latch)

    def _outermost(self, latch: int) -> Loop:
        """The loop at fault is the outermost that still goes round: those inside it do end."""
        lately = (self._start + self.repeated[latch]) // 2
        around = self._flow.around(self._flow.blocks[latch])
        return [around[0], *(loop for loop in around if self.repeated[loop.latch] > lately)][-1]
