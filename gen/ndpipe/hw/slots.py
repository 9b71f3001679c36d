"""The slots of a loop, which contexts finish in any order and leave in the order they came."""

from __future__ import annotations

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from ndpipe.hw.copies import CopyPool
from ndpipe.hw.fifo import ram
from ndpipe.hw.levels import successor

_FEW = 4
"""So few slots can be marked, and the oldest looked up, with no register in between."""
_MOST_IN_REGISTERS = 32
_BANK_ROWS = 64
SLOWEST_LEAVE = 3


def leave_latency(slots: int) -> int:
    """Cycles from the report that a slot has finished until it can leave."""
    return 1 if slots <= _FEW else SLOWEST_LEAVE


class Slots(wiring.Component):
    """Offers a free slot at `take`, and at `leave` the oldest, once `finish` has named it.

    Both move one a cycle, but for a cycle's pause once a lap where the count is odd. Taking the
    offer at `leave` frees that slot. `held` is set while any slot is not free.

    Many slots keep their marks in RAM, which takes up to 64 cycles after reset to clear.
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
        # Neighbouring slots lie in different banks, so each bank has time to look up its next.
        bank_bits = 0 if self._few else max(ceil_log2(self.count) - ceil_log2(_BANK_ROWS), 1)
        bank, gone = pool.oldest[:bank_bits], self.leave.valid & self.leave.ready
        banks = [
            _Bank(m, k, len(range(k, self.count, 1 << bank_bits)), gone & (bank == k))
            for k in range(1 << bank_bits)
        ]
        valid, slot = Signal(), Signal(range(self.count), reset_less=True)
        domain = "comb" if self._few else "sync"
        m.d[domain] += [valid.eq(self.finish.valid), slot.eq(self.finish.payload)]
        if self.count <= _MOST_IN_REGISTERS:
            usable = self._mark_in_registers(m, banks, valid, slot)
        else:
            usable = self._mark_in_rams(m, banks, valid, slot, pool.oldest)
        ready = Signal(len(banks))
        m.d[domain] += ready.eq(
            Cat(
                (each.mark != each.lap) & (1 if self._few else usable & ~each.gone)
                for each in banks
            )
        )
        m.d.comb += [
            self.take.valid.eq(pool.o.valid & usable),
            self.take.payload.eq(pool.o.payload),
            pool.o.ready.eq(self.take.ready & usable),
            self.leave.valid.eq(ready.bit_select(bank, 1)),
            self.leave.payload.eq(pool.oldest),
            pool.give_back.eq(gone),
            self.held.eq(pool.lent),
        ]
        return m

    def _mark_in_registers(self, m: Module, banks: list[_Bank], valid: Value, slot: Value) -> Value:
        """Drives each bank's `mark`. Returns whether the marks can be used yet."""
        marks = Signal(self.count)
        m.d.sync += marks.eq(marks ^ (valid << slot)[: self.count])
        for k, bank in enumerate(banks):
            m.d.comb += bank.mark.eq(marks[k :: len(banks)].bit_select(bank.row, 1))
        return Const(1)

    def _mark_in_rams(
        self, m: Module, banks: list[_Bank], valid: Value, slot: Value, oldest: Value
    ) -> Value:
        """The same. A slot below the oldest has come round again, so it is in the next lap."""
        bank_bits, rows = ceil_log2(len(banks)), 1 << len(banks[0].row)
        cleared = Signal(range(rows + 1))
        usable = cleared[-1]
        with m.If(~usable):
            m.d.sync += cleared.eq(cleared + 1)
        # The bank that holds the last slot is the last to start a new lap.
        lap = banks[(self.count - 1) % len(banks)].lap
        for k, bank in enumerate(banks):
            m.submodules[f"marks{k}"] = marks = ram(1, rows)
            write, read = marks.write_port(), marks.read_port(domain="comb")
            m.d.comb += [
                write.addr.eq(Mux(usable, slot[bank_bits:], cleared)),
                write.data.eq(usable & (lap == (slot < oldest))),
                write.en.eq(~usable | (valid & (slot[:bank_bits] == k))),
                read.addr.eq(bank.row),
                bank.mark.eq(read.data),
            ]
        return usable


class _Bank:
    """Follows the oldest of some slots. A slot's `mark` flips whenever that slot finishes."""

    def __init__(self, m: Module, number: int, rows: int, gone: Value) -> None:
        self.row, self.gone = Signal(range(rows), name=f"row{number}"), gone
        self.lap, self.mark = Signal(name=f"lap{number}"), Signal(name=f"mark{number}")
        with m.If(gone):
            m.d.sync += self.row.eq(successor(self.row, rows))
            m.d.sync += self.lap.eq(self.lap ^ (self.row == rows - 1))
