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


@pytest.mark.parametrize("name", ["x.npy.bak", "x.json", "x"])
def test_a_name_that_says_nothing_is_refused(ndpipe, npy, name):
    Path(name).write_bytes(npy)
    done = ndpipe(f"{RUN} bytes data={name}")
    assert done.status == 1 and f"raw:{name} passes its bytes" in done.err
    assert ndpipe(f"{RUN} bytes data=raw:{name}").status == 0
    assert np.load("out/bytes/data.npy").tobytes() == npy


@pytest.fixture
def read(ndpipe):
    """Gives what a kernel reads from a file, or the message that refuses the file."""

    def read(element, value, name, content):
        if isinstance(content, bytes):
            Path(name).write_bytes(content)
        else:
            np.save(name, content)
        Path("k.cl").write_text(
            "typedef struct { float x, y; } Point;\n"
            "typedef struct { uchar tag; float v; } Tagged;\n"
            "typedef struct Node { Point at[2]; short3 s; global struct Node *next; } Node;\n"
            f"kernel void k(global const {element} *a, global double *o) {{\n"
            f"    int i = get_global_id(0); o[i] = {value}; }}"
        )
        done = ndpipe(f"run k.cl --engine model --global 2 a={name} o=zeros:2")
        return done.err if done.status else np.load("out/k/o.npy").tolist()

    return read


def records(*fields, **settings):
    return np.array([(1, 2), (3, 4)], np.dtype(list(fields), **settings))


@pytest.mark.parametrize(
    ("element", "value", "array", "right"),
    [
        ("Point", "a[i].y", np.float32([[1, 2], [3, 4]]), [2, 4]),
        ("Point", "a[i].y", np.complex64([1 + 2j, 3 + 4j]), [2, 4]),
        ("Tagged", "a[i].v", records(("tag", "u1"), ("v", "f4")), [2, 4]),
        ("Tagged", "a[i].v", records(("t", "i1"), ("v", ">f4"), align=True), [2, 4]),
        ("float3", "a[i].x", np.arange(24, dtype="f4").reshape(8, 3), [0, 3]),
        ("float3", "a[i].x", np.arange(8, dtype="f4").reshape(2, 4), [0, 4]),
        ("uchar3", "a[i].x", np.arange(12, dtype="u1").reshape(2, 2, 3), [0, 3]),
        ("float4", "a[i].x", np.arange(12, dtype="f4").reshape(4, 3), [0, 4]),
        ("int", "a[i]", np.uint32([2**32 - 1, 5]), [-1, 5]),
        ("float", "a[i]", np.float32([1, 2]).view(np.uint8), [1, 2]),
    ],
)
def test_an_array_gives_the_numbers_that_it_holds(read, element, value, array, right):
    assert read(element, value, "a.npy", array) == right


@pytest.mark.parametrize(
    ("element", "array", "layouts"),
    [
        ("Point", np.ones((2, 2)), "8-byte records (x: float32 at 0, y: float32 at 4), but"),
        ("Point", np.ones((2, 2), "i4"), "a.npy holds int32"),
        ("Point", records(("y", "f4"), ("x", "f4")), "(y: float32 at 0, x: float32 at 4)"),
        ("Tagged", records(("tag", "i4"), ("v", "f4")), "(tag: int32 at 0, v: float32 at 4)"),
        ("Node", np.ones(16, "f4"), "(at: 8-byte records (x: float32 at 0, y: float32 at 4)[2]"),
        ("float", np.uint32([1, 2]), "needs float32, but a.npy holds uint32"),
        ("uint", np.float32([1, 2]), "needs uint32, but a.npy holds float32"),
        ("float2", records(("x", "f4"), ("n", "i4")), "n: int32 at 4"),
    ],
)
def test_another_layout_is_refused_with_both(read, element, array, layouts):
    message = read(element, "0", "a.npy", array)
    assert "argument 'a'" in message and "a.npy" in message and layouts in message


@pytest.mark.parametrize(
    ("element", "value", "name", "text", "right"),
    [
        ("uchar", "a[i]", "a.csv", b"1,2,3,4\r\n", [1, 2]),
        ("int", "a[i]", "a.csv", b"1,\n \n2,\n,\n", [1, 2]),
        ("int", "a[i]", "a.txt", b"\xef\xbb\xbf1\n2\n\n", [1, 2]),
        ("int", "a[i]", "a.txt", b"# saved by NumPy\n1.000e+00 -2.0\n", [1, -2]),
        ("long", "a[i] & 7", "a.TSV", b"9007199254740993\t0x12", [1, 2]),
        ("float", "a[i]", "a.csv", b'"1.5", -inf\r2,3\r', [1.5, -np.inf]),
        ("float3", "a[i].z", "a.csv", b"1,2,3\n4,5,6\n", [3, 6]),
        ("Tagged", "a[i].v + a[i].tag", "a.csv", b"1,0.5\n2,0.25\n", [1.5, 2.25]),
        ("ushort", "a[i]", "a.bin", b"1\n2\n", [0x0A31, 0x0A32]),
    ],
)
def test_text_is_numbers(read, element, value, name, text, right):
    assert read(element, value, name, text) == right


@pytest.mark.parametrize(
    ("element", "name", "text", "cause"),
    [
        ("int", "a.txt", b"samples\n1\n2\n", "line 1: 'samples' is not a number"),
        ("int", "a.csv", b"# two\n\n1;2\n", "line 3: '1;2' is not a number"),
        ("float", "a.txt", b"1,5\n2,5\n", "line 1: '1,5' is not a number"),
        ("int", "a.csv", b"1,2\n,3\n", "line 2: a cell is empty"),
        ("int", "a.csv", b"1\n#DIV/0!\n", "line 2: '#DIV/0!' is not a number"),
        ("int", "a.csv", b'"1,234"\n', "line 1: '1,234' is not a number"),
        ("int", "a.csv", b"1,2\n3\n4,5\n", "line 2: it has another number of columns"),
        ("int", "a.txt", b"1\n2.5\n", "line 2: 2.5 is not a whole number"),
        ("uchar", "a.txt", b"1\n256\n", "line 2: 256 is outside the range of uint8"),
        ("float", "a.txt", b"1e39\n", "line 1: 1e39 is too large for float32"),
        ("int", "a.txt", "1\n2\n".encode("utf-16"), "is not UTF-8 text"),
        ("int", "a.txt", b"\n", "holds no numbers"),
        ("Point", "a.csv", b"1,2,3\n4,5,6\n", "2 numbers for each element, but a.csv has 2 rows"),
    ],
)
def test_text_that_is_not_numbers_is_refused_with_its_cause(read, element, name, text, cause):
    message = read(element, "0", name, text)
    assert name in message and cause in message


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
