"""What Yosys makes of memories, multipliers and carry chains on each family, and its counts."""

import pytest
from amaranth.hdl import Module
from amaranth.lib import memory, wiring
from amaranth.lib.wiring import In, Out

from ndpipe import synth, tools
from ndpipe.errors import OptionError, ToolError
from ndpipe.verilog import Library, emit

pytestmark = pytest.mark.usefixtures("own_cache")


class Buffer(wiring.Component):
    def __init__(self, bits, depth, *, transparent=False):
        self._shape = bits, depth, transparent
        address = In(range(depth))
        super().__init__({"to": address, "at": address, "en": In(2), "i": In(bits), "o": Out(bits)})

    def elaborate(self, platform):
        bits, depth, transparent = self._shape
        m = Module()
        m.submodules.words = words = memory.Memory(shape=bits, depth=depth, init=[])
        write = words.write_port()
        read = words.read_port(transparent_for=[write] if transparent else [])
        m.d.comb += [write.addr.eq(self.to), write.data.eq(self.i), write.en.eq(self.en[0])]
        m.d.comb += [read.addr.eq(self.at), read.en.eq(self.en[1]), self.o.eq(read.data)]
        return m


class Sample(wiring.Component):
    """Two block RAMs of 8 Kibit, a LUT RAM, and a multiplier."""

    def __init__(self, library):
        self._buffers = {
            "plain": library.make(Buffer, 8, 1024),
            "through": library.make(Buffer, 8, 1024, transparent=True),
            "little": library.make(Buffer, 4, 16),
        }
        inputs = {"to": In(10), "at": In(10), "en": In(2), "i": In(16)}
        super().__init__(inputs | {name: Out(16) for name in [*self._buffers, "product"]})

    def elaborate(self, platform):
        m = Module()
        for name, buffer in self._buffers.items():
            m.submodules[f"{name}_buffer"] = buffer
            for port in ("to", "at", "en", "i"):
                m.d.comb += getattr(buffer, port).eq(getattr(self, port))
            m.d.comb += getattr(self, name).eq(buffer.o)
        m.d.comb += self.product.eq(self.i[:8] * self.i[8:])
        return m


@pytest.mark.parametrize(
    ("target", "lut_ram"),
    [("ecp5", "TRELLIS_DPR16X4"), ("xilinx", "RAM32M"), ("intel", "MISTRAL_MLAB")],
)
def test_memories_and_multipliers_land_in_their_blocks(target, lut_ram, monkeypatch):
    library = Library("sample")
    verilog = emit(Sample(library), "sample", library)
    report = synth.synthesize(verilog, "sample", target)
    assert (report["format"], report["target"]) == (1, target)
    assert (report["block_rams"], report["dsps"], report["latches"]) == (2, 1, 0)
    assert 0 < report["luts"] < 100
    assert 0 < report["flip_flops"] < 100

    monkeypatch.setattr(tools, "run", None)  # from here on, everything comes from the cache
    assert synth.synthesize(verilog, "sample", target) == report
    cells = synth.cells(verilog, "sample", target)
    blocks = sorted(
        c.name.split(".")[:2] for c in cells if c.type in synth.TARGETS[target].block_rams
    )
    assert blocks == [["plain_buffer", "words"], ["through_buffer", "words"]]
    assert {c.type for c in cells if c.name.startswith("little_buffer.words.")} == {lut_ram}


def test_ecp5_counts_carry_cells_and_latches():
    verilog = """
        module top(input clk, gate, input [7:0] a, b, output reg [7:0] sum, output reg [2:0] held);
          always @(posedge clk) sum <= a + b;
          always @* if (gate) held = a[2:0];
        endmodule"""
    report = synth.synthesize(verilog, "top", "ecp5")
    assert report["cells"] == {"CCU2C": 4, "LUT4": 3, "TRELLIS_FF": 8}
    assert (report["luts"], report["flip_flops"], report["latches"]) == (11, 8, 3)
    carry = next(cell for cell in synth.cells(verilog, "top", "ecp5") if cell.type == "CCU2C")
    assert (carry.parameters["INIT0"], carry.parameters["INJECT1_0"]) == (0x96AA, "NO")


def test_bad_requests_are_worded():
    with pytest.raises(OptionError, match="must be one of ecp5, intel, xilinx, not 'ice40'"):
        synth.synthesize("", "top", "ice40")
    with pytest.raises(OptionError, match="'a b' is not the name of a Verilog module"):
        synth.synthesize("", "a b", "ecp5")
    with pytest.raises(ToolError, match=r"(?s)yosys failed.*syntax error"):
        synth.synthesize("module top(;", "top", "ecp5")
