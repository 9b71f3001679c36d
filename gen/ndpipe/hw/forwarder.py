"""Hands a loop's loads what its earlier iterations have stored, and memory may not show yet."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from ndpipe.hw.fifo import Fifo, ram
from ndpipe.hw.levels import Level
from ndpipe.hw.skid import SkidBuffer

_HASH_BITS = 2
_STAGES = 7
_ALWAYS = Const(1)


@dataclass(frozen=True)
class Traffic:
    """The accesses of one iteration, all to aligned words of `size` bytes."""

    size: int
    stores: tuple[int, ...]
    loads: tuple[int, ...]
    """Each access by the number of its address. Those with one address share the number."""
    pairs: tuple[tuple[int, int], ...]
    """The places of a store and of a load that may read what it wrote."""
    scattered: bool = False
    """Whether its words seldom share a beat, so that each access takes a cycle of the bus."""

    @property
    def in_turn(self) -> bool:
        """Whether it changes two scattered words in place, which leaves a cycle for each."""
        in_place = len(set(self.stores)) == 2 and sorted(self.stores) == sorted(self.loads)
        return self.scattered and in_place and len(self.stores) == 2 and len(self.pairs) == 4


class StoreForwarder(wiring.Component):
    """A store queue in RAM, which looks up one iteration a cycle.

    An iteration passes three times, each in program order. `i` takes an address and an enable for
    each store and then each load, and `o` lets its loads go to memory. `recent` gives for each load
    the value of the latest earlier store to its word, if that was still unretired, and above it
    whether there was one. It waits only until that store's iteration has pulsed `publish` with its
    `values`, which must follow the iteration's own `recent`. `retire` pulses when an iteration's
    stores are in memory, and at most `depth` iterations are unretired.

    Each store has a table of `slots` addresses. A load whose store may have been pushed out of it
    waits until all earlier iterations have retired. The tables are never cleared: a ring says
    which slot each recent iteration wrote, and so exposes an entry that only looks recent.

    Traffic that goes `in_turn` takes two cycles an iteration, and needs only one table and port.
    """

    i: stream.Interface
    o: stream.Interface
    recent: stream.Interface
    publish: Signal
    values: Signal
    retire: Signal

    def __init__(self, address_bits: int, traffic: Traffic, *, slots: int, depth: int) -> None:
        self._address_bits, self._traffic = address_bits, traffic
        self._slot_bits, self.depth = exact_log2(slots), depth
        self._turn_bits = exact_log2(depth) + 1
        self.latency = _STAGES + traffic.in_turn + SkidBuffer.LATENCY
        self.capacity = _STAGES + SkidBuffer.CAPACITY
        accesses, bits = len(traffic.stores) + len(traffic.loads), 8 * traffic.size
        super().__init__(
            {
                "i": In(stream.Signature((address_bits + 1) * accesses)),
                "o": Out(stream.Signature(data.StructLayout({}))),
                "recent": Out(stream.Signature((bits + 1) * len(traffic.loads))),
                "publish": In(1),
                "values": In(bits * len(traffic.stores)),
                "retire": In(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, traffic = Module(), self._traffic
        source = data.StructLayout({"gap": self._turn_bits, "store": range(len(traffic.stores))})
        m.submodules.tokens = tokens = SkidBuffer(self.o.payload.shape())
        m.submodules.found = found = Fifo(data.ArrayLayout(source, len(traffic.loads)), self.depth)
        wiring.connect(m, tokens.o, wiring.flipped(self.o))
        retired, doubtful, drained = Signal(), Signal(), Signal()
        unretired = Level(m, "unretired", self.depth, self.i.valid & self.i.ready, retired)
        full = unretired.at_least(self.depth)
        step_bits = int(traffic.in_turn)
        line = _Line(m, self.i.valid & ~full, self._turn_bits + step_bits)
        # With two steps to an iteration, it enters and leaves with the second.
        leaving, second = line.later(line.turn, _STAGES - 3), Signal(step_bits)
        whole = line.valid[-1] & leaving[:step_bits].all()
        m.d.comb += [
            line.moving.eq(~whole | (tokens.i.ready & (drained | ~doubtful))),
            self.i.ready.eq(line.moving & ~full & second.all()),
            tokens.i.valid.eq(whole & line.moving),
            found.i.valid.eq(whole & line.moving),
        ]
        oldest = line.oldest[step_bits:]
        m.d.sync += [
            second.eq(second ^ (self.i.valid & line.moving & ~full)),
            retired.eq(self.retire),
            oldest.eq(oldest + retired),
            drained.eq(~line.moving & (oldest == leaving[step_bits:])),
        ]
        sources = found.i.payload
        if traffic.in_turn:
            m.d.comb += doubtful.eq(self._find_in_turn(m, line, second, sources))
        else:
            m.d.comb += doubtful.eq(self._find_at_once(m, line, sources))
        # What another table has may be older than what was pushed out. Memory has the latest.
        with m.If(doubtful):
            m.d.comb += [source.gap[-1].eq(1) for source in sources]
        self._answer(m, found.o)
        return m

    def _find_at_once(self, m: Module, line: _Line, sources: Any) -> Value:
        """Drives each load's source in the last stage. Returns whether to doubt any."""
        doubts: list[Value] = []
        for chosen, candidates in zip(sources, self._look_up(m, line), strict=True):
            # The top bit of a gap says that no store was found. Of equal gaps the later store wins.
            gap, store = Const(2 * self.depth - 1), Const(0, 1)
            for number, (candidate, doubt) in candidates.items():
                nearer = candidate <= gap
                gap, store = Mux(nearer, candidate, gap), Mux(nearer, number, store)
                doubts.append(doubt)
            m.d.comb += [chosen.gap.eq(line.later(gap)), chosen.store.eq(line.later(store))]
        return line.later(Cat(doubts).any())

    def _find_in_turn(self, m: Module, line: _Line, second: Value, sources: Any) -> Value:
        """The same, where each step looks up one word and then notes the store to it."""
        traffic, bits = self._traffic, self._address_bits
        fields = [self.i.payload.word_select(place, bits + 1) for place in range(4)]
        loads = [traffic.loads.index(number) for number in traffic.stores]
        store = Mux(second, fields[1], fields[0])
        loading = Mux(second, *(fields[2 + load][bits] for load in reversed(loads)))
        word = _word(line, store[exact_log2(traffic.size) : bits], self._slot_bits)
        steps, doubt = _Table(m, line, "stores", word, line.later(store[bits])).search(
            word, _ALWAYS
        )
        is_second, loading = line.later(line.turn, _STAGES - 4)[0], line.later(loading, _STAGES - 1)
        first, last = (Signal.like(sources[0], name=n, reset_less=True) for n in ("first", "last"))
        first_doubt, doubtful = Signal(reset_less=True), Signal(reset_less=True)
        back = (steps[:-1] - is_second)[: len(steps) - 1]
        own = Cat(back[1:], steps[-1], ~back[0])
        # The second load comes before the first store, so at one word it gets what the first does.
        again = steps == 0
        with m.If(line.moving & line.valid[-2] & is_second):
            m.d.sync += last.eq(Mux(again, first, own))
            m.d.sync += doubtful.eq(doubtful | (loading & Mux(again, first_doubt, doubt)))
        with m.Elif(line.moving & line.valid[-2]):
            m.d.sync += [first.eq(own), first_doubt.eq(doubt), doubtful.eq(loading & doubt)]
        m.d.comb += [sources[loads[0]].eq(first), sources[loads[1]].eq(last)]
        return doubtful

    def _look_up(self, m: Module, line: _Line) -> list[dict[int, tuple[Value, Value]]]:
        """For each load and its stores: the gap, and whether to doubt it, in stage 5."""
        traffic, bits = self._traffic, self._address_bits
        words: dict[int, _Word] = {}
        enables: list[Value] = []
        for place, number in enumerate((*traffic.stores, *traffic.loads)):
            field = self.i.payload.word_select(place, bits + 1)
            enables.append(line.later(field[bits]))
            if number not in words:
                words[number] = _word(line, field[exact_log2(traffic.size) : bits], self._slot_bits)
        found: list[dict[int, tuple[Value, Value]]] = [{} for _ in traffic.loads]
        for store, own in enumerate(traffic.stores):
            loads = [load for writer, load in traffic.pairs if writer == store]
            table = _Table(m, line, f"store{store}", words[own], enables[store])
            for load in loads:
                enabled = enables[len(traffic.stores) + load]
                found[load][store] = table.search(words[traffic.loads[load]], enabled)
        return found

    def _answer(self, m: Module, found: Any) -> None:
        """Reads each load's value from its store's ring, once that has been published."""
        m.submodules.answers = answers = SkidBuffer(self.recent.payload.shape())
        wiring.connect(m, answers.o, wiring.flipped(self.recent))
        moving, waiting, settled, taken = answers.i.ready, Signal(), Signal(), Signal()
        unpublished = Level(m, "unpublished", self.depth, taken, self.publish).value
        held = Signal.like(found.payload, name="held", reset_less=True)
        previous, written = Signal(self._turn_bits, init=-1), Signal(self._turn_bits)
        turns = [Signal(self._turn_bits, name="turn_read", reset_less=True) for _ in held]
        second, reads = Signal(int(self._traffic.in_turn)), waiting & settled & moving
        m.d.comb += [taken.eq(reads & second.all()), found.ready.eq(taken | ~waiting)]
        m.d.sync += second.eq(second ^ reads)
        m.d.sync += written.eq(written + self.publish)
        with m.If(found.ready):
            # The count still lacks the iteration that is being taken.
            clear = Cat(source.gap > unpublished for source in found.payload).all()
            m.d.sync += [waiting.eq(found.valid), held.eq(found.payload), settled.eq(clear)]
            m.d.sync += previous.eq(previous + found.valid)
            m.d.sync += [turn.eq(previous - found.payload[k].gap) for k, turn in enumerate(turns)]
        with m.Else():
            m.d.sync += settled.eq(Cat(source.gap >= unpublished for source in held).all())

        reading = Signal()
        with m.If(moving):
            m.d.sync += [reading.eq(taken), answers.i.valid.eq(reading)]
        rings = [self._ring(m, store, written) for store in range(len(self._traffic.stores))]
        if self._traffic.in_turn:
            source = held[0].shape()(Mux(second, held[1], held[0]))
            part = _read(m, moving, dict(enumerate(rings)), source, Mux(second, *reversed(turns)))
            m.d.comb += answers.i.payload.eq(Cat(_kept(m, moving, part), part))
            return
        parts: list[Value] = []
        for load, turn in enumerate(turns):
            own = {store: rings[store] for store, reader in self._traffic.pairs if reader == load}
            parts.append(_read(m, moving, own, held[load], turn))
        m.d.comb += answers.i.payload.eq(Cat(parts))

    def _ring(self, m: Module, store: int, written: Value) -> Any:
        """The values that a store has published."""
        bits = 8 * self._traffic.size
        m.submodules[f"values{store}"] = ring = ram(bits, 2 * self.depth)
        write, value = ring.write_port(), self.values.word_select(store, bits)
        m.d.comb += [write.addr.eq(written), write.data.eq(value), write.en.eq(self.publish)]
        return ring


def _read(m: Module, moving: Value, rings: dict[int, Any], source: Any, turn: Value) -> Value:
    """Two moves later: the value in the source's ring, and above it whether there is a source."""

    def later(value: Value) -> Signal:
        return _kept(m, moving, value)

    chosen, words = later(later(source.store)), list[Value]()
    for store, ring in rings.items():
        read = ring.read_port()
        m.d.comb += [read.addr.eq(turn), read.en.eq(moving)]
        word = later(read.data)
        words.append(Mux(chosen == store, word, words[-1]) if words else word)
    return Cat(words[-1], later(later(~source.gap[-1])))


def _kept(m: Module, when: Value, value: Value) -> Signal:
    kept = Signal(len(value), name="kept", reset_less=True)
    with m.If(when):
        m.d.sync += kept.eq(value)
    return kept


class _Line:
    """The stages of a look-up, which all move together.

    Iterations are numbered round a ring. `turn` is that in stage 2, and `oldest` the first that
    has not retired.
    """

    def __init__(self, m: Module, entering: Value, turn_bits: int) -> None:
        self._m, self.moving, self.valid = m, Signal(name="moving"), Signal(_STAGES, name="valid")
        self.turn, self.oldest = Signal(turn_bits, name="turn"), Signal(turn_bits, name="oldest")
        self._later: dict[int, tuple[Value, Signal]] = {}
        with m.If(self.moving):
            m.d.sync += self.valid.eq(Cat(entering, self.valid))
            m.d.sync += self.turn.eq(self.turn + self.valid[2])

    def later(self, value: Value, stages: int = 1) -> Value:
        for _ in range(stages):
            if id(value) not in self._later:
                self._later[id(value)] = value, _kept(self._m, self.moving, value)
            value = self._later[id(value)][1]
        return value


class _Word(NamedTuple):
    """An address in stage 0."""

    slot: Value
    tag: Value


def _word(line: _Line, word: Value, bits: int) -> _Word:
    """The sum keeps neighbours in neighbouring slots, and spreads strides of a power of two."""
    slot = (word[:bits] + word[bits : 2 * bits])[:bits]
    return _Word(line.later(slot), line.later(word[bits:]))


def _hash(tag: Value) -> Value:
    """One bit of the few that stand for the tags which an entry has pushed out."""
    return Const(1, 1) << Cat(tag[k::_HASH_BITS].xor() for k in range(_HASH_BITS))


class _Table:
    """For each slot, the latest iteration in which one store wrote to a word of that slot."""

    def __init__(self, m: Module, line: _Line, name: str, own: _Word, enable: Value) -> None:
        self._m, self._line, self._own = m, line, own
        fields = {"tag": len(own.tag), "turn": len(line.turn), "displaced": 1 << _HASH_BITS}
        self._layout = data.StructLayout(fields)
        m.submodules[f"{name}_table"] = self._entries = ram(self._layout.size, 1 << len(own.slot))
        m.submodules[f"{name}_slots"] = self._slots = ram(len(own.slot) + 1, 1 << len(line.turn))
        self._new = Signal(self._layout.size, name=f"{name}_entry")
        self._writes = Signal(name=f"{name}_writes")
        self._read: dict[int, tuple[Any, Value, Value]] = {}
        old, recent, _ = self._entry(own)
        slot, turn = line.later(own.slot, 3), line.later(line.turn)
        displaced = Mux(recent, old.displaced | _hash(old.tag), 0)[: 1 << _HASH_BITS]
        entries, slots = self._entries.write_port(), self._slots.write_port()
        m.d.comb += [
            self._new.eq(Cat(line.later(own.tag, 3), turn, displaced)),
            self._writes.eq(line.valid[3] & line.later(enable, 3)),
            entries.addr.eq(slot),
            entries.data.eq(self._new),
            entries.en.eq(line.moving & self._writes),
            slots.addr.eq(turn),
            slots.data.eq(Cat(slot, self._writes)),
            slots.en.eq(line.moving & line.valid[3]),
        ]

    def _entry(self, word: _Word) -> tuple[Any, Value, Value]:
        """In stage 3, the entry of a word's slot and whether it seems unretired.

        In stage 5, whether the iteration that it names did write to that slot.
        """
        m, line = self._m, self._line
        if id(word) not in self._read:
            port, bits = self._entries.read_port(), len(line.turn)
            m.d.comb += [port.addr.eq(word.slot), port.en.eq(line.moving)]
            entry = line.later(port.data)
            age = (self._layout(entry).turn - line.oldest)[:bits]
            recent = age < (line.turn - line.oldest)[:bits]
            for ahead in (2, 1, 0):  # These wrote after the RAM was read. The nearest counts.
                same = line.later(line.later(self._own.slot, 2 + ahead) == line.later(word.slot))
                hit = same & line.later(self._writes, ahead)
                entry, recent = Mux(hit, line.later(self._new, ahead), entry), recent | hit
            held, owner = self._layout(line.later(entry)), self._slots.read_port()
            m.d.comb += [owner.addr.eq(held.turn), owner.en.eq(line.moving)]
            true = line.later(owner.data) == Cat(line.later(word.slot, 5), 1)
            self._read[id(word)] = held, line.later(recent), true
        return self._read[id(word)]

    def search(self, word: _Word, enable: Value) -> tuple[Value, Value]:
        """In stage 5: the iterations between a load and its store, and whether to doubt that."""
        line, (entry, recent, true) = self._line, self._entry(word)
        tag, live = line.later(word.tag, 3), recent & line.later(enable, 3)
        same = entry.tag == tag
        gap = (line.later(line.turn) + ~entry.turn)[: len(line.turn)]
        pushed_out = live & ~same & (entry.displaced & _hash(tag)).any()
        found = true & line.later(live & same, 2)
        return Cat(line.later(gap[:-1], 2), ~found), true & line.later(pushed_out, 2)
