"""Many functions in each design, simulated and compared with the model bit for bit."""

import numpy as np
import pytest
from builtin_rig import FLOATS, Table, float_edges, integer_edges, product


@pytest.mark.parametrize("type", ["char", pytest.param("long", marks=pytest.mark.slow)])
def test_integers(type, tmp_path):
    edges = integer_edges({"char": "i1", "long": "i8"}[type], 1)
    a, b = product(edges, edges)
    c = np.random.default_rng(1).permutation(a)
    calls = ["clz(a)", "popcount(a)", "hadd(a, b)", "rhadd(a, b)", "sub_sat(a, b)", "rotate(a, b)"]
    calls += ["mad_sat(a, b, c)", "mad_hi(a, b, c)", "bitselect(a, b, c)", "convert_uchar_sat(a)"]
    calls += [f"shuffle(({type}4)(a, b, c, 1), (u{type}2)c).x", "as_int(convert_float_rtn(a))"]
    Table(tmp_path, dict.fromkeys(calls, type), a=a, b=b, c=c).assert_hardware_matches_model(
        "icarus"
    )


@pytest.mark.parametrize(
    ("type", "options"),
    [
        ("float", ["--subnormals"]),
        pytest.param("half", [], marks=pytest.mark.slow),
        pytest.param("float", [], marks=pytest.mark.slow),
        pytest.param("double", ["--subnormals", "--address-bits=64"], marks=pytest.mark.slow),
    ],
)
def test_floats(type, options, tmp_path):
    rng, code = np.random.default_rng(1), FLOATS[type]
    sizes = [np.finfo(code).tiny / 8, 1e-40, 1e-6, 3, 1e4, np.finfo(code).max / 2]
    scaled = (rng.uniform(-1, 1, (24, 2)) * np.repeat(sizes, 4)[:, None]).astype(code)
    edges = float_edges(code)
    p = np.concatenate([scaled, np.c_[edges, edges], np.c_[edges, rng.permutation(edges)]])
    wide = "(float)p.x" if type == "half" else "p.x"  # OpenCL has no vstore_half of a half
    stored = f"ushort h; vstore_half_rtp({wide}, 0, (half *)&h);"
    results = {
        "length(p)": type,
        "normalize(p)": f"{type}2",
        "sign(p)": f"{type}2",
        f"clamp(p, ({type})0, p.y)": f"{type}2",
        "convert_int_rtp(p.x)": "int",
        "convert_ushort_sat_rte(p.x)": "ushort",
        "convert_float_rtn(p.x)": "float",
        f"({{ {stored} vload_half(0, (half *)&h); }})": "float",
        "all(isnormal(p))": "int",
    }
    Table(tmp_path, results, *options, p=p).assert_hardware_matches_model("icarus")
