"""Walks a launch: its work-groups, and the work-items of each."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Const, Module, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

GROUP = data.StructLayout({"id": data.ArrayLayout(32, 3), "base": data.ArrayLayout(32, 3)})
"""A work-group: its ID, and the global ID of its first work-item."""


def _count(m: Module, digits: Sequence[Signal], sizes: Sequence[Value], step: Value) -> list[Value]:
    """An odometer. Returns for each digit whether it and all before it are at their last value."""
    carries: list[Value] = []
    carry: Value = Const(1)
    for digit, size in zip(digits, sizes, strict=True):
        wraps = (digit + 1)[: len(digit)] == size[: len(digit)]
        with m.If(step & carry):
            m.d.sync += digit.eq(digit + 1)
            with m.If(wraps):
                m.d.sync += digit.eq(0)
        carry = carry & wraps
        carries.append(carry)
    return carries


class Dispatcher(wiring.Component):
    """Deals a launch's work-groups, in order, to whichever compute unit is free.

    Deals one group a cycle. The sizes must hold steady from `start` until `busy` falls, which is
    when the last group has been taken. A launch with no groups deals nothing.
    """

    start: Signal
    num_groups: data.View[Any]
    local_size: data.View[Any]
    global_offset: data.View[Any]
    busy: Signal
    groups: list[stream.Interface]

    def __init__(self, units: int) -> None:
        if units < 1:
            raise ValueError(f"a kernel has at least one compute unit, not {units}")
        triple = data.ArrayLayout(32, 3)
        super().__init__(
            {
                "start": In(1),
                "num_groups": In(triple),
                "local_size": In(triple),
                "global_offset": In(triple),
                "busy": Out(1),
                "groups": Out(stream.Signature(GROUP)).array(units),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        dealing, dealt = Signal(), Signal()
        group = self._walk(m, dealing, dealt)
        if len(self.groups) == 1:
            (only,) = self.groups
            m.d.comb += [only.valid.eq(dealing), only.payload.eq(group)]
            m.d.comb += dealt.eq(dealing & only.ready)
        else:
            unclaimed: Value = dealing
            for unit in self.groups:
                free = unit.ready | ~unit.valid
                with m.If(free):
                    m.d.sync += [unit.valid.eq(unclaimed), unit.payload.eq(group)]
                unclaimed = unclaimed & ~free
            m.d.comb += dealt.eq(dealing & ~unclaimed)
        m.d.comb += self.busy.eq(dealing | Cat(unit.valid for unit in self.groups).any())
        return m

    def _walk(self, m: Module, dealing: Signal, dealt: Signal) -> Value:
        ids = [Signal(32, name=f"group_id_{axis}") for axis in "xyz"]
        bases = [Signal(32, name=f"base_{axis}", reset_less=True) for axis in "xyz"]
        counts = [self.num_groups[axis] for axis in range(3)]
        carries = _count(m, ids, counts, dealt)
        for axis, base in enumerate(bases):
            steps = dealt & carries[axis - 1] if axis else dealt
            with m.If(self.start | (dealt & carries[axis])):
                m.d.sync += base.eq(self.global_offset[axis])
            with m.Elif(steps):
                m.d.sync += base.eq(base + self.local_size[axis])
        with m.If(self.start):
            m.d.sync += dealing.eq(Cat(count.any() for count in counts).all())
        with m.Elif(dealt & carries[-1]):
            m.d.sync += dealing.eq(0)
        return Cat(*ids, *bases)


class ItemCounter(wiring.Component):
    """Knows where the next work-item stands in its group, wherever whole groups pass in order.

    `step` moves on by one item; after the last it is back at the first. `bits` are the widths of
    the three local IDs, and of `index`, the count of items before this one. A size may be one more
    than its ID can hold.
    """

    size: data.View[Any]
    step: Signal
    x: Signal
    y: Signal
    z: Signal
    index: Signal
    first: Signal
    last: Signal

    def __init__(self, bits: tuple[int, int, int], index_bits: int) -> None:
        super().__init__(
            {
                "size": In(data.ArrayLayout(32, 3)),
                "step": In(1),
                "x": Out(bits[0]),
                "y": Out(bits[1]),
                "z": Out(bits[2]),
                "index": Out(index_bits),
                "first": Out(1, init=1),
                "last": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        sizes = [self.size[axis] for axis in range(3)]
        m.d.comb += self.last.eq(_count(m, [self.x, self.y, self.z], sizes, self.step)[-1])
        with m.If(self.step):
            m.d.sync += [self.first.eq(self.last), self.index.eq(self.index + 1)]
            with m.If(self.last):
                m.d.sync += self.index.eq(0)
        return m
