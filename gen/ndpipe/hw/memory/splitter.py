"""Turns requests into steps, each of which needs at most one new beat."""

from __future__ import annotations

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ndpipe.hw.memory.bus import BLOCK_BITS
from ndpipe.hw.memory.footprint import Footprint
from ndpipe.hw.memory.logic import choose, lowest, register, words


def step_layout(footprint: Footprint, *, writes: bool) -> data.StructLayout:
    """One beat of a request. A request with no lane enabled is one step that is not `enabled`.

    `index` counts beats from the one that holds the request's address, and `last` ends the request.
    The enabled step before this one had the `same` beat, or the one that this `follows` in a block.
    A `paired` step has index 1 and stands for index 0 too, which is that earlier step's beat.
    A store's bytes for the shared beat are the `head`.
    """
    fields: dict[str, Any] = {
        "enabled": 1,
        "beat": footprint.bus.beat_bits,
        "same": 1,
        "follows": 1,
        "place": range(footprint.places),
        "index": range(footprint.span),
        "paired": 1,
        "last": 1,
    }
    if writes:
        fields |= {"data": footprint.bus.data_bits, "mask": footprint.grains}
    if writes and footprint.span > 1:
        fields |= {"head_data": footprint.bus.data_bits, "head_mask": footprint.grains}
    return data.StructLayout(fields)


class Splitter(wiring.Component):
    """Gives one step a cycle. The whole pipeline moves when `o.ready`, which must not await valid.

    `pending` says that an enabled request is inside. While it is set the open burst must not
    expire, because a step may have been paired already; `expired` reports that it has.
    """

    i: stream.Interface
    o: stream.Interface
    pending: Signal
    occupied: Signal
    expired: Signal

    def __init__(self, footprint: Footprint, *, writes: bool, volatile: bool) -> None:
        self._footprint, self._writes, self._volatile = footprint, writes, volatile
        super().__init__(
            {
                "i": In(stream.Signature(footprint.request(writes=writes))),
                "o": Out(stream.Signature(step_layout(footprint, writes=writes))),
                "pending": Out(1),
                "occupied": Out(1),
                "expired": In(1),
            }
        )

    @staticmethod
    def stages(footprint: Footprint) -> int:
        """The cycles from a request to its first step, and the most requests inside."""
        return 2 if footprint.span == 1 else 4

    def elaborate(self, platform: object) -> Module:
        m = Module()
        valid, step = Signal(), register(self.o.payload.shape(), "step")
        split = self._within_a_beat if self._footprint.span == 1 else self._across_beats
        pending, occupied = split(m, valid, step)
        self._compare(m, valid, step)
        m.d.comb += [
            self.pending.eq(
                pending | (valid & step.enabled) | (self.o.valid & self.o.payload.enabled)
            ),
            self.occupied.eq(occupied | valid | self.o.valid),
        ]
        return m

    def _compare(self, m: Module, valid: Value, step: Any) -> None:
        """The last stage. Comparing addresses takes most of a cycle, so it does nothing else."""
        compared = register(step.shape(), "compared")
        latest = register(len(step.beat), "latest")
        near = step.beat[BLOCK_BITS:] == latest[BLOCK_BITS:]
        m.d.comb += self.o.payload.eq(compared)
        with m.If(self.o.ready):
            m.d.sync += [
                self.o.valid.eq(valid),
                compared.eq(step),
                compared.same.eq(near & (step.beat[:BLOCK_BITS] == latest[:BLOCK_BITS])),
                compared.follows.eq(near & (step.beat[:BLOCK_BITS] == latest[:BLOCK_BITS] + 1)),
            ]
            with m.If(valid & step.enabled):
                m.d.sync += latest.eq(step.beat)

    def _within_a_beat(self, m: Module, valid: Signal, step: Any) -> tuple[Value, Value]:
        """Makes steps. Returns `pending` and `occupied` for the stages before `step`: none."""
        footprint, request = self._footprint, self.i.payload
        place = footprint.place_of(request.address)
        with m.If(self.o.ready):
            m.d.sync += [
                valid.eq(self.i.valid),
                step.last.eq(1),
                step.enabled.eq(request.enable.any()),
                step.beat.eq(footprint.beat_of(request.address)),
                step.place.eq(place),
            ]
            if self._writes:
                # The data goes to every place, and the mask picks one: no shifter.
                padded = Signal(8 * footprint.pitch)
                m.d.comb += padded.eq(request.data)
                m.d.sync += [
                    step.data.eq(padded.replicate(footprint.places)),
                    step.mask.eq(footprint.mask(request.enable, place)),
                ]
        m.d.comb += self.i.ready.eq(self.o.ready)
        return Const(0), Const(0)

    def _across_beats(self, m: Module, valid: Signal, step: Any) -> tuple[Value, Value]:
        """Finds the beats that a request touches, then walks them. Returns as `_within_a_beat`."""
        footprint, request = self._footprint, self.i.payload
        entered, walking = Signal(), Signal()
        entry = self._stage("entry", 8 * footprint.bytes)
        walk = self._stage("walk", footprint.span * footprint.bus.data_bits)
        paired = register(1, "paired")

        rest = Signal(footprint.span)
        m.d.comb += [
            rest.eq(Mux(walking, _without_lowest(walk.touched), 0)),
            self.i.ready.eq(self.o.ready & (rest == 0)),
        ]
        mask = Signal.like(entry.mask)
        place = footprint.place_of(request.address)
        m.d.comb += mask.eq(footprint.mask(request.enable, place))
        shares = self._shares(m, entry, entered & self.i.ready)
        with m.If(self.i.ready):
            m.d.sync += [
                entered.eq(self.i.valid),
                entry.beat.eq(footprint.beat_of(request.address)),
                entry.place.eq(place),
                entry.touched.eq(Cat(beat.any() for beat in words(mask, footprint.grains))),
                walking.eq(entered),
                walk.beat.eq(entry.beat),
                walk.place.eq(entry.place),
                walk.touched.eq(Cat(entry.touched[0] & ~shares, entry.touched[1:])),
                paired.eq(shares),
            ]
            if self._writes:
                m.d.sync += [
                    entry.mask.eq(mask),
                    entry.data.eq(request.data),
                    walk.mask.eq(entry.mask),
                    walk.data.eq(entry.data << footprint.bit_of(entry.place)),
                ]
        with m.Elif(self.o.ready):
            m.d.sync += [walk.touched.eq(rest), paired.eq(0)]
        with m.If(self.o.ready):
            m.d.sync += [valid.eq(walking), step.paired.eq(paired), step.last.eq(rest == 0)]
            self._take_lowest(m, walk, step)
        return (entered & entry.touched.any()) | (walking & walk.touched.any()), entered | walking

    def _stage(self, name: str, data_bits: int) -> Any:
        footprint = self._footprint
        fields = {
            "beat": footprint.bus.beat_bits,
            "place": range(footprint.places),
            "touched": footprint.span,
            "mask": footprint.span * footprint.grains,
            "data": data_bits if self._writes else 0,
        }
        return register(data.StructLayout(fields), name)

    def _shares(self, m: Module, entry: Any, leaving: Value) -> Value:
        """Whether a request starts in the beat where the last one ended, and runs on from it."""
        shares = Signal()
        if self._volatile:
            return shares
        end, still_open = register(len(entry.beat), "end"), Signal()
        highest = Signal(range(self._footprint.span))
        m.d.comb += [
            highest.eq(self._footprint.span - 1 - lowest(entry.touched[::-1])),
            shares.eq(still_open & (entry.beat == end) & entry.touched[:2].all()),
        ]
        moved_on = leaving & entry.touched.any()
        m.d.sync += still_open.eq(Mux(moved_on, 1, still_open & ~self.expired))
        with m.If(moved_on):
            m.d.sync += end.eq(entry.beat + highest)
        return shares

    def _take_lowest(self, m: Module, walk: Any, step: Any) -> None:
        footprint = self._footprint
        index = lowest(walk.touched)
        m.d.sync += [
            step.enabled.eq(walk.touched.any()),
            step.beat.eq(walk.beat + index),
            step.place.eq(walk.place),
            step.index.eq(index),
        ]
        if self._writes:
            beats = words(walk.data, footprint.bus.data_bits)
            masks = words(walk.mask, footprint.grains)
            m.d.sync += [
                step.data.eq(choose(index, beats)),
                step.mask.eq(choose(index, masks)),
                step.head_data.eq(beats[0]),
                step.head_mask.eq(masks[0]),
            ]


def _without_lowest(bits: Value) -> Value:
    """`bits & (bits - 1)`, without a carry chain on the way to `ready`."""
    return Cat(bits[index] & bits[:index].any() for index in range(len(bits)))
