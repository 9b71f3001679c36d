"""The harness itself: it must pass what is right, and fail what is wrong."""

import bench
import pytest
from amaranth.hdl import Module, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

PAYLOAD = data.StructLayout({"offset": signed(5), "lanes": data.ArrayLayout(8, 3)})


class Stage(wiring.Component):
    """A register on a stream. An impatient one drops an item that is not taken at once."""

    def __init__(self, *, impatient=False):
        self._impatient = impatient
        super().__init__({"i": In(stream.Signature(PAYLOAD)), "o": Out(stream.Signature(PAYLOAD))})

    def elaborate(self, platform):
        m = Module()
        m.d.comb += self.i.ready.eq(self.o.ready | ~self.o.valid | self._impatient)
        with m.If(self.i.ready):
            m.d.sync += [self.o.valid.eq(self.i.valid), self.o.payload.eq(self.i.payload)]
        return m


@bench.test(cycles=2_000, stall=[0.0, 0.5])
async def keeps_order(tb, stall):
    items = [
        {"offset": tb.random.randrange(-16, 16), "lanes": list(tb.random.randbytes(3))}
        for _ in range(tb.parameters.count)
    ]
    source = tb.source("i", idle=stall).send(items)
    sink = tb.sink("o", stall=stall)
    assert await sink.take(len(items)) == items
    assert (source.cycles == list(range(1, len(items) + 1))) == (stall == 0)
    assert (sink.cycles == list(range(2, len(items) + 2))) == (stall == 0)


@bench.test(cycles=50)
async def waits_for_ever(tb):
    await tb.sink("o").take(1)


def test_a_sound_block_passes(simulate):
    simulate(Stage(), tests=["keeps_order"], count=100)


def test_a_broken_handshake_and_a_hang_fail(simulate, capfd):
    with pytest.raises(pytest.fail.Exception, match="2 of 3 cocotb tests failed"):
        simulate(Stage(impatient=True), count=100)
    log = capfd.readouterr().out
    assert "o changed an offer that was waiting" in log
    assert "still running after 50 cycles" in log


def test_running_nothing_fails(simulate):
    with pytest.raises(pytest.fail.Exception, match="no cocotb test"):
        simulate(Stage(), tests=["keeps"])


def test_a_misspelled_name_beside_a_good_one_fails(simulate):
    with pytest.raises(pytest.fail.Exception, match="no cocotb test named keeps_odrer"):
        simulate(Stage(), tests=["keeps_order", "keeps_odrer"], count=100)
