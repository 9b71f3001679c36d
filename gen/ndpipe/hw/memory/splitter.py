"""Turns requests into steps, each of which needs at most one new beat."""

from __future__ import annotations

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from ndpipe.hw.memory.bus import BLOCK_BITS
from ndpipe.hw.memory.footprint import Footprint
from ndpipe.hw.memory.logic import choose, lowest, register, without_lowest, words
from ndpipe.hw.memory.shifts import rotated_up

_LATE_BITS = 4
"""Of a place: so many levels of multiplexers fit beside the comparison of addresses."""


def step_layout(footprint: Footprint, *, writes: bool) -> data.StructLayout:
    """One beat of a request. A request with no lane enabled is one step that is not `enabled`.

    `index` counts beats from the one that holds the request's address, and `last` ends the request.
    The enabled step before this one had the `same` beat, or the one that this `follows` in a block.
    A `paired` step has index 1 and stands for index 0 too, which is that earlier step's beat.

    Copies of a store's `data` fill two beats: that shared one, for which it has the `head_mask`,
    and its own.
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
        bits = min(footprint.ring_bits, 2 * footprint.bus.data_bits)
        fields |= {"data": bits, "mask": footprint.grains, "head_mask": footprint.grains}
    return data.StructLayout(fields)


class Splitter(wiring.Component):
    """Gives one step a cycle. The whole pipeline moves when `o.ready`, which must not await valid.

    `pending` says that an enabled step is on its way. While it is set a store's open burst must not
    expire, because that step may have been paired already. `expires` says that the burst does so.
    Requests must come from a register.
    """

    i: stream.Interface
    o: stream.Interface
    pending: Signal
    occupied: Signal
    expires: Signal

    def __init__(self, footprint: Footprint, *, writes: bool, volatile: bool) -> None:
        self._footprint, self._writes, self._volatile = footprint, writes, volatile
        wide, bits = footprint.bytes > footprint.bus.beat_bytes, exact_log2(footprint.places)
        self._early = max(bits - _LATE_BITS, 0) if wide else bits
        """The bits of its place by which a store's data is turned before it is cut into beats.
        Turning a beat by the others is cheaper, if the request is wider than that."""
        super().__init__(
            {
                "i": In(stream.Signature(footprint.request(writes=writes))),
                "o": Out(stream.Signature(step_layout(footprint, writes=writes))),
                "pending": Out(1),
                "occupied": Out(1),
                "expires": In(1),
            }
        )

    @staticmethod
    def stages(footprint: Footprint) -> int:
        """The cycles from a request to its first step, and the most requests inside."""
        return 1 if footprint.span == 1 else 5

    def elaborate(self, platform: object) -> Module:
        m = Module()
        valid, step = Signal(), register(self.o.payload.shape(), "step")
        split = self._within_a_beat if self._footprint.span == 1 else self._across_beats
        pending, occupied = split(m, valid, step)
        self._compare(m, valid, step)
        m.d.comb += [
            self.pending.eq(pending | (self.o.valid & self.o.payload.enabled)),
            self.occupied.eq(occupied | self.o.valid),
        ]
        return m

    def _compare(self, m: Module, valid: Value, step: Any) -> None:
        """The last stage. Comparing addresses takes most of a cycle, so it does nothing else."""
        compared = register(step.shape(), "compared")
        latest, following = (
            register(len(step.beat), "latest"),
            register(BLOCK_BITS + 1, "following"),
        )
        low, near = step.beat[:BLOCK_BITS], step.beat[BLOCK_BITS:] == latest[BLOCK_BITS:]
        m.d.comb += [self.o.payload.eq(compared), self.o.payload.beat.eq(latest)]
        with m.If(self.o.ready):
            m.d.sync += [
                self.o.valid.eq(valid),
                compared.eq(step),
                compared.same.eq(near & (low == latest[:BLOCK_BITS])),
                compared.follows.eq(near & (low == following)),
            ]
            if self._writes and (late := len(step.place) - self._early):
                bits = self._footprint.bus.data_bits
                beats = (
                    rotated_up(w, step.place[-late:], bits >> late, bits)
                    for w in words(step.data, bits)
                )
                m.d.sync += compared.data.eq(Cat(beats))
            with m.If(valid & step.enabled):
                m.d.sync += [latest.eq(step.beat), following.eq(low + 1)]

    def _within_a_beat(self, m: Module, valid: Signal, step: Any) -> tuple[Value, Value]:
        """Makes steps. Returns `pending` and `occupied` for the stages before the last: none."""
        footprint, request = self._footprint, self.i.payload
        place = footprint.place_of(request.address)
        m.d.comb += [
            valid.eq(self.i.valid),
            step.last.eq(1),
            step.enabled.eq(request.enable.any()),
            step.beat.eq(footprint.beat_of(request.address)),
            step.place.eq(place),
        ]
        if self._writes:
            grains, unit = footprint.enabled_grains(request.enable), self._grains_per_place
            m.d.comb += [
                step.data.eq(request.data),
                step.mask.eq(rotated_up(grains, place, unit, footprint.grains)),
            ]
        m.d.comb += self.i.ready.eq(self.o.ready)
        return Const(0), Const(0)

    @property
    def _grains_per_place(self) -> int:
        return self._footprint.pitch // self._footprint.grain

    def _across_beats(self, m: Module, valid: Signal, step: Any) -> tuple[Value, Value]:
        """Registers a request, finds the beats that it touches, and then walks them.

        Returns as `_within_a_beat`.
        """
        footprint, request = self._footprint, self.i.payload
        entry, found, walk = (self._stage(name) for name in ("entry", "found", "walk"))
        enable, fitting = register(footprint.lanes, "enable"), register(footprint.grains, "fitting")
        # These two are 0 in a stage that holds no request.
        touched, unwalked = Signal(footprint.span), Signal(footprint.span)
        filled, finishing, paired = Signal(3), Signal(init=1), register(1, "paired")
        place, shares = footprint.place_of(request.address), self._shares(m, found.beat, touched)

        left = Signal(footprint.span)
        own = Cat(touched[0] & ~shares, touched[1:])
        m.d.comb += [
            left.eq(Mux(finishing, own, without_lowest(unwalked))),
            self.i.ready.eq(self.o.ready & finishing),
        ]
        with m.If(self.i.ready):
            m.d.sync += [
                filled.eq(Cat(self.i.valid, filled)),
                entry.beat.eq(footprint.beat_of(request.address)),
                entry.place.eq(place),
                enable.eq(request.enable),
                fitting.eq(footprint.fitting(place)),
                found.eq(entry),
                touched.eq(Mux(filled[0], footprint.touched(enable, fitting), 0)),
                walk.eq(found),
            ]
            if self._writes:
                self._lay_out(m, enable, entry, found, walk)
        with m.If(self.o.ready):
            m.d.sync += [
                unwalked.eq(left),
                finishing.eq(~without_lowest(left).any()),
                paired.eq(finishing & shares),
                valid.eq(filled[-1]),
                step.last.eq(finishing),
            ]
            self._take_lowest(m, walk, unwalked, paired, step)
        return touched.any() | unwalked.any() | (valid & step.enabled), filled.any() | valid

    def _stage(self, name: str) -> Any:
        footprint = self._footprint
        fields = {"beat": footprint.bus.beat_bits, "place": range(footprint.places)}
        if self._writes:
            fields |= {"mask": footprint.span * footprint.grains, "data": footprint.ring_bits}
        return register(data.StructLayout(fields), name)

    def _lay_out(self, m: Module, enable: Value, entry: Any, found: Any, walk: Any) -> None:
        """Moves a store's data and mask to their place, by half of its bits in each stage."""
        footprint = self._footprint
        m.d.sync += entry.data.eq(self.i.payload.data)
        for name, start, unit, end in (
            ("data", entry.data, 8 * footprint.pitch, self._early),
            ("mask", footprint.enabled_grains(enable), self._grains_per_place, len(entry.place)),
        ):
            bits, fine = len(walk[name]), end // 2
            m.d.sync += [
                found[name].eq(rotated_up(start, entry.place[:fine], unit, bits)),
                walk[name].eq(rotated_up(found[name], found.place[fine:end], unit << fine, bits)),
            ]

    def _shares(self, m: Module, beat: Value, touched: Value) -> Value:
        """Whether a request starts in the beat where the last one ended, and runs on from it."""
        if self._volatile or self._footprint.places == 1:
            return Const(0)
        end, still_open, shares = register(len(beat), "end"), Signal(), Signal()
        highest = Signal(range(len(touched)))
        m.d.comb += [
            highest.eq(choose(lowest(touched[::-1]), range(len(touched))[::-1])),
            shares.eq(still_open & (beat == end) & touched[:2].all()),
        ]
        with m.If(self.i.ready & touched.any()):
            m.d.sync += [still_open.eq(1), end.eq(beat + highest)]
        with m.Elif(self.expires):
            m.d.sync += still_open.eq(0)
        return shares

    def _take_lowest(self, m: Module, walk: Any, unwalked: Value, paired: Value, step: Any) -> None:
        footprint, index = self._footprint, lowest(unwalked)
        m.d.sync += [
            step.enabled.eq(unwalked.any()),
            step.beat.eq(walk.beat + index),
            step.place.eq(walk.place),
            step.index.eq(index),
            step.paired.eq(paired),
        ]
        if self._writes:
            beats = words(walk.data, footprint.bus.data_bits)
            masks = words(walk.mask, footprint.grains)
            # A request that runs on from its first beat can have only the end of that.
            unreached = footprint.first_crossing // footprint.grain
            m.d.sync += [
                step.data.eq(
                    Cat(beats[0], self._data_for(index, beats, walk.place[self._early :]))
                ),
                step.mask.eq(choose(index, masks)),
                step.head_mask.eq(Mux(paired, masks[0][unreached:], 0).shift_left(unreached)),
            ]

    def _data_for(self, index: Value, beats: list[Value], late: Value) -> Value:
        """What will be the beat of this index, once it has been turned by `late` columns.

        The columns that then go round come from the beat before.
        """
        count = 1 << len(late)
        columns = zip(*(words(beat, len(beat) // count) for beat in beats), strict=True)
        if count == 1:
            return choose(index, beats)
        before = (index - 1)[: len(index)]
        rows = (Mux(late >= count - k, before, index) for k in range(count))
        return Cat(choose(row, column) for row, column in zip(rows, columns, strict=True))
