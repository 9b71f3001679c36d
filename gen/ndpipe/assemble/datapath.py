"""The values of one cluster: the logic that makes them, and the registers that delay them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value

from ndpipe.assemble import owners
from ndpipe.assemble.context import Context, attach, label
from ndpipe.assemble.multiplexers import Multiplexers
from ndpipe.hw.cadence import Cadence
from ndpipe.hw.delay import Delay, worth_ram
from ndpipe.ir import (
    Add,
    And,
    Concat,
    Constant,
    Equal,
    Input,
    Mul,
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
from ndpipe.ir.bits import sources
from ndpipe.schedule.blocks import factors_of, operator_for
from ndpipe.schedule.model import Pipeline, SharedOperator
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
    # With the signs inverted it is a carry out, where a signed `<` also takes the overflow.
    SignedLess: lambda a, b: Cat(a[:-1], ~a[-1]) < Cat(b[:-1], ~b[-1]),
    Select: Mux,
    ShiftRight: operator.rshift,
    SignedShiftRight: lambda a, distance: a.as_signed() >> distance,
    ShiftLeft: _shift_left,
}


class Datapath:
    """Nothing in a cluster ever stalls, so its registers have no reset. They have no enable either,
    unless items come cycles apart: then one register keeps a value through that many stages.

    `present` tells whether an item is in a stage. One may start only while `ready` is set.
    """

    def __init__(
        self,
        context: Context,
        m: Module,
        pipeline: Pipeline,
        index: int,
        present: Callable[[int], Value],
    ) -> None:
        self.context = context
        self.m = m
        self.ready = Signal(name="ready", init=1)
        self._pipeline, self._present = pipeline, present
        self._segment = pipeline.segments[index]
        self._spacing = 1 if self._segment.changes else self._segment.spacing
        self._lags = {op: k for op, k in pipeline.lags.items() if pipeline.segment[op] == index}
        self._origins: dict[Op, tuple[int, Value]] = {}
        self._taps: dict[tuple[Op, int, int], dict[int, Value]] = {}
        self._shared: dict[tuple[Op, ...], Multiplexers] = {}

    def space_out(self, started: Value) -> Value:
        """Drives `ready`, given when an item starts that holds back the next."""
        cadence = self.context.library.make(Cadence, self._segment.spacing, self._segment.span)
        attach(self.m, "cadence", cadence)
        self.m.d.comb += [cadence.start.eq(started), self.ready.eq(cadence.ready)]
        return self.ready

    def define(self, op: Op, stage: int, value: Value) -> None:
        self._origins[op] = stage, value

    def compute(self, op: Op, stage: int) -> None:
        """Operations must come in the order of their stages."""
        args, schedule = self.args(op, stage), self.context.schedule
        shared = self._pipeline.shared.get(op)
        block = shared.block if shared else operator_for(op, schedule.options, schedule.spread)
        if isinstance(op, Add | Sub) and self._adds_to_a_sum(op, stage):
            # Yosys would make a sum of sums into full adders, which take half as many LUTs again.
            # With a spare low bit, one sum is not exactly the next one's operand.
            value = _LOGIC[type(op)](*(arg.shift_left(1) for arg in args))[1:]
        elif block is None:
            value = _LOGIC[type(op)](*args)
        else:
            if shared and shared.multiplexed:
                unit = self._take_turn(op, stage, args, shared)
            else:
                unit = attach(self.m, label(op), self.context.make(block))
                for port, arg, operand in zip(unit.operands, op.args, args, strict=True):
                    relayed = self.context.relays.operand(self.m, op, arg, operand)
                    self.m.d.comb += getattr(unit, port).eq(relayed)
                if shared:
                    self.m.d.comb += unit.start.eq(self._present(stage))
            value = Cat(getattr(unit, port) for port in unit.results)
        arrival = self._pipeline.arrival(op)[1]
        self.define(op, arrival, self.context.wire(self.m, op, value[: op.width]))

    def _adds_to_a_sum(self, op: Op, stage: int) -> bool:
        sums = (each for each in sources(op.args) if isinstance(each, Add | Sub))
        return any(each in self._origins and self._origins[each][0] == stage for each in sums)

    def _take_turn(self, op: Op, stage: int, args: Sequence[Value], shared: SharedOperator) -> Any:
        if op is shared.ops[0]:
            unit = attach(self.m, label(op), self.context.make(shared.block))
            self._shared[shared.ops] = Multiplexers(unit)
        before = self._shared[shared.ops]
        sides, signs = range(len(args)), [False] * len(args)
        if isinstance(op, Mul):
            sides, signs = factors_of(op), op.signed
        still = [self._origins.keys().isdisjoint(sources([arg])) for arg in op.args]
        before.offer(
            self._turn(stage),
            [args[k].as_signed() if signs[k] else args[k] for k in sides],
            [(op.args[k], signs[k]) if still[k] else op for k in sides],
        )
        if op is shared.ops[-1]:
            before.connect(self.m, owners.of_op(shared.ops[0]))
            if shared.interval > 1:
                starts = Cat(self._present(self._pipeline.stage[each]) for each in shared.ops)
                self.m.d.sync += before.unit.start.eq(starts.any())
        return before.unit

    def _turn(self, stage: int) -> Value:
        """Set if an item is in the stage, and otherwise only while one could be.

        Whether one really starts is known too late in the cycle to steer a whole word.
        """
        return self._present(stage) if stage else self.ready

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
        home, whole = self._origins[op]
        if lags := self._lags.get(op):
            size = op.width // len(lags)
            if width > (first := size - start % size):
                rest = self.bits(op, start + first, width - first, stage)
                return Cat(self.bits(op, start, first, stage), rest)
            home += lags[start // size]
        elif op.width > width > op.width // 2:
            return self.bits(op, 0, op.width, stage)[start : start + width]
        taps = self._taps.setdefault((op, start, width), {home: whole[start : start + width]})
        if stage not in taps:
            nearest = max(tap for tap in taps if tap < stage)
            self._delay(op, taps, nearest, stage)
        return taps[stage]

    def _delay(self, op: Op, taps: dict[int, Value], start: int, end: int) -> None:
        value, cycles = taps[start], end - start
        width = len(value)
        if worth_ram(width, -(-cycles // self._spacing)):
            line = self.context.library.make(Delay, width, cycles, self._spacing)
            attach(self.m, f"{label(op)}delay", line, owners.of_delay(op))
            self.m.d.comb += line.a.eq(value)
            if self._spacing > 1:
                put, get = self._present(start), self._present(end - line.lead)
                self.m.d.comb += [line.put.eq(put), line.get.eq(get)]
            taps[end] = line.y
            return
        if self._spacing > 1:
            for stage in range(start, end, self._spacing):
                held = self._hold(op, taps[stage], stage)
                taps |= dict.fromkeys(range(stage + 1, stage + 1 + self._spacing), held)
            return
        chain = Signal(width * cycles, name=f"{label(op)}_to_stage{end}", reset_less=True)
        tagged(chain, owners.of_delay(op))
        self.m.d.sync += chain.eq(Cat(value, chain))
        taps |= {start + k + 1: chain[k * width : (k + 1) * width] for k in range(cycles)}

    def _hold(self, op: Op, value: Value, stage: int) -> Value:
        """A register that keeps what an item had in `stage`, until the next item gets there."""
        held = Signal(len(value), name=f"{label(op)}_from_stage{stage}", reset_less=True)
        following = Mux(self._turn(stage), value, held) if self._spacing > 1 else value
        self.m.d.sync += held.eq(following)
        return tagged(held, owners.of_delay(op))


class InvariantDatapath(Datapath):
    """For values that hold still through a launch. It computes them over and over, as often as its
    operators allow, and one register serves every later stage."""

    def __init__(self, context: Context, m: Module, setup: Pipeline) -> None:
        starts = Signal(name="starts")
        stages = Signal(setup.segments[0].depth, name="present")
        m.d.sync += stages.eq(Cat(starts, stages))
        super().__init__(context, m, setup, 0, [starts, *stages].__getitem__)
        m.d.comb += starts.eq(self.space_out(starts) if self._spacing > 1 else 1)

    def _delay(self, op: Op, taps: dict[int, Value], start: int, end: int) -> None:
        moves = len(taps) == 1 and not isinstance(op, Input)
        taps[end] = self._hold(op, taps[start], start) if moves else taps[max(taps)]
