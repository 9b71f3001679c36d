"""The area of whole designs: against Yosys, and charged to the right lines."""

import json

import pytest
from kernel_rig import EXAMPLES, build, line_of, write

IN_CI = ("saxpy", "transpose", "collatz")
RESOURCES = ("luts", "flip_flops", "block_rams", "dsps")

OWNED = """
#pragma OPENCL EXTENSION cl_intel_channels : enable
channel int link __attribute__((depth(500)));

__attribute__((reqd_work_group_size(64, 1, 1), num_compute_units(UNITS)))
kernel void turn(__global const float *restrict in, __global float *restrict out) {
    __local float tile[1024];
    float value = in[get_global_id(0)];
    tile[16 * get_local_id(0) + (as_int(value) & 15)] = value;
    barrier(CLK_LOCAL_MEM_FENCE);
    float squared = value * tile[as_int(value) & 1023];
    out[get_global_id(0)] = squared;
}

kernel void feed(int n) { for (int k = 0; k < n; k++) write_channel_intel(link, k + n); }
kernel void drain(__global int *out) { *out = read_channel_intel(link); }
"""


@pytest.mark.parametrize(
    "source",
    [
        pytest.param(path, id=path.stem, marks=[] if path.stem in IN_CI else pytest.mark.slow)
        for path in sorted(EXAMPLES.glob("*.cl"))
    ],
)
def test_the_estimate_is_near_yosys(source):
    design = build(source)
    estimated, real = design.area["total"], design.synthesize("ecp5")
    for name in ("block_rams", "dsps"):
        assert estimated[name] == pytest.approx(real[name], rel=0.1, abs=1), name
    for name in ("luts", "flip_flops"):
        assert estimated[name] == pytest.approx(real[name], rel=0.25), name


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return write(tmp_path_factory.mktemp("area"), OWNED)


def owned_by(area, owner):
    (part,) = (part for part in area["parts"] if part["owner"] == owner)
    return part


def test_parts_have_their_kernel_line_and_kind(source):
    area = build(source, "-DUNITS=1").area
    for kernel, text, kind, owner, resource in [
        ("turn", "float tile", "memory", "local array 'tile'", "block_rams"),
        ("turn", "= in[", "access", "load at line {}", "luts"),
        ("turn", "barrier(", "barrier", "barrier at line {}", "luts"),
        ("turn", "squared =", "operator", "float multiply at line {}", "dsps"),
        ("turn", "= squared", "access", "store at line {}", "flip_flops"),
        ("turn", "void turn", "control", "argument registers", "flip_flops"),
        ("feed", "for (", "loop", "loop at line {}", "luts"),
        (None, "channel int", "channel", "channel 'link'", "block_rams"),
    ]:
        line = line_of(source, text)
        wanted = {"kernel": kernel, "line": line, "kind": kind, "owner": owner.format(line)}
        (part,) = (part for part in area["parts"] if part.items() >= wanted.items())
        assert part[resource] > 0, part
    assert owned_by(area, "AXI master m_axi_gmem")["kind"] == "bus"
    assert area["total"] == {name: sum(part[name] for part in area["parts"]) for name in RESOURCES}
    assert str(source.parent) not in json.dumps(area)


def test_every_compute_unit_counts(source):
    one, two = (build(source, f"-DUNITS={units}").area for units in (1, 2))
    multiply = f"float multiply at line {line_of(source, 'squared =')}"
    for owner, name in (("local array 'tile'", "block_rams"), (multiply, "dsps")):
        assert owned_by(two, owner)[name] == 2 * owned_by(one, owner)[name] > 0
