"""Turns the arguments of one call of `printf` into text, as C does."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence

from ndpipe.frontend.formats import Conversion, parse

_SMALLEST_NORMAL_FLOAT = 2.0**-126
_FRACTION_DIGITS = 13
"""Of a double, in hexadecimal."""


def render(format: bytes, values: Sequence[bytes], *, subnormals: bool) -> bytes:
    """`values` are as `Job.printf` takes them, but a scalar float need not have been widened."""
    remaining = iter(values)
    return b"".join(
        piece if isinstance(piece, bytes) else _convert(piece, next(remaining), subnormals)
        for piece in parse(format)
    )


def _convert(c: Conversion, value: bytes, subnormals: bool) -> bytes:
    if c.letter in "cs":
        text = value[:1] if c.letter == "c" else value[: c.precision]
        return text.ljust(c.width) if "-" in c.flags else text.rjust(c.width)
    if c.letter == "p":
        return _padded(c, "0x", f"{int.from_bytes(value, 'little'):x}", zeros=False).encode()
    size = len(value) if c.count == 1 else c.bits // 8
    elements = [value[k * size : (k + 1) * size] for k in range(c.count)]
    if c.is_integer:
        return ",".join(_integer(c, element) for element in elements).encode()
    numbers = [struct.unpack("<f" if size == 4 else "<d", element)[0] for element in elements]
    # This is the widening that the kernel was spared, so it flushes as the kernel's would.
    if c.count == 1 and size == 4 and not subnormals and abs(numbers[0]) < _SMALLEST_NORMAL_FLOAT:
        numbers = [math.copysign(0.0, numbers[0])]
    return ",".join(_float(c, number) for number in numbers).encode()


def _padded(c: Conversion, prefix: str, digits: str, *, zeros: bool) -> str:
    if "-" in c.flags:
        return (prefix + digits).ljust(c.width)
    if zeros and "0" in c.flags:
        return prefix + digits.rjust(c.width - len(prefix), "0")
    return (prefix + digits).rjust(c.width)


def _sign(c: Conversion, negative: bool) -> str:
    return "-" if negative else next((flag for flag in "+ " if flag in c.flags), "")


def _integer(c: Conversion, value: bytes) -> str:
    signed = c.letter in "di"
    number = int.from_bytes(value[: c.bits // 8], "little", signed=signed)
    digits = format(abs(number), c.letter if c.letter in "oxX" else "d") if number else ""
    digits = digits.rjust(1 if c.precision is None else c.precision, "0")
    prefix = _sign(c, number < 0) if signed else ""
    if "#" in c.flags and c.letter in "xX" and number:
        prefix = "0" + c.letter
    if "#" in c.flags and c.letter == "o" and not digits.startswith("0"):
        digits = "0" + digits
    return _padded(c, prefix, digits, zeros=c.precision is None)


def _float(c: Conversion, number: float) -> str:
    # A NaN's sign means nothing, and depends on whether the value was widened on its way.
    prefix = _sign(c, math.copysign(1.0, number) < 0 and not math.isnan(number))
    point = "#" * ("#" in c.flags)
    if not math.isfinite(number):
        digits = str(abs(number))
    elif c.letter in "aA":
        prefix, digits = prefix + "0x", _hexadecimal(abs(number), c.precision, bool(point))
    else:
        precision = 6 if c.precision is None else c.precision
        digits = format(abs(number), f"{point}.{precision}{c.letter.lower()}")
    text = _padded(c, prefix, digits, zeros=math.isfinite(number))
    return text.upper() if c.letter.isupper() else text


def _hexadecimal(number: float, precision: int | None, point: bool) -> str:
    mantissa, exponent = number.hex().removeprefix("0x").split("p")
    whole, fraction = mantissa.split(".")
    if precision is None:
        fraction = fraction.rstrip("0")
    elif precision < _FRACTION_DIGITS:
        exact = int(whole + fraction.ljust(_FRACTION_DIGITS, "0"), 16)
        # The quotient is exact, and `round` takes a tie to the even neighbour.
        rounded = f"{round(exact / 16 ** (_FRACTION_DIGITS - precision)):0{precision + 1}x}"
        whole, fraction = rounded[0], rounded[1:]
    fraction = fraction.ljust(precision or 0, "0")
    return f"{whole}{'.' if fraction or point else ''}{fraction}p{exponent}"
