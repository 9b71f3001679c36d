"""`emit`: Verilog that no tool complains of, that starts defined, and is the same each time."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from amaranth.hdl import ClockDomain, Module, Mux, Signal, signed
from amaranth.lib import data, enum, memory, stream, wiring
from amaranth.lib.wiring import In, Out

from ndpipe import tools
from ndpipe.verilog import APART, NOTE, Library, emit, identifier
from ndpipe.verilog.child import with_room

TABLE = [7, 0, 200, 31, 5]


class Phase(enum.Enum, shape=2):
    FIRST = 0
    SECOND = 1
    THIRD = 2


class AddConstant(wiring.Component):
    def __init__(self, amount, *, shape=8):
        self.amount = amount
        self.latency = 1
        self.inner = Signal()
        super().__init__({"a": In(shape), "y": Out(shape)})

    def elaborate(self, platform):
        m = Module()
        m.d.sync += self.y.eq(self.a + self.amount)
        return m


class AddTwice(wiring.Component):
    def __init__(self, library, amount):
        self._parts = [library.make(AddConstant, amount) for _ in range(2)]
        super().__init__({"a": In(8), "y": Out(8)})

    def elaborate(self, platform):
        m = Module()
        m.submodules += self._parts
        first, second = self._parts
        m.d.comb += [first.a.eq(self.a), second.a.eq(first.y), self.y.eq(second.y)]
        return m


class Awkward(wiring.Component):
    """Everything that has made some tool complain, or start with X."""

    def __init__(self, library):
        self._library = library
        outputs = ["added", "ram", "through", "now", "rom", "single", "held", "chosen", "edges"]
        super().__init__(
            {"a": In(8), "write": In(1), "nothing": In(0), "interrupt": Out(1)}
            | {name: Out(8) for name in outputs}
        )

    def elaborate(self, platform):
        m = Module()
        m.submodules["odd name.1"] = adder = self._library.make(AddTwice, self._library, 3)
        m.submodules.reg = negative = self._library.make(AddConstant, -1, shape=signed(8))
        m.submodules.awkward = inline = AddConstant(0)
        m.d.comb += [adder.a.eq(self.a), negative.a.eq(adder.y), inline.a.eq(negative.y)]
        m.d.comb += self.added.eq(inline.y)
        self._memories(m)

        held = Signal(8, init=9, reset_less=True, name="größe", attrs={NOTE: "k.cl:3: é *\\\n/ \\"})
        alias = Signal(8, name="wire", attrs={NOTE: "verilator.cl:4: alias"})
        with m.If(self.write):
            m.d.sync += held.eq(self.a)
        m.d.comb += [alias.eq(held), self.held.eq(alias)]

        phase = Signal(Phase)
        m.d.comb += phase.eq(self.a)
        with m.Switch(phase):
            for number, case in enumerate(Phase):
                with m.Case(case):
                    m.d.comb += self.chosen.eq(self.a + 10 * number + 1)

        a, empty = self.a, Signal(0)
        m.d.sync += empty.eq(self.nothing)
        terms = [a >= 0, a < 0, a <= 255, a + 0, a * 0, a >> empty, a << empty, empty == 0, 0 - a]
        terms += [empty.any(), empty.all(), a.as_signed() >> a[:2], a.bit_select(a[:3], 4)]
        m.d.comb += self.edges.eq(sum(terms))
        probe = Signal(32, name="probe_count")
        m.d.sync += probe.eq(Mux(self.write, probe + 1, probe))
        m.d.comb += Signal(8, name="probe_copy").eq(~self.a)
        return m

    def _memories(self, m):
        m.submodules.words = ram = memory.Memory(shape=8, depth=3000, init=[])
        m.submodules.one = one = memory.Memory(shape=8, depth=1, init=[])
        m.submodules.tokens = tokens = memory.Memory(shape=0, depth=4, init=[])
        m.submodules.table = rom = memory.Memory(shape=8, depth=len(TABLE), init=TABLE)
        writes = [block.write_port() for block in (ram, one, tokens)]
        for port in writes:
            m.d.comb += [port.addr.eq(self.a), port.data.eq(self.a), port.en.eq(self.write)]
        for port, output in [
            (ram.read_port(), self.ram),
            (ram.read_port(transparent_for=writes[:1]), self.through),
            (ram.read_port(domain="comb"), self.now),
            (rom.read_port(), self.rom),
            (one.read_port(), self.single),
            (tokens.read_port(), self.interrupt),
        ]:
            m.d.comb += [port.addr.eq(self.a * 17), output.eq(port.data)]


def awkward_text():
    library = Library("awkward")
    return emit(Awkward(library), "awkward", library)


@pytest.fixture(scope="module")
def text():
    return awkward_text()


@pytest.fixture
def source(text, tmp_path):
    (tmp_path / "awkward.v").write_text(text)
    return tmp_path / "awkward.v"


@pytest.mark.parametrize(
    "command",
    [
        "verilator --lint-only",
        "verilator --lint-only -DSYNTHESIS",
        "iverilog -g2005 -Wall",
        "iverilog -g2012 -Wall",
        "yosys -q -w Replacing.memory..one -p hierarchy",  # one word is rightly made a register
    ],
)
def test_no_tool_has_a_word_to_say(source, command):
    result = tools.run(*command.split(), source.name, cwd=source.parent)
    assert result.stderr == ""
    assert "warning" not in result.stdout.lower()


@pytest.mark.parametrize("standard", ["-g2005", "-g2012"])
def test_icarus_starts_defined_and_computes(source, standard):
    outputs = ["added", "ram", "through", "now", "rom", "single", "held", "chosen", "edges"]
    show = f'$display("{"%d " * 10}", {", ".join(f"dut.{o}" for o in outputs)}, dut.probe_count);'
    (source.parent / "top.v").write_text(f"""
        module top;
          reg clk = 0, write = 0;
          reg [7:0] a = 0;
          awkward dut(.clk(clk), .rst(1'b0), .a(a), .write(write));
          task tick; begin #1 clk = 1; #1 clk = 0; end endtask
          initial begin
            #1 {show}
            a = 34; write = 1; tick; a = 2; write = 0; repeat (4) tick; {show}
            a = 239; repeat (4) tick; {show}
          end
        endmodule""")
    tools.run("iverilog", standard, "top.v", source.name, cwd=source.parent)
    lines = tools.run("vvp", "a.out", cwd=source.parent).stdout.splitlines()
    assert [list(map(int, line.split())) for line in lines] == [
        [0, 0, 0, 0, 0, 0, 9, 1, 4, 0],
        [7, 34, 34, 34, 200, 34, 34, 23, 8, 1],
        # Address 239 * 17 lies beyond the RAM, and its low three bits beyond the table.
        [244, 0, 0, 0, 0, 34, 34, 0, (4 + 2 * 239 - 3 + 1) % 256, 1],
    ]


def test_each_distinct_block_is_one_prefixed_module(text):
    assert re.findall(r"^module (\S+)\(", text, re.MULTILINE) == [
        "awkward",
        "awkward_awkward",
        "awkward_add_twice_0",
        "awkward_add_constant_1",
        "awkward_add_constant_0",
    ]
    assert text.count("  awkward_add_constant_0 ") == 2


def test_notes_stand_above_their_own_wires(text):
    assert re.findall(r"^  // (.*)\n  \w+ \[7:0\] (\w+)", text, re.MULTILINE) == [
        ("k.cl:3: ? *\\ /", "gr__e"),
        ("- verilator.cl:4: alias", "wire_"),
    ]


def test_unread_signals_survive_but_do_not_bind_synthesis(text):
    assert "assign probe_copy = " in text
    assert "keep" not in text


class Chain(wiring.Component):
    """Six registers in a row, of which the third is marked."""

    def __init__(self):
        super().__init__({"a": In(8), "y": Out(8)})

    def elaborate(self, platform):
        m, value = Module(), self.a
        for k in range(6):
            step = Signal(8, name=f"step{k}", reset_less=True, attrs={APART: 1} if k == 2 else {})
            m.d.sync += step.eq(value)
            value = step
        m.d.comb += self.y.eq(value)
        return m


def test_keep_covers_only_the_register_that_asks_for_it():
    kept = re.findall(r"keep.*\n  always.*\n((?:    .*\n)+)", emit(Chain(), "chain"))
    assert kept == ["    step2 <= step1;\n"]


def test_a_blank_ram_is_not_spelled_out(text):
    assert len(re.findall(r"words\[\d+\]", text)) == 0
    assert len(re.findall(r"table_\[\d+\] = ", text)) == len(TABLE)


def test_text_is_the_same_in_another_process_and_folder(text, tmp_path):
    (tmp_path / "moved.py").write_text(Path(__file__).read_text())
    result = subprocess.run(
        [sys.executable, "-c", "import moved; print(moved.awkward_text(), end='')"],
        cwd=tmp_path,
        env={**os.environ, "PYTHONHASHSEED": "12345"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert result.stdout == text


class Wires(wiring.Component):
    def __init__(self, payload, *, own_clock=False):
        self._own_clock = own_clock
        super().__init__({"i": In(stream.Signature(payload)), "o": Out(stream.Signature(payload))})

    def elaborate(self, platform):
        m = Module()
        if self._own_clock:
            m.domains.sync = ClockDomain()
        wiring.connect(m, wiring.flipped(self.i), wiring.flipped(self.o))
        return m


@pytest.mark.parametrize("own_clock", [False, True])
def test_only_a_top_without_a_clock_is_given_one(own_clock):
    header = re.search(r"module top\((.*?)\);", emit(Wires(0, own_clock=own_clock), "top"), re.S)
    expected = {"i__valid", "i__ready", "o__valid", "o__ready"}
    assert set(re.findall(r"\w+", header[1])) == expected | (set() if own_clock else {"clk", "rst"})


def test_layouts_as_arguments_are_compared_by_value():
    library = Library("top")
    blocks = [library.make(Wires, data.StructLayout({"x": bits})) for bits in (4, 4, 5)]
    assert list(library.modules) == ["top_wires_0", "top_wires_1"]
    assert blocks[0].i.payload.as_value() is not blocks[1].i.payload.as_value()
    for block in blocks:
        assert f"top_wires_{len(block.i.payload.x) - 4} " in emit(block, "top", library)


def test_a_stand_in_shows_plain_attributes_only():
    library = Library("top")
    block = library.make(AddConstant, 5)
    assert (block.latency, block.amount) == (1, 5)
    with pytest.raises(AttributeError, match="neither a port nor plain data"):
        _ = block.inner
    with pytest.raises(ValueError, match="top_add_constant_0 is not in the library"):
        emit(block, "top")


@pytest.mark.parametrize(
    ("text", "name"), [("saxpy", "saxpy"), ("2d-blur", "_2d_blur"), ("edge", "edge_"), ("", "_")]
)
def test_any_text_becomes_an_identifier_that_stays_as_it_is(text, name):
    assert identifier(text) == name
    assert identifier(name) == name


def test_logic_deeper_than_the_stack_leaves_the_process_as_it_was(tmp_path):
    limit = sys.getrecursionlimit()

    class Deep(wiring.Component):
        a: wiring.In(8)
        y: wiring.Out(8)

        def elaborate(self, platform):
            m, value = Module(), self.a
            for _ in range(limit):
                value = ~value
            m.d.comb += self.y.eq(value)
            return m

    def write(folder):
        (folder / "deep.v").write_text(emit(Deep(), "deep"))
        (folder / "process").write_text(str(os.getpid()))

    with_room(write, large=False)(tmp_path)
    assert "module deep(" in (tmp_path / "deep.v").read_text()
    assert int((tmp_path / "process").read_text()) != os.getpid()
    assert sys.getrecursionlimit() == limit

    def fail(folder):
        write(folder)
        raise OSError("no room")

    with pytest.raises(OSError, match="no room"):
        with_room(fail, large=True)(tmp_path)
