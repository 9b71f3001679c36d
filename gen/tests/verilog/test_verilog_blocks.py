"""Blocks whose Verilog is kept between designs, and the quick way to Amaranth's netlist."""

import re
from dataclasses import dataclass

import pytest
from amaranth.hdl import Cat, Const, Instance, Module, Signal, _ir, _nir, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ndpipe import tools
from ndpipe.hw import operators
from ndpipe.hw.control import Field, Window
from ndpipe.hw.delay import Delay
from ndpipe.hw.fifo import Fifo
from ndpipe.hw.memory import Bus, Store
from ndpipe.verilog import Library, emit, netlist, rtlil
from ndpipe.verilog.keys import block_key

BLOCKS = {
    "store": lambda make: make(Store, Bus(64, 32), size=4, alignment=1),
    "add": lambda make: make(operators.FloatAdd, operators.SINGLE, subnormals=True),
    "multiply": lambda make: make(operators.Multiply, 24, 20, 44, a_signed=True, b_signed=False),
    "window": lambda make: make(Window, (Field("x", 0x50, 40),)),
}


class Body(wiring.Component):
    """`fill(m, a, y)` gives it its logic."""

    def __init__(self, fill):
        self._fill = fill
        super().__init__({"a": In(8), "y": Out(8)})

    def elaborate(self, platform):
        m = Module()
        self._fill(m, self.a, self.y)
        return m


def design(name, *blocks):
    library = Library(name)

    def fill(m, a, y):
        m.submodules += [BLOCKS[block](library.make) for block in blocks]

    return emit(Body(fill), name, library)


def test_the_text_does_not_depend_on_what_the_cache_holds(tmp_path, monkeypatch):
    monkeypatch.setenv("NDPIPE_CACHE", str(tmp_path / "cold"))
    cold = design("k", "store", "add")
    monkeypatch.setenv("NDPIPE_CACHE", str(tmp_path / "warm"))
    design("other", "add", "window", "store")
    programs, run = [], tools.run
    monkeypatch.setattr(tools, "run", lambda *a, **k: programs.append(a[0]) or run(*a, **k))
    assert design("k", "store", "add") == cold
    assert programs == ["yosys"], "only the top is converted again"
    modules = re.findall(r"^module (\w+)", cold, re.MULTILINE)
    assert {"k_store_0", "k_store_0_builder", "k_float_add_0"} <= set(modules)
    assert set(re.findall(r"^  (\w+) \w+ \($", cold, re.MULTILINE)) == set(modules) - {"k"}


def test_a_kept_submodule_gives_way_to_one_of_the_design():
    library = Library("k")

    def fill(m, a, y):
        m.submodules.store_0_builder = Delay(8, 2)
        m.submodules.unit = BLOCKS["store"](library.make)

    modules = re.findall(r"^module (\w+)", emit(Body(fill), "k", library), re.MULTILINE)
    assert modules[:3] == ["k", "k_store_0_builder", "k_store_0"]
    assert any(re.fullmatch(r"k_store_0_builder_n\d+", name) for name in modules)


def test_arguments_that_differ_have_different_keys():
    values = [None, 1, True, "1", b"1", (1,), [1], ((1,),), (1, 1), "1, 1", {1: 1}, frozenset([1])]
    values += [range(1), signed(1), 1 << 20000, Bus(64, 32), Bus(32, 64), Fifo, Delay]
    values += [operators.SINGLE, operators.DOUBLE, data.ArrayLayout(1, 2), data.ArrayLayout(2, 1)]
    for members in ({"x": 1, "y": 2}, {"y": 2, "x": 1}, {"x": signed(1), "y": 2}):
        values += [data.StructLayout(members), data.UnionLayout(members)]
    keys = [block_key(Fifo, [value], {}) for value in values]
    keys += [block_key(Delay, [1], {}), block_key(Fifo, [], {"depth": 1})]
    assert None not in keys and len(set(keys)) == len(keys)
    assert block_key(Fifo, [Bus(64, 32)], {}) in keys


@dataclass(frozen=True)
class Foreign:
    bits: int


class Number(int):
    pass


@pytest.mark.parametrize(
    "value",
    [object(), Foreign(1), Number(1), lambda: 1, Library("k"), Const(1), Bus(64, 32).__eq__, Body],
    ids=lambda value: type(value).__name__,
)
def test_what_no_text_can_stand_for_has_no_key(value):
    assert block_key(Fifo, [(1, [value])], {}) is None
    assert block_key(Fifo, [], {"depth": data.StructLayout({"x": 1}), "more": value}) is None
    assert block_key(value, [], {}) is None


@pytest.mark.parametrize("block", BLOCKS)
def test_the_netlist_is_amaranths_own(block):
    prepared = rtlil._prepare(BLOCKS[block](lambda kind, *a, **k: kind(*a, **k)), "top")
    quick = netlist.build_netlist(prepared)
    plain = _ir.build_netlist(prepared)
    assert repr(quick) == repr(plain)
    assert list(quick.signals.values()) == list(plain.signals.values())


def assigning(expression):
    """The fill of a `Body` whose output is `expression(a, y)`."""

    def fill(m, a, y):
        m.d.comb += y.eq(expression(a, y))

    return fill


def ring_of_wires(m, a, y):
    other = Signal(8)
    m.d.comb += [y.eq(other), other.eq(y)]


def two_drivers(m, a, y):
    m.submodules.one = Instance("one", o_y=y)
    m.d.comb += y[3].eq(a[0])


@pytest.mark.parametrize(
    ("fill", "error"),
    [
        (ring_of_wires, _nir.CombinationalCycle),
        (assigning(lambda a, y: (y ^ a) + 1), _nir.CombinationalCycle),
        (assigning(lambda a, y: Cat(y[7], y) & a), _nir.CombinationalCycle),
        (two_drivers, _ir.DriverConflict),
    ],
)
def test_amaranths_checks_still_hold(fill, error):
    with pytest.raises(error):
        emit(Body(fill), "top")


def test_a_word_may_depend_on_itself_if_no_bit_does():
    assert " & a;" in emit(Body(assigning(lambda a, y: Cat(1, y[:7]) & a)), "top")


def test_an_expression_is_one_piece_of_logic_however_often_it_is_used():
    text = emit(Body(assigning(lambda a, y: (a >> a[:3])[::-1])), "top")
    assert text.count(">>") == 1


def test_a_modules_registers_share_one_process():
    def fill(m, a, y):
        first, second = Signal(8, name="first"), Signal(8, name="second")
        m.d.sync += [first.eq(a), second.eq(first), y.eq(second)]

    [body] = re.findall(r"always @\(posedge clk\)(.*?)\n  end\n", emit(Body(fill), "top"), re.S)
    assert sorted(re.findall(r"(\w+) <= ", body)) == ["first", "second", "y"]
