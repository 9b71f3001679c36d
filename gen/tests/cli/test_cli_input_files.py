"""Files as users really have them are never misread in silence, and never cause a crash."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

RUN = "run many.cl --engine model --launch"
ASCII_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


@pytest.fixture
def npy(ndpipe):
    np.save("whole.npy", np.float32([1, 2]))
    return Path("whole.npy").read_bytes()


@pytest.mark.parametrize(
    "spoil",
    [lambda data: data.replace(b"\n", b"\r\n"), lambda data: data + data],
    ids=["copied as text", "saved twice"],
)
def test_a_npy_file_must_end_with_its_array(ndpipe, npy, spoil):
    Path("x.npy").write_bytes(spoil(npy))
    done = ndpipe(f"{RUN} floats data=x.npy")
    assert done.status == 1 and "x.npy, which goes on after its array" in done.err


def test_a_npy_file_by_another_name_is_raw_bytes_with_a_warning(ndpipe, npy):
    Path("x.npy.bak").write_bytes(npy)
    done = ndpipe(f"{RUN} bytes data=x.npy.bak")
    assert done.status == 0 and "warning: x.npy.bak looks like a NumPy file" in done.err
    assert np.load("out/bytes/data.npy").tobytes() == npy


@pytest.mark.parametrize(
    ("name", "text", "status"),
    [("x.CSV", "x;y\n1;2\n", 0), ("x.txt", "1.5e+00\n", 0), ("x.dat", "-1 2 3\r\n4", 1)],
)
def test_text_gets_a_warning_unless_the_kernel_takes_characters(ndpipe, name, text, status):
    Path(name).write_bytes(text.encode())
    done = ndpipe(f"{RUN} floats data={name}")
    assert done.status == status
    assert f"warning: {name} looks like text, but 'data' gets its raw bytes" in done.err
    done = ndpipe(f"{RUN} bytes data={name}")
    assert (done.status, done.err) == (0, "")


def test_names_that_the_locale_cannot_spell_still_lead_to_their_lines(tmp_path):
    (tmp_path / "é").mkdir()
    (tmp_path / "é/step.h").write_text("#pragma odd\n#define STEP 1000\n")
    (tmp_path / "é/k.cl").write_text(
        '#include "step.h"\nkernel void k(global char *p) {\n#pragma ivdep\n'
        "for (int i = 0; i < 2; i++) p[i] = STEP; }\n"
    )
    words = ["run", "é/k.cl", "--engine=model", "p=zeros:2", "-o", "é"]
    done = subprocess.run(
        [sys.executable, "-m", "ndpipe", *words],
        cwd=tmp_path,
        env=os.environ | ASCII_LOCALE | {"PYTHONIOENCODING": "ascii:strict"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "step.h:1:9: warning: pragma 'odd'" in done.stderr and "p[i] = STEP;" in done.stderr
    assert done.stdout.endswith("/k/p.npy: 2 int8 [-24, -24]\n")
