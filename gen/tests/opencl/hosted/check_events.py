import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyopencl as cl
from hosted_rig import STATUS, filled, kernels, read, refused


def fill(queue, buffer, value, *wait_for):
    return cl.enqueue_fill_buffer(queue, buffer, np.int32(value), 0, buffer.size, list(wait_for))


def done(*events):
    return [event.command_execution_status == STATUS.COMPLETE for event in events]


def test_only_a_barrier_orders_an_out_of_order_queue(context):
    properties = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
    queue, gate = cl.CommandQueue(context, properties=properties), cl.UserEvent(context)
    buffer = filled(context, np.zeros(4, np.int32))
    held, free = fill(queue, buffer, 1, gate), fill(queue, buffer, 2)
    marker, past_marker = cl.enqueue_marker(queue), fill(queue, buffer, 3)
    barrier, last = cl.enqueue_barrier(queue), fill(queue, buffer, 4)
    assert done(held, free, marker, past_marker, barrier, last) == [0, 1, 0, 1, 0, 0]
    gate.set_status(STATUS.COMPLETE)
    queue.finish()
    assert read(queue, buffer).tolist() == [4] * 4


def test_a_failed_user_event_fails_what_lists_it(context, queue):
    gate, buffer = cl.UserEvent(context), filled(context, np.zeros(4, np.int32))
    first = fill(queue, buffer, 1, gate)
    second = fill(queue, buffer, 2, first)
    gate.set_status(-1234)
    with refused("EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST"):
        second.wait()
    with refused("INVALID_OPERATION"):
        gate.set_status(0)
    assert first.command_execution_status < 0 and not read(queue, buffer).any()


def test_a_long_chain_runs_when_its_gate_opens(context, queue):
    gate, buffer = cl.UserEvent(context), filled(context, np.zeros(1, np.int32))
    fill(queue, buffer, 0, gate)
    for value in range(1500):
        fill(queue, buffer, value)
    gate.set_status(0)
    assert read(queue, buffer).tolist() == [1499]


def test_a_launch_runs_and_calls_back_while_nobody_waits(context, queue):
    (kernel,) = kernels(context, "kernel void k(global int *a) { a[0] = 9; }").values()
    called, result = threading.Event(), np.zeros(1, np.int32)
    buffer = filled(context, result)
    kernel(queue, (1,), None, buffer)
    arrival = cl.enqueue_copy(queue, result, buffer, is_blocking=False)
    arrival.set_callback(STATUS.COMPLETE, lambda status: called.set())
    assert called.wait(60) and result[0] == 9


def test_times_follow_each_other_and_need_a_profiling_queue(context, queue):
    buffer = filled(context, np.zeros(4000, np.int32))
    first, second = fill(queue, buffer, 1).profile, fill(queue, buffer, 2).profile
    assert 0 < first.queued <= first.submit <= first.start < first.end <= second.start
    assert first.end - first.start == 1000 * 8  # beats of 16 bytes at 125 MHz
    with refused("PROFILING_INFO_NOT_AVAILABLE"):
        _ = fill(cl.CommandQueue(context), buffer, 1).profile.end


def test_threads_launch_side_by_side(context):
    program = cl.Program(context, "kernel void k(global int *a, int n) { *a += n; }").build()

    def count(step):
        queue, kernel = cl.CommandQueue(context), cl.Kernel(program, "k")
        total = filled(context, np.zeros(1, np.int32))
        for _ in range(30):
            kernel(queue, (1,), None, total, np.int32(step)).wait()
        return read(queue, total)[0]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(count, range(1, 9))) == list(range(30, 270, 30))
