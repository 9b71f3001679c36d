"""The thread that runs launches. It holds the session's lock only between slices of a run."""

from __future__ import annotations

import io
import os
import threading
import time
import traceback
from collections.abc import Generator
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

from ndpipe import progress
from ndpipe.errors import Error, unexpected
from ndpipe.host.launch import LaunchResult
from ndpipe.opencl.buffers import Buffer
from ndpipe.opencl.codes import Code
from ndpipe.opencl.events import Event, Work, causes
from ndpipe.opencl.protocol import HostThread
from ndpipe.opencl.sites import Request, Site

if TYPE_CHECKING:
    from ndpipe.opencl.executables import Executable
    from ndpipe.opencl.session import Session

_SLICE_SECONDS = 0.02
_LINGER_SECONDS = 0.002
"""Launches wait so long after the latest one for more, unless the program waits for them. Kernels
that are enqueued together then start together, however busy the machine is."""
_LONGEST_LINGER_SECONDS = 1.0


class Executor:
    def __init__(self, session: Session) -> None:
        self.courier: HostThread | None = None
        self._session = session
        self._wake = threading.Condition(session.lock)
        self._stopped = threading.Event()
        self._stopping = self._orderly = self._hurried = self._asleep = False
        # Handed over under the lock.
        self._ready: list[tuple[Event, Request]] = []
        self._changes: dict[Buffer, tuple[int, int]] = {}
        self._freed: list[Buffer] = []
        self._retired: list[Site] = []
        self._unfinished = 0
        self._placed: set[Buffer] = set()
        """The buffers that a launch has used, which some device may therefore hold."""
        self._stirred_at = 0.0
        """When the program last enqueued a launch or changed a buffer."""
        # This thread's own.
        self._sites: dict[Site, None] = {}
        self._endless: dict[Event, Request] = {}
        self._free_at: dict[tuple[Site, str], int] = {}
        """When each kernel's latest launch ended, on the device's clock."""
        self._began: dict[Event, int] = {}
        self._reports: set[Path] = set()
        self._printed = io.StringIO()
        """What devices print as they close."""

    # These are called with the lock held.

    @property
    def busy(self) -> bool:
        return bool(self._unfinished)

    def launching(self, request: Request) -> Work:
        self._stirred_at = time.monotonic()

        def hand_over(host: HostThread, event: Event) -> None:
            self._ready.append((event, request))
            self._unfinished += 1
            self._placed.update(value.root for value in request.values if isinstance(value, Buffer))
            if self._asleep:
                self._wake.notify()

        return hand_over

    def changed(self, root: Buffer, offset: int, size: int) -> None:
        if root in self._placed:
            start, end = self._changes.get(root, (offset, offset + size))
            self._changes[root] = min(start, offset), max(end, offset + size)
            self._stirred_at = time.monotonic()
            if self._unfinished and self._asleep:
                self._wake.notify()

    def forget(self, root: Buffer) -> None:
        if root in self._placed:
            self._placed.remove(root)
            self._changes.pop(root, None)
            self._freed.append(root)

    def retire(self, executable: Executable) -> None:
        if executable.sites:
            self._retired += executable.sites
            self._wake.notify()

    def hurry(self) -> None:
        """Says that the program is waiting."""
        if self._unfinished:
            self._hurried = True
            self._wake.notify()

    def stop(self, *, orderly: bool, wait: float) -> bool:
        """Called without the lock. Returns whether the executor has seen it in time."""
        self._stopping, self._orderly = True, orderly
        if self._session.lock.acquire(timeout=wait):
            self._wake.notify()
            self._session.lock.release()
        return self._stopped.wait(wait)

    def run(self) -> None:
        with redirect_stdout(self._printed), ExitStack() as showing:
            try:
                self._serve(showing)
            finally:
                self._stopped.set()
                showing.close()
                for site in list(self._sites):
                    self._close(site, reporting=self._orderly)

    def _serve(self, showing: ExitStack) -> None:
        shown: progress.Task | None = None
        while True:
            with self._session.lock:
                if not self._has_work():
                    showing.close()
                    shown = None
                    self._sleep()
                if self._stopping:
                    return
                ready, self._ready = self._ready, []
                changes, self._changes = self._changes, {}
                freed, self._freed = self._freed, []
                retired, self._retired = self._retired, []
            for site in list(self._sites) if changes or freed else ():
                with self._failing(site):
                    for root, (start, end) in changes.items():
                        site.push(root, start, end)
                    for root in freed:
                        site.free(root)
            for site in retired:
                self._close(site)
            for event, request in ready:
                self._start(event, request)
            if moving := [site for site in self._sites if site.running and not site.stalled]:
                shown = shown or showing.enter_context(progress.task("Running kernels"))
                for site in moving:
                    with self._failing(site):
                        self._step(site, shown)
            self._end_deadlocks()

    def _has_work(self) -> bool:
        moving = any(site.running and not site.stalled for site in self._sites)
        stirred = self._changes and self._unfinished
        return bool(moving or stirred or self._ready or self._retired or self._stopping)

    def _sleep(self) -> None:
        """Until there is work, or it may be time to give up launches that are stuck."""
        self._hurried, self._asleep = False, True
        wanted = self._unfinished and (self._session.awaited or self._session.watched)
        self._wake.wait(0.1 if wanted else None)
        self._asleep, limit = False, time.monotonic() + _LONGEST_LINGER_SECONDS
        while self._ready and not (self._hurried or self._stopping):
            left = min(self._stirred_at + _LINGER_SECONDS, limit) - time.monotonic()
            if left <= 0:
                return
            self._wake.wait(left)

    def _start(self, event: Event, request: Request) -> None:
        site = request.site
        self._sites[site] = None
        with self._failing(site, event):
            handle = site.start(request, self._session.settings)
            if request.endless:
                handle.wait()  # it runs until it has nothing to do
                self._endless[event] = request
            else:
                site.running[handle] = event, request
                self._began[event] = time.perf_counter_ns()

    def _step(self, site: Site, shown: progress.Task) -> None:
        done = site.step(_SLICE_SECONDS)
        if not done:
            shown.describe(site.activity)
        for handle in done:
            event, request = site.running[handle]
            result = site.finish(handle, request)
            del site.running[handle]
            self._complete(event, request, result)

    def _complete(self, event: Event, request: Request, result: LaunchResult) -> None:
        site, kernel = request.site, (request.site, result.kernel)
        nanoseconds = time.perf_counter_ns() - self._began.pop(event)
        if result.cycles is not None:
            nanoseconds = site.nanoseconds(result.cycles)
        for buffer in request.written if len(self._sites) > 1 else ():
            for other in [each for each in self._sites if each is not site]:
                with self._failing(other):
                    other.push(buffer.root, buffer.offset, buffer.offset + buffer.size)
        with self._with_courier() as courier:
            if result.output:
                courier.print(result.output.encode())
                courier.sync()
            event.started = max(event.started, self._free_at.get(kernel, 0))
            self._free_at[kernel] = event.started + nanoseconds
            self._unfinished -= 1
            event.complete(courier, nanoseconds=nanoseconds)

    def _end_deadlocks(self) -> None:
        """Fails stuck launches that the program waits for, once it can no longer free them."""
        session = self._session
        if not (self._endless or any(site.stalled for site in self._sites)):
            return
        with session.lock:
            if self._has_work() or not (session.awaited or session.watched):
                return
            hopeless = session.awaited and session.single_threaded
            if not hopeless and time.monotonic() - self._stirred_at < session.settings.patience:
                return
            blocking = set(
                causes(session.awaited if hopeless else [*session.awaited, *session.watched])
            )
        for site in list(self._sites):
            if site.stalled and any(event in blocking for event, _ in site.running.values()):
                self._fail(site, site.stalled)
        for event in blocking & self._endless.keys():
            name = self._endless.pop(event).kernel.name
            self._end([event], f"deadlock: the program waits for '{name}', which never returns")

    @contextmanager
    def _failing(self, site: Site, starting: Event | None = None) -> Generator[None]:
        try:
            yield
        except Error as error:
            self._fail(site, str(error), starting)
        except Exception as error:
            if os.environ.get("NDPIPE_TRACEBACK"):
                traceback.print_exc()
            self._fail(site, unexpected(error), starting)

    def _fail(self, site: Site, message: str, starting: Event | None = None) -> None:
        """All that the design was running fails with it. Its next launch gets a new device."""
        events = [starting] if starting else []
        events += [event for event, _ in site.running.values()]
        events += [event for event, request in self._endless.items() if request.site is site]
        site.running.clear()
        self._close(site)
        self._end(events, message)

    def _end(self, events: list[Event], message: str) -> None:
        with self._with_courier() as courier:
            self._session.complain(message, events[0].context if events else None)
            for event in events:
                self._began.pop(event, None)
                self._endless.pop(event, None)
                self._unfinished -= 1
                if event.queue:
                    event.queue.failed = event
                event.complete(courier, Code.OUT_OF_RESOURCES)

    def _close(self, site: Site, *, reporting: bool = True) -> None:
        self._sites.pop(site, None)
        self._free_at = {key: time for key, time in self._free_at.items() if key[0] is not site}
        try:
            site.close(Path(self._session.settings.output) if reporting else None, self._reports)
        except Error as error:
            with self._session.lock:
                self._session.complain(str(error))
        if reporting and (text := self._printed.getvalue()):
            self._printed.seek(self._printed.truncate(0))
            with self._with_courier() as courier:
                courier.print(text.encode())
                courier.sync()

    @contextmanager
    def _with_courier(self) -> Generator[HostThread]:
        assert self.courier  # the library sends it before any call
        with self._session.lock:
            yield self.courier
