"""What the host program holds handles of, and how long each of those lives."""

from __future__ import annotations

import struct
from collections import deque
from typing import TYPE_CHECKING, ClassVar, TypeVar

from ndpipe.opencl.codes import Code, Refusal, require
from ndpipe.opencl.protocol import HANDLES, HostThread

if TYPE_CHECKING:
    from ndpipe.opencl.session import Session

_Kind = TypeVar("_Kind", bound="Object")
_BATCH = 512
_QUARANTINE = 1 << 16
"""So many handles are freed before one is used again, so that a stale one is refused."""


class Object:
    """It lives while the program has references to it, or other objects hold it."""

    INVALID: ClassVar[Code]
    """The error for a handle that is not of this kind."""

    def __init__(self, session: Session, *held: Object) -> None:
        self.session = session
        self.handle = 0
        self.references = 0
        self.alive = True
        self._holders = 0
        self._held = held
        for other in held:
            other.hold()

    def hold(self) -> None:
        self._holders += 1

    def drop(self) -> None:
        self._holders -= 1
        self._end_if_unused()

    def retain(self) -> None:
        self.references += 1

    def release(self) -> None:
        require(self.references, self.INVALID)
        self.references -= 1
        self._end_if_unused()

    def end(self) -> None:
        """Frees what the object has taken."""

    def _end_if_unused(self) -> None:
        if not (self.references or self._holders):
            self.alive = False
            self.session.handles.forget(self)
            self.end()
            for other in self._held:
                other.drop()


class Platform(Object):
    INVALID = Code.INVALID_PLATFORM


class Device(Object):
    INVALID = Code.INVALID_DEVICE


class Context(Object):
    INVALID = Code.INVALID_CONTEXT

    def __init__(
        self, session: Session, properties: tuple[int, ...], notify: int, user_data: int
    ) -> None:
        super().__init__(session)
        self.properties, self.notify, self.user_data = properties, notify, user_data


class Handles:
    """A handle points at a word of the program's memory, which points at the loader's table."""

    def __init__(self, first: int, dispatch: int) -> None:
        self._first, self._dispatch = first, dispatch
        self._issued = 0
        self._free: deque[int] = deque()
        self._objects: dict[int, Object] = {}

    def fix(self, owner: _Kind, handle: int) -> _Kind:
        """For the platform and the device, whose handles are the library's and last for ever."""
        owner.handle = handle
        self._objects[handle] = owner
        return owner

    def issue(self, owner: Object, host: HostThread) -> int:
        """Gives the program its first reference."""
        if len(self._free) > _QUARANTINE:
            handle = self._free.popleft()
        else:
            require(self._issued < HANDLES, Code.OUT_OF_HOST_MEMORY)
            handle = self._first + 8 * self._issued
            if self._issued % _BATCH == 0:
                host.write(handle, struct.pack("<Q", self._dispatch) * _BATCH)
                host.sync()  # another thread may be given the next handle
            self._issued += 1
        self.fix(owner, handle).retain()
        return handle

    def forget(self, owner: Object) -> None:
        if owner.handle:
            del self._objects[owner.handle]
            self._free.append(owner.handle)

    def find(self, handle: int, kind: type[_Kind], code: Code | None = None) -> _Kind:
        found = self._objects.get(handle)
        if not isinstance(found, kind):
            raise Refusal(code or kind.INVALID)
        return found
