"""All that the server knows of one host program. One lock guards it."""

from __future__ import annotations

import io
import math
import os
import socket
import sys
import threading
import time
from collections import deque
from collections.abc import Generator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from ndpipe.errors import with_severity
from ndpipe.opencl.codes import Code, Command
from ndpipe.opencl.events import Event, causes
from ndpipe.opencl.executor import Executor
from ndpipe.opencl.heap import Heap
from ndpipe.opencl.objects import Context, Device, Handles, Object, Platform
from ndpipe.opencl.protocol import HostThread
from ndpipe.opencl.settings import Settings

_HELPER_THREADS = 2
"""The courier and the notifier."""
_CALLBACK_SECONDS = 0.25
_HOPE_SECONDS = 0.5
"""How often a blocked thread asks whether anything can still end its wait."""


class Addresses(NamedTuple):
    """Where the library has things, in the program's memory."""

    heap: int
    handles: int
    dispatch: int
    platform: int
    device: int


class Session:
    def __init__(self, settings: Settings, process: int, heap: int, addresses: Addresses) -> None:
        self.settings = settings
        self.build_options = settings.build_options
        self.lock = threading.Lock()
        self.heap = Heap(heap, addresses.heap)
        self.handles = Handles(addresses.handles, addresses.dispatch)
        self.platform = self.handles.fix(Platform(self), addresses.platform)
        self.device = self.handles.fix(Device(self), addresses.device)
        self.notifier = Notifier(self)
        self.executor = Executor(self)
        self.now = 1000
        """The latest time at which a command has ended. Programs take a time of 0 for none."""
        self.printed = io.StringIO()
        """What kernels have printed and the program has not been given yet."""
        self.found_as = 0
        """The device types by which the program has asked for the device, which then has them."""
        self.deliveries = 0
        """How many commands have written to the program's own memory."""
        self.awaited: dict[Event, set[threading.Condition]] = {}
        """The events for which threads are blocked."""
        self.watched: dict[Event, float] = {}
        """When the program last polled each unfinished event. A callback polls for ever."""
        self._process = process

    @property
    def directory(self) -> str:
        """The program's working directory, which it may have changed since it started."""
        return os.readlink(f"/proc/{self._process}/cwd")

    @property
    def single_threaded(self) -> bool:
        """Whether a thread that is blocked in a call leaves nobody to make another."""
        with suppress(OSError):
            threads = len(os.listdir(f"/proc/{self._process}/task")) - _HELPER_THREADS
            return threads == 1 and self.notifier.idle
        return False

    @contextmanager
    def unlocked(self, kept: Object) -> Generator[None]:
        """For slow work on an object, during which other threads may call and launches run."""
        kept.hold()
        self.lock.release()
        try:
            yield
        finally:
            self.lock.acquire()
            kept.drop()

    def watch(self, event: Event) -> None:
        if not event.done:
            if event not in self.watched:
                self.executor.hurry()
            self.watched[event] = math.inf if event.callbacks else time.monotonic()

    def ended(self, event: Event) -> None:
        self.watched.pop(event, None)
        for woken in self.awaited.pop(event, ()):
            woken.notify()

    def complain(self, message: str, context: Context | None = None) -> None:
        """Tells the user, and the context's callback, what an error code cannot say."""
        print(with_severity(message), file=sys.stderr, flush=True)
        text = message.encode(errors="replace") + b"\0"
        if context and context.notify and (start := self.heap.take(len(text))) is not None:
            self.heap.bytes[start : start + len(text)] = memoryview(text)
            self.notifier.post(context.notify, self.heap.base + start, 0, 0, context.user_data)


class Caller(HostThread):
    """A thread of the program, while it is in a call."""

    def __init__(self, link: socket.socket, session: Session, *, in_callback: bool) -> None:
        super().__init__(link)
        self.session = session
        self.in_callback = in_callback
        self.deliveries = 0
        """The session's count at the end of this thread's last call."""
        self._woken = threading.Condition(session.lock)

    def wait(self, events: Sequence[Event]) -> None:
        session, self.sent = self.session, {}  # the program's memory may change meanwhile
        for event in reversed(events):  # the last is likeliest to be done last
            while not event.done:
                session.executor.work_for(event, self)
                if not (event.done or self._end_hopeless(event)):
                    session.awaited.setdefault(event, set()).add(self._woken)
                    session.executor.hurry()
                    self._woken.wait(_HOPE_SECONDS)

    def _end_hopeless(self, event: Event) -> bool:
        """Fails a user event that `event` needs, if no thread is left that could set it."""
        session = self.session
        if session.executor.busy or not session.single_threaded:
            return False
        unset = next((each for each in causes([event]) if each.command == Command.USER), None)
        if unset:
            what = "deadlock: the program's only thread waits for a user event that is not set"
            session.complain(what, unset.context)
            unset.complete(self, Code.OUT_OF_RESOURCES)
        return unset is not None


class Notifier:
    """Has a thread of the program run its callbacks, one at a time and in order."""

    def __init__(self, session: Session) -> None:
        self._lock = session.lock
        self._changed = threading.Condition(session.lock)
        self._due: deque[tuple[tuple[int, ...], Object | None]] = deque()
        self._posted = self._finished = self._given_time = 0

    @property
    def idle(self) -> bool:
        return not self._due

    def post(self, function: int, *arguments: int, holding: Object | None = None) -> None:
        if holding:
            holding.hold()
        self._due.append(((function, *arguments), holding))
        self._posted += 1
        self._changed.notify_all()

    def give_time(self) -> None:
        """Lets the callbacks that are due run before a call returns, as many programs assume.

        The specification does not promise that, and a callback may itself be waiting for the
        caller, so the wait is short.
        """
        if self._due and self._given_time < self._posted:
            self._given_time = posted = self._posted
            self._changed.wait_for(lambda: self._finished >= posted, _CALLBACK_SECONDS)

    def serve(self, thread: HostThread) -> None:
        while True:
            with self._lock:
                self._changed.wait_for(lambda: self._due)
                call, held = self._due[0]
            thread.call(*call)
            thread.sync()
            with self._lock:
                self._due.popleft()
                self._finished += 1
                if held:
                    held.drop()
                self._changed.notify_all()
