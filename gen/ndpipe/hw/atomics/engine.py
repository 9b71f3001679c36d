"""The one place where the atomics of an AXI4 master happen."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, memory, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from ndpipe.hw.atomics.batching import Batching
from ndpipe.hw.atomics.cells import CellReader, CellWriter, in_block_ram
from ndpipe.hw.atomics.operation import WORD_BITS, WORD_BYTES, Atomic
from ndpipe.hw.atomics.port import AtomicPort
from ndpipe.hw.fifo import Fifo, ram_style
from ndpipe.hw.levels import Level
from ndpipe.hw.memory import Bus, Interconnect, ReadPort, WritePort
from ndpipe.hw.memory.logic import choose, number_of, register, words
from ndpipe.hw.round_robin import take_turns
from ndpipe.hw.turns import pick

_STAGES = 6
"""Registers outside the queues: three to look a request up, and three to perform it."""


class AtomicEngine(wiring.Component):
    """Performs the requests of its `sites`, one a cycle, in the order that it takes them.

    A request holds a slot of a ring until its write has had its response. If a slot still holds
    one of its words, it takes the value from the newest such slot and not from memory. So no read
    is sent while a write to its word is under way, and no value outlives its last request.

    A request that changes nothing writes nothing, and the ring is emptied `FRESH_AFTER` cycles
    after one such took its value from a slot. So those that poll a word neither undo a plain store
    to it nor miss it for long.
    """

    CAPACITY = 64
    """Each slot costs an address comparator. These cover a read's round trip or a write's."""
    FRESH_AFTER = 1024
    ANSWER_LATENCY = _STAGES + 2 * Fifo.LATENCY + Interconnect.READ_LATENCY
    """Cycles added to those of the memory."""
    COMPLETION_LATENCY = (
        ANSWER_LATENCY
        + CellWriter.STAGES
        + CellWriter.HOLD
        + 2 * Fifo.LATENCY
        + Interconnect.WRITE_LATENCY
    )

    sites: list[Any]
    read: Any
    write: Any

    def __init__(self, bus: Bus, atomics: Sequence[Atomic], slots: int = CAPACITY) -> None:
        """`atomics` tells what each site does. `slots` is a power of two, up to `CAPACITY`."""
        if not atomics:
            raise ValueError("an atomic engine has at least one site")
        self._bus, self._atomics, self._slots = bus, tuple(atomics), slots
        self._kinds = list(dict.fromkeys(atomics))
        self._words = max(atomic.size for atomic in atomics) // WORD_BYTES
        self._within = exact_log2(WORD_BYTES * self._words)
        self._request = data.StructLayout(
            {
                "address": bus.address_bits,
                "operand": max(atomic.operand_bits for atomic in atomics),
                "mask": self._words,
                "kind": range(len(self._kinds)),
                "site": range(len(atomics)),
            }
        )
        super().__init__(
            {
                "sites": In(AtomicPort(bus)).array(len(atomics)),
                "read": Out(ReadPort(bus)),
                "write": Out(WritePort(bus)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.reader = reader = CellReader(self._bus, self._words, self._slots)
        m.submodules.writer = writer = CellWriter(self._bus, self._words, self._slots)
        retiring, polled = Signal(), Signal()
        valid, request = self._admit(m, retiring, polled)
        work = self._look_up(m, valid, request, retiring, reader)
        valid, result = self._perform(m, work, reader.o)
        self._reach_memory(m, reader, writer, valid)
        changed = (result.old != result.new) & ~result.failed
        m.d.sync += polled.eq(valid & result.forwarded & ~changed)
        for number, site in enumerate(self.sites):
            m.d.comb += site.answered.eq(valid & _is(result.request.site, number))
            m.d.comb += site.old.eq(self._atomics[number].old(result.old, result.request.address))
        m.d.comb += [
            writer.valid.eq(valid & changed),
            writer.cell.eq(result.request.address[self._within :]),
            writer.mask.eq(result.request.mask),
            writer.data.eq(result.new),
        ]
        m.d.comb += retiring.eq(self._retire(m, valid, result, writer))
        return m

    def _reach_memory(
        self, m: Module, reader: CellReader, writer: CellWriter, performed: Value
    ) -> None:
        m.submodules.batching = batching = Batching(self._bus, self._slots)
        for mover, port, name in ((reader, self.read, "reads"), (writer, self.write, "writes")):
            wiring.connect(m, mover.port, wiring.flipped(port))
            wiring.connect(m, mover.bursts, getattr(batching, f"{name}_in"))
            wiring.connect(m, getattr(batching, f"{name}_out"), mover.released)
        m.d.comb += [
            batching.asked.eq(reader.valid),
            batching.fetched.eq(reader.o.valid & reader.o.ready),
            batching.performed.eq(performed),
        ]

    def _admit(self, m: Module, retiring: Value, polled: Value) -> tuple[Value, Any]:
        """Gives the sites turns while a slot is free. Returns the request of the last cycle."""
        admitting, age = Signal(), Signal(range(self.FRESH_AFTER + 1))
        held = Level(m, "held", self._slots, admitting, retiring)
        stale = age[-1]
        with m.If(~held.at_least(1)):
            m.d.sync += age.eq(0)
        with m.Elif(~stale & (polled | age.any())):
            m.d.sync += age.eq(age + 1)
        room = ~held.value[-1] & ~stale
        asking = [site.requests.valid & room for site in self.sites]
        grants = take_turns(m, "sites", asking)
        m.d.comb += admitting.eq(Cat(asking).any())
        offers = []
        for number, (site, atomic) in enumerate(zip(self.sites, self._atomics, strict=True)):
            offer, asked = Signal(self._request, name=f"offer{number}"), site.requests.payload
            upper = asked.address[self._within - 1]
            whole = atomic.size == WORD_BYTES * self._words
            m.d.comb += [
                site.requests.ready.eq(grants[number]),
                offer.address.eq(asked.address),
                offer.operand.eq(asked.operand),
                offer.mask.eq(-1 if whole else Cat(~upper, upper)),
                offer.kind.eq(self._kinds.index(atomic)),
                offer.site.eq(number),
            ]
            offers.append(Value.cast(offer))
        valid, request = Signal(name="admitted"), register(self._request, "admitted_request")
        m.d.sync += [valid.eq(admitting), request.eq(pick(grants, offers))]
        return valid, request

    def _look_up(
        self, m: Module, valid: Value, request: Any, retiring: Value, reader: CellReader
    ) -> Any:
        """Returns the stream of requests, each with the slots that hold its words, if any do."""
        cell = request.address[self._within :]
        tail, head = (
            _ring(m, "tail", self._slots, valid),
            _ring(m, "head", self._slots, retiring),
        )
        tags = [register(len(cell), f"tag{slot}") for slot in range(self._slots)]
        for slot, tag in enumerate(tags):
            m.d.sync += tag.eq(Mux(valid & tail[slot], cell, tag))
        same = Signal(self._slots)
        m.d.comb += same.eq(Cat(tag == cell for tag in tags))

        slots = data.ArrayLayout(range(self._slots), self._words)
        layout = {"request": self._request, "held": self._words, "slots": slots, "reads": 1}
        m.submodules.work = work = Fifo(data.StructLayout(layout), in_block_ram(self._slots))
        compared, earlier = Signal(), register(self._request, "compared_request")
        entry = register(work.i.payload.shape(), "looked_up")
        m.d.sync += [compared.eq(valid), earlier.eq(request), entry.request.eq(earlier)]
        held = Signal(self._words)
        for word in range(self._words):
            newest = Signal(self._slots, name=f"newest{word}")
            found = register(self._slots, f"found{word}")
            kept = newest & ~Mux(retiring, head, 0)
            m.d.sync += [
                found.eq(same & newest),
                newest.eq(Mux(valid & request.mask[word], kept & ~same | tail, kept)),
                entry.slots[word].eq(number_of(found)),
            ]
            m.d.comb += held[word].eq(found.any())
        m.d.sync += [
            work.i.valid.eq(compared),
            entry.held.eq(held),
            entry.reads.eq((earlier.mask & ~held).any()),
        ]
        m.d.comb += [
            work.i.payload.eq(entry),
            reader.valid.eq(work.i.valid & entry.reads),
            reader.cell.eq(entry.request.address[self._within :]),
            reader.mask.eq(entry.request.mask),
        ]
        return work.o

    def _perform(self, m: Module, work: Any, fetched: Any) -> tuple[Value, Any]:
        """Three stages: read the slots, choose the old value, and compute the new one.

        A word that comes from a failed read stays marked as it is handed on, and is never written.
        """
        starting = work.valid & (fetched.valid | ~work.payload.reads)
        m.d.comb += [work.ready.eq(starting), fetched.ready.eq(starting & work.payload.reads)]
        choosing, computing, finished = Signal(), Signal(), Signal()
        entry, read = (
            register(work.payload.shape(), "entry"),
            register(fetched.payload.shape(), "read"),
        )
        bits = WORD_BITS * self._words
        fields = {"request": self._request, "old": bits, "failed": 1, "forwarded": 1}
        step = register(data.StructLayout(fields), "step")
        result = register(data.StructLayout(fields | {"new": bits}), "result")
        slot, new = Signal(range(self._slots)), Signal(bits)
        request = step.request
        outcomes = [kind.new(step.old, request.address, request.operand) for kind in self._kinds]
        outcome = words(choose(request.kind, outcomes), WORD_BITS)
        failures = []
        for word, old in enumerate(words(step.old, WORD_BITS)):
            m.d.comb += new.word_select(word, WORD_BITS).eq(
                Mux(request.mask[word], outcome[word], old)
            )
            marked = Cat(outcome[word], step.failed)
            stored = self._slot_values(m, word, work.payload.slots[word], slot, computing, marked)
            handed = Mux(computing & (entry.slots[word] == slot), marked, stored)
            from_memory = Cat(read.data.word_select(word, WORD_BITS), read.error)
            value = Mux(entry.held[word], handed, from_memory)
            m.d.sync += old.eq(value[:WORD_BITS])
            failures.append(value[WORD_BITS] & entry.request.mask[word])
        m.d.sync += [
            Cat(choosing, computing, finished).eq(Cat(starting, choosing, computing)),
            entry.eq(work.payload),
            read.eq(fetched.payload),
            step.request.eq(entry.request),
            step.failed.eq(Cat(failures).any()),
            step.forwarded.eq((entry.held & entry.request.mask).any()),
            slot.eq(slot + computing),
            result.eq(Cat(step, new)),
        ]
        return finished, result

    def _slot_values(
        self, m: Module, word: int, wanted: Value, slot: Value, writing: Value, value: Value
    ) -> Value:
        """One word of each slot. Returns that of the last cycle's `wanted`, with its write."""
        attrs = ram_style(len(value), self._slots)
        ram = memory.Memory(shape=len(value), depth=self._slots, init=[], attrs=attrs)
        m.submodules[f"values{word}"] = ram
        write = ram.write_port()
        read = ram.read_port(transparent_for=[write])
        m.d.comb += [write.addr.eq(slot), write.data.eq(value), write.en.eq(writing)]
        m.d.comb += read.addr.eq(wanted)
        return read.data

    def _retire(self, m: Module, valid: Value, result: Any, writer: CellWriter) -> Value:
        """Returns whether the oldest slot is freed. A write that joined another comes after it."""
        layout = {"site": range(len(self.sites)), "failed": 1, "wrote": 1, "opened": 1}
        m.submodules.done = done = Fifo(data.StructLayout(layout), self._slots)
        oldest, refused = done.o.payload, register(1, "refused")
        retiring = done.o.valid & (writer.o.valid | ~oldest.opened)
        failure = Mux(oldest.opened, writer.o.payload, refused)
        outcome = register(len(Value.cast(oldest)) - 1, "outcome")
        m.d.sync += [
            done.i.valid.eq(valid),
            outcome.eq(Cat(result.request.site, result.failed, writer.valid)),
        ]
        m.d.comb += [
            done.i.payload.eq(Cat(outcome, writer.opened)),
            done.o.ready.eq(retiring),
            writer.o.ready.eq(retiring & oldest.opened),
        ]
        with m.If(retiring):
            m.d.sync += refused.eq(failure)
        for number, site in enumerate(self.sites):
            own = retiring & _is(oldest.site, number)
            m.d.sync += [
                site.completed.eq(own),
                site.read_error.eq(own & oldest.failed),
                site.write_error.eq(own & oldest.wrote & failure),
            ]
        return retiring


def _is(index: Value, number: int) -> Value:
    return index == number if len(index) else Const(1)


def _ring(m: Module, name: str, places: int, step: Value) -> Signal:
    """One set bit, which moves on with each `step`."""
    place = Signal(places, name=name, init=1)
    with m.If(step):
        m.d.sync += place.eq(place.rotate_left(1))
    return place
