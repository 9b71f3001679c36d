"""Whether a kernel would read an array's numbers as they are meant, and repacking if it would not.

Layouts are compared byte by byte: each byte gets a mark for the kind of number that it belongs to.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from itertools import accumulate
from operator import mul
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ndpipe.job import Member

_Marks = NDArray[np.uint8]
_PADDING, _LATER_BYTE, _NO_NUMBER, _ANYTHING = 0, 1, 2, 3
_INTEGER, _FLOAT = 32, 64
"""The mark of a number's first byte is one of these plus its size."""


class Typed(Protocol):
    """What takes data from the host: a kernel's argument, or a stream."""

    @property
    def name(self) -> str: ...
    @property
    def kind(self) -> str: ...
    @property
    def type(self) -> str: ...
    @property
    def scalar(self) -> str | None: ...
    @property
    def element_size(self) -> int: ...
    @property
    def members(self) -> tuple[Member, ...]: ...


def lanes(argument: Typed) -> tuple[int, int]:
    """The numbers in one value or pointee, and the room for them: 3 and 4 for a `float3`."""
    room = argument.element_size // np.dtype(argument.scalar or "uint8").itemsize
    padded = room == 4 and argument.scalar and argument.type.rstrip("* ").endswith("3")
    return (3 if padded else room), room


@functools.lru_cache(maxsize=1024)
def element_type(argument: Typed) -> np.dtype[Any]:
    """One value or pointee. A union, a pointer and `void` are NumPy's void."""
    size, used = argument.element_size, lanes(argument)[0]
    return _type_of(
        Member("", 0, size, scalar=argument.scalar, lanes=used, members=argument.members)
    )


def _type_of(member: Member) -> np.dtype[Any]:
    if member.members:
        parts = member.members
        names, offsets = [part.name for part in parts], [part.offset for part in parts]
        return _record(names, [_type_of(part) for part in parts], offsets, member)
    if member.scalar is None:
        return _repeated(np.dtype((np.void, member.size)), member.count)
    numbers = _repeated(np.dtype(member.scalar), member.lanes)
    if numbers.itemsize < member.size:
        return _record(["xyz"], [numbers], [0], member)
    return _repeated(numbers, member.count)


def _record(names: Any, formats: Any, offsets: Any, member: Member) -> np.dtype[Any]:
    fields: Any = {"names": names, "formats": formats, "offsets": offsets, "itemsize": member.size}
    return _repeated(np.dtype(fields), member.count)


def _repeated(dtype: np.dtype[Any], count: int) -> np.dtype[Any]:
    return dtype if count == 1 else np.dtype((dtype, (count,)))


def _fields(dtype: np.dtype[Any]) -> list[tuple[str, np.dtype[Any], int]]:
    """Each field's name, type and offset, in the order of their offsets."""
    fields: Any = dtype.fields
    return sorted(((name, *fields[name][:2]) for name in dtype.names or ()), key=lambda f: f[2])


def numbers_in(dtype: np.dtype[Any], start: int = 0) -> Iterator[tuple[int, np.dtype[Any]]]:
    """The offset and the type of each number, or of each stretch of NumPy's void."""
    if dtype.subdtype:
        for offset in range(0, dtype.itemsize, dtype.base.itemsize):
            yield from numbers_in(dtype.base, start + offset)
    elif dtype.names:
        for _, field, offset in _fields(dtype):
            yield from numbers_in(field, start + offset)
    else:
        yield start, dtype


@functools.lru_cache(maxsize=256)
def _marks(dtype: np.dtype[Any]) -> _Marks:
    size, kind = dtype.itemsize, dtype.kind
    marks = np.full(size, _PADDING, np.uint8)
    if dtype.subdtype:
        return np.resize(_marks(dtype.base), size)
    if dtype.names:
        for _, field, offset in _fields(dtype):
            marks[offset : offset + field.itemsize] = _marks(field)
    elif kind in "biufcS" and dtype.isnative:
        each = 1 if kind == "S" else size // 2 if kind == "c" else size
        marks[:] = _LATER_BYTE
        marks[::each] = (_FLOAT if kind in "fc" else _INTEGER) + each
    else:
        marks[:] = _ANYTHING if kind == "V" else _NO_NUMBER
    return marks


def fits(argument: Typed, array: NDArray[Any]) -> bool:
    """Signedness and shape do not count, but for rows that lack their element's padding."""
    if argument.kind != "value" and _is_unpadded(element_type(argument), array):
        return False
    # Bytes are how callers pass raw bits, and a `char` pointer is how kernels take records.
    if array.dtype == np.uint8 or (array.dtype.names and argument.element_size == 1):
        return True
    return _agree(element_type(argument), array.dtype, whole=argument.kind == "value")


@functools.lru_cache(maxsize=1024)
def _agree(wanted: np.dtype[Any], given: np.dtype[Any], *, whole: bool) -> bool:
    ours, theirs = _marks(wanted), _marks(given)
    if (ours == _ANYTHING).all():
        return True
    if whole:  # its size is checked apart, and a vector of three may come without its padding
        ours = ours[: np.flatnonzero(ours)[-1] + 1]
    size = ours.size if whole else max(ours.size, theirs.size)
    if not theirs.size or _is_reordered(wanted, given):
        return False
    if not whole and (size % ours.size or size % theirs.size):
        return False
    ours, theirs = np.resize(ours, size), np.resize(theirs, size)
    free = (ours == _PADDING) | (ours == _ANYTHING) | (theirs == _ANYTHING)
    return bool((free | (ours == theirs)).all())


def _is_reordered(wanted: np.dtype[Any], given: np.dtype[Any]) -> bool:
    ours, theirs = ([field[0] for field in _fields(dtype)] for dtype in (wanted, given))
    return ours != theirs and sorted(ours) == sorted(theirs)


def _is_unpadded(wanted: np.dtype[Any], array: NDArray[Any]) -> bool:
    """Whether its last axes hold just the numbers of an element that has padding too."""
    if not wanted.names or array.dtype.names:
        return False
    ours = _marks(wanted)
    ours = ours[ours != _PADDING]
    rows = accumulate(array.shape[::-1], mul, initial=array.itemsize)
    return (
        ours.size < wanted.itemsize
        and ours.size in list(rows)[1:]
        and np.array_equal(ours, np.resize(_marks(array.dtype), ours.size))
    )


def repacked(argument: Typed, array: NDArray[Any]) -> NDArray[Any] | None:
    """A copy with the argument's padding, if nothing but the padding differs."""
    wanted = element_type(argument)
    ours, theirs = _marks(wanted), _marks(array.dtype)
    if _is_unpadded(wanted, array):
        theirs = ours[ours != _PADDING]
    same = np.array_equal(ours[ours != _PADDING], theirs[theirs != _PADDING])
    if not same or _is_reordered(wanted, array.dtype):
        return None
    rows = np.ascontiguousarray(array).reshape(-1).view(np.uint8).reshape(-1, theirs.size)
    packed = np.zeros((len(rows), ours.size), np.uint8)
    packed[:, ours != _PADDING] = rows[:, theirs != _PADDING]
    return as_elements(argument, packed)


def as_elements(argument: Typed, rows: NDArray[np.uint8]) -> NDArray[Any]:
    """Rows of bytes as numbers, as rows of a vector's numbers, or as records."""
    typed = rows.view(argument.scalar or element_type(argument))
    return typed[:, 0] if typed.shape[1] == 1 else typed


def misfit(argument: Typed, array: NDArray[Any], subject: str) -> str:
    """Words both layouts, to follow the argument's name. `subject` is as in "x.npy holds"."""
    wanted, (used, room) = element_type(argument), lanes(argument)
    needs = _worded(wanted) if argument.scalar is None else argument.scalar
    holds, advice = _worded(array.dtype), f"Convert it with .astype(np.{argument.scalar})"
    if argument.scalar is None:
        advice = "Give it records of that layout, as np.dtype(..., align=True) usually makes them"
    elif used < room:
        needs = f"{needs} in rows of {room}"
    if _is_unpadded(wanted, array):
        holds = f"{holds} in rows of {np.count_nonzero(_marks(wanted)) // array.itemsize}"
        advice = "Pad each row, as np.pad does"
    return (
        f"needs {needs}, but {subject} {holds}\n"
        f"{advice}; or, if its bytes are meant, use .ravel().view(np.uint8)."
    )


def _worded(dtype: np.dtype[Any]) -> str:
    if dtype.subdtype:
        return f"{_worded(dtype.base)}[{dtype.itemsize // dtype.base.itemsize}]"
    if not dtype.names:
        return str(dtype)
    fields = ", ".join(f"{name}: {_worded(each)} at {at}" for name, each, at in _fields(dtype))
    return f"{dtype.itemsize}-byte records ({fields})"
