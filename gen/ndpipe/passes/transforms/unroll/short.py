"""Unrolls short loops with constant bounds, where that turns a small private array into values.

A loop over such an array costs a RAM and a pipeline of its own, and makes the loop around it wait.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence

from ndpipe.ir import (
    Access,
    Carried,
    Divide,
    Effect,
    FloatCompare,
    FloatDiv,
    FloatSqrt,
    Kernel,
    Loop,
    Memory,
    Op,
    Operator,
    Shift,
    Wiring,
    every,
    walk,
)
from ndpipe.passes.analyses.linear import Linearizer
from ndpipe.passes.analyses.recurrences import is_slow
from ndpipe.passes.analyses.variance import from_outside
from ndpipe.passes.transforms.registers import may_be_registers, register_arrays
from ndpipe.passes.transforms.unroll.copying import RefusedError, Trial, Unroller

_LARGEST_ARRAY = 256
"""In bytes."""
_MOST_TRIPS = 16
_MOST_LUTS = 5000
"""For one nest, written out, over all SIMD lanes: 6% of the largest ECP5."""
_OPERATOR_LUTS, _DIVIDER_LUTS, _UNIT_LUTS, _PORT_LUTS = 500, 1500, 800, 400


def unroll_short_loops(kernel: Kernel) -> Kernel:
    nests = _Nests(kernel).by_array()
    while any(nests.values()):
        whole = {loop for found in nests.values() for loop in every(Loop, found)}
        unrolled = Unroller(kernel, whole).run()
        if not (in_vain := nests.keys() - register_arrays(unrolled).keys()):
            return unrolled
        nests = {memory: found for memory, found in nests.items() if memory not in in_vain}
    return kernel


class _Nests:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._accesses = list(_small_accesses(kernel.body, ()))
        self._verdicts: dict[Loop, bool] = {}

    def by_array(self) -> dict[Memory, list[Loop]]:
        """The nests that are short enough, and whose counters are all that an index depends on."""
        nests: dict[Memory, list[Loop]] = defaultdict(list)
        if not self._accesses:
            return nests
        data, trial = from_outside(self._kernel), _Estimate(self._kernel)
        counters: dict[Op, frozenset[Op]] = defaultdict(frozenset)
        for op in (op for op in walk(self._kernel.body) if op not in data):
            own = frozenset([op] * isinstance(op, Carried))
            counters[op] = own.union(*(counters[arg] for arg in op.args))
        for address, memory, around in self._accesses:
            needed = [k for k, loop in enumerate(around) if counters[address] & loop.next.keys()]
            # A loop's bounds may follow the counter of one further out.
            for loop in reversed(around[: needed[0] + 1] if needed else ()):
                if loop not in self._verdicts:
                    self._verdicts[loop] = trial.is_short(loop)
                if self._verdicts[loop]:
                    nests[memory] += [loop] * (loop not in nests[memory])
                    break
        return nests


def _small_accesses(
    ops: Sequence[Op], around: tuple[Loop, ...]
) -> Iterator[tuple[Op, Memory, tuple[Loop, ...]]]:
    """The address and array of each access in a loop, and those loops from the outermost."""
    for op in ops:
        if isinstance(op, Loop):
            yield from _small_accesses(op.body, (*around, op))
        elif isinstance(op, Access) and around and op.memory and _is_small(op.memory):
            yield op.address, op.memory, around


def _is_small(memory: Memory) -> bool:
    return may_be_registers(memory) and memory.size <= _LARGEST_ARRAY


class _Estimate(Trial):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self._trips = Counter[Loop]()
        self._luts = self._counted = 0
        self._linear = Linearizer(addresses=True)
        self._ports: set[Hashable] = set()

    def is_short(self, loop: Loop) -> bool:
        self.forget()
        self._luts = self._counted = 0
        self._ports.clear()
        try:
            self.visit(loop)
            self._count()
        except RefusedError:
            return False
        return True

    def write_out(self, loop: Loop) -> None:
        hints = loop.hints
        paced = hints.ii or hints.max_concurrency or hints.max_interleaving or not hints.pipelined
        if hints.rolled or paced:
            raise RefusedError
        self._trips[loop] = 0
        super().write_out(loop)

    def count_iteration(self, loop: Loop) -> None:
        self._trips[loop] += 1
        self._count()
        if self._trips[loop] > _MOST_TRIPS:
            raise RefusedError

    def _count(self) -> None:
        self._luts += sum(map(self._cost, self.b.region[self._counted :])) + 1
        self._counted = len(self.b.region)
        if self._luts * self.kernel.signature.simd > _MOST_LUTS:
            raise RefusedError

    def _cost(self, op: Op) -> int:
        """In LUTs, very roughly."""
        if isinstance(op, Access) and not op.volatile:
            return self._access_cost(op)
        if isinstance(op, Effect):
            raise RefusedError
        if isinstance(op, Wiring):
            return 0
        if isinstance(op, Divide | FloatDiv | FloatSqrt | Operator):
            return _DIVIDER_LUTS
        if is_slow(op) and not isinstance(op, FloatCompare):
            return _OPERATOR_LUTS
        return max((arg.width for arg in op.args), default=0) * (3 if isinstance(op, Shift) else 1)

    def _access_cost(self, op: Access) -> int:
        """Neighbours merge, and so share a unit or a port."""
        if op.memory and _is_small(op.memory):
            return 0
        address = self._linear.of(op.address)
        near = [
            (type(op), op.memory, address.terms, address.offset + k * op.bytes) for k in (0, -1, 1)
        ]
        merges = not self._ports.isdisjoint(near)
        self._ports.add(near[0])
        return 8 * op.bytes if merges else _PORT_LUTS if op.memory else _UNIT_LUTS
