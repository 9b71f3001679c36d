"""Reads an argument from a file, whose name says what it holds. Faults are `Misfit`s."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal, InvalidOperation
from itertools import cycle
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ndpipe.host import layouts
from ndpipe.host.arguments import Misfit, integer_range
from ndpipe.host.layouts import Typed
from ndpipe.wording import count

RAW = "raw:"
_RAW_SUFFIXES = (".bin", ".raw")
_TABLES = {".csv": (",", "commas"), ".tsv": ("\t", "tabs"), ".txt": (None, "spaces")}
_BAD_NPY = (ValueError, TypeError, SyntaxError, TokenError, OverflowError, MemoryError)
"""All that NumPy lets out when it reads a damaged header."""


def path_in(text: str) -> Path:
    return Path(text.removeprefix(RAW))


def load(argument: Typed, text: str) -> NDArray[Any]:
    path = path_in(text)
    suffix = path.suffix.lower()
    if suffix == ".npz" and not text.startswith(RAW):
        raise Misfit(f"cannot take the archive {path}; save the one array with np.save")
    try:
        if text.startswith(RAW) or suffix in _RAW_SUFFIXES:
            return _load_raw(argument, path)
        if suffix == ".npy":
            return _load_npy(argument, path)
        if suffix in _TABLES:
            return _load_table(argument, path)
        path.open("rb").close()  # that it is missing is the better message
    except (OSError, ValueError) as error:  # the second for a name that no file can have
        if argument.kind == "value" and argument.scalar and isinstance(error, FileNotFoundError):
            raise Misfit(f"needs a number or a file, and '{path}' is neither") from None
        raise Misfit(
            f"cannot be read from {path}: {getattr(error, 'strerror', error)}\n"
            "`ndpipe run --help` lists the forms that a value may take."
        ) from None
    raise Misfit(
        f"cannot be read from {path}, whose name does not say what it holds\n"
        f"Use .npy for an array, or .csv, .tsv or .txt for numbers. {RAW}{path} passes its bytes."
    )


def _load_raw(argument: Typed, path: Path) -> NDArray[Any]:
    data = np.frombuffer(bytearray(path.read_bytes()), np.uint8)
    _check_whole_elements(argument, path, data.size)
    rows = data.reshape(-1, argument.element_size)
    if argument.scalar:
        return layouts.as_elements(argument, rows)
    return rows if argument.element_size > 1 else data


def _load_npy(argument: Typed, path: Path) -> NDArray[Any]:
    with path.open("rb") as file:
        try:
            array = np.lib.format.read_array(file, allow_pickle=False)
        except _BAD_NPY as error:
            raise Misfit(
                f"cannot be read from {path}, which is no .npy file of plain data: {error}"
            ) from None
        if file.read(1):
            raise Misfit(
                f"cannot be read from {path}, which goes on after its array\n"
                "It holds several arrays, or was copied as text; save one array again."
            )
    array = array.astype(array.dtype.newbyteorder("<"), order="C", copy=False)
    if array.dtype.kind in "SUMm" or not layouts.fits(argument, array):
        padded = None if array.dtype.kind == "S" else layouts.repacked(argument, array)
        if padded is None:
            raise Misfit(layouts.misfit(argument, array, f"{path} holds"))
        return padded
    if argument.kind != "value":
        _check_whole_elements(argument, path, array.nbytes)
    return array


def _check_whole_elements(argument: Typed, path: Path, size: int) -> None:
    if size % argument.element_size:
        raise Misfit(
            f"has elements of {argument.element_size} bytes, but {path} holds {count(size, 'byte')}"
        )


def _load_table(argument: Typed, path: Path) -> NDArray[Any]:
    """The numbers fill the elements in order, row by row. A struct takes one for each member's."""
    slots = list(layouts.numbers_in(layouts.element_type(argument)))
    if any(dtype.kind == "V" for _, dtype in slots):
        raise Misfit(f"has no known types of numbers, so it cannot take the text of {path}")
    table = _read_table(path, cycle([_reader(dtype) for _, dtype in slots]))
    used, room = layouts.lanes(argument)
    if argument.scalar and used < room == table.shape[1]:
        table = table[:, :used]  # the padding is spelled out
    # Rows that are neither whole elements nor parts of one would shift the members.
    if table.size % len(slots) or (table.shape[1] % len(slots) and len(slots) % table.shape[1]):
        raise Misfit(
            f"needs {count(len(slots), 'number')} for each element, but {path} has "
            f"{count(len(table), 'row')} of {table.shape[1]}"
        )
    columns = table.reshape(-1, len(slots)).T
    rows = np.zeros((columns.shape[1], argument.element_size), np.uint8)
    for (offset, dtype), column in zip(slots, columns, strict=True):
        rows[:, offset : offset + dtype.itemsize] = column.astype(dtype)[:, None].view(np.uint8)
    elements = layouts.as_elements(argument, rows)
    is_matrix = argument.scalar and room == 1 and min(table.shape) > 1
    return elements.reshape(table.shape) if is_matrix else elements


def _read_table(path: Path, readers: Iterator[Callable[[str], int | float]]) -> NDArray[Any]:
    delimiter, separators = _TABLES[path.suffix.lower()]
    line = 0

    def counted(lines: Iterable[str]) -> Iterator[str]:
        """NumPy counts only the rows that hold data, and reads no line ahead."""
        nonlocal line
        for text in lines:
            line += 1
            # A spreadsheet pads rows with empty cells, and its #DIV/0! is no comment.
            yield text.partition("# ")[0].rstrip(f" \n{delimiter or ''}")

    try:
        with path.open(encoding="utf-8-sig") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # of a file with no data
            table = np.loadtxt(
                counted(file),
                object,
                comments=None,
                quotechar='"',
                delimiter=delimiter,
                converters=lambda text: next(readers)(text),
                ndmin=2,
            )
    except UnicodeError:
        raise Misfit(
            f"cannot be read from {path}, which is not UTF-8 text\n"
            f"Save it as UTF-8. If its bytes are meant, write {RAW}{path}."
        ) from None
    except ValueError as error:
        cause = error.__cause__ or "it has another number of columns than the lines before it"
        raise Misfit(
            f"cannot be read from {path}, line {line}: {cause}\n"
            f"The file holds only numbers, with decimal points, and {separators} between them. "
            "Start a heading with '# '."
        ) from None
    if not table.size:
        raise Misfit(f"cannot be read from {path}, which holds no numbers")
    return table


def _reader(dtype: np.dtype[Any]) -> Callable[[str], int | float]:
    """Reads one number. Only a float's low digits may be lost."""
    if dtype.kind == "f":
        limits: Any = np.finfo(dtype)
        # From half a step above the largest number, a value rounds to infinity.
        beyond = float(limits.max) + 2.0 ** (limits.maxexp - limits.nmant - 2)

        def real(text: str) -> float:
            try:
                number = float(text)
            except ValueError:
                raise _no_number(text) from None
            if abs(number) >= beyond and not (math.isinf(number) and "inf" in text.lower()):
                raise ValueError(f"{text.strip()} is too large for {dtype}")
            return number

        return real
    low, high = integer_range(dtype.name)

    def whole(text: str) -> int:
        try:
            number = Decimal(int(text, 16) if text.strip()[:2].lower() == "0x" else text)
        except (InvalidOperation, ValueError):
            raise _no_number(text) from None
        if number.is_finite() and not low <= number <= high:
            raise ValueError(f"{text.strip()} is outside the range of {dtype}, {low} to {high}")
        if not number.is_finite() or number != int(number):
            raise ValueError(f"{text.strip()} is not a whole number, as {dtype} needs")
        return int(number)

    return whole


def _no_number(text: str) -> ValueError:
    return ValueError(f"{text[:60]!r} is not a number" if text.strip() else "a cell is empty")
