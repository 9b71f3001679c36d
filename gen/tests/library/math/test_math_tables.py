"""The tables and constants in the package are what their script derives."""

import runpy

from kernel_rig import ROOT

from ndpipe.hw.operators.curve import FOLDER


def test_the_stored_tables_are_what_the_script_derives():
    derived = runpy.run_path(ROOT / "gen" / "scripts" / "curves.py")["derive"]()
    assert [path.name for path, text in derived.items() if path.read_text() != text] == []
    assert {path.name for path in FOLDER.iterdir()} <= {path.name for path in derived}
