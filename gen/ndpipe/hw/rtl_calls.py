"""A user's Verilog module, in the shape of an operator or of a variable-latency unit."""

from __future__ import annotations

from itertools import accumulate
from typing import Any

from amaranth import Cat, ClockSignal, Const, Instance, Module, ResetSignal, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ndpipe.hw.fifo import Fifo
from ndpipe.rtl import SIGNALS, RtlFunction


def _instance(function: RtlFunction, arguments: Value, result: Value, **wires: Value) -> Instance:
    """`arguments` are side by side. A control input that `wires` lacks is held high."""
    wires = {"clock": ClockSignal(), "resetn": ~ResetSignal(), **wires}
    pins: list[Any] = [("p", name, value) for name, value in function.parameters]
    for port in function.controls:
        if SIGNALS[port.role] == "input":
            pins.append(("i", port.name, wires.get(port.role, Const(1))))
        else:
            pins.append(("o", port.name, wires.get(port.role, Signal(name=port.role))))
    starts = accumulate((port.width for port in function.inputs), initial=0)
    for port, start in zip(function.inputs, starts, strict=False):
        pins.append(("i", port.name, arguments[start : start + port.width]))
    return Instance(function.module, *pins, ("o", function.output.name, result))


def _argument_bits(function: RtlFunction) -> int:
    return sum(port.width for port in function.inputs)


class RtlOperator(wiring.Component):
    """A stall-free module that computes in every cycle. Its result goes into a register."""

    a: Signal
    y: Signal
    operands, results = ("a",), ("y",)

    def __init__(self, function: RtlFunction) -> None:
        self._function = function
        self.latency = function.latency + 1
        super().__init__({"a": In(_argument_bits(function)), "y": Out(function.output.width)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        result, held = Signal.like(self.y), Signal(len(self.y), reset_less=True)
        m.submodules.module = _instance(self._function, self.a, result)
        m.d.sync += held.eq(result)
        m.d.comb += self.y.eq(held)
        return m


class RtlUnit(wiring.Component):
    """Gives a module the enabled requests only, and answers all requests in order.

    Every request has room for its answer before it is taken, so the module is never stalled.
    """

    i: stream.Interface
    o: stream.Interface

    def __init__(self, function: RtlFunction) -> None:
        self._function = function
        self.latency = function.latency + Fifo.LATENCY
        self.capacity = max(function.latency, function.capacity) + 2 * Fifo.LATENCY
        request = data.StructLayout({"enable": 1, "arguments": _argument_bits(function)})
        super().__init__(
            {"i": In(stream.Signature(request)), "o": Out(stream.Signature(function.output.width))}
        )

    def elaborate(self, platform: object) -> Module:
        m, function, request = Module(), self._function, self.i.payload
        m.submodules.enables = enables = Fifo(1, self.capacity)
        m.submodules.results = results = Fifo(function.output.width, self.capacity)
        offered, accepts = Signal(), Signal(init=1)
        handshake = {"oready": accepts, "ovalid": results.i.valid}
        if function.stall_free:  # Such a module need not drive its handshake.
            handshake, inside = {}, Signal(function.latency)
            m.d.sync += inside.eq(Cat(offered, inside))
            m.d.comb += results.i.valid.eq(Cat(offered, inside)[-1])
        m.submodules.module = _instance(
            function, request.arguments, results.i.payload, ivalid=offered, **handshake
        )
        wanted = enables.o.payload
        m.d.comb += [
            offered.eq(self.i.valid & request.enable & enables.i.ready),
            self.i.ready.eq(enables.i.ready & (accepts | ~request.enable)),
            enables.i.valid.eq(self.i.valid & self.i.ready),
            enables.i.payload.eq(request.enable),
            self.o.valid.eq(enables.o.valid & (results.o.valid | ~wanted)),
            self.o.payload.eq(results.o.payload & wanted.replicate(function.output.width)),
            enables.o.ready.eq(self.o.valid & self.o.ready),
            results.o.ready.eq(self.o.valid & self.o.ready & wanted),
        ]
        return m
