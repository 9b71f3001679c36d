"""The generated core file, as FuseSoC itself reads it."""

import shutil
import subprocess
import sys

import pytest
from host_rig import SAXPY

import ndpipe
from ndpipe import tools
from ndpipe.runtime.integration import integration_files

PARENT = """CAPI=2:
name: ::board:0
filesets:
  rtl: {depend: ["::saxpy"]}
targets:
  default: {filesets: [rtl], toplevel: saxpy, flow: lint, flow_options: {tool: verilator}}
"""


def fusesoc(folder, *words):
    homes = {f"XDG_{kind}_HOME": str(folder / kind) for kind in ("CACHE", "CONFIG", "DATA")}
    result = subprocess.run(
        [sys.executable, "-m", "fusesoc.main", "--cores-root=out", *words],
        cwd=folder,
        env=tools.environment("verilator") | homes,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_lint_target_passes(tmp_path):
    source = shutil.copy(SAXPY, tmp_path / "2,n=1+a-b.c.cl")
    ndpipe.build(source, ["--top=saxpy"]).write(tmp_path / "out")
    fusesoc(tmp_path, "run", "--target=lint", "::saxpy")
    [options] = tmp_path.glob("build/*/lint/*.vc")
    assert "--lint-only" in options.read_text() and "2,n=1+a-b.c.v" in options.read_text()


@pytest.mark.parametrize("stem", ["two words", "größe"])
def test_there_is_none_for_a_name_that_fusesoc_cannot_read(stem):
    assert list(integration_files(ndpipe.build(SAXPY).interface, stem)) == [f"{stem}_driver.h"]


def test_another_core_can_depend_on_it(tmp_path):
    ndpipe.build(SAXPY).write(tmp_path / "out")
    (tmp_path / "out/board.core").write_text(PARENT)
    fusesoc(tmp_path, "run", "--setup", "::board")
    [exported] = tmp_path.glob("build/**/saxpy.v")
    assert exported.read_bytes() == (tmp_path / "out/saxpy.v").read_bytes()
