"""The unit that serves several stores whose order matters."""

from __future__ import annotations

from typing import Any

from amaranth import Cat, Const, Module, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ndpipe.hw.fifo import Fifo, ReservedFifo
from ndpipe.hw.memory.bus import Bus, WritePort
from ndpipe.hw.memory.combiner import WriteCombiner
from ndpipe.hw.memory.footprint import Footprint
from ndpipe.hw.memory.store import Store
from ndpipe.hw.skid import SkidBuffer
from ndpipe.hw.turns import pick, site_signature, take_turns
from ndpipe.verilog.library import allow_unused


class SharedStore(wiring.Component):
    """Lets `count` sites take strict turns at one `Store`, with one request each a round.

    They share its AXI ID, so they reach memory in program order with no wait for responses. Takes
    one enabled request a cycle, and any disabled ones of the round.

    Each site has a `Store`'s `i` and `o`, and `capacity` and `latency` are those of one site. Its
    `i.ready` depends on the sites' requests, so `i.valid` must not depend on any of those.

    Sites in `lockstep` are enabled together, and each one's address is one of `offsets` past that
    of the site before. They go through a `WriteCombiner`, and so cannot be `acknowledged`.
    """

    sites: list[Any]
    port: Any
    offsets: Any
    flush: Signal
    idle: Signal

    def __init__(
        self,
        bus: Bus,
        count: int,
        *,
        acknowledged: bool = False,
        lockstep: bool = False,
        **shape: Any,
    ) -> None:
        """`shape` has the other arguments of the `Store`."""
        if count < 1:
            raise ValueError(f"a shared store has at least one site, not {count}")
        if lockstep and acknowledged:
            raise ValueError("stores that are combined cannot be acknowledged")
        self._acknowledged = acknowledged
        sizes = shape["size"], shape["alignment"], shape.get("lanes", 1)
        self._combined = Footprint(bus, *sizes) if lockstep else None
        offsets = data.ArrayLayout(bus.address_bits, count - 1)
        self._store = store = Store(bus, acknowledged=acknowledged, **shape)
        # It is elaborated only if this is, which gives its own warning.
        allow_unused(store)
        self.capacity, self.latency = SkidBuffer.CAPACITY, SkidBuffer.LATENCY
        if acknowledged:
            self.capacity, self.latency = (
                store.capacity,
                SkidBuffer.LATENCY + store.latency + Fifo.LATENCY,
            )
        request: Any = store.i.payload.shape()
        super().__init__(
            {
                "sites": Out(site_signature(request.members, {})).array(count),
                "port": Out(WritePort(bus)),
                "flush": In(1),
                "idle": Out(1, init=1),
                **({"offsets": In(offsets)} if lockstep else {}),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.store = store = self._store
        wiring.connect(m, store.port, wiring.flipped(self.port))
        m.d.comb += [store.o.ready.eq(1), store.flush.eq(self.flush)]
        taken = [site.i.valid & site.i.ready for site in self.sites]
        occupied = (
            self._combine(m, self._combined, taken) if self._combined else self._pass(m, taken)
        )
        m.d.comb += self.idle.eq(store.idle & ~occupied)
        return m

    def _choose(self, m: Module, rooms: list[Value], i: Any, request: Any) -> Value:
        """Puts the enabled request whose turn it is on `request`. Returns whether there is one."""
        requests, rooms = [site.i for site in self.sites], [room & i.ready for room in rooms]
        chosen = take_turns(m, requests, rooms, [Const(1)] * len(requests))
        m.d.comb += request.eq(pick(chosen, [each.payload for each in requests]))
        return Cat(chosen).any()

    def _pass(self, m: Module, taken: list[Value]) -> Value:
        """Gives the store the requests in their order. Returns whether one is on its way."""
        store = self._store
        layout = data.StructLayout({"owners": len(taken), "request": store.i.payload.shape()})
        m.submodules.turn = turn = SkidBuffer(layout)
        if self._acknowledged:
            rooms = self._answer_when_written(m, taken, turn.o.payload.owners)
        else:
            rooms = self._answer_at_once(m, taken)
        enabled = self._choose(m, rooms, turn.i, turn.i.payload.request)
        # The store gets a request for each cycle that takes any: a disabled one if none is chosen.
        with m.If(~enabled):
            m.d.comb += turn.i.payload.request.enable.eq(0)
        m.d.comb += [
            turn.i.valid.eq(Cat(taken).any()),
            turn.i.payload.owners.eq(Cat(taken)),
            turn.o.ready.eq(store.i.ready),
            store.i.valid.eq(turn.o.valid),
            store.i.payload.eq(turn.o.payload.request),
        ]
        return turn.o.valid

    def _combine(self, m: Module, footprint: Footprint, taken: list[Value]) -> Value:
        """The same in bursts."""
        m.submodules.combiner = combiner = WriteCombiner(footprint, len(taken))
        wiring.connect(m, combiner.o, self._store.i)
        i = combiner.i
        enabled = self._choose(m, self._answer_at_once(m, taken), i, i.payload)
        m.d.comb += [i.valid.eq(enabled), i.payload.address.eq(self.sites[0].i.payload.address)]
        m.d.comb += [combiner.steps.eq(self.offsets), combiner.flush.eq(self.flush)]
        return combiner.occupied

    def _answer_at_once(self, m: Module, taken: list[Value]) -> list[Value]:
        """Drives each site's `o`. Returns whether each has room for another request."""
        rooms: list[Value] = []
        for number, site in enumerate(self.sites):
            m.submodules[f"tokens_{number}"] = tokens = SkidBuffer(site.o.payload.shape())
            wiring.connect(m, tokens.o, wiring.flipped(site.o))
            m.d.comb += tokens.i.valid.eq(taken[number])
            rooms.append(tokens.i.ready)
        return rooms

    def _answer_when_written(self, m: Module, taken: list[Value], owners: Value) -> list[Value]:
        """The same, but each of the store's tokens answers the `owners` of its request."""
        store = self._store
        # This holds as much as the store and is quicker, so it needs no handshakes.
        m.submodules.owed = owed = Fifo(len(taken), store.capacity)
        m.d.comb += [
            owed.i.valid.eq(store.i.valid & store.i.ready),
            owed.i.payload.eq(owners),
            owed.o.ready.eq(store.o.valid),
        ]
        rooms: list[Value] = []
        for number, site in enumerate(self.sites):
            m.submodules[f"tokens_{number}"] = tokens = ReservedFifo(0, self.capacity - 1)
            m.d.comb += [
                tokens.reserve.eq(taken[number]),
                tokens.write.eq(store.o.valid & owed.o.payload[number]),
                tokens.o.ready.eq(site.o.ready),
                site.o.valid.eq(tokens.o.valid),
            ]
            rooms.append(tokens.room)
        return rooms
