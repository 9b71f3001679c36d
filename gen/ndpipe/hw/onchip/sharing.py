"""How sites take turns at the ports that they share."""

from __future__ import annotations

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value

from ndpipe.hw.fifo import Fifo, ReservedFifo
from ndpipe.hw.onchip.updates import Updater

_STAGES = 2  # a request is held until it wins its port, then spends a cycle in the RAM

SHARED_LATENCY = _STAGES + Fifo.LATENCY
"""Cycles from `i` to `o` of an arbitrated site, when nothing is in its way."""

SHARED_CAPACITY = _STAGES + ReservedFifo.SLACK
"""The most requests that an arbitrated site holds between `i` and `o`."""

ATOMIC_LATENCY = SHARED_LATENCY + Updater.DELAY - 1
ATOMIC_CAPACITY = SHARED_CAPACITY + Updater.DELAY - 1


class Contender:
    """The streams of an arbitrated site, which holds one request until a port serves it.

    A request is taken only when there is room for its answer, so a stalled `o` holds no port.
    """

    def __init__(self, m: Module, name: str, site: Any) -> None:
        self._m, self._name, self._site = m, name, site
        self._advance = Signal(name=f"{name}_advance")
        self._taken = site.i.valid & site.i.ready
        self._held = self.hold("held", self._taken, reset_less=False)
        self._refusals: list[Value] = []

    def hold(self, role: str, value: Value, *, reset_less: bool = True) -> Signal:
        """`value`, as it was when the waiting request came in."""
        kept = Signal(len(value), name=f"{self._name}_{role}", reset_less=reset_less)
        self._m.d.sync += kept.eq(Mux(self._advance, value, kept))
        return kept

    def request(self, role: str, wanted: Value) -> Signal:
        """Set while the waiting request needs a port, given whether the incoming one will."""
        needs = self._taken & self._site.i.payload.enable.any() & wanted
        return self.hold(f"wants_{role}", needs, reset_less=False)

    def hear(self, request: Value, grant: Value) -> None:
        self._refusals.append(request & ~grant)

    def answer(self, data: Value, delay: int = 1) -> None:
        """Completes the site, once every port has been heard. `data` follows a grant by `delay`."""
        m = self._m
        answers = ReservedFifo(len(data), SHARED_CAPACITY + delay - 1)
        m.submodules[f"{self._name}_answers"] = answers
        m.d.comb += [
            self._advance.eq(~Cat(*self._refusals).any()),
            self._site.i.ready.eq(self._advance & answers.room),
            answers.reserve.eq(self._taken),
            answers.data.eq(data),
            self._site.o.valid.eq(answers.o.valid),
            self._site.o.payload.eq(answers.o.payload),
            answers.o.ready.eq(self._site.o.ready),
        ]
        served = Signal(delay, name=f"{self._name}_served")
        m.d.sync += served.eq(Cat(self._held & self._advance, served))
        m.d.comb += answers.write.eq(served[-1])
