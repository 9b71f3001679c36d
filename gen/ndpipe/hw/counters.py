"""What a profiled design counts with. Only simulators read these, and they drive nothing."""

from __future__ import annotations

from collections.abc import Sequence

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

WORD = 64
"""The width of every count and time."""
BARS = 32
"""The entries of a `GroupLog`."""


def _words(value: Value) -> list[Value]:
    return [value[at : at + WORD] for at in range(0, len(value), WORD)]


class Counters(wiring.Component):
    """Adds up each of its `amounts`, in the cycles in which it is `counting`.

    `o` has the sums, and then what they were just after the latest cycle with a `mark`.
    """

    amounts: data.View
    counting: Signal
    mark: Signal
    o: Signal

    def __init__(self, widths: tuple[int, ...]) -> None:
        self._count = len(widths)
        layout = data.StructLayout({f"amount{k}": bits for k, bits in enumerate(widths)})
        flags = {"counting": In(1), "mark": In(1)}
        super().__init__({"amounts": In(layout), **flags, "o": Out(2 * WORD * len(widths))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        sums = [Signal(WORD, name=f"sum{k}") for k in range(self._count)]
        marked = [Signal(WORD, name=f"marked{k}") for k in range(self._count)]
        for k, (total, kept) in enumerate(zip(sums, marked, strict=True)):
            following = Mux(self.counting, total + self.amounts[f"amount{k}"], total)
            m.d.sync += [total.eq(following), kept.eq(Mux(self.mark, following, kept))]
        m.d.comb += self.o.eq(Cat(*sums, *marked))
        return m


class GroupLog(wiring.Component):
    """When the groups since `clear` began and ended, in at most `BARS` runs of equal length.

    Whenever the entries are used up, neighbouring runs merge. `bars` reads `o`.
    """

    clear: Signal
    time: Signal
    begins: Signal
    ends: Signal
    o: Signal

    def __init__(self) -> None:
        pulses = {name: In(1) for name in ("clear", "begins", "ends")}
        super().__init__({**pulses, "time": In(WORD), "o": Out(WORD * (1 + 2 * BARS))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        _, starts = self._log(m, "starts", self.begins, latest=False)
        groups, ends = self._log(m, "ends", self.ends, latest=True)
        m.d.comb += self.o.eq(Cat(groups, starts, ends))
        return m

    def _log(self, m: Module, name: str, pulse: Value, *, latest: bool) -> tuple[Value, Value]:
        """Counts the pulses, and keeps the time of each run's first or `latest`, newest first."""
        seen, run = Signal(WORD, name=f"{name}_seen"), Signal(WORD, name=f"{name}_run", init=1)
        times = Signal(WORD * BARS, name=name)
        with m.If(self.clear):
            m.d.sync += [seen.eq(0), run.eq(1)]
        with m.Elif(pulse):
            m.d.sync += seen.eq(seen + 1)
            with m.If(seen == run * BARS):
                merged = _words(times)[0 if latest else 1 :: 2]
                m.d.sync += [times.eq(Cat(self.time, *merged)), run.eq(run << 1)]
            with m.Elif((seen & (run - 1)) == 0):
                m.d.sync += times.eq(Cat(self.time, times))
            if latest:
                with m.Else():
                    m.d.sync += times[:WORD].eq(self.time)
        return seen, times


def bars(words: Sequence[int]) -> list[tuple[int, int, int, int]]:
    """From a `GroupLog` whose groups have all ended: each run's first, length, start and end."""
    groups, starts, ends = words[0], words[1 : 1 + BARS], words[1 + BARS :]
    run = 1 << (max(groups - 1, 0) // BARS).bit_length()
    newest_first = reversed(range(0, groups, run))
    return [
        (first, min(run, groups - first), start, end)
        for first, start, end in zip(newest_first, starts, ends, strict=False)
    ][::-1]
