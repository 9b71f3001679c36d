"""Run-time ordering of the memory accesses that analysis could not keep apart."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2, exact_log2

from ndpipe.hw.fifo import Fifo, count
from ndpipe.hw.memory.logic import register
from ndpipe.hw.skid import SkidBuffer


@dataclass(frozen=True)
class Span:
    """An access of `bytes` bytes at a multiple of `alignment`.

    `direction` is 1 if its addresses should rise from one iteration to the next, -1 if they should
    fall, and otherwise 0.
    """

    bytes: int
    alignment: int
    direction: int = 0

    def __post_init__(self) -> None:
        if self.bytes < 1:
            raise ValueError(f"an access has at least one byte, not {self.bytes}")
        if self.alignment < 1 or self.alignment & (self.alignment - 1):
            raise ValueError(f"an alignment is a power of two, not {self.alignment}")
        if self.direction not in (-1, 0, 1):
            raise ValueError(f"a direction is -1, 0 or 1, not {self.direction}")

    @property
    def straddles(self) -> bool:
        """Whether it takes an adder to find the last byte."""
        return self.bytes > self.alignment


@dataclass(frozen=True)
class _Access:
    """The first and the last byte of an access, in units of its alignment."""

    span: Span
    enable: Value
    low: Value
    high: Value

    @staticmethod
    def at(span: Span, address: Value, enable: Value) -> _Access:
        low = address[exact_log2(span.alignment) :]
        high = low + (span.bytes - 1) // span.alignment if span.straddles else low
        return _Access(span, enable, low, high)

    @property
    def first(self) -> Value:
        return Cat(Const(0, exact_log2(self.span.alignment)), self.low)

    @property
    def last(self) -> Value:
        span = self.span
        return Cat(Const((span.bytes - 1) % span.alignment, exact_log2(span.alignment)), self.high)

    def kept(self, m: Module, name: str, when: Value) -> _Access:
        """This access as it was in the last cycle with `when`."""

        def keep(value: Value, part: str) -> Value:
            copy = register(len(value), f"{name}_{part}")
            with m.If(when):
                m.d.sync += copy.eq(value)
            return copy

        low = keep(self.low, "low")
        high = keep(self.high, "high") if self.span.straddles else low
        return _Access(self.span, keep(self.enable, "enable"), low, high)

    def beyond(self, other: _Access, direction: int) -> Value:
        """Whether this lies wholly above the other, or for direction -1 wholly below it."""
        upper, lower = (self, other) if direction > 0 else (other, self)
        shared = exact_log2(min(self.span.alignment, other.span.alignment))
        return upper.first[shared:] > lower.last[shared:]

    def overlaps(self, other: _Access) -> Value:
        if self.span.straddles or other.span.straddles:
            return ~self.beyond(other, 1) & ~self.beyond(other, -1)
        # Each lies inside one aligned block of this size, so most bits need only be equal.
        longest = max(self.span.bytes, other.span.bytes)
        bits = ceil_log2(longest)
        near = self.first[bits:] == other.first[bits:]
        if longest == 1 << bits:
            return near
        return (
            near
            & (self.first[:bits] <= other.last[:bits])
            & (other.first[:bits] <= self.last[:bits])
        )


_Watch = tuple[_Access, list[_Access]]
"""A held access, and the probes that are paired with it."""


class Guard(wiring.Component):
    """Holds back a loop's iteration while it would touch what an older one has yet to finish with.

    `i` has an address and then an enable bit for each of `held`, then for each of `probes`.
    `retire` pulses once for each iteration, in order, no sooner than the cycle in which it leaves
    `o`. An iteration passes when fewer than `depth` are passed and unretired and, for each pair
    (h, p), its probe p overlaps the held access h of none of those. Disabled accesses do not count.

    A held span with no direction is kept exactly, at a comparator for each probe and iteration. One
    with a direction is kept as the interval from its oldest address to its newest, so a probe in a
    gap waits too. An address that goes the wrong way waits until the older ones have retired.

    Passes one iteration a cycle if `depth` exceeds by 2 the cycles from `o` to `retire`. `latency`
    is 1 with no pairs, 3 if a span is longer than its alignment, and otherwise 2. An iteration
    reaches `o` 2 cycles after the retire that frees it, or up to 4 if it met an interval.
    """

    i: stream.Interface
    o: stream.Interface
    retire: Signal

    def __init__(
        self,
        address_bits: int,
        held: tuple[Span, ...],
        probes: tuple[Span, ...],
        pairs: tuple[tuple[int, int], ...],
        depth: int,
    ) -> None:
        if depth < 1:
            raise ValueError(f"a guard lets at least one iteration pass, not {depth}")
        for h, p in pairs:
            if h not in range(len(held)) or p not in range(len(probes)):
                raise ValueError(f"{len(held)} held and {len(probes)} probes have no pair {h, p}")
        self.depth = depth
        self._address_bits, self._spans = address_bits, held + probes
        self._pairs = sorted({(h, len(held) + p) for h, p in pairs})
        self._used = sorted({number for pair in self._pairs for number in pair})
        self._adds = any(self._spans[number].straddles for number in self._used)
        stages = bool(pairs) + self._adds
        self.latency, self.capacity = stages + SkidBuffer.LATENCY, stages + SkidBuffer.CAPACITY
        super().__init__(
            {
                "i": In(stream.Signature((address_bits + 1) * len(self._spans))),
                "o": Out(stream.Signature(data.StructLayout({}))),
                "retire": In(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.tokens = tokens = SkidBuffer(self.o.payload.shape())
        wiring.connect(m, tokens.o, wiring.flipped(self.o))
        unretired, below = Signal(range(self.depth + 1)), Signal(init=1)
        room, passing = Signal(), Signal()
        count(m, unretired, passing, self.retire)
        with m.If(passing != self.retire):
            m.d.sync += below.eq(self.retire | (unretired != self.depth - 1))
        m.d.comb += [room.eq(below & tokens.i.ready), tokens.i.valid.eq(passing)]
        if not self._pairs:
            m.d.comb += [self.i.ready.eq(room), passing.eq(self.i.valid & room)]
            return m

        # An iteration is compared with the older ones and recorded as it enters, and then waits
        # alone for its conflicts to clear. So up to `depth + 1` iterations are on record.
        waiting, blocked, free, entering = Signal(), Signal(), Signal(), Signal()
        offered, accesses = self._receive(m, free)
        m.d.comb += [
            blocked.eq(self._conflicts(m, accesses, entering).any()),
            passing.eq(waiting & room & ~blocked),
            free.eq((room | ~waiting) & ~blocked),
            entering.eq(offered & free),
        ]
        m.d.sync += waiting.eq(offered | ~free)
        return m

    def _receive(self, m: Module, free: Value) -> tuple[Value, dict[int, _Access]]:
        """Whether an iteration is on offer, and its accesses, by their places in the payload."""
        bits, accesses = self._address_bits, {}
        for number in self._used:
            field = self.i.payload.word_select(number, bits + 1)
            accesses[number] = _Access.at(self._spans[number], field[:bits], field[bits])
        if not self._adds:
            m.d.comb += self.i.ready.eq(free)
            return self.i.valid, accesses
        offered = Signal()
        m.d.comb += self.i.ready.eq(free | ~offered)
        m.d.sync += offered.eq(self.i.valid | ~self.i.ready)
        return offered, {n: a.kept(m, f"access_{n}", self.i.ready) for n, a in accesses.items()}

    def _conflicts(self, m: Module, accesses: dict[int, _Access], entering: Value) -> Value:
        """Registers, of which some are set for as long as the waiting iteration must wait."""
        probes: dict[int, list[_Access]] = {}
        for h, p in self._pairs:
            probes.setdefault(h, []).append(accesses[p])
        listed = [(accesses[h], probes[h]) for h in probes if not self._spans[h].direction]
        conflicts = self._list(m, listed, entering) if listed else []
        for h in probes:
            if self._spans[h].direction:
                conflicts += self._interval(m, f"held_{h}", (accesses[h], probes[h]), entering)
        return Cat(conflicts)

    def _list(self, m: Module, watches: Sequence[_Watch], entering: Value) -> list[Value]:
        """Keeps each iteration in a slot of a ring. Returns a conflict for each slot."""
        slots = self.depth + 1
        head, tail, live = Signal(slots, init=1), Signal(slots, init=1), Signal(slots)
        staying, hits, conflicts = Signal(slots), Signal(slots), Signal(slots)
        for slot in range(slots):
            found = []
            for number, (held, probes) in enumerate(watches):
                # A free slot follows the input, which keeps `entering` off these wide registers.
                old = held.kept(m, f"slot_{slot}_{number}", ~live[slot])
                found += [old.enable & probe.enable & probe.overlaps(old) for probe in probes]
            m.d.comb += hits[slot].eq(Cat(found).any())
        m.d.comb += staying.eq(live & ~Mux(self.retire, head, 0))
        m.d.sync += [
            live.eq(staying | Mux(entering, tail, 0)),
            conflicts.eq(Mux(entering, hits, conflicts) & staying),
        ]
        with m.If(entering):
            m.d.sync += tail.eq(tail.rotate_left(1))
        with m.If(self.retire):
            m.d.sync += head.eq(head.rotate_left(1))
        return [conflicts]

    def _interval(self, m: Module, name: str, watch: _Watch, entering: Value) -> list[Value]:
        """Keeps the ends of a run of addresses. Returns its conflicts."""
        held, probes = watch
        direction = held.span.direction
        newest = held.kept(m, f"{name}_newest", entering & held.enable)
        oldest, level = self._oldest(m, name, held, entering)
        # Whether the waiting iteration is in the run, and whether no older one is.
        own, alone = Signal(name=f"{name}_own"), Signal(name=f"{name}_alone")
        m.d.comb += alone.eq(level == own)

        backwards = Signal(name=f"{name}_backwards")
        turned = held.low < newest.low if direction > 0 else held.low > newest.low
        with m.If(entering):
            m.d.sync += [own.eq(held.enable), backwards.eq(held.enable & level.any() & turned)]
        with m.Elif(alone):  # `oldest` is this iteration's by the next cycle
            m.d.sync += backwards.eq(0)

        conflicts: list[Value] = [backwards]
        for number, probe in enumerate(probes):
            inside = Signal(name=f"{name}_inside_{number}")
            waiter = probe.kept(m, f"{name}_probe_{number}", ~inside)
            between = ~probe.beyond(newest, direction) & ~oldest.beyond(probe, direction)
            with m.If(entering):
                m.d.sync += inside.eq(probe.enable & level.any() & between)
            with m.Elif(alone | oldest.beyond(waiter, direction)):
                # The newest of the older addresses retires last, so only this end can let go.
                m.d.sync += inside.eq(0)
            conflicts.append(inside)
        return conflicts

    def _oldest(
        self, m: Module, name: str, held: _Access, entering: Value
    ) -> tuple[_Access, Value]:
        """Queues the enabled addresses of a run.

        Returns the trailing edge of the oldest, and their count. The edge lags the queue by a
        cycle, which is safe while no address has gone the wrong way.
        """
        edge = held.low if held.span.direction > 0 else held.high
        # Both hold all that is on record, and show an entry before it can retire.
        depth = max(self.depth, 2)
        m.submodules[f"{name}_edges"] = edges = Fifo(len(edge), depth)
        m.submodules[f"{name}_enables"] = enables = Fifo(1, depth)
        level: Any = Signal(range(self.depth + 2), name=f"{name}_level")
        count(m, level, edges.i.valid, edges.o.ready)
        m.d.comb += [
            enables.i.valid.eq(entering),
            enables.i.payload.eq(held.enable),
            enables.o.ready.eq(self.retire),
            edges.i.valid.eq(entering & held.enable),
            edges.i.payload.eq(edge),
            edges.o.ready.eq(self.retire & enables.o.payload),
        ]
        oldest = register(len(edge), f"{name}_oldest")
        with m.If(level == edges.o.ready):  # the run is empty, but for what enters now
            m.d.sync += oldest.eq(edge)
        with m.Elif(edges.o.valid):
            m.d.sync += oldest.eq(edges.o.payload)
        return _Access(held.span, Const(1), oldest, oldest), level
