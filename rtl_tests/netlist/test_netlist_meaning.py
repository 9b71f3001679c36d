"""The ECP5 netlist that is counted and placed gives the right answers, as the Verilog does."""

import copy
import functools
import json
from dataclasses import replace

import numpy as np
import pytest
from ecp5_netlist import as_verilog
from kernel_rig import benchmark_cases, build

from ndpipe import synth
from ndpipe.compiler import Compiled

pytestmark = pytest.mark.slow

CASES = benchmark_cases()


def make(name, groups):
    return CASES[name](np.random.default_rng(1), groups)


@functools.cache
def netlist_of(design):
    top = design.manifest["top"]
    text = synth.netlist(design._compiled.hardware().verilog, top, "ecp5")
    return json.loads(text)["modules"][top]


def cycles(design, case, netlist=None):
    """Runs the case under random stalls, on the netlist if there is one."""
    with pytest.MonkeyPatch.context() as patch:
        if netlist:
            verilog = as_verilog(netlist, design.manifest["top"])
            hardware = replace(design._compiled.hardware(), verilog=verilog)
            patch.setattr(Compiled, "hardware", lambda self, profile: hardware)
        return design.run(*case.launches, engine="icarus", memory="hostile", max_cycles=9000).cycles


@pytest.mark.parametrize(
    ("name", "groups", "blocks"),
    [("core/saxpy", 2, {"DP16KD", "MULT18X18D"}), ("groups/transpose", 4, {"DP16KD"})],
)
def test_the_netlist_gives_the_answer_in_the_same_cycles(name, groups, blocks):
    case = make(name, groups)
    design = build(case.source, *case.options)
    netlist = netlist_of(design)
    assert blocks <= {cell["type"] for cell in netlist["cells"].values()}
    assert not case.is_correct()
    taken = cycles(design, case, netlist)
    assert case.is_correct()
    assert taken == cycles(design, make(name, groups))


def test_one_flipped_bit_of_a_lut_is_noticed():
    case = make("core/saxpy", 1)
    design = build(case.source, *case.options)
    netlist = copy.deepcopy(netlist_of(design))
    flip_nearest_lut(netlist, netlist["ports"]["m_axi_gmem_wdata"]["bits"][20])
    cycles(design, case, netlist)
    assert not case.is_correct()
    assert np.isclose(case.output, case.expected, rtol=1e-6).any()  # it ran, with other rows intact


def flip_nearest_lut(netlist, net):
    """In the LUT that gives the net, flips the row in which every input that varies is low."""
    luts, held = {}, {}
    for cell in netlist["cells"].values():
        pins = cell["connections"]
        for pin in pins:
            if pin in ("Z", "S0", "S1"):  # a carry cell is two LUTs
                luts[pins[pin][0]] = cell, pin[1:]
            elif pin == "Q" or pin.startswith("DO"):  # a flip-flop or a RAM only holds it
                held.update(zip(pins[pin], pins[f"DI{pin[2:]}"], strict=True))
    while net in held:
        net = held[net]
    cell, half = luts[net]
    row = sum(1 << k for k, pin in enumerate("ABCD") if cell["connections"][pin + half] == ["1"])
    table = int(cell["parameters"][f"INIT{half}"], 2)
    cell["parameters"][f"INIT{half}"] = f"{table ^ 1 << row:016b}"
