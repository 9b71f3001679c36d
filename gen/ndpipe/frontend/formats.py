"""The formats of OpenCL C's `printf`, as the compiler, the model and the host all read them."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass

HEADER_BYTES = 8
"""A printf buffer starts with the count of the bytes that calls have asked for."""
NUMBER_BYTES = 4
"""A record starts with the number of its kind. Records and their parts are multiples of this."""
BUFFER_BYTES = 1 << 20
"""The least that OpenCL allows a device."""

_CONVERSION = re.compile(
    rb"%(?P<flags>[-+ #0]*)(?P<width>\d*|\*)(?:\.(?P<precision>\d*|\*))?(?:v(?P<count>\d*))?"
    rb"(?P<length>hh|hl|ll|[hlzjtL]|)(?P<letter>[^\d*]|$)",
    re.DOTALL,
)
_INTEGERS, _FLOATS = "diouxX", "fFeEgGaA"
_BITS = {"hh": 8, "h": 16, "hl": 32, "": 32, "l": 64, "z": 64}
_WIDEST_FIELD = 4095
"""C promises no longer conversion."""


class FormatError(Exception):
    """What is wrong with a format, then what to try."""


@dataclass(frozen=True)
class Conversion:
    spelling: str
    flags: str
    width: int
    precision: int | None
    count: int
    """Of a vector's elements; 1 for a scalar."""
    length: str
    letter: str

    @property
    def is_integer(self) -> bool:
        return self.letter in _INTEGERS

    @property
    def is_float(self) -> bool:
        return self.letter in _FLOATS

    @property
    def bits(self) -> int:
        """Of an integer as it is printed, or of an element of a vector."""
        return _BITS[self.length]

    @property
    def room(self) -> int:
        """Its bytes in a record. They follow from the format alone, so the model can count them."""
        if self.count > 1:
            size = self.count * self.bits // 8
            return size + -size % NUMBER_BYTES
        return 8 if self.is_float or self.letter == "p" or self.bits == 64 else 4


@functools.cache
def parse(format: bytes) -> tuple[bytes | Conversion, ...]:
    """Plain text and conversions, in order."""
    pieces: list[bytes | Conversion] = []
    end = 0
    while (start := format.find(b"%", end)) >= 0:
        found = _CONVERSION.match(format, start)
        if found is None:
            raise FormatError(f"'{_shown(format[start : start + 8])}' begins no conversion")
        pieces += [format[end:start], b"%" if found[0] == b"%%" else _conversion(found)]
        end = found.end()
    return tuple(piece for piece in [*pieces, format[end:]] if piece != b"")


def conversions(format: bytes) -> list[Conversion]:
    """One for each argument that a format takes."""
    return [piece for piece in parse(format) if isinstance(piece, Conversion)]


def record_bytes(format: bytes) -> int:
    return NUMBER_BYTES + sum(conversion.room for conversion in conversions(format))


def _shown(text: bytes) -> str:
    return repr(text)[2:-1]


def _conversion(found: re.Match[bytes]) -> Conversion:
    spelling = _shown(found[0])
    parts = {name: text.decode("latin-1") for name, text in found.groupdict(b"").items()}
    if not parts["letter"] or parts["letter"] not in _INTEGERS + _FLOATS + "csp":
        raise FormatError(f"'{spelling}' is not a conversion", "Write %% for a percent sign.")
    for number in (parts["width"], parts["precision"]):
        if number == "*":
            raise FormatError(f"OpenCL C has no * as in '{spelling}'", "Write the number there.")
        if len(number) > 9 or int(number or 0) > _WIDEST_FIELD:
            raise FormatError(f"'{spelling}' is wider than {_WIDEST_FIELD} characters")
    if found["count"] not in (None, b"2", b"3", b"4", b"8", b"16"):
        raise FormatError(f"in '{spelling}', a vector has 2, 3, 4, 8 or 16 elements")
    conversion = Conversion(
        spelling,
        parts["flags"],
        int(parts["width"] or 0),
        None if found["precision"] is None else int(parts["precision"] or 0),
        int(parts["count"] or 1),
        parts["length"],
        parts["letter"],
    )
    _check_length(conversion)
    return conversion


def _check_length(c: Conversion) -> None:
    if not (c.is_integer or c.is_float):
        if c.length or c.count > 1:
            raise FormatError(f"in '{c.spelling}', %{c.letter} takes no length and no vector")
        return
    if c.count > 1:
        allowed = ("hh", "h", "hl", "l") if c.is_integer else ("hl", "l")
    else:
        allowed = ("hh", "h", "l", "z") if c.is_integer else ("l",)
    if c.length and c.length not in allowed:
        hint = f"The lengths here are {', '.join(allowed)}; l is 64 bits."
        raise FormatError(f"'{c.spelling}' cannot have the length '{c.length}'", hint)
