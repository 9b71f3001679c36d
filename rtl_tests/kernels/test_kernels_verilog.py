"""A kernel's Verilog as other tools see it."""

import os
import subprocess
import sys

import pytest
from kernel_rig import EXAMPLES, build, line_of, write

from ndpipe import synth, tools

SAXPY = EXAMPLES / "saxpy.cl"

WIDE_LIVE_STATE = """
__attribute__((reqd_work_group_size(GROUP, 1, 1)))
kernel void hold(__global const ulong *restrict in, __global ulong *restrict out) {
    __local uchar first;
    ulong held = in[get_global_id(0)];
    if (get_local_id(0) == 0) first = held;
    barrier(CLK_LOCAL_MEM_FENCE);
    out[get_global_id(0)] = held ^ first;
}
"""
ECP5_BLOCK_RAM = 18 * 1024


def verilog_of(design, folder):
    (path,) = (path for path in design.write(folder) if path.suffix == ".v")
    return path


@pytest.mark.parametrize("example", ["saxpy", "reduce"])
def test_it_passes_lint_and_icarus_as_it_is(example, tmp_path):
    path = verilog_of(build(EXAMPLES / f"{example}.cl"), tmp_path)
    assert tools.run("verilator", "--lint-only", path).stderr == ""
    assert tools.run("iverilog", "-g2012", "-o", tmp_path / "compiled", path).stderr == ""


@pytest.mark.parametrize(
    "target",
    [pytest.param(t, marks=[] if t == "ecp5" else pytest.mark.slow) for t in synth.TARGETS],
)
def test_saxpy_synthesizes_with_no_latch(target):
    usage = build(SAXPY).synthesize(target)
    assert usage["latches"] == 0
    assert min(usage["luts"], usage["flip_flops"], usage["dsps"]) > 0


def test_source_lines_are_comments(tmp_path):
    line = line_of(SAXPY, "y[i] =")
    quoted = SAXPY.read_text().splitlines()[line - 1].strip()
    text = verilog_of(build(SAXPY), tmp_path).read_text()
    assert f"// saxpy.cl:{line}: {quoted}" in text
    assert str(EXAMPLES) not in text


def test_two_processes_write_the_same_bytes(tmp_path):
    """They go round the cache, which would hand the second the file of the first."""
    script = (
        "import sys\n"
        "from ndpipe.assemble.core import to_verilog\n"
        "from ndpipe.compiler import compile_source\n"
        "from ndpipe.options import BuildOptions\n"
        "compiled = compile_source(sys.argv[1], BuildOptions(kernels=sys.argv[2:]))\n"
        "parts = compiled.schedules, compiled.routes, compiled.program.rtl\n"
        "print(compiled.report, to_verilog('top', *parts))\n"
    )
    source = EXAMPLES.parent / "gen/tests/end_to_end/kernels/groups.cl"
    first, second = (
        subprocess.run(
            [sys.executable, "-c", script, source, "swapped", "divergent_lanes"],
            env=os.environ | {"PYTHONHASHSEED": seed},
            stdout=subprocess.PIPE,
            check=True,
        ).stdout
        for seed in ("1", "2")
    )
    assert b"endmodule" in first
    assert first == second


def test_a_wide_barrier_buffer_is_in_block_ram_at_the_reported_size(tmp_path):
    source = write(tmp_path, WIDE_LIVE_STATE)
    design = build(source, "-DGROUP=512", "--bus-bits=64", "--top=hold")
    (barrier,) = design.report["kernels"]["hold"]["barriers"]
    assert (barrier["live"], barrier["storage"]) == ({"held": 64}, "block_ram")
    cells = synth.cells(verilog_of(design, tmp_path / "out").read_text(), "hold", "ecp5")
    rams = [c for c in cells if f"barrier_line{barrier['line']}" in c.name and "16" in c.type]
    assert {cell.type for cell in rams} == {"DP16KD"}
    widths = [cell.parameters["DATA_WIDTH_A"] for cell in rams]
    assert sum(widths) - min(widths) < barrier["width_bits"] <= sum(widths)
    assert {ECP5_BLOCK_RAM // width for width in widths} == {barrier["depth"]}
