"""Misused channels get errors that name the lines, and lookalikes of those mistakes build."""

from pathlib import Path

import numpy as np
import pytest
from kernel_rig import build, line_of, write

from ndpipe import Launch, SourceError

HEADER = Path(__file__).with_name("ports.h").read_text() + "STREAM(int, out);\n"
READER = "kernel void r(void) { PUT(out, GET(c)); }"
NDRANGE = "reqd_work_group_size(8, 1, 1)"

# The error must name each line that ends in a comment.
MISTAKES = {
    "written by 'a' and 'b'": f"""channel int c;
        kernel void a(void) {{ PUT(c, 1); }} // 1
        kernel void b(void) {{ PUT(c, 2); }} // 2
        {READER}""",
    "read by 'a' and 'b'": """STREAM(int, c);
        kernel void a(void) { GET(c); } // 1
        kernel void b(void) { GET(c); } // 2""",
    "written by two copies of 'a'": f"""channel int c;
        AUTORUN __attribute__((num_compute_units(2))) kernel void a(void) {{
            PUT(c, 1); }} // 1
        {READER}""",
    "no kernel reads it": """channel int c; // 1
        kernel void a(void) { PUT(c, 1); } // 2""",
    "no kernel writes it": f"""channel int c; // 1
        {READER} // 2""",
    "leads one way only": f"""STREAM(int, c);
        kernel void a(void) {{ PUT(c, 1); }} // 1
        {READER} // 2""",
    "cannot have num_simd_work_items": f"""__attribute__(({NDRANGE}, num_simd_work_items(2)))
        kernel void a(void) {{ PUT(out, get_global_id(0)); }} // 1""",
    "cannot have num_compute_units": """__attribute__((num_compute_units(2)))
        kernel void a(void) { PUT(out, get_global_id(0)); } // 1""",
    "outside the array of channels 'c'": """channel int c[2];
        AUTORUN __attribute__((num_compute_units(2))) kernel void a(void) {
            PUT(c[get_compute_id(0) + 1], 1); } // 1""",
    "a loop with a barrier": f"""__attribute__(({NDRANGE})) kernel void a(int n) {{
        PUT(out, get_local_id(0)); // 1
        while (n--) {{
            PUT(out, n); // 2
            barrier(CLK_LOCAL_MEM_FENCE);
        }} }}""",
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named_with_its_lines(message, tmp_path):
    source = write(tmp_path, HEADER + MISTAKES[message])
    with pytest.raises(SourceError, match=message) as caught:
        build(source)
    for mark in range(1, MISTAKES[message].count("//") + 1):
        assert f"{source.name}:{line_of(source, f'// {mark}')}" in str(caught.value)


def users(tmp_path, text):
    channels = build(write(tmp_path, HEADER + text)).report["channels"]
    return {c["name"]: (c["writer"], c["reader"]) for c in channels if not c["port"]}


def test_calls_that_a_copy_never_reaches_do_not_count(tmp_path):
    text = """channel int c[1];
        AUTORUN __attribute__((num_compute_units(2))) kernel void a(void) {
            int id = get_compute_id(0);
            if (id > 0) while (1) PUT(out, GET(c[id - 1]));
            else for (int i = 0; i < 9; i++) PUT(c[id], i);
        }"""
    assert users(tmp_path, text) == {"c[0]": ("a", "a")}


def test_a_run_time_index_stays_in_its_own_row_or_column(tmp_path):
    text = """channel int c[2][3];
        AUTORUN __attribute__((num_compute_units(2))) kernel void rows(void) {
            for (int k = 0; k < 3; k++) PUT(c[get_compute_id(0)][k], k);
        }
        kernel void left(int k) { PUT(out, GET(c[k][0])); }
        kernel void right(int k) { GET(c[k][1]); GET(c[k][2]); }"""
    assert users(tmp_path, text) == {
        f"c[{row}][{k}]": ("rows", "right" if k else "left") for row in (0, 1) for k in range(3)
    }


def test_a_constant_pointer_of_unknown_origin_is_not_a_channel(tmp_path):
    text = """kernel void pick(__constant int *a, __constant int *b, int n) {
            __constant int *tables[2] = {a, b};
            for (int i = 0; i < n; i++) PUT(out, tables[i & 1][i]);
        }"""
    with build(write(tmp_path, HEADER + text)).open(check=True) as device:
        device.run(Launch("pick", [np.int32([1, 2, 3]), np.int32([4, 5, 6]), 3]))
        assert device.drain("out").tolist() == [1, 5, 3]
