"""Gives a slow operation the slack that a cycle of copied values was written to provide.

In `shift[K] = shift[0] + x`, followed by a shift, the sum is not needed for K iterations. A loop
hands each carried value to the very next iteration, but a ring in RAM can wait that long.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from ndpipe.ir import (
    Carried,
    Divide,
    Effect,
    FloatAdd,
    FloatDiv,
    FloatMul,
    FloatResize,
    FloatSqrt,
    FloatToInt,
    IntToFloat,
    Kernel,
    Loop,
    Mul,
    Op,
    Operator,
    every,
    walk,
)
from ndpipe.passes.transforms.rings import Ring, StatefulRewriter, Variable

_SHORTEST: dict[type[Op], int] = {
    **dict.fromkeys((FloatAdd, FloatMul, FloatDiv, FloatSqrt, Divide), 2),
    Operator: 2,
    **dict.fromkeys((Mul, FloatToInt, IntToFloat, FloatResize), 4),
}
"""The shortest cycle through each operator that gains more from a ring than its 3 cycles cost."""


class Lag(NamedTuple):
    """A carried value is what `source` was so many iterations before."""

    source: Op
    iterations: int


def lags(loop: Loop) -> dict[Carried, Lag]:
    """Values that only go round in a circle have none."""
    followers: dict[Op, list[Carried]] = defaultdict(list)
    for carried, value in loop.next.items():
        followers[value].append(carried)
    pending = [(value, Lag(value, 0)) for value in followers if value not in loop.next]
    found: dict[Carried, Lag] = {}
    while pending:
        value, lag = pending.pop()
        for carried in followers.get(value, ()):
            found[carried] = Lag(lag.source, lag.iterations + 1)
            pending.append((carried, found[carried]))
    return found


def ring_cycles(kernel: Kernel) -> Kernel:
    if kernel.signature.kind == "ndrange":  # Other work-items fill the latency.
        return kernel
    loops = every(Loop, kernel.body)
    heads = {op: found for op in loops if (found := list(_slow_cycles(op)))}
    return _Cycles(kernel, heads).run() if heads else kernel


def _slow_cycles(loop: Loop) -> Iterator[tuple[Carried, Lag]]:
    """The oldest value of each, where the new value depends on no other in the cycle."""
    behind = lags(loop)
    for source in dict.fromkeys(lag.source for lag in behind.values() if lag.iterations > 1):
        shortest: dict[Op, int | None] = {source: None}
        for op in reversed(loop.body):
            if op in shortest and not isinstance(op, Effect) and not isinstance(op, Carried):
                for arg in op.args:
                    lengths = (shortest[op], shortest.get(arg), _SHORTEST.get(type(op)))
                    shortest[arg] = min(filter(None, lengths), default=None)
        members = [op for op in behind if op in shortest and behind[op].source is source]
        if len(members) == 1:
            lag, least = behind[members[0]], shortest[members[0]]
            if least and lag.iterations >= least:
                yield members[0], lag


class _Cycle(NamedTuple):
    ring: Ring
    source: Op
    starts: dict[Variable, Op]
    """A shift register for the first values, as far as they differ."""


class _Cycles(StatefulRewriter):
    def __init__(self, kernel: Kernel, heads: dict[Loop, list[tuple[Carried, Lag]]]) -> None:
        super().__init__(kernel)
        self._cycles: dict[Op, _Cycle] = {
            head: self._cycle(loop, head, lag) for loop in heads for head, lag in heads[loop]
        }

    def _cycle(self, loop: Loop, head: Carried, lag: Lag) -> _Cycle:
        chain = [head]
        while len(chain) < lag.iterations:
            newer = loop.next[chain[-1]]
            assert isinstance(newer, Carried)
            chain.append(newer)
        starts = [carried.initial for carried in chain]
        while len(starts) > 1 and starts[-1] is starts[-2]:
            starts.pop()
        name = head.name or lag.source.name or "cycle"
        location = loop.location or self.kernel.signature.location
        length = lag.iterations
        ring = Ring(self, name, location, width=head.width, length=length, distance=length)
        return _Cycle(ring, lag.source, {Variable(name, head.width): op for op in starts})

    def _of(self, ops: Iterable[Op]) -> list[_Cycle]:
        return [self._cycles[op] for op in ops if op in self._cycles]

    def assigned_in(self, loop: Loop) -> Iterable[Variable]:
        own = (v for cycle in self._of(loop.body) for v in (*cycle.ring.variables, *cycle.starts))
        return [*own, *(cycle.ring.pointer for cycle in self._of(walk(loop.body)))]

    def loop(self, loop: Loop) -> Loop:
        for cycle in self._of(loop.body):
            cycle.ring.restart()
            for variable, start in cycle.starts.items():
                self.assign(variable, self.value(start))
        return super().loop(loop)

    def op(self, op: Op) -> Op:
        if op not in self._cycles:
            return super().op(op)
        cycle = self._cycles[op]
        return cycle.ring.oldest(self.b.const(1, 1), self.get(next(iter(cycle.starts))))

    def still_carried(self, carried: Op) -> bool:
        return carried not in self._cycles

    def turn(self, loop: Loop) -> tuple[Op, dict[Carried, Op]]:
        for cycle in self._of(loop.body):
            self.b.location = cycle.source.location
            cycle.ring.push(self.b.const(1, 1), self.value(cycle.source))
            for variable, behind in pairwise(cycle.starts):
                self.assign(variable, self.get(behind))
        return super().turn(loop)
