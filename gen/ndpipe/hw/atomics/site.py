"""The unit that serves one global atomic in a kernel."""

from __future__ import annotations

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ndpipe.hw.atomics.engine import AtomicEngine
from ndpipe.hw.atomics.operation import Atomic
from ndpipe.hw.atomics.port import AtomicPort
from ndpipe.hw.atomics.register import RegisterEngine
from ndpipe.hw.fifo import Fifo
from ndpipe.hw.levels import Level
from ndpipe.hw.memory import Bus
from ndpipe.hw.skid import SkidBuffer

_IN_FLIGHT = 2 * AtomicEngine.CAPACITY


class AtomicSite(wiring.Component):
    """Hands its enabled requests to an `AtomicEngine`, and answers all in order, one a cycle.

    `o` gives the old value: as soon as it is known, or if `acknowledged`, once any load would see
    the new one. A disabled request gets 0. `idle` is set when all requests are complete.
    """

    i: stream.Interface
    o: stream.Interface
    port: Any
    idle: Signal

    def __init__(self, bus: Bus, atomic: Atomic, *, acknowledged: bool = False) -> None:
        self._atomic, self._acknowledged = atomic, acknowledged
        engine = AtomicEngine.COMPLETION_LATENCY if acknowledged else AtomicEngine.ANSWER_LATENCY
        engine += bus.latency * (1 + acknowledged)
        queue = Fifo.latency_for(0 if acknowledged else atomic.bits, _IN_FLIGHT)
        self.capacity = _IN_FLIGHT + 1 + SkidBuffer.CAPACITY
        self.latency = 2 * SkidBuffer.LATENCY + engine + queue
        request = {"address": bus.address_bits, "enable": 1, "data": atomic.operand_bits}
        super().__init__(
            {
                "i": In(stream.Signature(data.StructLayout(request))),
                "o": Out(stream.Signature(data.StructLayout({"data": atomic.bits}))),
                "port": Out(AtomicPort(bus)),
                "idle": Out(1, init=1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        request, port = self.i.payload, self.port
        m.submodules.waiting = waiting = SkidBuffer(request.shape())
        m.submodules.enables = enables = Fifo(1, _IN_FLIGHT)
        asking = Signal()
        m.d.comb += [
            self.i.ready.eq(waiting.i.ready & enables.i.ready),
            enables.i.valid.eq(self.i.valid & self.i.ready),
            enables.i.payload.eq(request.enable),
            asking.eq(enables.i.valid & request.enable),
            waiting.i.valid.eq(asking),
            waiting.i.payload.eq(request),
            port.requests.valid.eq(waiting.o.valid),
            port.requests.payload.address.eq(waiting.o.payload.address),
            port.requests.payload.operand.eq(waiting.o.payload.data),
            waiting.o.ready.eq(port.requests.ready),
        ]
        most = SkidBuffer.CAPACITY + max(AtomicEngine.CAPACITY, RegisterEngine.CAPACITY) + 1
        incomplete = Level(m, "incomplete", most, asking, port.completed).at_least(1)
        m.d.sync += self.idle.eq(~asking & ~incomplete)
        self._answer(m, enables.o)
        return m

    def _answer(self, m: Module, enables: Any) -> None:
        """These queues hold no more than `enables` does, so they always have room."""
        m.submodules.values = values = Fifo(self._atomic.bits, _IN_FLIGHT)
        m.submodules.answers = answers = SkidBuffer(self.o.payload.shape())
        wiring.connect(m, answers.o, wiring.flipped(self.o))
        taken = answers.i.valid & answers.i.ready
        m.d.comb += [
            values.i.valid.eq(self.port.answered),
            values.i.payload.eq(self.port.old),
            values.o.ready.eq(taken & enables.payload),
            enables.ready.eq(taken),
            answers.i.payload.data.eq(Mux(enables.payload, values.o.payload, 0)),
        ]
        due = values.o.valid
        if self._acknowledged:
            m.submodules.completions = completions = Fifo(0, _IN_FLIGHT)
            m.d.comb += completions.i.valid.eq(self.port.completed)
            m.d.comb += completions.o.ready.eq(values.o.ready)
            due &= completions.o.valid
        m.d.comb += answers.i.valid.eq(enables.valid & (due | ~enables.payload))
