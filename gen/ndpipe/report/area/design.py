"""The modules' cells joined into one netlist, less what is constant or unread in this design."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from ndpipe.report.area.gates import ALWAYS, INPUTS, Bits, Cost, Hard
from ndpipe.report.area.lowering import Socket
from ndpipe.report.area.mapping import NOTHING, Mapped, Numbers
from ndpipe.verilog.outline import within
from ndpipe.verilog.tags import UNTAGGED, Tag

Flags = NDArray[np.bool_]

_MERGE_ROUNDS = 6
"""Each round finds twins one cell further on. Few lie deeper than this."""
_MIXERS = np.array([pow(0x2545F4914F6CDD1D, k + 1, 1 << 63) for k in range(6)], np.int64)
"""Hash a cell's row into 64 bits."""


class Design:
    """Each array has an entry for each cell. `paid` is set for those that synthesis would keep."""

    def __init__(self, top: str, modules: Mapping[str, Mapped]) -> None:
        self.tags: dict[Tag, int] = {}
        self.hard: list[Hard] = []
        self._modules, self._size = modules, 0
        self._rows: list[Numbers] = []
        self._readers: list[Numbers] = []
        self._drivers: list[Numbers] = []
        self._outputs: list[Numbers] = []
        self._outputs.append(_numbers(*self._place(top, UNTAGGED).sends.values()))
        rows = np.concatenate(self._rows)
        self._inputs = np.ascontiguousarray(rows[:, :4])
        self.table, self.cost, self.tag = (rows[:, column].copy() for column in (4, 5, 6))
        if self._readers:
            self._inputs[np.concatenate(self._readers), 0] = np.concatenate(self._drivers)
        self.source = self._skip_wires()
        self._fold_constants()
        self.source = self._skip_wires()[self.source]
        self.read = self._reached(self.source[np.concatenate(self._outputs)])
        self.paid = self.read.copy()
        self._merge_twins()
        self._drop_spare_luts()

    def _place(self, name: str, outer: Tag) -> Socket:
        """Adds an instance of a module, and returns its own end of its ports."""
        module, base = self._modules[name], self._size
        self._size += len(module.cells)
        tags = [within(tag, outer) or outer for tag in module.tags]
        numbers = [self.tags.setdefault(tag, len(self.tags)) for tag in tags]
        rows = module.cells.copy()
        rows[:, :4] += base * (rows[:, :4] != NOTHING)
        rows[:, 6] = np.take(numbers, rows[:, 6])
        self._rows.append(rows)
        for block in module.hard:
            words = [[cell + base for cell in word] for word in block.words]
            self.hard.append(block._replace(words=words, tag=numbers[block.tag]))
        for socket in module.sockets[1:]:
            if socket.module not in self._modules:  # A user's module counts as the outside.
                self._outputs.append(_numbers(*socket.sends.values()) + base)
                continue
            inner_base = self._size
            inner = self._place(socket.module or "", tags[socket.tag])
            self._join(socket.sends, base, inner.receives, inner_base)
            self._join(inner.sends, inner_base, socket.receives, base)
        return module.sockets[0]

    def _join(self, sends: dict[str, Bits], near: int, receives: dict[str, Bits], far: int) -> None:
        self._drivers.append(_numbers(*(sends[port] for port in receives)) + near)
        self._readers.append(_numbers(*receives.values()) + far)

    def _skip_wires(self) -> Numbers:
        """Makes cells read past those that only pass a bit on, and returns what each stands for."""
        source = np.arange(self._size, dtype=np.int32)
        for slot, table in enumerate(INPUTS):
            wires = self.table == table
            source[wires] = self._inputs[wires, slot]
        while not np.array_equal(further := source[source], source):
            source = further
        self._inputs = source[self._inputs]
        return source

    def _fold_constants(self) -> None:
        inputs, table = self._inputs, self.table
        edges = np.flatnonzero(inputs.ravel() != NOTHING)
        edges = edges[np.argsort(inputs.ravel()[edges])]
        starts = np.searchsorted(inputs.ravel()[edges], np.arange(self._size + 1))
        constant = (table == 0) | (table == ALWAYS)
        fresh = np.flatnonzero(constant)
        while len(fresh):
            counts = starts[fresh + 1] - starts[fresh]
            places = np.repeat(starts[fresh] - counts.cumsum() + counts, counts)
            cells, slots = np.divmod(edges[places + np.arange(len(places))], len(INPUTS))
            for slot in range(len(INPUTS)):
                reading = cells[slots == slot]
                clear, set_ = _halves(table[reading], slot)
                half = np.where(table[inputs[reading, slot]], set_, clear)
                table[reading] = half | half << (1 << slot)
            cells = cells[~constant[cells]]
            fresh = np.unique(cells[(table[cells] == 0) | (table[cells] == ALWAYS)])
            constant[fresh] = True
        for slot in range(len(INPUTS)):
            inputs[np.equal(*_halves(table, slot)), slot] = NOTHING
        self.constant = constant

    def _reached(self, cells: Numbers) -> Flags:
        reached = np.zeros(self._size, np.bool_)
        reached[NOTHING] = True
        while len(cells):
            reached[cells] = True
            cells = self._inputs[cells].ravel()
            cells = np.unique(cells[~reached[cells]])
        return reached

    def _merge_twins(self) -> None:
        """Keeps the first of the cells that do the same with the same inputs."""
        inputs, kept = self._inputs, np.arange(self._size, dtype=np.int32)
        costly = self.cost != Cost.FREE
        cells = np.flatnonzero(self.paid & costly)
        for _ in range(_MERGE_ROUNDS):
            rows = np.column_stack([kept[inputs[cells]], self.table[cells], self.cost[cells]])
            _, first, kind = np.unique(rows @ _MIXERS, return_index=True, return_inverse=True)
            twins = cells[cells != cells[first[kind]]]
            kept[cells] = cells[first[kind]]
            kept = kept[kept]
            self.paid[twins] = False
            # Only the readers of what was just merged can have become alike.
            merged = np.zeros(self._size, np.bool_)
            merged[kept[twins]] = True
            reading = merged[kept][inputs].view(np.uint32).ravel() != 0
            cells = np.flatnonzero(self.paid & costly & reading)
        self._inputs, self.source = kept[inputs], kept[self.source]

    def _drop_spare_luts(self) -> None:
        """Those that have become inverters, or that now fit in their only reader."""
        inputs = self._inputs
        used = (inputs != NOTHING).sum(axis=1)
        luts = (self.cost == Cost.LUT) & self.paid
        alone = luts & (np.bincount(inputs[self.paid].ravel(), minlength=self._size) == 1)
        fits = alone[inputs] & (used[inputs] + used[:, None] - 1 <= len(INPUTS)) & luts[:, None]
        # A LUT takes in one other at most, and none if it may itself be taken in.
        hosts = np.flatnonzero(fits.any(axis=1))
        guests = inputs[hosts, fits[hosts].argmax(axis=1)]
        self.paid[guests[~np.isin(hosts, guests)]] = False
        self.paid &= ~self.constant & ~(luts & (used == 1))


def _numbers(*words: Bits) -> Numbers:
    return np.fromiter(chain(*words), np.int32)


def _halves(tables: Numbers, slot: int) -> tuple[Numbers, Numbers]:
    """The rows where an input is clear and where it is set, both in the places of the former."""
    clear = ALWAYS ^ INPUTS[slot]
    return tables & clear, tables >> (1 << slot) & clear
