"""The engine for atomics that all go to one word, such as a counter."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from ndpipe.hw.atomics.engine import AtomicEngine
from ndpipe.hw.atomics.operation import Atomic
from ndpipe.hw.atomics.port import AtomicPort
from ndpipe.hw.fifo import pointer_for, ram
from ndpipe.hw.levels import elapsed
from ndpipe.hw.memory import Bus, ReadPort, WritePort
from ndpipe.hw.memory.logic import choose, number_of, register, words
from ndpipe.hw.round_robin import take_turns
from ndpipe.hw.turns import pick

_INCOMPLETE = 128
"""Requests that can await their completion, which takes two writes at most."""


class RegisterEngine(wiring.Component):
    """An `AtomicEngine` that holds a single word, and performs a request a cycle on it.

    It writes the word back whenever that has changed and the last write has had its response. It
    lets go of the word once all requests are complete, and keeps the same rule for pollers. A
    request for another word must wait for that, and then for a read.

    All its atomics have one size, which fits in a beat.
    """

    CAPACITY = _INCOMPLETE + 1

    sites: list[Any]
    read: Any
    write: Any

    def __init__(self, bus: Bus, atomics: Sequence[Atomic]) -> None:
        if not self.suits(bus, atomics):
            raise ValueError("these atomics do not fit in one register")
        self._bus, self._atomics = bus, tuple(atomics)
        self._bits, self._low = atomics[0].bits, exact_log2(atomics[0].size)
        super().__init__(
            {
                "sites": In(AtomicPort(bus)).array(len(atomics)),
                "read": Out(ReadPort(bus)),
                "write": Out(WritePort(bus)),
            }
        )

    @staticmethod
    def suits(bus: Bus, atomics: Sequence[Atomic]) -> bool:
        return len({atomic.size for atomic in atomics}) == 1 and atomics[0].bits <= bus.data_bits

    def elaborate(self, platform: object) -> Module:
        m = Module()
        bus, read = self._bus, self.read
        word, value = register(bus.address_bits - self._low, "word"), register(self._bits, "value")
        claimed, held, failed = Signal(), Signal(), register(1, "failed")
        stale, changed = Signal(), Signal()
        performing, answering = Signal(), Signal(len(self.sites))
        valid, request, same = self._admit(m, word, ~claimed, performing)
        place = word[: bus.offset_bits - self._low]
        m.submodules.ledger = ledger = _Ledger(len(self.sites))
        m.d.comb += [
            performing.eq(valid & same & held & ledger.room & ~stale),
            read.bursts.payload.beat.eq(word[len(place) :]),
        ]
        with m.If(~claimed):
            m.d.sync += [word.eq(request.word), claimed.eq(valid), read.bursts.valid.eq(valid)]
        with m.Elif(read.bursts.ready):
            m.d.sync += read.bursts.valid.eq(0)
        with m.If(held & ~ledger.pending & ~performing):
            m.d.sync += [claimed.eq(0), held.eq(0)]
        with m.If(read.arrived):
            m.d.sync += [held.eq(1), failed.eq(read.error)]
            m.d.sync += value.eq(choose(place, words(read.data, self._bits)))
        with m.Elif(performing):
            kinds = [atomic.new(value, Const(0), request.operand) for atomic in self._atomics]
            m.d.sync += value.eq(pick(list(request.site), kinds))

        old, polled = register(self._bits, "old"), Signal()
        m.d.comb += changed.eq(answering.any() & (old != value) & ~failed)
        m.d.sync += [
            old.eq(value),
            answering.eq(Mux(performing, request.site, 0)),
            polled.eq(held & (polled | (answering.any() & ~changed))),
        ]
        m.d.comb += stale.eq(elapsed(m, "stale", AtomicEngine.FRESH_AFTER, ~polled))
        for site, own in zip(self.sites, answering, strict=True):
            m.d.comb += [site.answered.eq(own), site.old.eq(old)]
        refused = self._write_back(m, word, value, changed, ledger)
        m.d.comb += [ledger.performing.eq(performing), ledger.site.eq(number_of(request.site))]
        for number, port in enumerate(self.sites):
            own = ledger.completing & (ledger.oldest_site == number)
            m.d.sync += [
                port.completed.eq(own),
                port.read_error.eq(own & failed),
                port.write_error.eq(own & refused),
            ]
        return m

    def _admit(
        self, m: Module, word: Value, claiming: Value, taken: Value
    ) -> tuple[Value, Any, Value]:
        """Holds a request until it is `taken`. Returns valid, it, and if it is for `word`."""
        operand_bits = max(atomic.operand_bits for atomic in self._atomics)
        fields = {"word": len(word), "operand": operand_bits, "site": len(self.sites)}
        valid, request = Signal(), register(data.StructLayout(fields), "request")
        same, free = register(1, "same"), taken | ~valid
        grants = take_turns(m, "turn", [site.requests.valid & free for site in self.sites])
        asked = pick(grants, [site.requests.payload for site in self.sites])
        asked = self.sites[0].requests.payload.shape()(asked)
        for site, grant in zip(self.sites, grants, strict=True):
            m.d.comb += site.requests.ready.eq(grant)
        with m.If(free):
            m.d.sync += [
                valid.eq(Cat(grants).any()),
                request.word.eq(asked.address[self._low :]),
                request.operand.eq(asked.operand),
                request.site.eq(Cat(grants) if grants[1:] else 1),
                same.eq(asked.address[self._low :] == word),
            ]
        with m.Elif(claiming):
            m.d.sync += same.eq(1)
        return valid, request, same

    def _write_back(
        self, m: Module, word: Value, value: Value, changed: Value, ledger: _Ledger
    ) -> Value:
        """Goes round and round: takes the value as it is, and writes it if it has changed.

        Returns whether a write has failed.
        """
        port, places = self.write, self._bus.data_bits // self._bits
        place, written = word[: exact_log2(places)], register(self._bits, "written")
        starting, ending, dirty, refused = Signal(init=1), Signal(), Signal(), Signal()
        writes = starting & (dirty | changed)
        size = self._bits // 8
        m.d.comb += [
            port.bursts.payload.beat.eq(word[len(place) :]),
            port.beats.payload.data.eq(written.replicate(places)),
            port.beats.payload.strobe.eq(Cat((place == k).replicate(size) for k in range(places))),
        ]
        for each in (port.bursts, port.beats):
            m.d.sync += each.valid.eq(writes | (each.valid & ~each.ready))
        with m.If(starting):
            m.d.sync += written.eq(value)
        m.d.sync += [
            dirty.eq((dirty | changed) & ~starting),
            ending.eq(port.written | (starting & ~writes)),
            starting.eq(ending),
            # A failed write counts against all that complete until the word is read again.
            refused.eq((refused | port.error) & ~self.read.arrived),
        ]
        m.d.comb += [ledger.starting.eq(starting), ledger.ending.eq(ending)]
        return refused


class _Ledger(wiring.Component):
    """Requests that were performed before a round was `starting` complete after its `ending`.

    They do so in order, one a cycle. Any that has not is `pending`.
    """

    performing: Signal
    site: Signal
    starting: Signal
    ending: Signal
    room: Signal
    pending: Signal
    completing: Signal
    oldest_site: Signal

    def __init__(self, sites: int) -> None:
        super().__init__(
            dict.fromkeys(("performing", "starting", "ending"), In(1))
            | dict.fromkeys(("room", "pending", "completing"), Out(1))
            | {"site": In(range(sites)), "oldest_site": Out(range(sites))}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        pointer, places = pointer_for(len(self.site), _INCOMPLETE)
        tail = pointer(m, "tail", _INCOMPLETE, self.performing)
        head = pointer(m, "head", _INCOMPLETE, self.completing)
        head.keep_behind(m, tail, self.pending)
        covered, limit = (
            Signal(len(tail.at), name=n, init=tail.init) for n in ("covered", "limit")
        )
        with m.If(self.starting):
            m.d.sync += covered.eq(tail.at)
        with m.If(self.ending):
            m.d.sync += limit.eq(covered)
        # One place stays free, so that equal pointers mean that nothing lies between them.
        m.d.comb += [self.completing.eq(head.at != limit), self.room.eq(tail.following != head.at)]
        if len(self.site):
            m.submodules.owners = owners = ram(len(self.site), places)
            write, read = owners.write_port(), owners.read_port(domain="comb")
            m.d.comb += [
                write.addr.eq(tail.at),
                write.data.eq(self.site),
                write.en.eq(self.performing),
                read.addr.eq(head.at),
                self.oldest_site.eq(read.data),
            ]
        return m
