"""Autorun kernels: restarts, compute IDs and state, and their Verilog as other tools see it."""

import numpy as np
import pytest
from kernel_rig import build

from ndpipe import Launch, tools

SOURCE = "autorun.cl"
VALUES = np.random.default_rng(3).integers(0, 100, 96, np.int32)


def through(device, name, values):
    """In two parts, with the kernel left waiting between them."""
    out = []
    for part in np.array_split(np.int32(values), [5]):
        device.feed(f"{name}_in", part)
        out += device.drain(f"{name}_out").tolist()
    return out


def test_a_kernel_that_returns_starts_afresh(device):
    assert through(device, "restart", [2, 10, 20, 0, 3, 1, 2, 3, 1, 7, 2, 9]) == [30, 0, 6, 7]


def test_copies_in_one_dimension_form_a_chain(device):
    assert through(device, "chain", VALUES) == (1000 * VALUES + 12).tolist()


def test_copies_in_three_dimensions_know_their_ids(device):
    device.feed("cube_in", np.int32([5, 0, 3, 2, 1, 4, 4]))
    device.run(Launch("visit", [7]))
    assert device.drain("cube_out").tolist() == [1102, 1000, 1101, 1001, 1100, 1002, 1002]


def test_a_shift_register_keeps_its_contents_while_the_kernel_waits(device):
    expected = np.convolve(VALUES, [1, 2, *[0] * 37, -1])[: VALUES.size]
    assert through(device, "fir", VALUES) == expected.tolist()


def test_a_private_array_is_updated_in_place(device):
    keys = (VALUES & 7).tolist()
    assert through(device, "tally", VALUES) == [keys[: k + 1].count(v) for k, v in enumerate(keys)]


def test_a_private_array_serves_one_run_after_another(device):
    assert through(device, "flip", VALUES) == VALUES.reshape(-1, 8)[:, ::-1].ravel().tolist()


def test_a_polling_kernel_reads_a_constant_table(device):
    assert through(device, "table", VALUES) == ((VALUES & 3) ** 2).tolist()


def test_state_lasts_across_launches(device):
    for count in (3, 0, 20):
        device.run(Launch("draw", [count]))
    assert device.drain("tickets_out").tolist() == list(range(23))


def test_only_the_other_kernels_have_registers(design):
    kernels = design.manifest["kernels"]
    assert kernels["cube"] == {
        "kind": "autorun",
        "uses_channels": True,
        "args": [],
        "registers": {},
    }
    assert [entry["base"] for entry in kernels.values() if "base" in entry] == [0, 4096]
    assert design.report["kernels"]["cube"]["compute_units"] == 6


@pytest.mark.parametrize("options", [(), ("--kernel=chain",)], ids=["all", "no launched kernel"])
def test_the_verilog_passes_lint_and_icarus(source, options, tmp_path):
    (path,) = (path for path in build(source, *options).write(tmp_path) if path.suffix == ".v")
    assert tools.run("verilator", "--lint-only", path).stderr == ""
    assert tools.run("iverilog", "-g2012", "-o", tmp_path / "compiled", path).stderr == ""


@pytest.mark.slow
def test_it_synthesizes_with_no_latch(source):
    kernels = (f"--kernel={name}" for name in ("chain", "fir", "counter", "draw"))
    usage = build(source, *kernels).synthesize("ecp5")
    assert usage["latches"] == 0 and usage["flip_flops"] > 0
