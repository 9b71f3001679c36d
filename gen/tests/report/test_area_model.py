"""The technology model behind the area estimate, on circuits small enough to count."""

import random
from collections import Counter

import pytest
from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import memory, wiring
from amaranth.lib.wiring import In, Out

from ndpipe import synth
from ndpipe.hw.fifo import Fifo
from ndpipe.report.area import estimate
from ndpipe.target import FAMILIES
from ndpipe.verilog import Library, Tag, emit, tagged


class Circuit(wiring.Component):
    """`body(m, i)` gives the output's bits."""

    def __init__(self, body, inputs=128, outputs=128):
        self._body = body
        super().__init__({"i": In(inputs), "o": Out(outputs)})

    def elaborate(self, platform):
        m = Module()
        m.d.comb += self.o.eq(self._body(m, self.i))
        return m


@pytest.fixture
def library():
    return Library("top")


@pytest.fixture
def measure(library, tmp_path):
    def measure(body, **widths):
        verilog = emit(Circuit(body, **widths), "top", library, tmp_path / "outlines.zip")
        return estimate(tmp_path / "outlines.zip", "top", {"k": "k.cl"}, FAMILIES["ecp5"]), verilog

    return measure


@pytest.fixture
def used(measure):
    return lambda body: {name: n for name, n in measure(body)[0]["total"].items() if n}


def registered(m, value, enable=1):
    held = Signal(len(value), reset_less=True)
    with m.If(enable):
        m.d.sync += held.eq(value)
    return held


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (lambda m, i: i[:4].all(), {"luts": 1}),
        (lambda m, i: i[:16].xor(), {"luts": 5}),
        (lambda m, i: Mux(i[0], i[1:9], i[9:17]), {"luts": 8}),
        (lambda m, i: (i[:32] + i[32:64])[:32], {"luts": 32}),
        (lambda m, i: (i[:32] + i[32:64])[:8], {"luts": 8}),
        (lambda m, i: registered(m, i[:8], i[8]), {"flip_flops": 8}),
        (lambda m, i: registered(m, Mux(i[8], 0, i[:8])), {"flip_flops": 8}),
        (lambda m, i: registered(m, i[:8].replicate(4)), {"flip_flops": 8}),
        (lambda m, i: i[:18] * i[18:36], {"dsps": 1}),
        (lambda m, i: i[:18].as_signed() * i[18:36].as_signed(), {"dsps": 1}),
        (lambda m, i: Cat(i[:5], 1) * Cat(i[5:10], 1), {"dsps": 1}),
        (lambda m, i: i[:18] * 8, {}),
    ],
)
def test_one_operation_costs_what_can_be_counted(used, body, expected):
    assert used(body) == expected


def product(m, i):
    return registered(m, i[:16] * i[16:32])


def test_a_block_costs_what_its_instance_uses(used, library):
    def using(*factors, bits=32):
        def body(m, i):
            blocks = [library.make(Circuit, product) for _ in factors]
            for block, factor in zip(blocks, factors, strict=True):
                m.submodules += block
                m.d.comb += block.i.eq(Cat(i[:16], factor(i)))
            return Cat(block.o[:bits] for block in blocks)

        return used(body)

    assert using(lambda i: i[16:], lambda i: i[32:]) == {"dsps": 2, "flip_flops": 64}
    assert using(lambda i: i[16:], lambda i: i[16:])["dsps"] == 1
    assert using(lambda i: i[16:], bits=8) == {"dsps": 1, "flip_flops": 8}
    assert using(lambda i: i[16:], bits=0) == {}
    assert using(lambda i: 0) == {}


@pytest.mark.parametrize(("written", "read", "blocks"), [(36, 108, 3), (108, 36, 1)])
def test_a_queue_has_ram_for_constant_bits_but_not_for_unread_ones(
    measure, library, written, read, blocks
):
    def body(m, i):
        m.submodules.queue = queue = library.make(Fifo, 108, 512)
        m.d.comb += [queue.i.payload.eq(i[:written]), Cat(queue.i.valid, queue.o.ready).eq(i[120:])]
        return queue.o.payload[:read]

    area, verilog = measure(body)
    real = synth.synthesize(verilog, "top", "ecp5")
    assert area["total"]["block_rams"] == real["block_rams"] == blocks


def test_logic_is_charged_to_the_first_tagged_signal_that_it_feeds(measure):
    def body(m, i):
        first, second = Signal(16), Signal(8)
        tagged(second, Tag("logic", "second", "other.h", 2, "k"))
        tagged(first, Tag("logic", "first", "k.cl", 1, "k"))
        m.d.comb += [second.eq(first[:8] + i[32:40]), first.eq(i[:16] + i[16:32])]
        return Cat(first, registered(m, second))

    nothing = {"flip_flops": 0, "block_rams": 0, "dsps": 0}
    shell, *parts = measure(body)[0]["parts"]
    assert (shell["kernel"], shell["line"], shell["flip_flops"]) == (None, None, 8)
    assert [(p["owner"], p["line"], p.get("file")) for p in parts] == [
        ("first", 1, None),
        ("second", 2, "other.h"),
    ]
    assert all(part.items() >= nothing.items() and part["luts"] for part in parts)


def test_tags_leave_the_verilog_alone(measure):
    def verilog(mark):
        def body(m, i):
            m.submodules.inner = inner = mark(Circuit(product))
            m.d.comb += inner.i.eq(mark(registered(m, i)))
            return inner.o

        return measure(body)[1]

    assert verilog(lambda part: tagged(part, Tag("logic", "x"))) == verilog(lambda part: part)


SHAPES = [
    # width, depth, write enables, ram_style
    (36, 512, 1, "block"),
    (37, 512, 1, "block"),
    (45, 1536, 1, "block"),
    (64, 600, 1, "block"),
    (3, 9000, 1, "block"),
    (32, 4096, 4, "block"),
    (64, 128, 8, "block"),
    (9, 40, 1, "distributed"),
    (16, 1024, 1, None),
    (8, 32, 1, None),
    (40, 256, 0, None),
    (12, 32, 0, None),
]


def memories(m, i):
    words, rng = [], random.Random(0)
    for number, (width, depth, lanes, style) in enumerate(SHAPES):
        init = [] if lanes else [rng.getrandbits(width) for _ in range(depth)]
        attrs = {"no_rw_check": 1} | ({"ram_style": style} if style else {})
        ram = memory.Memory(shape=width, depth=depth, init=init, attrs=attrs)
        m.submodules[f"ram{number}"] = tagged(ram, Tag("memory", f"ram{number}"))
        if lanes:
            write = ram.write_port(granularity=width // lanes)
            m.d.comb += [write.addr.eq(i), write.en.eq(i[16:]), write.data.eq(i[64:])]
        read = ram.read_port()
        m.d.comb += read.addr.eq(i[32:])
        words.append(read.data)
    return Cat(words)


def test_each_shape_of_memory_takes_the_blocks_that_yosys_gives_it(measure):
    area, verilog = measure(memories, outputs=sum(width for width, *_ in SHAPES))
    cells = synth.cells(verilog, "top", "ecp5")
    blocks = synth.TARGETS["ecp5"].block_rams
    real = Counter(cell.name.split(".")[0] for cell in cells if cell.type in blocks)
    assert {p["owner"]: p["block_rams"] for p in area["parts"] if p["block_rams"]} == real
    assert len(real) == 9
