"""How a file is saved, and what it calls things, make no difference to the hardware."""

import re

import numpy as np
import pytest
from kernel_rig import build, lowered

import ndpipe
from ndpipe.ir.text import to_text

TEXT = """\
// Größe
#define SCALE(x) \\
    (3 * (x))
__attribute__((num_compute_units(1)))
kernel void module(global int *output, global const int *input, int reg) {
    int wire = 0; /* à zéro */
    PRAGMA
    for (int begin = 0; begin < reg; begin++) wire += SCALE(input[begin]); // déjà
    *output = wire;
}
kernel void input(global int *reg, int module, int always) { *reg = module - always; }
"""
FORMS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "latin-1": lambda text: text.encode("latin-1"),
    "all": lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode("latin-1"),
}


def saved(folder, form, pragma="#pragma ivdep"):
    folder.mkdir()
    (folder / "wire.cl").write_bytes(form(TEXT.replace("PRAGMA", pragma)))
    return folder / "wire.cl"


@pytest.mark.parametrize("pragma", ["", "#pragma ivdep"], ids=["as it is", "rewritten"])
def test_the_ir_is_the_same_however_the_file_is_saved(tmp_path, pragma):
    def ir(folder, form):
        return [to_text(k) for k in lowered(saved(tmp_path / folder, form, pragma)).values()]

    clean = ir("clean", str.encode)
    for name, form in FORMS.items():
        assert ir(f"mes données {name}", form) == clean


def test_the_verilog_is_the_same_and_keywords_are_names_like_any_other(tmp_path):
    def hardware(design, folder):
        verilog, *others = (path.read_text("utf-8") for path in design.write(tmp_path / folder))
        return re.sub(r"//.*", "", verilog), others

    clean = build(saved(tmp_path / "clean", str.encode), "--bus-bits=32")
    odd = build(saved(tmp_path / "mes données", FORMS["all"]), "--bus-bits=32")
    assert hardware(odd, "odd out") == hardware(clean, "clean out")
    total, difference = np.zeros((2, 1), np.int32)
    odd.run(
        ndpipe.Launch("module", [total, np.arange(5, dtype=np.int32), 4]),
        ndpipe.Launch("input", [difference, 9, 2]),
        engine="cocotb-icarus",
    )
    assert (total[0], difference[0]) == (18, 7)
