"""The unit for a load and a store that change a word in place, as in `a[k] += x`."""

from __future__ import annotations

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from ndpipe.hw.fifo import Fifo, ReservedFifo, count, ram
from ndpipe.hw.memory.bus import Bus, ReadPort, WritePort
from ndpipe.hw.memory.directory import MOST_IN_FLIGHT, WAYS, Directory
from ndpipe.hw.memory.load import Load
from ndpipe.hw.memory.logic import register
from ndpipe.hw.memory.store import Store
from ndpipe.hw.turns import site_signature

FEWEST_WORDS = 4 * WAYS
_QUEUED = 255
"""Updates that await their load's data, and as many again that await their store."""


class UpdateCache(wiring.Component):
    """A write-through cache of `words` aligned words of `size` bytes, for one update a cycle.

    `load` and `store` are a `Load`'s and an acknowledged `Store`'s streams. Each load request is
    followed by one store request, which if enabled has the address of that load, also enabled.
    Loads may run far ahead: each is answered with what the latest earlier store to its word left
    there, and waits only if that store has not been requested yet.

    `stale` says that another unit has written memory. `hit` and `miss` pulse for enabled loads.
    `latency` and `capacity` are those of `load`.
    """

    load: Any
    store: Any
    read_port: Any
    port: Any
    flush: Signal
    stale: Signal
    idle: Signal
    hit: Signal
    miss: Signal

    def __init__(self, bus: Bus, *, size: int, words: int) -> None:
        if words < FEWEST_WORDS or words & (words - 1):
            raise ValueError(
                f"a cache has a power of two of words from {FEWEST_WORDS}: not {words}"
            )
        self._bus, self._size, self._words = bus, size, words
        self._load = load = Load(bus, size=size, alignment=size, streaming=False)
        self._store = store = Store(bus, size=size, alignment=size, acknowledged=True)
        # They are elaborated only if this is, which gives its own warning.
        vars(load)["_MustUse__used"] = vars(store)["_MustUse__used"] = True
        self.latency, self.slack = Directory.STAGES + load.latency + 2, load.slack
        self.capacity = Directory.STAGES + _QUEUED + 3
        if self.capacity + _QUEUED + store.capacity > MOST_IN_FLIGHT:
            raise ValueError("the directory cannot count all the updates that may be in flight")
        request = {"address": bus.address_bits, "enable": 1}
        sites = {
            "load": Out(site_signature(request, {"data": 8 * size})),
            "store": Out(site_signature(request | {"data": 8 * size}, {})),
        }
        super().__init__(
            sites
            | {
                "read_port": Out(ReadPort(bus)),
                "port": Out(WritePort(bus)),
                "flush": In(1),
                "stale": In(1),
                "idle": Out(1, init=1),
                "hit": Out(1),
                "miss": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        low = exact_log2(self._size)
        m.submodules.directory = directory = Directory(self._bus.address_bits - low, self._words)
        m.submodules.fetch = fetch = self._load
        m.submodules.write = write = self._store
        found, request = directory.o.payload, self.load.i
        fields = {name: found[name].shape() for name in ("enabled", "slot", "missed", "gap")}
        m.submodules.queue = queue = Fifo(data.StructLayout(fields), _QUEUED)
        wiring.connect(m, fetch.port, wiring.flipped(self.read_port))
        wiring.connect(m, write.port, wiring.flipped(self.port))
        wiring.connect(m, write.o, wiring.flipped(self.store.o))
        m.d.comb += [queue.i.payload[name].eq(found[name]) for name in fields]
        m.d.comb += [
            directory.i.valid.eq(request.valid),
            directory.i.payload.word.eq(request.payload.address[low:]),
            directory.i.payload.enabled.eq(request.payload.enable),
            request.ready.eq(directory.i.ready),
            directory.o.ready.eq(queue.i.ready & fetch.i.ready),
            directory.retire.eq(write.o.valid & write.o.ready),
            directory.clear.eq(self.flush | self.stale),
            queue.i.valid.eq(directory.o.valid & directory.o.ready),
            self.miss.eq(queue.i.valid & found.missed),
            self.hit.eq(queue.i.valid & found.enabled & ~found.missed),
            fetch.i.valid.eq(self.miss),
            fetch.i.payload.address.eq(Cat(Const(0, low), found.word)),
            fetch.i.payload.enable.eq(1),
            write.flush.eq(self.flush),
            self.idle.eq(write.idle),
        ]
        self._keep(m, queue.o)
        return m

    def _keep(self, m: Module, queue: Any) -> None:
        """Answers loads, and puts each word back: as stored, or else as it was."""
        fills, answers, stores = self._load.o, self.load.o, self.store.i
        bits = 8 * self._size
        m.submodules.words = words = ram(bits, self._words)
        read, write = words.read_port(), words.write_port()
        layout = data.StructLayout({"enabled": 1, "slot": range(self._words), "data": bits})
        m.submodules.lent = lent = ReservedFifo(layout.size, _QUEUED)
        returning = layout(lent.o.payload)
        moving, taken, reading, stored = Signal(), Signal(), Signal(), Signal()
        unstored = Signal(range(_QUEUED + 1))
        step, fill = register(queue.payload.shape(), "step"), register(bits, "fill")
        value, answer = Signal(bits), register(bits, "answer")
        known = Mux(queue.payload.missed, fills.valid, unstored <= queue.payload.gap)
        count(m, unstored, taken, stored)
        m.d.comb += [
            moving.eq(answers.ready | ~answers.valid),
            queue.ready.eq(moving & lent.room & known),
            taken.eq(queue.valid & queue.ready),
            fills.ready.eq(taken & queue.payload.missed),
            read.addr.eq(queue.payload.slot),
            read.en.eq(moving),
            value.eq(Mux(step.missed | ~step.enabled, fill, read.data)),
            answers.payload.data.eq(answer),
            lent.reserve.eq(taken),
            lent.write.eq(moving & reading),
            lent.data.eq(Cat(step.enabled, step.slot, value)),
            self._store.i.valid.eq(stores.valid & lent.o.valid),
            self._store.i.payload.eq(stores.payload),
            stores.ready.eq(self._store.i.ready & lent.o.valid),
            stored.eq(stores.valid & stores.ready),
            lent.o.ready.eq(stored),
            write.addr.eq(returning.slot),
            write.data.eq(Mux(stores.payload.enable, stores.payload.data, returning.data)),
            write.en.eq(stored & returning.enabled),
        ]
        with m.If(moving):
            m.d.sync += [
                reading.eq(taken),
                step.eq(queue.payload),
                fill.eq(fills.payload.data),
                answers.valid.eq(reading),
                answer.eq(value),
            ]
