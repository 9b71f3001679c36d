"""Every `convert_` function and the conversions of half, against exact fractions."""

import math
from fractions import Fraction

import numpy as np
import pytest
from builtin_rig import FLOATS, INTEGERS, Table, float_edges, flushed, integer_edges
from kernel_rig import slow_unless

TO_WHOLE = {"_rte": round, "_rtz": math.trunc, "_rtp": math.ceil, "_rtn": math.floor}


def to_float(x, code, mode):
    limits = np.finfo(code)
    if x != x or x == 0 or abs(x) == math.inf:
        return math.nan if x != x else x
    exponent = abs(x).bit_length() if isinstance(x, int) else math.frexp(x)[1]
    step = Fraction(2) ** (max(exponent - 1, int(limits.minexp)) - int(limits.nmant))
    size = abs(TO_WHOLE[mode](Fraction(x) / step) * step)
    if size > float(limits.max):
        inwards = mode in ("_rtz", "_rtp" if x < 0 else "_rtn")
        size = float(limits.max) if inwards else math.inf
    return math.copysign(size, x)


def to_integer(x, code, mode, saturates):
    limits = np.iinfo(code)
    if isinstance(x, int) and not saturates:
        return (x - limits.min) % 2**limits.bits + limits.min
    whole = 0 if x != x else x if abs(x) == math.inf else TO_WHOLE[mode](x)
    return min(max(whole, limits.min), limits.max)


def with_neighbours(values, code):
    with np.errstate(over="ignore"):
        values = np.array(values, code)
        values = np.concatenate([values, np.nextafter(values, 0), np.nextafter(values, np.inf)])
    return np.unique(np.concatenate([values, -values]))


def near_a_format(narrow, code):
    """Where rounding to a narrower format ties, overflows and underflows."""
    limits = np.finfo(narrow)
    least, tiny, ulp = map(float, (limits.smallest_subnormal, limits.tiny, limits.eps))
    top = 2.0 ** int(limits.maxexp)
    small = [least / 8, least / 2, least, least * 1.5, least * 42.5, tiny - least / 2, tiny]
    large = [1 + ulp / 2, 1 + ulp * 1.5, float(limits.max), top * (1 - ulp / 4), top]
    return np.concatenate([with_neighbours(small + large, code), float_edges(code)])


def operands(source):
    if source in FLOATS:
        code = FLOATS[source]
        ties = [0.25, 0.5, 1.5, 2.5, *(2.0**n - 0.5 for n in (7, 8, 15, 16, 31, 32, 63, 64))]
        narrower = {"float": "f2", "double": "f4"}.get(source)
        edges = near_a_format(narrower, code) if narrower else float_edges(code)
        return np.concatenate([with_neighbours(ties, code), edges])
    code = INTEGERS[source]
    near = [2**n + k for n in (7, 8, 15, 16, 31, 32) for k in (-1, 0, 1)]
    near += [2049, 2051, 4097, 65504, 65519, 65520]
    near += [2**n + k for n in (24, 25, 53, 54) for k in (1, 2, 3, 6)] + [2**62 + 2**38 + 1]
    limits = np.iinfo(code)
    kept = [x for size in near for x in (size, -size) if limits.min <= x <= limits.max]
    return np.concatenate([np.array(kept, code), integer_edges(code, 6)])


def conversions(source, values, *, subnormals=False):
    """By expression: the result's type and its values."""
    seen = values if subnormals or source in INTEGERS else flushed(values)
    cases = {}
    for target, code in INTEGERS.items():
        # A mode changes nothing between integers, and a float always saturates.
        forms = [("", "_rtp"), ("_sat", "")]
        if source in FLOATS:
            forms = [("", ""), ("_sat", "_rtz"), ("_sat", "_rte"), ("", "_rtp"), ("_sat", "_rtn")]
        for sat, mode in forms:
            wanted = [to_integer(x, code, mode or "_rtz", sat) for x in seen.tolist()]
            cases[f"convert_{target}{sat}{mode}(a)"] = target, np.array(wanted, code)
    for target, code in FLOATS.items():
        for mode in ("", *TO_WHOLE):
            wanted = np.array([to_float(x, code, mode or "_rte") for x in seen.tolist()], code)
            wanted = values if target == source else wanted if subnormals else flushed(wanted)
            cases[f"convert_{target}{mode}(a)"] = target, wanted
    return cases


def to_halves(values, *, subnormals=False):
    seen = (values if subnormals else flushed(values)).tolist()
    return {
        f"({{ ushort h; vstore_half{mode}(a, 0, (half *)&h); h; }})": (
            "ushort",
            np.array([to_float(x, "f2", mode or "_rte") for x in seen], "f2").view("u2"),
        )
        for mode in ("", *TO_WHOLE)
    }


def check(folder, cases, values, *, subnormals=False):
    results = {text: type for text, (type, _) in cases.items()}
    kernel = Table(folder, results, *["--subnormals"] * subnormals, a=values)
    got = kernel.model() if subnormals else kernel.compiled()
    kernel.assert_same(got, {text: wanted for text, (_, wanted) in cases.items()})


@pytest.mark.parametrize("source", slow_unless(INTEGERS | FLOATS, ("int", "ulong", *FLOATS)))
def test_convert(source, tmp_path):
    values = operands(source)
    check(tmp_path, conversions(source, values), values)


@pytest.mark.parametrize("source", ["float", "double"])
def test_to_half(source, tmp_path):
    values = near_a_format("f2", FLOATS[source])
    check(tmp_path, to_halves(values), values)


@pytest.mark.parametrize("source", ["float", "double"])
def test_the_model_with_subnormals(source, tmp_path):
    values = operands(source)
    cases = conversions(source, values, subnormals=True) | to_halves(values, subnormals=True)
    directed = {text: case for text, case in cases.items() if "_rtp" in text}
    check(tmp_path, directed, values, subnormals=True)


def test_from_half(tmp_path):
    sizes = [0, 0x3FF, 0x155, 0x3C01, 0x7BFF, 0x7C00, 0x7C01, 0x7E00, *(1 << n for n in range(15))]
    values = np.array(sizes + [size | 0x8000 for size in sizes], "u2")
    with np.errstate(invalid="ignore"):
        wanted = values.view("f2").astype("f4")
    wanted[np.isnan(wanted)] = np.nan
    check(tmp_path, {"vload_half(0, (half *)&a)": ("float", wanted)}, values)


def test_a_vector_converts_each_element(tmp_path):
    values = np.random.default_rng(1).uniform(-300, 300, (20, 3)).astype("f4")
    cases = {"convert_uchar3_sat_rte(a)": ("uchar3", np.rint(values).clip(0, 255))}
    check(tmp_path, cases, values)
