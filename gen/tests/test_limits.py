"""Past a limit comes a refusal that names the line and the option, and the option raises it."""

import re

import pytest
from kernel_rig import build, line_of, write

import ndpipe

HEAD = "kernel void k(global int *p, int n) {"
WORK = "p[get_global_id(0)] += n; }"


def doubling(first, step, levels):
    """Definitions of which each, `new`, uses the one before it, `old`."""
    return "\n".join([first, *(step.format(new=k + 1, old=k) for k in range(levels))])


def unrolled(*loops):
    """A nest. Each loop is its pragma's factor, its header, and what ends its line."""
    nest = "".join(
        f"\n#pragma unroll{factor}\nfor ({header}){mark}" for factor, header, mark in loops
    )
    return f"{HEAD} int s = 0; {nest}\ns += p[s & 7] * n; *p = s; }}"


def past_barrier(attribute):
    return f"""__attribute__(({attribute})) {HEAD} int x = p[get_global_id(0)];
        barrier(CLK_GLOBAL_MEM_FENCE); // here
        p[get_global_id(0) + n] = x; }}"""


HERE = " // here"
# The option that each is told of, and its source. The line at fault says "here".
TOO_LARGE = {
    "macros that double": (
        "source-bytes",
        doubling("#define M0 p[n] += 1000000007;", "#define M{new} M{old} M{old}", 40)
        + f"\n{HEAD}\nM40 // here\n}}",
    ),
    "a macro's argument that doubles": (
        "source-bytes",
        f"#define D(x) x x\n{HEAD}\nn++; {'D(' * 40}n++;{')' * 40} // here\n}}",
    ),
    "macros that double and give nothing": (
        "source-bytes",
        doubling("#define M0", "#define M{new} M{old} M{old}", 50) + f"\n{HEAD} M50 // here\n}}",
    ),
    "a file that includes itself twice": (
        "source-bytes",
        f"extern constant int {'long_' * 40}name; // here\n#if __INCLUDE_LEVEL__ < 60\n"
        "#include __FILE_NAME__\n#include __FILE_NAME__\n#endif",
    ),
    "calls that double": (
        "operations",
        doubling(
            "int f0(int x) { return x * x + 1; }",
            "int f{new}(int x) {{ return f{old}(f{old}(x)); }}",
            40,
        ).replace("f16(x)); }", "f16(x)); } // here")
        + f"\n{HEAD} *p = f40(n); }}",
    ),
    "a million trips": ("operations", unrolled(("", "int i = 0; i < 1000000; i++", HERE))),
    "a factor of a million": ("operations", unrolled((" 1000000", "int i = 0; i < n; i++", HERE))),
    "a nest": (
        "operations",
        unrolled(("", "int i = 0; i < 1000; i++", HERE), ("", "int j = 0; j < 1000; j++", "")),
    ),
    "a nest of factors": (
        "operations",
        unrolled((" 1000", "int i = 0; i < n; i++", HERE), (" 1000", "int j = 0; j < n; j++", "")),
    ),
    "a triangular nest": (
        "operations",
        unrolled(("", "int i = 0; i < 2000; i++", HERE), ("", "int j = 0; j < i; j++", "")),
    ),
    "SIMD lanes": (
        "operations",
        "__attribute__((reqd_work_group_size(1 << 20, 1, 1), num_simd_work_items(1 << 20)))\n"
        f"{HEAD} {WORK} // here",
    ),
    "compute units": (
        "operations",
        f"__attribute__((num_compute_units(100000)))\n{HEAD} {WORK} // here",
    ),
    "autorun copies": (
        "operations",
        "__attribute__((autorun, num_compute_units(1000, 1000)))\nkernel void k() {} // here",
    ),
    "an II of a billion": (
        "operations",
        f"{HEAD} // here\n#pragma ii 1000000000\nfor (int i = 0; i < n; i++) p[i] = i; }}",
    ),
    "a local array": (
        "array-bytes",
        f"{HEAD}\nlocal int a[1 << 28]; // here\na[n] = 1; *p = a[*p]; }}",
    ),
    "a local argument": (
        "array-bytes",
        "kernel void k(global int *p,\n"
        "local int *a __attribute__((local_mem_size(1 << 30)))) // here\n{ *p = a[*p]; }",
    ),
    "a constant table": (
        "array-bytes",
        f"constant int a[1 << 28] = {{1, 2}}; // here\n{HEAD} *p = a[n]; }}",
    ),
    "a private array that cannot spill": (
        "array-bytes",
        f"{HEAD}\nint a[1 << 27] __attribute__((memory)); // here\na[n] = 1; *p = a[*p]; }}",
    ),
    "copies of a private array": (
        "on-chip-bytes",
        f"{HEAD}\nint a[1024] __attribute__((private_copies(1000000))); // here\n"
        "a[n] = 1; p[get_global_id(0)] = a[*p]; }",
    ),
    "a deep channel": (
        "on-chip-bytes",
        "channel int c __attribute__((depth(1 << 28))); // here\n"
        f"{HEAD} write_channel_intel(c, n); }}\n"
        "kernel void r(global int *p) { *p = read_channel_intel(c); }",
    ),
    "a barrier's buffer": ("on-chip-bytes", past_barrier("max_work_group_size(1 << 28)")),
    "groups in flight": (
        "on-chip-bytes",
        f"__attribute__((ndpipe_groups_in_flight(1000000))) {HEAD}\nlocal int a[1024]; // here\n"
        "a[n] = 1; barrier(CLK_LOCAL_MEM_FENCE); *p = a[*p]; }",
    ),
}
SLOW = ("a macro's argument that doubles", "macros that double and give nothing")


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW)) for name in TOO_LARGE],
)
def test_refused_at_its_line_with_the_option(name, tmp_path):
    option, text = TOO_LARGE[name]
    source = write(tmp_path, text)
    wanted = rf"k0.cl:{line_of(source, '// here')}:\d+: error: .*--max-{option} raises it"
    with pytest.raises(ndpipe.SourceError, match=wanted):
        build(source)


@pytest.mark.parametrize(
    ("option", "low", "high", "body"),
    [
        ("source-bytes", 300, 600, "p[n] += 1000000007;" * 20),
        (
            "operations",
            200,
            2000,
            "\n#pragma unroll\nfor (int i = 0; i < 100; i++) n = n * n + i; *p = n;",
        ),
        (
            "operations",
            200,
            2000,
            f"int16 v = *(global int16 *)p; {'v = v * v + n;' * 8} *p = v.s0;",
        ),
        ("array-bytes", 4095, 4096, "local int a[1024]; a[n] = 1; *p = a[*p];"),
        ("array-bytes", 4 << 20, 8 << 20, "local int a[2 << 20]; a[n] = 1; *p = a[*p];"),
        ("on-chip-bytes", 4095, 8192, "local int a[1024]; a[n] = 1; *p = a[*p];"),
    ],
)
def test_the_option_moves_the_limit(option, low, high, body, tmp_path):
    source = write(tmp_path, f"{HEAD} {body} }}")
    with pytest.raises(ndpipe.SourceError, match=f"the limit is {low:,}; --max-{option} raises"):
        build(source, f"--max-{option}={low}")
    assert build(source, f"--max-{option}", str(high)).warnings == ()


def test_a_long_shift_register_does_not_count_against_the_limit(tmp_path):
    text = f"""{HEAD} char line[1000000];
        for (int i = 0; i < n; i++) {{
            #pragma unroll
            for (int k = 999999; k > 0; k--) line[k] = line[k - 1];
            line[0] = i;
            p[i] = line[999999];
        }} }}"""
    design = build(write(tmp_path, text))
    assert (design.warnings, len(design.report["kernels"]["k"]["loops"])) == ((), 1)


@pytest.mark.parametrize(
    "header",
    [
        "int i = 1; i < 1000000; i *= 2",
        "uint i = 0x7ffffff0; i < 0x80000010; i++",
        "uint i = 0; i < 0xf0000000; i += 0x10000000",
    ],
)
def test_large_bounds_are_not_many_trips(header, tmp_path):
    design = build(write(tmp_path, unrolled(("", header, ""))))
    assert design.report["kernels"]["k"]["loops"] == []


def test_a_loop_that_cannot_be_unrolled_still_only_warns(tmp_path):
    text = unrolled(("", "int i = 0; i < n; i++", ""))
    (warning,) = build(write(tmp_path, text)).warnings
    assert re.search("this loop is not unrolled.*--max-operations", warning)
