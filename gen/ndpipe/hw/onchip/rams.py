"""One RAM of a memory, built so that a block RAM's late data goes straight into a register."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from amaranth import Const, Module, Mux, Value
from amaranth.lib import memory
from amaranth.utils import ceil_log2

from ndpipe.hw.fifo import ram_style
from ndpipe.hw.memory.logic import register
from ndpipe.hw.trees import union
from ndpipe.target import BlockRam, storage_for

BLOCK_BYTES = 4
"""The width of a block RAM on every target."""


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


def in_blocks(width: int, depth: int) -> bool:
    return storage_for(width, depth, array=True) == "block_ram"


def slice_depths(width: int, depth: int, block: BlockRam) -> list[int]:
    """Cuts a RAM into slices that are one block deep, so that synthesis adds no multiplexer.

    A block trades width for depth in powers of two. So the slices are the binary digits of the
    depth, longest first, and take no more blocks than the whole would.
    """
    if not in_blocks(width, depth):
        return [depth]
    least = block.bits >> ceil_log2(min(width, 8 * BLOCK_BYTES))
    longest, rest = divmod(depth + -depth % least, block.bits)
    digits = [1 << bit for bit in reversed(range(rest.bit_length())) if rest >> bit & 1]
    depths = [block.bits] * longest + digits
    return depths if len(depths) > 1 else [depth]


@dataclass(frozen=True)
class Ram:
    """With `captures`, which block RAM needs, a read takes two cycles and not one."""

    width: int
    depth: int
    entries: Sequence[int]
    captures: bool
    in_blocks: bool
    block: BlockRam
    slices: dict[range, memory.Memory] = field(default_factory=dict[range, memory.Memory])

    def build(self, m: Module, name: str, index: Value, write: WritePort | None) -> Value:
        """Returns the entry that was read at `index`. With no `write`, it is a ROM.

        A ROM may be built a second time, which adds a port to it.
        """
        depths = slice_depths(self.width, self.depth, self.block)
        if len(depths) == 1:
            entry = self._slice(m, name, range(self.depth), index, write, Const(1))
            return delayed(m, f"{name}_read", entry, self.captures)[-1]
        parts: list[Value] = []
        start = 0
        for depth in depths:
            label, low = f"{name}_from{start}", ceil_log2(depth)
            written = write.index[low:] == start >> low if write else Const(0)
            entry = self._slice(m, label, range(start, start + depth), index, write, written)
            wanted = delayed(m, f"{label}_wanted", index[low:] == start >> low, 1)[-1]
            # The zero costs no logic after the RAM, as it becomes the register's reset.
            parts.append(delayed(m, f"{label}_read", Mux(wanted, entry, 0), 1)[-1])
            start += depth
        return union(parts)

    def _slice(
        self, m: Module, name: str, rows: range, index: Value, write: WritePort | None, own: Value
    ) -> Value:
        """`own` says that the write is meant for these rows."""
        attrs = ram_style(self.width, self.depth)
        if self.in_blocks:
            attrs["ram_style"] = "block"
        elif not write:
            attrs["ram_style"] = "logic"  # Yosys maps no ROM to LUT RAM
        if write and len(write.enable) == 1:
            attrs["no_rw_check"] = 1
        entries = self.entries[rows.start : rows.stop]
        if (ram := self.slices.get(rows)) is None:
            ram = memory.Memory(shape=self.width, depth=len(rows), init=entries, attrs=attrs)
            m.submodules[name] = self.slices[rows] = ram
        if write:
            port = ram.write_port(granularity=self.width // len(write.enable))
            m.d.comb += [
                port.addr.eq(write.index),
                port.data.eq(write.data),
                port.en.eq(Mux(own, write.enable, 0)),
            ]
        read = ram.read_port()
        m.d.comb += read.addr.eq(index)
        return read.data
