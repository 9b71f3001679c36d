"""Verilog modules as functions: on every engine, and with faults in their description."""

import math
import shutil
import zlib
from pathlib import Path

import numpy as np
import pytest
from kernel_rig import build, write

import ndpipe
from ndpipe import Launch
from ndpipe.cli import aoc

EXAMPLE = Path(__file__).parents[4] / "examples" / "rtl"
WORDS = np.random.default_rng(1).integers(0, 2**32, 16, dtype="u4")
WORDS[3] = 0x700
SUMS = [zlib.crc32(word.tobytes()) for word in WORDS]
DIVISORS = [math.gcd(a, b) if a and b else 0 for a, b, _, _ in WORDS.view("4u1").tolist()]
slow = pytest.mark.slow


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(EXAMPLE, tmp_path / "rtl")


def change(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def example(folder, *options):
    return build(folder / "checksums.cl", "--library", str(folder / "bits.xml"), *options)


def check(design, engine, **settings):
    sums, divisors = np.zeros(16, "u4"), np.zeros(16, "u1")
    launch = Launch("checksums", [WORDS, sums, divisors], global_size=16, local_size=8)
    design.run(launch, engine=engine, **settings)
    assert (sums.tolist(), divisors.tolist()) == (SUMS, DIVISORS)


@pytest.mark.parametrize("engine", ["model", "icarus", pytest.param("verilator", marks=slow)])
def test_the_example_from_its_built_folder(engine, folder, tmp_path):
    design = example(folder)
    assert design.warnings == ()
    design.write(tmp_path / "out")
    shutil.rmtree(folder)
    assert "module gcd_unit" in (tmp_path / "out" / "checksums.v").read_text()
    check(ndpipe.load(tmp_path / "out"), engine)


@slow
def test_each_lane_has_its_modules():
    check(example(EXAMPLE, "--simd", "2"), "icarus", profile=True)


@slow
def test_synthesis_includes_the_modules():
    example(EXAMPLE).synthesize()


@slow
def test_a_loop_may_carry_a_result(tmp_path):
    text = """uint crc32(uint, uint); uchar gcd(uchar, uchar);
    kernel void k(global const uint *restrict words, global uint *restrict out, int n) {
        uint crc = ~0u; uchar divisor = 240;
        for (int i = 0; i < n; i++) {
            crc = crc32(crc, words[i]);
            if (i & 1) divisor = gcd(divisor, 12 * i);
        }
        out[0] = ~crc; out[1] = divisor; out[2] = gcd(n, 24);
    }"""
    design, out = build(write(tmp_path, text), f"-L{EXAMPLE}", "-lbits.aoclib"), np.zeros(3, "u4")
    design.run(Launch("k", [WORDS, out, 16]), engine="icarus")
    assert out.tolist() == [zlib.crc32(WORDS.tobytes()), 12, 8]


def own_library(folder, attributes, ports, verilog):
    settings = "".join(f'<{name} value="{value}"/>' for name, value in attributes.items())
    (folder / "f.v").write_text(verilog)
    (folder / "f.xml").write_text(f"""<RTL_SPEC><FUNCTION name="f" module="f">
        <ATTRIBUTES><IS_STALL_FREE value="yes"/><IS_FIXED_LATENCY value="yes"/>
        {settings}</ATTRIBUTES><INTERFACE>{ports}</INTERFACE>
        <REQUIREMENTS><FILE name="f.v"/></REQUIREMENTS></FUNCTION></RTL_SPEC>""")
    return "--library", str(folder / "f.xml")


@slow
def test_structs_pass_as_their_bytes_and_no_c_model_is_needed(tmp_path):
    library = own_library(
        tmp_path,
        {"EXPECTED_LATENCY": 0},
        '<INPUT port="a" width="96"/><OUTPUT port="x" width="96"/>',
        "module f(input [95:0] a, output [95:0] x); assign x = {a[31:0], a[95:32]}; endmodule",
    )
    text = """typedef struct { int a, b, c; } Three; Three f(Three);
    kernel void k(global Three *t) { *t = f(*t); }"""
    design, three = build(write(tmp_path, text), *library), np.array([1, 2, 3], "i4")
    design.run(Launch("k", [three.view("u1")]), engine="icarus")
    assert three.tolist() == [2, 3, 1]
    with pytest.raises(ndpipe.Error, match="'f'"):
        design.run(Launch("k", [three.view("u1")]), engine="model")


@slow
def test_a_module_with_state_sees_only_the_calls_that_are_made(tmp_path):
    controls = "".join(f'<AVALON port="{p}" type="{p}"/>' for p in ("clock", "resetn", "ivalid"))
    library = own_library(
        tmp_path,
        {"EXPECTED_LATENCY": 1, "HAS_SIDE_EFFECTS": "yes"},
        controls + '<INPUT port="a" width="32"/><OUTPUT port="x" width="32"/>',
        """module f(input clock, resetn, ivalid, input [31:0] a, output reg [31:0] x);
        always @(posedge clock) if (!resetn) x <= 0; else if (ivalid) x <= x + a; endmodule""",
    )
    text = """int f(int);
    kernel void k(global int *o, int n) { for (int i = 0; i < n; i++) if (i & 1) o[i] = f(n); }"""
    out = np.zeros(6, "i4")
    build(write(tmp_path, text), *library).run(Launch("k", [out, 6]), engine="icarus")
    assert out.tolist() == [0, 6, 0, 12, 0, 18]


@pytest.mark.parametrize("stated", [1, 3])
def test_a_wrong_latency_is_caught(stated, folder):
    change(folder / "bits.xml", 'LATENCY value="2"', f'LATENCY value="{stated}"')
    with pytest.raises(ndpipe.RunError, match=rf"bits.xml:2.*of {stated} cycles.*come after 2"):
        check(example(folder), "icarus")


@slow
def test_a_module_that_differs_from_its_model_fails_the_check(folder):
    change(folder / "bits.v", "EDB88320", "EDB88321")
    with pytest.raises(ndpipe.Error, match="sums"):
        check(example(folder), "icarus", check=True)


def test_a_module_of_vendor_parts_is_left_to_its_c_model(folder):
    change(folder / "bits.v", "reg busy;", "reg busy; altera_mult_add vendor();")
    (warning,) = example(folder).warnings
    assert "'gcd' is built from its C model, as its module uses 'altera_mult_add'" in warning


def test_aocl_makes_a_library(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    aoc.aocl(["library", "hdl-comp-pkg", str(EXAMPLE / "bits.xml"), "-o", "bits.aoco"])
    aoc.aocl(["library", "create", "-name", "mine", "bits.aoco"])
    check(build(EXAMPLE / "checksums.cl", "-L", ".", "-l", "mine.aoclib"), "model")


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("bits.xml", "</INTERFACE>", "", r"bits.xml:\d+.*not XML"),
        ("bits.xml", 'value="2"', 'value="soon"', "EXPECTED_LATENCY must be a whole number"),
        ("bits.xml", '"bits.v"', '"lost.v"', "there is no file .*lost.v"),
        ("bits.xml", 'port="word"', 'port="data"', "has no input 'data' of width 32"),
        ("bits.xml", '<AVALON port="clock" type="clock"/>', "", "lacks the input 'clock'"),
        ("bits.xml", '<AVALON port="ovalid" type="ovalid"/>', "", "needs an AVALON port 'ovalid'"),
        ("bits.xml", '"crc32_word"', '"other"', "Yosys cannot read 'other'"),
        ("bits.v", "reg [31:0] halfway;", "reg halfway[;", r"bits.v:19.*Yosys cannot read this"),
    ],
)
def test_a_fault_in_a_library_is_named(file, old, new, message, folder):
    change(folder / file, old, new)
    with pytest.raises(ndpipe.SourceError, match=message):
        example(folder)
