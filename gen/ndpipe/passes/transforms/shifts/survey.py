"""Decides which private arrays become delay lines."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from ndpipe.frontend.llvm import Space
from ndpipe.ir import Access, Effect, Kernel, Loop, Memory, Op, Store, results_of_loops, walk
from ndpipe.passes.transforms.rings import StatefulRewriter
from ndpipe.passes.transforms.shifts.counting import trip_count
from ndpipe.passes.transforms.shifts.sweeps import Move, Sweep, find_sweeps, invariants
from ndpipe.passes.transforms.shifts.taps import Taps

_LARGEST_ELEMENT = 512
"""Bytes of a struct whose copies, which lowering makes loops, are written out."""


class Survey:
    """Of a kernel straight after lowering."""

    def __init__(self, kernel: Kernel, also: Collection[Memory] = ()) -> None:
        """`also` are arrays to take even if nothing sweeps them."""
        self.kernel = kernel
        self.taps: dict[Memory, Taps] = {}
        """The arrays to replace."""
        self.swept: dict[Op, list[Memory]] = defaultdict(list)
        """The arrays that each loop shifts or fills, and does nothing else with."""
        self.obstacles: dict[Memory, list[tuple[Access, Loop | None]]] = defaultdict(list)
        """The other accesses whose addresses vary, each with its loop."""
        self.results = results_of_loops(kernel)
        accesses: dict[Memory, dict[Loop | None, list[Access]]] = defaultdict(
            lambda: defaultdict(list)
        )
        for op, memory, loop in _private_accesses(kernel.body, None):
            accesses[memory][loop].append(op)
        for memory, by_loop in accesses.items():
            self._examine(memory, by_loop, wanted=memory in also)

    def vanishes(self, loop: Loop) -> bool:
        """Whether nothing is left of a loop once the arrays are replaced."""

        replaced = [memory for memory in self.swept.get(loop, ()) if memory in self.taps]
        if not replaced or self.results[loop]:
            return False
        fixed = set(invariants(loop))
        effects = (inner for inner in loop.body if isinstance(inner, Effect) and inner not in fixed)
        return all(isinstance(inner, Access) and inner.memory in replaced for inner in effects)

    def _examine(
        self, memory: Memory, by_loop: dict[Loop | None, list[Access]], *, wanted: bool
    ) -> None:
        fixed: list[Access] = []
        sweeps: list[Sweep] = []
        for loop, ops in by_loop.items():
            varying = [op for op in ops if op.address.constant is None]
            if not varying:
                fixed += ops
            elif loop and (found := find_sweeps(loop, memory, self.results[loop])):
                self.swept[loop].append(memory)
                sweeps += found
            else:
                self.obstacles[memory] += [(op, loop) for op in varying]
        if (sweeps or wanted) and memory not in self.obstacles:
            taps = Taps(fixed, sweeps)
            ringless = "register" in memory.attributes
            if taps.trace() and not (ringless and any(r.run for r in taps.registers.values())):
                self.taps[memory] = taps


def survey(kernel: Kernel) -> Survey:
    """Its `kernel` has the copies of large structs written out, where that frees a shift."""
    plain = Survey(kernel)
    loops = (loop for found in plain.obstacles.values() for _, loop in found if loop)
    copies = {loop: _memories(loop) for loop in loops if _copies_a_struct(loop, plain)}
    if not copies:
        return plain
    trial = Survey(_Unroll(kernel, copies).run())
    freed = {m for m, taps in trial.taps.items() if m not in plain.taps and _shifts(taps)}
    copies = {loop: memories for loop, memories in copies.items() if memories & freed}
    if not copies:
        return plain
    temporaries = {memory for memories in copies.values() for memory in memories}
    return Survey(_Unroll(kernel, copies).run(), temporaries)


def _private_accesses(
    ops: Sequence[Op], loop: Loop | None
) -> Iterator[tuple[Access, Memory, Loop | None]]:
    for op in ops:
        if isinstance(op, Loop):
            yield from _private_accesses(op.body, op)
        elif isinstance(op, Access) and op.memory and op.memory.space is Space.PRIVATE:
            yield op, op.memory, loop


def _memories(loop: Op) -> set[Memory]:
    return {memory for _, memory, _ in _private_accesses([loop], None)}


def _shifts(taps: Taps) -> bool:
    return any(isinstance(c.change, Move) for sweep in taps.sweeps for c in sweep.columns)


def _copies_a_struct(loop: Loop, plain: Survey) -> bool:
    """One store, of what one load has just read or of a value from outside."""
    effects = [op for op in walk(loop.body) if isinstance(op, Effect)]
    trips = trip_count(loop)
    *loads, store = effects or [loop]
    if not trips or plain.results[loop] or not isinstance(store, Store):
        return False
    data = store.data
    moved = loads == [data] if loads else data not in loop.body or data in invariants(loop)
    return moved and trips * store.bytes <= _LARGEST_ELEMENT


class _Unroll(StatefulRewriter):
    def __init__(self, kernel: Kernel, loops: Collection[Op]) -> None:
        super().__init__(kernel)
        self._loops = loops

    def visit(self, op: Op) -> None:
        if not isinstance(loop := op, Loop) or op not in self._loops:
            return super().visit(op)
        state: dict[Op, Op] = {carried: self.value(carried.initial) for carried in loop.next}
        for _ in range(trip_count(loop) or 0):
            self.new |= state
            self.region([inner for inner in loop.body if inner not in state])
            state = {carried: self.value(value) for carried, value in loop.next.items()}
