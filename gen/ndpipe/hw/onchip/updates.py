"""A write port that can also change a value in place, for atomics."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.utils import exact_log2

from ndpipe.hw.atomics import Atomic
from ndpipe.hw.memory.logic import choose, register, words


@dataclass
class WritePort:
    """`data` and `enable` span a whole word, with an enable for each grain."""

    index: Value
    enable: Value
    data: Value


def delayed(m: Module, name: str, value: Value, cycles: int) -> list[Value]:
    """`value` as it is now, and as it was up to `cycles` cycles ago."""
    taps = [value]
    for cycle in range(1, cycles + 1):
        taps.append(register(len(value), f"{name}_{cycle}"))
        m.d.sync += taps[-1].eq(taps[-2])
    return taps


class Updater:
    """Reads a cell as a request wins the port, and writes `DELAY` cycles later, one a cycle.

    Plain stores take the same way, so nothing comes between an atomic's read and its write. The
    writes that the read was too early for are forwarded. `old` is the cell as `write` finds it.
    """

    DELAY = 2

    def __init__(
        self, m: Module, name: str, kinds: Sequence[Atomic | None], asked: WritePort, word: int
    ) -> None:
        """None in `kinds` is a plain store. `asked.data` holds its data, or an operand."""
        self._m, self._name, self._kinds, self._asked = m, name, kinds, asked
        self._grain_bits = 8 * word // len(asked.enable)
        self.old = register(max(kind.bits for kind in kinds if kind), f"{name}_old")
        self._indices = delayed(m, f"{name}_index", asked.index, self.DELAY + 1)
        self._enables = delayed(m, f"{name}_enable", asked.enable, self.DELAY + 1)
        written = Signal(8 * word, name=f"{name}_written")
        self.write = WritePort(self._indices[self.DELAY], self._enables[self.DELAY], written)

    def finish(self, read: Value, address: Value, kind: Value, store_bits: int) -> None:
        """`address` and `kind` come with the request, and the word that it `read` a cycle later."""
        m, name, bits = self._m, self._name, len(self.old)
        addresses = delayed(m, f"{name}_address", address, self.DELAY)
        kind = delayed(m, f"{name}_kind", kind, self.DELAY)[-1]
        operand = delayed(m, f"{name}_operand", self._asked.data, self.DELAY)[-1]
        outcomes = [
            atomic.new(self.old, addresses[-1], operand).replicate(store_bits // bits)
            if atomic
            else operand[:store_bits]
            for atomic in self._kinds
        ]
        new = Signal(store_bits, name=f"{name}_new")
        repeats = len(read) // store_bits
        m.d.comb += [new.eq(choose(kind, outcomes)), self.write.data.eq(new.replicate(repeats))]

        place = addresses[1][exact_log2(bits // 8) : exact_log2(len(read) // 8)]
        grains = words(choose(place, words(read, bits)), self._grain_bits)
        missed = delayed(m, f"{name}_new", new, 1)
        for age in (self.DELAY + 1, self.DELAY):
            same = self._indices[age] == self._indices[1]
            enables = choose(place, words(self._enables[age], len(grains)))
            written = choose(place, words(missed[age - self.DELAY].replicate(repeats), bits))
            parts = zip(enables, words(written, self._grain_bits), grains, strict=True)
            grains = [Mux(same & enable, part, grain) for enable, part, grain in parts]
        m.d.sync += self.old.eq(Cat(grains))
