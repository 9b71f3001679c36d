"""Lets a stencil of a few words run on a load of single words."""

from __future__ import annotations

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from ndpipe.hw.memory.footprint import Footprint
from ndpipe.hw.memory.logic import register
from ndpipe.hw.memory.window import outdated

_COUNTED_BITS = 10
"""A carry out of this many bits of an element's number is taken for a jump, to save comparing."""


class SerialWindow(wiring.Component):
    """A `Window` that slides by one aligned element, and fetches one element at a time.

    So it is only a shift register, but a request that does not follow the last takes a cycle for
    each of its lanes. `note` marks the last fetch of a request, and comes back with it.
    """

    STAGES = 3

    i: stream.Interface
    fetch: stream.Interface
    note: Signal
    fetched: stream.Interface
    o: stream.Interface

    def __init__(self, footprint: Footprint, answer: Any, capacity: int) -> None:
        self._footprint, self._capacity = footprint, capacity
        fetch = {"address": footprint.bus.address_bits, "enable": 1}
        fetched = {**answer.members, "data": 8 * footprint.size, "note": 1}
        super().__init__(
            {
                "i": In(stream.Signature(footprint.request(writes=False))),
                "fetch": Out(stream.Signature(data.StructLayout(fetch))),
                "note": Out(1),
                "fetched": In(stream.Signature(data.StructLayout(fetched))),
                "o": Out(stream.Signature(answer)),
            }
        )

    @staticmethod
    def suits(footprint: Footprint) -> bool:
        return footprint.slide == 1 and footprint.size == footprint.pitch

    def elaborate(self, platform: object) -> Module:
        m = Module()
        self._ask(m)
        self._answer(m)
        return m

    def _ask(self, m: Module) -> None:
        lanes, low = self._footprint.lanes, exact_log2(self._footprint.size)
        incoming, valid, follows = self.i.payload.address[low:], Signal(), register(1, "follows")
        first, enable = register(len(incoming), "first"), register(lanes, "enable")
        # `left` has a bit for each lane still to fetch, and `wanted` their enables.
        left, wanted = Signal(lanes - 1), register(lanes, "wanted")
        element, present = register(len(incoming), "element"), Signal(lanes - 1)
        free = self.fetch.ready | ~self.fetch.valid
        starting, slides = Signal(), Signal()
        m.d.comb += [
            self.i.ready.eq(free & self.note),
            starting.eq(self.i.ready & valid),
            slides.eq(follows & present.any() & ~(enable[:-1] & ~present).any()),
            self.note.eq(~left[0]),
            self.fetch.payload.address.eq(element.shift_left(low)),
            self.fetch.payload.enable.eq(wanted[0]),
        ]
        with m.If(self.i.valid & self.i.ready):
            m.d.sync += [first.eq(incoming), enable.eq(_without_gaps(self.i.payload.enable))]
            m.d.sync += follows.eq(_is_next(first, incoming))
        with m.If(self.i.ready):
            m.d.sync += [valid.eq(self.i.valid), self.fetch.valid.eq(valid)]
        with m.If(starting):
            m.d.sync += [
                element.eq(Mux(slides, element + 1, first)),
                wanted.eq(Mux(slides, enable[-1], enable)),
                left.eq(Mux(slides | ~enable.any(), 0, -1)),
                present.eq((enable | Mux(slides, present, 0))[1:]),
            ]
        with m.Elif(free & ~self.note):
            m.d.sync += [element.eq(element + 1), wanted.eq(wanted[1:]), left.eq(left[1:])]
        with m.If(outdated(m, self._capacity, starting, self.o, lanes - 1)):
            m.d.sync += present.eq(0)

    def _answer(self, m: Module) -> None:
        answer, new = register(self.o.payload.shape(), "answer"), self.fetched.payload
        m.d.comb += [self.fetched.ready.eq(self.o.ready | ~self.o.valid), self.o.payload.eq(answer)]
        with m.If(self.fetched.ready):
            m.d.sync += self.o.valid.eq(self.fetched.valid & new.note)
        with m.If(self.fetched.valid & self.fetched.ready):
            m.d.sync += answer.data.eq(Cat(answer.data[len(new.data) :], new.data))
            if "error" in answer.shape().members:
                within = Signal()
                m.d.sync += [
                    within.eq(~new.note),
                    answer.error.eq(new.error | within & answer.error),
                ]


def _without_gaps(enable: Value) -> Value:
    """The middle of `a[i - 2] + a[i + 2]` is fetched too, since the next requests will want it."""
    return Cat(enable[: lane + 1].any() & enable[lane:].any() for lane in range(len(enable)))


def _is_next(a: Value, b: Value) -> Value:
    """Whether b is a + 1, with no adder: a bit differs just where the one below has carried."""
    low_a, low_b = a[:_COUNTED_BITS], b[:_COUNTED_BITS]
    carries = Cat(1, low_a & ~low_b)
    return (Cat(low_a ^ low_b, 0) == carries) & (a[_COUNTED_BITS:] == b[_COUNTED_BITS:])
