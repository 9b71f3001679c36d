"""The commands that read, write, copy, fill and map buffers.

Each is a copy between two boxes in the program's address space, which has the heap mapped. It
stands for the time that its bytes take on the design's memory bus.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ndpipe.opencl.buffers import HOST_NO_ACCESS, HOST_READ_ONLY, HOST_WRITE_ONLY, Buffer, Mapping
from ndpipe.opencl.calls import UInt, Waits, call
from ndpipe.opencl.codes import Code, Command, Refusal, require
from ndpipe.opencl.events import Event, Queue, Work, no_work
from ndpipe.opencl.protocol import SENT_BYTES, HostThread
from ndpipe.opencl.session import Caller, Session

_UNREADABLE = HOST_WRITE_ONLY | HOST_NO_ACCESS
_UNWRITABLE = HOST_READ_ONLY | HOST_NO_ACCESS
_MAP_READ, _MAP_WRITE, _MAP_INVALIDATE = 1, 2, 4
_MIGRATION_FLAGS = 3
_LONGEST_PATTERN = 128


class _Box(NamedTuple):
    """Rows of bytes, in slices."""

    buffer: Buffer | None
    """None for the program's own memory."""
    offset: int
    """In the buffer, or else an address."""
    region: tuple[int, ...]
    """The bytes of a row, the rows of a slice, and the slices."""
    row_pitch: int
    slice_pitch: int

    @property
    def extent(self) -> int:
        width, rows, slices = self.region
        return (slices - 1) * self.slice_pitch + (rows - 1) * self.row_pitch + width

    @property
    def address(self) -> int:
        buffer = self.buffer
        return buffer.session.heap.base + buffer.start + self.offset if buffer else self.offset

    def overlaps(self, other: _Box) -> bool:
        """Both have the same region, and their rows lie in rising order."""
        if self.address >= other.address + other.extent:
            return False
        if other.address >= self.address + self.extent:
            return False
        starts = np.sort(np.concatenate([self._row_starts(), other._row_starts()]))
        return bool((np.diff(starts) < self.region[0]).any())

    def _row_starts(self) -> np.ndarray:
        rows, slices = np.arange(self.region[1]), np.arange(self.region[2])
        return (self.address + slices[:, None] * self.slice_pitch + rows * self.row_pitch).ravel()


@call
def clEnqueueReadBuffer(
    caller: Caller, queue: Queue, buffer: Buffer, blocking: UInt,
    offset: int, size: int, pointer: int, waits: Waits,
) -> None:  # fmt: skip
    source, to = _run(buffer, offset, size), _run(None, pointer, size)
    _enqueue(caller, queue, Command.READ_BUFFER, waits, to, source, blocking)


@call(pointer="size")
def clEnqueueWriteBuffer(
    caller: Caller, queue: Queue, buffer: Buffer, blocking: UInt,
    offset: int, size: int, pointer: int, waits: Waits,
) -> None:  # fmt: skip
    if caller.deliveries != caller.session.deliveries:
        caller.sent.pop(pointer, None)  # an earlier read may have arrived there since it was sent
    to, source = _run(buffer, offset, size), _run(None, pointer, size)
    _enqueue(caller, queue, Command.WRITE_BUFFER, waits, to, source, blocking)


@call
def clEnqueueCopyBuffer(
    caller: Caller, queue: Queue, source: Buffer, to: Buffer,
    source_offset: int, to_offset: int, size: int, waits: Waits,
) -> None:  # fmt: skip
    boxes = _run(to, to_offset, size), _run(source, source_offset, size)
    _enqueue(caller, queue, Command.COPY_BUFFER, waits, *boxes)


def _rectangles_with_host(name: str, command: Command) -> None:
    @call(name, origin="24", host_origin="24", region="24")
    def enqueue(
        caller: Caller, queue: Queue, buffer: Buffer, blocking: UInt,
        origin: int, host_origin: int, region: int,
        row_pitch: int, slice_pitch: int, host_row_pitch: int, host_slice_pitch: int,
        pointer: int, waits: Waits,
    ) -> None:  # fmt: skip
        require(pointer)
        ours = _rectangle(caller, buffer, origin, region, row_pitch, slice_pitch)
        theirs = _rectangle(caller, None, host_origin, region, host_row_pitch, host_slice_pitch)
        theirs = theirs._replace(offset=pointer + theirs.offset)
        to, source = (theirs, ours) if command == Command.READ_BUFFER_RECT else (ours, theirs)
        _enqueue(caller, queue, command, waits, to, source, blocking)


_rectangles_with_host("clEnqueueReadBufferRect", Command.READ_BUFFER_RECT)
_rectangles_with_host("clEnqueueWriteBufferRect", Command.WRITE_BUFFER_RECT)


@call(source_origin="24", to_origin="24", region="24")
def clEnqueueCopyBufferRect(
    caller: Caller, queue: Queue, source: Buffer, to: Buffer,
    source_origin: int, to_origin: int, region: int,
    source_row_pitch: int, source_slice_pitch: int, to_row_pitch: int, to_slice_pitch: int,
    waits: Waits,
) -> None:  # fmt: skip
    read = _rectangle(caller, source, source_origin, region, source_row_pitch, source_slice_pitch)
    written = _rectangle(caller, to, to_origin, region, to_row_pitch, to_slice_pitch)
    if source is to:
        require(read.row_pitch == written.row_pitch or read.slice_pitch == written.slice_pitch)
    _enqueue(caller, queue, Command.COPY_BUFFER_RECT, waits, written, read)


@call(pattern="pattern_size")
def clEnqueueFillBuffer(
    caller: Caller, queue: Queue, buffer: Buffer,
    pattern: int, pattern_size: int, offset: int, size: int, waits: Waits,
) -> None:  # fmt: skip
    _check(queue, _run(buffer, offset, size))
    require(pattern and pattern_size.bit_count() == 1 and pattern_size <= _LONGEST_PATTERN)
    require(offset % pattern_size == 0 and size % pattern_size == 0)
    element = np.frombuffer(caller.read(pattern, pattern_size), f"V{pattern_size}")

    def fill(host: HostThread, event: Event) -> int:
        buffer.bytes[offset : offset + size].view(element.dtype)[:] = element
        buffer.changed(offset, size)
        return _bus_time(buffer.session, size)

    queue.enqueue(caller, Command.FILL_BUFFER, waits, fill, [buffer])


@call
def clEnqueueMapBuffer(
    caller: Caller, queue: Queue, buffer: Buffer, blocking: UInt,
    flags: int, offset: int, size: int, waits: Waits,
) -> int:  # fmt: skip
    box = _run(buffer, offset, size)
    _check(queue, box)
    require(size and flags <= _MAP_INVALIDATE)
    written = bool(flags & (_MAP_WRITE | _MAP_INVALIDATE))
    denied = (_UNREADABLE if flags & _MAP_READ else 0) | (_UNWRITABLE if written else 0)
    require(not buffer.flags & denied, Code.INVALID_OPERATION)
    address, work = box.address, no_work
    if buffer.host_pointer:
        address = buffer.host_pointer + offset
        if flags != _MAP_INVALIDATE:
            work = _copying(_run(None, address, size), box)
    queue.enqueue(caller, Command.MAP_BUFFER, waits, work, [buffer], blocking=blocking)
    # With no flags a program may do either.
    buffer.mappings.append(Mapping(address, offset, size, written or not flags))
    return address


@call
def clEnqueueUnmapMemObject(
    caller: Caller, queue: Queue, buffer: Buffer, address: int, waits: Waits
) -> None:
    require(buffer.context is queue.context, Code.INVALID_CONTEXT)
    mapping = next((each for each in buffer.mappings if each.address == address), None)
    if mapping is None:
        raise Refusal(Code.INVALID_VALUE)

    def note_change(host: HostThread, event: Event) -> int:
        buffer.changed(mapping.offset, mapping.size)
        return _bus_time(buffer.session, mapping.size)

    work = note_change if mapping.written else no_work
    if mapping.written and buffer.host_pointer:
        size = mapping.size
        work = _copying(_run(buffer, mapping.offset, size), _run(None, address, size))
    queue.enqueue(caller, Command.UNMAP_MEM_OBJECT, waits, work, [buffer])
    buffer.mappings.remove(mapping)


@call(handles="8ull * count")
def clEnqueueMigrateMemObjects(
    caller: Caller, queue: Queue, count: UInt, handles: int, flags: int, waits: Waits
) -> None:
    require(count and handles and not flags & ~_MIGRATION_FLAGS)
    buffers = [caller.session.handles.find(each, Buffer) for each in caller.words(handles, count)]
    require(all(buffer.context is queue.context for buffer in buffers), Code.INVALID_CONTEXT)
    queue.enqueue(caller, Command.MIGRATE_MEM_OBJECTS, waits)


def _run(buffer: Buffer | None, offset: int, size: int) -> _Box:
    return _Box(buffer, offset, (size, 1, 1), size, size)


def _rectangle(
    caller: Caller, buffer: Buffer | None, origin: int, region: int, row: int, slice: int
) -> _Box:
    require(origin and region)
    (x, y, z), sizes = caller.words(origin, 3), caller.words(region, 3)
    require(all(sizes))
    row = row or sizes[0]
    slice = slice or sizes[1] * row
    require(row >= sizes[0] and slice >= sizes[1] * row)
    return _Box(buffer, z * slice + y * row + x, sizes, row, slice)


def _check(queue: Queue, box: _Box) -> None:
    if box.buffer is None:
        require(box.offset > 0 and box.offset + box.extent < 1 << 63)
    else:
        require(box.buffer.context is queue.context, Code.INVALID_CONTEXT)
        require(box.offset + box.extent <= box.buffer.size)


def _enqueue(
    caller: Caller, queue: Queue, command: Command, waits: Waits,
    to: _Box, source: _Box, blocking: int = False,
) -> None:  # fmt: skip
    _check(queue, to)
    _check(queue, source)
    require(to.region[0])
    buffers = [box.buffer for box in (to, source) if box.buffer]
    if len(buffers) == 2:
        require(not to.overlaps(source), Code.MEM_COPY_OVERLAP)
    else:
        denied = _UNWRITABLE if to.buffer else _UNREADABLE
        require(not buffers[0].flags & denied, Code.INVALID_OPERATION)
    queue.enqueue(caller, command, waits, _copying(to, source), buffers, blocking=blocking)


def _copying(to: _Box, source: _Box) -> Work:
    def copy(host: HostThread, event: Event) -> int:
        width, rows, slices = to.region
        # A few bytes travel in the messages of the call, which saves a round trip.
        small = rows == slices == 1 and width <= SENT_BYTES
        if small and to.buffer and not source.buffer:
            data = host.read(source.offset, width)
            to.buffer.bytes[to.offset : to.offset + width] = memoryview(data)
        elif small and source.buffer and not to.buffer:
            host.write(to.offset, source.buffer.bytes[source.offset :][:width].tobytes())
        else:
            for z in range(slices):
                starts = to.address + z * to.slice_pitch, source.address + z * source.slice_pitch
                host.copy(*starts, width, rows, (to.row_pitch, source.row_pitch))
            host.sync()
        if to.buffer:
            to.buffer.changed(to.offset, to.extent)
        else:
            event.session.deliveries += 1
            host.sent = {}
        return _bus_time(event.session, width * rows * slices)

    return copy


def _bus_time(session: Session, size: int) -> int:
    options = session.build_options
    return round(math.ceil(8 * size / options.bus_bits) * 1000 / options.clock)
