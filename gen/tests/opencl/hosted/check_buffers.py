import numpy as np
import pyopencl as cl
import pytest
from hosted_rig import FLAGS, filled, read, refused


@pytest.mark.parametrize("size", [1, 4096, 4097, 1 << 20])
def test_bytes_come_back_as_they_were_written(context, queue, size):
    data = np.random.default_rng(size).integers(0, 256, size, np.uint8)
    buffer = cl.Buffer(context, FLAGS.READ_WRITE, size + 8)
    cl.enqueue_copy(queue, buffer, data, dst_offset=3)
    assert read(queue, buffer, np.uint8).tobytes() == bytes(3) + data.tobytes() + bytes(5)


def test_a_new_buffer_shows_nothing_of_a_released_one(context, queue):
    for _ in range(40):
        buffers = [filled(context, np.full(5000 * n, 7, np.uint8)) for n in range(1, 4)]
        for buffer in buffers:
            buffer.release()
    for size in (5000, 15000, 30000):
        assert not read(queue, cl.Buffer(context, FLAGS.READ_WRITE, size), np.uint8).any()


def test_rectangles_move_just_their_rows(context, queue):
    host = np.arange(4 * 6 * 10, dtype=np.uint8).reshape(4, 6, 10)
    first, second = (filled(context, np.zeros((5, 7, 16), np.uint8)) for _ in range(2))
    box = {"region": (5, 3, 2), "buffer_pitches": (16, 112), "host_pitches": (10, 60)}
    cl.enqueue_copy(queue, first, host, buffer_origin=(1, 2, 3), host_origin=(4, 1, 2), **box)
    pitches = {"src_pitches": (16, 112), "dst_pitches": (16, 112), "region": (5, 3, 2)}
    cl.enqueue_copy(queue, second, first, src_origin=(1, 2, 3), dst_origin=(9, 0, 1), **pitches)
    expected = np.zeros((5, 7, 16), np.uint8)
    expected[1:3, 0:3, 9:14] = host[2:4, 1:4, 4:9]
    np.testing.assert_array_equal(read(queue, second, np.uint8), expected.ravel())
    back = np.zeros_like(host)
    cl.enqueue_copy(queue, back, second, buffer_origin=(9, 0, 1), host_origin=(0, 0, 0), **box)
    assert back.sum() == expected.sum() and (back[:2, :3, :5] == host[2:4, 1:4, 4:9]).all()


def test_only_copies_whose_bytes_meet_are_refused(context, queue):
    buffer = filled(context, np.arange(256, dtype=np.uint8))
    box = {"src_pitches": (16, 0), "dst_pitches": (16, 0), "region": (4, 8), "src_origin": (0, 0)}
    cl.enqueue_copy(queue, buffer, buffer, dst_origin=(4, 0), **box)
    with refused("MEM_COPY_OVERLAP"):
        cl.enqueue_copy(queue, buffer, buffer, dst_origin=(3, 7), **box)
    with refused("MEM_COPY_OVERLAP"):
        cl.enqueue_copy(queue, buffer[128:], buffer, src_offset=127, byte_count=2)


def test_a_fill_repeats_its_pattern_in_a_sub_buffer(context, queue):
    buffer = filled(context, np.zeros(128, np.int32))
    cl.enqueue_fill_buffer(queue, buffer[128:384], np.array([1, 2], np.int32), 8, 16)
    assert read(queue, buffer).tolist() == [0] * 34 + [1, 2, 1, 2] + [0] * 90
    with refused("MISALIGNED_SUB_BUFFER_OFFSET"):
        buffer.get_sub_region(4, 16)


@pytest.mark.parametrize("flag", [FLAGS.USE_HOST_PTR, FLAGS.COPY_HOST_PTR])
def test_a_mapping_shows_the_buffer_and_changes_it(context, queue, flag):
    host = np.arange(2048, dtype=np.int32)
    buffer = cl.Buffer(context, flag, hostbuf=host)
    cl.enqueue_fill_buffer(queue, buffer, np.int32(5), 0, 64)
    both = cl.map_flags.READ | cl.map_flags.WRITE
    mapped, _ = cl.enqueue_map_buffer(queue, buffer, both, 60, (2000,), np.int32)
    assert mapped[:2].tolist() == [5, 16]
    assert np.shares_memory(mapped, host) == (flag == FLAGS.USE_HOST_PTR)
    mapped[1] = -1
    mapped.base.release(queue)
    assert read(queue, buffer)[14:18].tolist() == [5, 5, -1, 17]


def test_a_write_takes_its_bytes_when_its_turn_comes(context, queue):
    source, copy = filled(context, np.int32([42])), filled(context, np.int32([0]))
    gate, between = cl.UserEvent(context), np.zeros(1, np.int32)
    waiting = [
        cl.enqueue_copy(queue, between, source, is_blocking=False, wait_for=[gate]),
        cl.enqueue_copy(queue, copy, between, is_blocking=False),
    ]
    gate.set_status(0)
    cl.wait_for_events(waiting)
    assert read(queue, copy).tolist() == [42]


def test_bank_flags_are_kept_and_bad_requests_get_their_codes(context, queue):
    assert cl.Buffer(context, FLAGS.READ_ONLY | 2 << 16, 4).flags == FLAGS.READ_ONLY | 2 << 16
    with refused("INVALID_BUFFER_SIZE"):
        cl.Buffer(context, FLAGS.READ_WRITE, context.devices[0].max_mem_alloc_size + 1)
    with refused("INVALID_OPERATION"):
        read(queue, cl.Buffer(context, FLAGS.HOST_WRITE_ONLY, 4))
    with refused("INVALID_CONTEXT"):
        read(queue, cl.Buffer(cl.Context(context.devices), FLAGS.READ_WRITE, 4))
    size, held = context.devices[0].max_mem_alloc_size, []
    with refused("MEM_OBJECT_ALLOCATION_FAILURE"):
        for _ in range(context.devices[0].global_mem_size // size + 1):
            held.append(cl.Buffer(context, FLAGS.READ_WRITE, size))
