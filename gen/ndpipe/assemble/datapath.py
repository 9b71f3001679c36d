"""The values of one cluster: the logic that makes them, and the registers that delay them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence

from amaranth import Cat, Const, Module, Mux, Signal, Value

from ndpipe.assemble import owners
from ndpipe.assemble.context import Context, attach, label
from ndpipe.hw.delay import Delay, worth_ram
from ndpipe.ir import (
    Add,
    And,
    Concat,
    Constant,
    Divide,
    Equal,
    Input,
    Op,
    Or,
    Select,
    ShiftLeft,
    ShiftRight,
    SignedLess,
    SignedShiftRight,
    SignExtend,
    Slice,
    Sub,
    UnsignedLess,
    Xor,
)
from ndpipe.schedule.blocks import invariant_operator_for, operator_for
from ndpipe.verilog import tagged


def _shift_left(a: Value, distance: Value) -> Value:
    """Amaranth's `<<` widens by the longest distance, so it gets only the bits that can matter."""
    useful = (len(a) - 1).bit_length()
    shifted = (a << distance[:useful])[: len(a)]
    return Mux(distance[useful:].any(), 0, shifted) if len(distance) > useful else shifted


_LOGIC: dict[type[Op], Callable[..., Value]] = {
    Add: operator.add,
    Sub: operator.sub,
    And: operator.and_,
    Or: operator.or_,
    Xor: operator.xor,
    Equal: operator.eq,
    UnsignedLess: operator.lt,
    SignedLess: lambda a, b: a.as_signed() < b.as_signed(),
    Select: Mux,
    ShiftRight: operator.rshift,
    SignedShiftRight: lambda a, distance: a.as_signed() >> distance,
    ShiftLeft: _shift_left,
}


class Datapath:
    """Nothing in a cluster ever stalls, so its registers have neither enable nor reset."""

    _operator_for = staticmethod(operator_for)

    def __init__(self, context: Context, m: Module) -> None:
        self.context = context
        self.m = m
        self._origins: dict[Op, tuple[int, Value]] = {}
        self._taps: dict[tuple[Op, int, int], dict[int, Value]] = {}

    def define(self, op: Op, stage: int, value: Value) -> None:
        self._origins[op] = stage, value

    def compute(self, op: Op, stage: int) -> None:
        args, schedule = self.args(op, stage), self.context.schedule
        block = self._operator_for(op, schedule.options, schedule.spread)
        if block is None:
            value, latency = _LOGIC[type(op)](*args)[: op.width], 0
        else:
            unit = attach(self.m, label(op), self.context.make(block))
            for port, arg, operand in zip("abc", op.args, args, strict=False):
                relayed = self.context.relays.operand(self.m, op, arg, operand)
                self.m.d.comb += getattr(unit, port).eq(relayed)
            value = Cat(unit.quotient, unit.remainder) if isinstance(op, Divide) else unit.y
            latency = unit.latency
        self.define(op, stage + latency, self.context.wire(self.m, op, value))

    def args(self, op: Op, stage: int) -> Sequence[Value]:
        return [self.at(arg, stage) for arg in op.args]

    def at(self, op: Op, stage: int) -> Value:
        """The value of `op` for the item that is in `stage`."""
        match op:
            case Constant():
                return Const(op.value, op.width)
            case Slice():
                return self.bits(op.x, op.start, op.width, stage)
            case Concat():
                return Cat(self.args(op, stage))
            case SignExtend():
                narrow = self.at(op.x, stage)
                return Cat(narrow, narrow[-1].replicate(op.width - len(narrow)))
            case _:
                return self.bits(op, 0, op.width, stage)

    def bits(self, op: Op, start: int, width: int, stage: int) -> Value:
        if op not in self._origins:
            return self.context.invariant[op][start : start + width]
        if op.width > width > op.width // 2:
            return self.bits(op, 0, op.width, stage)[start : start + width]
        home, whole = self._origins[op]
        taps = self._taps.setdefault((op, start, width), {home: whole[start : start + width]})
        if stage not in taps:
            nearest = max(tap for tap in taps if tap < stage)
            self._delay(op, taps, nearest, stage)
        return taps[stage]

    def _delay(self, op: Op, taps: dict[int, Value], start: int, end: int) -> None:
        value, cycles = taps[start], end - start
        width = len(value)
        if worth_ram(width, cycles):
            line = attach(
                self.m,
                f"{label(op)}delay",
                self.context.library.make(Delay, width, cycles),
                owners.of_delay(op),
            )
            self.m.d.comb += line.a.eq(value)
            taps[end] = line.y
            return
        chain = Signal(width * cycles, name=f"{label(op)}_to_stage{end}", reset_less=True)
        tagged(chain, owners.of_delay(op))
        self.m.d.sync += chain.eq(Cat(value, chain))
        taps |= {start + k + 1: chain[k * width : (k + 1) * width] for k in range(cycles)}


class InvariantDatapath(Datapath):
    """For values that hold still through a launch: one register serves every later stage."""

    _operator_for = staticmethod(invariant_operator_for)

    def _delay(self, op: Op, taps: dict[int, Value], start: int, end: int) -> None:
        if len(taps) == 1 and not isinstance(op, Input):
            super()._delay(op, taps, start, start + 1)
        taps[end] = taps[max(taps)]
