"""The summary stays short, and names what it leaves out."""

from kernel_rig import EXAMPLES, build, write

from ndpipe.report.summary import summary

USE = {"luts": 1200, "flip_flops": 1, "block_rams": 36, "dsps": 0}
AREA = {
    "target": "ecp5",
    "total": USE,
    "parts": [{"owner": f"owner {k}", "block_rams": k} for k in range(9)],
}


def test_block_ram_goes_by_owner_with_the_rest_summed():
    *_, total, owners = summary(build(EXAMPLES / "saxpy.cl").report, AREA).splitlines()
    assert total == "estimated for ECP5: 1,200 LUTs, 1 flip-flop, 36 block RAMs, 0 DSPs"
    assert owners.startswith("  block RAM: 8 for owner 8; 7 for owner 7;")
    assert owners.endswith("; 3 for owner 3; 3 for others")


def test_many_notes_are_cut_short_and_like_ones_are_counted(tmp_path):
    loops = "".join(f"for (int i = 0; i < n; i++) s = s * {k} + i;\n" for k in range(3, 15))
    text = f"kernel void k(global int *a, int n) {{ int s = 0;\n{loops} *a = s; }}"
    assert "  and 2 more in report.html" in summary(build(write(tmp_path, text)).report, AREA)
    text = """kernel void k(global int *out, global const int *a, global const int4 *b) {
        int4 k = b[get_global_id(0)];
        out[get_global_id(0)] = a[k.x] + a[k.y] + a[k.z];
    }"""
    assert "(3 like this)" in summary(build(write(tmp_path, text)).report, AREA)
