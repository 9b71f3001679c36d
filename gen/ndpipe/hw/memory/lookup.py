"""Finds where a read cache holds a line, and gives a missing line the next place in turn."""

from __future__ import annotations

from itertools import pairwise

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from ndpipe.hw.fifo import count, ram
from ndpipe.hw.memory.lines import spread
from ndpipe.hw.memory.logic import register

FEWEST_LINES = 16
_HINT, _READING, _TAG, _COMPARING, _DECIDING = range(5)
"""The stages after the input. A step that is `_DECIDING` writes what the input would have read."""


class LineLookup(wiring.Component):
    """The tags of a cache of `lines` lines, any of which can be anywhere. The oldest is replaced.

    A hash table remembers the place that each line was last given. That is only a hint, which the
    place's tag confirms, so `flush` need clear nothing but the count of places in use.
    Lines that differ only in their lowest `skew_bits` are seldom wanted together, and share a hint.

    It is a pipeline of `STAGES` that takes a step a cycle while there is `room`, and is then
    `moving`. A step that is `changed` trusts no earlier read. A `miss` asks for `missed_line`, and
    in the next move its step is `found` with `fills`. Any step is found with its line's `place`.

    The user pulses `read` as it reads each step's line, and `read_fill` for one that fills; no more
    than `steps` may be unread. No place
    is given away before that: once all have been used, at most `reserve` of them are being
    filled, and a hit on one that so many misses could reach counts as a miss.
    """

    STAGES = _DECIDING + 2

    room: Signal
    flush: Signal
    valid: Signal
    enabled: Signal
    changed: Signal
    line: Signal
    read: Signal
    read_fill: Signal
    moving: Signal
    miss: Signal
    missed_line: Signal
    found: Signal
    fills: Signal
    place: Signal

    def __init__(
        self, line_bits: int, skew_bits: int, lines: int, *, steps: int, reserve: int
    ) -> None:
        self.check(lines)
        self._lines, self._steps, self._reserve = lines, steps, min(reserve, lines // 4)
        self._skew_bits = skew_bits
        inputs = ("room", "flush", "valid", "enabled", "changed", "read", "read_fill")
        super().__init__(
            dict.fromkeys(inputs, In(1))
            | dict.fromkeys(("moving", "miss", "found", "fills"), Out(1))
            | {"line": In(line_bits), "missed_line": Out(line_bits), "place": Out(range(lines))}
        )

    @staticmethod
    def check(lines: int) -> None:
        if lines < FEWEST_LINES or lines & (lines - 1):
            raise ValueError(
                f"a cache has a power of two of lines from {FEWEST_LINES}: not {lines}"
            )

    @staticmethod
    def hints(lines: int) -> int:
        """Enough that few lines share one. Up to 2,048 fit in one RAM block."""
        return 4 * lines if lines <= 64 else max(2048, 2 * lines)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        lines = self._carried(m, "line", self.line)
        valid, enabled, allocated = Signal(len(lines)), Signal(len(lines)), Signal(len(lines))
        # `turn` is the next place. It has `lapped` once every place has been used.
        turn, lapped, replacing = Signal(range(self._lines)), Signal(), Signal()
        hint, kept, young = self._confirm(m, lines, turn, lapped)
        # A miss that is still in the pipeline has not left its hint yet.
        same = self._carried(m, "same", Cat(self.line == line for line in lines))
        shared = same[_DECIDING] & allocated
        hit, first, missing = Signal(), Signal(), Signal()
        m.d.comb += [
            hit.eq(kept & (young | ~replacing)),
            missing.eq(first & ~hit),
            self.miss.eq(self.moving & missing),
            self.missed_line.eq(lines[_DECIDING]),
            self.fills.eq(allocated[0]),
        ]
        deciding = self._pace(m, missing, lapped, replacing)
        leaving, hinted, last_hint = (
            Signal(),
            register(1, "hinted"),
            register(len(hint), "last_hint"),
        )
        since = register(range(len(lines) + 1), "since")
        m.d.comb += [
            self.moving.eq(self.room & deciding),
            self.found.eq(self.room & leaving),
            self.place.eq(Mux(hinted, last_hint, turn - since)),
        ]
        with m.If(self.moving):
            newer = Cat(allocated[k] & shared[k:].any() for k in range(len(shared)))
            m.d.sync += [
                valid.eq(Cat(self.valid, valid)),
                enabled.eq(Cat(self.valid & self.enabled, enabled)),
                allocated.eq(Cat(missing, allocated)),
                first.eq(enabled[_COMPARING] & ~(same[_COMPARING] & Cat(missing, allocated)).any()),
                hinted.eq(hit),
                last_hint.eq(hint),
                since.eq(sum(newer) | missing),
            ]
        with m.If(self.room):
            m.d.sync += leaving.eq(deciding & valid[_DECIDING])
        with m.If(self.flush):
            m.d.sync += [turn.eq(0), lapped.eq(0), replacing.eq(0)]
        with m.Elif(self.miss):
            m.d.sync += [turn.eq(turn + 1), lapped.eq(lapped | turn.all())]
        return m

    def _carried(
        self, m: Module, name: str, value: Value, stages: int = _DECIDING + 1
    ) -> list[Value]:
        """The value in each of the following stages."""
        copies = [register(len(value), f"{name}_{k}") for k in range(stages)]
        with m.If(self.moving):
            m.d.sync += [later.eq(earlier) for earlier, later in pairwise([value, *copies])]
        return copies

    def _confirm(
        self, m: Module, lines: list[Value], turn: Value, lapped: Value
    ) -> tuple[Value, Value, Value]:
        """The deciding step's hint, if its line is there, and if that is safe from misses."""
        count = self.hints(self._lines)
        m.submodules.hints = hints = ram(len(turn), count)
        m.submodules.tags = tags = ram(len(self.line), self._lines)
        # A sum keeps neighbouring lines apart even where their upper bits differ, and rows
        # that are a power of two apart stay a few hints from each other.
        number = self.line[self._skew_bits :]
        low, high = number[: exact_log2(count)], number[exact_log2(count) :]
        index = (low + spread(high, count).rotate_left(2))[: len(low)]
        hint_port, tag_port = hints.read_port(), tags.read_port()
        hint = self._carried(m, "hint", hint_port.data, _DECIDING - _HINT)
        (tag,) = self._carried(m, "tag", tag_port.data, 1)
        for port, address in ((hint_port, index), (tag_port, hint[0])):
            m.d.comb += [port.addr.eq(address), port.en.eq(self.moving)]
        written = (self._carried(m, "index", index)[-1], turn), (turn, lines[_DECIDING])
        for table, (address, value) in zip((hints, tags), written, strict=True):
            port = table.write_port()
            m.d.comb += [port.addr.eq(address), port.data.eq(value), port.en.eq(self.miss)]

        # How many more misses leave this place alone, as its tag is read. The sign is set if it is
        # below the turn. Three steps ahead may still miss.
        life = Cat(hint[0], Const(0, 1)) - turn
        (life,) = self._carried(m, "life", Cat(life[: len(turn)], life[-1] | lapped), 1)
        safe = life[:-1] >= self._reserve + _DECIDING - _READING
        changed = self._carried(m, "changed", self.changed, _COMPARING + 1)[-1]
        (used,) = self._carried(m, "used", life[-1], 1)
        (kept,) = self._carried(m, "kept", used & ~changed & (tag == lines[_COMPARING]), 1)
        return hint[-1], kept, self._carried(m, "safe", safe, 2)[-1]

    def _pace(self, m: Module, missing: Value, lapped: Value, replacing: Signal) -> Value:
        """Whether the deciding step may go on.

        Until the first line is replaced every line can be hit, so that miss waits for all reads.
        """
        unread = Signal(range(-1, self._steps + self.STAGES), init=-1)
        count(m, unread, self.found, self.read)
        most = self._reserve
        spare = Signal(range(most - self._lines - 1, most), init=most - 1)
        count(m, spare, self.read_fill, self.miss)
        waiting = Signal()
        m.d.sync += waiting.eq(self.room & missing & lapped & ~replacing)
        with m.If(waiting & unread[-1]):
            m.d.sync += replacing.eq(1)
        return ~Mux(replacing, spare[-1], missing & lapped)
