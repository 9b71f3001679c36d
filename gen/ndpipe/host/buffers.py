"""Memory that stays on a device from one launch to the next."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from ndpipe.errors import LaunchError
from ndpipe.host.memory import AddressSpace, Region
from ndpipe.job import Buffer, Engine
from ndpipe.wording import count


class Residents:
    """Keeps a device's resident regions in step with its engines. Ranges are bytes of a region."""

    def __init__(
        self,
        space: AddressSpace,
        require_open: Callable[[], None],
        closing_on_failure: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self.require_open = require_open
        self.engines: list[Engine] = []
        """Those that run. One that opens later finds all data in the host's copies."""
        self._space = space
        self._closing_on_failure = closing_on_failure

    def copy_in(self, region: Region, start: int, end: int) -> None:
        if region.shadow is not region.buffer:
            region.shadow.data[start:end] = region.buffer.data[start:end]
        with self._closing_on_failure():
            for engine in self.engines:
                engine.copy_in(region.buffer, start, end)

    def fetch(self, buffer: Buffer, start: int, end: int) -> None:
        with self._closing_on_failure():
            for engine in self.engines:
                engine.copy_out(buffer, start, end)

    def discard(self, regions: Iterable[Region]) -> None:
        """Gives up those that have been freed, unless a launch still holds them."""
        for region in regions:
            if region.freed and not region.holders:
                self._space.remove_resident(region)
                with self._closing_on_failure():
                    for engine in self.engines:
                        engine.free(region.buffer)


class DeviceBuffer:
    """A launch takes it as an argument. `Device.buffer` makes it.

    Offsets and sizes count bytes. No method waits for a launch, so wait for those that use the
    buffer first.
    """

    def __init__(
        self, owner: Residents, region: Region, array: NDArray[Any], start: int = 0
    ) -> None:
        self._owner, self._region, self._array, self._start = owner, region, array, start

    @property
    def nbytes(self) -> int:
        return self._array.nbytes

    def read(self, offset: int = 0, size: int | None = None) -> NDArray[Any]:
        """A copy of its content, in the dtype and shape that it was made with.

        A part is flat, and is `uint8` unless it holds whole elements.
        """
        self.pull(offset, size)
        return self._part(offset, size).copy()

    def write(self, data: object, offset: int = 0) -> None:
        """Replaces bytes from `offset` on with those of an array, or with `bytes`."""
        raw = bytes_of(data)
        given, own = getattr(data, "dtype", np.uint8), self._array.dtype
        if np.uint8 not in (given, own) and given != own:
            raise LaunchError(
                f"a buffer of {own} cannot take an array of {given}\n"
                "Convert it with .astype, or pass .view(np.uint8) if its bytes are meant."
            )
        start, end = self._range(offset, raw.size)
        self._region.buffer.data[start:end] = raw
        self._owner.copy_in(self._region, start, end)

    def push(self, offset: int = 0, size: int | None = None) -> None:
        """With `copy=False`: sends those bytes of the array to the device."""
        self._owner.copy_in(self._region, *self._range(offset, size))

    def pull(self, offset: int = 0, size: int | None = None) -> None:
        """With `copy=False`: brings those bytes of the array up to date."""
        self._owner.fetch(self._region.buffer, *self._range(offset, size))

    def sub(self, offset: int, size: int | None = None) -> DeviceBuffer:
        """A part of this buffer, which shares its memory."""
        start, _ = self._range(offset, size)
        return DeviceBuffer(self._owner, self._region, self._part(offset, size), start)

    def free(self) -> None:
        """Gives up the whole buffer, once the launches that hold it have been waited for."""
        self._region.freed = True
        self._owner.discard([self._region])

    def placed(self) -> tuple[Region, NDArray[Any]]:
        """For the host's own use: where it lies, and the host's copy of it."""
        return self._region, self._array

    def _part(self, offset: int, size: int | None) -> NDArray[Any]:
        start, end = self._range(offset, size)
        if end - start == self.nbytes:
            return self._array
        raw, dtype = self._region.buffer.data[start:end], self._array.dtype
        return raw if offset % dtype.itemsize or raw.size % dtype.itemsize else raw.view(dtype)

    def _range(self, offset: Any, size: Any) -> tuple[int, int]:
        self._owner.require_open()
        if self._region.freed:
            raise LaunchError("the buffer has been freed")
        try:
            first = operator.index(offset)
            length = self.nbytes - first if size is None else operator.index(size)
        except TypeError:
            raise LaunchError(
                f"an offset and a size are whole numbers of bytes, unlike {offset!r} and {size!r}"
            ) from None
        if first < 0 or length < 0 or first + length > self.nbytes:
            raise LaunchError(
                f"bytes {first} to {first + max(length, 0)} are not all inside a buffer of "
                f"{count(self.nbytes, 'byte')}"
            )
        return self._start + first, self._start + first + length


def bytes_of(data: object) -> NDArray[np.uint8]:
    """Shares the memory of `data` where that is contiguous."""
    if isinstance(data, bytes | bytearray | memoryview):
        return np.frombuffer(cast(Any, data), np.uint8)
    if not isinstance(data, np.ndarray | np.generic):
        raise LaunchError(f"a buffer takes a NumPy array or bytes, not a {type(data).__name__}")
    array = np.ascontiguousarray(cast(Any, data))
    if array.dtype.hasobject:
        raise LaunchError("a buffer cannot take an array of Python objects")
    return array.reshape(-1).view(np.uint8)


def host_copy(content: object, *, copy: bool) -> NDArray[Any]:
    """The array that stands for a new buffer on the host."""
    given = cast(NDArray[Any], content) if isinstance(content, np.ndarray) else None
    if not copy:
        if given is None or not (given.flags.c_contiguous and given.flags.writeable):
            raise LaunchError("copy=False needs a NumPy array that is contiguous and writable")
        return np.asarray(given)
    if given is not None:
        return np.array(given, order="C")
    if not isinstance(content, int | np.integer):
        return bytes_of(cast(object, content)).copy()
    size = int(cast(int, content))
    try:
        return np.zeros(size, np.uint8)
    except (ValueError, MemoryError):
        raise LaunchError(f"a buffer cannot have {size} bytes") from None
