"""Puts together the answer to a request of many beats."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ndpipe.hw.memory.footprint import Footprint
from ndpipe.hw.memory.logic import register, words
from ndpipe.hw.memory.shifts import beside_extraction, extract


class Gather(wiring.Component):
    """Takes a step a cycle, as a `Splitter` makes them, and offers an `answer` after each last one.

    A step brings its `beat`, whose top bit says that the read failed, and the `steers` of its
    place. Each beat is turned by itself and written where it belongs, so only the answer's register
    grows with the request. Any bits of an answer above its data are an error, and then the `note`.
    """

    i: stream.Interface
    o: stream.Interface

    def __init__(self, footprint: Footprint, rest: Any, answer: Any) -> None:
        """`rest` has the step's `index`, `paired`, `last` and `note`, and may have `enabled`."""
        self._footprint = footprint
        steers = 2 * (footprint.places - 1).bit_length()
        step = {"beat": footprint.bus.data_bits + 1, "steers": steers, "rest": rest}
        self.step = data.StructLayout(step)
        super().__init__({"i": In(stream.Signature(self.step)), "o": Out(stream.Signature(answer))})

    def elaborate(self, platform: object) -> Module:
        m, footprint, step = Module(), self._footprint, self.i.payload
        one_beat = replace(footprint, size=footprint.bus.beat_bytes, lanes=1, slide=0)
        beat, previous = step.beat[:-1], register(len(step.beat), "previous")
        m.d.comb += self.i.ready.eq(self.o.ready | ~self.o.valid)
        with m.If(self.i.ready):
            with m.If(self.i.valid):
                m.d.sync += previous.eq(step.beat)
            own = extract(m, one_beat, Cat(beat, beat), step.steers)
            head = extract(m, one_beat, previous[:-1], step.steers)
            flags = Cat(self.i.valid, step.beat[-1], previous[-1], step.rest, step.steers)
            flags = beside_extraction(m, one_beat, flags)
        valid, failed, failed_before = flags[:3]
        rest = step.rest.shape()(flags[3:][: len(step.rest.as_value())])
        place = flags[len(flags) - len(step.steers) :][: len(step.steers) // 2]
        unit, places = 8 * footprint.pitch, footprint.places
        turned, heads = words(own, unit), words(head, unit)
        parts = [register(unit, f"part_{k}") for k in range(-(-footprint.bytes // footprint.pitch))]
        error, note = (
            register(int(hasattr(rest, "enabled")), "error"),
            register(len(rest.note), "note"),
        )
        within, paired = Signal(), rest.paired & (places > 1)
        with m.If(self.i.ready):
            m.d.sync += self.o.valid.eq(valid & rest.last)
        with m.If(self.i.ready & valid):
            for number, part in enumerate(parts):
                index, column = divmod(number, places)
                spills = place >= places - column
                with m.If(Mux(spills, rest.index == index + 1, rest.index == index)):
                    m.d.sync += part.eq(turned[column])
                if not index:
                    with m.If(paired & ~spills):
                        m.d.sync += part.eq(heads[column])
            m.d.sync += [note.eq(rest.note), within.eq(~rest.last)]
            if len(error):
                now = (rest.enabled & failed) | (paired & failed_before)
                m.d.sync += error.eq(now | (within & error))
        m.d.comb += self.o.payload.eq(Cat(Cat(parts)[: 8 * footprint.bytes], error, note))
        return m
