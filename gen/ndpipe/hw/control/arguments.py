"""The registers that the host writes for a kernel: its sizes and arguments."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ndpipe.hw.control.layout import WORD_BYTES, Access, Control, Field
from ndpipe.hw.fifo import ram
from ndpipe.target import storage_for

_WAIT = Access.LEAD + 2
"""Cycles from `hold` until the host's last access is over."""


class Arguments(wiring.Component):
    """Keeps the host's words in a RAM, and copies them to `values` for a launch, one a cycle.

    So only the bits that the kernel reads cost a register. `copy` must stay set until `copied`
    pulses. The host is held off meanwhile, and while the same walk clears the RAM after reset.
    """

    access: Any
    values: Any
    copy: Signal
    copied: Signal
    word: Signal
    passing: Signal
    """Bit N is set while a copy has the fields' Nth word on `word`."""

    def __init__(self, fields: Sequence[Field]) -> None:
        self._words = [(field, k) for field in fields for k in range(len(field.words))]
        values = Control(fields).members["values"]
        super().__init__(
            {"access": In(Access()), "values": values, "copy": In(1), "copied": Out(1)}
            | {"word": Out(32), "passing": Out(len(self._words))}
        )

    def passes(self, name: str) -> Value:
        """Whether a field of one word is on `word`."""
        return self.passing[[field.name for field, _ in self._words].index(name)]

    def elaborate(self, platform: object) -> Module:
        m = Module()
        access, count = self.access, len(self._words)
        if not count:
            m.d.comb += self.copied.eq(self.copy)
            return m
        row, present = self._decode(m)
        clearing, walking = Signal(init=1), Signal(init=1)
        waited, step = Signal(_WAIT), Signal(range(count + 2))
        m.submodules.words = words = ram(32, max(count, 3))
        write = words.write_port(granularity=8)
        # Either way the word is in a register, `delay` cycles after its address.
        delay = 2 if storage_for(32, count) == "block_ram" else 1
        read, word = words.read_port(), Signal(32, reset_less=True)
        m.d["sync" if delay > 1 else "comb"] += word.eq(read.data)
        ending = walking & (step == count + delay - 1)
        m.d.comb += [
            access.hold.eq(clearing | self.copy),
            write.addr.eq(Mux(walking, step, row)),
            write.data.eq(access.write_data),
            write.en.eq(Mux(clearing, -1, Mux(access.write, access.write_strobe & present, 0))),
            read.addr.eq(write.addr),
            access.read_data.eq(word & Cat((access.read & bit).replicate(8) for bit in present)),
        ]
        m.d.sync += [
            waited.eq(Mux(self.copy & ~walking & ~self.copied, Cat(1, waited), 0)),
            walking.eq((walking | waited[-1]) & ~ending),
            step.eq(Mux(walking, step + 1, 0)),
            clearing.eq(clearing & ~ending),
            self.copied.eq(ending & ~clearing),
        ]
        for number, (field, k) in enumerate(self._words):
            bits = self.values[field.name][32 * k :][:32]
            held = Signal(len(bits), name=f"launched_{field.words[k]:03x}", reset_less=True)
            with m.If(step == number + delay):
                m.d.sync += held.eq(word)
            m.d.comb += [bits.eq(held), self.passing[number].eq(step == number + delay)]
        m.d.comb += self.word.eq(word)
        return m

    def _decode(self, m: Module) -> tuple[Value, Value]:
        """The row of the word that the host names, and which of its bytes belong to a field."""
        row = Signal(range(len(self._words)), reset_less=True)
        present = Signal(WORD_BYTES, reset_less=True)
        offsets = [field.words[k] // WORD_BYTES for field, k in self._words]
        low_bits = max(offsets).bit_length()
        with m.Switch(self.access.word[:low_bits]):
            for number, (field, k) in enumerate(self._words):
                size = min(field.bits // 8 - WORD_BYTES * k, WORD_BYTES)
                with m.Case(offsets[number]):
                    m.d.sync += [row.eq(number), present.eq((1 << size) - 1)]
            with m.Default():
                m.d.sync += [row.eq(0), present.eq(0)]
        with m.If(self.access.word[low_bits:].any()):
            m.d.sync += present.eq(0)
        return row, present
