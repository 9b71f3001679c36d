"""`build`, `Design`, and the package's surface."""

import json
import subprocess
import sys

import numpy as np
import pytest

import ndpipe

FILL = "__kernel void fill(__global int *out) { out[get_global_id(0)] = VALUE; }\n"


@pytest.fixture
def source(tmp_path):
    path = tmp_path / "fill.cl"
    path.write_text(FILL)
    return path


def test_importing_loads_no_compiler_and_no_engine():
    script = "import sys, ndpipe; print(*sys.modules)"
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    loaded = set(output.stdout.split())
    assert "ndpipe" in loaded
    heavy = {"amaranth", "cocotb", "rattler", "ndpipe_model", "ndpipe.compiler", "ndpipe.sim"}
    assert not heavy & loaded


def test_every_public_error_is_an_ndpipe_error():
    errors = [getattr(ndpipe, name) for name in ndpipe.__all__ if name.endswith("Error")]
    assert len(errors) == 8
    assert all(issubclass(error, ndpipe.Error) for error in errors)


def test_options_reach_the_compiler(source):
    design = ndpipe.build(str(source), options=["-DVALUE=7", "--bus-bits=512", "--address-bits=64"])
    out = np.zeros(3, np.int32)
    design.run(ndpipe.Launch("fill", [out], 3), engine="model")
    assert out.tolist() == [7, 7, 7]
    assert (design.manifest["bus_bits"], design.manifest["address_bits"]) == (512, 64)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-DA -DB", "must be a list of words"),
        ([7], "must be a list of strings"),
        (["--bus"], "unknown build option '--bus'"),
    ],
)
def test_bad_build_options_are_refused(source, options, message):
    with pytest.raises(ndpipe.OptionError, match=message):
        ndpipe.build(source, options=options)


def test_a_source_that_is_wrong_absent_or_no_path_is_refused(source):
    with pytest.raises(ndpipe.SourceError, match=r"fill\.cl:1:\d+: error: .*VALUE"):
        ndpipe.build(source)
    with pytest.raises(ndpipe.SourceError, match=r"absent\.cl"):
        ndpipe.build(source.with_name("absent.cl"))
    with pytest.raises(ndpipe.SourceError, match="takes the path"):
        ndpipe.build(FILL)


def test_build_warnings_go_through_the_warnings_module(source):
    source.write_text(f"#warning mind the gap\n{FILL}")
    with pytest.warns(ndpipe.NdpipeWarning, match="mind the gap") as caught:
        design = ndpipe.build(source, options=["-DVALUE=1"])
    assert [(w.filename, str(w.message)) for w in caught] == [(__file__, *design.warnings)]


def test_the_files_equal_the_dicts(source, tmp_path):
    design = ndpipe.build(source, options=["-DVALUE=1", "--top=core"])
    verilog, manifest, report = design.write(tmp_path / "new" / "folder")
    assert [verilog.name, manifest.name, report.name] == ["fill.v", "manifest.json", "report.json"]
    assert "module core" in verilog.read_text()
    assert json.loads(manifest.read_text()) == design.manifest
    assert json.loads(report.read_text()) == design.report


def test_hardware_runs_checked_and_counts_cycles(source):
    design = ndpipe.build(source, options=["-DVALUE=1", "--top=core"])
    out = np.zeros(300, np.int32)
    with design.open(check=True, buffer_offset=4092) as device:
        short = device.run(ndpipe.Launch("fill", [out], 10))
        assert out.sum() == 10
        long = device.run(ndpipe.Launch("fill", [out], 300))
    assert out.sum() == 300
    assert 10 < short.cycles < 300 < long.cycles == long.launches[0].cycles


def test_an_unknown_target_is_refused(kernels):
    with pytest.raises(ndpipe.OptionError, match="did you mean 'xilinx'"):
        kernels.synthesize("xilinks")
