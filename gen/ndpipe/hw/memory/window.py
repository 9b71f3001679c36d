"""Lets a load that slides through memory, as a stencil's does, fetch each element once."""

from __future__ import annotations

import math
from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ndpipe.hw.fifo import Fifo, count
from ndpipe.hw.memory.footprint import Footprint
from ndpipe.hw.memory.logic import register, words


def outdated(m: Module, most: int, planned: Value, answers: Any, recent: int) -> Value:
    """Whether an answer leaves of one of the `recent` requests, which fetched part of a window."""
    inside, leaving = Signal(range(most + 1)), answers.valid & answers.ready
    count(m, inside, planned, leaving)
    return leaving & (inside <= recent)


class Window(wiring.Component):
    """Stands around a load. Takes and answers one request a cycle, and holds `capacity` at most.

    If a request is `slide` lanes on from the last, it keeps the lanes that they share, and only the
    others go to `fetch`. When those are all new ones they are moved to the lowest lanes, so that
    the load sees a plain stream. Any other request is fetched whole.

    An element is kept only while the request that fetched it is unanswered. A store that must
    follow that request waits for its answer, so none can fall between the two, and nothing is
    left over from an earlier launch. An `error` goes only to the request that did the fetching.

    Requests move as a whole with `fetch.ready`, which must not await `valid`.
    """

    STAGES = 3

    i: stream.Interface
    fetch: stream.Interface
    fetched: stream.Interface
    o: stream.Interface

    def __init__(self, footprint: Footprint, answer: Any, capacity: int) -> None:
        self._footprint, self._capacity = footprint, capacity
        self._shared = footprint.lanes - footprint.slide
        requests = stream.Signature(footprint.request(writes=False))
        answers = stream.Signature(answer)
        super().__init__(
            {"i": In(requests), "fetch": Out(requests), "fetched": In(answers), "o": Out(answers)}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        layout = data.StructLayout({"kept": self._shared, "moved": 1})
        # This is quicker than the load, so each plan is there before its data.
        m.submodules.plans = plans = Fifo(layout, self._capacity)
        self._ask(m, plans.i)
        self._answer(m, plans.o)
        return m

    def _ask(self, m: Module, plans: Any) -> None:
        size, slide, shared = self._footprint.size, self._footprint.slide, self._shared
        request = register(self.i.payload.shape(), "request")
        fetch = register(request.shape(), "fetch")
        expected, new_part = (register(len(request.address), n) for n in ("expected", "new_part"))
        valid, follows = Signal(), register(1, "follows")
        m.d.comb += self.i.ready.eq(self.fetch.ready & plans.ready)
        with m.If(self.i.valid & self.i.ready):
            m.d.sync += [
                request.eq(self.i.payload),
                follows.eq(self.i.payload.address == expected),
                expected.eq(self.i.payload.address + size * slide),
                new_part.eq(self.i.payload.address + size * shared),
            ]

        present, wanted = Signal(shared), Signal.like(request.enable)
        kept, moved = plans.payload.kept, plans.payload.moved
        m.d.comb += [
            plans.valid.eq(valid & self.i.ready),
            kept.eq(Mux(follows, present, 0)),
            wanted.eq(request.enable & ~Cat(kept, *[0] * slide)),
            moved.eq(~wanted[:shared].any()),
            self.fetch.payload.eq(fetch),
        ]
        with m.If(self.i.ready):
            m.d.sync += valid.eq(self.i.valid)
        with m.If(self.fetch.ready):
            m.d.sync += [
                self.fetch.valid.eq(plans.valid),
                fetch.address.eq(Mux(moved, new_part, request.address)),
                fetch.enable.eq(Mux(moved, wanted[shared:], wanted)),
            ]
        with m.If(outdated(m, self._capacity + 4, plans.valid, self.o, math.ceil(shared / slide))):
            m.d.sync += present.eq(0)
        with m.Elif(plans.valid):
            m.d.sync += present.eq((request.enable | kept)[slide:])

    def _answer(self, m: Module, plans: Any) -> None:
        footprint, shared = self._footprint, self._shared
        answer = register(self.o.payload.shape(), "answer")
        old = words(answer.data, 8 * footprint.size)[footprint.slide :]
        new = words(self.fetched.payload.data, 8 * footprint.size)
        low = (Mux(plans.payload.kept[k], old[k], new[k]) for k in range(shared))
        high = Mux(plans.payload.moved, Cat(new[: footprint.slide]), Cat(new[shared:]))
        m.d.comb += [
            self.fetched.ready.eq(self.o.ready | ~self.o.valid),
            plans.ready.eq(self.fetched.valid & self.fetched.ready),
            self.o.payload.eq(answer),
        ]
        with m.If(self.fetched.ready):
            m.d.sync += self.o.valid.eq(self.fetched.valid)
        with m.If(plans.ready):
            m.d.sync += [answer.eq(self.fetched.payload), answer.data.eq(Cat(*low, high))]
