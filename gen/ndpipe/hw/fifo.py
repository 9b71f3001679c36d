"""Queues between the parts of a pipeline."""

from __future__ import annotations

from typing import Any

from amaranth import Module, Mux, Shape, Signal, Value
from amaranth.lib import memory, stream, wiring
from amaranth.lib.wiring import In, Out

BLOCK_RAM_DEPTH = 64
"""A memory deeper than this costs fewer LUTs as a block RAM, unless it is very narrow."""
BLOCK_RAM_BITS = 2048


def storage_for(width: int, depth: int) -> str:
    """Where a memory of this shape belongs: `none`, `registers`, `lut_ram` or `block_ram`."""
    if width == 0 or depth == 0:
        return "none"
    if depth <= 2:
        return "registers"
    big = depth > BLOCK_RAM_DEPTH and width * depth >= BLOCK_RAM_BITS
    return "block_ram" if big else "lut_ram"


def ram_style(width: int, depth: int) -> dict[str, Any]:
    """The attributes that put a memory where `storage_for` says."""
    style = {"registers": "registers", "lut_ram": "distributed", "block_ram": "block"}
    storage = storage_for(width, depth)
    return {"ram_style": style[storage]} if storage in style else {}


def ram(width: int, depth: int) -> memory.Memory:
    """A memory whose user ignores any word that it reads while writing it."""
    attrs = {"no_rw_check": 1, **ram_style(width, depth)}
    return memory.Memory(shape=width, depth=depth, init=[], attrs=attrs)


def successor(index: Value, count: int) -> Value:
    """The next place in a ring of `count` places."""
    if count == 1 << len(index):
        return (index + 1)[: len(index)]
    return Mux(index == count - 1, 0, index + 1)[: len(index)]


def count(m: Module, level: Signal, up: Value, down: Value, step: int = 1) -> None:
    """Keeps `level` at `step` for each thing that has come in and not yet gone out."""
    with m.If(up != down):
        m.d.sync += level.eq(level + Mux(up, step, -step))


class Fifo(wiring.Component):
    """Holds `depth` entries in RAM and one more at its output.

    Takes and gives one entry a cycle from depth 2 up, and every other cycle at depth 1. An entry
    can leave two cycles after it enters. Every output comes from a register.
    """

    LATENCY = 2

    i: stream.Interface
    o: stream.Interface

    def __init__(self, shape: Any, depth: int) -> None:
        if depth < 1:
            raise ValueError(f"a FIFO holds at least one entry, not {depth}")
        self.depth = depth
        self._width = Shape.cast(shape).width
        super().__init__({"i": In(stream.Signature(shape)), "o": Out(stream.Signature(shape))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        level = Signal(range(self.depth + 1))
        stored, room = Signal(), Signal(init=1)
        push, fetch = Signal(), Signal()
        m.d.comb += [
            self.i.ready.eq(room),
            push.eq(self.i.valid & room),
            fetch.eq(stored & (self.o.ready | ~self.o.valid)),
        ]
        with m.If(push != fetch):
            m.d.sync += [
                level.eq(level + Mux(push, 1, -1)),
                stored.eq(push | (level != 1)),
                room.eq(fetch | (level != self.depth - 1)),
            ]
        m.d.sync += self.o.valid.eq(fetch | (self.o.valid & ~self.o.ready))
        if self._width:
            self._store(m, push, fetch)
        return m

    def _store(self, m: Module, push: Value, fetch: Value) -> None:
        m.submodules.ram = entries = ram(self._width, self.depth)
        write, read = entries.write_port(), entries.read_port()
        tail, head = Signal(range(self.depth)), Signal(range(self.depth))
        m.d.comb += [
            write.addr.eq(tail),
            write.data.eq(self.i.payload),
            write.en.eq(push),
            read.addr.eq(head),
            read.en.eq(fetch),
            Value.cast(self.o.payload).eq(read.data),
        ]
        with m.If(push):
            m.d.sync += tail.eq(successor(tail, self.depth))
        with m.If(fetch):
            m.d.sync += head.eq(successor(head, self.depth))


class ReservedFifo(wiring.Component):
    """A FIFO at the end of a pipeline that cannot stall.

    The writer raises `reserve` while `room` is set, as an entry starts down the pipeline, and
    `write` any number of cycles later. A place is free again the cycle after its entry leaves,
    so a depth of the pipeline's length plus `SLACK` is enough for one entry a cycle.
    """

    SLACK = Fifo.LATENCY + 2

    reserve: Signal
    room: Signal
    write: Signal
    data: Signal
    o: stream.Interface

    def __init__(self, width: int, depth: int) -> None:
        if depth < 1:
            raise ValueError(f"a FIFO holds at least one entry, not {depth}")
        self.depth = depth
        super().__init__(
            {
                "reserve": In(1),
                "room": Out(1, init=1),
                "write": In(1),
                "data": In(width),
                "o": Out(stream.Signature(width)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.queue = queue = Fifo(len(self.data), self.depth)
        m.d.comb += [queue.i.valid.eq(self.write), queue.i.payload.eq(self.data)]
        wiring.connect(m, queue.o, wiring.flipped(self.o))
        reserved = Signal(range(self.depth + 1))
        leaving = self.o.valid & self.o.ready
        with m.If(self.reserve != leaving):
            m.d.sync += [
                reserved.eq(reserved + Mux(self.reserve, 1, -1)),
                self.room.eq(leaving | (reserved != self.depth - 1)),
            ]
        return m
