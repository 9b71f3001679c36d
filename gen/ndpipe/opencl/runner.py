"""Runs launches on their designs' devices, a slice at a time, and ends their events."""

from __future__ import annotations

import math
import os
import time
import traceback
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from ndpipe import progress
from ndpipe.errors import Error, unexpected
from ndpipe.files import write_all
from ndpipe.host.launch import LaunchResult
from ndpipe.host.sample import Recorder
from ndpipe.opencl.buffers import Buffer
from ndpipe.opencl.codes import Code
from ndpipe.opencl.events import Event
from ndpipe.opencl.protocol import HostThread
from ndpipe.opencl.sites import Request, Site

if TYPE_CHECKING:
    from ndpipe.opencl.session import Session

_SLICE_SECONDS = 0.02


@dataclass(slots=True)
class Chores:
    """What has come up since the last turn, in the order in which it is seen to."""

    changes: dict[Buffer, tuple[int, int]] = field(default_factory=dict)
    """Where buffers have been written, other than by a kernel."""
    freed: list[Buffer] = field(default_factory=list)
    retired: list[Site] = field(default_factory=list)
    launches: list[tuple[Event, Request]] = field(default_factory=list)
    given_up: set[Event] | None = None
    """Those of these that are stuck are to fail."""


class Runner:
    """It is called without the session's lock, with a thread of the program to copy and print."""

    def __init__(self, session: Session) -> None:
        self.unfinished = 0
        """Launches that it has been given and has not ended. The lock guards this."""
        self.closed_at = -math.inf
        """When it last closed a design and wrote its reports. Infinite while it does so."""
        self._session = session
        self._sites: dict[Site, None] = {}
        self._endless: dict[Event, Request] = {}
        self._began: dict[Event, int] = {}
        self._reports: set[Path] = set()
        self._recorder = Recorder() if session.settings.record else None

    @property
    def moving(self) -> list[Site]:
        return [site for site in self._sites if site.running and not site.stalled]

    @property
    def stuck(self) -> bool:
        return bool(self._endless) or any(site.stalled for site in self._sites)

    def show(self, task: progress.Task) -> None:
        names = (each.kernel.name for site in self.moving for _, each in site.running.values())
        task.describe(f"Running {', '.join(dict.fromkeys(names))}")
        task.update(sum(site.waited for site in self.moving))

    def turn(self, chores: Chores, host: HostThread) -> bool:
        """Returns whether a launch has ended."""
        if chores.changes or chores.freed:
            self._update(list(self._sites), chores, host)
        for site in chores.retired:
            self._close(site, host)
        for event, request in chores.launches:
            self._start(event, request, host)
        if chores.given_up:
            self._give_up(chores.given_up, host)
        ended = False
        for site in self.moving:
            try:
                for handle in site.step(_SLICE_SECONDS) if site.running else ():
                    event, request = site.running[handle]
                    result = site.finish(handle, request)
                    del site.running[handle]
                    self._complete(event, request, result, host)
                    ended = True
            except Exception as error:
                self._fail(site, _worded(error), host)
        return ended

    def close(self, host: HostThread | None) -> None:
        """With no `host`, the program has died, and gets neither output nor reports."""
        for site in list(self._sites):
            self._close(site, host)
        if self._recorder and (sample := self._recorder.sample()).steps:
            file = Path(self._session.settings.record)
            try:
                write_all(file.parent, {file.name: sample.to_bytes()})
            except Error as error:
                with self._session.lock:
                    self._session.complain(str(error))

    def _update(self, sites: list[Site], chores: Chores, host: HostThread) -> None:
        for site in sites:
            try:
                for root, (start, end) in chores.changes.items():
                    site.push(root, start, end)
                for root in chores.freed:
                    site.free(root)
            except Exception as error:
                self._fail(site, _worded(error), host)

    def _start(self, event: Event, request: Request, host: HostThread) -> None:
        site = request.site
        self._sites[site] = None
        try:
            handle = site.start(request, self._session.settings, self._recorder)
            if request.endless:
                handle.wait()  # it runs until it has nothing to do
                self._endless[event] = request
            else:
                site.running[handle] = event, request
                self._began[event] = time.perf_counter_ns()
        except Exception as error:
            self._fail(site, _worded(error), host, event)

    def _complete(
        self, event: Event, request: Request, result: LaunchResult, host: HostThread
    ) -> None:
        site, began = request.site, self._began.pop(event)
        # The model has no clock, so it gives the time that it took, as an emulator does.
        timed = result.cycles is not None
        taken = site.nanoseconds(result.cycles or 0) if timed else time.perf_counter_ns() - began
        for buffer in request.written if len(self._sites) > 1 else ():
            changes = {buffer.root: (buffer.offset, buffer.offset + buffer.size)}
            self._update([each for each in self._sites if each is not site], Chores(changes), host)
        with self._session.lock:
            self._print(host)
            event.started = max(event.started, site.free_at.get(result.kernel, 0))
            site.free_at[result.kernel] = event.started + taken
            self.unfinished -= 1
            event.complete(host, nanoseconds=taken)

    def _give_up(self, events: set[Event], host: HostThread) -> None:
        for site in list(self._sites):
            if site.stalled and any(event in events for event, _ in site.running.values()):
                self._fail(site, site.stalled, host)
        for event in events & self._endless.keys():
            name = self._endless[event].kernel.name
            what = f"deadlock: the program waits for the kernel '{name}', which never returns"
            self._end([event], what, host)

    def _fail(self, site: Site, message: str, host: HostThread, *starting: Event) -> None:
        """All that the design was running fails with it. Its next launch gets a new device."""
        events = [*starting, *(event for event, _ in site.running.values())]
        events += [event for event, request in self._endless.items() if request.site is site]
        site.running.clear()
        self._close(site, host)
        self._end(events, message, host)

    def _end(self, events: list[Event], message: str, host: HostThread) -> None:
        with self._session.lock:
            self._session.complain(message, events[0].context if events else None)
            for event in events:
                self._began.pop(event, None)
                self._endless.pop(event, None)
                self.unfinished -= 1
                if event.queue:
                    event.queue.failed = event
                event.complete(host, Code.OUT_OF_RESOURCES)

    def _close(self, site: Site, host: HostThread | None) -> None:
        self._sites.pop(site, None)
        self.closed_at = math.inf
        try:
            site.close(Path(self._session.settings.output) if host else None, self._reports)
        except Exception as error:
            with self._session.lock:
                self._session.complain(_worded(error))
        finally:
            self.closed_at = time.monotonic()
        if host:
            with self._session.lock:
                self._print(host)

    def _print(self, host: HostThread) -> None:
        """Through the program's own `stdout`, so that it keeps its place among that one's lines."""
        printed = self._session.printed
        if printed.tell():
            host.print(printed.getvalue().encode())
            host.sync()
            printed.seek(printed.truncate(0))


def _worded(error: Exception) -> str:
    if isinstance(error, Error):
        return str(error)
    if os.environ.get("NDPIPE_TRACEBACK"):
        traceback.print_exception(error)
    return "out of memory" if isinstance(error, MemoryError) else unexpected(error)
