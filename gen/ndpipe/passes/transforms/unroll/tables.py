"""Makes a ROM of a private array whose contents are known at compile time.

A byte that is not set yet may hold anything, so it does not matter when or whether the array is
filled, as long as nothing can see two different values in one byte.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ndpipe.frontend.llvm import Space
from ndpipe.ir import (
    Access,
    Carried,
    Effect,
    Kernel,
    Load,
    Loop,
    Memory,
    Op,
    Store,
    Wiring,
    every,
    memories_in,
    results_of_loops,
)
from ndpipe.passes.analyses.variance import from_outside
from ndpipe.passes.transforms.rings import StatefulRewriter
from ndpipe.passes.transforms.unroll.copying import RefusedError, State, Trial

_MOST_STEPS = 100_000
"""The operations that are evaluated for one array: about a second's work."""

Bytes = dict[int, int]


def make_tables(kernel: Kernel) -> Kernel:
    tables: dict[Memory, Memory] = {}
    fillers: set[Loop] = set()
    arrays = [memory for memory in memories_in(kernel.body) if memory.space is Space.PRIVATE]
    data = from_outside(kernel) if arrays else set[Op]()
    stores = every(Store, kernel.body)
    changing = {op.memory for op in stores if op.address in data or op.data in data}
    for memory in (memory for memory in arrays if memory not in changing):
        filling = _Filling(kernel, memory)
        try:
            contents = filling.contents()
        except RefusedError:
            continue
        tables[memory] = replace(memory, space=Space.CONSTANT, contents=contents)
        fillers |= filling.loops
    return _Tables(kernel, tables, fillers).run() if tables else kernel


class _Filling(Trial):
    def __init__(self, kernel: Kernel, memory: Memory) -> None:
        super().__init__(kernel)
        self._memory = memory
        self._steps = 0
        self._bytes: Bytes = {}
        """Of the fill that is under way: stores that happen together, with no load between."""
        self._seen: set[int] = set()
        """The bytes that it has read back."""
        self.loops: set[Loop] = set()
        """Those that have been run to their end."""

    def contents(self) -> bytes:
        known: Bytes = {}
        for fill in self._fills(self.kernel.body):
            if any(known.setdefault(place, byte) != byte for place, byte in fill.items()):
                raise RefusedError
        if not known:
            raise RefusedError
        contents = bytearray(self._memory.size)
        for place in (place for place in known if place < len(contents)):
            contents[place] = known[place]
        return bytes(contents)

    def _fills(self, ops: Sequence[Op]) -> Iterator[Bytes]:
        enable: Op | None = None
        for op in ops:
            own = [access for access in every(Access, [op]) if access.memory is self._memory]
            if not any(isinstance(access, Store) for access in own):
                enable = None if own else enable
                continue
            flag = op.alive.initial if isinstance(op, Loop) and op.alive else own[0].enable
            if flag is not enable:
                yield self._bytes
                self._bytes, self._seen, enable = {}, set(), flag
            before = dict(self._bytes) if isinstance(op, Loop) else {}
            try:
                self.new = {flag: self.b.const(1, 1)}
                self.visit(op)
                self.loops.update(every(Loop, [op]))
            except RefusedError:
                if not isinstance(op, Loop):
                    raise
                yield before
                self._bytes, enable = {}, None
                yield from self._fills(op.body)
        yield self._bytes

    def value(self, op: Op) -> Op:
        """An initialiser is copied from a ROM, piece by piece."""
        from_a_rom = isinstance(op, Load) and op.memory and op.memory.contents
        if op not in self.new and (from_a_rom or isinstance(op, Wiring)):
            self.new[op] = self.copy(op)
        return super().value(op)

    def count_iteration(self, loop: Loop) -> None:
        self._steps += len(loop.body)
        if self._steps > _MOST_STEPS:
            raise RefusedError

    def iterate(self, loop: Loop, state: Mapping[Carried, Op]) -> State:
        if loop.alive and state[loop.alive].constant is None:
            raise RefusedError
        return super().iterate(loop, state)

    def op(self, op: Op) -> Op:
        if not isinstance(op, Access) or op.memory is not self._memory:
            return super().op(op)
        address, enable, *data = (self.value(arg).constant for arg in op.args)
        if address is None or enable is None or None in data:
            raise RefusedError
        places = range(address, address + op.bytes)
        if isinstance(op, Load):
            if not all(place in self._bytes for place in places):
                raise RefusedError
            self._seen.update(places)
            return self.b.concat(self.b.const(self._bytes[place], 8) for place in places)
        if enable and not self._seen.isdisjoint(places):
            raise RefusedError
        if enable:
            self._bytes.update(
                zip(places, (data[0] or 0).to_bytes(op.bytes, "little"), strict=True)
            )
        return self.b.const(0, 0)


class _Tables(StatefulRewriter):
    def __init__(self, kernel: Kernel, tables: dict[Memory, Memory], fillers: set[Loop]) -> None:
        super().__init__(kernel)
        self._tables = tables
        results = results_of_loops(kernel)
        self._idle = {
            loop
            for loop in fillers
            if not results[loop] and not any(map(self._matters, every(Effect, loop.body)))
        }

    def _matters(self, op: Effect) -> bool:
        if isinstance(op, Access):
            return op.volatile or (isinstance(op, Store) and op.memory not in self._tables)
        return not isinstance(op, Loop)

    def visit(self, op: Op) -> None:
        if op not in self._idle and not (isinstance(op, Store) and op.memory in self._tables):
            super().visit(op)

    def op(self, op: Op) -> Op:
        if isinstance(op, Load) and op.memory in self._tables:
            return self.copy(op, memory=self._tables[op.memory])
        return super().op(op)
