"""Decides when launches run, and on which thread.

A program's calls hand work over under the session's lock. One thread at a time then takes a turn
with the `Runner`, without that lock. Usually that is the server's main thread. But a thread that
waits for short launches takes the turns itself, since two changes of thread would cost as much as
such a launch.
"""

from __future__ import annotations

import threading
import time
from contextlib import ExitStack
from typing import TYPE_CHECKING

from ndpipe import progress
from ndpipe.opencl.buffers import Buffer
from ndpipe.opencl.events import Event, Work, causes
from ndpipe.opencl.protocol import HostThread
from ndpipe.opencl.runner import Chores, Runner
from ndpipe.opencl.sites import Request

if TYPE_CHECKING:
    from ndpipe.opencl.executables import Executable
    from ndpipe.opencl.session import Session

_LINGER_SECONDS = 0.02
"""Launches wait so long after the latest one for more, unless the program waits for them. Kernels
that are enqueued together then start together."""
_LONGEST_LINGER_SECONDS = 1.0
_DEADLOCK_SECONDS = 0.1
"""How often to ask again whether launches that are stuck are to be given up."""


class Executor:
    """All methods but `run` and `stop` are called with the lock held."""

    def __init__(self, session: Session) -> None:
        self.courier: HostThread | None = None
        self._session = session
        self._runner = Runner(session)
        self._chores = Chores()
        self._placed: set[Buffer] = set()
        """The buffers that a launch has used, which some device may therefore hold."""
        self._wake = threading.Condition(session.lock)
        self._stopped = threading.Event()
        self._stopping = self._orderly = self._asleep = self._turning = False
        self._stirred_at = 0.0
        """When the program last enqueued a launch or changed a buffer."""
        self._stuck_since: float | None = None
        """Since when the program has been waiting while no launch could go on."""
        self._start_by: float | None = None
        """When launches stop lingering, until there are none again."""

    @property
    def busy(self) -> bool:
        return bool(self._chores.launches or self._runner.unfinished)

    def launching(self, request: Request) -> Work:
        self._stirred_at = time.monotonic()

        def hand_over(host: HostThread, event: Event) -> None:
            self._chores.launches.append((event, request))
            self._placed.update([buffer.root for buffer in request.buffers])
            self._rouse()

        return hand_over

    def changed(self, root: Buffer, offset: int, size: int) -> None:
        if root in self._placed:
            start, end = self._chores.changes.get(root, (offset, offset + size))
            self._chores.changes[root] = min(start, offset), max(end, offset + size)
            if self._runner.unfinished:
                self._stirred_at = time.monotonic()
                self._rouse()

    def forget(self, root: Buffer) -> None:
        if root in self._placed:
            self._placed.remove(root)
            self._chores.changes.pop(root, None)
            self._chores.freed.append(root)

    def retire(self, executable: Executable) -> None:
        if executable.sites:
            self._chores.retired += executable.sites
            self._wake.notify()

    def hurry(self) -> None:
        """Says that the program is waiting."""
        if self.busy:
            self._start_by = 0
            self._wake.notify()

    def work_for(self, event: Event, thread: HostThread) -> None:
        """Takes turns on a thread that waits for `event`, as long as each ends a launch.

        Building and closing are left to the main thread, which a signal can interrupt.
        """
        if self._turning:
            return
        while not (event.done or self._stopping or self._chores.retired):
            launches = self._chores.launches
            if not (launches and all(request.site.is_open for _, request in launches)):
                break
            if not self._turn(thread):
                break
        if self._has_work() or self._stopping:
            self._wake.notify()

    def stop(self, *, orderly: bool, wait: float) -> bool:
        """Returns whether the main thread has seen it in time, not counting that for reports."""
        self._stopping, self._orderly = True, orderly
        if self._session.lock.acquire(timeout=wait):
            self._wake.notify()
            self._session.lock.release()
        while not self._stopped.wait(wait):
            if not orderly or time.monotonic() > self._runner.closed_at + wait:
                return False
        return True

    def run(self) -> None:
        try:
            with self._session.lock:
                while self._turning or not self._stopping:
                    if (delay := self._delay()) == 0:
                        self._work()
                    else:
                        self._asleep = delay != _LINGER_SECONDS
                        self._wake.wait(delay)
                        self._asleep = False
                    self._end_deadlocks()
        finally:
            self._stopped.set()
            if not self._turning:
                self._runner.close(self.courier if self._orderly else None)

    def _rouse(self) -> None:
        if self._asleep and not self._turning:
            self._wake.notify()

    def _has_work(self) -> bool:
        chores, runner = self._chores, self._runner
        stirred = chores.changes and runner.unfinished
        return bool(chores.launches or chores.retired or stirred or runner.moving)

    def _delay(self) -> float | None:
        """Until the main thread has something to do, if that can be known."""
        if self._turning:
            return None
        now = time.monotonic()
        lately = now - self._stirred_at < _LINGER_SECONDS
        if self._has_work():
            if self._start_by is None:
                self._start_by = now + _LONGEST_LINGER_SECONDS
            lingers = lately and now < self._start_by and not self._runner.moving
            return _LINGER_SECONDS if lingers else 0
        self._start_by = None
        if lately:
            return _LINGER_SECONDS  # which saves waking it for each of many launches
        wanted = self._session.awaited or self._session.watched
        return _DEADLOCK_SECONDS if wanted and self._runner.unfinished else None

    def _work(self) -> None:
        assert self.courier  # the library sends it before any call
        with ExitStack() as showing:
            shown: progress.Task | None = None
            while self._has_work() and not self._stopping:
                if not self._turn(self.courier) or shown:
                    shown = shown or showing.enter_context(progress.task(""))
                    self._runner.show(shown)
                self._end_deadlocks()

    def _turn(self, thread: HostThread) -> bool:
        """Returns whether a launch has ended."""
        chores, self._chores, self._turning = self._chores, Chores(), True
        if not chores.given_up:
            self._stuck_since = None
        self._runner.unfinished += len(chores.launches)
        self._session.lock.release()
        try:
            return self._runner.turn(chores, thread)
        finally:
            self._session.lock.acquire()
            self._turning = False

    def _end_deadlocks(self) -> None:
        """Fails stuck launches that the program waits for, once it can no longer free them."""
        session, now = self._session, time.monotonic()
        wanted = session.awaited or session.watched
        if self._turning or not (wanted and self._runner.stuck) or self._has_work():
            self._stuck_since = None
            return
        self._stuck_since = self._stuck_since or now
        due = max(self._stuck_since, self._stirred_at) + session.settings.patience
        if now >= due:
            wanted = [*session.awaited, *(e for e, at in session.watched.items() if at >= due)]
        elif not (session.awaited and session.single_threaded):
            return
        else:
            wanted = session.awaited
        if given_up := set(causes(wanted)):
            assert self.courier
            self._chores.given_up = given_up
            self._turn(self.courier)
