"""Which words an `UpdateCache` holds."""

from __future__ import annotations

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from ndpipe.hw.fifo import count, ram
from ndpipe.hw.memory.lines import UsedBits, spread
from ndpipe.hw.memory.logic import choose, lowest, register

WAYS = 4
"""With fewer, all the ways of a set would often be held by updates in flight."""
_GAP_BITS = 11
MOST_IN_FLIGHT = (1 << _GAP_BITS) - 1
_SERIAL_BITS = 16
"""A number that has come round again makes a word seem in use, which costs only time."""


class Directory(wiring.Component):
    """Gives each update a slot for its word, and says how many updates ago that was last used.

    Takes one a cycle, unless one of the three before has the same set. A word keeps its slot until
    its last update has been `retire`d, so memory is up to date whenever it is missed.

    `clear` forgets every word as soon as no update is in flight, and admits none until then.
    """

    i: stream.Interface
    o: stream.Interface
    retire: Signal
    clear: Signal

    STAGES = 5

    def __init__(self, word_bits: int, slots: int) -> None:
        self._sets = slots // WAYS
        tag_bits = word_bits - exact_log2(self._sets)
        way = data.StructLayout({"used": 1, "tag": tag_bits, "serial": _SERIAL_BITS})
        self._row = data.ArrayLayout(way, WAYS)
        request = {"word": word_bits, "enabled": 1}
        answer = request | {"slot": range(slots), "missed": 1, "gap": _GAP_BITS}
        super().__init__(
            {
                "i": In(stream.Signature(data.StructLayout(request))),
                "o": Out(stream.Signature(data.StructLayout(answer))),
                "retire": In(1),
                "clear": In(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        """The stages find the set, read its row, register that, compare, and choose a way."""
        m = Module()
        layout = data.StructLayout({"word": len(self.i.payload.word), "set": range(self._sets)})
        stages = [register(layout, f"stage_{k}") for k in range(4)]
        valid, enabled = Signal(4), Signal(4)
        m.submodules.rows = rows = ram(self._row.size, self._sets)
        m.submodules.used = used = UsedBits(self._sets)
        read, in_flight = rows.read_port(), Signal(_GAP_BITS)
        moving, entering, clearing = Signal(), Signal(), Signal()
        clash = Cat(enabled[k] & (stages[k].set == stages[0].set) for k in (1, 2, 3)).any()
        m.d.comb += [
            entering.eq(moving & valid[0] & ~(enabled[0] & clash) & ~clearing),
            self.i.ready.eq(entering | ~valid[0]),
            read.addr.eq(stages[0].set),
            read.en.eq(moving),
            used.place.eq(stages[0].set),
            used.step.eq(moving),
            used.use.eq(entering & enabled[0]),
            used.clear.eq(clearing & ~valid[1:].any() & (in_flight == 0)),
        ]
        m.d.sync += clearing.eq(self.clear | (clearing & ~used.clear))
        with m.If(self.i.ready):
            m.d.sync += [
                valid[0].eq(self.i.valid),
                enabled[0].eq(self.i.valid & self.i.payload.enabled),
                stages[0].word.eq(self.i.payload.word),
                stages[0].set.eq(spread(self.i.payload.word, self._sets)),
            ]
        row = register(self._row, "row")
        with m.If(moving):
            m.d.sync += [
                valid[1:].eq(Cat(entering, valid[1:])),
                enabled[1:].eq(Cat(used.use, enabled[1:])),
                Cat(stages[1:]).eq(Cat(stages)),
                Value.cast(row).eq(Mux(used.was_used, read.data, 0)),
            ]
        count(m, in_flight, moving & valid[3], self.retire)
        found = self._compare(m, row, stages[2], moving, valid[2])
        free = Signal(WAYS)
        m.d.comb += [
            free.eq(Cat(way.gap >= in_flight for way in found.ways)),
            moving.eq(
                (self.o.ready | ~self.o.valid)
                & (~enabled[3] | Cat(way.matches for way in found.ways).any() | free.any())
            ),
        ]
        with m.If(self.o.ready | ~self.o.valid):
            m.d.sync += [self.o.valid.eq(moving & valid[3]), self.o.payload.enabled.eq(enabled[3])]
            self._claim(m, rows.write_port(), found, free, stages[3], moving & enabled[3])
        return m

    def _tag(self, stage: Any) -> Value:
        return stage.word[len(stage.set) :]

    def _compare(self, m: Module, row: Any, stage: Any, moving: Value, valid: Value) -> Any:
        """Each way's `gap` is the updates between its last one and this, as far as it can count."""
        way = data.StructLayout({"matches": 1, "gap": _GAP_BITS})
        fields = {"ways": data.ArrayLayout(way, WAYS), "row": self._row, "serial": _SERIAL_BITS}
        found, latest = register(data.StructLayout(fields), "found"), Signal(_SERIAL_BITS)
        with m.If(moving & valid):
            m.d.sync += [latest.eq(latest + 1), found.serial.eq(latest + 1), found.row.eq(row)]
            for old, new in zip(row, found.ways, strict=True):
                gap = (latest - old.serial)[:_SERIAL_BITS]
                m.d.sync += [
                    new.matches.eq(old.used & (old.tag == self._tag(stage))),
                    new.gap.eq(Mux(old.used & ~gap[_GAP_BITS:].any(), gap, -1)),
                ]
        return found

    def _claim(
        self, m: Module, write: Any, found: Any, free: Value, stage: Any, now: Value
    ) -> None:
        """Takes the way that matches, or else an unused one, or else a free one in rotation."""
        matches = Cat(way.matches for way in found.ways)
        unused = Cat(~old.used for old in found.row)
        turn = found.serial[: exact_log2(WAYS)]
        later = free & Cat(turn <= k for k in range(WAYS))
        among, way = Signal(WAYS), Signal(range(WAYS))
        taken = Cat(Const(1), self._tag(stage), found.serial)
        m.d.comb += [
            among.eq(
                Mux(
                    matches.any(), matches, Mux(unused.any(), unused, Mux(later.any(), later, free))
                )
            ),
            way.eq(lowest(among)),
            write.addr.eq(stage.set),
            write.data.eq(Cat(Mux(way == k, taken, old) for k, old in enumerate(found.row))),
            write.en.eq(now),
        ]
        m.d.sync += [
            self.o.payload.word.eq(stage.word),
            self.o.payload.slot.eq(Cat(way, stage.set)),
            self.o.payload.missed.eq(now & ~matches.any()),
            self.o.payload.gap.eq(
                Mux(now & matches.any(), choose(way, [each.gap for each in found.ways]), -1)
            ),
        ]
