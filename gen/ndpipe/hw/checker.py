"""Run-time ordering of the memory accesses that analysis could not keep apart."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2, exact_log2

from ndpipe.hw.fifo import Fifo
from ndpipe.hw.levels import Level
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


class _Stage(NamedTuple):
    """The iteration in a stage, with its accesses by their places in the payload."""

    valid: Value
    ready: Value
    accesses: dict[int, _Access]

    def then(self, m: Module, name: str) -> _Stage:
        """The next stage. Its user drives its `ready`."""
        valid, ready = Signal(name=f"{name}_valid"), Signal(name=f"{name}_ready")
        m.d.comb += self.ready.eq(ready | ~valid)
        m.d.sync += valid.eq(self.valid | ~self.ready)
        kept = {n: access.kept(m, f"{name}_{n}", self.ready) for n, access in self.accesses.items()}
        return _Stage(valid, ready, kept)


class DependenceChecker(wiring.Component):
    """Holds back a loop's iteration while it would touch what an older one has yet to finish with.

    `i` has an address and then an enable bit for each of `held`, then for each of `probes`.
    `retire` pulses once for each iteration, in order, no sooner than the cycle in which it leaves
    `o`. An iteration passes when fewer than `depth` are passed and unretired and, for each pair
    (h, p), its probe p overlaps the held access h of none of those. Disabled accesses do not count.

    A held span with no direction is kept exactly, at a comparator for each probe and iteration. One
    with a direction is kept as the interval from its oldest address to its newest, so a probe in a
    gap waits too. An address that goes the wrong way waits until the older ones have retired.

    With no pairs, `latency` is 1, an iteration reaches `o` 2 cycles after the retire that frees it,
    and one passes each cycle if `depth` exceeds by 2 the cycles from `o` to `retire`. With pairs
    that margin is 3, and the wait after a retire up to 6. `latency` is then 2, plus 1 if a held
    span has no direction, plus 1 if a span is longer than its alignment.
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
            raise ValueError(f"a checker lets at least one iteration pass, not {depth}")
        for h, p in pairs:
            if h not in range(len(held)) or p not in range(len(probes)):
                raise ValueError(f"{len(held)} held and {len(probes)} probes have no pair {h, p}")
        self.depth = depth
        self._address_bits, self._spans = address_bits, held + probes
        self._pairs = sorted({(h, len(held) + p) for h, p in pairs})
        self._used = sorted({number for pair in self._pairs for number in pair})
        self._adds = any(self._spans[number].straddles for number in self._used)
        self._listed = sorted({h for h, _ in pairs if not held[h].direction})
        self._runs = sorted({h for h, _ in pairs if held[h].direction})
        stages = bool(pairs) + bool(self._listed) + self._adds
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
        room, passing = Signal(), Signal()
        retired = Signal() if self._pairs else self.retire
        full = Level(m, "unretired", self.depth, passing, retired).at_least(self.depth)
        m.d.comb += [room.eq(~full & tokens.i.ready), tokens.i.valid.eq(passing)]
        if not self._pairs:
            m.d.comb += [self.i.ready.eq(room), passing.eq(self.i.valid & room)]
            return m

        # `retire` comes late in its cycle, and every slot must hear of it.
        m.d.sync += retired.eq(self.retire)
        # An iteration is compared with the older ones and recorded on its way in, and then waits
        # alone for its conflicts to clear.
        stage, conflicts = self._receive(m), list[Value]()
        if self._listed:
            stage, conflict = self._list(m, stage, retired)
            conflicts.append(conflict)
        for h in self._runs:
            conflicts += self._interval(m, h, stage, retired)
        waiting = Signal()
        m.d.comb += [
            passing.eq(waiting & room & ~Cat(conflicts).any()),
            stage.ready.eq(passing | ~waiting),
        ]
        m.d.sync += waiting.eq(stage.valid | ~stage.ready)
        return m

    def _receive(self, m: Module) -> _Stage:
        """The first stage in which both ends of every access are known."""
        bits, accesses = self._address_bits, {}
        for number in self._used:
            field = self.i.payload.word_select(number, bits + 1)
            accesses[number] = _Access.at(self._spans[number], field[:bits], field[bits])
        offered = _Stage(self.i.valid, self.i.ready, accesses)
        return offered.then(m, "added") if self._adds else offered

    def _probes(self, stage: _Stage, held: int) -> list[_Access]:
        return [stage.accesses[p] for h, p in self._pairs if h == held]

    def _list(self, m: Module, stage: _Stage, retired: Value) -> tuple[_Stage, Value]:
        """Keeps each iteration in a slot of a ring, and compares it as it leaves `stage`.

        Returns the next stage, and whether the waiting iteration, one further on, has a conflict.
        """
        slots = self.depth + 2
        head, tail, live = Signal(slots, init=1), Signal(slots, init=1), Signal(slots)
        staying, found = Signal(slots), Signal(slots)
        for slot in range(slots):
            meets: list[Value] = []
            for h in self._listed:
                # A free slot follows the input, which keeps `entering` off these wide registers.
                old = stage.accesses[h].kept(m, f"slot_{slot}_{h}", ~live[slot])
                meets += [old.enable & p.enable & p.overlaps(old) for p in self._probes(stage, h)]
            m.d.comb += found[slot].eq(Cat(meets).any())
        compared, entering = stage.then(m, "compared"), stage.valid & stage.ready
        hits, conflicts, blocked = register(slots, "hits"), register(slots, "conflicts"), Signal()
        m.d.comb += staying.eq(live & ~Mux(retired, head, 0))
        m.d.sync += [
            live.eq(staying | Mux(entering, tail, 0)),
            hits.eq(Mux(stage.ready, found, hits) & staying),
            conflicts.eq(Mux(compared.ready, hits, conflicts) & staying),
            # It lags `conflicts` in falling, which gives the wide OR a cycle of its own.
            blocked.eq(Mux(compared.ready, hits.any(), conflicts.any())),
        ]
        with m.If(entering):
            m.d.sync += tail.eq(tail.rotate_left(1))
        with m.If(retired):
            m.d.sync += head.eq(head.rotate_left(1))
        return compared, blocked

    def _interval(self, m: Module, h: int, stage: _Stage, retired: Value) -> list[Value]:
        """Keeps the ends of a run of addresses. Returns the waiting iteration's conflicts."""
        name, held, entering = f"held_{h}", stage.accesses[h], stage.valid & stage.ready
        direction = held.span.direction
        newest = held.kept(m, f"{name}_newest", entering & held.enable)
        run = _Run(m, name, held, entering, retired, self.depth)
        oldest = run.oldest
        # Whether the waiting iteration is in the run, and whether no older one is.
        own, alone = Signal(name=f"{name}_own"), Signal(name=f"{name}_alone")
        m.d.comb += alone.eq(~Mux(own, run.several, run.some))

        backwards = Signal(name=f"{name}_backwards")
        turned = held.low < newest.low if direction > 0 else held.low > newest.low
        with m.If(entering):
            m.d.sync += [own.eq(held.enable), backwards.eq(held.enable & run.some & turned)]
        with m.Elif(alone & run.shown):  # `oldest` is this iteration's by the next cycle
            m.d.sync += backwards.eq(0)

        conflicts: list[Value] = [backwards]
        for number, probe in enumerate(self._probes(stage, h)):
            inside = Signal(name=f"{name}_inside_{number}")
            waiter = probe.kept(m, f"{name}_probe_{number}", ~inside)
            between = ~probe.beyond(newest, direction) & ~oldest.beyond(probe, direction)
            with m.If(entering):
                m.d.sync += inside.eq(probe.enable & run.some & between)
            with m.Elif(alone | oldest.beyond(waiter, direction)):
                # The newest of the older addresses retires last, so only this end can let go.
                m.d.sync += inside.eq(0)
            conflicts.append(inside)
        return conflicts


class _Run:
    """Queues the enabled addresses of a held access, for up to `depth + 1` iterations.

    `oldest` is the trailing edge of the first, and takes that in the cycle after it is `shown`. The
    lag is safe while no address has gone the wrong way. `some` and `several` tell their number.
    """

    def __init__(
        self, m: Module, name: str, held: _Access, entering: Value, retired: Value, depth: int
    ) -> None:
        edge = held.low if held.span.direction > 0 else held.high
        # An iteration is `retired` 3 cycles after it enters at the soonest, when any FIFO shows it.
        m.submodules[f"{name}_edges"] = edges = Fifo(len(edge), max(depth, 2))
        m.submodules[f"{name}_enables"] = enables = Fifo(1, max(depth, 2))
        level = Level(m, f"{name}_level", depth + 1, edges.i.valid, edges.o.ready)
        self.some, self.several, self.shown = level.at_least(1), level.at_least(2), edges.o.valid
        m.d.comb += [
            enables.i.valid.eq(entering),
            enables.i.payload.eq(held.enable),
            enables.o.ready.eq(retired),
            edges.i.valid.eq(entering & held.enable),
            edges.i.payload.eq(edge),
            edges.o.ready.eq(retired & enables.o.payload),
        ]
        oldest = register(len(edge), f"{name}_oldest")
        with m.If(~Mux(edges.o.ready, self.several, self.some)):  # empty, but for what enters now
            m.d.sync += oldest.eq(edge)
        with m.Elif(self.shown):
            m.d.sync += oldest.eq(edges.o.payload)
        self.oldest = _Access(held.span, Const(1), oldest, oldest)
