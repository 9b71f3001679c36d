"""Where buffers go in the device's memory, as a kernel sees it."""

import numpy as np
import pytest

from ndpipe import Launch, LaunchError

KIB_64 = 65536


def addresses(on_model, a, b, **options):
    out = np.zeros(3, np.uint64)
    on_model("addresses", [out, a, b], **options)
    return out.tolist()


@pytest.mark.parametrize("offset", [0, 4088, KIB_64 + 8])
@pytest.mark.parametrize("size", [0, 1, KIB_64, KIB_64 + 1])
def test_buffers_start_on_boundaries_with_gaps_between(on_model, offset, size):
    a, b = np.zeros(size, np.uint8), np.zeros(1, np.int32)
    found = addresses(on_model, a, b, buffer_offset=offset)
    assert [(address - offset) % KIB_64 for address in found] == [0, 0, 0]
    assert found[0] >= KIB_64
    assert found[1] - (found[0] + 24) >= KIB_64
    assert found[2] - (found[1] + size) >= KIB_64


def test_none_is_null(on_model):
    assert addresses(on_model, None, None)[1:] == [0, 0]


def test_overlapping_views_are_one_buffer(on_model):
    data = np.zeros(3, np.int32)
    on_model("chain", [data[:2], data[1:]])
    assert data.tolist() == [0, 5, 6]


def test_views_that_only_touch_are_two_buffers(on_model):
    data = np.zeros(4, np.int32)
    _, a, b = addresses(on_model, data[:2].view(np.uint8), data[2:])
    assert b - a > KIB_64


def test_a_view_of_bytes_does_not_misalign_the_view_that_it_overlaps(on_model):
    data = np.zeros(4, np.int32)
    _, a, b = addresses(on_model, data.view(np.uint8)[1:], data[1:])
    assert (b - a, b % 4) == (3, 0)


def test_views_that_cannot_both_be_aligned_are_refused(on_model):
    data = np.zeros(16, np.uint8)
    with pytest.raises(LaunchError, match="'second' of chain must be aligned to 4 bytes, but it"):
        on_model("chain", [data[:12], data[2:14]])


def test_an_offset_that_breaks_alignment_is_refused(on_model):
    with pytest.raises(LaunchError, match="aligned to 4 bytes, but buffer_offset=4094"):
        on_model("bump", [np.zeros(1, np.int32)], buffer_offset=4094)


def test_a_buffer_beyond_the_address_space_is_refused(on_model):
    with pytest.raises(LaunchError, match=r"32-bit address space\n.*--address-bits=64"):
        on_model("bump", [np.zeros(2, np.int32)], buffer_offset=2**32 - KIB_64 - 4)


def test_addresses_are_used_again_but_not_while_held(kernels):
    outs = np.zeros((4, 3), np.uint64)
    launches = [Launch("addresses", [out, None, None]) for out in outs]
    with kernels.open(engine="model") as device:
        first, second = device.start(launches[0]), device.start(launches[1])
        first.wait()
        device.run(launches[2], launches[3])
        second.wait()
    assert outs[2, 0] == outs[0, 0]
    assert len(set(outs[1:, 0].tolist())) == 3
