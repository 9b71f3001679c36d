"""One kernel's registers, in the layout that Vitis drivers expect."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ndpipe.hw.control import layout
from ndpipe.hw.control.layout import WORD_BYTES, Access, Control, Field


class Window(wiring.Component):
    """Launches a kernel, times it, and reports its end and its bus errors.

    A launch copies the fields, so the host may set up and start the next one at once: that start
    stays pending until `done`. The cycle count is the distance from `start` to `done`.
    """

    access: Any
    control: Any
    read_error: Signal
    write_error: Signal
    interrupt: Signal

    def __init__(self, fields: Sequence[Field]) -> None:
        self._fields = tuple(fields)
        super().__init__(
            {
                "access": In(Access()),
                "control": Out(Control(fields)),
                "read_error": In(1),
                "write_error": In(1),
                "interrupt": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        launching = Signal()
        readable = self._launch(m, launching) | self._interrupts(m, launching)
        for field in self._fields:
            readable |= self._field(m, field, launching)
        # Decoding a cycle ahead leaves a plain AND-OR, far smaller than a sparse multiplexer.
        chosen = Signal(len(readable), reset_less=True)
        m.d.sync += chosen.eq(Cat(self.access.read_word == at // WORD_BYTES for at in readable))
        terms = [Mux(chosen[index], value, 0) for index, value in enumerate(readable.values())]
        m.d.sync += self.access.read_data.eq(_any_of(terms))
        return m

    def _written(self, offset: int) -> Value:
        """The bytes that the host is writing in the word at `offset`."""
        access = self.access
        here = access.write & (access.write_word == offset // WORD_BYTES)
        return Mux(here, access.write_strobe, 0)

    def _launch(self, m: Module, launching: Signal) -> dict[int, Value]:
        access, control = self.access, self.control
        pending, busy, done, ready = Signal(), Signal(), Signal(), Signal()
        status, cycles = Signal(2), Signal(64)
        asked = self._written(layout.CONTROL)[0] & access.write_data[0]
        seen = access.read & (access.read_word == layout.CONTROL // WORD_BYTES)
        m.d.comb += launching.eq(pending & ~busy)
        m.d.sync += [
            control.start.eq(launching),
            pending.eq(asked | (pending & busy)),
            busy.eq(launching | (busy & ~control.done)),
            # An event in the very cycle of a read is kept for the next one.
            done.eq(control.done | (done & ~seen)),
            ready.eq(launching | (ready & ~seen)),
            status.eq(status | Cat(self.read_error, self.write_error)),
        ]
        with m.If(launching):
            m.d.sync += [status.eq(0), cycles.eq(0)]
        with m.Elif(busy & ~control.done):
            m.d.sync += cycles.eq(cycles + 1)
        return {
            layout.CONTROL: Cat(pending, done, ~busy & ~pending, ready),
            layout.STATUS: status,
            layout.CYCLES: cycles[:32],
            layout.CYCLES + WORD_BYTES: cycles[32:],
        }

    def _interrupts(self, m: Module, launching: Signal) -> dict[int, Value]:
        value = self.access.write_data
        allowed, enabled, raised = Signal(), Signal(2), Signal(2)
        with m.If(self._written(layout.GLOBAL_INTERRUPT_ENABLE)[0]):
            m.d.sync += allowed.eq(value[0])
        with m.If(self._written(layout.INTERRUPT_ENABLE)[0]):
            m.d.sync += enabled.eq(value[:2])
        toggled = Mux(self._written(layout.INTERRUPT_STATUS)[0], value[:2], 0)
        m.d.sync += raised.eq((raised ^ toggled) | (enabled & Cat(self.control.done, launching)))
        m.d.comb += self.interrupt.eq(allowed & raised.any())
        return {
            layout.GLOBAL_INTERRUPT_ENABLE: allowed,
            layout.INTERRUPT_ENABLE: enabled,
            layout.INTERRUPT_STATUS: raised,
        }

    def _field(self, m: Module, field: Field, launching: Signal) -> dict[int, Value]:
        words: dict[int, Value] = {}
        for index, offset in enumerate(field.words):
            word = Signal(min(32, field.bits - 32 * index), name=f"word_{offset:03x}")
            written = self._written(offset)
            for byte, low in enumerate(range(0, len(word), 8)):
                with m.If(written[byte]):
                    m.d.sync += word[low : low + 8].eq(self.access.write_data[low : low + 8])
            words[offset] = word
        latched = Signal(field.bits, name=f"launched_{field.offset:03x}", reset_less=True)
        with m.If(launching):
            m.d.sync += latched.eq(Cat(*words.values()))
        m.d.comb += self.control.values[field.name].eq(latched)
        return words


def _any_of(terms: Sequence[Value]) -> Value:
    half = len(terms) // 2
    return _any_of(terms[:half]) | _any_of(terms[half:]) if half else terms[0]
