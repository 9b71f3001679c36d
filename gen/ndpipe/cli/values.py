"""Turns the VALUE of NAME=VALUE into what the Python API takes, typed by the kernel."""

from __future__ import annotations

import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ndpipe.cli import input_files
from ndpipe.host.arguments import Misfit, convert, integer_range
from ndpipe.host.launch import Local
from ndpipe.host.layouts import Typed, lanes
from ndpipe.wording import count


class Reader:
    """Reads values, and remembers the files that they came from. Faults are `Misfit`s."""

    def __init__(self, seed: int) -> None:
        self._rng = np.random.default_rng(seed)
        self.files: list[Path] = []

    def read(self, argument: Typed, text: str) -> object:
        form, *fields = text.split(":")
        if argument.kind == "local":
            if form != "local" or len(fields) != 1:
                raise Misfit(f"needs local:BYTES, not '{text}'")
            return Local(_count(fields[0], "local:BYTES"))
        if not text:
            raise Misfit("needs a value after the =")
        if form == "local" and fields:
            raise Misfit(f"is not a __local pointer, so it cannot take {text}")
        if form == "zeros" and fields:
            return _zeros(argument, _count(":".join(fields), "zeros:COUNT"))
        if form == "random" and fields:
            return self._random(argument, fields)
        if text == "null" and argument.kind in ("global", "constant"):
            return None
        if _as_number(text.split(",")[0]) is not None:
            return _numbers(argument, text)
        self.files.append(input_files.path_in(text))
        return input_files.load(argument, text)

    def _random(self, argument: Typed, fields: list[str]) -> NDArray[Any]:
        usage = "random:COUNT or random:COUNT:LOW:HIGH"
        if len(fields) not in (1, 3):
            raise Misfit(f"needs {usage}")
        scalar = _scalar(argument)
        array = _zeros(argument, _count(fields[0], usage))
        bounds = [_number(field) for field in fields[1:]]
        if array.dtype.kind != "f":
            least, most = integer_range(scalar)
            low, high = bounds or (least, most + 1)
            if not (
                isinstance(low, int) and isinstance(high, int) and least <= low < high <= most + 1
            ):
                raise Misfit(f"needs whole numbers with {least} <= LOW < HIGH <= {most + 1}")
            return self._rng.integers(low, high, array.shape, array.dtype)
        start, end = np.array([convert(bound, scalar) for bound in bounds or (0, 1)])
        if not -np.inf < start < end < np.inf:
            raise Misfit("needs finite numbers with LOW < HIGH")
        share = self._rng.random(array.shape)
        array[...] = (1 - share) * start + share * end
        # Rounding to the array's type may land on HIGH itself.
        return np.clip(array, start, np.nextafter(end, start))


def _scalar(argument: Typed) -> str:
    if argument.scalar is None:
        raise Misfit("has no one type of number, so it needs a file or zeros:COUNT")
    return argument.scalar


def _zeros(argument: Typed, elements: int) -> NDArray[Any]:
    """A row for each vector or struct; a struct's row holds its bytes."""
    room = lanes(argument)[1]
    try:
        return np.zeros((elements, room) if room > 1 else elements, argument.scalar or np.uint8)
    except (MemoryError, ValueError):
        raise Misfit(f"cannot have {elements} elements: there is not enough memory") from None


def _count(text: str, usage: str) -> int:
    number = _as_number(text)
    if not isinstance(number, int) or not 0 <= number <= sys.float_info.max:
        raise Misfit(f"needs a whole number from 0 up in {usage}, not '{text}'")
    return number


def _as_number(text: str) -> int | float | None:
    hexadecimal = text.lower().lstrip("+-").startswith("0x")
    with suppress(ValueError):
        return int(text, 16 if hexadecimal else 10)
    with suppress(ValueError, OverflowError):
        return float.fromhex(text) if hexadecimal else float(text)
    return None


def _number(text: str) -> int | float:
    number = _as_number(text)
    if number is None:
        raise Misfit(f"needs a number, not '{text}'")
    # Python reads 1e999 as infinity.
    if abs(number) > sys.float_info.max and "inf" not in text.lower():
        raise Misfit(f"cannot hold {text}: it is too large for any type")
    return number


def _numbers(argument: Typed, text: str) -> NDArray[Any]:
    if argument.kind != "value" and "," not in text:
        raise Misfit(
            f"needs {'a list' if argument.kind == 'stream' else 'a buffer'}, "
            f"not the number {text}\n"
            f"Give a file, zeros:COUNT, random:COUNT or a comma list; "
            f"{argument.name}={text}, is a list of one."
        )
    scalar, used = _scalar(argument), lanes(argument)[0]
    numbers = [_convert(part, scalar) for part in text.removesuffix(",").split(",")]
    if argument.kind == "value" and len(numbers) != used:
        raise Misfit(f"needs {count(used, 'number')}, not {len(numbers)}")
    if len(numbers) % used:
        raise Misfit(f"needs {used} numbers for each element, but is given {len(numbers)}")
    array = _zeros(argument, len(numbers) // used)
    array.reshape(len(array), -1)[:, :used] = np.reshape(numbers, (-1, used))
    return array


def _convert(text: str, scalar: str) -> np.generic:
    number = _number(text)
    if np.dtype(scalar).kind == "f" and number == 0 and text.strip().startswith("-"):
        number = -0.0  # an int has no negative zero
    return convert(number, scalar)
