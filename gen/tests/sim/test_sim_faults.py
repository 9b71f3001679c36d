"""Broken AXI4 rules, and accesses outside every buffer."""

import pytest
from puppet import BASE, EVERY_ENGINE, Script, opened, run, words

from ndpipe.errors import RunError
from ndpipe.job import Buffer


def failure(script, *buffers, **options):
    with opened(**options) as engine, pytest.raises(RunError) as caught:
        run(engine, script.job(*buffers))
    return str(caught.value)


@pytest.mark.parametrize("memory", ["ideal", "ddr", "hostile"])
@pytest.mark.parametrize(
    ("script", "message"),
    [
        (Script().read(BASE + 4088, 3), "3 beats at m_axi_gmem_araddr 0x10ff8 crosses a 4 KiB"),
        (Script().write(BASE + 4092, [1, 2]), "m_axi_gmem_awaddr 0x10ffc crosses a 4 KiB"),
        (Script().write(BASE, [1, 2], lasts=[1, 1]), "m_axi_gmem_wlast is high on beat 1 of 2"),
        (Script().write(BASE, [1, 2], lasts=[0, 0]), "m_axi_gmem_wlast is low on beat 2 of 2"),
        (Script().read(BASE, burst=3), "m_axi_gmem_arburst is 3"),
        (Script().write(BASE, [1], burst=0), "m_axi_gmem_awburst is 0"),
        (Script().read(BASE, size=3), "m_axi_gmem_arsize asks for 8 bytes a beat on a bus of 4"),
        (Script().write(BASE, [1], size=3), "m_axi_gmem_awsize asks for 8 bytes"),
        (Script().write(BASE + 1, [1]), "m_axi_gmem_wstrb selects bytes outside the transfer"),
        (Script().write(BASE, [1], size=1), "m_axi_gmem_wstrb selects bytes outside the transfer"),
        (Script(habit="hasty").write(BASE, [1]), "done before all of its writes were answered"),
    ],
)
def test_a_bad_burst_is_caught(memory, script, message):
    assert message in failure(script, words(count=2048), memory=memory, seed=1)


def test_a_burst_may_end_at_a_4_kib_boundary():
    with opened() as engine:
        log = Script().read(BASE + 4089, 2).play(engine, words(count=2048))
    assert [beat.data for beat in log.r] == [1022, 1023]


@pytest.mark.parametrize(
    ("habit", "message"),
    [
        ("drop_ar", "m_axi_gmem_arvalid fell before m_axi_gmem_arready came"),
        ("drop_aw", "m_axi_gmem_awvalid fell before m_axi_gmem_awready came"),
        ("drop_w", "m_axi_gmem_wvalid fell before m_axi_gmem_wready came"),
        ("wobble_ar", "m_axi_gmem_araddr changed while waiting for m_axi_gmem_arready"),
        ("wobble_aw", "m_axi_gmem_awid changed while waiting for m_axi_gmem_awready"),
        ("wobble_w", "m_axi_gmem_wdata changed while waiting for m_axi_gmem_wready"),
    ],
)
def test_an_offer_must_stand_until_it_is_taken(habit, message):
    script = Script(habit=habit)
    for k in range(32):
        script.read(BASE, at=20 * k).write(BASE, [k], at=20 * k, data_at=20 * k)
    assert message in failure(script, words(), memory="hostile")


def test_valid_must_be_low_in_reset():
    with pytest.raises(RunError, match="m_axi_gmem_arvalid is high during reset"):
        opened(valid_in_reset=1)


def test_cocotbs_bus_model_is_quoted_when_it_objects():
    script = Script().write(BASE, [1, 2], lasts=[1, 1])
    message = failure(script, words(), engine="cocotb-icarus")
    assert "ended early" in message and "assert last ==" in message


@EVERY_ENGINE
def test_one_stray_byte_stops_the_run(engine):
    x, y = words("x"), Buffer("y", 2 * BASE, words().data[:10])
    assert failure(Script().write(2 * BASE + 8, [1], strobes=0b0111), x, y, engine=engine) == (
        "kernel 'player' wrote outside every buffer, at address 0x2000a: "
        "byte offset 10 of the nearest argument, 'y', which has 10 bytes\n"
        "The model engine (--engine model) names the source line and the work-item."
    )


@pytest.mark.parametrize(
    ("address", "message"),
    [
        (2 * BASE - 4, "0x1fffc: byte offset -4 of the nearest argument, 'y'"),
        (BASE + 256, "0x10100: byte offset 256 of the nearest argument, 'x'"),
        (8, "0x8 (through a null pointer?)"),
    ],
)
def test_a_stray_write_is_placed(address, message):
    assert message in failure(Script().write(address, [1]), words("x"), words("y", 4, 2 * BASE))


def test_a_stray_write_is_reported_with_no_buffer_at_all():
    assert "wrote outside every buffer, at address 0x40\n" in failure(Script().write(64, [1]))


@EVERY_ENGINE
def test_a_beat_that_overhangs_a_buffer_reads_junk_and_writes_only_its_strobes(engine):
    whole = words(count=4).data
    x = Buffer("x", BASE + 1, whole[1:6])
    script = Script(habit="forgiving").read(BASE, 3)
    script.write(BASE + 4, [0x44332211], strobes=0b0010, at=90).write(0, [1], strobes=0, at=90)
    with opened(engine) as device:
        log = script.play(device, x)
    assert [beat.error for beat in log.r] == [False, False, True]
    first, second = (beat.data.to_bytes(4, "little") for beat in log.r[:2])
    assert first[1:] + second[:2] == bytes([0, 0, 0, 1, 0])
    assert all(first[:1] + second[2:]), "bytes beyond the buffer are junk, and never zero"
    assert whole.view("<u4").tolist() == [0, 0x2201, 2, 3]


@EVERY_ENGINE
def test_a_read_error_in_the_status_names_this_launchs_first_stray_read(engine):
    x = words()
    with opened(engine) as device:
        run(device, Script(habit="forgiving").read(BASE - 4).job(x))
        with pytest.raises(RunError) as caught:
            run(device, Script().read(BASE + 248, 4).job(x))
    assert str(caught.value).startswith(
        "kernel 'player' read outside every buffer, at address 0x10100: "
        "byte offset 256 of the nearest argument, 'x', which has 256 bytes\n"
    )


@EVERY_ENGINE
def test_a_buffer_leaves_memory_with_its_job(engine):
    with opened(engine) as device:
        run(device, Script().write(BASE, [1]).job(words()))
        with pytest.raises(RunError, match="wrote outside every buffer"):
            run(device, Script().write(BASE, [1]).job())
