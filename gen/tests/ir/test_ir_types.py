"""pyright sees the operands of every operation."""

import json
import subprocess
import sys

import pytest
from kernel_rig import ROOT

from ndpipe import ir


@pytest.mark.slow
def test_a_misspelt_operand_fails_the_type_check(tmp_path):
    kinds = [kind for kind in vars(ir).values() if getattr(kind, "operands", None)]
    lines, misspelt = ["from ndpipe import ir"], set()
    for kind in kinds:
        lines.append(f"def use_{kind.__name__}(op: ir.{kind.__name__}):")
        for operand in kind.operands:
            lines += [f"    print(op.{operand})", f"    print(op.{operand}_)"]
            misspelt.add(len(lines) - 1)
    (source := tmp_path / "uses.py").write_text("\n".join(lines))
    command = [sys.executable, "-m", "pyright", "--outputjson", "--pythonpath", sys.executable]
    done = subprocess.run([*command, source], cwd=ROOT, capture_output=True, text=True)
    found = json.loads(done.stdout)["generalDiagnostics"]
    assert len(misspelt) > 40
    assert {each["range"]["start"]["line"] for each in found} == misspelt
    assert done.returncode == 1
