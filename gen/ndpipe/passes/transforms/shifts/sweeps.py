"""Sums up, byte by byte, what a loop that only shifts or fills an array does to it."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise, product
from typing import NamedTuple

from ndpipe.frontend.llvm import Space
from ndpipe.ir import (
    Access,
    Carried,
    Concat,
    Effect,
    Load,
    Loop,
    Memory,
    Op,
    Result,
    Select,
    Slice,
    Store,
    conjuncts,
    without_inversion,
)
from ndpipe.passes.transforms.shifts.counting import line_of, trip_count

_MOST_CONDITIONS = 4
"""Inside one loop. Each doubles the cases."""

Bit = tuple[Op, int] | int
"""One bit of a value, or a constant."""


class Move(NamedTuple):
    """A byte takes the old value of the byte `distance` above it. A `bool` keeps only one bit."""

    distance: int
    mask: int


class Fill(NamedTuple):
    bits: tuple[Bit, ...]


Change = Move | Fill


class Column(NamedTuple):
    """Evenly spaced bytes that all change in the same way."""

    addresses: range
    change: Change


@dataclass(frozen=True, eq=False)
class Sweep:
    """All its bytes change at once. At most one of a loop's sweeps of a memory takes place."""

    loop: Loop
    conditions: tuple[tuple[Op, bool], ...]
    """The value that each of these flags must have, once the loop is entered."""
    columns: tuple[Column, ...]

    def change(self, address: int) -> Change | None:
        return next((column.change for column in self.columns if address in column.addresses), None)


class _NoSweepError(Exception):
    """The loop does something else to the memory."""


def invariants(loop: Loop) -> list[Op]:
    """The operations of a loop's body that could come before the loop."""
    written = {op.memory for op in loop.body if isinstance(op, Store)}
    varying: set[Op] = set()
    for op in loop.body:
        memory: Memory | None = op.memory if isinstance(op, Load) else None
        fixed_load = memory and memory.space is not Space.LOCAL and memory not in written
        source = isinstance(op, Carried) or (isinstance(op, Effect) and not fixed_load)
        if source or not varying.isdisjoint(op.args):
            varying.add(op)
    return [op for op in loop.body if op not in varying]


def find_sweeps(loop: Loop, memory: Memory, results: list[Result]) -> list[Sweep] | None:
    """None unless the sweeps can stand for all the loop's accesses to the memory."""

    trips = trip_count(loop)
    if trips is None or any(isinstance(inner, Loop) for inner in loop.body):
        return None
    try:
        return list(_Summary(loop, memory, trips).sweeps(results))
    except _NoSweepError:
        return None


class _Summary:
    def __init__(self, loop: Loop, memory: Memory, trips: int) -> None:
        self._loop, self._trips = loop, trips
        self._varying = set(self._loop.body).difference(invariants(self._loop))
        self._starts: dict[Op, int] = {}
        """Each access's address in the first iteration, in program order."""
        strides: set[int] = set()
        for access in self._loop.body:
            if isinstance(access, Access) and access.memory is memory:
                if (line := line_of(access.address, self._loop, trips)) is None:
                    raise _NoSweepError
                self._starts[access] = line.first
                strides.add(line.step)
        self._stride = strides.pop()
        if strides or not self._stride:
            raise _NoSweepError
        self._stores = [access for access in self._starts if isinstance(access, Store)]
        self._rank = {access: k for k, access in enumerate(self._starts)}

    def sweeps(self, results: list[Result]) -> Iterator[Sweep]:
        self._check_uses(results)
        flags = self._flags()
        for values in product((True, False), repeat=len(flags)):
            case = dict(zip(flags, values, strict=True))
            if columns := tuple(self._columns(self._changes(case))):
                yield Sweep(self._loop, tuple(case.items()), columns)

    def _check_uses(self, results: list[Result]) -> None:
        """What is read from the memory may go nowhere but back into it."""
        loop = self._loop
        read: set[Op] = {access for access in self._starts if isinstance(access, Load)}
        others = [loop.again, *loop.next.values(), *(result.value for result in results)]
        for op in loop.body:
            if isinstance(op, Effect):
                others += (
                    [op.address, op.enable]
                    if isinstance(op, Access) and op in self._starts
                    else op.args
                )
            elif not read.isdisjoint(op.args):
                read.add(op)
        if not read.isdisjoint(others):
            raise _NoSweepError

    def _tests(self, store: Store) -> list[tuple[Op, bool]]:
        tests = conjuncts(store.enable)
        return [without_inversion(test) for test in tests if test is not self._loop.alive]

    def _flags(self) -> list[Op]:
        """The conditions of the stores, and those that choose their data."""
        flags = [flag for store in self._stores for flag, _ in self._tests(store)]
        data = {store.data for store in self._stores}
        for op in reversed(self._loop.body):
            if op in data and op in self._varying and not isinstance(op, Effect):
                data.update(op.args)
                flags += [op.condition] if isinstance(op, Select) else ()
        flags = list(dict.fromkeys(flags))
        if len(flags) > _MOST_CONDITIONS or not self._varying.isdisjoint(flags):
            raise _NoSweepError
        return flags

    def _changes(self, case: Mapping[Op, bool]) -> dict[int, Change]:
        """For the bytes that the first iteration writes."""
        changes: dict[int, Change] = {}
        written: dict[int, list[tuple[int, Op]]] = defaultdict(list)
        reads: set[tuple[int, Op]] = set()
        for store in self._stores:
            if all(case[flag] == value for flag, value in self._tests(store)):
                for byte in range(store.bytes):
                    address = self._starts[store] + byte
                    bits = [self._origin(store.data, 8 * byte + k, case) for k in range(8)]
                    changes[address] = self._change(address, bits, reads)
                    written[address % self._stride].append((address, store))
        for sharing in written.values():
            addresses = sorted({address for address, _ in sharing})
            if any(b - a < self._trips * abs(self._stride) for a, b in pairwise(addresses)):
                raise _NoSweepError
        for source, load in reads:
            for address, store in written[source % self._stride]:
                lag = (address - source) // self._stride
                if 0 < lag < self._trips or (lag == 0 and self._rank[store] < self._rank[load]):
                    raise _NoSweepError  # it reads what the loop has written
        return {address: change for address, change in changes.items() if change != Move(0, 0xFF)}

    def _origin(self, op: Op, bit: int, case: Mapping[Op, bool]) -> Bit:
        """Follows a bit back to a load of the memory, or to what the loop does not change."""
        while not (op.zeros | op.ones) >> bit & 1:
            if isinstance(op, Slice):
                op, bit = op.x, bit + op.start
            elif isinstance(op, Concat):
                parts = iter(op.args)
                while bit >= (op := next(parts)).width:
                    bit -= op.width
            elif op in self._starts or op not in self._varying:
                return op, bit
            elif isinstance(op, Select):
                op = op.if_set if case[op.condition] else op.if_clear
            else:
                raise _NoSweepError
        return op.ones >> bit & 1

    def _change(self, address: int, bits: list[Bit], reads: set[tuple[int, Op]]) -> Change:
        wired = [(k, *bit) for k, bit in enumerate(bits) if isinstance(bit, tuple)]
        if not any(op in self._starts for _, op, _ in wired):
            return Fill(tuple(bits))
        (load, start), *others = {(op, bit - k) for k, op, bit in wired}
        if others or start % 8 or 1 in bits:
            raise _NoSweepError
        source = self._starts[load] + start // 8
        reads.add((source, load))
        return Move(source - address, sum(1 << k for k, _, _ in wired))

    def _columns(self, changes: Mapping[int, Change]) -> Iterator[Column]:
        """With the shortest stride that fits, however much one iteration covers."""
        stride = abs(self._stride)
        lowest = min(self._stride * (self._trips - 1), 0)
        alike: dict[Change, list[int]] = defaultdict(list)
        for address in sorted(changes):
            alike[changes[address]].append(address + lowest)
        for change, starts in alike.items():
            common = math.gcd(len(starts), stride)
            for parts in (parts for parts in range(common, 0, -1) if common % parts == 0):
                size, step = len(starts) // parts, stride // parts
                if all(b - a == step for a, b in zip(starts, starts[size:], strict=False)):
                    for start in starts[:size]:
                        yield Column(range(start, start + stride * self._trips, step), change)
                    break
