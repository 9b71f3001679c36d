"""The relational, common and geometric functions, against NumPy."""

import math

import numpy as np
import pytest
from builtin_rig import FLOATS, Table, float_edges, flushed, product
from kernel_rig import slow_unless

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.mark.parametrize("type", FLOATS)
def test_relational(type, tmp_path):
    a, b = product(*[float_edges(FLOATS[type])] * 2)
    x, y, tiny = flushed(a), flushed(b), np.finfo(a.dtype).tiny
    truths = {
        "isequal(A, B)": x == y,
        "isnotequal(A, B)": x != y,
        "isgreater(A, B)": x > y,
        "isgreaterequal(A, B)": x >= y,
        "isless(A, B)": x < y,
        "islessequal(A, B)": x <= y,
        "islessgreater(A, B)": (x < y) | (x > y),
        "isordered(A, B)": ~np.isnan(a) & ~np.isnan(b),
        "isunordered(A, B)": np.isnan(a) | np.isnan(b),
        "isfinite(A)": np.isfinite(a),
        "isinf(A)": np.isinf(a),
        "isnan(A)": np.isnan(a),
        "isnormal(A)": np.isfinite(a) & (abs(a) >= tiny),
        "signbit(A)": np.signbit(a),
    }
    wanted = {
        "__builtin_isnan(a)": np.isnan(a),
        "__builtin_isfpclass(a, 0x184)": (a == -np.inf) | (np.isfinite(a) & (a > 0)),
        "__builtin_isfpclass(a, 0x079)": np.isfinite(a) & (a <= 0),
    }
    for text, truth in truths.items():
        wanted[text.lower()] = truth
        wanted[text.replace("A", f"({type}2)a").replace("B", f"({type}2)b") + ".y"] = -1 * truth
    kernel = Table(tmp_path, dict.fromkeys(wanted, "long"), a=a, b=b)
    kernel.assert_same(kernel.compiled(), wanted)


@pytest.mark.parametrize("type", FLOATS)
def test_common(type, tmp_path):
    rng, code = np.random.default_rng(1), FLOATS[type]
    a, b = product(*[float_edges(code)] * 2)
    edges = np.stack([a, b, rng.permutation(a)])
    a, b, c = np.concatenate([rng.uniform(-4, 4, (3, 40)).astype(code), edges], 1)
    x, y, z = (column[:40].astype("f8") for column in (a, b, c))
    t = ((z - x) / (y - x)).clip(0, 1)
    wanted = {
        "min(a, b)": np.minimum(x, y),
        "max(a, b)": np.maximum(x, y),
        "clamp(a, b, c)": np.minimum(np.maximum(x, y), z),
        "degrees(a)": np.degrees(x),
        "radians(a)": np.radians(x),
        "mix(a, b, c)": x * (1 - z) + y * z,
        "step(a, b)": y >= x,
        "smoothstep(a, b, c)": 3 * t**2 - 2 * t**3,
        "sign(a)": np.sign(x),
        f"mix(({type}3)(b, b, a), ({type}3)b, c).z": x * (1 - z) + y * z,
    }
    got = Table(tmp_path, dict.fromkeys(wanted, type), a=a, b=b, c=c).compiled()
    epsilon = np.finfo(code).eps
    for text, values in wanted.items():
        np.testing.assert_allclose(got[text][:40], values, 2 * epsilon, 32 * epsilon, err_msg=text)
    assert not got["sign(a)"][np.isnan(a)].any()
    open_below = np.isnan(a) & (b < c)
    assert open_below.any() and (got["clamp(a, b, c)"] == b)[open_below].all()


def vectors(code, lanes):
    """Rows of all sizes from the least to the greatest, then rows of edge cases."""
    rng, limits = np.random.default_rng(lanes), np.finfo(code)
    powers = np.linspace(limits.minexp + 2, limits.maxexp - 2, 24).astype(int)
    shares = rng.uniform(0.25, 1, (24, lanes)) * rng.choice([-1, 1], (24, lanes))
    edges = rng.choice(float_edges(code), (48, lanes))
    edges[0] = -0.0
    return np.concatenate([np.ldexp(shares, powers[:, None]).astype(code), edges])


@pytest.mark.parametrize("lanes", slow_unless((1, 2, 3, 4), (1, 4)))
@pytest.mark.parametrize("type", FLOATS)
def test_geometric(type, lanes, tmp_path):
    code, vector = FLOATS[type], f"{type}{lanes}".removesuffix("1")
    p = vectors(code, lanes)
    u, v = np.random.default_rng(2).uniform(-4, 4, (2, *p.shape)).astype(code)
    results = {"length(p)": type, "normalize(p)": vector, "distance(u, v)": type, "dot(u, v)": type}
    wanted = {"distance(u, v)": np.linalg.norm(u - v, axis=1), "dot(u, v)": (u * v).sum(1)}
    if type == "float":
        results |= {"fast_length(u)": type, "fast_distance(u, v)": type}
        results |= {"fast_normalize(u)": vector, "fast_normalize(p)": vector}
        wanted["fast_length(u)"] = np.linalg.norm(u, axis=1)
        wanted["fast_distance(u, v)"] = wanted["distance(u, v)"]
        wanted["fast_normalize(u)"] = (u / wanted["fast_length(u)"][:, None]).squeeze()
    if lanes > 2:
        results["cross(u, v)"] = vector
        wanted["cross(u, v)"] = np.pad(np.cross(u[:, :3], v[:, :3]), [(0, 0), (0, lanes - 3)])
    got = Table(tmp_path, results, p=p.squeeze(), u=u.squeeze(), v=v.squeeze()).compiled()
    epsilon = np.finfo(code).eps
    for text, values in wanted.items():
        np.testing.assert_allclose(got[text], values, 3 * epsilon, 32 * epsilon, err_msg=text)

    lengths = np.array([math.hypot(*row) for row in p[:24].tolist()])
    units = got["normalize(p)"].reshape(p.shape)
    np.testing.assert_allclose(got["length(p)"][:24], lengths, 2 * epsilon)
    np.testing.assert_allclose(units[:24], p[:24] / lengths[:, None], 3 * epsilon)
    assert np.signbit(units[24]).all() and not units[24].any()
    invalid, endless = np.isnan(p).any(1), np.isinf(p)
    assert invalid.any() and np.isnan(units[invalid]).all()
    limit = np.sign(p) * endless / np.sqrt(endless.sum(1, keepdims=True))
    chosen = endless.any(1) & ~invalid
    assert chosen.any()
    np.testing.assert_allclose(units[chosen], limit[chosen], 3 * epsilon)
