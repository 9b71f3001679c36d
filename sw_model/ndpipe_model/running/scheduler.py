"""Shares time among the running launches, the same way on every run."""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Callable
from functools import partial

from ndpipe_model.machine.turns import Turn
from ndpipe_model.machine.watchdog import SLICE_STEPS
from ndpipe_model.running.launch import Launch

_TURN_STEPS = 25
"""What it costs to change from one launch to another."""
_LAST_POLLS = 2000
"""The chances that each polling loop gets before all of them count as stuck."""


class Task:
    """A launch, as the scheduler sees it."""

    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        self.turns = launch.run()
        self.counted = 0
        """The launch's steps that are already in the clocks."""
        self.blocked = False
        self.polls = 0
        """How many more times it may repeat itself before it dozes."""
        self.waits = False
        """It is blocked, or goes round in a circle."""
        self.worked_at = 0


class Scheduler:
    """Each launch has a clock that counts its steps, and the one that is furthest behind runs.

    A blocked launch waits to be woken by its channel. One that polls in vain dozes until any other
    does something new. `steps` and the times named `_at` count the steps of all launches together.
    """

    def __init__(self, finished: Callable[[Task], None]) -> None:
        self.tasks: list[Task] = []
        self.steps = 0
        self.advanced_at = self.changed_at = 0
        self._finished = finished
        self._now = 0
        self._ready: list[tuple[int, int, Task]] = []
        self._order = itertools.count()
        self._dozing: list[Task] = []
        self._stuck = False
        """Nothing new has happened since the dozing launches were given their last polls."""

    def add(self, launch: Launch, delay: int = 0) -> None:
        task = Task(launch)
        task.worked_at = self.steps
        self.tasks.append(task)
        self._queue(task, delay)

    def stir(self) -> None:
        """Something has changed, so every polling loop goes once round its cycle."""
        self._stuck = False
        if self._dozing:
            self._rouse(0)

    def advance(self) -> bool:
        """Runs for a while, or until a batch ends. False means that nothing can run any more."""
        until = self.steps + SLICE_STEPS
        while self.steps < until:
            if not self._ready:
                if self._stuck or not self._dozing:
                    return False
                self._stuck = True
                self._rouse(_LAST_POLLS)
            clock, _, task = heapq.heappop(self._ready)
            self._now = clock
            if not self._run(task):
                break
        return True

    def _run(self, task: Task) -> bool:
        """Gives a launch one turn, and tells whether to go on without a look from outside."""
        turn = next(task.turns, None)
        watchdog = task.launch.watchdog
        spent, task.counted = watchdog.steps - task.counted + _TURN_STEPS, watchdog.steps
        self.steps += spent
        if turn is not Turn.PAUSED:
            task.waits = turn is Turn.REPEATED or turn is Turn.BLOCKED
        if turn is Turn.REPEATED:
            task.polls -= 1
            if task.polls < 0:
                self._dozing.append(task)
                return True
        elif turn is not Turn.PAUSED:
            task.polls, self.changed_at = len(watchdog.states), self.steps
            self.stir()
            if turn is not Turn.POLLED:
                task.worked_at = self.steps
        if turn is Turn.BLOCKED:
            assert task.launch.ports.offer is not None
            task.blocked, task.launch.ports.offer.wake = True, partial(self._wake, task)
        elif turn is None:
            self.tasks.remove(task)
            self._finished(task)
            return False
        else:
            self._queue(task, spent)
        if turn is Turn.ADVANCED:
            self.advanced_at = self.steps
        return turn is not Turn.ADVANCED

    def _wake(self, task: Task) -> None:
        task.blocked = task.waits = False
        self._queue(task, 0)

    def _rouse(self, extra_polls: int) -> None:
        for task in self._dozing:
            task.polls = len(task.launch.watchdog.states) + extra_polls
            self._queue(task, 0)
        self._dozing.clear()

    def _queue(self, task: Task, delay: int) -> None:
        heapq.heappush(self._ready, (self._now + delay, next(self._order), task))
