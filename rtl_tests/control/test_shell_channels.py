# amaranth: UnusedElaboratable=no
"""Channels from a stream port, through autorun cores, to a stream port, under cocotbext-axi."""

import itertools
import logging

import bench
import cocotb
import pytest
from cocotb.triggers import Timer
from cocotbext.axi import AxiLiteBus, AxiLiteMaster, AxiStreamBus, AxiStreamSink, AxiStreamSource
from copy_core import COUNT, CopyCore
from register_map import CONTROL, DONE, IDLE, READY, START
from relay_core import RelayCore

from ndpipe.hw.memory import Bus
from ndpipe.hw.shell import Conduit, Shell

BUS, WIDTH = Bus(32, 32), 24
FINISHED = DONE | IDLE | READY


class Streams:
    """Feeds `s_axis_in`, and expects each value at `m_axis_out`, raised by the two cores."""

    def __init__(self, tb, idle=0.0, stall=0.0):
        self.tb = tb
        logging.getLogger("cocotb.dut").setLevel(logging.ERROR)
        clocking = {"clock": tb.clock, "reset": tb.dut.ap_rst_n, "reset_active_level": False}
        self.source = AxiStreamSource(AxiStreamBus.from_prefix(tb.dut, "s_axis_in"), **clocking)
        self.sink = AxiStreamSink(AxiStreamBus.from_prefix(tb.dut, "m_axis_out"), **clocking)
        self.host = AxiLiteMaster(AxiLiteBus.from_prefix(tb.dut, "s_axi_control"), **clocking)
        for side, chance in ((self.source, idle), (self.sink, stall)):
            if chance:
                side.set_pause_generator(tb.random.random() < c for c in itertools.repeat(chance))

    def feed(self, count):
        values = [self.tb.random.getrandbits(WIDTH - 1) for _ in range(count)]
        for value in values:
            self.source.send_nowait(value.to_bytes(WIDTH // 8, "little"))
        return values

    async def expect(self, values):
        for value in values:
            assert int.from_bytes((await self.sink.recv()).tdata, "little") == value + 2


@bench.test(traffic=[(0.6, 0.1), (0.1, 0.6)])
async def values_keep_their_order(tb, traffic):
    streams = Streams(tb, *traffic)
    await streams.expect(streams.feed(150))
    await tb.tick(10)
    assert streams.sink.empty()


@bench.test()
async def moves_a_value_a_cycle_and_counts_those_cycles(tb):
    streams = Streams(tb)
    await streams.expect(streams.feed(100))
    assert tb.cycle <= 100 + tb.parameters.latency + 2
    await tb.tick(10)
    assert int(tb.dut.probe_transfers.value) == 100 + tb.parameters.latency
    assert int(tb.dut.probe_moves.value) == 100 + tb.parameters.latency


@bench.test()
async def holds_its_depth_across_launches(tb):
    streams, depth = Streams(tb), tb.parameters.depth
    streams.sink.pause = True
    values = streams.feed(depth)
    await streams.source.wait()
    await streams.host.write_dword(COUNT, 0)
    await streams.host.write_dword(CONTROL, START)
    await tb.tick(20)
    # With no kernel to launch, the slave still answers.
    assert await streams.host.read_dword(CONTROL) == (FINISHED if tb.parameters.launched else 0)
    streams.sink.pause = False
    await streams.expect(values)


@bench.test()
async def holds_exactly_its_capacity(tb):
    streams, capacity = Streams(tb), tb.parameters.capacity
    streams.sink.pause = True
    values = streams.feed(capacity + 5)
    taken = 0
    for _ in range(capacity + 30):
        await tb.tick()
        taken += tb["s_axis_in_tvalid"] & tb["s_axis_in_tready"]
    assert taken == capacity
    streams.sink.pause = False
    await streams.expect(values)


@bench.test()
async def reset_empties_the_channels_and_drops_valid_at_once(tb):
    streams = Streams(tb)
    streams.sink.pause = True
    streams.feed(3)
    await tb.tick(20)
    assert tb["m_axis_out_tvalid"]
    resetting = cocotb.start_soon(tb.reset())
    await Timer(1, "ns")
    assert not tb["m_axis_out_tvalid"] and not tb["s_axis_in_tready"]
    await resetting
    streams.sink.pause = False
    await streams.expect(streams.feed(3))


def relays():
    return [RelayCore(BUS, "one", "a", "b[1]", WIDTH), RelayCore(BUS, "two", "b[1]", "c", WIDTH)]


def conduits(depths):
    ports = {"a": "s_axis_in", "b[1]": None, "c": "m_axis_out"}
    return [Conduit(n, WIDTH, d, ports[n]) for n, d in zip(ports, depths, strict=True)]


@pytest.mark.parametrize(
    ("depths", "latency", "launched"), [((0, 1, 2), 3, False), ((3, 100, 0), 6, True)]
)
def test_shell_channels(simulate, depths, latency, launched):
    # The copying core comes last, and still has the first window.
    shell = Shell(BUS, relays() + ([CopyCore(BUS)] if launched else []), conduits(depths))
    capacity = sum(conduit.capacity for conduit in shell.channels)
    simulate(shell, depth=sum(depths), capacity=capacity, latency=latency, launched=launched)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Conduit("a", 8, 0, "axis_a"), "s_axis_ID or m_axis_ID, not axis_a"),
        (lambda: Conduit("a", 8, -1), "cannot hold -1 values"),
        (lambda: Shell(BUS, relays()[:1], conduits((0, 0, 0))), "sends_to must name each"),
        (lambda: Shell(BUS, relays() * 2, conduits((0, 0, 0))), "sends_to must name each"),
        (lambda: Shell(BUS, relays(), conduits((0, 0, 0))[1:]), "receives_from must name each"),
    ],
)
def test_loose_ends_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()
