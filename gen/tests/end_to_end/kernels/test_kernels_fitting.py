"""Local memory is cut at launch, and a design that is too large gives up speed and says so."""

import functools
import re

import numpy as np
import pytest
from kernel_rig import EXAMPLES, build, write

import ndpipe

SWAP = """kernel void k(global const int *in, global int *out, local int *a, int stride) {
    int me = get_local_id(0);
    a[me * stride] = in[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    out[get_global_id(0)] = a[(me ^ 1) * stride] + 3 * a[(me ^ 2) * stride] - a[(me ^ 4) * stride];
}"""


def swap(device, stride):
    values = np.random.default_rng(stride).integers(0, 1000, (24, 16), np.int32)
    out, me = np.zeros_like(values), np.arange(16)
    args = [values, out, ndpipe.Local(4 * (15 * stride + 1)), stride]
    cycles = device.run(ndpipe.Launch("k", args, values.size, 16)).cycles
    assert np.array_equal(out, values[:, me ^ 1] + 3 * values[:, me ^ 2] - values[:, me ^ 4])
    return cycles


def test_a_small_local_argument_leaves_room_for_more_groups(tmp_path):
    design = build(write(tmp_path, SWAP))
    (memory,) = design.report["kernels"]["k"]["memories"]
    assert memory["ram_bits"] == 8 * 16384 * memory["replicas"]
    # 273 asks for all 16 KiB, and 137 for a little more than half.
    with design.open(engine="icarus") as device:
        small, whole, most, half, again = (swap(device, n) for n in (1, 273, 137, 136, 1))
    assert small == again < half < most == whole


def test_a_budget_costs_speed_and_no_result(tmp_path):
    source = write(tmp_path, SWAP)
    blocks = build(source).area["total"]["block_rams"]
    design = build(source, f"--budget={100 * (blocks - 8) / 208:.2f}")
    (warning,) = design.warnings
    assert "'k' may take about" in warning and "replicas of 'a' instead of 3" in warning
    assert design.area["fit"]["fits"] and design.area["total"]["block_rams"] <= blocks - 8
    with design.open(engine="icarus", memory="hostile") as device:
        swap(device, 3)


def test_what_cannot_fit_names_its_largest_parts(tmp_path):
    design = build(write(tmp_path, SWAP), "--budget=3")
    assert not design.area["fit"]["fits"]
    misfit = design.warnings[-1]
    assert "does not fit 3% of the LFE5U-85F" in misfit and "8  k0.cl:1: local array 'a'" in misfit


def test_a_design_that_nothing_would_make_fit_keeps_its_speed(tmp_path):
    text = SWAP.replace("local int *a", "local int *a __attribute__((local_mem_size(1 << 19)))")
    design = build(write(tmp_path, text))
    with pytest.warns(ndpipe.NdpipeWarning, match="k0 does not fit the LFE5U-85F"):
        design.write(tmp_path / "out")
    assert design.area["fit"]["given_up"] == []


@pytest.mark.slow
def test_the_rate_is_halved_in_a_way_that_no_option_rules_out():
    small = functools.partial(build, EXAMPLES / "matmul.cl", "--device=LFE5U-45F")
    halved, shared = small("--share-operators=1"), small("--simd=2")
    assert shared.area["fit"]["fits"] and "--share-operators=2" in shared.warnings[0]
    assert halved.area["fit"]["fits"] and "1 lane instead of 2" in halved.warnings[0]
    kept = small("--simd=2", "--share-operators=1")
    assert kept.report["kernels"]["matmul"]["simd"] == 2 and "DSPs: it needs" in kept.warnings[-1]


def test_units_of_the_source_go_only_if_a_named_device_cannot_hold_them(tmp_path):
    text = """__attribute__((reqd_work_group_size(16, 1, 1), num_compute_units(4)))
    kernel void k(global int *restrict a, local int *t __attribute__((local_mem_size(1 << 17)))) {
        t[a[get_global_id(0)]] = 1;
        barrier(CLK_LOCAL_MEM_FENCE);
        a[get_global_id(0)] = t[get_local_id(0)];
    }"""
    source = write(tmp_path, text)
    named, simulated = build(source, "--device=LFE5U-85F"), build(source)
    assert named.area["fit"]["fits"]
    assert re.search("compute units? instead of 4", named.warnings[0])
    assert not simulated.area["fit"]["fits"] and simulated.area["fit"]["given_up"] == []


def test_advice_leaves_out_what_would_not_fit():
    def kinds(*options):
        report = build(EXAMPLES / "matmul.cl", "-DBLOCK=4", "-DSIMD=1", *options).report
        return [advice["kind"] for advice in report["kernels"]["matmul"]["advice"]]

    assert "simd" in kinds() and "simd" not in kinds("--device=LFE5U-25F")


@pytest.mark.parametrize("value", ["0", "101", "nan", "half"])
def test_a_budget_is_a_percentage(value):
    with pytest.raises(ndpipe.OptionError, match="percentage from 1 to 100"):
        build(EXAMPLES / "saxpy.cl", f"--budget={value}")
