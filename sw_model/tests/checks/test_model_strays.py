"""A read out of bounds is a warning, and an error once its value reaches a result."""

import numpy as np
import pytest
from model_rig import line_of, load, run

from ndpipe.errors import RunError

SIZE = 8
# Each leaves the element before the work-item's own in `v`.
READS = {
    "plain": "int v = a[i - 1];",
    "vector": "int v = vload2(0, a + i - 1).x;",
    "struct": "Box box = ((global Box *)a)[i - 1]; int v = box.v[0];",
    "written buffer": "int v = b[i - 1];",
    "private": "int t[8]; for (int k = 0; k < 8; k++) t[k] = a[k];\nint v = t[i - 1];",
    "by way of private": "int t[2]; t[i & 1] = a[i - 1];\nint v = t[i & 1];",
    "by way of local": "local int t[8]; t[i] = a[i - 1];\nbarrier(0); int v = t[i];",
    "by way of a loop": "int v = 0; for (int k = 0; k < 2; k++) v += k * a[i - 1];",
}


def launch(read, use, shape):
    each = "int i = get_global_id(0);" if shape == "items" else "for (int i = 0; i < 8; i++)"
    source = f"""typedef struct {{ int v[1]; }} Box;
    kernel void k(global int *a, global int *b, global int *out) {{
        local int t[8]; b[8 + get_global_id(0)] = 0;
        {each} {{
            {read.removeprefix("local int t[8];")}
            {use}
        }}
    }}"""
    a, out = np.arange(10, 10 + SIZE, dtype=np.int32), np.zeros(SIZE, np.int32)
    size = SIZE if shape == "items" else 1
    outcome = run(load(source), "k", a, np.tile(a, 2), out, size=size, local=size)
    return source, out, outcome.findings


@pytest.mark.parametrize("shape", ["items", "task"])
@pytest.mark.parametrize("read", READS)
@pytest.mark.parametrize("use", ["out[i] = i ? v : 0;", "out[i] = v & -(i > 0);"])
def test_an_unused_value_is_a_warning(read, use, shape):
    source, out, (finding,) = launch(READS[read], use, shape)
    assert out.tolist() == [0, *range(10, 17)]
    line = line_of(source, "i - 1")
    assert (finding.kind, finding.severity, finding.lines) == ("stray", "warning", (line, line))
    assert "bytes at offset -4 of '" in finding.message


@pytest.mark.parametrize("shape", ["items", "task"])
@pytest.mark.parametrize("read", READS)
@pytest.mark.parametrize(
    ("use", "sink"),
    [
        ("out[i] = v + 1;", "a store to global memory"),
        ("if (v) out[i] = 1;", "a branch"),
        ("out[v & 7] = 1;", "an address"),
        ('printf("%d", v);', "printf"),
    ],
)
def test_a_used_value_stops_the_run(read, use, sink, shape):
    message = rf"out-of-bounds read of \d bytes at offset -4 .*work-item 0 (.*\n)*.*reaches {sink}"
    with pytest.raises(RunError, match=message):
        launch(READS[read], use, shape)


def test_the_read_that_is_used_is_named_and_not_the_latest():
    with pytest.raises(RunError, match=r"offset 32 of 'a'.*work-item 7"):
        launch("int v = a[i + 1];\nint w = a[i + 9];", "out[i] = v;", "items")


def test_a_copy_between_buffers_stops_the_run():
    with pytest.raises(RunError, match="out-of-bounds read of 4 bytes at offset -4 of 'a'"):
        launch("", "((global Box *)out)[i] = ((global Box *)a)[i - 1];", "items")
