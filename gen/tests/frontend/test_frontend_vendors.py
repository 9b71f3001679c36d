"""What code and command lines that were written for other compilers bring with them."""

import re
from pathlib import Path

import numpy as np
import pytest

import ndpipe
from ndpipe import aoc
from ndpipe.cli.parser import parse
from ndpipe.errors import OptionError, SourceError
from ndpipe.options import BuildOptions, parse_options

EMPTY = "kernel void k() {}"


def spellings(name, value):
    for dashes in ("-", "--"):
        if aoc.FLAGS[name].value != "needed":
            yield [dashes + name]
        if aoc.FLAGS[name].value != "none" and len(name) > 1:
            yield [f"{dashes}{name}={value}"]
        if aoc.FLAGS[name].value == "needed":
            yield [dashes + name, value]


@pytest.mark.parametrize("name", [name for name, flag in aoc.FLAGS.items() if flag.advice])
def test_an_ignored_flag_changes_nothing_and_says_so(name):
    for words in spellings(name, "7"):
        args = parse(["build", *words, "k.cl"])
        (warning,) = args.options.ignored
        assert warning.startswith(f"{words[0].partition('=')[0]} is ignored: ")
        assert (args.options, args.source) == (BuildOptions(ignored=[warning]), Path("k.cl"))


@pytest.mark.parametrize(
    ("line", "wanted"),
    [
        ("-fp-relaxed", {"fp_relaxed": True}),
        ("--fp-relaxed", {"fp_relaxed": True}),
        ("-ffp-reassociate", {"fp_relaxed": True}),
        ("-ffp-reassoc", {"fp_relaxed": True}),
        ("-cl-fast-relaxed-math", {"fp_relaxed": True, "clang": ["-cl-fast-relaxed-math"]}),
        ("-fpc", {"fp_contract": True}),
        ("-ffp-contract=fast", {"fp_contract": True}),
        ("-g -rtl --rtl -ffp-contract=off -rounding=ieee", {}),
        ("-cl-denorms-are-zero --subnormals", {}),
        ("-W", {"clang": ["-w"]}),
        ("--board de5-net", {"clang": ["-DAOCL_BOARD_de5_net"]}),
        ("--const-cache-bytes 1024", {"constant_cache": 1024}),
        ("--clock 150", {"clock": 150}),
        ("-fmax=87.5", {"clock": 87.5}),
        ("--fmax 90 -clock=0.2GHz", {"clock": 200}),
        ("-clock=50000KHz", {"clock": 50}),
        ("-clock=1e8hz", {"clock": 100}),
        ("-clock=4ns", {"clock": 250}),
        ("-clock=12500ps", {"clock": 80}),
        ("--library a.cl --library=b.cl", {"libraries": ["a.cl", "b.cl"]}),
    ],
)
def test_flags_that_are_honoured(line, wanted):
    assert parse_options(line.split()) == BuildOptions(**wanted)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("-board", "-board needs a value"),
        ("-board= -v", "-board needs a value"),
        ("-const-cache-bytes=lots", "-const-cache-bytes must be a whole number"),
        ("-report=3", "unknown build option"),
        ("report", "unknown build option"),
    ],
)
def test_flags_that_are_misused(line, message):
    with pytest.raises(OptionError, match=message):
        parse_options(line.split())


@pytest.mark.parametrize("value", ["fast", "0", "0ns", "-5", "nan", "1e999", "3GHz", "1s", "9 kg"])
def test_a_clock_that_cannot_be_used_is_refused(value):
    for words in [*spellings("clock", value), *spellings("fmax", value)]:
        with pytest.raises(OptionError, match=f"needs a clock from 1 to 1000 MHz.*not '{value}'"):
            parse_options(words)


def test_run_keeps_its_own_seed():
    args = parse(["run", "k.cl", "--seed", "5", "-seed=9", "-Llibs", "-lmine.aoclib"])
    assert args.seed == 5
    assert [warning.split()[0] for warning in args.options.ignored] == ["-seed"]


def test_an_ignored_flag_is_never_an_error(load_text):
    (warning,) = load_text(EMPTY, "-march=emulator", "-Werror").warnings
    assert re.fullmatch("warning: -march is ignored: .*--engine model.*", warning)
    assert load_text(EMPTY, "-march=emulator", "-W").warnings == ()


def test_the_standard_flags_pass_in_silence(load_text):
    names = """single-precision-constant denorms-are-zero fp32-correctly-rounded-divide-sqrt
        mad-enable no-signed-zeros unsafe-math-optimizations finite-math-only fast-relaxed-math
        kernel-arg-info std=CL1.1"""
    assert load_text(EMPTY, *(f"-cl-{name}" for name in names.split())).warnings == ()


def test_macros_tell_what_the_device_has(load_text):
    source = """
        #if !defined(AOCL_BOARD_a10gx) || __OPENCL_VERSION__ != 120 || !defined(cl_khr_fp64)
        #error missing
        #elif defined(__IMAGE_SUPPORT__) || !defined(cl_khr_fp16) || defined(cl_intel_subgroups)
        #error claimed
        #endif
    """
    assert load_text(source + EMPTY, "-board=a10gx").warnings == ()


def test_cache_sizes(load_text, refusal):
    program = load_text(
        """
        #define CACHE(bytes) __attribute__((ndpipe_cache(bytes)))
        kernel void k(global CACHE(4 << 10) int *a, constant int *b CACHE(0), constant int *c,
                      global int *d, local int *e CACHE(64)) {}
        """,
        "-const-cache-bytes=512",
    )
    assert [arg.cache_bytes for arg in program.kernels["k"].args] == [4096, 0, 512, None, None]
    (warning,) = program.warnings
    assert re.match(r"k.cl:3:.*'ndpipe_cache' is ignored: .* __constant pointer", warning)
    too_large = "kernel void k(global int *p __attribute__((ndpipe_cache(1 << 30)))) {}"
    assert "'ndpipe_cache' takes at most" in refusal(too_large)


def test_xilinx_attributes_are_honoured_or_answered(load_text):
    program = load_text("""
        __attribute__((xcl_dataflow, xcl_zero_global_work_offset, xcl_max_work_group_size(4, 2, 1)))
        kernel void k(global int *p, global int *q) {
            local int tile[2][8] __attribute__((xcl_array_partition(cyclic, 4, 2)));
            int few[2] __attribute__((xcl_array_partition(complete, 1)));
            int rows[8][2] __attribute__((xcl_array_partition(block, 4, 1)));
            __attribute__((xcl_pipeline_loop(1)))
            __attribute__((xcl_dependence(variable="p", type="inter", dependent="false")))
            __attribute__((xcl_dependence(variable=q inter distance=4 true)))
            first: for (int i = 0; i < 8; i++) tile[0][i] = p[i]++ + q[i]++ + few[0] + rows[i][0];
            __attribute__((xcl_dependence(variable="p", direction="RAW", dependent="false")))
            second: __attribute__((xcl_loop_tripcount(min=8, max=8), xcl_pipeline_loop(4)))
            for (int i = 0; i < 8; i++) p[i] = tile[0][7 - i];
            __attribute__((xcl_pipeline_workitems)) { p[8] = 1; }
        }
    """)
    advice = [(1, "channels"), (5, "numbanks"), (10, "directions"), (11, "Xilinx"), (11, "ii N")]
    for warning, (line, words) in zip(program.warnings, advice, strict=True):
        assert re.match(rf"k.cl:{line}:.* is ignored: .*{words}", warning)
    signature = program.kernels["k"]
    assert (signature.uses_global_offset, signature.max_work_group_size) == (False, 8)
    assert sorted(map(str, program.memory_attributes.values())) == [
        "{'numbanks': (4,)}",
        "{'register': ()}",
    ]
    assert '"ndpipe.ivdep.p"}, !{!"ndpipe.ivdep.q", i32 4}' in program.text


@pytest.mark.parametrize(
    ("line", "what"),
    [
        ("kernel void f(write_only image3d_t m) {}", "images and samplers are not"),
        ("kernel void f(sampler_t s) {}", "images and samplers are not"),
        ("kernel void f(global half *h) { h[0] += h[1]; }", ".*(cl_khr_fp16|not allowed)"),
        ("kernel void f(global float *p) { half h = *p; }", ".*(cl_khr_fp16|not allowed)"),
        ("kernel void f(int n) { if (n) f(n - 1); }", "recursion is not allowed"),
    ],
)
def test_refused_by_name(refusal, line, what):
    assert re.match(rf"k.cl:2:\d+: error: {what}", refusal(f"//\n{line}\n{EMPTY}"))


def test_a_library_supplies_bodies(tmp_path):
    (tmp_path / "model.cl").write_text("""
        int count_ones(uint x) {
            int ones = 0;
            #pragma ivdep
            for (; x; x >>= 1) ones += x & 1;
            return ones;
        }""")
    source = tmp_path / "k.cl"
    source.write_text("""int count_ones(uint x);
        kernel void k(global int *p) { *p = __fpga_reg(count_ones((uint2)(*p, 0).x)); }""")
    with pytest.raises(SourceError, match=r"(?s)'count_ones' is declared but never.*--library"):
        ndpipe.build(source)
    with pytest.raises(SourceError, match=r"none\.cl: error: no such file"):
        ndpipe.build(source, ["--library", tmp_path / "none.cl"])
    data = np.array([0xF3], np.int32)
    design = ndpipe.build(source, ["--library", tmp_path / "model.cl"])
    design.run(ndpipe.Launch("k", [data]), engine="model")
    assert data[0] == 6


@pytest.mark.filterwarnings("ignore::ndpipe.NdpipeWarning")
def test_a_double_literal_is_warned_of_where_it_costs(tmp_path):
    source = tmp_path / "k.cl"
    source.write_text("""kernel void by_accident(global float *p) {
        p[0] = p[1] * 0.1 + 0.3;
        p[2] = 0.1;
        p[3] *= 0.5;
        p[4] = (double)p[5] * 0.1;
    }
    kernel void meant(global double *p) { *p *= 0.1; }""")
    (warning,) = ndpipe.build(source).warnings
    assert re.match(r".*k.cl:2:\d+: warning: a double literal", warning)
    assert ndpipe.build(source, ["-cl-single-precision-constant"]).warnings == ()


def test_a_library_that_clang_cannot_name_is_refused(load_text):
    Path('a"b.cl').write_text("")
    with pytest.raises(OptionError, match="its path has a quote"):
        load_text(EMPTY, '--library=a"b.cl')
