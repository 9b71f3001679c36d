"""The host's `printf` against the C library's."""

import ctypes
import math
import struct
from itertools import combinations, product

import pytest

from ndpipe.frontend.formats import FormatError, parse
from ndpipe.host.formatting import render

FLAGS = ["".join(some) for n in range(4) for some in combinations("-+ #0", n)]
SHAPES = [f"%{flags}{size}" for flags in FLAGS for size in ("", "12", ".0", "14.3", ".20")]


def from_c(format, value):
    text = ctypes.create_string_buffer(512)
    ctypes.CDLL(None).snprintf(text, len(text), format, value)
    return text.value


@pytest.mark.parametrize("length", ["hh", "h", "", "l"])
def test_integers_print_as_in_c(length):
    kind = ctypes.c_int64 if length == "l" else ctypes.c_int32
    for shape, letter, number in product(SHAPES, "diouxX", (0, 9, -1, 40000, -(1 << 63) + 200)):
        format, value = f"{shape}{length}{letter}".encode(), kind(number)
        assert render(format, [bytes(value)], subnormals=True) == from_c(format, value), format


@pytest.mark.parametrize("letter", "fFeEgGaA")
def test_floats_print_as_in_c(letter):
    numbers = (0.0, -0.0, 1.5, 2.5, -0.1, 1.99999, 1e-5, 123456789.0, 1e100, -math.inf, math.nan)
    for shape, number in product(SHAPES, numbers):
        format, value = f"{shape}{letter}".encode(), ctypes.c_double(number)
        assert render(format, [bytes(value)], subnormals=True) == from_c(format, value), format


def test_characters_strings_and_pointers():
    values = [b"A\1\0\0", b"text", b"text", b"\x10\0\1\0"]
    assert render(b"%-3c|%6.2s|%s|%9p", values, subnormals=True) == b"A  |    te|text|  0x10010"


def test_a_scalar_float_is_flushed_as_its_widening_would_be():
    tiny = struct.pack("<f", -(2.0**-130))
    assert render(b"%a", [tiny], subnormals=True) == b"-0x1p-130"
    assert render(b"%a", [tiny], subnormals=False) == b"-0x0p+0"


@pytest.mark.parametrize(
    "format",
    [b"50%", b"%n", b"%5%", b"%*d", b"%.*f", b"%v5d", b"%vd", b"%hld", b"%ls", b"%v2c", b"%5000d"],
)
def test_a_malformed_or_unsupported_format_is_refused(format):
    with pytest.raises(FormatError):
        parse(format)
