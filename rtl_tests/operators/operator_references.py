"""What the float operators must give: Berkeley SoftFloat, with the rules of docs/arithmetic.md.

Every function takes and returns arrays of bit patterns.
"""

import numpy as np
import softfloatpy
from operator_operands import U64, as_floats


def _objects(kind, bits, patterns):
    size = bits // 8
    raw = patterns.astype(f">u{size}").view(f"V{size}").tolist()
    return map(getattr(softfloatpy, f"{kind}{bits}").from_bytes, raw)


def _patterns(kind, bits, objects):
    raw = b"".join(map(getattr(softfloatpy, f"{kind}{bits}").to_bytes, objects))
    return np.frombuffer(raw, f">u{bits // 8}").astype(U64)


def _sign_bit(format):
    return U64(1 << (format.bits - 1))


def _infinity(format):
    return U64((2 * format.bias + 1) << format.fraction)


def _is_nan(format, patterns):
    return patterns & ~_sign_bit(format) > _infinity(format)


def _flushed(format, patterns, subnormals):
    if subnormals:
        return patterns
    return np.where(patterns & _infinity(format), patterns, patterns & _sign_bit(format))


def _operands(format, patterns, subnormals):
    return _objects("Float", format.bits, _flushed(format, patterns, subnormals))


def _results(format, objects, subnormals):
    patterns = _flushed(format, _patterns("Float", format.bits, objects), subnormals)
    quiet = _infinity(format) | U64(1 << (format.fraction - 1))
    return np.where(_is_nan(format, patterns), quiet, patterns)


def arithmetic(name, format, *operands, subnormals):
    function = getattr(softfloatpy, f"f{format.bits}_{name}")
    results = map(function, *(_operands(format, x, subnormals) for x in operands))
    return _results(format, results, subnormals)


def compare(format, a, b, *, subnormals):
    function = getattr(softfloatpy, f"f{format.bits}_le")
    pairs = zip(_operands(format, a, subnormals), _operands(format, b, subnormals), strict=True)
    answers = np.fromiter((2 * function(x, y) + function(y, x) for x, y in pairs), int, len(a))
    return np.array([8, 2, 4, 1], U64)[answers]  # Neither is at most the other; b is; a is; both.


def resize(source, target, a, *, subnormals):
    function = getattr(softfloatpy, f"f{source.bits}_to_f{target.bits}")
    widens = target.bits > source.bits
    results = map(function, _operands(source, a, subnormals or not widens))
    return _results(target, results, subnormals or widens)


def to_integer(format, bits, a, *, signed):
    function = getattr(softfloatpy, f"f{format.bits}_to_ui64")
    toward_zero = softfloatpy.RoundingMode.MIN_MAG
    absolute = a & ~_sign_bit(format)
    whole = (function(x, toward_zero) for x in _operands(format, absolute, True))
    with np.errstate(invalid="ignore"):
        too_large = as_floats(format, absolute) >= np.float64(2**64)
    size = np.where(too_large, ~U64(0), _patterns("UInt", 64, whole))
    greatest = U64((1 << (bits - signed)) - 1)
    least = U64(signed << (bits - 1))
    result = np.where(a == absolute, np.minimum(size, greatest), -np.minimum(size, least))
    return np.where(_is_nan(format, a), U64(0), result & U64((1 << bits) - 1))


def from_integer(format, bits, a, *, signed):
    function = getattr(softfloatpy, f"{'i' if signed else 'ui'}64_to_f{format.bits}")
    if signed:
        top = U64(1 << (bits - 1))
        a = (a ^ top) - top
    return _results(format, map(function, _objects("Int" if signed else "UInt", 64, a)), True)
