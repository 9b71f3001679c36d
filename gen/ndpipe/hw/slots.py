"""The slots of a loop, which contexts finish in any order and leave in the order they came."""

from __future__ import annotations

from amaranth import Cat, Module, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ndpipe.hw.copies import CopyPool
from ndpipe.hw.levels import successor

_FEW = 4
"""So few slots can be marked, and the oldest looked up, with no register in between."""
_MOST_BANKS = 16
SLOWEST_LEAVE = 3


def leave_latency(slots: int) -> int:
    """Cycles from the report that a slot has finished until it can leave."""
    return 1 if slots <= _FEW else SLOWEST_LEAVE


class Slots(wiring.Component):
    """Offers a free slot at `take`, and at `leave` the oldest, once `finish` has named it.

    Both move one a cycle, but for a cycle's pause once a lap where the count is odd. Taking the
    offer at `leave` frees that slot. `held` is set while any slot is not free.
    """

    take: stream.Interface
    finish: stream.Interface
    leave: stream.Interface
    held: Signal

    def __init__(self, count: int) -> None:
        self.count, self._few = count, count <= _FEW
        slot = stream.Signature(range(count))
        finish = stream.Signature(range(count), always_ready=True)
        super().__init__(
            {"take": Out(slot), "finish": In(finish), "leave": Out(slot), "held": Out(1)}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.pool = pool = CopyPool(self.count)
        wiring.connect(m, pool.o, wiring.flipped(self.take))
        gone, marks = self.leave.valid & self.leave.ready, self._marks(m)
        # Neighbouring slots lie in different banks, so each bank has time to look up its next.
        banks = 1 if self._few else min(max(self.count // 16, 2), _MOST_BANKS)
        bank = pool.oldest[: banks.bit_length() - 1]
        ready = [
            self._bank(m, k, marks[k :: 1 << len(bank)], gone & (bank == k))
            for k in range(1 << len(bank))
        ]
        m.d.comb += [
            self.leave.valid.eq(Cat(ready).bit_select(bank, 1)),
            self.leave.payload.eq(pool.oldest),
            pool.give_back.eq(gone),
            self.held.eq(pool.lent),
        ]
        return m

    def _marks(self, m: Module) -> Value:
        """A bit for each slot, which flips whenever that slot finishes."""
        valid, slot = Signal(), Signal(range(self.count), reset_less=True)
        domain = "comb" if self._few else "sync"
        m.d[domain] += [valid.eq(self.finish.valid), slot.eq(self.finish.payload)]
        marks = Signal(self.count)
        m.d.sync += marks.eq(marks ^ (valid << slot)[: self.count])
        return marks

    def _bank(self, m: Module, number: int, marks: Value, gone: Value) -> Value:
        """Whether the oldest of these slots has finished in this lap."""
        row, lap = Signal(range(len(marks)), name=f"row{number}"), Signal(name=f"lap{number}")
        with m.If(gone):
            m.d.sync += [row.eq(successor(row, len(marks))), lap.eq(lap ^ (row == len(marks) - 1))]
        finished = marks.bit_select(row, 1) != lap
        if self._few:
            return finished
        ready = Signal(name=f"ready{number}")
        m.d.sync += ready.eq(finished & ~gone)
        return ready
