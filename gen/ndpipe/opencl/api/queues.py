"""Queues, events, and the commands that only wait."""

from __future__ import annotations

from ndpipe.opencl.api.contexts import read_properties
from ndpipe.opencl.calls import Int, Query, UInt, Waits, call, u32, u64
from ndpipe.opencl.codes import (
    COMPLETE,
    OUT_OF_ORDER,
    PROFILING,
    RUNNING,
    SUBMITTED,
    Code,
    Command,
    require,
)
from ndpipe.opencl.events import Event, Queue
from ndpipe.opencl.objects import Context, Device
from ndpipe.opencl.session import Caller

_PROPERTIES = 0x1093


@call
def clCreateCommandQueue(caller: Caller, context: Context, device: Device, bits: int) -> Queue:
    require(not bits & ~(OUT_OF_ORDER | PROFILING))
    return Queue(context, bits)


@call
def clCreateCommandQueueWithProperties(
    caller: Caller, context: Context, device: Device, properties: int
) -> Queue:
    """From OpenCL 2.0, whose headers lead programs to it that need nothing else of that version."""
    given = read_properties(caller, properties, [_PROPERTIES], Code.INVALID_VALUE)
    return clCreateCommandQueue(caller, context, device, given.get(_PROPERTIES, 0))


@call
def clGetCommandQueueInfo(caller: Caller, queue: Queue, query: Query) -> None:
    values = {
        0x1090: u64(queue.context.handle),
        0x1091: u64(caller.session.device.handle),
        0x1092: u32(queue.references),
        _PROPERTIES: u64(queue.properties),
    }
    query.answer(caller, values)


@call
def clFlush(caller: Caller, queue: Queue) -> None:
    """Commands start by themselves."""


@call
def clFinish(caller: Caller, queue: Queue) -> None:
    caller.wait(list(queue.pending))
    require(not queue.take_failure(), Code.OUT_OF_RESOURCES)


@call
def clEnqueueMarkerWithWaitList(caller: Caller, queue: Queue, waits: Waits) -> None:
    queue.enqueue(caller, Command.MARKER, waits)


@call
def clEnqueueBarrierWithWaitList(caller: Caller, queue: Queue, waits: Waits) -> None:
    queue.enqueue(caller, Command.BARRIER, waits)


@call
def clEnqueueMarker(caller: Caller, queue: Queue, event: int) -> None:
    require(event)
    queue.enqueue(caller, Command.MARKER, Waits(0, 0, event))


@call
def clEnqueueBarrier(caller: Caller, queue: Queue) -> None:
    queue.enqueue(caller, Command.BARRIER, Waits(0, 0, 0))


@call(events="8ull * count")
def clEnqueueWaitForEvents(caller: Caller, queue: Queue, count: UInt, events: int) -> None:
    _events(caller, count, events)
    queue.enqueue(caller, Command.BARRIER, Waits(count, events, 0))


@call(events="8ull * count")
def clWaitForEvents(caller: Caller, count: UInt, events: int) -> None:
    listed = _events(caller, count, events)
    caller.wait(listed)
    for event in listed:
        if event.queue and event.queue.failed is event:
            event.queue.failed = None
    failed = any(event.status != COMPLETE for event in listed)
    require(not failed, Code.EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST)


@call
def clCreateUserEvent(caller: Caller, context: Context) -> Event:
    return Event(context, None, Command.USER)


@call
def clSetUserEventStatus(caller: Caller, event: Event, status: Int) -> None:
    require(event.command == Command.USER, Code.INVALID_EVENT)
    require(status <= COMPLETE)
    require(not event.done, Code.INVALID_OPERATION)
    event.started = caller.session.now
    event.complete(caller, status)


@call
def clSetEventCallback(
    caller: Caller, event: Event, status: Int, function: int, user_data: int
) -> None:
    require(function and status in (COMPLETE, RUNNING, SUBMITTED))
    event.callbacks.append((status, function, user_data))
    event.call_back()
    caller.session.watch(event)


@call
def clGetEventInfo(caller: Caller, event: Event, query: Query) -> None:
    values = {
        0x11D0: u64(event.queue.handle if event.queue else 0),
        0x11D1: u32(event.command),
        0x11D2: u32(event.references),
        0x11D3: u32(event.status),
        0x11D4: u64(event.context.handle),
    }
    if query.name == 0x11D3:
        caller.session.watch(event)
    query.answer(caller, values)


@call
def clGetEventProfilingInfo(caller: Caller, event: Event, query: Query) -> None:
    timed = event.queue and event.queue.properties & PROFILING and event.status == COMPLETE
    require(timed, Code.PROFILING_INFO_NOT_AVAILABLE)
    times = (event.queued, event.queued, event.started, event.ended)
    query.answer(caller, dict(enumerate(map(u64, times), 0x1280)))


def _events(caller: Caller, count: int, address: int) -> list[Event]:
    require(count and address)
    events = [caller.session.handles.find(each, Event) for each in caller.words(address, count)]
    require(all(event.context is events[0].context for event in events), Code.INVALID_CONTEXT)
    return events
