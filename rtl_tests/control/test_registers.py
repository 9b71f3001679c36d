"""Register windows behind the AXI4-Lite slave, with the bench in the place of the kernels."""

import itertools
import logging

import bench
import cocotb
import pytest
from amaranth import Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from cocotbext.axi import AxiLiteBus, AxiLiteMaster
from register_map import CONTROL, CYCLES, DONE, GIE, IDLE, IER, ISR, READY, START, STATUS

from ndpipe.hw.control import Control, Field, LiteSlave, Window

FIELDS = (Field("flag", 16, 8), Field("wide", 80, 72), Field("top", 4092, 32))
WINDOWS = 3
COPY_CYCLES = 15
"""Enough for a launch to copy these fields."""


class Registers(wiring.Component):
    """Three windows. The middle one's kernel side is exposed, and the others never finish."""

    def __init__(self):
        self.lite = LiteSlave(WINDOWS)
        super().__init__(
            {
                "axi": self.lite.signature.members["axi"],
                "control": Out(Control(FIELDS)),
                "errors": In(2),
                "interrupt": Out(1),
            }
        )

    def elaborate(self, platform):
        m = Module()
        m.submodules.lite = self.lite
        wiring.connect(m, wiring.flipped(self.axi), self.lite.axi)
        windows = [Window(FIELDS) for _ in range(WINDOWS)]
        m.submodules += windows
        for window, access in zip(windows, self.lite.windows, strict=True):
            wiring.connect(m, access, window.access)
        wiring.connect(m, windows[1].control, wiring.flipped(self.control))
        m.d.comb += [
            windows[1].read_error.eq(self.errors[0]),
            windows[1].write_error.eq(self.errors[1]),
            self.interrupt.eq(windows[1].interrupt),
        ]
        return m


class Host:
    """Reaches the middle window, and notes the cycle and the values of each start."""

    def __init__(self, tb, stall=0.3):
        logging.getLogger("cocotb.dut").setLevel(logging.ERROR)
        self.tb, self.starts = tb, []
        self.bus = AxiLiteMaster(AxiLiteBus.from_prefix(tb.dut, "axi_"), tb.clock, tb.dut.rst)
        tb.stall_axi(self.bus, stall)
        cocotb.start_soon(self._watch())

    async def _watch(self):
        while True:
            await self.tb.tick()
            if self.tb["control__start"]:
                self.starts.append((self.tb.cycle, self.tb["control__values"]))

    def read(self, offset):
        return self.bus.read_dword(4096 + offset)

    def write(self, offset, value):
        return self.bus.write_dword(4096 + offset, value)

    async def launch(self):
        await self.write(CONTROL, START)
        await self.tb.tick(COPY_CYCLES)

    async def pulse(self, name="control__done", value=1):
        """Returns the cycle in which the pulse was seen."""
        self.tb[name] = value
        await self.tb.tick()
        self.tb[name] = 0
        return self.tb.cycle


@bench.test(cycles=20_000, stall=[0.0, 0.6])
async def fields_take_strobes_and_read_back(tb, stall):
    host = Host(tb, stall)
    kept = bytearray(4 * 4096)
    for window, field in itertools.product(range(WINDOWS), FIELDS):
        start, size = 4096 * window + field.offset, 4 * len(field.words)
        kept[start : start + size] = ((1 << field.bits) - 1).to_bytes(size, "little")
    expected = bytearray(len(kept))
    spots = [(4096 * w + at, n) for w in range(4) for at, n in ((16, 8), (80, 16), (4088, 8))]
    for _ in range(80):
        start, size = tb.random.choice(spots)
        low, high = sorted(tb.random.sample(range(start, start + size + 1), 2))
        value = tb.random.randbytes(high - low)
        other = tb.random.choice([spot for spot in spots if spot[0] != start])
        reading = cocotb.start_soon(host.bus.read(*other))
        await host.bus.write(low, value)
        expected[low:high] = bytes(a & b for a, b in zip(value, kept[low:high], strict=True))
        assert (await reading).data == expected[other[0] :][: other[1]]
    for start, size in spots:
        assert (await host.bus.read(start, size)).data == expected[start : start + size]
    await host.launch()
    ((_, values),) = host.starts
    for field in FIELDS:
        stored = expected[4096 + field.offset :][: 4 * len(field.words)]
        assert values[field.name] == int.from_bytes(stored, "little")


@bench.test()
async def reset_clears_what_fields_read_back(tb):
    host = Host(tb)
    await host.write(84, 0xFFFFFFFF)
    await tb.reset()
    assert await host.read(84) == 0
    await host.bus.write(4096 + 85, b"\x12")
    assert await host.read(84) == 0x1200


@bench.test()
async def neither_reads_nor_writes_starve(tb):
    host = Host(tb, stall=0)
    writing = cocotb.start_soon(host.bus.write(4096 + 256, bytes(160)))
    await tb.tick(5)
    await host.read(STATUS)
    assert not writing.done()
    await writing
    reading = cocotb.start_soon(host.bus.read(4096 + 256, 160))
    await tb.tick(5)
    await host.write(80, 1)
    assert not reading.done()


@bench.test()
async def a_launch_from_start_to_done(tb):
    host = Host(tb)
    await host.write(CONTROL, 0xFFFFFFFE)
    await host.bus.write(4096 + CONTROL + 1, b"\xff")
    assert await host.read(CONTROL) == IDLE
    for launch in range(2):
        await host.launch()
        assert [await host.read(CONTROL), await host.read(CONTROL)] == [READY, 0]
        await host.pulse("errors", 1 << launch)
        finished = await host.pulse()
        assert await host.bus.read_dword(CONTROL) == IDLE
        assert await host.read(STATUS) == 1 << launch
        assert [await host.read(CONTROL), await host.read(CONTROL)] == [DONE | IDLE, IDLE]
        assert await host.bus.read_qword(4096 + CYCLES) == finished - host.starts[launch][0]
    assert len(host.starts) == 2


@bench.test()
async def a_start_while_busy_stays_pending(tb):
    host = Host(tb)
    for value in (11, 22):
        await host.write(4092, value)
        await host.launch()
    assert await host.read(CONTROL) == START | READY
    assert len(host.starts) == 1
    assert tb["control__values"]["top"] == 11
    await host.pulse()
    assert await host.read(CONTROL) & DONE
    assert [values["top"] for _, values in host.starts] == [11, 22]
    await host.pulse()
    assert await host.read(CONTROL) & ~READY == DONE | IDLE


@bench.test()
async def done_is_seen_once_whenever_it_comes(tb):
    host = Host(tb, stall=0)

    async def poll():
        return [await host.read(CONTROL) & DONE for _ in range(5)]

    for delay in range(10):
        await host.launch()
        polling = cocotb.start_soon(poll())
        await tb.tick(1 + delay)
        await host.pulse()
        assert sum(await polling) == DONE


@bench.test()
async def interrupts(tb):
    host = Host(tb)

    async def state():
        return await host.read(ISR), tb["interrupt"]

    await host.launch()
    await host.pulse()
    assert await state() == (0, 0)
    await host.write(IER, 3)
    await host.launch()
    assert await state() == (2, 0)
    await host.write(GIE, 1)
    await host.pulse()
    assert await state() == (3, 1)
    assert [await host.read(GIE), await host.read(IER)] == [1, 3]
    for toggle, after in ((1, (2, 1)), (2, (0, 0)), (1, (1, 1))):
        await host.write(ISR, toggle)
        assert await state() == after


def test_registers(simulate):
    simulate(Registers())


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ([Field("a", 18, 8)], "does not start a word"),
        ([Field("a", 64, 40)], "a overlaps status at 68"),
        ([Field("a", 80, 12)], "has 12 bits, not whole bytes"),
        ([Field("a", 80, 64), Field("b", 84, 8)], "b overlaps a at 84"),
        ([Field("a", 4092, 64)], "outside the 4 KiB window"),
        ([Field("a", 80, 8), Field("a", 84, 8)], "two registers are named a"),
    ],
)
def test_fields_that_do_not_fit_are_refused(fields, message):
    with pytest.raises(ValueError, match=message):
        Control(fields)
