"""Events, and the queues that put commands in order.

Times are nanoseconds on the device's own clock, which only commands advance.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from ndpipe.opencl.codes import (
    COMPLETE,
    OUT_OF_ORDER,
    QUEUED,
    RUNNING,
    SUBMITTED,
    Code,
    Command,
    require,
)
from ndpipe.opencl.objects import Context, Object
from ndpipe.opencl.protocol import HostThread

if TYPE_CHECKING:
    from ndpipe.opencl.calls import Waits
    from ndpipe.opencl.session import Caller

Work = Callable[[HostThread, "Event"], int | None]
"""Does what a command is for, with the help of a thread of the program, and returns the
nanoseconds that it stands for. If it returns None, something else will call `complete`."""


def no_work(host: HostThread, event: Event) -> int:
    return 0


class Event(Object):
    """A command, or a user event. It holds itself, and what it `uses`, until it is done."""

    INVALID = Code.INVALID_EVENT

    def __init__(
        self,
        context: Context,
        queue: Queue | None,
        command: Command,
        work: Work = no_work,
        uses: Sequence[Object] = (),
    ) -> None:
        super().__init__(context.session, queue or context)
        self.context, self.queue, self.command, self.work = context, queue, command, work
        self.status = QUEUED if queue else SUBMITTED
        self.queued = self.started = self.ended = self.session.now
        self.before: dict[Event, None] = {}
        """The events that it still waits for."""
        self.after: list[tuple[Event, bool]] = []
        """Those that wait for it, and whether its failure is theirs too."""
        self.doomed = False
        self.callbacks: list[tuple[int, int, int]] = []
        """The status that each waits for, the function, and the program's own pointer."""
        self._uses = (self, *uses)
        for used in self._uses:
            used.hold()

    @property
    def done(self) -> bool:
        return self.status <= COMPLETE

    def follow(self, other: Event, *, shares_failure: bool) -> None:
        if not other.done:
            self.before[other] = None
            other.after.append((self, shares_failure))
        elif shares_failure and other.status != COMPLETE:
            self.doomed = True

    def move_to(self, status: int) -> None:
        self.status = status
        if self.callbacks:
            self.call_back()

    def call_back(self) -> None:
        due = [each for each in self.callbacks if self.status <= each[0]]
        self.callbacks = [each for each in self.callbacks if self.status > each[0]]
        for awaited, function, user_data in sorted(due, key=lambda each: -each[0]):
            status = self.status if self.status < COMPLETE else awaited
            self.session.notifier.post(function, self.handle, status, user_data, holding=self)

    def complete(self, host: HostThread, status: int = COMPLETE, nanoseconds: int = 0) -> None:
        """Ends it, and runs every command that can then run."""
        ready = deque(self._end(status, nanoseconds))
        while ready:
            event = ready.popleft()
            outcome = event._run(host)
            host.sync()  # another thread may be waiting for what this one was told to write
            if outcome:
                ready += event._end(*outcome)

    def begin(self, host: HostThread) -> None:
        """For a command that has nothing to wait for when it is enqueued."""
        if outcome := self._run(host):
            self._end(*outcome)

    def _run(self, host: HostThread) -> tuple[int, int] | None:
        if self.doomed:
            return Code.EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, 0
        self.move_to(RUNNING)
        nanoseconds = self.work(host, self)
        return None if nanoseconds is None else (COMPLETE, nanoseconds)

    def _end(self, status: int, nanoseconds: int) -> list[Event]:
        self.ended = self.started + nanoseconds
        self.session.now = max(self.session.now, self.ended)
        self.move_to(status)
        self.session.ended(self)
        if self.queue:
            del self.queue.pending[self]
        ready: list[Event] = []
        for later, shares_failure in self.after:
            later.doomed |= shares_failure and status != COMPLETE
            later.started = max(later.started, self.ended)
        for later in dict(self.after):
            del later.before[self]
            if not later.before:
                ready.append(later)
        self.after, self.work = [], no_work
        uses, self._uses = self._uses, ()
        for used in uses:
            used.drop()
        return ready


def causes(events: Iterable[Event]) -> Iterator[Event]:
    """The running commands and the user events that keep these from being done."""
    seen = {event for event in events if not event.done}
    pending = list(seen)
    for event in pending:
        if not event.before:
            yield event
        pending += (earlier for earlier in event.before if earlier not in seen)
        seen.update(event.before)


class Queue(Object):
    INVALID = Code.INVALID_COMMAND_QUEUE

    def __init__(self, context: Context, properties: int) -> None:
        super().__init__(context.session, context)
        self.context, self.properties = context, properties
        self.pending: dict[Event, None] = {}
        self.failed: Event | None = None
        """A launch that failed, until a call has told the program so."""
        self._barrier: Event | None = None
        """What every later command follows. In a queue that keeps order, each command is one."""

    def enqueue(
        self,
        caller: Caller,
        command: Command,
        waits: Waits,
        work: Work = no_work,
        uses: Sequence[Object] = (),
        *,
        blocking: int = False,
    ) -> None:
        listed = self.listed(caller, waits)
        event = Event(self.context, self, command, work, uses)
        in_order = not self.properties & OUT_OF_ORDER
        for other in listed:
            event.follow(other, shares_failure=True)
        if not (in_order or listed) and command in (Command.MARKER, Command.BARRIER):
            for other in self.pending:
                event.follow(other, shares_failure=False)
        elif self._barrier:
            event.follow(self._barrier, shares_failure=False)
        if in_order or command == Command.BARRIER:
            self._barrier = event
        self.pending[event] = None
        if waits.event:
            handle = self.session.handles.issue(event, caller)
            caller.write(waits.event, handle.to_bytes(8, "little"))
        if not event.before:
            event.begin(caller)
        if blocking:
            caller.wait([event])
            # Not OUT_OF_RESOURCES, which PyOpenCL answers by trying again.
            right = not self.take_failure() and event.status == COMPLETE
            require(right, Code.EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST)

    def take_failure(self) -> bool:
        """A program that asks for no events must still learn that its results are not there."""
        failed, self.failed = self.failed, None
        return failed is not None

    def listed(self, caller: Caller, waits: Waits) -> list[Event]:
        if not (waits.length or waits.events):
            return []
        code = Code.INVALID_EVENT_WAIT_LIST
        require(waits.length and waits.events, code)
        find = self.session.handles.find
        events = [find(handle, Event, code) for handle in caller.words(waits.events, waits.length)]
        require(all(event.context is self.context for event in events), Code.INVALID_CONTEXT)
        return events
