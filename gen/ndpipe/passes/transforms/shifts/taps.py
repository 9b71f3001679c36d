"""Divides an array that sweeps shift into registers and the untouched runs between them.

The work starts at the bytes that are read, and follows each back to where its value comes from.
"""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from ndpipe.ir import Access, Load
from ndpipe.passes.transforms.shifts.sweeps import Fill, Move, Sweep

SHORTEST_RING = 16
"""The depth of the smallest RAM in an FPGA."""
_SHORTEST_SHARED_RING = 256
"""Where several places shift a run, they take turns at its RAM, which registers would not."""
_SPARE_REGISTERS = 512
"""How many may stand in for runs that cannot be rings."""


class Span(NamedTuple):
    start: int
    size: int


class Part(NamedTuple):
    """Some bytes of a register."""

    register: Span
    offset: int
    size: int


@dataclass
class Register:
    """Neighbouring bytes that every access and every sweep treats alike."""

    moves: dict[Sweep, Move]
    fills: dict[Sweep, list[Fill]]
    run: int = 0
    """The untouched places that a value passes on its way here, if they make a ring."""
    sources: dict[Sweep, list[Part]] = field(default_factory=dict[Sweep, list[Part]])
    """What each move takes: into the ring if there is one, or else into the register."""


class Taps:
    def __init__(self, accesses: Sequence[Access], sweeps: Sequence[Sweep]) -> None:
        """The accesses are all those outside the sweeps, and have constant addresses."""
        self.sweeps = sweeps
        self.registers: dict[Span, Register] = {}
        self._accesses = accesses
        self._pending: list[Span] = []
        self._touched: dict[int, Span] = {}
        self._by_residue: dict[int, dict[int, list[int]]] = {}
        spans = {span_of(access) for access in accesses}
        cuts = sorted({cut for start, size in spans for cut in (start, start + size)})
        touched = sorted({byte for start, size in spans for byte in range(start, start + size)})
        for _, group in groupby(touched, lambda at: (bisect_right(cuts, at), self._fate(at))):
            addresses = list(group)
            self._touched |= dict.fromkeys(addresses, Span(addresses[0], len(addresses)))

    def trace(self) -> bool:
        """Finds the registers. False if their number would follow the array's length."""
        most = _SPARE_REGISTERS + _SHORTEST_SHARED_RING * len(set(self._touched.values()))
        stand_ins = 0
        for access in self._accesses:
            if isinstance(access, Load):
                self._need(span_of(access))
        while self._pending:
            span = self._pending.pop()
            register = self.registers[span]
            moves = set(register.moves.values())
            if len(moves) == 1 and (distance := next(iter(moves)).distance):
                run = min(self._run(span.start + k, distance) for k in range(span.size))
                least = SHORTEST_RING if len(register.moves) == 1 else _SHORTEST_SHARED_RING
                register.run = run if run >= least else 0
                stand_ins += not run and span.start + distance not in self._touched
            else:
                stand_ins += bool(moves) and span.start not in self._touched
            if stand_ins > _SPARE_REGISTERS or len(self.registers) > most:
                return False
            for sweep, move in register.moves.items():
                start = span.start + move.distance * (register.run + 1)
                register.sources[sweep] = self._need(Span(start, span.size))
        return True

    def parts(self, span: Span) -> Iterator[Part]:
        def home(address: int) -> Hashable:
            return self._touched.get(address) or self._fate(address)

        for _, group in groupby(range(span.start, span.start + span.size), home):
            addresses = list(group)
            first, size = addresses[0], len(addresses)
            register = self._touched.get(first, Span(first, size))
            yield Part(register, first - register.start, size)

    def _fate(self, address: int) -> Hashable:
        """Equal for bytes that may share a register."""
        changes = (sweep.change(address) for sweep in self.sweeps)
        return tuple(Fill if isinstance(change, Fill) else change for change in changes)

    def _need(self, span: Span) -> list[Part]:
        parts = list(self.parts(span))
        for register in (part.register for part in parts if part.register not in self.registers):
            self.registers[register] = self._describe(register)
            self._pending.append(register)
        return parts

    def _describe(self, span: Span) -> Register:
        register = Register({}, {})
        for sweep in self.sweeps:
            changes = [sweep.change(span.start + k) for k in range(span.size)]
            if isinstance(changes[0], Move):
                register.moves[sweep] = changes[0]
            elif changes[0]:
                register.fills[sweep] = [fill for fill in changes if isinstance(fill, Fill)]
        return register

    def _run(self, address: int, distance: int) -> int:
        """How many steps of `distance` lead to untouched bytes that change as this one does."""
        columns = (column for sweep in self.sweeps for column in sweep.columns)
        limits = [_steps_alike(column.addresses, address, distance) for column in columns]
        limits.append(self._steps_untouched(address, distance))
        return min(limit for limit in limits if limit is not None)

    def _steps_untouched(self, address: int, distance: int) -> int | None:
        if distance not in self._by_residue:
            self._by_residue[distance] = defaultdict(list)
            for byte in self._touched:
                self._by_residue[distance][byte % distance].append(byte)
        in_line = self._by_residue[distance][address % distance]
        at = bisect_right(in_line, address) if distance > 0 else bisect_left(in_line, address) - 1
        return (in_line[at] - address) // distance - 1 if 0 <= at < len(in_line) else None


def span_of(access: Access) -> Span:
    return Span(access.address.ones, access.bytes)


def _steps_alike(column: range, address: int, distance: int) -> int | None:
    """At least so many steps stay in the column, or out of it, as `address` is. None for all."""
    if (address - column.start) % math.gcd(distance, column.step):
        return None
    near, far = (column[0], column[-1]) if distance > 0 else (column[-1], column[0])
    if (near - address) * distance > 0:
        return (abs(near - address) - 1) // abs(distance)
    if (far - address) * distance < 0:
        return None
    return 0 if distance % column.step else (far - address) // distance
