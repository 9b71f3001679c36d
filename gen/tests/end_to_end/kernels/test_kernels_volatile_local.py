"""Work-items of a group that wait for each other through volatile local memory."""

import numpy as np
from kernel_rig import build, write

import ndpipe

BATON = """
__attribute__((reqd_work_group_size(8, 1, 1)))
kernel void baton(global int *order) {
    volatile local int turn;
    int id = get_local_id(0);
    if (id == 0)
        turn = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    while (turn != id) {}
    order[get_global_id(0)] = turn;
    turn = id + 1;
}
"""


def test_a_spin_on_local_memory_holds_one_work_item(tmp_path):
    design = build(write(tmp_path, BATON))
    assert [loop["slots"] for loop in design.report["kernels"]["baton"]["loops"]] == [1]
    order = np.full(24, -1, np.int32)
    design.run(ndpipe.Launch("baton", [order], global_size=(24,)), engine="cocotb-icarus")
    assert order.tolist() == list(range(8)) * 3
