"""Checks one argument of a launch against the kernel's parameter, and packs it."""

from __future__ import annotations

import math
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from ndpipe.errors import LaunchError
from ndpipe.host import layouts
from ndpipe.host.buffers import DeviceBuffer
from ndpipe.host.launch import Local
from ndpipe.host.layouts import lanes
from ndpipe.host.memory import View
from ndpipe.runtime.manifest import Argument
from ndpipe.wording import count


class Misfit(Exception):
    """What is wrong with an argument, worded to follow the argument's name."""

    def of(self, kernel: str, argument: Argument) -> LaunchError:
        return LaunchError(f"{label(kernel, argument)} {self}")


def label(kernel: str, argument: Argument) -> str:
    space = "" if argument.kind == "value" else f"__{argument.kind} "
    return f"{kernel}: argument '{argument.name}' ({space}{argument.type})"


def pack(kernel: str, argument: Argument, given: object) -> bytes | View:
    """The bytes of the argument's register, or the array whose address belongs there."""
    try:
        if argument.kind == "local":
            return _pack_local(argument, given)
        if isinstance(given, Local):
            raise Misfit("is not a __local pointer, so it cannot take ndpipe.Local")
        if argument.kind == "value":
            return _pack_value(argument, given)
        if given is None:
            return bytes(argument.size)
        if isinstance(given, DeviceBuffer):
            region, array = given.placed()
            return View(kernel, argument, _fitting(argument, array), region)
        return _check_buffer(View(kernel, argument, _fitting(argument, as_array(given))))
    except Misfit as misfit:
        raise misfit.of(kernel, argument) from None


def convert(number: object, scalar: str) -> np.generic:
    """A Python number as a NumPy scalar. Only a float's low digits may be lost."""
    dtype = np.dtype(scalar)
    if not isinstance(number, int | float):
        raise Misfit(f"needs a number, not {_kind_of(number)}")
    if dtype.kind == "f":
        try:
            with np.errstate(over="raise", under="ignore"):
                return dtype.type(float(number))
        except (OverflowError, FloatingPointError):
            raise Misfit(f"cannot hold {number}: it is too large for {scalar}") from None
    if isinstance(number, float):
        raise Misfit(f"needs a whole number, not {number}")
    low, high = integer_range(scalar)
    if not low <= number <= high:
        raise Misfit(f"cannot hold {number}: its range is {low} to {high}")
    return dtype.type(number)


def integer_range(scalar: str) -> tuple[int, int]:
    dtype = np.dtype(scalar)
    values = 1 << 8 * dtype.itemsize
    low = -values // 2 if dtype.kind == "i" else 0
    return low, low + values - 1


def _pack_local(argument: Argument, given: object) -> bytes:
    if not isinstance(given, Local):
        raise Misfit(f"needs ndpipe.Local(bytes), not {_kind_of(given)}")
    size = cast(object, given.bytes)
    if not isinstance(size, int | np.integer) or given.bytes < 1:
        raise Misfit(f"needs a whole number of bytes from 1 up, not {given.bytes!r}")
    if given.bytes > argument.max_bytes:
        raise Misfit(
            f"is given {given.bytes} bytes, but the hardware holds {argument.max_bytes}\n"
            f"Ask for less, or give the argument __attribute__((local_mem_size({given.bytes})))."
        )
    return int(given.bytes).to_bytes(argument.size, "little")


def as_array(given: object) -> NDArray[Any]:
    if not isinstance(given, np.ndarray):
        raise Misfit(f"needs a NumPy array, a device's buffer or None, not {_kind_of(given)}")
    array = np.asarray(cast(NDArray[Any], given))
    if array.dtype.hasobject:
        raise Misfit("cannot take an array of Python objects")
    return array


def _fitting(argument: Argument, array: NDArray[Any]) -> NDArray[Any]:
    """A buffer is updated in place, so a converted copy would not do."""
    if not layouts.fits(argument, array):
        raise Misfit(layouts.misfit(argument, array, "is given"))
    return array


def _check_buffer(view: View) -> View:
    if not view.array.flags.c_contiguous:
        raise Misfit(
            "needs an array that is contiguous in C order\n"
            "Pass np.ascontiguousarray(array), and read any results from that."
        )
    if view.written and not view.array.flags.writeable:
        raise Misfit("may be written by the kernel, but the array is read-only\nPass a copy.")
    return view


def _pack_value(argument: Argument, given: object) -> bytes:
    scalar, (used, room) = argument.scalar, lanes(argument)
    if isinstance(given, bytes):
        packed = given
    elif isinstance(given, np.ndarray | np.generic):
        array = as_array(np.asarray(cast(Any, given)))
        if scalar and room == 1 and array.ndim == 0 and array.dtype.kind != "V":
            _check_numpy_scalar(array.dtype, scalar)
        packed = _fitting(argument, array).tobytes()
    elif scalar and room == 1:
        packed = convert(given, scalar).tobytes()
    elif scalar and isinstance(given, list | tuple):
        numbers = cast(list[Any], given)
        if len(numbers) != used:
            raise Misfit(f"needs {used} numbers, not {len(numbers)}")
        plain = [n.item() if hasattr(n, "dtype") and not n.shape else n for n in numbers]
        packed = b"".join(convert(number, scalar).tobytes() for number in plain)
    else:
        wanted = f"{used} numbers" if scalar else f"a record of {count(argument.size, 'byte')}"
        raise Misfit(f"needs {wanted}, not {_kind_of(given)}")
    if len(packed) not in (argument.size, argument.size * used // room):
        raise Misfit(f"takes {count(argument.size, 'byte')}, but is given {len(packed)}")
    return packed.ljust(argument.size, b"\0")


def _check_numpy_scalar(dtype: np.dtype[Any], scalar: str) -> None:
    wanted = np.dtype(scalar)
    kinds = "f" if wanted.kind == "f" else "biu"
    if dtype.kind not in kinds or dtype.itemsize != wanted.itemsize or not dtype.isnative:
        raise Misfit(f"needs np.{scalar} or a Python number, not np.{dtype}")


def _kind_of(given: object) -> str:
    if given is None:
        return "None"
    if isinstance(given, int | float | np.number):
        return f"the number {given}"
    if isinstance(given, np.ndarray):
        return f"an array of {count(math.prod(cast(NDArray[Any], given).shape), 'element')}"
    return f"a {type(given).__name__}"
