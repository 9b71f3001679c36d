"""`--place`: nextpnr's results, designs that do not fit, and the owners of a critical path."""

import json
import subprocess
from dataclasses import replace

import pytest
from kernel_rig import build

import ndpipe
from ndpipe import synth, tools
from ndpipe.cli import main
from ndpipe.cli.synthesis import describe
from ndpipe.synth import nextpnr
from ndpipe.synth.critical_path import by_owner
from ndpipe.target import DEVICES
from ndpipe.verilog.drivers import Drivers

KERNEL = """\
kernel void tiny(global int *out, short a, short b) {
    *out = a * b;
}
"""
OPTIONS = ("--bus-bits=32", "--clock=900")
SMALLEST = "LFE5U-25F"


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("placement") / "tiny.cl"
    path.write_text(KERNEL)
    return path


@pytest.fixture(scope="module")
def design(source):
    return build(source, *OPTIONS)


def multipliers(count):
    return f"""
        module top(input clk, input [{count + 16}:0] a, output reg [{16 * count - 1}:0] y);
          integer k;
          always @(posedge clk) for (k = 0; k < {count}; k = k + 1)
            y[16 * k +: 16] <= y[16 * k +: 16] * a[k +: 16];
        endmodule"""


def test_a_missed_clock_is_reported_with_its_path(source, design, tmp_path, capsys, monkeypatch):
    words = f"--place --device {SMALLEST} --speed-grade 8 --seed 3 -o {tmp_path}".split()
    assert main(["synth", str(source), *OPTIONS, *words]) == 0
    out, err = capsys.readouterr()
    used = json.loads((tmp_path / "synth.json").read_text())
    fmax, placement = used["fmax_mhz"], used["placement"]
    assert err == "" and f"Fmax {fmax:.2f} MHz, which misses the clock of 900 MHz" in out
    assert f"placed on the {SMALLEST}, speed grade 8, seed 3" in out
    assert f"{placement['used']['luts']:,} of 24,288" in out
    assert placement["placer"] == "static"
    assert used["luts"] <= placement["used"]["luts"] < 1.3 * used["luts"]
    for resource in ("flip_flops", "block_rams", "dsps"):
        assert placement["used"][resource] == used[resource]
    path = placement["critical_path"]
    period = sum(stretch["logic_ns"] + stretch["routing_ns"] for stretch in path)
    assert period == pytest.approx(1000 / fmax, abs=0.02)
    assert {stretch["owner"] for stretch in path} <= {p["owner"] for p in design.area["parts"]}
    assert all(stretch["signals"] and stretch["owner"] in out for stretch in path)
    placement["clock_mhz"], clock = fmax, placement["clock_mhz"]
    assert "which meets the clock" in describe("tiny", used)
    placement["clock_mhz"] = clock

    monkeypatch.setattr(tools, "run", None)  # from here on, everything comes from the cache
    assert design.synthesize(place=True, device=SMALLEST, speed_grade=8, seed=3) == used
    assert design.synthesize().items() < used.items()


def test_a_path_is_charged_to_whatever_drives_its_nets(design):
    """A factor has names inside the multiplier too, but comes from an argument's register."""
    compiled = design._compiled
    text = synth.netlist(compiled.hardware().verilog, "tiny", "ecp5")
    module = json.loads(text)["modules"]["tiny"]
    drivers = Drivers(compiled.outlines, "tiny")
    nets = {}
    for name, wire in module["netnames"].items():
        for index, bit in enumerate(wire["bits"]):
            nets.setdefault(bit, []).append(f"{name}[{index}]" if len(wire["bits"]) > 1 else name)

    def owners(bit):
        """Of a path that is only this net, under each of its names."""
        for net in nets[bit]:
            wire = {"net": net, "delay": 1.0, "from": {"cell": "?"}}
            (stretch,) = by_owner([wire, {"delay": 0.5, "to": {"cell": "?"}}], module, drivers)
            assert (stretch["logic_ns"], stretch["routing_ns"]) == (0.5, 1.0)
            yield stretch["file"], stretch["line"], stretch["owner"]

    (pins,) = (c["connections"] for c in module["cells"].values() if c["type"] == "MULT18X18D")
    assert any(".mul_line2" in name for name in nets[pins["A3"][0]])
    assert set(owners(pins["A3"][0])) == {("tiny.cl", 1, "argument registers")}
    assert set(owners(pins["P3"][0])) == {("tiny.cl", 2, "integer multiply at line 2")}


def test_a_design_that_cannot_fit_is_not_placed_and_is_told_what_is_largest(design, monkeypatch):
    device = DEVICES[SMALLEST]
    cramped = replace(device, capacity={**device.capacity, "dsps": 0})
    monkeypatch.setitem(DEVICES, SMALLEST, cramped)
    monkeypatch.setattr(nextpnr, "place_and_route", None)
    with pytest.raises(ndpipe.Error) as refusal:
        design.synthesize(place=True, device=SMALLEST)
    first, needs, largest, advice = str(refusal.value).splitlines()
    assert first == f"tiny does not fit the {SMALLEST}"
    assert needs.startswith("DSPs: it needs 1, and there are 0.")
    assert largest.endswith("tiny.cl:2: integer multiply at line 2, in tiny")
    assert advice == "Try --device LFE5U-45F."


def test_a_placer_that_finds_no_room_names_the_fullest_resource(design, monkeypatch):
    used = {"luts": 83_000, "flip_flops": 9, "block_rams": 1, "dsps": 1}
    monkeypatch.setattr(nextpnr, "place_and_route", lambda *args: nextpnr.Outcome(used, None))
    with pytest.raises(ndpipe.Error, match="no legal place for every cell\nLUTs: it needs 83,000"):
        design.synthesize(place=True)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in DEVICES if DEVICES[name].flag])
def test_nextpnr_agrees_on_what_a_device_holds(name, tmp_path, monkeypatch):
    monkeypatch.setenv("NDPIPE_CACHE", str(tmp_path))
    # The 12F has the 25F's die, all of which nextpnr offers.
    capacity = DEVICES[name.replace("12F", "25F")].capacity
    placing = synth.placing(DEVICES[name], place=True)
    too_many = capacity["dsps"] + 1
    outcome = nextpnr.place_and_route(multipliers(too_many), "top", placing, 100)
    assert (outcome.used["dsps"], outcome.timing) == (too_many, None)
    (log,) = tmp_path.glob("placement/*/*.log")
    words = " ".join(log.read_text().split())
    for resource, site in nextpnr._SITES.items():
        assert f"{site}: {outcome.used[resource]}/ {capacity[resource]} " in words


def test_a_failure_of_nextpnr_is_worded_and_not_kept(design, monkeypatch):
    design.synthesize()
    attempts = []

    def crash(program, *args, **settings):
        attempts.extend(["placed"] * ("--json" in args))
        return subprocess.CompletedProcess(args, 1, "", "ERROR: out of memory\n")

    monkeypatch.setattr(tools, "run", crash)
    for _ in range(2):
        with pytest.raises(ndpipe.ToolError, match="ended with status 1\nERROR: out of memory"):
            design.synthesize(place=True, seed=99)
    assert len(attempts) == 2


def run_stand_in(folder, monkeypatch, last_line):
    """With the static placer, it logs that line and never ends."""
    script = folder / "nextpnr"
    stall = f"echo '{last_line}' > nextpnr.log; exec sleep 600"
    script.write_text(f'#!/bin/sh\ncase "$*" in *static*) {stall};; esac\necho "$*" > ran\n')
    script.chmod(0o755)
    monkeypatch.setattr(tools, "path", lambda program: script)
    monkeypatch.setattr(nextpnr, "_prepare", lambda program: None)
    nextpnr.run("nextpnr-ecp5", folder, b"{}", list(nextpnr.PLACER), "Placing")


def test_a_placer_that_never_settles_gives_way_to_another(tmp_path, monkeypatch):
    run_stand_in(tmp_path, monkeypatch, "Info: iter=1000 steplen=1.9")
    assert "--placer heap" in (tmp_path / "ran").read_text()


def test_a_router_that_never_ends_is_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr(nextpnr, "_SILENT_MINUTES", 0)
    with pytest.raises(ndpipe.ToolError, match=r"no progress .* smaller --budget"):
        run_stand_in(tmp_path, monkeypatch, "Info: 269000 | 45966 217434 | 377 571 | 224|")


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"place": True, "target": "intel"}, "--place is only for ecp5"),
        ({"place": True, "device": "85k"}, "one of LFE5U-12F, LFE5U-25F, LFE5U-45F, .*, not '85k'"),
        ({"place": True, "speed_grade": 5}, "--speed-grade must be one of 6, 7, 8, not 5"),
        ({"place": True, "device": "LFE5UM5G-85F", "speed_grade": 6}, "must be 8, not 6, for the"),
        ({"place": True, "seed": -1}, "--seed must be a whole number from 0"),
        ({"place": True, "seed": "1"}, "--seed must be a whole number from 0"),
        ({"speed_grade": 8}, "--speed-grade needs --place"),
    ],
)
def test_bad_choices_are_refused(design, choices, message):
    with pytest.raises(ndpipe.OptionError, match=message):
        design.synthesize(**choices)
