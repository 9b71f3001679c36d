"""The tables and constants in the package are what their script derives."""

import runpy

from kernel_rig import ROOT

from ndpipe.hw.operators.curve import FOLDER


def test_the_files_are_the_scripts():
    derived = runpy.run_path(ROOT / "gen" / "scripts" / "curves.py")["derive"]()
    assert [path.name for path, text in derived.items() if path.read_text() != text] == []
    assert {path.name for path in FOLDER.iterdir()} <= {path.name for path in derived}
