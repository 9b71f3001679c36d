"""The checker passes what the scheduler makes, and names each rule that a schedule can break."""

import pytest
from kernel_rig import write

from ndpipe.compiler import compile_source
from ndpipe.ir import Load, Store
from ndpipe.ir.verify import MalformedError
from ndpipe.options import BuildOptions
from ndpipe.schedule.check import check

SOURCE = """
__attribute__((reqd_work_group_size(32, 1, 1)))
kernel void k(global float *restrict in, global float *restrict out) {
    local float shared[32];
    float mine[4], x = in[get_global_id(0)];
    mine[get_local_id(0) % 4] = x;
    shared[get_local_id(0)] = mine[get_group_id(0) % 4] * x;
    barrier(CLK_LOCAL_MEM_FENCE);
    out[get_global_id(0)] = shared[3] + x;
}
"""


def find(top, kind, memory=None):
    def memory_of(op):
        return getattr(getattr(op, "memory", None), "name", None)

    return next(op for op in top.timing if isinstance(op, kind) and memory_of(op) == memory)


def barrier_link(top):
    return next(link for link in top.links if link.barrier)


def hoist_over_barrier(top):
    """Swaps two places in the program, so that the schedule has the load on the wrong side."""
    load = find(top, Load, "shared")
    top.timing = {load: top.timing[load], **top.timing}


def wait_for_a_later_operation(top):
    top.after[find(top, Store, "mine")] = [find(top, Store, "shared")]


BREAKAGES = [
    ("does not get .* in time", lambda top: top.stage.update({find(top, Store, "shared"): 0})),
    ("does not get .* in time", lambda top: barrier_link(top).values.clear()),
    ("misses its link", lambda top: setattr(barrier_link(top), "stage", -1)),
    ("does not wait for", wait_for_a_later_operation),
    ("has too short a FIFO", lambda top: setattr(barrier_link(top), "depth", 31)),
    (
        "shares its variable-latency stage",
        lambda top: top.segments[barrier_link(top).source].variable_latency.append(None),
    ),
    ("crosses a barrier", hoist_over_barrier),
]


@pytest.mark.parametrize(("problem", "spoil"), BREAKAGES, ids=[text for text, _ in BREAKAGES])
def test_a_broken_schedule_is_caught(problem, spoil, tmp_path):
    (schedule,) = compile_source(write(tmp_path, SOURCE), BuildOptions()).schedules
    check(schedule)
    spoil(schedule.top)
    with pytest.raises(MalformedError, match=problem):
        check(schedule)
